"""Tables for other programs: CSV, JSON and Parquet."""

import json
import math
import secrets
import tempfile
from pathlib import Path
from typing import Any

import polars as pl
from pyarrow import fs

from rsweep import storage
from rsweep.errors import SpecError

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def as_csv(frame: pl.DataFrame) -> str:
    return _for_spreadsheets(frame.lazy()).collect().write_csv()


def records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Rows that strict JSON can hold. A named level stands in `level`, like a number."""
    rows = [{name: _finite(value) for name, value in row.items()} for row in frame.iter_rows(named=True)]
    for column in _named_levels(frame.columns):
        for row in rows:
            if row[column] is None:
                row[column] = row[f"{column}_name"] or None
    return rows


def as_json(frame: pl.DataFrame) -> str:
    """A list of objects, one on each line."""
    return "[" + ",\n ".join(json.dumps(row, allow_nan=False) for row in records(frame)) + "]\n"


def export(outcomes: pl.LazyFrame, destination: str) -> None:
    """Stream a table into a file, which appears whole or not at all."""
    target = storage.resolve(destination)
    kind = Path(target).suffix.lower()
    if kind not in (".csv", ".parquet"):
        raise SpecError(f"{destination}: the file's name must end in .parquet or .csv.")
    try:
        if storage.is_uri(target):
            _upload(outcomes, kind, target)
        else:
            _replace(outcomes, kind, Path(target))
    except OSError as error:
        raise SpecError(f"{destination} cannot be written: {error.strerror or error}") from error


def _replace(outcomes: pl.LazyFrame, kind: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        _sink(outcomes, kind, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _upload(outcomes: pl.LazyFrame, kind: str, target: str) -> None:
    system, path = storage.filesystem(target)
    with tempfile.TemporaryDirectory(prefix="rsweep-export-") as folder:
        _sink(outcomes, kind, draft := Path(folder, "outcomes"))
        fs.copy_files(str(draft), path, destination_filesystem=system)


def _sink(outcomes: pl.LazyFrame, kind: str, file: Path) -> None:
    if kind == ".csv":
        _for_spreadsheets(outcomes).sink_csv(file)
    else:
        outcomes.sink_parquet(file)


def _for_spreadsheets(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Flat columns, and an apostrophe before any text that a spreadsheet would run."""
    frame = frame.with_columns(
        *(
            pl.coalesce(pl.col(name).cast(pl.String), pl.col(f"{name}_name").replace("", None))
            for name in _named_levels(frame.collect_schema().names())
        ),
        pl.selectors.list().cast(pl.List(pl.String)).list.join(" "),
        (pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String),
    )
    schema = frame.collect_schema()
    frame = frame.with_columns(_inert(pl.col(n)).alias(n) for n, kind in schema.items() if kind == pl.String)
    return frame.rename({name: f"'{name}" for name in schema if name.startswith(("=", "+", "-", "@"))})


def _inert(text: pl.Expr) -> pl.Expr:
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(formula).then(pl.lit("'") + text).otherwise(text)


def _named_levels(columns: list[str]) -> list[str]:
    return [name for name in ("level", "tolerated_level") if f"{name}_name" in columns]


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
