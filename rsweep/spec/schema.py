"""The JSON Schema of a spec file: the typed spec's, widened to every form that a file may take."""

import json
from typing import Any

from rsweep.spec import raitap
from rsweep.spec.descriptions import DESCRIPTIONS
from rsweep.spec.ladders import LADDER_KEYS
from rsweep.spec.long_form import LIBRARIES, VISUALISERS
from rsweep.spec.questions import LIMITS
from rsweep.spec.types import Spec

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_NULL: Schema = {"type": "null"}
_MAPPING: Schema = {"type": "object"}
_COUNT: Schema = {"type": "integer", "minimum": 1}
_ARITHMETIC: Schema = {"type": "string", "pattern": r"^[-+*/(). 0-9eE]+%?$"}
_LEVEL: Schema = {"type": ["number", "string", "boolean", "null"]}
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


def as_text(schema: Schema, indent: str = "") -> str:
    """One line for each key of the spec, so that a change is easy to review."""
    lines = []
    for name, value in schema.items():
        opens = isinstance(value, dict) and (name in ("properties", "$defs") or "properties" in value)
        lines.append(f'{indent}  "{name}": {as_text(value, indent + "  ") if opens else json.dumps(value)}')
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def json_schema() -> Schema:
    """For editors. It knows keys and types; names in the catalog and rules across keys are left to `load`."""
    root = _tidy(Spec.model_json_schema())
    sections = root.pop("$defs")
    for name, section in [("Spec", root), *sections.items()]:
        keys = section["properties"]
        keys |= _written_forms(name)
        for key, rule in keys.items():
            keys[key] = _nullable(rule) | {"description": DESCRIPTIONS[name][key]}
    root |= {"required": ["data"], "anyOf": _any_key("model", "models"), "patternProperties": {"^x-": {}}}
    for name, needed in {
        "ModelSpec": ("source", "arch"),
        "Assessor": ("algorithm", "algorithms"),
        "Visualiser": ("_target_", "target"),
    }.items():
        del sections[name]["required"]
        sections[name]["anyOf"] = _any_key(*needed)
    del sections["LabelsSpec"]["required"]  # RAITAP writes the section with nothing in it
    sections["Requirement"]["anyOf"] = _any_key(*LIMITS)
    sections["Visualiser"]["allOf"] = [_visualiser_options(name) for name in VISUALISERS]
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "rsweep spec"}
    return head | root | {"$defs": sections}


