"""Giving each sample its label: from its own source, or joined by id from a table."""

import logging
import os
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from rsweep import storage
from rsweep.data.archives import as_series, label_key
from rsweep.data.cells import typed
from rsweep.data.encoding import extension
from rsweep.data.foreign import as_array, as_table, is_frame
from rsweep.data.headers import IDS, LABELS, RARER_LABELS
from rsweep.data.matching import match_ids
from rsweep.data.names import plain
from rsweep.data.npy import arrays_in
from rsweep.data.source import Source, with_slices
from rsweep.data.tables import Table, read_table
from rsweep.errors import DataError, some
from rsweep.spec.types import DataSpec, LabelsSpec

_warn = logging.getLogger("rsweep").warning


def by_folder(spec: DataSpec) -> bool:
    return spec.labels is None or _is_directory(spec.labels)


def with_labels(source: Source, spec: DataSpec) -> Source:
    """The source with a `label` for every sample, or for none."""
    if spec.labels is not None and not _is_directory(spec.labels):
        labels = spec.labels if spec.labels.column else spec.labels.model_copy(update={"column": spec.label})
        source = _joined(source, _labels_table(labels), labels)
    elif spec.labels is not None and "label" not in source.samples.columns:
        folders = source.samples["sample_id"].str.extract(r"([^/]+)/[^/]+$")
        source = replace(source, samples=source.samples.with_columns(label=folders))
    samples = source.samples
    if "label" not in samples.columns:
        return replace(source, samples=samples.with_columns(label=pl.lit(None, pl.String)))
    column = samples["label"]
    if column.dtype.is_nested():
        column = _from_vectors(
            column, samples["sample_id"], spec.labels.encoding if spec.labels else None, source.name
        )
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if column.has_nulls():
        raise DataError(
            f"{source.name}: these samples have no label: "
            f"{some(samples['sample_id'].filter(column.is_null()))}"
            f"{'' if source.named else ' (rows, counted from 0)'}. Label them or remove them."
        )
    return replace(source, samples=samples.with_columns(label=column))


def label_columns(table: Table, column: str) -> list[pl.Series]:
    """`label`, and `_label_text` where typing it may lose how it was written."""
    cells = table.frame[column]
    if cells.dtype != pl.String:
        return [cells.alias("label")]
    cells = cells.str.strip_chars().replace("", None).alias("label")
    if cells.str.contains(r"^\[[-+\d\s.,eE]+\]$").all() and cells.null_count() < len(cells):
        return [cells.str.extract_all(r"[-+\d.eE]+").cast(pl.List(pl.Float64), strict=False)]
    values = typed(cells, table.decimal_comma)
    if values.null_count() > cells.null_count() and values.drop_nulls().n_unique() <= 1:
        values = cells  # "none" beside "1" is a class, not a gap
    return [values] if values.dtype == pl.String else [values, cells.alias("_label_text")]


def slice_column(table: Table, column: str) -> pl.Series:
    """Typed, and with one spelling for values that differ only in letter case, so no slice is split."""
    values = table.values(column)
    if not table.untyped or values.dtype != pl.String:
        return values
    values = values.str.normalize("NFC")
    distinct = values.drop_nulls().unique(maintain_order=True)
    if len(distinct) > 200 or distinct.str.to_lowercase().n_unique() == len(distinct):
        return values
    if not distinct.str.contains(r"^\p{L}[\p{L} _-]{2,}$").all():  # in codes and SMILES, case has a meaning
        return values
    first = {word.lower(): word for word in reversed(distinct.to_list())}
    return values.replace({word: first[word.lower()] for word in distinct})


def _is_directory(labels: LabelsSpec) -> bool:
    return isinstance(labels.source, str) and labels.source == "directory"


def _labels_table(labels: LabelsSpec) -> Table:
    given: Any = labels.source
    if isinstance(given, str | os.PathLike):
        location = storage.resolve(given)
        if extension(location) not in ("npy", "npz"):
            return read_table(location, [name for name in (labels.id_column, labels.column) if name])
        if not storage.is_file(location):
            raise DataError(f"{location}: there is no such file. Check data.labels.source.")
        arrays = arrays_in(location)
        key = next(iter(arrays)) if len(arrays) == 1 else label_key(arrays, "", labels.column, location)
        if key is None:
            raise DataError(
                f"{location}: say with data.labels.column which array holds the labels: {some(arrays)}."
            )
        name, values = location, arrays[key].load()
    elif is_frame(given):
        return as_table(given, "data.labels")
    elif isinstance(given, dict):
        ids, values = [str(key) for key in given], as_array(list(given.values()))
        return Table("data.labels", pl.DataFrame([pl.Series("id", ids), as_series("label", values)]))
    else:
        name, values = "data.labels", as_array(given)
    if values.ndim not in (1, 2):
        raise DataError(
            f"{name}: labels are one value or one vector for each sample, not of shape {values.shape}."
        )
    return Table(name, as_series(labels.column or "label", values).to_frame())


