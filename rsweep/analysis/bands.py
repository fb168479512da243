"""An estimate with its interval, for every value of a slice. NaN stands for "no such number"."""

from dataclasses import dataclass

import numpy as np

from rsweep.spec.types import IntervalMethod

RATIO_GUARD = 1e-12


@dataclass(frozen=True)
class Precision:
    """How intervals are made."""

    alpha: float = 0.05
    method: IntervalMethod = "wilson"
    seed: int = 0
    deciding: bool = False  # a verdict rests on it


@dataclass(frozen=True)
class Band:
    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray
    degenerate: np.ndarray | bool = False  # every resample gave the same number
    p_value: np.ndarray | None = None  # of a paired difference, against zero

    @classmethod
    def empty(cls, size: int) -> "Band":
        return cls(*np.full((3, size), np.nan))

    def __neg__(self) -> "Band":
        return Band(0.0 - self.estimate, 0.0 - self.high, 0.0 - self.low, self.degenerate, self.p_value)

    def where(self, defined: np.ndarray) -> "Band":
        estimate, low, high = (np.where(defined, x, np.nan) for x in (self.estimate, self.low, self.high))
        return Band(estimate, low, high, self.degenerate & defined, self.p_value)

    def clipped(self, least: float, most: float) -> "Band":
        low, high = np.maximum(self.low, least), np.minimum(self.high, most)
        return Band(self.estimate, low, high, self.degenerate, self.p_value)

    def take(self, positions: np.ndarray) -> "Band":
        """These values of the slice; position -1 is one that it lacks."""
        degenerate = np.broadcast_to(self.degenerate, self.estimate.shape)[positions]
        taken = Band(self.estimate[positions], self.low[positions], self.high[positions], degenerate)
        return taken.where(positions >= 0)


def independent_difference(after: Band, before: Band) -> Band:
    """after - before from their own intervals, as in Newcombe's (1998) hybrid method."""
    estimate = after.estimate - before.estimate
    below = np.hypot(after.estimate - after.low, before.high - before.estimate)
    above = np.hypot(after.high - after.estimate, before.estimate - before.low)
    return Band(estimate, estimate - below, estimate + above, after.degenerate | before.degenerate)


def independent_ratio(after: Band, before: Band) -> Band:
    """after / before from their own intervals: MOVER-R (Donner and Zou, 2012)."""
    product = after.estimate * before.estimate

    def root(top: np.ndarray, bottom: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        a, c = bottom * (2 * before.estimate - bottom), top * (2 * after.estimate - top)
        return a, c, product + np.sqrt(np.maximum(product**2 - a * c, 0))

    _, c, below = root(np.maximum(after.low, 0), before.high)
    a, _, above = root(after.high, before.low)
    return Band(
        after.estimate / (before.estimate + RATIO_GUARD),
        np.where(c == 0, 0.0, c / below),
        np.where(a > 0, above / a, np.inf),
        after.degenerate | before.degenerate,
    )
