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
from rsweep.spec.places import At, Places, shown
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
    # A location also names the members of a union, which are not keys.
    node: Any = tree
    for part in problems[0]["loc"]:
        is_below = (
            part in node if isinstance(node, dict) else isinstance(node, list) and isinstance(part, int)
        )
        if is_below and (isinstance(node, dict) or part < len(node)):
            node, at = node[part], at / part
    if problems[0]["type"] == "missing" and isinstance(node, dict):
        raise at.error(f"needs `{problems[0]['loc'][-1]}`.")
    if problems[0]["type"] == "value_error":
        raise at.error(str(problems[0]["ctx"]["error"]))
    alike = [problem for problem in problems if problem["loc"][: len(at.key)] == at.key]
    wanted = " or ".join(dict.fromkeys(_wanted(problem["msg"]) for problem in alike))
    raise at.error(f"needs {wanted}, not {shown(node)}.")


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
    if isinstance(root := found.get("artifact_root"), str) and ":/" not in root:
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
    if not searching or requirement.assessor == "worst_case":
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
