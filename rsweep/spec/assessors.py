"""An assessor in its short or long form, brought into the typed one."""

from collections.abc import Sequence
from typing import Any, get_args

from rsweep import catalog
from rsweep.catalog import Algorithm, Kind, Level, Norm
from rsweep.errors import suggest
from rsweep.spec import inputs, limits, long_form, paths
from rsweep.spec.arithmetic import settings_at
from rsweep.spec.ladders import LADDER_KEYS, mildest_first, read_ladder, take_ladder
from rsweep.spec.places import At, shown
from rsweep.spec.shapes import fold, is_section, listed, mapping, rename, section
from rsweep.spec.types import RESERVED, Assessor, Step

ASSESSOR_KEYS = (*Assessor.model_fields, *LADDER_KEYS, "_target_", "raitap", "algorithms", "visualizers")


def read_assessors(value: Any, at: At, models: int) -> dict[str, dict[str, Any]]:
    """`robustness`. An assessor that is set to null is left out."""
    if "algorithm" in (given := mapping(value, at)) and not is_section(given["algorithm"]):
        raise (at / "algorithm").error("put it under a name: `robustness: {my_name: {algorithm: …}}`.")
    found, conditions = {}, 0
    for name, assessor in given.items():
        if assessor is None and (at / name).override:
            continue
        if fold(name) in RESERVED or not name.strip():
            raise (at / name).error("this name is kept for rsweep's own rows. Choose another.")
        found[name] = _assessor(assessor, at / name)
        conditions += models * len(found[name]["algorithm"]) * len(found[name]["levels"])
        if conditions > limits.CONDITIONS:
            most = f"{limits.CONDITIONS:,} conditions (models × algorithms × levels)"
            raise (at / name).error(f"a sweep may have {most} at most. Split it, or use `search`.")
    return found


def catalog_spelling(name: str) -> str:
    """`Torchattacks.pgd` is `torchattacks.PGD`. A name that is not in the catalog stays as it is."""
    if name in catalog.algorithms() or ":" in name:
        return name
    word = fold(name).replace("ized", "ised").replace("ization", "isation")
    return next((known for known in catalog.algorithms() if known.lower() == word), name)


def _assessor(value: Any, at: At) -> dict[str, Any]:
    found = section(value if is_section(value) else {"algorithm": value}, at, ASSESSOR_KEYS)
    for old, new in (("raitap", "runtime"), ("algorithms", "algorithm"), ("visualizers", "visualisers")):
        rename(found, at, old, new)
    for part in ("constructor", "call"):
        found[part] = long_form.arguments(found.get(part), at / part)
    norm = _norm(found["norm"], at / "norm") if "norm" in found else None
    rows = _algorithms(found, at, norm)
    norm = _norm_in_use(found, at, rows, norm)
    long_form.move_target(found, at)
    _check_options(found, at, rows, norm)
    ladder = read_ladder(take_ladder(found, at, rows), at, rows, norm)
    order = mildest_first(ladder, at, rows, norm)
    found |= {"algorithm": [row.name for row in rows], "levels": [ladder[i] for i in order], "norm": norm}
    _check_settings(found, at, found["levels"])
    steps = enumerate(listed(found.get("then"), at / "then", limits.NESTING))
    found["then"] = [_step(step, at / "then" / index, len(ladder), order) for index, step in steps]
    found["runtime"] = long_form.runtime(found.get("runtime"), at / "runtime")
    if "data" in found:
        found["data"] = _stored_data(found["data"], at, found["levels"])
    if "visualisers" in found:
        found["visualisers"] = [
            long_form.visualiser(item, at / "visualisers" / index, rows[0].kind.is_attack)
            for index, item in enumerate(listed(found["visualisers"], at / "visualisers", limits.QUESTIONS))
        ]
    return found


def _algorithms(found: dict[str, Any], at: At, norm: Norm | None) -> list[Algorithm]:
    library = long_form.library(found.pop("_target_"), at / "_target_") if "_target_" in found else None
    names = listed(found.get("algorithm"), at / "algorithm", limits.LADDER)
    if not names:
        raise at.error(f"needs an `algorithm`. `rsweep list{f' {library}' if library else ''}` shows them.")
    # RAITAP's `defaults` give an assessor that is named after a library its target.
    if library is None and at.key[-1] in long_form.LIBRARIES.values() and "." not in str(names[0]):
        library = str(at.key[-1])
    places = [at / "algorithm" / i for i in range(len(names))] if len(names) > 1 else [at / "algorithm"]
    rows = [_algorithm(name, place, library, norm) for name, place in zip(names, places, strict=True)]
    for row, place in zip(rows, places, strict=True):
        if row.kind is not rows[0].kind and not (row.kind.is_attack and rows[0].kind.is_attack):
            kinds = f"{rows[0].name} ({rows[0].kind}) and {row.name} ({row.kind})"
            raise place.error(f"{kinds} cannot share a ladder. Use two assessors.")
    return list({row.name: row for row in rows}.values())


