"""Data that is already in the caller's Python. Images are spooled to a file for the workers."""

import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
from PIL import Image

from rsweep.data import cache
from rsweep.data.archives import array_source, as_series, values_source
from rsweep.data.columns import table_source
from rsweep.data.foreign import as_array, as_table, is_frame, is_tensor, spooled_table
from rsweep.data.headers import LABELS
from rsweep.data.source import Source, with_slices
from rsweep.data.tables import Table, mixed_series
from rsweep.errors import DataError, suggest
from rsweep.spec.types import DataSpec

_NAME = "data.source"
_INPUTS = ("image", "img", "images", "pixel_values", "x", "input", "inputs")


def live_source(spec: DataSpec) -> Source:
    given = spec.source
    if isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], str | Image.Image):
        source = live_source(spec.model_copy(update={"source": given[0]}))
        return _labelled(source, as_array(given[1]))
    if hasattr(given, "dataset") and hasattr(given, "collate_fn"):
        raise DataError(
            f"{_NAME} is a DataLoader, which may shuffle or leave out samples. Give its .dataset."
        )
    if is_frame(given):
        return table_source(as_table(given, _NAME), spec)
    if isinstance(given, Mapping):
        arrays = {str(key): _storable(as_array(value)) for key, value in given.items()}
        if (
            all(array.ndim == 1 for array in arrays.values())
            and len({len(one) for one in arrays.values()}) == 1
        ):
            return table_source(
                Table(_NAME, pl.DataFrame([as_series(*item) for item in arrays.items()])), spec
            )
        return array_source(
            cache.spool(".npz", lambda file: np.savez(file, allow_pickle=False, **arrays)), spec, _NAME
        )
    if is_tensor(given) or hasattr(given, "__array__"):
        array = as_array(given)
        if array.dtype.hasobject and array.ndim == 1 and not any(isinstance(one, str) for one in array):
            return _from_items(array, spec)
        if array.ndim in (1, 2) and spec.modality != "image":
            return values_source(array, spec, _NAME)
        return array_source(cache.spool(".npy", lambda file: np.save(file, _storable(array))), spec, _NAME)
    if hasattr(given, "__getitem__") or hasattr(given, "__iter__"):
        return _from_items(given, spec)
    raise DataError(
        f"{_NAME} is a {type(given).__name__}. "
        "Give a path, an array or tensor, an (inputs, labels) tuple, a list, "
        "a torch Dataset or a DataFrame."
    )


def _storable(array: np.ndarray) -> np.ndarray:
    return array.astype(str) if array.dtype.hasobject else np.ascontiguousarray(array)


def _labelled(source: Source, labels: np.ndarray) -> Source:
    if labels.ndim not in (1, 2) or len(labels) != source.samples.height:
        raise DataError(
            f"{_NAME} has {source.samples.height:,} samples, but its labels have shape {labels.shape}."
        )
    return replace(source, samples=source.samples.with_columns(as_series("label", labels)))


def _from_items(given: Any, spec: DataSpec) -> Source:
    """A list or a Dataset of inputs, of (input, label) pairs, or of records. It is gone through once."""
    indexed = hasattr(given, "__len__") and not hasattr(given, "__iter__")
    items = (given[place] for place in range(len(given))) if indexed else iter(given)
    if (first := next(items, None)) is None and not isinstance(given, list | tuple):
        raise DataError(f"{_NAME} holds no samples.")
    items = itertools.chain([first], items) if first is not None or given else iter(())
    if isinstance(first, Mapping) and not any(map(_is_image, first.values())):
        records = list(items)
        columns = [mixed_series(str(key), [_plain(one.get(key)) for one in records]) for key in first]
        return table_source(as_table(pl.DataFrame(columns), _NAME), spec)
    extras: dict[str, list[Any]] = {}
    inputs = (_split(item, spec, extras) for item in items)
    source = _from_inputs(inputs, spec.model_copy(update={"input": None, "label": None, "id": None}))
    for key, asked in (("label", spec.label), ("id", spec.id)):
        if asked and asked not in extras:
            raise DataError(f'{_NAME}: data.{key}: the samples have no "{asked}".{suggest(asked, extras)}')
    if label := spec.label or next((key for key in extras if key.lower() in (*LABELS, "y")), None):
        source = _labelled(source, as_array(extras.pop(label)))
    if spec.id:
        ids = pl.Series([str(one) for one in extras.pop(spec.id)])
        source = replace(source, samples=source.samples.with_columns(sample_id=ids), named=True)
    slices = (
        mixed_series(key, values) for key, values in extras.items() if len(values) == source.samples.height
    )
    return replace(source, samples=with_slices(source.samples, slices), label_names=_class_names(given))


