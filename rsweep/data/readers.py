"""Readers of samples that are files or cells, and of several inputs together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import polars as pl

from rsweep.data import cache, molecules, pixels
from rsweep.data.blobs import Blobs
from rsweep.data.encoding import decode_text
from rsweep.data.source import Input, Unreadable, sort_out
from rsweep.data.types import Framing, Loaded, Reader
from rsweep.errors import DataError


@dataclass(frozen=True)
class _BlobReader:
    blobs: Blobs
    key: str = ""  # tells the columns of several inputs apart
    local_files: tuple[str, ...] = ()

    @property
    def locations(self) -> tuple[str, ...]:
        return self.blobs.locations

    def _with_sums(self, rows: pl.DataFrame) -> pl.DataFrame:
        sums = self.blobs.sums(rows)
        return rows.with_columns(sums.alias(f"_sum{self.key}"), _digest=sums.fill_null("missing"))

    def _fetch(self, rows: pl.DataFrame) -> Any:
        return self.blobs.fetch(rows, rows[f"_sum{self.key}"])


@dataclass(frozen=True)
class ImageReader(_BlobReader):
    channels: int = 3  # 1 only if every image is grey, so that all blocks agree
    size: pixels.Size = (1, 1)  # of the first image

    def examine(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        rows = self._with_sums(rows)
        name = cache.digest(rows["_digest"].str.join().item().encode())
        channels, height, width = cache.fact(f"images-{name}", lambda: self._survey(rows))
        return replace(self, channels=channels, size=(height, width)), rows.with_columns(
            pl.col("_digest") + ("" if channels == 3 else "-grey")
        )

    def _survey(self, rows: pl.DataFrame) -> tuple[int, int, int]:
        first = None
        for some_rows in rows.iter_slices(64):
            for content in self._fetch(some_rows):
                if isinstance(content, bytes) and (seen := pixels.peek(content)):
                    first = first or seen[0]
                    if seen[1]:
                        return 3, *first
        return (1, *first) if first else (3, 1, 1)

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        channels, size = framing.channels or self.channels, pixels.framed_size(self.size, framing)
        images, unreadable = np.empty((rows.height, channels, *size), np.uint8), dict[int, str]()
        for place, content in enumerate(self._fetch(rows)):
            try:
                if isinstance(content, Unreadable):
                    raise content
                image = pixels.decode(content, framing, channels)
            except Unreadable as reason:
                unreadable[place] = str(reason)
                continue
            if image.shape[1:] != size:
                raise DataError(
                    f"The images differ in size: {rows['sample_id'][place]} is {image.shape[2]} x "
                    f"{image.shape[1]}, and another is {size[1]} x {size[0]}. Set model.input_size to the "
                    "size that the model takes."
                )
            images[place - len(unreadable)] = image
        return Loaded(images[: rows.height - len(unreadable)], unreadable)


@dataclass(frozen=True)
class TextFileReader(_BlobReader):
    """Structures, alignments and documents: a whole file is one string."""

    def examine(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        return self, self._with_sums(rows)

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        return Loaded(*sort_out([_as_text(content) for content in self._fetch(rows)]))


def _as_text(content: bytes | Unreadable) -> str | Unreadable:
    if isinstance(content, Unreadable):
        return content
    # An A3M file from MMseqs2 ends in a NUL byte.
    text = decode_text(content).replace("\r\n", "\n").rstrip("\0")
    if "\0" in text:
        return Unreadable("not a text file")
    return text if text.strip() else Unreadable("the file is empty")


@dataclass(frozen=True)
class CellReader:
    """Strings that travel in the index itself, so a worker needs no file."""

    column: str
    smiles: bool = False
    locations: tuple[str, ...] = ()
    local_files: tuple[str, ...] = ()

    def examine(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        return self, rows.with_columns(_digest=text_digests(rows[self.column].fill_null("")))

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        cells = [
            cell if cell and cell.strip() else Unreadable("the cell is empty") for cell in rows[self.column]
        ]
        return Loaded(*sort_out(molecules.checked(cells) if self.smiles else cells))


@dataclass(frozen=True)
class RowReader:
    """Table rows that travel in the index. A missing value is the model's to handle; an empty row is not."""

    columns: Mapping[str, str]  # in the index -> as the model knows it
    salt: str
    locations: tuple[str, ...] = ()
    local_files: tuple[str, ...] = ()

    def examine(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        cells = [pl.col(name).cast(pl.String).fill_null("\0") for name in self.columns]
        joined = pl.concat_str(pl.lit(self.salt), *cells, separator="\x1f")
        parts = [text_digests(part.select(joined).to_series()) for part in rows.iter_slices(50_000)]
        return self, rows.with_columns(_digest=pl.concat(parts))

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        table = pl.DataFrame([rows[stored].alias(name) for stored, name in self.columns.items()])
        empty = table.select(pl.all_horizontal(pl.all().is_null())).to_series()
        return Loaded(table.filter(~empty), dict.fromkeys(empty.arg_true().to_list(), "the row is empty"))


@dataclass(frozen=True)
class SeveralReader:
    """Named inputs. A sample is unreadable if any of its inputs is."""

    parts: Mapping[str, Input]

    @property
    def locations(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(place for part in self.parts.values() for place in part.locations))

    @property
    def local_files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(place for part in self.parts.values() for place in part.local_files))

    def examine(self, rows: pl.DataFrame) -> tuple[Self, pl.DataFrame]:
        parts, joined = {}, pl.Series([""] * rows.height)
        for name, part in self.parts.items():
            parts[name], rows = part.examine(rows)
            joined = joined + f"\x1f{name}=" + rows["_digest"]
        return replace(self, parts=parts), rows.with_columns(_digest=text_digests(joined))

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        loaded = {name: part.read(rows, framing) for name, part in self.parts.items()}
        unreadable = {
            place: f"{name}: {reason}"
            for name, one in loaded.items()
            for place, reason in one.unreadable.items()
        }
        inputs = {}
        for name, one in loaded.items():
            keep = [place not in unreadable for place in range(rows.height) if place not in one.unreadable]
            inputs[name] = one.inputs if all(keep) else _kept(one.inputs, keep)
        return Loaded(inputs, dict(sorted(unreadable.items())))


@dataclass(frozen=True)
class PartialReader:
    """A stored shift that lacks some samples: those are marked `_absent`."""

    inner: Reader

    @property
    def locations(self) -> tuple[str, ...]:
        return self.inner.locations

    @property
    def local_files(self) -> tuple[str, ...]:
        return self.inner.local_files

    def read(self, rows: pl.DataFrame, framing: Framing) -> Loaded:
        absent = rows["_absent"]
        loaded, places = self.inner.read(rows.filter(~absent), framing), (~absent).arg_true()
        unreadable = dict.fromkeys(absent.arg_true().to_list(), "the stored shift lacks this sample")
        unreadable |= {places[place]: reason for place, reason in loaded.unreadable.items()}
        return Loaded(loaded.inputs, dict(sorted(unreadable.items())))


def text_digests(texts: pl.Series) -> pl.Series:
    parts = [
        pl.Series(
            list(map(cache.digest, texts.slice(start, 50_000).cast(pl.Binary).to_list())), dtype=pl.String
        )
        for start in range(0, max(len(texts), 1), 50_000)
    ]
    return pl.concat(parts)


def _kept(inputs: Any, keep: list[bool]) -> Any:
    if isinstance(inputs, pl.DataFrame):
        return inputs.filter(pl.Series(keep))
    return inputs[np.array(keep)] if isinstance(inputs, np.ndarray) else list(compress(inputs, keep))
