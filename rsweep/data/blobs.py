"""The bytes of samples, wherever they lie: in files of their own, or in a Parquet column."""

import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, Any, Protocol

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import fs

from rsweep import storage
from rsweep.data import cache
from rsweep.data.source import Unreadable
from rsweep.errors import DataError

_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)
_REMOTE_THREADS = 16
_LIST_ABOVE = 500  # for more remote files than this, one listing is cheaper than a request for each


class Blobs(Protocol):
    @property
    def locations(self) -> tuple[str, ...]: ...

    def sums(self, rows: pl.DataFrame) -> pl.Series:
        """The digest of each sample's bytes; null where there are none."""

    def fetch(self, rows: pl.DataFrame, sums: pl.Series) -> Iterator[bytes | Unreadable]:
        """Each sample's bytes. What was there when it was indexed and is gone now is an OSError."""


@dataclass(frozen=True)
class Files:
    """One file for each sample. `column` holds its path, relative to `root` unless it is absolute."""

    root: str
    column: str
    locations: tuple[str, ...]

    def locate(self, path: str) -> str:
        return path if is_absolute(path) else f"{self.root}/{path}"

    def sums(self, rows: pl.DataFrame) -> pl.Series:
        paths = rows[self.column]
        items = pl.DataFrame({"item": paths, "stamp": self._stamps(paths)})
        return cache.digests(cache.name_for(self.root), items, self._hash)

    def fetch(self, rows: pl.DataFrame, sums: pl.Series) -> Iterator[bytes | Unreadable]:
        def one(sample: tuple[str | None, str | None]) -> bytes | Unreadable:
            path, expected = sample
            if path is None or expected is None:
                return Unreadable(f"{path} is missing or may not be read" if path else "the path is empty")
            content = storage.read(self.locate(path))
            cache.verify(content, expected, self.locate(path))
            return content

        return self._each(one, list(zip(rows[self.column], sums, strict=True)))

    def _each(self, work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        if not any(map(storage.is_uri, self.locations)):
            yield from map(work, items)
            return
        with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
            for start in range(0, len(items), 4 * _REMOTE_THREADS):
                yield from pool.map(work, items[start : start + 4 * _REMOTE_THREADS])

    def _hash(self, items: pl.DataFrame) -> list[str | None]:
        def one(path: str) -> str | None:
            try:
                return cache.digest(storage.read(self.locate(path)))
            except _ABSENT:
                return None

        return list(self._each(one, items["item"].to_list()))

    def _stamps(self, paths: pl.Series) -> pl.Series:
        remote = any(map(storage.is_uri, self.locations))
        listed = {
            f"{folder}/{entry.path}": (f"{entry.size}:{entry.modified_ns}", entry.modified_ns)
            for folder in self.locations
            if storage.is_uri(folder) and len(paths) > _LIST_ABOVE
            for entry in storage.walk(folder)
        }

        def one(path: str | None) -> tuple[str | None, int]:
            location = self.locate(path) if path else None
            return (listed.get(location) or _stamp(location)) if location else (None, 0)

        newest, parts = 0, [pl.Series(dtype=pl.String)]
        for start in range(0, len(paths), 50_000):
            stamps, changes = zip(*self._each(one, paths.slice(start, 50_000).to_list()), strict=True)
            newest = max(newest, *changes)
            parts.append(pl.Series(stamps, dtype=pl.String))
        cache.settle(newest, coarse=remote)
        return pl.concat(parts)


def is_absolute(path: str) -> bool:
    return path[0] == "/" or "://" in path or path[1:3] == ":/"


def _stamp(location: str) -> tuple[str | None, int]:
    if storage.is_uri(location):
        system, path = storage.filesystem(location)
        info = system.get_file_info(path)
        found = info.type == fs.FileType.File
        return (f"{info.size}:{info.mtime_ns}", info.mtime_ns or 0) if found else (None, 0)
    try:
        status = os.stat(location)  # noqa: PTH116 - a Path for each of a million files triples the time
    except _ABSENT:
        return None, 0
    return cache.local_stamp(status), status.st_ctime_ns


@dataclass(frozen=True)
class ParquetColumn:
    """Bytes in Parquet files below `root`. A row group cannot be read by row, so the column is unpacked."""

    root: str
    column: str
    locations: tuple[str, ...]

    def sums(self, rows: pl.DataFrame) -> pl.Series:
        sums = pl.Series([None] * rows.height, dtype=pl.String).to_numpy().copy()
        for (part,), group in rows.select("_part", "_at").with_row_index("place").group_by("_part"):
            location = storage.join(self.root, part)

            def compute(new: pl.DataFrame, part: str = part) -> list[str | None]:
                return [cache.digest(content) for content in self._read(part, new["item"].to_list())]

            items = group.select(item="_at", stamp=pl.lit(cache.stamp(location)))
            found = cache.digests(cache.name_for(location, self.column), items, compute)
            sums[group["place"].to_numpy()] = found.to_numpy()
        return pl.Series(sums.tolist(), dtype=pl.String)

    def fetch(self, rows: pl.DataFrame, sums: pl.Series) -> Iterator[bytes | Unreadable]:
        parts = {
            part: self._read(part, group["_at"].to_list())
            for (part,), group in rows.select("_part", "_at").group_by("_part")
        }
        packs = {part: iter(list(contents)) for part, contents in parts.items()}
        for part, expected in zip(rows["_part"], sums, strict=True):
            content = next(packs[part])
            cache.verify(content, expected, storage.join(self.root, part))
            yield content or Unreadable("the cell holds no bytes")

    def _read(self, part: str, places: Sequence[int]) -> Iterator[bytes]:
        location = storage.join(self.root, part)
        pack = cache.unpacked(location, self.column, lambda file: self._unpack(location, file))
        with pack.open("rb", buffering=0) as file:
            for place in places:
                file.seek(-8 * (place + 2), os.SEEK_END)
                end, start = struct.unpack("<qq", file.read(16))
                file.seek(start)
                yield file.read(end - start)

    def _unpack(self, location: str, file: IO[bytes]) -> None:
        """The values end to end, then their offsets from last to first."""
        import pyarrow.parquet as pq

        lengths = [0]
        try:
            with storage.open_input(location) as stream:
                table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                for batch in table.iter_batches(64, columns=[self.column], use_threads=False):
                    for value in batch.column(0).to_pylist():
                        lengths.append(
                            file.write((value["bytes"] if isinstance(value, dict) else value) or b"")
                        )
        except pa.ArrowInvalid as error:
            raise DataError(f"{location}: this Parquet file is damaged: {error}") from error
        file.write(np.cumsum(lengths, dtype="<i8")[::-1].tobytes())
