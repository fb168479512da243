"""The outcomes of one condition beside the clean ones, and the readings of their failures."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from rsweep.store.manifest import Condition
from rsweep.store.outcomes import Status

FAILURES = tuple(status.value for status in Status if status is not Status.OK)
_NEVER_SHOWN = (Status.UNREADABLE, Status.PERTURBATION_FAILED, Status.ATTACK_FAILED)


def both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """The rows marked in both, where None marks all."""
    return second if first is None else first if second is None else first & second


@dataclass(frozen=True)
class Side:
    """One pass.

    `frame` has `label`, the columns that were asked for, and these flags: `correct`, `right` (correct and not
    an abstention), `failed`, one for each kind of failure, `inferred` and `changed`.
    """

    frame: pl.DataFrame
    chosen: np.ndarray | None = None  # the rows that a screening change keeps; None: all
    failures: Literal["worst", "best", "last"] = "worst"  # what a failed row counts as

    def flag(self, name: str) -> np.ndarray:
        return self.frame[name].fill_null(False).to_numpy()

    def numbers(self, name: str) -> np.ndarray:
        return self.frame[name].cast(pl.Float64).to_numpy()

    @cached_property
    def failed(self) -> np.ndarray:
        return self.flag("failed")

    def take(self, rows: np.ndarray) -> "Side":
        return replace(
            self, frame=self.frame[rows], chosen=None if self.chosen is None else self.chosen[rows]
        )


@dataclass(frozen=True)
class Pair:
    """Row i of both sides is the same sample, unless the condition is an unpaired shift."""

    condition: Condition
    clean: Side
    perturbed: Side
    paired: bool = True
    exclude: bool = False  # the failure policy leaves failed samples out
    note: str = ""

    @cached_property
    def changed(self) -> np.ndarray | None:
        """Which inputs really changed; None where that is not recorded."""
        column = self.perturbed.frame["changed"]
        return None if column.null_count() == len(column) else self.perturbed.flag("changed")

    def strict(self) -> "Pair | None":
        """With the clean pass's failures counted as right, so that they cannot dilute a drop."""
        if self.exclude or not self.clean.failed.any():
            return None
        return replace(self, clean=replace(self.clean, failures="best"))

    def lenient(self) -> "Pair | None":
        """As if each perturbation that never reached the model had done no harm."""
        if self.exclude or not self.perturbed.failed.any():
            return None
        unshown = np.logical_or.reduce([self.perturbed.flag(status) for status in _NEVER_SHOWN])
        if not self.paired:
            return replace(self, perturbed=replace(self.perturbed, chosen=~unshown))
        unshown &= ~self.clean.failed
        if not unshown.any():
            return None
        shared = set(self.clean.frame.columns) - {"changed", "target"}
        frame = self.perturbed.frame.with_columns(
            self.clean.frame[name].zip_with(pl.Series(unshown), self.perturbed.frame[name])
            for name in self.perturbed.frame.columns
            if name in shared
        )
        return replace(self, perturbed=replace(self.perturbed, frame=frame))

    def harshest(self) -> "Pair | None":
        """As if every input that changed had gone wrong: the most that this condition could have shown."""
        if not self.paired or self.changed is None or self.changed.all():
            return None
        chosen = ~(self.clean.failed | self.perturbed.failed) if self.exclude else None
        frame = self.perturbed.frame.with_columns(failed=pl.Series(self.perturbed.failed | self.changed))
        return Pair(self.condition, Side(self.clean.frame, chosen), Side(frame, chosen))

    def take(self, rows: np.ndarray) -> "Pair":
        clean = self.clean.take(rows) if self.paired else self.clean
        return replace(self, clean=clean, perturbed=self.perturbed.take(rows))