def _joined(source: Source, table: Table, labels: LabelsSpec) -> Source:
    table = _without_repeats(table) if source.named else table
    asked = table.find(labels.column, "data.labels.column") if labels.column else None
    ids = (
        table.find(labels.id_column, "data.labels.id_column")
        if labels.id_column
        else _id_column(source, table, asked)
    )
    rows = _rows_by_id(source, table, ids, labels.id_strategy) if ids else _rows_by_position(source, table)
    chosen = [asked] if asked else _label_choice(table, ids, labels.encoding)
    if len(chosen) == 1:
        columns, names = label_columns(table, chosen[0]), table.class_names.get(chosen[0])
    else:
        vectors = pl.select(label=pl.concat_list(table.values(name).cast(pl.Float64) for name in chosen))
        columns, names = [vectors.to_series()], tuple(chosen)
    samples = source.samples.drop("_label_text", strict=False).with_columns(
        one.gather(rows) for one in columns
    )
    others = (slice_column(table, name).gather(rows) for name in table.columns if name not in (ids, *chosen))
    return replace(source, samples=with_slices(samples, others), label_names=names)


def _without_repeats(table: Table) -> Table:
    """A row that is there twice says the same thing twice."""
    distinct = table.frame.unique(maintain_order=True)
    if table.frame.width == 1 or distinct.height == table.frame.height:
        return table
    if not any(column.n_unique() == distinct.height for column in distinct.iter_columns()):
        return table
    _warn(
        "%s: %d rows repeat an earlier one exactly, and are left out.",
        table.name,
        table.frame.height - distinct.height,
    )
    return replace(table, frame=distinct)


def _id_column(source: Source, table: Table, label: str | None) -> str | None:
    usual = table.called(IDS, but=[label])
    ids = source.samples["sample_id"]
    if not source.named and "id" in source.samples.columns and table.frame.width > 1:
        repeated = source.samples.filter(pl.col("id").is_duplicated())["id"].unique(maintain_order=True)
        if len(repeated):
            raise DataError(
                f"{source.name}: labels cannot be joined to ids that repeat: {some(repeated)}. Rename them."
            )
    if not source.named:  # only row numbers can name these samples
        return next(
            (
                name
                for name in table.called(("sample id", "id", "index", "row"), but=[label])
                if ids.is_in(table.text(name).implode()).all()
            ),
            None,
        )
    named_labels = table.called((*LABELS, *RARER_LABELS))
    others = [name for name in table.columns if name not in (label, *usual, *named_labels)]
    candidates = [name for name in (*usual, *others) if not table.frame[name].dtype.is_nested()]
    if len(candidates) == 1 and table.frame.width > 1:
        return candidates[0]
    scores = {}
    for name in candidates if table.frame.width > 1 else ():
        cells = table.text(name)
        try:
            count = match_ids(ids.head(1000), cells, table.name, source.root).count()
        except DataError:
            count = 0
        # Row numbers match the files 1.png, 2.png as well as their names do, but only by chance.
        scores[name] = (count > 0, not cells.str.contains(r"^\d+$").all(), name in usual, count)
    best = max(scores, key=scores.__getitem__, default=None)
    if best and (scores[best][0] or best in usual):
        return best
    if table.frame.width == 1 and "_path" not in source.samples.columns:
        return None
    raise DataError(
        f"{table.name}: no column names the samples, such as {some(ids, 2)}, and labels are never matched to "
        "them by position. Add one, and set data.labels.id_column. "
        f"The columns are {some(table.columns, 16)}."
    )


