"""The one reader of tables, for samples and for labels: CSV, TSV, Excel, JSON Lines and Parquet."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa

from rsweep import storage
from rsweep.data.blobs import ParquetColumn
from rsweep.data.cells import comma_evidence, typed
from rsweep.data.delimited import read_delimited, tidy
from rsweep.data.encoding import extension, read_text
from rsweep.data.headers import find_header, unique_names
from rsweep.data.names import plain
from rsweep.errors import DataError, some, suggest
from rsweep.spec.types import DataSpec

PARQUET = ("parquet", "pq")
_EXCEL = ("xlsx", "xlsm", "xlsb", "xls", "ods")
_JSON = ("jsonl", "ndjson", "json")
_DELIMITED = ("csv", "tsv", "tab", "txt", "data", "dat", "psv", "")


@dataclass(frozen=True)
class Table:
    name: str
    frame: pl.DataFrame
    root: str = ""  # paths in its cells start here; "" is the current folder
    untyped: bool = False  # its text cells may be numbers
    decimal_comma: bool | None = None
    class_names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of integer columns
    blobs: Mapping[str, ParquetColumn] = field(default_factory=dict)  # `frame` has only their file names
    places: pl.DataFrame | None = None  # `_part` and `_at` of each row, for `blobs`
    live: bool = False

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def values(self, column: str) -> pl.Series:
        return typed(self.frame[column], self.decimal_comma) if self.untyped else self.frame[column]

    def text(self, column: str) -> pl.Series:
        """A column as it is written, so that the id 007 is not 7, and 7 is not 7.0."""
        cells = self.frame[column]
        if cells.dtype.is_nested():
            raise DataError(f'{self.name}: column "{column}" holds lists or records, where text is needed.')
        if cells.dtype.is_float() and (cells.fill_nan(None) % 1 == 0).all():
            cells = cells.cast(pl.Int64, strict=False)
        return cells.cast(pl.String)

    def find(self, asked: str, key: str) -> str:
        """The column that the spec's `key` names, whatever its letter case and spacing."""
        found = [name for name in self.columns if plain(name) == plain(asked)]
        if any(name.startswith(f"{asked} (column ") for name in self.columns) or (
            len(found) > 1 and asked not in found
        ):
            raise DataError(f'{self.name}: {key}: more than one column is called "{asked}". Rename one.')
        if found:
            return asked if asked in found else found[0]
        if (place := re.fullmatch(r"column_([1-9]\d*)", asked)) and int(place[1]) <= len(self.columns):
            return self.columns[int(place[1]) - 1]
        hint = suggest(asked, self.columns) or f" It has {some(self.columns, 16)}."
        raise DataError(f'{self.name}: {key}: there is no column "{asked}".{hint}')

    def called(self, usual: Iterable[str], but: Collection[str | None] = ()) -> list[str]:
        """The columns that have one of the usual names, in the order of those."""
        return [name for word in usual for name in self.columns if plain(name) == word and name not in but]


def wanted_columns(spec: DataSpec) -> list[str]:
    inputs = spec.input.values() if isinstance(spec.input, dict) else [spec.input]
    asked = [name for one in inputs for name in (one if isinstance(one, list) else [one])]
    return [name for name in (*asked, spec.label, spec.id) if name]


