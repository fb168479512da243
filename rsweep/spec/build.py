"""From a spec as it was written to the typed one, checked as a whole."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from rsweep import catalog
from rsweep.errors import suggest
from rsweep.spec import paths, raitap
from rsweep.spec.assessors import catalog_spelling, read_assessors
from rsweep.spec.inputs import read_data, read_models
from rsweep.spec.ladders import read_level
from rsweep.spec.places import At, Key, Places, shown
from rsweep.spec.questions import check_questions, not_on_ladder, read_questions
from rsweep.spec.shapes import fold, is_section, mapping, section
from rsweep.spec.types import Requirement, Resources, Spec, Tracking

Typed = TypeVar("Typed")

SPEC_KEYS = (*Spec.model_fields, "model", *raitap.TOP_KEYS)


@dataclass(frozen=True)
class Written:
    """A spec before it is typed."""

    tree: Any
    places: Places


def build(written: Written, make: Callable[[dict[str, Any]], Spec]) -> Spec:
    at = At(written.places)
    # As in other YAML formats, a key that starts with x- is a place for anchors.
    given = {name: value for name, value in mapping(written.tree, at).items() if not name.startswith("x-")}
    tree = section(given, at, SPEC_KEYS, keep_null=("tracking",))
    raitap.drop_other_sections(tree, at)
    tree["models"] = read_models(tree, at)
    if "data" not in tree:
        raise at.error("needs `data`, such as `data: {source: test.npz}`.")
    tree["data"] = read_data(tree["data"], at / "data")
    tree["robustness"] = read_assessors(tree.get("robustness"), at / "robustness", len(tree["models"]))
    tree["resources"] = section(tree.get("resources"), at / "resources", Resources.model_fields)
    tree["tracking"] = _tracking(tree.get("tracking", {}), at / "tracking")
    raitap.convert_top(tree, at)
    raitap.share_input_metadata(tree, at)
    read_questions(tree, at, tree["robustness"])
    _name_augmentations(tree["models"], at / "models")
    spec = typed(tree, at, make)
    spec._places = written.places
    check_questions(spec, at, spec.models, spec.task)
    for index, requirement in enumerate(spec.requirements):
        _check_level(requirement, at / "requirements" / index, spec)
    _check_inputs(spec, at)
    return spec


def typed(tree: dict[str, Any], at: At, make: Callable[[dict[str, Any]], Typed]) -> Typed:
    """Runs pydantic, and gives its first complaint in our words."""
    try:
        return make(tree)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    located = [(problem, *_locate(tree, problem["loc"])) for problem in problems]
    # Each member of a union complains. The one that got furthest is the form that was meant.
    first = located[0][1]
    problem, key, value = max(
        (one for one in located if one[1][: len(first)] == first), key=lambda one: len(one[0]["loc"])
    )
    at = At(at.places, key)
    if problem["type"] == "missing" and isinstance(value, dict):
        raise at.error(f"needs `{problem['loc'][-1]}`.")
    if problem["type"] == "value_error":
        raise at.error(str(problem["ctx"]["error"]))
    wanted = dict.fromkeys(_wanted(other["msg"]) for other, its_key, _ in located if its_key == key)
    raise at.error(f"needs {' or '.join(wanted)}, not {shown(value)}.")


def _locate(node: Any, location: Key) -> tuple[Key, Any]:
    """The key and value at one of pydantic's locations, which also name the members of unions."""
    key: Key = ()
    for part in location:
        parts = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        if part in parts:
            node, key = node[part], (*key, part)
    return key, node


def _wanted(message: str) -> str:
    wanted = message.partition("should be ")[2].partition(", unable")[0].partition(", got")[0] or message
    for jargon, plain in (
        ("a valid integer", "a whole number"),
        ("a valid boolean", "true or false"),
        ("a valid string", "text"),
        ("a valid dictionary", "`key: value` pairs"),
        ("a valid tuple", "a list"),
        ("a valid ", "a "),
        ("greater than or equal to", "at least"),
        ("less than or equal to", "at most"),
        ("greater than", "more than"),
        ("'", ""),
    ):
        wanted = wanted.replace(jargon, plain)
    return wanted


def _tracking(value: Any, at: At) -> dict[str, Any] | None:
    if not is_section(value):
        if value is None or fold(value) in ("false", "off", "no", "none"):
            return None
        value = {} if fold(value) in ("true", "on", "yes") else {"uri": value}
    found = section(value, at, (*Tracking.model_fields, *raitap.TRACKING_KEYS))
    raitap.convert_tracking(found, at)
    if "uri" in found:
        found["uri"] = paths.tracking_uri(found["uri"], at / "uri")
    if (root := found.get("artifact_root")) is not None and ":/" not in str(root):
        found["artifact_root"] = paths.path(root, at / "artifact_root")
    return found


def _name_augmentations(models: dict[str, dict[str, Any]], at: At) -> None:
    """A misspelt name in `trained_with` would leave a result unmarked."""
    for model_name, model in models.items():
        for index, name in enumerate(model.get("trained_with", ())):
            with (at / model_name / "trained_with" / index).blamed():
                model["trained_with"][index] = catalog.find(catalog_spelling(str(name))).name


def _check_level(requirement: Requirement, at: At, spec: Spec) -> None:
    if requirement.assessor == "worst_case":
        assessors = [one for one in spec.robustness.values() if one.rows()[0].kind.is_attack]
        if not assessors:
            raise (at / "assessor").error("worst_case sums up attacks, and this spec has none.")
    else:
        assessors = [spec.robustness[requirement.assessor]] if requirement.assessor != "clean" else []
    ladder = dict.fromkeys(level for assessor in assessors for level in assessor.levels)
    if requirement.level is None or requirement.level in ladder:
        return
    searching = spec.search if requirement.search is None else requirement.search
    any_eps = all(row.kind is catalog.Kind.MINIMUM for assessor in assessors for row in assessor.rows())
    if not (searching or any_eps) or requirement.assessor == "worst_case":
        advice = "Add it to the assessor, or choose one of them."
        raise (at / "level").error(f"{not_on_ladder(requirement.level, ladder)} {advice}")
    read_level(requirement.level, at / "level", assessors[0].rows(), assessors[0].norm)


def _check_inputs(spec: Spec, at: At) -> None:
    if not isinstance(inputs := spec.data.input, dict):
        return
    for name, assessor in spec.robustness.items():
        if assessor.input is not None and assessor.input not in inputs:
            advice = suggest(assessor.input, inputs)
            raise (at / "robustness" / name / "input").error(
                f"data.input has no {shown(assessor.input)}.{advice}"
            )
