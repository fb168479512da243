"""Perturbations of table rows. Spreads and categories are the whole table's, never the batch's."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from rsweep.data.types import ColumnProfile
from rsweep.errors import SpecError, suggest

Profile = Mapping[str, ColumnProfile]
Columns = str | Sequence[str] | None
Fill = float | str | bool | None


def noise(
    rows: pl.DataFrame, level: float, seeds: Sequence[int], *, profile: Profile, columns: Columns = None
) -> pl.DataFrame:
    spreads = _spreads(rows, profile, columns)
    if level == 0:
        return rows
    draws = _draws(rows, seeds, lambda rng: rng.standard_normal(rows.width))
    return rows.with_columns(
        _same_float(rows[name], rows[name].cast(pl.Float64) + draws[name] * (level * spread))
        for name, spread in spreads.items()
    )


def rounding(
    rows: pl.DataFrame, level: float, seeds: Sequence[int], *, profile: Profile, columns: Columns = None
) -> pl.DataFrame:
    """Round to the nearest multiple of `level` standard deviations. Whole numbers stay whole."""
    spreads = _spreads(rows, profile, columns)
    if level == 0:
        return rows
    return rows.with_columns(_rounded(rows[name], level * spread) for name, spread in spreads.items())


def missing(
    rows: pl.DataFrame,
    level: float,
    seeds: Sequence[int],
    *,
    profile: Profile,
    columns: Columns = None,
    fill: Fill = None,
) -> pl.DataFrame:
    """Empty each cell with probability `level`. `fill` stands in for a model that takes no empty cells."""
    draws = _draws(rows, seeds, lambda rng: rng.random(rows.width))
    return rows.with_columns(
        emptied(rows[name], fill, draws[name] < level)
        for name in _chosen(rows, columns, rows.columns, "input")
    )


def drop_column(
    rows: pl.DataFrame, level: float | str, seeds: Sequence[int], *, profile: Profile, fill: Fill = None
) -> pl.DataFrame:
    """Empty a whole column. It stays in the table, because a model cannot be called without it."""
    name = level if isinstance(level, str) else f"{level:.15g}"
    _chosen(rows, name, rows.columns, "input")
    return rows.with_columns(emptied(rows[name], fill))


def swap_categories(
    rows: pl.DataFrame, level: float, seeds: Sequence[int], *, profile: Profile, columns: Columns = None
) -> pl.DataFrame:
    """With probability `level`, give a cell one of its column's other categories. Empty cells stay empty."""
    categorical = [name for name in rows.columns if name in profile and len(profile[name].categories) > 1]
    draws = _draws(rows, seeds, lambda rng: rng.random(rows.width))
    return rows.with_columns(
        _swapped(rows[name], profile[name].categories, draws[name], level)
        for name in _chosen(rows, columns, categorical, "categorical (text or boolean)")
    )


def emptied(column: pl.Series, fill: Fill, where: pl.Series | None = None) -> pl.Series:
    """A column with some cells, or all, set to null or to `fill`."""
    if column.dtype.is_integer() and isinstance(fill, float) and not fill.is_integer():
        column = column.cast(pl.Float64)
    try:
        filler = pl.Series([fill]).cast(column.dtype).new_from_index(0, len(column))
    except pl.exceptions.PolarsError as error:
        raise SpecError(
            f'constructor.fill: {fill!r} does not fit the column "{column.name}", which holds {column.dtype}.'
        ) from error
    return (filler if where is None else filler.zip_with(where, column)).alias(column.name)


def _draws(
    rows: pl.DataFrame, seeds: Sequence[int], draw: Callable[[np.random.Generator], np.ndarray]
) -> pl.DataFrame:
    """One number for each cell, from the seed of its row alone."""
    numbers = np.array([draw(np.random.default_rng(int(seed))) for seed in seeds]).reshape(rows.shape)
    return pl.DataFrame(numbers, schema=rows.columns, orient="row")


def _chosen(rows: pl.DataFrame, columns: Columns, eligible: Sequence[str], kind: str) -> list[str]:
    names = list(eligible) if columns is None else [columns] if isinstance(columns, str) else columns
    chosen = list(dict.fromkeys(map(str, names)))
    if not chosen:
        raise SpecError(f"there is no {kind} column to perturb, so the model would look robust.")
    for name in chosen:
        if name not in eligible:
            raise SpecError(f'"{name}" is not among the {kind} columns.{suggest(name, eligible)}')
    return chosen


def _spreads(rows: pl.DataFrame, profile: Profile, columns: Columns) -> dict[str, float]:
    """The spread of each chosen numeric column. A constant column has no unit to be moved by."""
    spreads = {name: profile[name].spread for name in rows.columns if name in profile}
    usable = {name: spread for name, spread in spreads.items() if spread and math.isfinite(spread)}
    return {name: usable[name] for name in _chosen(rows, columns, list(usable), "varying numeric")}


def _same_float(column: pl.Series, values: pl.Series) -> pl.Series:
    return values.cast(column.dtype) if column.dtype.is_float() else values


def _rounded(column: pl.Series, step: float) -> pl.Series:
    # Without its name, which Polars would read as a pattern if it looked like one.
    rounded = (column.alias("").cast(pl.Float64) / step).round() * step
    rounded = rounded.round().cast(pl.Int64) if column.dtype.is_integer() else _same_float(column, rounded)
    return rounded.alias(column.name)


def _swapped(column: pl.Series, categories: Sequence[object], draws: pl.Series, level: float) -> pl.Series:
    position = {category: at for at, category in enumerate(categories)}
    values = column.to_list()
    for row, (value, draw) in enumerate(zip(values, draws, strict=True)):
        if draw < level and value in position:
            # A draw below the level is uniform below it, so it also picks the other category.
            step = 1 + int(draw / level * (len(categories) - 1))
            values[row] = categories[(position[value] + step) % len(categories)]
    return pl.Series(column.name, values, dtype=column.dtype)