def _rows_by_position(source: Source, table: Table) -> pl.Series:
    if table.frame.height != source.samples.height:
        raise DataError(
            f"{table.name} has {table.frame.height:,} labels, but {source.name} has "
            f"{source.samples.height:,} samples."
        )
    for theirs in table.frame.select(pl.col(pl.String, pl.Int64)).columns:
        cells = table.text(theirs)
        for ours in source.samples.select(pl.col(pl.String, pl.Int64)).iter_columns():
            if ours.name in ("sample_id", "_at") or cells.n_unique() <= max(1, len(cells) / 2):
                continue
            written = ours.cast(pl.String)
            related = plain(ours.name) == plain(theirs) or not cells.str.contains(r"^\d+$").all()
            if related and written.is_in(cells.implode()).all() and not written.equals(cells):
                raise DataError(
                    f'{table.name}: column "{theirs}" lists the samples in another order than {source.name}. '
                    "Name the columns to join by in data.id and data.labels.id_column."
                )
    return pl.Series(np.arange(table.frame.height))


def _rows_by_id(source: Source, table: Table, column: str, strategy: str) -> pl.Series:
    ids, samples = table.text(column), source.samples["sample_id"]
    if len(repeated := ids.filter(ids.is_duplicated()).drop_nulls().unique(maintain_order=True)):
        raise DataError(
            f'{table.name}: these ids in column "{column}" have more than one row: {some(repeated)}. '
            "Keep one of each."
        )
    rows = match_ids(samples, ids, table.name, source.root, strategy)
    if rows.has_nulls():
        unused = ids.filter(
            ~pl.Series(np.arange(len(ids))).is_in(rows.drop_nulls().cast(pl.Int64).implode())
        ).drop_nulls()
        hint = f" Rows that match no sample: {some(unused, 3)}." if len(unused) else ""
        hint += (
            "" if source.named else " These samples have only row numbers as ids; data.id gives them names."
        )
        raise DataError(
            f"{table.name} has no row for {some(samples.filter(rows.is_null()))}. "
            f"Add the rows or remove the samples.{hint}"
        )
    if (spare := ids.count() - len(rows)) > 0:
        _warn(
            "%s: %s of its %s rows name no sample in %s.",
            table.name,
            f"{spare:,}",
            f"{len(ids):,}",
            source.name,
        )
    return rows


def _label_choice(table: Table, ids: str | None, encoding: str | None) -> list[str]:
    """One column, or several that are one-hot or scores together."""
    others = [name for name in table.columns if name != ids]
    usual = table.called((*LABELS, *RARER_LABELS), but=[ids])
    vectors = encoding in ("one_hot", "argmax")
    if len(others) == 1 or (usual and (not vectors or label_columns(table, usual[0])[0].dtype.is_nested())):
        return (usual or others)[:1]
    numbers = [
        one for name in others if (one := table.values(name)).dtype.is_numeric() or one.dtype == pl.Boolean
    ]
    flags = [one for one in numbers if one.cast(pl.Float64).is_in([0.0, 1.0]).all()]
    shares = [one for one in numbers if encoding == "argmax" or one.cast(pl.Float64).is_between(0, 1).all()]
    is_one_hot = len(flags) > 1 and (pl.DataFrame(flags).cast(pl.Float64).sum_horizontal() == 1).all()
    if (is_one_hot and encoding != "index") or (encoding == "one_hot" and len(flags) > 1):
        return [one.name for one in flags]
    if encoding == "argmax" and len(shares) > 1:
        return [one.name for one in shares]
    raise DataError(
        f"{table.name}: say with data.labels.column which column holds the label: "
        f"{some(others, 16) or 'it has no other'}."
    )


def _from_vectors(column: pl.Series, ids: pl.Series, encoding: str | None, name: str) -> pl.Series:
    try:
        lists = column.cast(pl.List(pl.Float64))
        matrix = lists.list.to_array(lists.list.len().max()).to_numpy()  # type: ignore[arg-type]
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{name}: a label is one value, or a one-hot vector of the same length for each sample."
        ) from error
    if matrix.shape[1] == 1:
        return pl.Series("label", matrix[:, 0])
    clear = (matrix == matrix.max(axis=1, keepdims=True)).sum(axis=1) == 1
    if encoding != "argmax":
        clear &= ((matrix == 0) | (matrix == 1)).all(axis=1)
    if not clear.all():
        fix = "" if encoding == "argmax" else " For scores, set data.labels.encoding: argmax."
        raise DataError(
            f"{name}: the label vectors of these samples do not mark one class: "
            f"{some(ids.filter(pl.Series(~clear)))}.{fix}"
        )
    return pl.Series("label", matrix.argmax(axis=1))
