"""One cell as the bytes of an Arrow IPC file that carries its own checksum."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import polars as pl
import pyarrow as pa

_MARK = b"rsweep-sha256:"
_BLANK = _MARK + b"0" * 64
_OPTIONS = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


def encode(frame: pl.DataFrame, name: str, notes: dict[str, Any]) -> bytes:
    """The file for a cell. The checksum covers `name`, so a file under another cell's name is refused."""
    table = frame.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    table = table.replace_schema_metadata({"checksum": _BLANK, "notes": json.dumps(notes, sort_keys=True)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema, options=_OPTIONS) as writer:
        writer.write_table(table)
    blank = sink.getvalue().to_pybytes()
    return bytes(blank.replace(_BLANK, _checksum(blank, name)))


def is_intact(content: bytes, name: str) -> bool:
    start = content.find(_MARK)
    claimed = content[start : start + len(_BLANK)]
    return start >= 0 and _checksum(content.replace(claimed, _BLANK), name) == claimed


def decode(content: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    """The table in an intact file; of `columns`, those that it has."""
    reader = pa.ipc.open_file(pa.py_buffer(content), options=pa.ipc.IpcReadOptions(use_threads=False))
    if columns is not None:
        wanted = [i for i, name in enumerate(reader.schema.names) if name in columns]
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=wanted)
        reader = pa.ipc.open_file(pa.py_buffer(content), options=options)
    return reader.read_all()


def notes(content: bytes) -> dict[str, Any]:
    """What the worker noted beside the outcomes, such as an audit's result."""
    return dict(json.loads(pa.ipc.open_file(pa.py_buffer(content)).schema.metadata[b"notes"]))


def _checksum(content: bytes, name: str) -> bytes:
    digest = hashlib.sha256(name.encode())
    digest.update(content)
    return _MARK + digest.hexdigest().encode()
