import numpy as np
import pytest
from scipy import stats

from rsweep import analysis
from rsweep.errors import SpecError
from rsweep.spec.types import Questions
from tests.synthetic import Sweep, example_run, first


def test_samples_are_paired_by_id_and_label(tmp_path):
    ids, labels = np.array([f"x{i}" for i in range(101)]), np.arange(101) % 2
    old = Sweep(tmp_path / "old", labels, ids=ids)
    old.clean(correct=first(101, 101))
    old.add("fog", "fog", 1, correct=np.arange(101) != 50)
    old.add("snow", "snow", 1, correct=first(101, 101))
    old.attack("pgd", 0.1, correct=first(50, 101), settings={"steps": 10})
    new = Sweep(tmp_path / "new", np.append(labels[:100], 1)[::-1], ids=ids[::-1])
    new.clean(correct=first(101, 101))
    new.add("renamed", "fog", 1, correct=~first(12, 101)[::-1])
    new.attack("pgd", 0.1, correct=first(50, 101), settings={"steps": 40})

    found = analysis.compare(old.finish(), new.finish(), None, None, Questions())
    clean, fog = found.table.to_dicts()
    assert (clean["assessor"], clean["p_value"], clean["regression"]) == ("clean", 1, False)
    assert (fog["n"], fog["worse"], fog["better"], fog["regression"]) == (100, 12, 1, True)
    assert fog["difference_low"] < fog["difference"] == pytest.approx(-0.11)
    assert fog["p_holm"] == pytest.approx(2 * stats.binomtest(1, 13).pvalue)
    assert set(found.regressed["sample_id"]) == set(ids[:12])
    assert all(word in " ".join(found.not_comparable) for word in ("snow", "settings differ", "x100"))


def test_two_models_of_one_run_compare_in_either_order(tmp_path):
    run, questions = example_run(tmp_path), Questions(metrics=["accuracy", "loss", "macro_f1", "flip_rate"])
    forward = analysis.compare(run, run, None, None, questions)
    backward = analysis.compare(run, run, "hardened", "plain", questions)
    assert forward.table["difference"].to_numpy() == pytest.approx(-backward.table["difference"].to_numpy())
    assert not forward.table["regression"].any()
    assert set(backward.table.filter("regression")["metric"]) == set(questions.metrics)


@pytest.mark.parametrize(("task", "column"), [("regression", "prediction"), ("ranking", "score")])
def test_every_task_can_be_compared(tmp_path, task, column):
    noise, labels = np.random.default_rng(0).normal(size=400), np.arange(400) % 2
    sweep = Sweep(tmp_path, labels, task=task)
    for model, spread in (("good", 0.3), ("bad", 2)):
        sweep.clean(model, **{column: labels + spread * noise})
    run = sweep.finish()
    found = analysis.compare(run, run, "good", "bad", Questions())
    assert found.table["regression"].all() and len(found.regressed)


def test_runs_without_a_shared_sample_are_refused(tmp_path):
    runs = []
    for name in "ab":
        sweep = Sweep(tmp_path / name, [0, 1], ids=[f"{name}0", f"{name}1"])
        sweep.clean(correct=first(2, 2))
        runs.append(sweep.finish())
    with pytest.raises(SpecError, match="2 samples are only in"):
        analysis.compare(*runs, None, None, Questions())
