"""From measured passes to the value, the drop and the retention of each slice value, with intervals."""

from dataclasses import dataclass, replace

import numpy as np

from rsweep.analysis import bands, bootstrap, proportions
from rsweep.analysis.bands import RATIO_GUARD, Band, Precision
from rsweep.analysis.measures import AGAINST_CLEAN, Measured
from rsweep.analysis.slices import Slicing
from rsweep.catalog.metrics import Metric

FEWEST_FOR_BOOTSTRAP = 30
FEWEST_FOR_CALIBRATION = 1000


@dataclass(frozen=True)
class Figures:
    """Arrays over the values of one slice."""

    n: np.ndarray
    failures: np.ndarray
    clean: np.ndarray
    value: Band
    drop: Band
    retention: Band
    method: str
    shortfall: np.ndarray  # above 1: the interval is known to be biased, until there are this many times n


@dataclass(frozen=True)
class _Found:
    before: np.ndarray
    after: Band
    change: Band  # after - before
    ratio: Band
    method: str
    worth: np.ndarray | None = None  # independent samples behind a bootstrap


def figures(
    metric: Metric,
    clean: Measured | None,
    perturbed: Measured,
    slicing: Slicing,
    precision: Precision,
    clean_slicing: Slicing | None = None,
) -> Figures:
    """`clean_slicing` is given where the clean pass is of other samples."""
    with np.errstate(all="ignore"):
        if clean is None:
            found = _found(None, perturbed, slicing, precision)
            if metric.base in AGAINST_CLEAN:
                found = replace(found, before=np.zeros(len(slicing)), change=found.after)
        elif clean_slicing is not None or not _can_pair(clean, perturbed):
            found = _unpaired(clean, perturbed, clean_slicing or slicing, slicing, precision)
        else:
            found = _found(clean, perturbed, slicing, precision)
        fewest = FEWEST_FOR_CALIBRATION if metric.base == "ece" else FEWEST_FOR_BOOTSTRAP
        shortfall = np.zeros(len(slicing)) if found.worth is None else fewest / (found.worth + 1e-6)
    n = slicing.count_samples(perturbed.counted)
    defined = (n > 0) & ~np.isnan(found.after.estimate)
    least, most = perturbed.span
    has_ratio = metric.direction == "higher" and least == 0
    change = found.change.clipped(least - most, most - least)
    return Figures(
        n,
        slicing.count_samples(perturbed.failed),
        np.where(n > 0, found.before, np.nan),
        found.after.clipped(least, most).where(defined),
        (-change if metric.direction == "higher" else change).where(defined & ~np.isnan(found.before)),
        found.ratio.clipped(0, np.inf).where(defined & (found.before > 0) & has_ratio),
        found.method + (" by group" if slicing.groups is not None and found.method != "none" else ""),
        np.where(defined, shortfall, 0),
    )


def _can_pair(clean: Measured, perturbed: Measured) -> bool:
    if clean.statistic or clean.counted is perturbed.counted:
        return True
    return clean.counted is not None and np.array_equal(clean.counted, np.asarray(perturbed.counted))


def _found(clean: Measured | None, perturbed: Measured, slicing: Slicing, precision: Precision) -> _Found:
    if perturbed.scores is None:
        return _of_sets(clean, perturbed, slicing, precision)
    before, after = None if clean is None else clean.scores, perturbed.scores
    counted = np.ones(len(after), bool) if perturbed.counted is None else perturbed.counted
    if after.dtype == bool and (before is None or before.dtype == bool):
        return _of_shares(before, after, counted, slicing, precision)
    if perturbed.summary in ("median", "max"):
        return _of_order(after, perturbed.summary == "max", counted, slicing, precision)
    return _of_means(before, after, perturbed.summary == "root_mean", counted, slicing, precision)


def _alone(after: Band, method: str, worth: np.ndarray | None = None) -> _Found:
    empty = Band.empty(len(after.estimate))
    return _Found(empty.estimate, after, empty, empty, method, worth)


def _unpaired(
    clean: Measured, perturbed: Measured, theirs: Slicing, ours: Slicing, precision: Precision
) -> _Found:
    first, second = _found(None, clean, theirs, precision), _found(None, perturbed, ours, precision)
    place = {value: position for position, value in enumerate(theirs.values)}
    positions = np.array([place.get(value, -1) for value in ours.values])
    before = first.after.clipped(*clean.span).take(positions)
    after = second.after.clipped(*perturbed.span)
    worth = None
    if first.worth is not None and second.worth is not None:
        worth = np.minimum(first.worth[positions], second.worth)
    change, ratio = bands.independent_difference(after, before), bands.independent_ratio(after, before)
    return _Found(before.estimate, after, change, ratio, f"unpaired {second.method}", worth)


def _of_shares(
    before: np.ndarray | None, after: np.ndarray, counted: np.ndarray, slicing: Slicing, precision: Precision
) -> _Found:
    alpha, codes = precision.alpha, slicing.codes
    n, hits = slicing.count(None if counted.all() else counted), slicing.count(after & counted)

    def worth(subtracted: np.ndarray | bool, weight: np.ndarray | bool, estimate: np.ndarray) -> np.ndarray:
        if slicing.groups is None:
            return np.ones(len(slicing))
        residuals = after.astype(float) - subtracted - estimate[codes] * weight
        return proportions.independence(residuals, counted, slicing, alpha)

    part = worth(False, True, hits / n)
    bounds = proportions.proportion(hits * part, n * part, alpha, precision.method)
    if precision.deciding and precision.method == "wilson":
        bounds = proportions.guarded(bounds, hits * part, n * part, alpha)
    value = Band(hits / n, *bounds)
    if before is None:
        return _alone(value.where(n > 0), precision.method)
    gained, lost = slicing.count(after & ~before & counted), slicing.count(before & ~after & counted)
    kept, clean = hits - gained, (hits - gained + lost) / n

    part = worth(before, True, (gained - lost) / n)
    low, high = proportions.paired_difference(gained * part, lost * part, n * part, alpha)
    change = Band((gained - lost) / n, low, high, p_value=proportions.mcnemar(gained * part, lost * part))
    part = worth(False, before, value.estimate / clean)
    low, high = proportions.paired_ratio(kept * part, gained * part, lost * part, n * part, alpha)
    return _Found(
        clean, value, change, Band(value.estimate / (clean + RATIO_GUARD), low, high), precision.method
    )


