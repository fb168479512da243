"""Every outcome of a run as one lazy table, read a few cells at a time."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from rsweep.analysis.reader import Reader
from rsweep.analysis.table import naming
from rsweep.catalog import Kind
from rsweep.spec.types import OwnMetric, Questions
from rsweep.store import outcomes as cells
from rsweep.store import partition
from rsweep.store.manifest import Condition
from rsweep.store.stored import StoredRun

_FIRST = ("label", "prediction", "correct", "confidence", "loss", "distance", "status", "how", "detail")
_LATER = ("repeat", "rank", "brier", "score", "target", "changed", "output_change")
_CELLS_AT_ONCE = 32


def outcomes(run: StoredRun) -> pl.LazyFrame:
    """One row for each sample and condition, from the intact cells that the manifest names."""
    schema, sliced = _schema(run)

    def scan(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _batch: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = list(schema) if columns is None else columns
        needed = {"sample_id", *wanted, *(() if predicate is None else predicate.meta.root_names())}
        reader = Reader(run, Questions())
        for condition in run.manifest.conditions:
            for frame, samples in _batches(reader, condition, list(needed)):
                given = {name: pl.lit(value) for name, value in naming(condition).items()}
                given |= {
                    name: pl.lit(samples[own]) for name, own in sliced.items() if own in samples.columns
                }
                frame = frame.with_columns(
                    given.get(name, pl.col(name) if name in frame.columns else pl.lit(None))
                    .cast(schema[name], strict=False)
                    .alias(name)
                    for name in needed
                )
                frame = frame if most is None else frame.head(most)
                yield (frame if predicate is None else frame.filter(predicate)).select(wanted)
                if most is not None and (most := most - len(frame)) <= 0:
                    return

    return register_io_source(scan, schema=schema)


def _schema(run: StoredRun) -> tuple[pl.Schema, dict[str, str]]:
    """The columns, and the data's name for each slice column; one whose name is taken gets a prefix."""
    manifest = run.manifest
    stored = cells.schema(manifest.task)
    own = [metric.name for metric in manifest.questions.metrics if isinstance(metric, OwnMetric)]
    schema = pl.Schema(
        {
            **dict.fromkeys(("sample_id", "model", "assessor", "algorithm"), pl.String()),
            "level": pl.Float64(),
            **{name: stored[name] for name in _FIRST},
            "level_name": pl.String(),
            **{name: stored[name] for name in _LATER},
            **{cells.OWN_METRIC + name: pl.Float64() for name in own},
        }
    )
    sliced = {}
    for name, kind in run.samples(manifest.conditions[0]).schema.items():
        if name not in ("sample_id", "label") and not name.startswith("_") and not kind.is_nested():
            shown = f"data.{name}" if name in schema or name in stored else name
            schema[shown], sliced[shown] = kind, name
    return schema, sliced


def _batches(
    reader: Reader, condition: Condition, columns: list[str]
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Outcomes, each with its row of the samples."""
    run, samples = reader.run, reader.run.samples(condition)
    if condition.shortcuts == "threshold" or condition.kind is Kind.SCREENING:
        if (frame := run.read(condition, [*columns, "status"])) is None:
            return
        if condition.kind is Kind.SCREENING:
            chosen = reader.chosen(condition, frame["status"] != cells.Status.OK.value)
            frame, samples = frame.filter(chosen), samples.filter(chosen)
        yield frame, samples
        return
    names, blocks, start = run.cell_names(condition), run.manifest.sample_sets[condition.samples].blocks, 0
    for first in range(0, len(names), _CELLS_AT_ONCE):
        tables, rows = [], []
        contents = run.folder.get_cells(names[first : first + _CELLS_AT_ONCE])
        for block, content in zip(blocks[first:], contents, strict=False):
            if content is not None:
                tables.append(partition.decode(content, columns))
                rows += [samples.slice(start, block.size)] * condition.repeats
            start += block.size
        if tables:
            yield pl.DataFrame(pa.concat_tables(tables)), pl.concat(rows)
