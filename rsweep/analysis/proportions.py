"""Intervals and tests for counts. Each works on arrays, with one element for each slice value.

`alpha` is the two-sided error rate. Counts may be fractional, as they are after `independence`.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from rsweep.analysis.slices import Slicing
from rsweep.spec.types import IntervalMethod

Bounds = tuple[np.ndarray, np.ndarray]

# A continuity correction, in samples. Without it the paired intervals cover as little as 92% where few pairs
# differ; Yates's half a sample is more than they need.
_CONTINUITY = 0.25


def normal_quantile(alpha: float) -> float:
    return float(-special.ndtri(alpha / 2))


def student_quantile(alpha: float, units: np.ndarray | int) -> np.ndarray:
    return np.asarray(-special.stdtrit(np.maximum(units - 1, 1), alpha / 2))


def proportion(hits: np.ndarray, n: np.ndarray, alpha: float, method: IntervalMethod) -> Bounds:
    """Wilson (1927), or Clopper and Pearson (1934)."""
    if method == "clopper_pearson":
        low = special.betaincinv(hits, n - hits + 1, alpha / 2)
        high = special.betaincinv(hits + 1, n - hits, 1 - alpha / 2)
    else:
        z = normal_quantile(alpha)
        centre, half = hits + z**2 / 2, z * np.sqrt(hits * (n - hits) / n + z**2 / 4)
        low, high = (centre - half) / (n + z**2), (centre + half) / (n + z**2)
    return np.where(hits == 0, 0.0, low), np.where(hits == n, 1.0, high)


def guarded(bounds: Bounds, hits: np.ndarray, n: np.ndarray, alpha: float) -> Bounds:
    """Wilson's interval, widened where there are only a few hits or misses, so that it can decide."""
    return bounds[0] * _rare(hits, alpha), 1 - (1 - bounds[1]) * _rare(n - hits, alpha)


def paired_difference(gained: np.ndarray, lost: np.ndarray, n: np.ndarray, alpha: float) -> Bounds:
    """Tango's (1998) score interval for (gained - lost) / n, from the two kinds of discordant pairs."""
    z = normal_quantile(alpha)

    def accepted(delta: np.ndarray) -> np.ndarray:
        spread = delta * (1 - delta)
        share = _root(2 * n, (2 * n - gained + lost) * delta - gained - lost, -lost * spread)
        gap = np.maximum(np.abs(gained - lost - n * delta) - _CONTINUITY, 0)
        return gap**2 <= z**2 * n * np.maximum(2 * share + spread, 0)

    low, high = _edges(accepted, (gained - lost) / n, -1.0, 1.0)
    return (
        (low + 1) * _rare(n - lost + gained, alpha) - 1,
        1 - (1 - high) * _rare(n - gained + lost, alpha),
    )


def paired_ratio(
    both: np.ndarray, gained: np.ndarray, lost: np.ndarray, n: np.ndarray, alpha: float
) -> Bounds:
    """The score interval of Tang, Tang and Chan (2003) for (both + gained) / (both + lost)."""
    z, top, bottom, some = normal_quantile(alpha), both + gained, both + lost, both + gained + lost

    def accepted(part: np.ndarray) -> np.ndarray:
        ratio = part / (1 - part)
        share = _root(n * (1 + ratio), bottom * ratio**2 - top - 2 * lost, lost * (1 - ratio) * some / n)
        gap = np.maximum(np.abs(top - bottom * ratio) - _CONTINUITY * (1 + ratio) / 2, 0)
        return gap**2 <= z**2 * np.maximum(n * (1 + ratio) * share + some * (ratio - 1), 0)

    low, high = _edges(accepted, top / (top + bottom), 0.0, 1.0)
    return low / (1 - low) * _rare(top, alpha), high / (1 - high) / _rare(bottom, alpha)


def mcnemar(gained: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """The two-sided p-value of the exact McNemar (1947) test."""
    tail = special.betainc(np.maximum(gained, lost), np.minimum(gained, lost) + 1, 0.5)
    return np.where(gained == lost, 1.0, np.minimum(1.0, 2 * tail))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjusted p-values. NaN is no test, and stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted


def independence(residuals: np.ndarray, counted: np.ndarray, slicing: Slicing, alpha: float) -> np.ndarray:
    """The share of an independent sample that each row is worth, after Korn and Graubard (1998).

    It comes from the variance between whole groups. One typical group that goes wrong as a whole is added to
    what was seen, so that with few errors the data is worth its number of groups and no more.
    """
    unit, codes = slicing.units
    residuals = np.where(counted, np.nan_to_num(residuals), 0.0)
    sums, sizes = np.bincount(unit, residuals, len(codes)), np.bincount(unit, counted, len(codes))
    units, between, squares, n = (
        np.bincount(codes, values, len(slicing)) for values in (sizes > 0, sums**2, sizes**2, sizes)
    )
    typical = squares / n
    effect = (between * units / (units - 1) + typical**2) / (slicing.total(residuals**2) + typical)
    effect = np.where(units > 1, np.maximum(effect, 1), typical)
    return np.asarray((normal_quantile(alpha) / student_quantile(alpha, units)) ** 2 / effect)


def _rare(count: np.ndarray, alpha: float) -> np.ndarray:
    """A score bound lies too close to a count of one or a few. This factor moves it to the Poisson bound,
    as Brown, Cai and DasGupta (2001) do for Wilson's."""
    z = normal_quantile(alpha)
    score = count + z**2 / 2 - z * np.sqrt(count + z**2 / 4)
    return np.where(count >= 1, np.minimum(1, special.gammaincinv(count, alpha) / score), 1.0)


def _root(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.asarray((np.sqrt(np.maximum(b**2 - 4 * a * c, 0)) - b) / (2 * a))


def _edges(
    accepted: Callable[[np.ndarray], np.ndarray], start: np.ndarray, low: float, high: float
) -> Bounds:
    """Both ends of the accepted stretch around `start`, by bisection."""
    inside = np.stack([start, start])
    outside = np.stack([np.full_like(start, low), np.full_like(start, high)])
    for _ in range(40):
        middle = (inside + outside) / 2
        ok = accepted(middle)
        inside, outside = np.where(ok, middle, inside), np.where(ok, outside, middle)
    return outside[0], outside[1]
