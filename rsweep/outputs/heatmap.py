"""The drop of each slice under each perturbation, cut down to what a page can show."""

from dataclasses import dataclass

import polars as pl

from rsweep.outputs import words
from rsweep.outputs.overview import Overview
from rsweep.outputs.words import Row

MOST_SLICES, MOST_CONDITIONS = 24, 22
_WORSE, _BETTER = (178, 24, 43), (33, 102, 172)
_COLUMN = ("assessor", "algorithm", "level", "level_name")
_ROW = ("slice", "slice_value")


@dataclass(frozen=True)
class Cell:
    text: str
    hint: str
    background: str
    dark: bool
    certain: bool  # its interval does not hold zero


@dataclass(frozen=True)
class Heatmap:
    model: str
    metric: str
    columns: list[str]
    rows: list[tuple[str, int, list[Cell | None]]]  # slice, its samples, cells
    all_slices: int
    all_conditions: int


def heatmaps(overview: Overview) -> list[Heatmap]:
    """One for each model, of the first metric that has slices, on one colour scale."""
    sliced = overview.sliced.drop_nulls("drop")
    metric = next((name for name in overview.metrics if name in sliced["metric"]), None)
    if metric is None:
        return []
    sliced = sliced.filter(metric=metric)
    largest = sliced.select(pl.col("drop").abs().max()).item()
    scale = max(largest or 1e-12, 0.2 if words.is_share(metric) else 0)
    parts = sliced.partition_by("model", maintain_order=True)
    return [_heatmap(overview, part, scale) for part in parts]


def _heatmap(overview: Overview, sliced: pl.DataFrame, scale: float) -> Heatmap:
    model, metric = sliced["model"][0], sliced["metric"][0]
    whole = every = overview.perturbed.filter(model=model, metric=metric)
    if len(whole) > MOST_CONDITIONS:
        whole = overview.key_levels(whole)
        whole = whole.filter(pl.col("drop").fill_null(0).rank("ordinal", descending=True) <= MOST_CONDITIONS)
    shown = sliced.join(whole, _COLUMN, "semi", nulls_equal=True, maintain_order="left")
    slices = shown.group_by(_ROW, maintain_order=True).agg(pl.col("drop_low", "drop", "n").max())
    if (total := len(slices)) > MOST_SLICES:
        # Slice columns take turns, or a thousand classes would crowd out two cameras.
        ranked = slices.sort("drop_low", "drop", descending=True, nulls_last=True, maintain_order=True)
        ranked = ranked.with_columns(turn=pl.int_range(pl.len()).over("slice"))
        slices = ranked.sort("turn", maintain_order=True).head(MOST_SLICES).sort("slice", "turn")
    found = pl.concat([whole, shown.join(slices, _ROW, "semi")]).iter_rows(named=True)
    cells = {tuple(row[name] for name in (*_ROW, *_COLUMN)): _cell(row, scale) for row in found}
    columns = whole.select(_COLUMN).rows()
    names = [{"slice": "all", "slice_value": "all", "n": whole["n"].max()}, *slices.iter_rows(named=True)]
    rows = [
        (
            words.slice_text(row),
            row["n"],
            [cells.get((row["slice"], row["slice_value"], *c)) for c in columns],
        )
        for row in names
    ]
    headings = [words.condition_of(row) for row in whole.iter_rows(named=True)]
    return Heatmap(model, metric, headings, rows, total, len(every))


def _cell(row: Row, scale: float) -> Cell | None:
    drop, low, high, share = row["drop"], row["drop_low"], row["drop_high"], words.is_share(row["metric"])
    if drop is None:
        return None
    strength = min(abs(drop) / scale, 1)
    colour = "".join(
        f"{round(255 + (end - 255) * strength):02x}" for end in (_WORSE if drop > 0 else _BETTER)
    )
    return Cell(
        f"{drop * 100:z.0f}" if share else f"{drop:z.2g}",
        f"drop {words.estimate(row, 'drop', share)}, n = {row['n']:,}",
        f"#{colour}",
        strength > 0.65,
        (low is not None and low > 0) or (high is not None and high < 0),
    )
