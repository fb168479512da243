"""Slices: which value each outcome belongs to, and which outcomes are not independent of each other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rsweep.analysis import expressions
from rsweep.errors import SpecError, suggest
from rsweep.spec.types import Questions

ALL = "all"
MISSING = "(missing)"
CROSS = " × "
MOST_VALUES = 50_000
MOST_BUCKETS = 1024


@dataclass(frozen=True)
class Slice:
    """Columns or named expressions, crossed. With none it is the whole data set."""

    parts: tuple[tuple[str, str | None], ...] = ()  # a name, and its expression unless it is a column

    @property
    def name(self) -> str:
        return CROSS.join(name for name, _ in self.parts) or ALL


@dataclass(frozen=True)
class Slicing:
    """One slice of one set of outcomes."""

    name: str
    values: tuple[str, ...]
    codes: np.ndarray  # for each row, the position of its value
    groups: np.ndarray | None = None  # rows of one group are dependent; None: every row stands alone
    repeats: int = 1

    def __len__(self) -> int:
        return len(self.values)

    def count(self, rows: np.ndarray | None) -> np.ndarray:
        """How many of the marked rows each value has. None marks all."""
        if rows is None:
            return self._sizes
        if len(self) == 1:
            return np.array([np.count_nonzero(rows)])
        return np.bincount(self.codes[rows], minlength=len(self))

    def count_samples(self, rows: np.ndarray | None) -> np.ndarray:
        """Like `count`, but a sample counts once however many of its draws are marked."""
        if rows is None or self.repeats == 1:
            return self.count(rows) // self.repeats
        marked = np.asarray(rows.reshape(self.repeats, -1).any(axis=0))
        return np.bincount(self.codes[: len(marked)][marked], minlength=len(self))

    def total(self, numbers: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, numbers, len(self))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self))

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """The rows of each value."""
        return np.split(np.argsort(self.codes, kind="stable"), np.cumsum(self._sizes)[:-1])

    @cached_property
    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """The independent unit of each row, and the value of each unit. A unit is a group within a value."""
        if self.groups is None:
            return np.arange(len(self.codes)), self.codes
        width = int(self.groups.max(initial=0)) + 1
        found, unit = np.unique(self.codes * width + self.groups, return_inverse=True)
        return unit, found // width

    @cached_property
    def buckets(self) -> tuple[np.ndarray, np.ndarray]:
        """What a bootstrap resamples: each row's bucket within its value, and each value's number of them.

        A bucket is one unit, until a value has so many that they are dealt at random into `MOST_BUCKETS`.
        Those are as independent as their units, and keep the cost of a large slice flat.
        """
        unit, codes = self.units
        sizes = np.bincount(codes, minlength=len(self))
        shuffled = np.random.default_rng(0).permutation(len(codes))
        order = shuffled[np.argsort(codes[shuffled], kind="stable")]
        place = np.empty(len(codes), np.intp)
        place[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return (place % MOST_BUCKETS)[unit], np.minimum(sizes, MOST_BUCKETS)


def named(wanted: str | Sequence[str] | None, questions: Questions) -> Slice:
    """A column, the name of one of the questions' expressions, or several of these crossed."""
    defined = {
        name: text for entry in questions.slices if isinstance(entry, dict) for name, text in entry.items()
    }
    names = [wanted] if isinstance(wanted, str) else wanted or []
    return Slice(tuple((name, defined.get(name)) for name in dict.fromkeys(names) if name != ALL))


def asked(questions: Questions) -> list[Slice]:
    """The whole data set, then each slice of the questions once."""
    found = [Slice()]
    for entry in questions.slices:
        found += [named(name, questions) for name in (entry if isinstance(entry, dict) else [entry])]
    return list(dict.fromkeys(found))


def column(samples: pl.DataFrame, name: str) -> pl.Series:
    """A column that samples can be grouped by."""
    known = [known for known in samples.columns if not known.startswith("_")]
    if name not in known:
        hint = ' An expression needs a name: {night: "hour >= 20"}.' if set(name) & set("<>=") else ""
        raise SpecError(f'the data has no column "{name}".{hint or suggest(name, known)}')
    found = samples[name]
    if found.dtype.is_nested() or found.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise SpecError(f'the column "{name}" holds {found.dtype}, by which samples cannot be grouped.')
    return found.fill_nan(None) if found.dtype.is_float() else found


def cut(
    samples: pl.DataFrame,
    by: Slice,
    class_names: Sequence[str] | None = None,
    cluster_by: str | None = None,
    repeats: int = 1,
) -> Slicing:
    """Assign every outcome of these samples to its value of a slice."""
    codes, values = np.zeros(len(samples), np.intp), [ALL]
    for position, (name, expression) in enumerate(by.parts):
        part, texts = _part(samples, name, expression, class_names)
        if position == 0:
            codes, values = part, texts
        else:
            present, codes = np.unique(codes * len(texts) + part, return_inverse=True)
            values = [values[code // len(texts)] + CROSS + texts[code % len(texts)] for code in present]
        if len(values) > MOST_VALUES:
            raise SpecError(
                f'the slice "{by.name}" has {len(values):,} values, and the limit is {MOST_VALUES:,}. '
                f'Cut it with an expression, such as {{high: "{name} > 10"}}.'
            )
    groups = _groups(samples, cluster_by) if cluster_by else np.arange(len(samples)) if repeats > 1 else None
    tiled = None if groups is None else np.tile(groups, repeats)
    return Slicing(by.name, tuple(values), np.tile(codes, repeats), tiled, repeats)


def _part(
    samples: pl.DataFrame, name: str, expression: str | None, class_names: Sequence[str] | None
) -> tuple[np.ndarray, list[str]]:
    if expression is not None:
        inside = expressions.parse(expression, samples.schema, class_names)
        side = pl.when(inside).then(0).when(~inside).then(1).otherwise(2)
        codes = samples.with_columns(_side=side)["_side"].to_numpy().astype(np.intp)
        # Both sides always exist, so that a requirement notices an empty one.
        return codes, ["true", "false", MISSING][: max(2, codes.max(initial=0) + 1)]
    found = column(samples, name)
    distinct = found.drop_nulls().unique().sort()
    texts = distinct.cast(pl.String).to_list()
    if name == "label" and class_names and found.dtype.is_integer():
        texts = _class_texts(distinct.to_list(), class_names)
    codes = (found.rank("dense") - 1).fill_null(len(texts)).to_numpy().astype(np.intp)
    return codes, [*texts, MISSING] if found.has_nulls() else texts


def _class_texts(labels: list[int], names: Sequence[str]) -> list[str]:
    """ImageNet has two classes named "crane": a name that is not unique gets its index."""
    uses = Counter(names)
    texts = [names[label] if 0 <= label < len(names) else str(label) for label in labels]
    return [
        f"{text} ({label})" if uses[text] > 1 else text for text, label in zip(texts, labels, strict=True)
    ]


def _groups(samples: pl.DataFrame, name: str) -> np.ndarray:
    """A sample without a group is a group of its own."""
    alone = pl.int_range(len(samples), eager=True) + len(samples) + 1
    return column(samples, name).rank("dense").cast(pl.Int64).fill_null(alone).to_numpy()
