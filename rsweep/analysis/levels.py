"""Levels as people read them, and their order."""

import math
from collections.abc import Sequence

from rsweep.catalog import Level, Levels


def level_name(level: Level) -> str:
    """ "4/255" for what is no short decimal but a short number of grey levels; "" for no level."""
    if level is None or isinstance(level, str):
        return level or ""
    if not _is_short(level) and _is_short(level * 255) and abs(level) < 1 and not _is_short(level * 3):
        return f"{level * 255:g}/255"
    return f"{level:.6g}" if abs(level) < 1e6 else f"{level:.0f}"


def number(level: Level) -> float | None:
    return None if level is None or isinstance(level, str) else float(level)


def same(first: Level, second: Level) -> bool:
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=1e-9)
    return level_name(first) == level_name(second)


def milder(level: Level, ladder: Sequence[Level], levels: Levels | None) -> list[Level]:
    """The levels of a ladder that are milder than this one, mildest first."""
    if levels is not None and levels.ordered:
        found = (other for other in ladder if levels.is_milder(other, level) and not same(other, level))
        return sorted(found, key=levels.harshness)
    if levels is not None and levels.free and number(level) is not None:
        # Numbered stored shifts have only the order in which they were given.
        return list(ladder[: next((i for i, other in enumerate(ladder) if same(other, level)), 0)])
    return []


def _is_short(value: float) -> bool:
    return math.isclose(float(f"{value:.5g}"), value, rel_tol=1e-9)
