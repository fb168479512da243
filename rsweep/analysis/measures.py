"""What each metric makes of a pass: a score for each sample, or a statistic of the whole set."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from rsweep.analysis import set_metrics
from rsweep.analysis.bootstrap import Statistic
from rsweep.analysis.pairs import Pair, Side, both
from rsweep.catalog.metrics import Metric
from rsweep.errors import SpecError
from rsweep.store.outcomes import OWN_METRIC

OWN = "own"
DISTANCES = ("median_distance", "mean_distance")
RANKING = ("average_precision", "enrichment", "bedroc")
AGAINST_CLEAN = ("flip_rate", "attack_success_rate", "max_output_change")  # zero for the clean pass itself
OF_EVERY_SAMPLE = ("failure_rate", "changed_share", "active_share")  # no failure policy applies

_COLUMNS = {
    "top": ("rank",),
    "macro_f1": ("prediction",),
    "ece": ("confidence",),
    "flip_rate": ("prediction",),
    "targeted_success_rate": ("prediction", "target"),
    "abstention_rate": ("confidence",),
    "confident_error_rate": ("confidence",),
    "max_output_change": ("output_change",),
    "loss": ("loss",),
    "brier": ("brier",),
    **dict.fromkeys(DISTANCES, ("min_distance",)),
    **dict.fromkeys(("mae", "rmse", "spearman", "within"), ("prediction",)),
    **dict.fromkeys(("auroc", *RANKING), ("score",)),
}


@dataclass(frozen=True)
class Measured:
    """One metric on one pass, before slicing."""

    failed: np.ndarray
    scores: np.ndarray | None = None  # Boolean for a proportion
    statistic: Callable[[np.ndarray], Statistic | None] | None = None  # of the given rows
    summary: Literal["mean", "root_mean", "median", "max"] = "mean"
    counted: np.ndarray | None = None  # None: every row
    span: tuple[float, float] = (0.0, 1.0)
    open_ended: bool = False  # there is no worst value, so what a failure counts as is a guess
    cost: int = 1  # of the statistic, in passes over the rows


@dataclass(frozen=True)
class Scoring:
    """What the metrics depend on beside the outcomes."""

    classes: int | None = None  # None for a ranking, which has one score
    confident_above: float = 0.9

    @property
    def many_classes(self) -> bool:
        return self.classes is not None and self.classes > 2


def columns(metric: Metric, scoring: Scoring) -> tuple[str, ...]:
    """The stored columns that a metric needs beside the flags."""
    if metric.base == OWN:
        return (OWN_METRIC + metric.name,)
    return (
        ("probabilities",)
        if metric.base == "auroc" and scoring.many_classes
        else _COLUMNS.get(metric.base, ())
    )


def measure(metric: Metric, pair: Pair, scoring: Scoring) -> tuple[Measured | None, Measured]:
    """The metric on the clean pass, if it has a value of its own there, and on the perturbed one."""
    for name in columns(metric, scoring):
        _require(name, metric, pair)
    sides = [pair.clean, pair.perturbed]
    if metric.base in (*AGAINST_CLEAN, *DISTANCES, "changed_share"):
        sides, found = sides[1:], [_of_change(metric, pair)]
    else:
        found = [_of_side(metric, side, pair, scoring) for side in sides]
    usable: list[np.ndarray | None] = [None] * len(found)
    if pair.exclude and metric.base not in OF_EVERY_SAMPLE:
        usable = [~(found[0].failed | found[-1].failed if pair.paired else one.failed) for one in found]
        if pair.paired:
            found = [replace(one, failed=found[0].failed | found[-1].failed) for one in found]
    found = [
        replace(
            one,
            counted=both(both(one.counted, side.chosen), rows),
            failed=one.failed if side.chosen is None else one.failed & side.chosen,
        )
        for one, side, rows in zip(found, sides, usable, strict=True)
    ]
    return found[0] if len(found) == 2 else None, found[-1]


def failure_note(metric: Metric, measured: Measured) -> str:
    """What a failure counts as, where "wrong" does not say it."""
    if metric.base in ("auroc", *RANKING):
        return "a failed active is ranked last and a failed decoy first"
    if metric.base == "spearman":
        return "a failure is ranked at the end opposite to its label"
    if metric.base in DISTANCES:
        return "a failure counts as distance 0"
    return "a failure counts as the worst value seen" if measured.open_ended else ""


def _require(name: str, metric: Metric, pair: Pair) -> None:
    frame = pair.perturbed.frame
    stored = name in frame.columns and (frame[name].is_not_null() | frame["failed"]).any()
    if not stored or (metric.base == OWN and name not in pair.clean.frame.columns):
        raise SpecError(
            f'the metric "{metric.name}" needs the column {name}, which this run did not store for '
            f"{pair.condition.assessor}. Name the metric in the spec and run the sweep again."
        )


def _of_side(metric: Metric, side: Side, pair: Pair, scoring: Scoring) -> Measured:
    def share(hits: np.ndarray) -> Measured:
        failure = (side.failures == "best") == (metric.direction == "higher")
        return Measured(side.failed, hits | side.failed if failure else hits & ~side.failed)

    match metric.base:
        case "accuracy" | "exact_match":
            return share(side.flag("right"))
        case "top":
            return share((side.numbers("rank") <= (metric.parameter or 0)) & ~side.flag("abstained"))
        case "within":
            return share(_error(side) <= (metric.parameter or 0) * (1 + 1e-9))
        case "abstention_rate":
            return share(side.flag("abstained"))
        case "confident_error_rate":
            sure = (side.frame["confidence"] >= scoring.confident_above).fill_null(False).to_numpy()
            return share(sure & ~side.flag("correct") & ~side.flag("abstained"))
        case "failure_rate":
            return Measured(side.failed, side.failed)
        case "active_share":
            return Measured(side.failed, side.numbers("label") > 0)
        case "targeted_success_rate":
            target = pair.perturbed.numbers("target")
            return replace(
                share(side.numbers("prediction") == target), counted=target != side.numbers("label")
            )
        case "brier":
            worst = 2.0 if scoring.many_classes else 1.0
            scores = np.where(side.failed, 0.0 if side.failures == "best" else worst, side.numbers("brier"))
            return Measured(side.failed, scores, span=(0, worst))
        case "loss" | "mae" | "rmse" | "own":
            return _open_ended(metric, side, pair)
    return _of_set(metric, side, scoring)


def _open_ended(metric: Metric, side: Side, pair: Pair) -> Measured:
    def values(of: Side) -> np.ndarray:
        if metric.base in ("mae", "rmse"):
            return _error(of) ** (2 if metric.base == "rmse" else 1)
        return of.numbers(OWN_METRIC + metric.name if metric.base == OWN else "loss")

    seen = np.concatenate([values(pair.clean), values(pair.perturbed)])
    seen, scores = seen[~np.isnan(seen)], values(side)
    failed = side.failed | np.isnan(scores)
    upward = (side.failures == "best") == (metric.direction == "higher")
    if metric.base == OWN and np.isin(seen, (0, 1)).all():
        return Measured(failed, np.where(failed, upward, scores == 1))
    stand_in = (seen.max() if upward else seen.min()) if len(seen) else np.nan
    return Measured(
        failed,
        np.where(failed, stand_in, scores),
        summary="root_mean" if metric.base == "rmse" else "mean",
        span=(-np.inf if metric.base == OWN and (seen < 0).any() else 0, np.inf),
        open_ended=True,
    )


def _of_change(metric: Metric, pair: Pair) -> Measured:
    """The metrics that compare a sample with its clean self."""
    clean, side = pair.clean, pair.perturbed
    was_right = clean.flag("right") | (clean.failed & (clean.failures == "best"))
    match metric.base:
        case "changed_share":
            return Measured(side.failed, side.flag("changed"))
        case "attack_success_rate":
            return Measured(side.failed, ~side.flag("right") | side.failed, counted=was_right)
        case "flip_rate":
            before, after = clean.frame["prediction"], side.frame["prediction"]
            same = (
                after.is_close(before, rel_tol=1e-5, abs_tol=1e-8)
                if after.dtype.is_float()
                else after == before
            )
            failed = clean.failed | side.failed
            return Measured(failed, ~same.fill_null(False).to_numpy() | failed)
        case "max_output_change":
            change = side.numbers("output_change")
            failed = side.failed | np.isnan(change)
            scores = np.where(failed, 0, change)
            return Measured(failed, scores, summary="max", span=(0, np.inf), open_ended=True)
    distance = np.where(side.failed, 0.0, side.numbers("min_distance"))
    if metric.base == "median_distance":
        return Measured(side.failed, distance, summary="median", counted=was_right, span=(0, np.inf))
    return Measured(side.failed, distance, counted=was_right & np.isfinite(distance), span=(0, np.inf))


def _of_set(metric: Metric, side: Side, scoring: Scoring) -> Measured:
    failed, kind, label = side.failed, side.failures == "best", side.frame["label"].to_numpy()

    def of(function: Callable[..., Statistic | None], *arrays: np.ndarray) -> Measured:
        return Measured(failed, statistic=lambda rows: function(*(array[rows] for array in arrays)))

    match metric.base:
        case "balanced_accuracy":
            return of(set_metrics.balanced_accuracy, label, np.where(failed, kind, side.flag("right")))
        case "macro_f1":
            answer = np.where(side.flag("abstained"), -1, side.frame["prediction"].fill_null(-1).to_numpy())
            return of(set_metrics.macro_f1, label, np.where(failed, label if kind else -1, answer))
        case "ece":
            confidence = np.where(failed, 1.0, side.numbers("confidence"))
            return of(
                set_metrics.calibration_error,
                confidence,
                np.where(failed, kind, side.flag("correct")),
                failed,
            )
        case "spearman":
            found = of(set_metrics.spearman, label, _ranked_predictions(side, label))
            return replace(found, span=(-1, 1), open_ended=True, cost=3)
        case "auroc" if scoring.many_classes:
            classes = scoring.classes or 0
            scores = np.zeros((len(label), classes), np.float32)
            scores[~failed] = side.frame["probabilities"].filter(~failed).list.to_array(classes).to_numpy()
            scores[failed] = _failed_score(label[failed, None] == np.arange(classes), side)
            return replace(of(set_metrics.one_against_rest, label, scores), cost=max(1, classes // 3))
    score = np.where(failed, _failed_score(label > 0, side), side.numbers("score"))
    number, active = metric.parameter or 0, label > 0
    if metric.base == "auroc":
        return of(partial(set_metrics.ranking, set_metrics.auroc), active, score)
    if metric.base == "average_precision":
        return of(partial(set_metrics.ranking, set_metrics.average_precision, top=0.5), active, score)
    if metric.base == "bedroc":
        early = partial(set_metrics.bedroc, number)
        return of(partial(set_metrics.ranking, early, top=min(1, 5 / number)), active, score)
    factor = partial(set_metrics.enrichment, number / 100)
    found = of(partial(set_metrics.ranking, factor, top=number / 100), active, score)
    return replace(found, span=(0, 100 / number))


def _failed_score(active: np.ndarray, side: Side) -> np.ndarray:
    first = (active == (side.failures == "best")) & (side.failures != "last")
    return np.where(first, np.inf, -np.inf)


def _ranked_predictions(side: Side, label: np.ndarray) -> np.ndarray:
    """Failures go beyond the predictions, at the end and in the order opposite to their labels."""
    ranks = pl.Series(side.numbers("prediction")).fill_nan(None).rank().to_numpy()
    own = pl.Series(label).rank().to_numpy()
    if side.failures == "best":
        return np.where(side.failed, own, ranks)
    return np.where(side.failed, np.where(own > (len(own) + 1) / 2, -own, 2 * len(own) - own), ranks)


def _error(side: Side) -> np.ndarray:
    return np.asarray(np.abs(side.numbers("prediction") - side.numbers("label")))