def _algorithm(name: Any, at: At, library: str | None, norm: Norm | None) -> Algorithm:
    if not isinstance(name, str):
        raise at.error(f"needs an algorithm's name or file.py:function, not {shown(name)}.")
    name = paths.code(name, at)
    if library:
        name = name if name.lower().startswith(f"{library}.") else f"{library}.{name}"
    name = catalog_spelling(name)
    if library and name not in catalog.algorithms():
        bare = name.partition(".")[2]
        members = [
            row.name.partition(".")[2] for row in catalog.algorithms().values() if row.family == library
        ]
        advice = suggest(bare, members) or f" `rsweep list {library}` shows its algorithms."
        raise at.error(f"{library} has no {shown(bare)}.{advice}")
    with at.blamed():
        row = catalog.find(name, norm)
    if row.unavailable:
        raise at.error(f"{row.name} cannot run: {row.unavailable.rstrip('.')}.")
    return row


def _norm(value: Any, at: At) -> Norm:
    word = str(value).strip().lower().replace("_", "").replace("∞", "inf")
    norms: tuple[Norm, ...] = get_args(Norm)
    for norm in norms:
        if word in (norm.lower(), norm.lower()[1:]):
            return norm
    raise at.error(f"no norm {shown(value)}. Choose from: {', '.join(norms)}.")


def _norm_in_use(found: dict[str, Any], at: At, rows: Sequence[Algorithm], norm: Norm | None) -> Norm | None:
    """`constructor: {norm: L2}` changes what eps means, so it must also be the norm that is checked."""
    if not all(row.attack and not catalog.is_own(row) for row in rows):
        return norm
    constructor = found["constructor"]
    for key in ("norm", "distance", "constraint"):  # the last two are foolbox's
        if constructor.get(key) is None:
            continue
        word = (
            str(constructor[key])
            .removesuffix(" distance")
            .removeprefix("foolbox.")
            .removeprefix("distances.")
        )
        inner = _norm(word, at / "constructor" / key)
        if norm not in (None, inner):
            raise (at / "constructor" / key).error(
                f"is {inner}, but the assessor's norm is {norm}. Keep one."
            )
        norm = constructor[key] = inner  # the libraries take any other spelling for another norm
    return norm


def _check_options(found: dict[str, Any], at: At, rows: Sequence[Algorithm], norm: Norm | None) -> None:
    first = rows[0]
    is_transform = first.kind is Kind.TRANSFORM
    rules = {
        "target": (first.kind.is_attack, "attacks"),
        "norm": (first.kind.is_attack, "attacks"),
        "worst_case_only": (first.kind.is_attack, "attacks"),
        "backend": (all(row.family == "imagecorruptions" for row in rows), "imagecorruptions.*"),
        "repeats": (is_transform, "transforms; an attack has its own restarts"),
        "then": (is_transform, "transforms"),
        "data": (first.kind is Kind.SHIFT, "`algorithm: stored`"),
    }
    for name, (fits, purpose) in rules.items():
        default = Assessor.model_fields[name].default
        value = found.get(name, default)
        if not fits and not (type(value) is type(default) and value == default):
            raise (at / name).error(f"does not fit {first.name} ({first.kind}). It is for {purpose}.")
    if first.kind is Kind.SHIFT and "data" not in found:
        raise at.error("`algorithm: stored` needs `data`, the shifted copy: `data: {source: night/}`.")
    targeted = "target" in found or bool(found["call"].keys() & {"target_labels", "target_classes"})
    for row in rows:
        if row.attack and not catalog.is_own(row):
            if targeted and row.attack.targeting == "untargeted":
                raise (at / "target").error(
                    f"{row.name} takes no target. Remove it, or choose another attack."
                )
            if not targeted and row.attack.targeting == "targeted":
                raise at.error(f"{row.name} needs a target. Add `target: random`, or a class.")
    shares_a_row = fold(found.get("worst_case_only")) in ("true", "yes", "on", "1")
    if shares_a_row and len({norm or row.attack.norm for row in rows if row.attack}) > 1:
        raise (at / "worst_case_only").error("these attacks differ in norm. Use one assessor for each norm.")


def _check_settings(found: dict[str, Any], at: At, ladder: list[Level]) -> None:
    """Faulty arithmetic is found now, not in a worker. A ladder is tried at its ends."""
    for part in ("constructor", "call"):
        for name, value in found.get(part, {}).items():
            with (at / part / name).blamed():
                for level in dict.fromkeys([ladder[0], ladder[-1]]):
                    settings_at({name: value}, level)


def _step(value: Any, at: At, given_levels: int, order: list[int]) -> dict[str, Any]:
    found = section(
        value if is_section(value) else {"algorithm": value}, at, (*Step.model_fields, *LADDER_KEYS)
    )
    row = _algorithm(found.get("algorithm"), at / "algorithm", None, None)
    if row.kind is not Kind.TRANSFORM:
        raise (at / "algorithm").error(f"only transforms can be chained, not {row.name} ({row.kind}).")
    found["constructor"] = long_form.arguments(found.get("constructor"), at / "constructor")
    ladder = read_ladder(take_ladder(found, at, [row]), at, [row], None)
    if len(ladder) > 1:
        if len(ladder) != given_levels or len(order) != given_levels:
            raise (at / "levels").error(
                f"give one level, or one for each of the {len(order)} distinct above."
            )
        ladder = [ladder[index] for index in order]
    _check_settings(found, at, ladder)
    return found | {"algorithm": row.name, "levels": ladder}


def _stored_data(value: Any, at: At, ladder: list[Level]) -> dict[str, Any]:
    data = inputs.read_data(value, at / "data")
    has_level = isinstance(data["source"], str) and "{level}" in data["source"]
    if has_level and ladder == [None]:
        raise (at / "data" / "source").error("holds {level}, so the assessor needs `level: […]`.")
    return data