def read_table(location: str, wanted: Collection[str] = ()) -> Table:
    """`wanted` are names known to be in the header, which help to tell it from a title."""
    if not storage.is_file(location):
        raise DataError(f"{location}: there is no such file.")
    ending, (root, _, file) = extension(location), location.rpartition("/")
    with storage.open_input(location) as stream:
        magic = stream.read(4)
    if ending in PARQUET or magic == b"PAR1":
        table = replace(read_parquet(root, [file], (location,)), name=location)
    elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") and ending in (*_EXCEL, *_DELIMITED):
        table = Table(location, cells := _read_excel(location, wanted), root, True, _evidence(cells))
    elif ending == "smi":
        table = Table(location, _read_smi(location), root, untyped=True)
    elif ending in _JSON:
        table = Table(location, _read_json(location), root, untyped=True)
    elif ending in (*_DELIMITED, *_EXCEL):
        sheet = read_delimited(read_text(location), location, wanted, tabs=ending in ("tsv", "tab"))
        comma = _evidence(sheet.cells)
        if comma is None and sheet.separator == ";" and _has_commas(sheet.cells):
            comma = True  # spreadsheets use semicolons where the comma is taken
        classes = {"label": sheet.class_names} if sheet.class_names else {}
        table = Table(location, sheet.cells, root, True, comma, classes)
    else:
        raise DataError(
            f"{location}: .{ending} files cannot be read. Tables are CSV, TSV, Excel, Parquet or JSON Lines; "
            "samples may also be a folder, .npz, .npy, FASTA or SDF."
        )
    if table.frame.is_empty():
        raise DataError(f"{location} has no rows.")
    return table


def read_parquet(root: str, parts: Sequence[str], locations: tuple[str, ...] = ()) -> Table:
    """The small columns of some Parquet files. Columns of bytes stay where they are."""
    frames, blobs, class_names = [], dict[str, ParquetColumn](), dict[str, tuple[str, ...]]()
    for part in parts:
        frame, with_bytes, names = _read_parquet_part(storage.join(root, part))
        folders = dict(re.findall(r"([^/=]+)=([^/]*)/", part))
        frames.append(
            frame.with_columns(
                *(
                    pl.lit(unquote(value)).alias(key)
                    for key, value in folders.items()
                    if key not in frame.columns
                ),
                _part=pl.lit(part),
                _at=pl.int_range(pl.len(), dtype=pl.Int64),
            )
        )
        blobs |= {column: ParquetColumn(root, column, locations or (root,)) for column in with_bytes}
        class_names |= names
        if set(frames[-1].columns) != set(frames[0].columns):
            raise DataError(
                f"{root}: {part} and {parts[0]} have different columns, so they are not one table."
            )
    whole = pl.concat(frames, how="diagonal_relaxed")
    places = whole.select("_part", "_at")
    return Table(root, whole.drop(places.columns), root, class_names=class_names, blobs=blobs, places=places)


def plain_types(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        column.cast(pl.Float64 if column.dtype.is_decimal() else pl.String)
        for column in frame.iter_columns()
        if column.dtype.is_decimal() or column.dtype in (pl.Categorical, pl.Enum)
    )


def _read_parquet_part(location: str) -> tuple[pl.DataFrame, list[str], dict[str, tuple[str, ...]]]:
    import pyarrow.parquet as pq

    try:
        with storage.open_input(location) as stream:
            file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            columns, with_bytes = [], []
            for column in file.schema_arrow:
                inner = {one.name: one.type for one in column.type} if pa.types.is_struct(column.type) else {}
                if "bytes" not in inner and not _is_bytes(column.type):
                    columns.append(pl.Series(column.name, file.read([column.name]).column(0)))
                    continue
                paths = pl.repeat(None, file.metadata.num_rows, dtype=pl.String, eager=True)
                if "path" in inner:
                    paths = pl.Series(file.read([f"{column.name}.path"]).column(0)).struct.field("path")
                columns.append(paths.cast(pl.String).alias(column.name))
                head = next(file.iter_batches(8, columns=[column.name]), None)
                if not inner or (
                    head and any(value and value["bytes"] for value in head.column(0).to_pylist())
                ):
                    with_bytes.append(column.name)
            return plain_types(pl.DataFrame(columns)), with_bytes, _class_names(file.schema_arrow)
    except pa.ArrowInvalid as error:
        raise DataError(f"{location}: this is not a whole Parquet file: {error}") from error


def _is_bytes(dtype: Any) -> bool:
    return bool(
        pa.types.is_binary(dtype) or pa.types.is_large_binary(dtype) or pa.types.is_binary_view(dtype)
    )


