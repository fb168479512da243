"""Keys and seeds, which come from content and identity alone."""

import hashlib
import json
from typing import Any

FORMAT = 1
"""The version of the run folder's layout and of what goes into a key."""


def key(prefix: str, *parts: Any) -> str:
    """A key for JSON-like parts. The prefix keeps Hive readers from taking it for a number."""
    return f"{prefix}{_digest(FORMAT, *parts).hex()[:20]}"


def seed(*parts: Any) -> int:
    """A seed below 2**63."""
    return int.from_bytes(_digest(*parts)[:8]) >> 1


def _digest(*parts: Any) -> bytes:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).digest()
