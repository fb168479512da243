"""The `model`, `models` and `data` sections, in our keys or RAITAP's."""

import re
from pathlib import PurePosixPath
from typing import Any

from rsweep.spec import limits, paths, raitap
from rsweep.spec.places import At
from rsweep.spec.shapes import listed, mapping, sourced
from rsweep.spec.types import DataSpec, LabelsSpec, ModelSpec

_NAMELESS = ("model", "weights", "best", "last", "checkpoint", "pytorch_model", "state_dict", "build", "load")


def read_models(spec: dict[str, Any], at: At) -> dict[str, dict[str, Any]]:
    """Takes `model` or `models` out of a spec."""
    one, several = spec.pop("model", None), spec.pop("models", None)
    if one is not None and several is not None:
        if (at / "model").override == (at / "models").override or (
            (at / "model").override and isinstance(one, dict) and "source" not in one
        ):
            raise (at / "model").error("give `model` or `models`, not both. Override one as models.NAME.KEY.")
        one, several = (one, None) if (at / "model").override > (at / "models").override else (None, several)
    if one is not None:
        model = _model(one, at / "model")
        name = short_name(model)
        (at / "models").was(at / "model")
        _move_spellings(at, name)
        return {name: model}
    given = {name: model for name, model in mapping(several, at / "models").items() if model is not None}
    if not given:
        raise at.error("needs a `model`, such as `model: {source: timm:resnet18.a1_in1k}`.")
    if isinstance(given.get("source"), str):
        raise (at / "models").error("holds models by name. For a single one, write `model`.")
    return {name: _model(model, at / "models" / name) for name, model in given.items()}


def read_data(value: Any, at: At) -> dict[str, Any]:
    data = sourced(value, at, (*DataSpec.model_fields, *raitap.DATA_KEYS))
    raitap.convert_data(data, at)
    data["source"] = paths.path(_source(data, at), at / "source")
    if "labels" in data:
        labels = data["labels"] = sourced(data["labels"], at / "labels", LabelsSpec.model_fields)
        source = labels.get("source")
        if not labels.keys() - {"id_strategy"}:  # RAITAP's way to say that there is no table
            del data["labels"]
        elif isinstance(source, str) and source.strip().lower() == "directory":
            labels["source"] = "directory"
        else:
            labels["source"] = paths.path(_source(labels, at / "labels"), at / "labels" / "source")
    return data


def short_name(model: dict[str, Any]) -> str:
    """What a single model is called in results: `resnet18.a1_in1k`, `cifar10_resnet20`."""
    source = model["source"]
    if not isinstance(source, str):
        name = str(getattr(source, "__name__", type(source).__name__))
    elif ":" in (name := source.partition("?")[0].rpartition("/")[2]) or source.startswith(("hf:", "timm:")):
        name = name.rpartition(":")[2]
    else:
        name = PurePosixPath(name).stem
    if isinstance(weights := model.get("weights"), str):
        stem = PurePosixPath(weights.partition("?")[0]).stem
        name = name if stem.lower() in _NAMELESS else stem
    return re.sub(r"[^\w.-]+", "_", name).strip("_.")[:64] or "model"


def _model(value: Any, at: At) -> dict[str, Any]:
    model = sourced(value, at, (*ModelSpec.model_fields, *raitap.MODEL_KEYS))
    raitap.convert_model(model, at)
    model["source"] = paths.model_source(_source(model, at), at / "source")
    if "weights" in model:
        model["weights"] = paths.path(model["weights"], at / "weights")
    for name in ("mean", "std", "class_names", "trained_with"):
        if name in model:
            model[name] = listed(model[name], at / name, limits.LADDER if name == "trained_with" else 2**62)
    if "trained_with" in model:
        model["trained_with"] = [paths.code(name, at / "trained_with") for name in model["trained_with"]]
    return model


def _source(found: dict[str, Any], at: At) -> Any:
    if "source" not in found:
        raise at.error("needs a `source`.")
    return found["source"]


def _move_spellings(at: At, name: str) -> None:
    """What was noted under `model` now stands under `models.NAME`."""
    spellings = at.places.spellings
    spellings |= {("models", name, *key[1:]): old for key, old in spellings.items() if key[0] == "model"}
    (at / "models" / name).was(at / "model")