def _split(item: Any, spec: DataSpec, extras: dict[str, list[Any]]) -> Any:
    """The input of an item; whatever else it holds goes to `extras`."""
    if isinstance(item, Mapping):
        images = sorted((key for key in item if _is_image(item[key])), key=lambda key: key not in _INPUTS)
        key = spec.input or images[0]
        if not isinstance(key, str) or key not in item:
            raise DataError(
                f"{_NAME}: data.input must be one of the samples' keys: {', '.join(map(str, item))}."
            )
        value, rest = (
            item[key],
            {str(other): item[other] for other in item if other != key and other not in images},
        )
    elif isinstance(item, tuple) or (isinstance(item, list) and not isinstance(item[0], int | float | list)):
        value, rest = item[0], dict(zip(["label"], item[1:], strict=False))
    else:
        value, rest = item, {}
    for name, extra in rest.items():
        extras.setdefault(name, []).append(_plain(extra))
    return value


def _from_inputs(inputs: Iterator[Any], spec: DataSpec) -> Source:
    if not (head := list(itertools.islice(inputs, 1))):
        raise DataError(f"{_NAME} holds no samples.")
    first, inputs = head[0], itertools.chain(head, inputs)
    if first is None or isinstance(first, str | os.PathLike):
        cells = pl.Series(
            "input",
            [os.fspath(one) if isinstance(one, str | os.PathLike) else None for one in inputs],
            pl.String,
        )
        return table_source(Table(_NAME, cells.to_frame()), spec.model_copy(update={"input": "input"}))
    if isinstance(first, Image.Image | bytes):
        location = cache.spool(".parquet", lambda file: _write_pictures(inputs, file))
        return table_source(spooled_table(location, _NAME), spec)
    if not _is_image(first):
        return values_source(as_array([as_array(one) for one in inputs]), spec, _NAME)
    return array_source(cache.spool(".npy", lambda file: _write_arrays(inputs, file)), spec, _NAME)


def _write_pictures(pictures: Iterator[Any], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    schema = pa.schema({"image": pa.binary()})
    with pq.ParquetWriter(file, schema, compression="none") as writer:
        while chunk := [_encoded(picture) for picture in itertools.islice(pictures, 32)]:
            writer.write_table(pa.table({"image": chunk}, schema))


def _encoded(picture: Any) -> bytes | None:
    if not isinstance(picture, Image.Image):
        return picture if isinstance(picture, bytes) else None
    content = io.BytesIO()
    if picture.mode in ("I", "F"):
        picture.save(content, "TIFF")
    else:
        stored = picture if picture.mode in ("L", "RGB", "P", "1", "LA", "I;16") else picture.convert("RGB")
        stored.save(content, "PNG", compress_level=1, exif=picture.info.get("exif", b""))
    return content.getvalue()


def _write_arrays(images: Iterable[Any], file: IO[bytes]) -> None:
    """An .npy of unknown length: NumPy pads the header so that it can be written again with the count."""
    header: dict[str, Any] = {}
    for count, image in enumerate(map(as_array, images), 1):
        if not header:
            header = {"descr": image.dtype.str, "fortran_order": False, "shape": (1, *image.shape)}
            np.lib.format.write_array_header_1_0(file, header)
        if (image.shape, image.dtype.str) != (header["shape"][1:], header["descr"]):
            raise DataError(
                f"{_NAME}: sample {count - 1} is {image.dtype} {image.shape}, unlike the first, "
                f"{header['shape'][1:]}. "
                "Bring them to one size, or give PIL images and set model.input_size."
            )
        file.write(image.tobytes())
        header["shape"] = (count, *image.shape)
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header)


def _class_names(given: Any) -> tuple[str, ...] | None:
    """torchvision's data sets name their classes; with a target_transform the numbers mean something else."""
    while hasattr(given, "indices") and hasattr(given, "dataset"):
        given = given.dataset
    names = getattr(given, "classes", None)
    if getattr(given, "target_transform", None) or not isinstance(names, list | tuple):
        return None
    return tuple(names) if names and all(isinstance(name, str) for name in names) else None


def _is_image(value: Any) -> bool:
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 2


def _plain(value: Any) -> Any:
    return (
        as_array(value).tolist() if is_tensor(value) or isinstance(value, np.ndarray | np.generic) else value
    )
