"""The forms that a value may take: a section with known keys, one thing or a list, free arguments."""

import os
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from rsweep.errors import suggest
from rsweep.spec import limits
from rsweep.spec.places import At, shown


def fold(word: object) -> str:
    """`Max-Drop` and `max drop` are `max_drop`."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", str(word)).strip().lower())


def is_typed(value: object) -> bool:
    """Whether a value is one of the spec's own sections, built in Python."""
    return isinstance(value, BaseModel) and type(value).__module__.startswith(__package__)


def is_section(value: object) -> bool:
    return isinstance(value, Mapping) or is_typed(value)


def mapping(value: Any, at: At) -> dict[str, Any]:
    """A shallow copy, so that the caller's own dict is never changed and live objects are never copied."""
    if value is None:
        return {}
    if not is_section(value):
        glued = isinstance(value, str) and re.search(r"\w[:=]\S", value)
        advice = " Write `key: value`, with a space after the colon." if glued else ""
        raise at.error(f"needs `key: value` pairs, not {shown(value)}.{advice}")
    return {str(name): item for name, item in dict(value).items()}


def section(value: Any, at: At, known: Collection[str], keep_null: Collection[str] = ()) -> dict[str, Any]:
    """A mapping with its keys in their usual spelling. A key without a value counts as not given."""
    found: dict[str, Any] = {}
    for written, item in mapping(value, at).items():
        name = fold(written)
        if name not in known:
            advice = " Put a space after the colon." if ":" in name else suggest(name, known)
            raise (at / written).error(f"unknown key.{advice}")
        if name in found:
            raise (at / written).error(f"given twice, also as {at / name}. Keep one.")
        if name != written:
            (at / name).was(at / written)
        found[name] = os.fspath(item) if isinstance(item, os.PathLike) else item
    return {name: item for name, item in found.items() if item is not None or name in keep_null}


def sourced(value: Any, at: At, known: Collection[str]) -> dict[str, Any]:
    """A section for which a bare path or live object stands as its `source`."""
    if isinstance(value, str) and ":" in value and fold(value.partition(":")[0]) in known:
        raise at.error(f"{shown(value)} is read as one word. Put a space after the colon.")
    return section(value if is_section(value) else {"source": value}, at, known)


def listed(value: Any, at: At, most: int = limits.VALUES) -> list[Any]:
    """A list, from a list, an array or one item."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        return [] if value is None else [value]
    if len(value[: most + 1]) > most:
        raise at.error(f"may have {most:,} entries at most.")
    return list(value)


def rename(found: dict[str, Any], at: At, old: str, new: str) -> None:
    """Move a key to its usual name. If both are given, the one from the later override counts."""
    if old not in found:
        return
    value = found.pop(old)
    if new in found:
        if (at / old).override == (at / new).override:
            raise (at / old).error(f'means the same as "{new}", which is also given. Keep one.')
        if (at / old).override < (at / new).override:
            return
    found[new] = value
    (at / new).was(at / old)
