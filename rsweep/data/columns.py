"""A table as a source: which columns are inputs, which the label and the id, and which are slices."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import numpy as np
import polars as pl

from rsweep import storage
from rsweep.catalog import Modality
from rsweep.data import cache
from rsweep.data.blobs import Files
from rsweep.data.cells import is_ambiguous
from rsweep.data.folders import file_reader
from rsweep.data.headers import LABELS
from rsweep.data.labels import label_columns, slice_column
from rsweep.data.modalities import file_modality, modality_of
from rsweep.data.names import plain
from rsweep.data.readers import CellReader, RowReader, SeveralReader
from rsweep.data.source import Input, Source, row_numbers, with_slices
from rsweep.data.tables import Table
from rsweep.data.types import ColumnProfile
from rsweep.errors import DataError, some
from rsweep.spec.types import DataSpec

_ROW_NAMES = ("unnamed: 0", "index level 0")  # what pandas calls a saved index


@dataclass(frozen=True)
class _Part:
    reader: Input
    modality: Modality
    columns: list[pl.Series]  # what the reader needs in the index
    used: list[str]  # the table's columns that are no use as slices
    names: pl.Series | None = None  # the files' own
    profile: Mapping[str, ColumnProfile] = field(default_factory=dict)


def table_source(table: Table, spec: DataSpec) -> Source:
    several = isinstance(spec.input, dict)
    if isinstance(spec.modality, dict) and (
        not isinstance(spec.input, dict) or set(spec.modality) - set(spec.input)
    ):
        raise DataError(
            "data.modality names several inputs, so data.input must give a column for each of those names."
        )
    asked = spec.input if isinstance(spec.input, dict) else {"": spec.input}
    inputs = {
        name: [
            table.find(one, "data.input")
            for one in ([columns] if isinstance(columns, str) else columns or [])
        ]
        for name, columns in asked.items()
    }
    label, ids = _label_and_id(table, spec, [column for columns in inputs.values() for column in columns])
    parts = {}
    for name, columns in inputs.items():
        modality = spec.modality.get(name) if isinstance(spec.modality, dict) else spec.modality
        columns = columns or _find_input(table, modality, (label, ids))
        parts[name] = _part(
            table, columns, modality or _modality(table, columns), f":{name}" if several else ""
        )
    names = table.text(ids).str.strip_chars() if ids else None if several else parts[""].names
    samples = row_numbers(table.frame.height).with_columns(
        *(table.places.iter_columns() if table.blobs and table.places is not None else ()),
        *{column.name: column for part in parts.values() for column in part.columns}.values(),
        *([] if names is None else [names.alias("sample_id")]),
        *(label_columns(table, label) if label else ()),
    )
    used = {label, ids, *table.blobs, *(column for part in parts.values() for column in part.used)}
    return Source(
        name=table.name,
        samples=with_slices(samples, (slice_column(table, one) for one in table.columns if one not in used)),
        reader=SeveralReader({name: part.reader for name, part in parts.items()})
        if several
        else parts[""].reader,
        modality={name: part.modality for name, part in parts.items()} if several else parts[""].modality,
        named=names is not None,
        root=table.root,
        label_names=table.class_names.get(label or ""),
        profile={name: one for part in parts.values() for name, one in part.profile.items()},
    )


def _label_and_id(table: Table, spec: DataSpec, inputs: list[str]) -> tuple[str | None, str | None]:
    label = table.find(spec.label, "data.label") if spec.label else None
    if label is None and spec.labels is None:
        label = next(iter(table.called(LABELS, but=inputs)), None)
        if label and table.frame[label].null_count() == table.frame.height:
            label = None
    if label in inputs:
        raise DataError(
            f'{table.name}: "{label}" is both the label and an input, so the model would see the answer.'
        )
    if spec.id:
        return label, table.find(spec.id, "data.id")
    usual = table.called(("sample id", "id"), but=[label, *inputs])
    if spec.labels and spec.labels.id_column:
        usual = table.called([plain(spec.labels.id_column)]) + usual
    distinct = (one for one in usual if table.frame[one].drop_nulls().n_unique() == table.frame.height)
    return label, next(distinct, None)


def _find_input(table: Table, modality: Modality | None, taken: tuple[str | None, ...]) -> list[str]:
    numbering = table.called(("id", "sample id", *_ROW_NAMES))
    first = table.columns[0]
    if first == "column_1" and table.text(first).to_list() in (_counting(table, 0), _counting(table, 1)):
        numbering.append(first)
    free = [name for name in table.columns if name not in numbering and name != taken[0]]
    features = [name for name in free if name not in taken]
    if modality == "tabular" and features:
        return features
    kinds = {name: kind for name in free if (kind := modality_of(table, name))}
    found = [name for name, kind in kinds.items() if modality in (None, kind)]
    if len(files := [name for name in found if kinds[name] == "image"]) == 1:
        return files
    if len(found) == 1:
        return found
    strings = [name for name in features if table.values(name).dtype == pl.String]
    if len(strings) == 1 and not found and (modality or len(features) == 1):
        return strings
    if features and not strings and modality is None and taken[0] is not None:
        return features
    raise DataError(
        f"{table.name}: say with data.input which column the model takes: {some(found or table.columns, 16)}."
    )


def _counting(table: Table, start: int) -> list[str]:
    return [str(number + start) for number in range(table.frame.height)]


def _modality(table: Table, columns: list[str]) -> Modality:
    kinds = [modality_of(table, column) for column in columns]
    if len(columns) == 1 and kinds[0]:
        return kinds[0]
    if not any(kinds) and (len(columns) > 1 or table.values(columns[0]).dtype != pl.String):
        return "tabular"
    raise DataError(
        f"{table.name}: it is not certain what {some(columns)} holds. "
        "Set data.modality to text, dna, protein, "
        "molecule, image, structure, alignment or tabular."
    )


def _part(table: Table, columns: list[str], modality: Modality, key: str) -> _Part:
    if modality == "tabular":
        return _tabular_part(table, columns)
    if len(columns) > 1:
        raise DataError(
            f"{table.name}: a {modality} input is one column, not {some(columns)}. For a model that takes "
            "several, name each: input: {first: column, second: column}."
        )
    column = columns[0]
    cells = table.text(column)
    if column in table.blobs:
        named = cells.drop_nulls().n_unique() == len(cells)
        reader = file_reader(table.blobs[column], modality, key, table.live)
        return _Part(reader, modality, [], columns, cells if named else None)
    inline = modality in ("structure", "alignment") and cells.head(100).str.contains("\n").any()
    if modality == "image" or (modality in ("structure", "alignment") and not inline):
        return _path_part(table, cells, modality, key)
    if (kind := file_modality(cells)) == modality == "text" and not cells.head(100).str.contains(
        " .* "
    ).any():
        return _path_part(table, cells, kind, key)
    if modality in ("dna", "protein", "molecule") and not cells.head(100).str.contains("M  END").any():
        cells = cells.str.strip_chars() if modality == "molecule" else cells.str.replace_all(r"\s", "")
    return _Part(
        CellReader(f"_input{key}", modality == "molecule"), modality, [cells.alias(f"_input{key}")], columns
    )


def _path_part(table: Table, cells: pl.Series, modality: Modality, key: str) -> _Part:
    paths = (
        cells.str.strip_chars()
        .str.replace_all(r"\\+", "/")
        .str.replace(r"^(\./)+|^file://", "")
        .replace("", None)
    )
    root, given = table.root or str(Path.cwd()), paths.drop_nulls()
    outside = given.str.contains(r"^(/|\w+://|\w:/)")
    folders = [storage.join(root, folder).rstrip("/") for folder in _common_folders(given.filter(~outside))]
    files = Files(root, f"_path{key}", (*folders, *_common_folders(given.filter(outside))))
    tried = [files.locate(path) for path in given.gather_every(max(1, len(given) // 50))]
    if not any(map(storage.is_file, tried)):
        raise DataError(
            f'{table.name}: the files in column "{cells.name}" are not there: '
            f"{some(tried, 2) or 'it is empty'}. Paths "
            "start in the table's folder. "
            "For files elsewhere, make their folder data.source and this table data.labels."
        )
    # Ids must not say where the data happens to lie.
    prefix = f"{files.locations[0]}/" if outside.all() and len(files.locations) == 1 else ""
    rows = "row " + pl.Series(np.arange(len(paths))).cast(pl.String)
    names = paths.str.strip_prefix(prefix).fill_null(rows)
    return _Part(
        file_reader(files, modality, key), modality, [paths.alias(files.column)], [cells.name], names
    )


def _common_folders(paths: pl.Series) -> list[str]:
    """The deepest folder that holds all the paths, for each disk or bucket."""
    folders = paths.str.extract(r"^(.*/)").fill_null("").unique()
    stores = folders.str.extract(r"^(\w+://[^/]*|\w:)").fill_null("")
    common = []
    for store in stores.unique().sort():
        parts = [folder.split("/")[:-1] for folder in folders.filter(stores == store)]
        shared = list(takewhile(lambda names: len(set(names)) == 1, zip(*parts, strict=False)))
        common.append("/".join(names[0] for names in shared) or "/" * len(shared))
    return common


def _tabular_part(table: Table, names: list[str]) -> _Part:
    columns = [table.values(name) for name in names]
    for column in columns:
        if column.dtype.is_nested() or column.name in table.blobs:
            raise DataError(
                f'{table.name}: column "{column.name}" holds lists or bytes. '
                "A tabular input has one value in each cell."
            )
        if is_ambiguous(column):
            odd = (
                column.filter(column.cast(pl.Float64, strict=False).is_null())
                .drop_nulls()
                .unique(maintain_order=True)
            )
            raise DataError(
                f'{table.name}: column "{column.name}" is mostly numbers, but these are not plain ones: '
                f"{some(map(repr, odd))}. Write them as 1234.5, or leave the cells empty."
            )
    profile = {column.name: _profile(column) for column in columns}
    # Noise is sized by the profile, so an outcome depends on it as it does on the row.
    salt = cache.name_for([(column.name, str(column.dtype)) for column in columns], profile)
    stored = {f"_cell:{name}": name for name in names}
    aliased = [column.alias(name) for column, name in zip(columns, stored, strict=True)]
    return _Part(RowReader(stored, salt), "tabular", aliased, [], profile=profile)


def _profile(column: pl.Series) -> ColumnProfile:
    if not column.dtype.is_numeric():
        return ColumnProfile(None, tuple(column.drop_nulls().unique().sort()))
    values = column.cast(pl.Float64).to_numpy()
    values = values[np.isfinite(values)]
    return ColumnProfile(float(values.std(ddof=1)) if len(values) > 1 else 0.0)
