"""CSV and TSV in whatever dialect they were saved."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import polars as pl

from rsweep.data.headers import find_header, is_column_name, unique_names
from rsweep.errors import DataError

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_ONE_COLUMN = "\0"  # a separator that no text holds
_HEAD = 300


@dataclass(frozen=True)
class Sheet:
    cells: pl.DataFrame  # text, null where empty
    separator: str
    class_names: tuple[str, ...] | None = None


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quote: str | None = '"'
    strict: bool = True
    escape: str | None = None

    def rows(self, text: str) -> Iterator[tuple[int, list[str]]]:
        """The first line number and the cells of each row that is not blank."""
        reader = csv.reader(
            (match[0] for match in _LINE.finditer(text)),
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=self.strict,
        )
        line = 1
        try:
            for row in reader:
                if row:
                    if not self.strict and reader.line_num > line:
                        raise csv.Error
                    yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise _Misfit(line, 'a quote is not closed. Write a quote within a quoted cell as "".') from error


class _Misfit(Exception):
    """The file is not in this dialect. Its arguments are the line and what is wrong there."""


def read_delimited(text: str, name: str, wanted: Collection[str], tabs: bool = False) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a sequence can be longer than the default
    if told := re.match(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', text):  # Excel's hint
        separator, text = told[1], text[told.end() :]
    else:
        separator = _find_separator(text, wanted, tabs)
    misfits = []
    for dialect in _dialects(text, separator):
        try:
            return _read(text, dialect, wanted)
        except _Misfit as misfit:
            misfits.append(misfit.args)
    line, problem = misfits[0]
    raise DataError(f"{name}:{line}: {problem}")


def _find_separator(text: str, wanted: Collection[str], tabs: bool) -> str:
    lines = [match[0] for match in itertools.islice(_LINE.finditer(text), _HEAD) if match[0].strip()]
    if not lines:
        return ","
    scores = {}
    for separator in "\t;|, ":
        reader = csv.reader(
            map(str.rstrip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
        )
        rows = list(reader) if separator != "\t" else [line.split("\t") for line in lines]
        width, count = Counter(map(len, rows)).most_common(1)[0]
        if len(rows) <= 6 and (widest := max(map(len, rows))) > width:  # titles can outnumber a few rows
            width, count = widest, sum(len(row) == widest for row in rows)
        named = any(len(row) > 1 and any(is_column_name(cell, wanted) for cell in row) for row in rows[:20])
        if separator == " ":  # as in "cat/1.jpg 0", the list that ImageNet's labels come in
            if width > 1 and count == len(rows) and all(re.search(r"\.\w{3,4}$", row[0]) for row in rows[1:]):
                scores[separator] = 0.6
        elif width > 1 and (count > len(rows) / 2 or named):
            scores[separator] = count / len(rows) + named / 2
        elif len(rows[0]) > 1 and any(is_column_name(cell, wanted) for cell in rows[0]):
            scores[separator] = 0.5
    best = max(scores, key=scores.__getitem__, default=_ONE_COLUMN)
    if scores.get(best, 0) <= 1 and is_column_name(lines[0].strip().strip('"'), wanted):
        return _ONE_COLUMN
    return "\t" if tabs and scores.get("\t", 0) > 0.5 else best


def _dialects(text: str, separator: str) -> Iterator[_Dialect]:
    if '"' not in text:
        yield _Dialect(separator)
        return
    if separator in ("\t", _ONE_COLUMN) and _has_bare_quotes(text, separator):
        yield _Dialect(separator, quote=None)
    yield _Dialect(separator)
    if '\\"' in text:
        yield _Dialect(separator, escape="\\")
    if separator == "\t" and not re.search(r'" +[\t\r\n]', text):
        yield _Dialect(separator, quote=None)
    yield _Dialect(separator, strict=False)


def _has_bare_quotes(text: str, separator: str) -> bool:
    """A TSV seldom quotes its cells, and a quote that opens a sentence would swallow the next lines."""
    widths, bare = set[int](), False
    for _, row in _Dialect(separator, quote=None).rows(text):
        if len(row) > 1 or widths or separator == _ONE_COLUMN:
            widths.add(len(row))
        bare = bare or any(cell[:1] == '"' and not re.fullmatch(r'"([^"]|"")*"\s*', cell) for cell in row)
    return bare and len(widths) == 1


def _read(text: str, dialect: _Dialect, wanted: Collection[str]) -> Sheet:
    rows = dialect.rows(text)
    head = [(line, [cell.strip() for cell in row]) for line, row in itertools.islice(rows, _HEAD)]
    if not head:
        return Sheet(pl.DataFrame(), dialect.separator)
    cells = [row for _, row in head]
    if counted := _scikit_learn_header(cells, text):
        start, header, classes = 1, [""] * (len(cells[1]) - 1) + ["label"], counted
    else:
        start, named = find_header(cells, wanted)
        header = cells[start] if named else [""] * max(map(len, cells[start:]))
        start, classes = start + named, None
        if named and _has_row_numbers(cells[start:], len(header)):
            header = ["", *header]
    names, parts = unique_names(header), []
    body = itertools.chain(head[start:], rows)
    while chunk := [_fitted(row, len(names), line, dialect) for line, row in itertools.islice(body, 20_000)]:
        parts.append(
            pl.DataFrame(
                dict(zip(names, zip(*chunk, strict=True), strict=True)), dict.fromkeys(names, pl.String)
            )
        )
    frame = pl.concat(parts) if parts else pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    return Sheet(tidy(frame, header), dialect.separator, classes)


def tidy(frame: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    """Without stray spaces, empty rows, repeats of the header, and empty columns that have no name."""
    frame = pl.DataFrame([_trimmed(column) for column in frame.iter_columns()])
    named = [frame[:, place].cast(pl.String).eq_missing(cell) for place, cell in enumerate(header) if cell]
    unwanted = pl.all_horizontal(column.is_null() for column in frame.iter_columns())
    frame = frame.filter(~(unwanted | (pl.all_horizontal(named) if len(named) > 1 else False)))
    used = zip(frame.iter_columns(), header, strict=True)
    return pl.DataFrame([column for column, cell in used if cell or column.null_count() < frame.height])


def _trimmed(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    cells = column.str.strip_chars().str.strip_chars("\u200b\ufeff").str.replace(r'^="([^"]*)"$', "$1")
    return cells.str.replace_all("\r\n", "\n", literal=True).replace("", None)


def _fitted(row: list[str], width: int, line: int, dialect: _Dialect) -> list[str]:
    if len(row) == width:
        return row
    if row[0].startswith("#") and len(row) < width:
        return [""] * width
    if any(cell.strip() for cell in row[width:]):
        raise _Misfit(
            line,
            f"this row has {len(row)} cells, but the table has {width} columns. "
            f"Put quotes around a cell that holds {dialect.separator!r}.",
        )
    return row[:width] + [""] * (width - len(row))


def _scikit_learn_header(rows: list[list[str]], text: str) -> tuple[str, ...] | None:
    """Its CSV files open with the number of rows, the number of features, and the class names."""
    if len(rows) < 2 or not all(cell.isdecimal() for cell in rows[0][:2]):
        return None
    first = list(filter(None, rows[0]))
    if len(first) < 3 or any(re.fullmatch(r"[\d.,+-]+", cell) for cell in first[2:]):
        return None
    count = sum(bool(match[0].strip(",;\t\r\n ")) for match in _LINE.finditer(text))
    fits = int(first[0]) == count - 1 and int(first[1]) == sum(map(bool, rows[1])) - 1
    if fits:
        del rows[1][int(first[1]) + 1 :]
    return tuple(first[2:]) if fits else None


def _has_row_numbers(rows: list[list[str]], width: int) -> bool:
    """R leaves its column of row names without a heading."""
    numbered = all(len(row) == width + 1 and row[-1] and row[0].isdigit() for row in rows)
    return numbered and len({row[0] for row in rows}) == len(rows) > 1
