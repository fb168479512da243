"""Objects of libraries that this room does not import: torch tensors and pandas frames."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from rsweep.data import cache
from rsweep.data.tables import Table, mixed_series, plain_types, read_parquet
from rsweep.errors import DataError


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach") and hasattr(value, "numpy")


def is_frame(value: Any) -> bool:
    return isinstance(value, pl.DataFrame | pl.LazyFrame | pa.Table) or hasattr(value, "iterrows")


def as_array(value: Any) -> np.ndarray:
    if is_tensor(value):
        tensor = value.detach().cpu()
        return np.asarray((tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy())
    if isinstance(value, list | tuple) and value and is_tensor(value[0]):
        value = [as_array(one) for one in value]
    try:
        return np.asarray(value)
    except ValueError as error:
        raise DataError(f"This {type(value).__name__} is not an array: its rows differ in shape.") from error


def as_table(value: Any, name: str) -> Table:
    if isinstance(value, pl.LazyFrame):
        value = value.collect()
    frame = plain_types(_from_pandas(value) if hasattr(value, "iterrows") else pl.DataFrame(value))
    if frame.is_empty():
        raise DataError(f"{name} has no rows.")
    if not any(_holds_bytes(dtype) for dtype in frame.dtypes):
        return Table(name, frame)
    return spooled_table(
        cache.spool(".parquet", lambda file: frame.write_parquet(file, row_group_size=256)), name
    )


def spooled_table(location: str, name: str) -> Table:
    root, _, file = location.replace("\\", "/").rpartition("/")
    stored = read_parquet(root, [file], (location,))
    return Table(name, stored.frame, blobs=stored.blobs, places=stored.places, live=True)


def _from_pandas(frame: Any) -> pl.DataFrame:
    if any(frame.index.names):
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    columns = []
    for name, cells in frame.items():
        try:
            columns.append(pl.Series(str(name), pa.array(cells, from_pandas=True)))
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            columns.append(mixed_series(str(name), cells.astype(object).where(cells.notna(), None).tolist()))
    return pl.DataFrame(columns)


def _holds_bytes(dtype: Any) -> bool:
    return dtype == pl.Binary or (isinstance(dtype, pl.Struct) and "bytes" in dtype.to_schema())