def _written_forms(name: str) -> Schema:
    """The keys of a section that a file writes otherwise than the typed spec holds them."""
    ladders = dict.fromkeys(LADDER_KEYS, _one_or_list(_LEVEL))
    number = _either({"type": "number"}, _ARITHMETIC)
    word = {"type": ["string", "integer"]}
    bundled = {"enum": ["model-bundled", None]}
    forms: dict[str, Schema] = {
        "Spec": {
            "model": _or_text("ModelSpec"),
            "models": _MAPPING | {"additionalProperties": _or_text("ModelSpec")},
            "data": _or_text("DataSpec"),
            "robustness": _MAPPING | {"additionalProperties": _either(_ref("Assessor"), _one_or_list(_TEXT))},
            "slices": _one_or_list(_either(_one_or_list(word), _MAPPING | {"additionalProperties": _TEXT})),
            "metrics": _either(_one_or_list(_or_text("OwnMetric")), _MAPPING),
            "requirements": _one_or_list(_ref("Requirement")),
            "ci": _either(_or_text("Interval"), {"type": "number"}),
            "mce_baseline": _or_text("Baseline"),
            "tracking": _either(_or_text("Tracking"), {"type": "boolean"}),
            "experiment_name": _TEXT,
            "hardware": {"enum": ["cpu", "gpu"]},
            **{section: {} for section in raitap.OTHER_SECTIONS},
        },
        "ModelSpec": {
            **dict.fromkeys(("source", "arch"), _TEXT),
            **dict.fromkeys(("mean", "std"), _one_or_list(number)),
            "input_size": _either(_COUNT, _TEXT, {"type": "array", "items": _COUNT, "maxItems": 2}),
            "class_names": {"type": "array", "items": {"type": ["string", "number", "boolean"]}},
            "trained_with": _one_or_list(_TEXT),
            "num_classes": _COUNT,
            "pretrained": {"type": "boolean"},
        },
        "DataSpec": {
            **dict.fromkeys(("source", "name", "description"), _TEXT),
            **dict.fromkeys(("preprocessing", "model_input_transformation"), bundled),
            "labels": _or_text("LabelsSpec"),
            "forward_batch_size": _COUNT,
            "input_metadata": _MAPPING,
        },
        "LabelsSpec": {"source": _TEXT},
        "Assessor": {
            **ladders,
            **dict.fromkeys(("algorithm", "algorithms"), _one_or_list(_TEXT)),
            **dict.fromkeys(("runtime", "raitap"), _ref("Runtime")),
            **dict.fromkeys(("visualisers", "visualizers"), _one_or_list(_or_text("Visualiser"))),
            "_target_": _TEXT | {"pattern": rf"(^|\.)({'|'.join(LIBRARIES)})$", "examples": list(LIBRARIES)},
            "then": _one_or_list(_or_text("Step")),
            "data": _or_text("DataSpec"),
        },
        "Step": ladders,
        "Runtime": {"sample_names": {"type": "array", "items": word}},
        "Visualiser": {"_target_": _TEXT | {"examples": list(VISUALISERS)}},
        "OwnMetric": {"source": _TEXT},
        "Requirement": dict.fromkeys(("level", "eps", "severity"), _LEVEL),
        "Tracking": dict.fromkeys(raitap.TRACKING_KEYS, _TEXT) | {"open_when_done": {"type": "boolean"}},
    }
    return dict(forms.get(name, {}))


def _visualiser_options(name: str) -> Schema:
    options = {
        part: {
            "properties": {k: _nullable(dict(rule)) for k, rule in getattr(VISUALISERS[name], part).items()}
        }
        | {"additionalProperties": False}
        for part in ("constructor", "call")
    }
    named = {"properties": {"_target_": {"pattern": rf"(^|\.){name}$"}}, "required": ["_target_"]}
    return {"if": named, "then": {"properties": options}}


def _tidy(schema: Any, is_rule: bool = True) -> Any:
    """Without pydantic's titles and its own words for bounds; a number may also be arithmetic."""
    if isinstance(schema, list):
        return [_tidy(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if not is_rule:
        return {name: _tidy(rule) for name, rule in schema.items()}
    tidy = {
        _BOUNDS.get(word, word): value
        if word == "default"
        else _tidy(value, word not in ("properties", "$defs"))
        for word, value in schema.items()
        if word != "title" and not (word == "default" and value is None)
    }
    if tidy.get("type") == "number":
        tidy |= {"type": ["number", "string"], "pattern": _ARITHMETIC["pattern"]}
    return tidy


def _nullable(rule: Schema) -> Schema:
    """A key without a value counts as not given."""
    default = {"default": rule["default"]} if "default" in rule else {}
    rule = {word: value for word, value in rule.items() if word != "default"}
    if not rule or _NULL in rule.get("anyOf", ()):
        return rule | default
    return _either(rule, _NULL) | default


def _either(*rules: Schema) -> Schema:
    return {
        "anyOf": [one for rule in rules for one in (rule["anyOf"] if list(rule) == ["anyOf"] else [rule])]
    }


def _one_or_list(rule: Schema) -> Schema:
    return _either(rule, {"type": "array", "items": rule})


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _or_text(name: str) -> Schema:
    return _either(_ref(name), _TEXT)


def _any_key(*names: str) -> list[Schema]:
    return [{"required": [name]} for name in names]
