"""Seeded bootstrap intervals. They resample whole samples or groups, and both passes alike."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rsweep.analysis.bands import Band, Precision
from rsweep.analysis.proportions import student_quantile
from rsweep.analysis.slices import Slicing

RESAMPLES = 1000
_FEWEST_RESAMPLES = 50
_WORK = 10_000_000  # rows times resamples for one slice of one condition
_CHUNK = 4_000_000
_RESOLVED = 0.02  # a smaller error rate lies beyond what a thousand resamples show, so it is extrapolated

Tally = Callable[[np.ndarray, int, np.ndarray | None], np.ndarray]
"""`tally(group of each row, groups, values)`: the sum of the values, or the count, as [group, resample]."""


@dataclass(frozen=True)
class Statistic:
    """A metric of a whole set of rows, ready to be worked out for many resamples at once."""

    compute: Callable[[Tally], np.ndarray]
    size: float  # the number of samples that it is worth; few, if a class is rare
    grain: float  # about how far one sample can move it
    bias: float = 0.0  # how far noise alone pushes it up


@functools.lru_cache(maxsize=128)
def _counts(buckets: int, seed: int) -> np.ndarray:
    """How often each bucket is drawn in each resample. Column 0 is the data itself."""
    rng = np.random.default_rng([seed % 2**63, buckets])
    drawn = rng.integers(0, buckets, (buckets, RESAMPLES)) * RESAMPLES + np.arange(RESAMPLES)
    counts = np.bincount(drawn.ravel(), minlength=buckets * RESAMPLES).reshape(buckets, RESAMPLES)
    return np.column_stack([np.ones(buckets), counts]).astype(np.uint8)


def ratio_of_sums(top: np.ndarray, bottom: np.ndarray, slicing: Slicing, precision: Precision) -> Band:
    """A mean, or a ratio of two. The bootstrap-t of Efron (1982) follows the long tail of a loss; the
    interval is never narrower than Student's on either side."""
    bucket, sizes = slicing.buckets
    starts = np.cumsum(sizes) - sizes
    place = starts[slicing.codes] + bucket
    tops, bottoms = (np.bincount(place, values, sizes.sum()) for values in (top, bottom))
    found = np.full((4, len(slicing)), np.nan)
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        for values in np.array_split(alike, -(-len(alike) // 512)):
            rows = starts[values, None] + np.arange(size)
            found[:, values] = _studentised(tops[rows], bottoms[rows], precision)
    estimate, low, high, p_value = found
    return Band(estimate, low, high, low == high, p_value)


def _studentised(top: np.ndarray, bottom: np.ndarray, precision: Precision) -> np.ndarray:
    units, total = np.count_nonzero(bottom, axis=1), bottom.sum(axis=1)
    estimate = top.sum(axis=1) / total
    residual = top - estimate[:, None] * bottom
    flat = (residual**2).sum(axis=1) <= 1e-20 * (top**2).sum(axis=1)
    error = np.where(flat, 0, np.sqrt((residual**2).sum(axis=1)) / total)

    counts = _counts(top.shape[1], precision.seed)[:, 1:].astype(float)
    moved, squares = residual @ counts, residual**2 @ counts
    shift = moved / (bottom @ counts)
    spread = squares - 2 * shift * ((residual * bottom) @ counts) + shift**2 * (bottom**2 @ counts)
    pivots = moved / np.sqrt(np.where(spread > 1e-10 * squares, spread, 0))
    below, above = _tails(np.where(np.isnan(pivots), 0, pivots), precision.alpha, units)

    correction = np.sqrt(units / np.maximum(units - 1, 1))
    student = student_quantile(precision.alpha, units) * correction
    low = estimate - np.where(flat, 0, np.maximum(above, student) * error)
    high = estimate + np.where(flat, 0, np.maximum(-below, student) * error)
    return np.stack([estimate, low, high, _p_value(estimate, error * correction, units)])


def resample(statistic: Statistic, bucket: np.ndarray, buckets: int, work: int, seed: int) -> np.ndarray:
    """The statistic of the data, then of each resample. There are fewer of them the more `work` each is."""
    from scipy import sparse

    counts = _counts(buckets, seed)[:, : 1 + int(np.clip(_WORK // work, _FEWEST_RESAMPLES, RESAMPLES))]

    def tally(weights: np.ndarray, groups: np.ndarray, size: int, values: np.ndarray | None) -> np.ndarray:
        values = np.ones(len(groups)) if values is None else values.astype(float)
        if size * buckets <= max(len(groups), 4096):
            sums = np.bincount(groups * buckets + bucket, values, size * buckets).reshape(size, buckets)
            return np.asarray(sums @ weights)
        return np.asarray(sparse.coo_array((values, (groups, bucket)), shape=(size, buckets)) @ weights)

    step = max(1, _CHUNK // len(bucket))
    chunks = (counts[:, start : start + step].astype(float) for start in range(0, counts.shape[1], step))
    return np.concatenate([statistic.compute(functools.partial(tally, chunk)) for chunk in chunks])


def from_resamples(found: np.ndarray, units: np.ndarray, grain: np.ndarray, alpha: float) -> Band:
    """The interval from rows of `resample`: on each side the wider of the percentile and Student's.

    A bootstrap cannot draw a kind of sample that it has not seen. So, as in Wilson's interval, room is added
    for z² more of them, each moving the metric by `grain`.
    """
    estimate, moved = found[:, 0], found[:, 1:] - found[:, :1]
    valid = np.isfinite(moved)
    moved, draws = np.where(valid, moved, 0), valid.sum(axis=1)
    error = np.sqrt((moved**2).sum(axis=1) / draws * units / np.maximum(units - 1, 1))
    below, above = _tails(moved, alpha, units)
    student = student_quantile(alpha, np.minimum(units, draws)) * error
    unseen = special.ndtri(alpha / 2) ** 2 * grain
    low = estimate - np.hypot(np.maximum(-below, student), unseen)
    high = estimate + np.hypot(np.maximum(above, student), unseen)
    return Band(estimate, low, high, error < 1e-12, _p_value(estimate, np.hypot(error, grain), units))


def _tails(draws: np.ndarray, alpha: float, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    resolved = max(alpha, _RESOLVED)
    stretch = student_quantile(alpha, units) / student_quantile(resolved, units)
    ordered, outside = np.sort(draws, axis=1), max(0, int(resolved / 2 * (draws.shape[1] + 1)) - 1)
    return ordered[:, outside] * stretch, ordered[:, -1 - outside] * stretch


def _p_value(estimate: np.ndarray, error: np.ndarray, units: np.ndarray) -> np.ndarray:
    found = 2 * special.stdtr(units - 1, -np.abs(estimate / error))
    return np.where((estimate == 0) | (units == 1), 1.0, found)
