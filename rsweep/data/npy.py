"""Arrays in .npy and .npz files, read by row without mapping or loading the whole."""

import math
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from rsweep import storage
from rsweep.data import cache
from rsweep.errors import DataError

_CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize


@dataclass(frozen=True)
class StoredArray:
    location: str
    member: str | None  # within an .npz
    header: Header

    def __str__(self) -> str:
        return f'{self.location}: "{self.member}"' if self.member else self.location

    def load(self) -> np.ndarray:
        self._refuse_objects()
        with _opened(self.location, self.member) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        return array.astype(array.dtype.newbyteorder("="), copy=False)

    def rows(self, places: Sequence[int]) -> np.ndarray:
        (path, start), size = self._on_disk(), self.header.row_bytes
        rows = np.empty((len(places), size), np.uint8)
        with path.open("rb", buffering=0) as file:
            for row, place in zip(rows, places, strict=True):
                file.seek(start + place * size)
                if file.readinto(row.data) != size:
                    raise DataError(f"{self} is cut short. Copy or save it again.")
        return rows.view(self.header.dtype).reshape(len(places), *self.header.shape[1:])

    def chunks(self, places: Sequence[int]) -> Iterator[np.ndarray]:
        step = max(1, _CHUNK_BYTES // max(1, self.header.row_bytes))
        return (self.rows(places[start : start + step]) for start in range(0, len(places), step))

    def _refuse_objects(self) -> None:
        if self.header.dtype.hasobject:
            raise DataError(
                f"{self} holds pickled Python objects, which are never loaded. Save it as numbers, or as "
                "strings with array.astype(str)."
            )

    def _on_disk(self) -> tuple[Path, int]:
        """A local file with the rows end to end, and where they start."""
        self._refuse_objects()
        if not storage.is_uri(self.location) and not self.header.fortran:
            start = _member_start(self.location, self.member) if self.member else 0
            if start is not None:
                with Path(self.location).open("rb") as file:
                    file.seek(start)
                    _read_header(file)
                    return Path(self.location), file.tell()
        return cache.unpacked(self.location, self.member or "", self._unpack), 0

    def _unpack(self, target: IO[bytes]) -> None:
        if self.header.fortran:  # no row of such an array is in one piece
            for row in self.load():
                target.write(row.astype(self.header.dtype).tobytes())
            return
        with _opened(self.location, self.member) as file:
            _read_header(file)
            shutil.copyfileobj(file, target, 1 << 20)


def arrays_in(location: str) -> dict[str, StoredArray]:
    """The arrays of a file by name; that of an .npy is called ""."""
    with _opened(location, None) as file:
        if file.read(2) != b"PK":
            file.seek(0)
            return {"": StoredArray(location, None, _read_header(file))}
        with zipfile.ZipFile(file) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            return {
                name: StoredArray(location, name, _read_header(archive.open(f"{name}.npy"))) for name in names
            }


@contextmanager
def _opened(location: str, member: str | None) -> Iterator[Any]:
    try:
        with storage.open_input(location) if storage.is_uri(location) else Path(location).open("rb") as file:
            if member is None:
                yield file
            else:
                with zipfile.ZipFile(file) as archive, archive.open(f"{member}.npy") as stream:
                    yield stream
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{location}: this is not a whole .npy or .npz file: {error}") from error


def _read_header(file: Any) -> Header:
    first = np.lib.format.read_magic(file) == (1, 0)
    return Header(
        *(np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)
    )


def _member_start(location: str, member: str) -> int | None:
    """Where an uncompressed member lies in its archive; None for a compressed one."""
    with _opened(location, None) as file, zipfile.ZipFile(file) as archive:
        info = archive.getinfo(f"{member}.npy")
        if info.compress_type != zipfile.ZIP_STORED:
            return None
        file.seek(info.header_offset + 26)  # the lengths of the name and the extra field end the local header
        return info.header_offset + 30 + int(sum(struct.unpack("<HH", file.read(4))))