def _of_means(
    before: np.ndarray | None,
    after: np.ndarray,
    root: bool,
    counted: np.ndarray,
    slicing: Slicing,
    precision: Precision,
) -> _Found:
    after, weight = np.where(counted, after, 0.0), counted.astype(float)
    value, units = bootstrap.ratio_of_sums(after, weight, slicing, precision), _units(counted, slicing)
    if root:
        low, high = np.sqrt(np.maximum(value.low, 0)), np.sqrt(value.high)
        value = Band(np.sqrt(value.estimate), low, high, value.degenerate)
    if before is None:
        return _alone(value, "bootstrap", units)
    before = np.where(counted, before, 0.0)
    clean = slicing.total(before) / slicing.count(counted)
    if root:
        # A root is linear in its mean to first order; with the offset, the estimate is also exact.
        clean = np.sqrt(clean)
        after, before = (
            (np.where(scale > 0, squares / scale, 0) + scale) / 2 * weight
            for squares, scale in ((after, value.estimate[slicing.codes]), (before, clean[slicing.codes]))
        )
        after, before = np.nan_to_num(after), np.nan_to_num(before)
    change = bootstrap.ratio_of_sums(after - before, weight, slicing, precision)
    ratio = bootstrap.ratio_of_sums(after, before, slicing, precision)
    return _Found(clean, value, change, ratio, "bootstrap", units)


def _of_order(
    scores: np.ndarray, largest: bool, counted: np.ndarray, slicing: Slicing, precision: Precision
) -> _Found:
    """A median between order statistics, as Woodruff (1952) has it; a maximum, which has no upper bound."""
    found = np.full((3, len(slicing)), np.nan)
    ordered = [np.sort(scores[rows[counted[rows]]]) for rows in slicing.rows]
    for position, values in enumerate(ordered):
        if len(values):
            found[:2, position] = values[-1] if largest else np.median(values)
    if largest:
        return _alone(Band(*found), "none")
    part = np.ones(len(slicing))
    if slicing.groups is not None:
        part = proportions.independence(
            (scores <= found[0][slicing.codes]) - 0.5, counted, slicing, precision.alpha
        )
    for position, values in enumerate(ordered):
        if len(values):
            reach = proportions.normal_quantile(precision.alpha) * np.sqrt(len(values) / part[position]) / 2
            outside = max(0, int(len(values) / 2 - reach + 0.5))
            found[1:, position] = (values[outside - 1], values[-outside]) if outside else (0, np.inf)
    return _alone(Band(*found), "order statistics")


def _of_sets(clean: Measured | None, perturbed: Measured, slicing: Slicing, precision: Precision) -> _Found:
    counted = np.ones(len(slicing.codes), bool) if perturbed.counted is None else perturbed.counted
    units = _units(counted, slicing)
    group_size = slicing.count(counted) / units
    after, (size, grain, bias) = _resampled(perturbed, slicing, precision.seed)
    grain, worth = grain * group_size, np.minimum(size / slicing.repeats, units)
    value = bootstrap.from_resamples(after, units, grain, precision.alpha)
    value = replace(value, low=value.low - bias)
    if clean is None:
        return _alone(value, "bootstrap", worth)
    before, (_, _, clean_bias) = _resampled(clean, slicing, precision.seed)
    width = min(before.shape[1], after.shape[1])
    before, after = before[:, :width], after[:, :width]
    change = bootstrap.from_resamples(after - before, units, grain, precision.alpha)
    change = replace(change, low=change.low - bias, high=change.high + clean_bias)
    ratio = bootstrap.from_resamples(after / before, units, grain / before[:, 0], precision.alpha)
    return _Found(before[:, 0], value, change, ratio, "bootstrap", worth)


def _resampled(measured: Measured, slicing: Slicing, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """For each slice value: the statistic and its resamples; and its size, grain and bias."""
    assert measured.statistic is not None
    bucket, buckets = slicing.buckets
    draws, facts = {}, np.full((3, len(slicing)), np.nan)
    for position, rows in enumerate(slicing.rows):
        rows = rows if measured.counted is None else rows[measured.counted[rows]]
        if len(rows) and (statistic := measured.statistic(rows)):
            work = len(slicing.codes) * measured.cost
            draws[position] = bootstrap.resample(statistic, bucket[rows], int(buckets[position]), work, seed)
            facts[:, position] = statistic.size, statistic.grain, statistic.bias
    found = np.full((len(slicing), max(map(len, draws.values()), default=2)), np.nan)
    for position, values in draws.items():
        found[position] = values
    return found, facts


def _units(counted: np.ndarray, slicing: Slicing) -> np.ndarray:
    """The independent units of each slice value."""
    if slicing.groups is None:
        return slicing.count(counted)
    unit, codes = slicing.units
    return np.bincount(codes[np.bincount(unit, counted, len(codes)) > 0], minlength=len(slicing))
