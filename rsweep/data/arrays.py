"""Images in one array: their layout, their range, and the reader."""

import logging
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from rsweep.data import cache, pixels
from rsweep.data.npy import StoredArray
from rsweep.data.types import Framing, Loaded
from rsweep.errors import DataError
from rsweep.spec.types import DataSpec

_HAIR = 0.005  # of the range: rounding and resizing leave less than this, normalisation far more
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class ArrayReader:
    array: StoredArray
    layout: str  # NHWC, NCHW or NHW
    bounds: tuple[float, float] | None  # what becomes 0 and 1; None for whole numbers from 0 to 255
    channels: int
    local_files: tuple[str, ...] = ()

    @property
    def locations(self) -> tuple[str, ...]:
        return (self.array.location,)

    def examine(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        def compute(new: pl.DataFrame) -> list[str | None]:
            return [
                cache.digest(row.tobytes())
                for chunk in self.array.chunks(new["item"].to_list())
                for row in chunk
            ]

        array = self.array
        items = rows.select(item="_at", stamp=pl.lit(cache.name_for(cache.stamp(array.location))[:12]))
        sums = cache.digests(cache.name_for(array.location, array.member), items, compute)
        meaning = cache.name_for(array.header.shape[1:], array.header.dtype.str, self.layout, self.bounds)
        return self, rows.with_columns(_sum=sums, _digest=sums + meaning[:8])

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        images, unreadable = self.array.rows(rows["_at"].to_list()), dict[int, str]()
        for image, expected in zip(images, rows["_sum"], strict=True):
            cache.verify(image.tobytes(), expected, self.array.location)
        images = as_nchw(images, self.layout)
        if images.dtype.kind == "f" and not (finite := np.isfinite(images).all(axis=(1, 2, 3))).all():
            unreadable = dict.fromkeys(np.flatnonzero(~finite).tolist(), "pixels are NaN or infinite")
            images = images[finite]
        if self.bounds is None:
            images = images.astype(np.uint8, copy=False)
        else:
            low, high = self.bounds
            images = ((images.astype(np.float32) - low) / (high - low)).clip(0, 1)
        images = pixels.with_channels(images, framing.channels or self.channels)
        return Loaded(pixels.frame_batch(images, framing), unreadable)


def array_reader(array: StoredArray, spec: DataSpec, name: str, live: bool) -> ArrayReader:
    header = array.header
    if header.dtype.kind not in "buifO":
        raise DataError(f"{name}: images must be numbers, but the array holds {header.dtype}.")
    layout = find_layout(header.shape, spec.layout, name)
    channels = header.shape[layout.index("C")] if "C" in layout else 1
    bounds = _find_bounds(array, spec.bounds, name)
    return ArrayReader(array, layout, bounds, channels, (array.location,) if live else ())


def as_nchw(images: np.ndarray, layout: str) -> np.ndarray:
    if layout == "NHW":
        return images[:, None]
    return images.transpose(0, 3, 1, 2) if layout == "NHWC" else images


def find_layout(shape: tuple[int, ...], declared: str | None, name: str) -> str:
    if len(shape) not in (3, 4) or 0 in shape[1:]:
        raise DataError(f"{name}: an array of shape {shape} is not images, which are NHWC, NCHW or NHW.")
    if len(shape) == 3:
        return "NHW"
    first, last = shape[1] in _CHANNELS, shape[3] in _CHANNELS
    found = None if first == last else "NCHW" if first else "NHWC"
    if found is None and first and (shape[1] == 4) != (shape[3] == 4):  # 4 is a side sooner than RGBA
        found = "NHWC" if shape[1] == 4 else "NCHW"
    if declared and found and declared != found and shape[declared.index("C")] > 16:
        raise DataError(f"{name}: data.layout is {declared}, but an array of shape {shape} is {found}.")
    if not (layout := declared or found):
        raise DataError(
            f"{name}: shape {shape} does not show where the channels are. Set data.layout to NHWC or NCHW."
        )
    return layout


def _find_bounds(
    array: StoredArray, declared: tuple[float, float] | None, name: str
) -> tuple[float, float] | None:
    dtype = array.header.dtype
    if dtype == np.uint8 and declared in (None, (0, 255)):
        return None
    key = cache.name_for(array.location, array.member, cache.stamp(array.location))
    low, high, whole = cache.fact(f"range-{key}", lambda: _range(array))

    def within(bottom: float, top: float) -> bool:
        return bool(low >= bottom - _HAIR * (top - bottom) and high <= top + _HAIR * (top - bottom))

    values = f"{name}: the values run from {low:.4g} to {high:.4g}"
    if declared:
        if declared[0] >= declared[1] or not within(*declared):
            raise DataError(
                f"{values}, outside data.bounds {list(declared)}. Give the lowest and highest possible."
            )
        return declared
    if within(0, 1):
        return 0.0, 1.0
    if within(0, 255) and high >= 128:
        logging.getLogger("rsweep").warning(
            "%s, so they are divided by 255. If the model takes 0 to 255, set data.bounds: [0, 255].", values
        )
        return None if whole and low >= 0 and high <= 255 else (0.0, 255.0)
    if dtype.kind == "u" and dtype.itemsize == 2 and high >= 2**15:
        return 0.0, 65535.0
    raise DataError(
        f"{values}, but perturbations work on [0, 1]. "
        "If the images are already normalised, give them as they "
        "were before and set model.mean and model.std. If the model takes this range, declare it with "
        "data.bounds: [lowest, highest]."
    )


def _range(array: StoredArray) -> tuple[float, float, bool]:
    """The lowest and highest finite value, and whether all are whole numbers."""
    low, high, whole = math.inf, -math.inf, True
    for chunk in array.chunks(range(array.header.shape[0])):
        values = chunk if (finite := np.isfinite(chunk)).all() else chunk[finite]
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
            whole = whole and (values.dtype.kind != "f" or bool((values == np.rint(values)).all()))
    return low, high, whole
