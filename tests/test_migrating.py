"""Every example of docs/migrating.md, as it is printed there. Only Ray and the MLflow store are left out."""

import functools
import re
import shlex
from pathlib import Path

import pytest
import torch
from PIL import Image

import rsweep
from rsweep.spec import load
from tests import newcomer

PAGE = (Path(__file__).parents[1] / "docs" / "migrating.md").read_text()


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def test_the_page_has_no_other_kind_of_example():
    assert PAGE.count("```") == 2 * sum(len(examples(language)) for language in ("yaml", "sh", "python"))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_raitap_file_runs_with_each_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    images, labels = newcomer.samples(12)
    for number, image in enumerate((images * 255).byte().permute(0, 2, 3, 1).numpy()):
        Image.fromarray(image).save(f"images/{number}.png")
    Path("labels.csv").write_text("image,label\n" + "".join(f"{i}.png,{c}\n" for i, c in enumerate(labels)))
    torch.jit.script(newcomer.linear()).save("model.pt")
    (text,), (commands,) = examples("yaml"), examples("sh")
    Path("raitap.yaml").write_text(text)
    assert load("raitap.yaml").tracking.uri == f"sqlite:///{tmp_path}/mlflow.db"

    for _, command, *words in map(shlex.split, commands.splitlines()):
        done = newcomer.rsweep(command, *words, "tracking=false", *newcomer.INLINE * (command == "run"))
        assert done.stderr.count("transparency") == 1
    assert "imagecorruptions.fog at 2" in done.stdout
    found = newcomer.rows("report", "runs/release")
    assert [(row["level"], row["clean"]) for row in found] == [(0.01, 1), (0.03, 1)]


def test_each_sweep_gives_what_the_librarys_loop_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rsweep, "run", functools.partial(rsweep.run, executor="inline"))
    images, labels = newcomer.samples(40)
    names, blocks = {"model": newcomer.linear(), "images": images, "labels": labels}, examples("python")
    for loop, sweep in zip(blocks[::2], blocks[1::2], strict=True):
        exec(loop + sweep, names)
        assert 0 < names["by_hand"][-1] < 1
        assert names["swept"] == pytest.approx(names["by_hand"])
