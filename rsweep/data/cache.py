"""What this machine remembers about data: stamps of files, unpacked copies, and digests of samples."""

import hashlib
import json
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl
from pyarrow import fs

from rsweep import storage
from rsweep.errors import DataError

_SECOND = 10**9


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def name_for(*parts: Any) -> str:
    return digest(repr(parts).encode())


def stamp(location: str) -> str:
    """Text that changes whenever the file does."""
    if storage.is_uri(location):
        system, path = storage.filesystem(location)
        info = system.get_file_info(path)
        if info.type != fs.FileType.File:
            raise FileNotFoundError(f"{location}: no such file")
        settle(info.mtime_ns or 0, coarse=True)
        return f"{info.size}:{info.mtime_ns}"
    status = Path(location).stat()
    settle(status.st_ctime_ns)
    return local_stamp(status)


def local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def settle(changed_ns: int, coarse: bool = False) -> None:
    """Let the clock tick in which a file was written pass: a second write in it would keep the stamp."""
    tick = 1.1 if coarse or changed_ns % _SECOND == 0 else 0.015
    if 0 < (wait := tick - (time.time_ns() - changed_ns) / _SECOND) <= 2 * tick:
        time.sleep(wait)


def unpacked(location: str, part: str, write: Callable[[IO[bytes]], None]) -> Path:
    """A copy of part of a file, made once on this machine however many workers ask at the same time."""
    folder, family = _room("unpacked"), name_for(location, part)
    target = folder / f"{family}-{name_for(stamp(location))}"
    if not target.exists():
        with _locked(folder / f"{family}.lock"):
            if not target.exists():
                for outdated in folder.glob(f"{family}-*"):  # earlier versions, and drafts of killed workers
                    outdated.unlink(missing_ok=True)
                with _draft(folder, f"{family}-") as draft:
                    with draft.open("wb") as file:
                        write(file)
                        file.flush()
                        os.fsync(file.fileno())
                    draft.replace(target)
    return target


def spool(suffix: str, write: Callable[[IO[bytes]], None]) -> str:
    """Save live data under a name made from its content."""
    folder = _room("live")
    with _draft(folder) as draft:
        with draft.open("w+b") as file:
            write(file)
            file.seek(0)
            target = folder / f"{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}{suffix}"
        if not target.exists():
            draft.replace(target)
    return str(target)


def fact(name: str, find: Callable[[], Any]) -> Any:
    """A small JSON value that is costly to find. `name` must cover everything it depends on."""
    path = _room("facts") / f"{name}.json"
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        text = json.dumps(find())
        storage.write(str(path), text.encode())
        return json.loads(text)


def digests(name: str, items: pl.DataFrame, compute: Callable[[pl.DataFrame], list[str | None]]) -> pl.Series:
    """A digest for each `item` with its `stamp`, computed only for those not seen with that stamp before."""
    path = _room("digests") / f"{name}.arrow"
    try:
        known = pl.read_ipc(path.read_bytes())
    except (OSError, pl.exceptions.PolarsError):
        known = items.clear().with_columns(digest=pl.lit(None, pl.String))
    found = items.join(known, on=["item", "stamp"], how="left", maintain_order="left")
    new = found.filter(pl.col("digest").is_null() & pl.col("stamp").is_not_null())
    if new.is_empty():
        return found["digest"]
    new = new.unique("item").sort("item")
    new = new.with_columns(digest=pl.Series(compute(new), dtype=pl.String))
    known = pl.concat([known.join(new, on="item", how="anti"), new])
    with _draft(path.parent) as draft:
        known.write_ipc(draft, compression="lz4")
        draft.replace(path)
    return items.join(known, on=["item", "stamp"], how="left", maintain_order="left")["digest"]


def verify(content: bytes | memoryview, expected: str, location: str) -> None:
    """Outcomes are stored under the digest, so they must never come from other content."""
    if digest(content) != expected:
        raise DataError(f"{location} changed after the sweep began. Run the same command again.")


def _room(name: str) -> Path:
    folder = storage.cache_folder() / name
    folder.mkdir(exist_ok=True)
    return folder


@contextmanager
def _draft(folder: Path, prefix: str = "") -> Iterator[Path]:
    path = folder / f"{prefix}{secrets.token_hex(8)}.tmp"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system drops the lock with the file, also when the process is killed."""
    with path.open("ab") as file:
        if sys.platform == "win32":
            import msvcrt

            while True:
                try:
                    msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
                    break
                except OSError:  # it gives up after ten seconds
                    continue
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield
