"""Files by path or URI: the local disk, S3, and whatever else PyArrow can open."""

import functools
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from rsweep.errors import SpecError


def is_uri(location: str) -> bool:
    return "://" in location


def resolve(location: str | os.PathLike[str], base: Path | None = None) -> str:
    """A location that no longer depends on the current folder."""
    text = os.fspath(location).removeprefix("file://")
    if is_uri(text):
        return text.rstrip("/")
    return os.path.normpath((base or Path.cwd()).absolute() / Path(text).expanduser())


def join(location: str, *parts: str) -> str:
    return "/".join([location.rstrip("/"), *parts])


@dataclass(frozen=True)
class Entry:
    """One file below a folder."""

    path: str  # relative to that folder, with forward slashes
    size: int
    modified_ns: int


def filesystem(location: str) -> tuple[fs.FileSystem, str]:
    """The file system of a location, and the path within it."""
    if not is_uri(location):
        return _LOCAL, location
    scheme, _, rest = location.partition("://")
    if scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        if "@" in urlsplit(location).netloc or "?" in rest:
            raise SpecError(
                "An s3:// location must be plain s3://bucket/path. Put the keys in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and another server's address in AWS_ENDPOINT_URL."
            )
        return _s3(rest.partition("/")[0], endpoint), rest
    try:
        system, path = fs.FileSystem.from_uri(location)
    except (pa.ArrowException, ValueError) as error:
        raise SpecError(f"{location}: this kind of storage cannot be opened: {error}") from error
    return system, path


def open_input(location: str) -> Any:
    """A seekable binary file."""
    system, path = filesystem(location)
    return system.open_input_file(path)


def read(location: str) -> bytes:
    if not is_uri(location):
        return Path(location).read_bytes()
    with open_input(location) as file:
        return bytes(file.read())


def write(location: str, content: bytes, scratch: str | None = None) -> None:
    """Publish a whole file or nothing. A local one is first written in `scratch`, on the same disk."""
    if is_uri(location):
        system, path = filesystem(location)
        with system.open_output_stream(path, compression=None) as stream:  # an object appears on close
            stream.write(content)
        return
    target = Path(location)
    folder = Path(scratch) if scratch else target.parent
    for needed in {folder, target.parent}:
        needed.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{secrets.token_hex(8)}.tmp"
    try:
        draft.write_bytes(content)
        draft.replace(target)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise


def is_file(location: str) -> bool:
    system, path = filesystem(location)
    return bool(system.get_file_info(path).type == fs.FileType.File)


def is_folder(location: str) -> bool:
    system, path = filesystem(location)
    return bool(system.get_file_info(path).type == fs.FileType.Directory)


def walk(location: str) -> list[Entry]:
    """Every file below a folder, sorted by path; none if the folder does not exist."""
    system, path = filesystem(location)
    found = system.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
    start = len(path.rstrip("/")) + 1
    entries = (Entry(f.path[start:], f.size, f.mtime_ns or 0) for f in found if f.type == fs.FileType.File)
    return sorted(entries, key=lambda entry: entry.path)


def cache_folder() -> Path:
    """Where this machine keeps what can be made again: data indexes and unpacked arrays."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rsweep"
    folder = Path(os.environ.get("RSWEEP_CACHE") or default)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def _no_metadata_lookup(wanted: bool) -> Iterator[None]:
    name = "AWS_EC2_METADATA_DISABLED"
    ours = wanted and name not in os.environ
    if ours:
        os.environ[name] = "true"
    try:
        yield
    finally:
        if ours:
            del os.environ[name]


@functools.cache
def _s3(bucket: str, endpoint: str | None) -> fs.FileSystem:
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    # Left alone, the AWS SDK asks the cloud's metadata address even when it talks to another server.
    with _no_metadata_lookup(endpoint is not None):
        return fs.S3FileSystem(
            endpoint_override=endpoint,
            region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
            connect_timeout=10,
            request_timeout=60,
        )


_LOCAL = fs.LocalFileSystem()
