"""The long form of an assessor: `_target_`, `call`, `runtime` and `visualisers`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rsweep.errors import suggest
from rsweep.spec import limits, paths
from rsweep.spec.places import At, shown
from rsweep.spec.shapes import fold, is_section, listed, mapping, rename, section
from rsweep.spec.types import Runtime

LIBRARIES = {
    "TorchattacksAssessor": "torchattacks",
    "FoolboxAssessor": "foolbox",
    "ImageCorruptionsAssessor": "imagecorruptions",
}

_COUNT = {"type": "integer", "minimum": 1}
_SWITCH = {"type": "boolean"}
_TEXT = {"type": "string"}


@dataclass(frozen=True)
class Picture:
    """A built-in visualiser. Each option is given as its JSON Schema."""

    for_attacks: bool
    constructor: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    call: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


VISUALISERS = {
    "ImagePairVisualiser": Picture(
        True,
        {"max_samples": _COUNT, "cmap": _TEXT, "diff_scale": {"type": "number", "exclusiveMinimum": 0}},
        {"show_sample_names": _SWITCH, "include_clean_input": _SWITCH, "include_perturbation_map": _SWITCH},
    ),
    "PerturbationHeatmapVisualiser": Picture(
        True,
        {
            "max_samples": _COUNT,
            "cmap": _TEXT,
            "aggregate_channels": {"enum": ["signed_dominant", "mean", "mean_abs", "max_abs"]},
        },
        {"show_sample_names": _SWITCH},
    ),
    "CorruptionAccuracyVisualiser": Picture(False, {}, {"show_sample_names": _SWITCH}),
}


def library(target: Any, at: At) -> str:
    """The library that a `_target_` picks. It is looked up, never imported."""
    name = str(target).strip().rpartition(".")[2]
    for known, found in LIBRARIES.items():
        if name.lower() in (known.lower(), found):
            return found
    raise at.error(f"no assessor {shown(name)}.{suggest(name, LIBRARIES)}")


def arguments(value: Any, at: At) -> dict[str, Any]:
    """Keyword arguments for a library, with the path of each nested `source` made absolute."""
    return {name: _argument(item, at / name) for name, item in mapping(value, at).items()}


def _argument(value: Any, at: At) -> Any:
    if len(at.key) > limits.NESTING:
        raise At(at.places, at.key[:4]).error(f"a spec may be nested {limits.NESTING} deep at most.")
    if type(value) in (list, tuple):
        return [_argument(item, at / index) for index, item in enumerate(value)]
    if type(value) is not dict:
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if "source" in value and "call" in at.key:
        found = section(value, at, ("source", "n_samples"))
        count = found.get("n_samples", 1)
        if type(count) is not int or count < 1:
            raise (at / "n_samples").error(f"needs a whole number of at least 1, not {shown(count)}.")
        return found | {"source": paths.path(found.get("source", ""), at / "source")}
    return {name: _argument(item, at / name) for name, item in value.items()}


def move_target(assessor: dict[str, Any], at: At) -> None:
    """torchattacks' `target_labels` is our `target`, unless it has to be loaded from a file."""
    call = assessor["call"]
    names = [name for name in ("target_labels", "target_classes") if call.get(name) is not None]
    if len(names) + ("target" in assessor) > 1:
        raise (at / "call" / names[-1]).error("the target is given twice. Keep one.")
    if names and not is_section(call[names[0]]):
        assessor["target"] = call.pop(names[0])
        (at / "target").was(at / "call" / names[0])
    target: Any = assessor.get("target")
    if hasattr(target, "tolist"):
        assessor["target"] = target.tolist()
    elif isinstance(target, str) and fold(target) in ("random", "least_likely"):
        assessor["target"] = fold(target)


def runtime(value: Any, at: At) -> dict[str, Any]:
    found = section(value, at, Runtime.model_fields)
    if "sample_names" in found:
        found["sample_names"] = listed(found["sample_names"], at / "sample_names", 2**62)
    return found


def visualiser(value: Any, at: At, for_attacks: bool) -> dict[str, Any]:
    given = value if is_section(value) else {"_target_": value}
    found = section(given, at, ("_target_", "target", "constructor", "call"))
    rename(found, at, "_target_", "target")
    if not isinstance(target := found.get("target"), str):
        raise at.error(f"needs a `_target_`: {', '.join(VISUALISERS)} or file.py:function.")
    options = {part: arguments(found.get(part), at / part) for part in ("constructor", "call")}
    if ":" in target or target.endswith(".py"):
        return {"target": paths.code(target, at / "target"), **options}
    name = _visualiser_name(target, at / "target")
    picture = VISUALISERS[name]
    if picture.for_attacks != for_attacks:
        fitting = " or ".join(n for n, other in VISUALISERS.items() if other.for_attacks == for_attacks)
        purpose = "attacks" if picture.for_attacks else "sampled perturbations, not attacks"
        raise (at / "target").error(f"{name} is for {purpose}. Use {fitting} here.")
    return {"target": name} | {part: _options(options[part], at, part, picture) for part in options}


def _visualiser_name(target: str, at: At) -> str:
    bare = target.strip().rpartition(".")[2]
    word = fold(bare).replace("_", "").replace("visualizer", "visualiser").removesuffix("visualiser")
    for name in VISUALISERS:
        if name.lower() == f"{word}visualiser":
            return name
    raise at.error(f"no visualiser {shown(bare)}.{suggest(bare, VISUALISERS)}")


def _options(given: dict[str, Any], at: At, part: str, picture: Picture) -> dict[str, Any]:
    other = "call" if part == "constructor" else "constructor"
    for name in given.keys() & getattr(picture, other).keys():
        raise (at / part / name).error(f"this option belongs under `{other}`.")
    rules = getattr(picture, part)
    found = section(given, at / part, rules)
    for name, value in found.items():
        if wanted := _unmet(value, rules[name]):
            raise (at / part / name).error(f"needs {wanted}, not {shown(value)}.")
    return found


def _unmet(value: Any, rule: Mapping[str, Any]) -> str | None:
    if "enum" in rule:
        return None if isinstance(value, str) and value in rule["enum"] else " or ".join(rule["enum"])
    is_positive = isinstance(value, int | float) and not isinstance(value, bool) and value > 0
    met, wanted = {
        "integer": (is_positive and isinstance(value, int), "a whole number of at least 1"),
        "number": (is_positive, "a number above 0"),
        "boolean": (isinstance(value, bool), "true or false"),
        "string": (isinstance(value, str), "a name"),
    }[rule["type"]]
    return None if met else wanted
