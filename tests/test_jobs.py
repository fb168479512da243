"""The image specs in jobs/. A tiny 1,000-class network stands in for the one that would be downloaded."""

from pathlib import Path

import polars as pl
import pytest

import rsweep
from rsweep.spec import load
from tests import newcomer

JOBS = Path(__file__).parents[1] / "jobs"
NET = """from torch import nn

def net():
    return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 1000))
"""


def run(name, folder):
    assert [model.source for model in load(JOBS / name).models.values()] == ["timm:resnet18.a1_in1k"]
    (folder / "net.py").write_text(NET)
    small = [f'model={{source: "{folder}/net.py:net", input_size: 32}}', "data.limit=4", "tracking=false"]
    newcomer.rsweep("run", JOBS / name, *small, "--out", folder / "run", *newcomer.INLINE, code=(0, 3, 4))
    done = rsweep.open(folder / "run")
    assert done.results["failures"].sum() == 0
    return done


def test_the_photos_have_the_labels_in_their_names(tmp_path):
    clean = run("photos.yaml", tmp_path).outcomes.filter(assessor="clean").collect()
    named = clean["sample_id"].str.extract(r"^imagenet_\d+_(\d+)\.jpg$")
    assert named.equals(clean["label"].cast(pl.String))


def test_the_imagenet_c_spec_gives_an_mce(tmp_path, monkeypatch):
    monkeypatch.setattr("rsweep.outputs.figures.pictures", lambda *_, **__: [])  # 15 sheets take seconds
    results = run("imagenet-c.yaml", tmp_path).results
    assert len(results.filter(metric="accuracy")) == 75
    assert "mce" in results["metric"]


@pytest.mark.filterwarnings("error:Pydantic serializer")
def test_the_camera_spec_judges_each_requirement(tmp_path):
    assert set(run("camera.yaml", tmp_path).verdicts["requirement"]) == set(range(6))
