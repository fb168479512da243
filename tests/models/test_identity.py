"""What is computed again, and what is not."""

import os
import shutil
import sys

import pytest
import torch

from rsweep.models.identity import state_digest
from tests.models import tiny

NETS = """
import os
from tests.models import tiny
import {helper}

def build():
    hidden = float(os.environ.get("TINY_SHIFT", 0))
    return tiny.Wrapped(lambda z: z * 1 * {helper}.SCALE + hidden * z.roll(1, 1))

def dim(image, level):
    return image * (1 - level) * {helper}.SCALE
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "tiny_nets.py").write_text(NETS.format(helper="tiny_scale"))
    (folder / "tiny_scale.py").write_text("SCALE = 1.0\n")
    torch.save(tiny.Wrapped(None).state_dict(), folder / "weights.pt")
    tiny.data(folder)
    return folder


def sweep(folder, assessor="dim"):
    model = {"source": f"{folder}/tiny_nets.py:build", "weights": str(folder / "weights.pt")}
    own = {"algorithm": f"{folder}/tiny_nets.py:dim", "level": 0.5}
    return tiny.sweep(folder, model, {assessor: own}, data=str(folder / "data.npz"))


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


CHANGES = {
    "weights": lambda at, _: torch.save(tiny.network(1).state_dict(prefix="net."), at / "weights.pt"),
    "code": lambda at, _: edit(at / "tiny_nets.py", "z * 1", "z * 2"),
    "helper": lambda at, _: edit(at / "tiny_scale.py", "1.0", "0.5"),
    "unseen": lambda _, patch: patch.setenv("TINY_SHIFT", "0.5"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_is_computed_again_and_then_kept(project, monkeypatch, change):
    before = tiny.outcomes(sweep(project))
    CHANGES[change](project, monkeypatch)
    after = sweep(project)
    assert tiny.computed(after) == 2 and not tiny.outcomes(after)["loss"].equals(before["loss"])
    assert tiny.computed(sweep(project)) == 0


def test_a_moved_folder_and_a_renamed_assessor_are_not_computed_again(project):
    sweep(project)
    assert tiny.computed(sweep(shutil.move(project, project.with_name("moved")), "renamed")) == 0


def test_normalisation_and_live_code_are_part_of_the_key(tmp_path):
    net = tiny.network()
    assert tiny.computed(tiny.sweep(tmp_path, net)) == 1
    assert tiny.computed(tiny.sweep(tmp_path, tiny.network())) == 0
    assert tiny.computed(tiny.sweep(tmp_path, {"source": net, "mean": [1e-6], "std": [1]})) == 1
    assert tiny.computed(tiny.sweep(tmp_path, lambda x: net(x))) == 1
    assert tiny.computed(tiny.sweep(tmp_path, lambda x: net(x.clamp(0, 1)))) == 1


@pytest.mark.filterwarnings("ignore")
def test_quantised_weights_are_part_of_the_key():
    def digest(bias):
        net = tiny.network()
        net[-1].bias.data += bias
        return state_digest(torch.ao.quantization.quantize_dynamic(net, {torch.nn.Linear}))

    assert digest(0) == digest(0) != digest(1)


def test_an_unseen_change_to_a_randomised_model_is_computed_again(tmp_path, monkeypatch):
    model = tiny.Wrapped(lambda z: z + float(os.environ["TINY_NOISE"]) * torch.randn_like(z))
    for noise, cells in (("1", 1), ("1", 0), ("2", 1)):
        monkeypatch.setenv("TINY_NOISE", noise)
        assert tiny.computed(tiny.sweep(tmp_path, model)) == cells


def test_an_imported_transform_that_was_edited_runs_its_new_code(tmp_path, monkeypatch):
    (file := tmp_path / "tiny_transforms.py").write_text("def dim(image):\n    return image * 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assessors = {"dim": {"algorithm": "tiny_transforms:dim"}}
    assert tiny.row(tiny.sweep(tmp_path, None, assessors), "dim")["drop"] == 0
    edit(file, "* 1", "* 0")
    assert tiny.row(tiny.sweep(tmp_path, None, assessors), "dim")["drop"] > 0.3
    del sys.modules["tiny_transforms"]
