"""Data that is given to a library as an argument, such as target labels or starting points."""

import numpy as np
import polars as pl

from rsweep import storage
from rsweep.data.archives import input_key
from rsweep.data.encoding import extension
from rsweep.data.folders import folder_source, list_files
from rsweep.data.headers import IDS, LABELS
from rsweep.data.npy import arrays_in
from rsweep.data.tables import read_table
from rsweep.data.types import Framing
from rsweep.errors import DataError, some
from rsweep.spec.types import DataSpec


def read_values(source: str, n_samples: int | None, framing: Framing | None = None) -> np.ndarray:
    """The first `n_samples` values in source order. Arrays are as stored; image files NCHW in [0, 1]."""
    location = storage.resolve(source)
    if storage.is_folder(location):
        return _images(location, n_samples, framing or Framing())
    if not storage.is_file(location):
        raise DataError(f"{location}: there is no such file or folder.")
    if extension(location) in ("npy", "npz"):
        arrays = arrays_in(location)
        array = arrays[input_key(arrays, None, location)]
        if n_samples is None or not array.header.shape:
            return array.load()
        rows = array.rows(range(min(n_samples, array.header.shape[0])))
        return rows.astype(rows.dtype.newbyteorder("="), copy=False)
    table = read_table(location)
    columns = (
        table.called(LABELS)
        or [name for name in table.columns if name not in table.called(IDS)]
        or table.columns
    )
    if len(columns) > 1:
        raise DataError(f"{location}: values come from a table of one column, but this has {some(columns)}.")
    values = table.values(columns[0])[:n_samples]
    if values.has_nulls():
        raise DataError(
            f"{location}: these rows, counted from 1, have no value: {some(values.is_null().arg_true() + 1)}."
        )
    return np.array(values.to_list()) if values.dtype == pl.String else values.to_numpy(writable=True)


def _images(root: str, n_samples: int | None, framing: Framing) -> np.ndarray:
    found = folder_source(root, list_files(root), DataSpec(source=root, modality="image"), by_folder=False)
    reader, rows = found.reader.examine(found.samples[:n_samples])
    loaded = reader.read(rows, framing)
    if loaded.unreadable:
        listed = some(f"{rows['sample_id'][place]} ({reason})" for place, reason in loaded.unreadable.items())
        raise DataError(f"{root}: these images cannot be read: {listed}.")
    return np.asarray(loaded.inputs, np.float32) / 255