def _class_names(schema: Any) -> dict[str, tuple[str, ...]]:
    """Hugging Face keeps the names of a ClassLabel column in the file's metadata."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: tuple(one["names"])
            for name, one in features.items()
            if isinstance(one, dict) and "names" in one
        }
    except (KeyError, TypeError, ValueError):
        return {}


def _read_excel(location: str, wanted: Collection[str]) -> pl.DataFrame:
    import fastexcel

    try:
        book = fastexcel.read_excel(storage.read(location))
        sheets = [frame for name in book.sheet_names if (frame := _read_sheet(book, name, wanted)).height]
    except fastexcel.FastExcelError as error:
        raise DataError(f"{location}: this workbook cannot be read: {str(error).splitlines()[0]}") from error
    # A cover sheet or notes may come first.
    asked = set(map(plain, wanted))
    return max(
        sheets,
        key=lambda one: (len(asked & set(map(plain, one.columns))), one.width > 1),
        default=pl.DataFrame(),
    )


def _read_sheet(book: Any, name: str, wanted: Collection[str]) -> pl.DataFrame:
    cells = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    if cells.is_empty():
        return cells
    head = [[(cell or "").strip() for cell in row] for row in cells.head(300).iter_rows()]
    start, named = find_header(head, wanted)
    header, body = head[start] if named else [""] * cells.width, cells.slice(start + named)
    if body.height:  # as text, a number has lost its last digits
        exact = book.load_sheet(
            name, header_row=None, skip_rows=start + named, schema_sample_rows=None
        ).to_polars()
        if exact.shape == body.shape:
            body = body.with_columns(
                one for one in exact.iter_columns() if one.dtype.is_float() and (one % 1 != 0).any()
            )
    body.columns = unique_names(header)
    return tidy(body, header)


def _read_smi(location: str) -> pl.DataFrame:
    """A SMILES on each line and, after white space, its name; or more columns under a header."""
    lines = [line.strip() for line in read_text(location).splitlines() if line.strip()]
    if lines and "smiles" in lines[0].lower():
        text = "\n".join(line if "\t" in line else "\t".join(line.split()) for line in lines)
        return read_delimited(text, location, (), tabs=True).cells
    rows = [[*line.split(None, 1), None][:2] for line in lines]
    return pl.DataFrame(rows, {"smiles": pl.String, "name": pl.String}, orient="row")


def _read_json(location: str) -> pl.DataFrame:
    text, decoder = read_text(location), json.JSONDecoder()
    records, position, gap = [], 0, re.compile(r"[\s,\x1e\ufeff]*")
    try:
        while (position := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            value, position = decoder.raw_decode(text, position)
            records += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise DataError(f"{location}:{error.lineno}: this is not JSON: {error.msg}.") from error
    except (RecursionError, ValueError) as error:
        raise DataError(
            f"{location}: this JSON is nested too deeply, or has a number too long to read."
        ) from error
    if not all(isinstance(record, dict) for record in records):
        raise DataError(f'{location}: each line must be an object, such as {{"text": "…", "label": 1}}.')
    names = dict.fromkeys(name for record in records for name in record)
    return pl.DataFrame([mixed_series(name, [record.get(name) for record in records]) for name in names])


def mixed_series(name: str, values: Sequence[Any]) -> pl.Series:
    """Python values as a column; as text if they are of several kinds, so that none is lost."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} and float in kinds:
        return pl.Series(name, values, pl.Float64, strict=False)
    try:
        if len(kinds) <= 1:
            return pl.Series(name, values, strict=list not in kinds)
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        pass
    return typed(pl.Series(name, [None if value is None else str(value) for value in values], pl.String))


def _evidence(cells: pl.DataFrame) -> bool | None:
    return comma_evidence(
        pl.DataFrame([column for column in cells.iter_columns() if column.dtype == pl.String])
    )


def _has_commas(cells: pl.DataFrame) -> bool:
    return any(column.str.contains(r"^[+-]?\d+,\d+$").any() for column in cells.iter_columns())
