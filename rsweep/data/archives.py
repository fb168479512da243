"""An .npz or .npy file as a source: which array is the input, which the labels, and which are slices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rsweep.data.arrays import array_reader
from rsweep.data.npy import StoredArray, arrays_in
from rsweep.data.source import Source, row_numbers, with_slices
from rsweep.errors import DataError, suggest
from rsweep.spec.types import DataSpec

_INPUTS = ("images", "image", "imgs", "x", "data", "inputs", "features", "pixel_values")
_LABELS = ("labels", "label", "y", "targets", "target")
_CLASS_NAMES = ("class_names", "classes", "label_names", "target_names")


def array_source(location: str, spec: DataSpec, name: str | None = None) -> Source:
    """`name` is given for live data that was spooled to `location`."""
    live, name, arrays = name is not None, name or location, arrays_in(location)
    key = input_key(arrays, spec.input, name)
    shape = arrays[key].header.shape
    if not shape:
        raise DataError(f"{name}: the array is a single value, not samples.")
    if len(shape) <= 2 and spec.modality != "image":
        source = values_source(arrays[key].load(), spec, name)
    elif spec.modality not in (None, "image"):
        raise DataError(
            f"{name}: an array of shape {shape} holds images, but data.modality is {spec.modality}."
        )
    else:
        source = Source(
            name, row_numbers(shape[0]), array_reader(arrays[key], spec, name, live), "image", False
        )
    others = {other: array for other, array in arrays.items() if other != key}
    return _with_other_arrays(source, others, key, spec) if others or (key and spec.label) else source


def values_source(values: np.ndarray, spec: DataSpec, name: str) -> Source:
    """A vector of strings, or a matrix of features, is a table."""
    from rsweep.data.columns import table_source
    from rsweep.data.tables import Table

    columns = [values] if values.ndim == 1 else list(values.T)
    frame = pl.DataFrame([as_series(f"x{place}", column) for place, column in enumerate(columns)])
    plain = DataSpec(source=None, input=frame.columns, modality=spec.modality)
    return table_source(Table(name, frame), plain)


def input_key(arrays: Mapping[str, StoredArray], asked: object, name: str) -> str:
    if "" in arrays:
        return ""
    if isinstance(asked, list) and len(asked) == 1:
        asked = asked[0]
    if asked is not None:
        return _named(arrays, str(asked), "data.input", name)
    images = [key for key, array in arrays.items() if len(array.header.shape) >= 3]
    usual = [key for key in arrays if key.lower() in _INPUTS]
    tests = [key for key in images or arrays if key.lower() in _with_split(_INPUTS, "test")]
    for keys in (images, usual, tests, list(arrays)):
        if len(keys) == 1:
            return keys[0]
    raise DataError(
        f"{name}: say with data.input which array holds the samples: {', '.join(arrays) or 'it has none'}."
    )


def label_key(arrays: Mapping[str, StoredArray], beside: str, asked: str | None, name: str) -> str | None:
    if asked:
        return _named(arrays, asked, "data.label", name)
    split = next((word for word in ("test", "valid", "val", "train") if word in beside.lower()), None)
    wanted = [*(_with_split(_LABELS, split) if split else ()), *_LABELS, "arr_1"]
    by_lower = {key.lower(): key for key in arrays}
    return next((by_lower[word] for word in wanted if word in by_lower), None)


def as_series(name: str, values: np.ndarray) -> pl.Series:
    """One value for each sample; the rows of a matrix, such as one-hot labels, become lists."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "replace")
    if values.dtype.kind in "OU":
        return pl.Series(name, values.tolist(), strict=False)
    return pl.Series(name, np.ascontiguousarray(values, np.float32 if values.dtype == np.float16 else None))


def _with_other_arrays(source: Source, others: Mapping[str, StoredArray], key: str, spec: DataSpec) -> Source:
    samples, count = source.samples, source.samples.height
    label = None if spec.labels and not spec.label else label_key(others, key, spec.label, source.name)
    ids = _named(others, spec.id, "data.id", source.name) if spec.id else None
    for column, found in (("label", label), ("sample_id", ids)):
        if found is not None:
            if (shape := others[found].header.shape)[:1] != (count,) or len(shape) > 2:
                raise DataError(f"{others[found]} has shape {shape}, but there are {count:,} samples.")
            samples = samples.with_columns(as_series(column, others[found].load()))
    plain = {other: array for other, array in others.items() if array.header.dtype.kind in "buifUSM"}
    listed = next((word for word in _CLASS_NAMES if word in plain and word != label), None)
    names = as_series("", plain[listed].load().ravel()) if listed else None
    if names is None or names.dtype != pl.String or names.is_duplicated().any():
        listed = names = None
    slices = [
        as_series(other, array.load())
        for other, array in plain.items()
        if other not in (label, ids, listed) and array.header.shape in ((count,), (count, 1))
    ]
    return replace(
        source,
        samples=with_slices(samples.with_columns(pl.col("sample_id").cast(pl.String)), slices),
        named=ids is not None,
        label_names=None if names is None else tuple(names),
    )


def _named(arrays: Mapping[str, StoredArray], asked: str, key: str, name: str) -> str:
    if found := [one for one in arrays if one == asked] or [
        one for one in arrays if one.lower() == asked.lower()
    ]:
        return found[0]
    raise DataError(f'{name}: {key}: there is no array "{asked}".{suggest(asked, arrays)}')


def _with_split(words: Sequence[str], split: str) -> list[str]:
    return [name for word in words for name in (f"{word}_{split}", f"{split}_{word}", f"{word}{split}")]
