"""From cells of text to numbers and booleans, where a whole column leaves no doubt."""

import polars as pl

_MISSING = [
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "-",
    "–",
    "—",
    "?",
    "<na>",
    "\\n",
    "#div/0!",
    "#value!",
]
_POINT = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_COMMA = r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d+)?([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$"
_SPACED = r"^[+-]?\d{1,3}([ \u00a0\u202f'’]\d{3})+([.,]\d+)?$"


def typed(column: pl.Series, decimal_comma: bool | None = None) -> pl.Series:
    """The column as numbers or booleans if every cell is one, else as it is.

    `decimal_comma` settles "1,234", which is left as text when it is None. Codes such as 007 stay text.
    """
    if column.dtype != pl.String:
        return column
    if (head := _present(column.head(50)).drop_nulls()).str.contains(r"[^\W\deE]{2}").any() and not (
        head.str.to_lowercase().str.contains(r"^(true|false)$|inf|\d").all()
    ):
        return column  # words, so a long column need not be searched
    cells = _present(column)
    if (filled := cells.drop_nulls()).is_empty():
        return column
    if filled.str.contains(r"^(?i:true|false)$").all():
        return cells.str.to_lowercase() == "true"
    if filled.str.contains(r"^0\d+$|^\d{19,}$").any():
        return column
    numbers = _numbers(cells, decimal_comma)
    return column if numbers is None else numbers


def as_numbers(column: pl.Series) -> pl.Series:
    """Float64, with null for whatever is not a plain number."""
    return (column.str.strip_chars() if column.dtype == pl.String else column).cast(pl.Float64, strict=False)


def comma_evidence(frame: pl.DataFrame) -> bool | None:
    """Whether a table's numbers have decimal commas, judging by those that can be read only one way."""
    comma = point = False
    for column in frame.head(2000).iter_columns():
        cells = _present(column).drop_nulls()
        as_comma, as_point = (
            cells.str.contains(_COMMA),
            cells.str.contains(_GROUPED) | cells.str.contains(_POINT),
        )
        comma |= bool(as_comma.all() and not as_point.all())
        point |= bool(as_point.all() and not as_comma.all())
    return None if comma == point else comma


def is_ambiguous(column: pl.Series) -> bool:
    """Whether a column stayed text although it is mostly numbers."""
    if column.dtype != pl.String or (cells := _present(column).drop_nulls()).is_empty():
        return False
    numeric = cells.str.contains(r"^[+-]?[\d.,]*\d([eE][+-]?\d+)?$")
    return bool(cells.str.contains(r"\d[.,]\d").any() and numeric.sum() > 0.8 * len(cells))


def _present(column: pl.Series) -> pl.Series:
    return column.set(column.str.to_lowercase().is_in(_MISSING).fill_null(False), None)


def _numbers(cells: pl.Series, decimal_comma: bool | None) -> pl.Series | None:
    if (whole := cells.cast(pl.Int64, strict=False)).null_count() == cells.null_count():
        return whole
    cells = cells.str.replace("−", "-", literal=True).str.replace(r"^\((\d[\d.,]*)\)$", "-$1")
    if (spaced := cells.str.contains(_SPACED).fill_null(False)).any():
        cells = cells.str.replace_all(r"[ \u00a0\u202f'’]", "").zip_with(spaced, cells)
    filled = cells.drop_nulls()
    as_point = (filled.str.contains(_POINT) | filled.str.contains(_GROUPED)).all()
    as_comma = filled.str.contains(_COMMA).all()
    if as_point and as_comma and decimal_comma is None and filled.str.contains(",", literal=True).any():
        return None
    if as_comma and (decimal_comma or not as_point):
        cells = cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    elif as_point:
        cells = cells.str.replace_all(",", "", literal=True)
    else:
        return None
    for dtype in (pl.Int64, pl.Float64):
        if (numbers := cells.cast(dtype, strict=False)).null_count() == cells.null_count():
            return numbers
    return None
