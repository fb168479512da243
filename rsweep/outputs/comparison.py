"""A paired comparison in words and a page's worth of rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from rsweep.outputs import words

if TYPE_CHECKING:
    from rsweep.analysis import Comparison

MOST_ROWS = 40


@dataclass(frozen=True)
class Difference:
    under: str
    metric: str
    a: str
    b: str
    difference: str
    p: str
    lost: str
    gained: str
    change: str  # "worse", "better", or empty where it is not significant


@dataclass(frozen=True)
class Compared:
    name_a: str
    name_b: str
    headline: str
    method: str
    rows: list[Difference]
    left_out: int
    not_comparable: list[str]
    regressed: str  # a sentence on the samples that B lost; empty if there are none


def describe(comparison: "Comparison", ci_level: float = 0.95) -> Compared:
    a, b = comparison.name_a, comparison.name_b
    gain = pl.when(pl.col("direction") == "higher").then("difference").otherwise(-pl.col("difference"))
    table = comparison.table.with_columns(improvement=(gain > 0) & (pl.col("p_holm") < 1 - ci_level))
    worse, better = table["regression"].sum(), table["improvement"].sum()
    # Slices are many, so they are shown only where B is worse.
    telling = table.with_row_index().filter((pl.col("slice") == "all") | pl.col("regression"))
    ranked = telling.sort("regression", pl.col("slice") == "all", descending=True, maintain_order=True)
    shown = ranked.head(MOST_ROWS).sort("index")
    return Compared(
        a,
        b,
        f"{b} is significantly worse than {a} in {worse:,} of {words.count(len(table), 'comparison')}, "
        f"and better in {better:,}.",
        f"The difference is {b} minus {a} on the same samples; shares are in %. p is corrected for the "
        f"number of comparisons (Holm). Lost are the samples on which {b} does worse.",
        [_difference(row) for row in shown.iter_rows(named=True)],
        len(table) - len(shown),
        comparison.not_comparable,
        _regressed(comparison.regressed),
    )


def _difference(row: words.Row) -> Difference:
    share, p = words.is_share(row["metric"]), row["p_holm"]
    where = "" if row["slice"] == "all" else f", {words.slice_text(row)}"
    lost, gained = (words.NOTHING if row[name] is None else f"{row[name]:,}" for name in ("worse", "better"))
    return Difference(
        words.condition_of(row) + where,
        row["metric"],
        words.number(row["a"], share),
        words.number(row["b"], share),
        words.estimate(row, "difference", share),
        words.NOTHING if p is None else "<.001" if p < 0.001 else f"{p:.3f}",
        lost,
        gained,
        "worse" if row["regression"] else "better" if row["improvement"] else "",
    )


def _regressed(samples: pl.DataFrame) -> str:
    if samples.is_empty():
        return ""
    often = (
        samples.group_by("sample_id", maintain_order=True)
        .len()
        .sort("len", descending=True, maintain_order=True)
    )
    names = ", ".join(words.clip(name, 60) for name in often["sample_id"].head(5))
    return f"{words.count(len(often), 'sample')} lost under at least one condition; most often {names}."
