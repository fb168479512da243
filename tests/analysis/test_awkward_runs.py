"""Every metric of every task, on runs that are tiny, failing, repeated, unpaired or grouped."""

import numpy as np
import polars as pl
import pytest

from rsweep import analysis
from rsweep.catalog import Kind
from rsweep.catalog.metrics import METRICS, find_metric
from tests.synthetic import Sweep

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def awkward_run(folder, task, classes, size, **questions):
    rng = np.random.default_rng(size)

    def labels():
        drawn = rng.normal(size=size) if task == "regression" else np.arange(size) % classes
        return drawn.astype(str) if task == "generation" else drawn

    def outcomes(draws=1):
        rows = size * draws
        answers = {
            "classification": {"logits": rng.normal(size=(rows, classes))},
            "regression": {"prediction": rng.normal(size=rows)},
            "ranking": {"score": rng.normal(size=rows), "prediction": rng.integers(0, 2, rows)},
            "generation": {"prediction": rng.integers(0, 2, rows).astype(str)},
        }
        status = rng.choice(["ok", "model_error", "perturbation_failed"], rows, p=[0.9, 0.05, 0.05])
        return answers[task] | {"status": status, "output_change": 0.5, "changed": rng.random(rows) < 0.9}

    columns = {"site": np.arange(size) % 3, "family": np.arange(size) // 4}
    sweep = Sweep(folder, labels(), task=task, classes=classes, columns=columns, block=16)
    other = sweep.sample_set(labels(), columns=columns)
    sweep.clean(**outcomes())
    sweep.add("a", "repeated", 1, repeats=2, **outcomes(2))
    sweep.add("a", "broken", 1, **outcomes() | {"status": "model_error"})
    sweep.add("a", "stored", samples=other, kind=Kind.SHIFT, **outcomes())
    return sweep.finish(**questions)


@pytest.mark.parametrize(
    ("task", "classes"),
    [("classification", 2), ("classification", 3), ("regression", 2), ("ranking", 2), ("generation", 2)],
)
@pytest.mark.parametrize(
    ("size", "given"), [(1, {}), (40, {}), (40, {"failure_policy": "exclude", "cluster_by": "family"})]
)
def test_intervals_hold_their_estimates_and_nothing_passes_on_failures(tmp_path, task, classes, size, given):
    left_out = {"abstention_rate", "within", "top", "changed_share", "median_distance", "mean_distance"}
    left_out |= {"average_precision", "enrichment", "bedroc", "active_share"} if classes > 2 else set()
    names = [name for name, metric in METRICS.items() if task in metric.tasks and name not in left_out]
    requirements = [
        {"assessor": "a", "metric": name, "slice": "site"}
        | ({"min_value": 0.6} if find_metric(name).direction == "higher" else {"max_value": 0.4})
        for name in names
        if name != "active_share"
    ]
    run = awkward_run(
        tmp_path, task, classes, size, metrics=names, slices=["site"], requirements=requirements, **given
    )
    questions = run.manifest.questions

    table = analysis.results(run, questions)
    for name in ("value", "drop", "retention"):
        outside = (pl.col(name) < pl.col(f"{name}_low") - 1e-9) | (
            pl.col(name) > pl.col(f"{name}_high") + 1e-9
        )
        assert table.filter(outside).is_empty()
    assert analysis.verdicts(run, questions).filter(algorithm="broken", verdict="satisfied").is_empty()
    compared = analysis.compare(run, run, None, None, questions)
    assert (compared.table["difference"].drop_nulls().abs() < 1e-12).all() and compared.regressed.is_empty()
    assert len(analysis.outcomes(run).collect()) == 5 * size
