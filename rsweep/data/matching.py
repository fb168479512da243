"""Matching ids that name the same file in different ways: by path, name or stem, with either slash."""

from collections.abc import Callable, Iterator

import polars as pl

from rsweep.errors import DataError, some

_Key = Callable[[pl.Expr], pl.Expr]
_EXTENSION = r"(?i)\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|jp2|p[pgbn]m|pdb|ent|a3m|txt)$"


def match_ids(
    samples: pl.Series, others: pl.Series, source: str, root: str = "", strategy: str = "auto"
) -> pl.Series:
    """For each sample, the position of the other id that names it, or null.

    The strictest reading comes first, and each id is used once. One path matches another only if it is the
    end of it, so "train/1.jpg" never names "test/1.jpg". `root` is the folder that the samples lie in.
    """
    left = samples.alias("id").to_frame().with_row_index("sample")
    right = others.alias("id").to_frame().with_row_index("other").drop_nulls()
    found = pl.repeat(None, len(samples), dtype=pl.UInt32, eager=True)
    for left_key, right_key in _readings(samples, others.drop_nulls(), root, strategy):
        pairs = left.with_columns(key=left_key(pl.col("id"))).join(
            right.with_columns(key=right_key(pl.col("id"))), on="key"
        )
        if pairs.is_empty():
            continue
        if (
            unsure := pairs.filter(pl.col("sample").is_duplicated() | pl.col("other").is_duplicated())
        ).height:
            unsure = unsure.sort("key", "id", "id_right")
            raise DataError(
                f"{source}: it is not certain which of "
                f"{some(unsure['id_right'].unique(maintain_order=True))} belongs "
                f"to which of the samples {some(unsure['id'].unique(maintain_order=True))}. "
                "Give each id as the "
                "path from the data's folder, with its extension."
            )
        found = found.scatter(pairs["sample"], pairs["other"])
        left, right = left.join(pairs, on="sample", how="anti"), right.join(pairs, on="other", how="anti")
        if left.is_empty() or right.is_empty():
            break
    return found


def _readings(samples: pl.Series, others: pl.Series, root: str, strategy: str) -> Iterator[tuple[_Key, _Key]]:
    if strategy == "stem":
        yield _tail(_stem, 1), _tail(_stem, 1)
        return
    yield (lambda ids: ids), (lambda ids: ids)
    forms = [(_path, _path), (_folded, _folded), (_stem, _folded), (_stem, _stem)]
    yield from forms
    if strategy == "relative_path":
        return
    above = root.replace("\\", "/").lower() + "/" if root else ""
    for left, right in forms[1:]:
        for depth in _depths(others):
            yield _tail(lambda ids, left=left: pl.lit(above) + left(ids), depth), right  # type: ignore[misc]
        for depth in _depths(samples):
            yield left, _tail(right, depth)
    # A spreadsheet turns the id 007 into 7.
    yield _number(_tail(_stem, 1)), _number(_folded)


def _path(ids: pl.Expr) -> pl.Expr:
    return ids.str.strip_chars().str.replace_all(r"[\\/]+", "/").str.replace(r"^(\./|/)+", "")


def _folded(ids: pl.Expr) -> pl.Expr:
    return _path(ids).str.normalize("NFC").str.to_lowercase()


def _stem(ids: pl.Expr) -> pl.Expr:
    return _folded(ids).str.replace(_EXTENSION, "")


def _tail(form: _Key, depth: int) -> _Key:
    return lambda ids: form(ids).str.split("/").list.tail(depth).list.join("/")


def _number(form: _Key) -> _Key:
    return lambda ids: form(ids).str.extract(r"^0*(\d+)(?:[.,]0+)?$")


def _depths(ids: pl.Series) -> list[int]:
    slashes = pl.select(_path(pl.lit(ids)).str.count_matches("/", literal=True)).to_series()
    return [count + 1 for count in slashes.unique().sort(descending=True)]
