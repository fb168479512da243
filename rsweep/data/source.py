"""What every kind of source is turned into, before it is shuffled and cut to the limit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import polars as pl

from rsweep.catalog import Modality
from rsweep.data.types import ColumnProfile, Reader


class Input(Reader, Protocol):
    def examine(self, rows: pl.DataFrame) -> tuple["Input", pl.DataFrame]:
        """The reader that is settled on these rows, and the rows with their `_digest`."""


@dataclass(frozen=True)
class Source:
    """Every sample in the source's own order: `sample_id`, perhaps `label`, slice and reader columns."""

    name: str  # for messages
    samples: pl.DataFrame
    reader: Input
    modality: Modality | Mapping[str, Modality]
    named: bool
    root: str = ""  # the folder that ids are paths in
    label_names: tuple[str, ...] | None = None
    profile: Mapping[str, ColumnProfile] = field(default_factory=dict)


class Unreadable(Exception):
    """One sample cannot be used. It becomes an outcome, and the rest of its block goes on."""


def sort_out(results: Sequence[Any]) -> tuple[list[Any], dict[int, str]]:
    """The values that were read, and the reasons for the others by position."""
    reasons = {place: str(result) for place, result in enumerate(results) if isinstance(result, Unreadable)}
    return [result for result in results if not isinstance(result, Unreadable)], reasons


def row_numbers(count: int) -> pl.DataFrame:
    """Samples that have no names: the id is the row number, and `_at` tells a reader where to look."""
    rows = pl.Series(np.arange(count, dtype=np.int64))
    return pl.DataFrame({"sample_id": rows.cast(pl.String), "_at": rows})


def with_slices(samples: pl.DataFrame, columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Add a source's further columns, under names that do not collide with ours."""
    taken, added = {"sample_id", "label", *samples.columns}, []
    for column in columns:
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Null):
            continue
        name = column.name.lstrip("_") or "column"
        while name in taken:
            name = f"source_{name}"
        taken.add(name)
        added.append((column.fill_nan(None) if column.dtype.is_float() else column).alias(name))
    return samples.with_columns(added)
