"""Ladders of levels: found under any of their names, checked against the catalog, mildest first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rsweep import catalog
from rsweep.catalog import Algorithm, Level, Levels, Norm
from rsweep.errors import suggest
from rsweep.spec import limits
from rsweep.spec.arithmetic import as_written, is_arithmetic, names_level, number
from rsweep.spec.places import At, shown
from rsweep.spec.shapes import fold, listed

LADDER_KEYS = ("eps", "severity", "level", "levels", "epsilon", "epsilons", "severities")


def ladder_key(row: Algorithm) -> str:
    """The usual name of an algorithm's ladder."""
    return "eps" if row.kind.is_attack else "severity" if row.family == "imagecorruptions" else "level"


def levels_of(row: Algorithm, norm: Norm | None) -> Levels | None:
    """What the levels mean. An attack that is run in another norm has that norm's."""
    if row.attack and row.levels and norm and norm != row.attack.norm:
        other = catalog.find("any:attack", norm).levels
        return other and replace(other, optional=row.levels.optional)
    return row.levels


def take_ladder(found: dict[str, Any], at: At, rows: Sequence[Algorithm]) -> Any:
    """Remove the ladder from wherever it was written. An override replaces it under any name."""
    given = [(at / name, found.pop(name)) for name in LADDER_KEYS if name in found]
    # The user's own function may have an argument called eps that is no level.
    if not any(catalog.is_own(row) for row in rows):
        for part in ("constructor", "call"):
            inside = found.get(part, {})
            for name in [name for name in inside if fold(name) in LADDER_KEYS]:
                value = inside.pop(name)
                if value is not None and not (names_level(value) and value.strip().isalpha()):
                    given.append((at / part / name, value))
    if not given:
        return None
    given.sort(key=lambda pair: pair[0].override)
    place, ladder = given[-1]
    if len(given) > 1 and given[-2][0].override == place.override:
        other = ".".join(map(str, given[-2][0].key[len(at.key) :]))
        raise place.error(f"`{other}` already gives the levels, and ladders are never crossed. Keep one.")
    (at / "levels").was(place)
    return ladder


def read_ladder(given: Any, at: At, rows: Sequence[Algorithm], norm: Norm | None) -> list[Level]:
    """The levels in the order given. `at` is the assessor or step."""
    values = listed(given, at / "levels", limits.LADDER)
    if len(values) * len(rows) > limits.CONDITIONS:
        raise at.error(
            f"a sweep may have {limits.CONDITIONS:,} conditions at most. Split it, or use `search`."
        )
    if given is not None and not values:
        raise (at / "levels").error("is empty. Give at least one level.")
    if not values or (len(values) == 1 and values[0] is None):
        for row in rows:
            _refuse_if_needed(row, levels_of(row, norm), at)
        return [None]
    is_list = len(values) > 1
    return [
        read_level(value, at / "levels" / index if is_list else at / "levels", rows, norm)
        for index, value in enumerate(values)
    ]


def read_level(value: Any, at: At, rows: Sequence[Algorithm], norm: Norm | None) -> Level:
    """One level that every one of these algorithms can take."""
    for row in rows:
        if (levels := levels_of(row, norm)) is None:
            raise at.error(f"{row.name} has no levels. Leave them out, or give it an assessor of its own.")
        if levels.choices:
            value = _choice(value, at, row, levels)
        elif levels.free or (catalog.is_own(row) and not row.attack):
            value = free_level(value, at)
        else:
            with at.blamed():
                value = number(value) + 0.0  # no negative zero
            _check_range(value, at, row, levels, (norm or row.attack.norm) if row.attack else None)
    return value


def free_level(value: Any, at: At) -> Level:
    """A number where it reads as one, else a word."""
    if isinstance(value, str) and (not is_arithmetic(value) or names_level(value)):
        return value
    with at.blamed():
        return number(int(value) if isinstance(value, bool) else value)


def mildest_first(ladder: list[Level], at: At, rows: Sequence[Algorithm], norm: Norm | None) -> list[int]:
    """The positions of the distinct levels, by harshness where there is such an order."""
    distinct = [ladder.index(level) for level in dict.fromkeys(ladder)]
    orders = {
        row.name: [index for _, index in sorted((levels.harshness(ladder[i]), i) for i in distinct)]
        for row in rows
        if (levels := levels_of(row, norm)) and levels.ordered
    }
    first = next(iter(orders.values()), distinct)
    for name, order in orders.items():
        if order != first:
            pair = f"{next(iter(orders))} and {name}"
            raise (at / "levels").error(f"{pair} differ on which level is harsher. Use two assessors.")
    return first


def _refuse_if_needed(row: Algorithm, levels: Levels | None, at: At) -> None:
    if levels is None or levels.optional:
        return
    proposal = ", ".join(map(as_written, levels.default or levels.choices)) or "…"
    raise at.error(f"{row.name} needs levels ({levels.meaning}). Add `{ladder_key(row)}: [{proposal}]`.")


def _choice(value: Any, at: At, row: Algorithm, levels: Levels) -> str:
    word = as_written(value) if type(value) in (int, float) and abs(value) < 1e15 else str(value)
    for choice in levels.choices:
        if fold(choice) == fold(word):
            return choice
    raise at.error(f"{row.name} has no level {shown(value)}.{suggest(word, levels.choices)}")


def _check_range(level: float, at: At, row: Algorithm, levels: Levels, norm: Norm | None) -> None:
    if norm == "Linf" and level > 1:
        raise at.error(
            f"an Linf eps of {level:g} is above the input range, 0 to 1. Did you mean {level:g}/255?"
        )
    if not levels.low <= level <= levels.high:
        bounds = [f"at least {levels.low:g}"] * (levels.low > -1e308)
        bounds += [f"at most {levels.high:g}"] * (levels.high < 1e308)
        raise at.error(f"a level of {row.name} is {' and '.join(bounds)}, not {level:g} ({levels.meaning}).")
    if levels.whole and not level.is_integer():
        raise at.error(f"a level of {row.name} is a whole number, not {level:g} ({levels.meaning}).")
