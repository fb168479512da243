from pathlib import Path

import pytest
from click.testing import CliRunner

from rsweep import catalog
from rsweep.cli.init import init
from rsweep.errors import SpecError
from rsweep.spec import load
from rsweep.spec.concerns import choose
from rsweep.spec.reading import parse
from rsweep.spec.starter import Subject, starter


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(init, arguments, catch_exceptions=False)


def _algorithms(text):
    return {name for one in load(parse(text, "spec")[0]).robustness.values() for name in one.algorithm}


def test_every_algorithm_with_a_concern_is_proposed_in_a_spec_that_loads():
    for row in catalog.algorithms().values():
        task = "ranking" if row.kind is catalog.Kind.SCREENING else "classification"
        for concern in () if row.unavailable else row.concerns[:1]:
            text = starter(choose([concern], task, (row.modalities or ("text",))[0]), Subject())
            assert row.name in text
            assert _algorithms(text) <= {
                r.name for r in catalog.algorithms().values() if concern in r.concerns
            }


def test_concerns_may_be_said_in_other_words(run):
    assert (
        run("--concern", "Low-light, fog").stdout
        == run("--concern", "lighting", "--concern", "weather").stdout
    )
    assert "text.typos" in _algorithms(run("--concern", "spelling", "--data-type", "NLP").stdout)
    assert "dna.reverse_complement" in _algorithms(run("--concern", "strand").stdout)


@pytest.mark.parametrize("task", ["classification", "regression", "ranking", "generation"])
def test_without_concerns_it_still_has_a_requirement(run, task):
    assert load(parse(run("--task", task).stdout, "spec")[0]).requirements


def test_paths_mean_the_same_from_the_written_file(run, tmp_path):
    given = ["--model", "my nets.py:net", "--weights", "true", "--data", "a: #b", "--labels", "l.csv"]
    run(*given, "--label", "007", "--out", "specs/new.yaml")
    spec = load("specs/new.yaml")
    [model] = spec.models.values()
    assert (model.source, model.weights) == (f"{tmp_path}/my nets.py:net", f"{tmp_path}/true")
    assert (spec.data.source, spec.data.labels.column) == (f"{tmp_path}/a: #b", "007")


def test_a_file_is_overwritten_only_when_asked(run):
    Path("mine.yaml").write_text("mine")
    with pytest.raises(SpecError, match="--force"):
        run("--out", "mine.yaml")
    assert Path("mine.yaml").read_text() == "mine"
    run("--out", "mine.yaml", "--force")
    assert load("mine.yaml").name == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--concern", "lihgting"], 'Did you mean "lighting"'),
        (["--concern", "weather", "--modality", "dna"], "The concerns for it are: .*mutation"),
        (["--concern", "adversarial", "--task", "regression", "--modality", "image"], "nothing tests"),
        (["--concern", "mutation"], "say what the data is: dna, protein"),
    ],
)
def test_a_concern_that_does_not_fit_is_refused(run, arguments, message):
    with pytest.raises(SpecError, match=message):
        run(*arguments)
