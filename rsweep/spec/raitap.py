"""The keys of a whole RAITAP file, turned into ours."""

import logging
from typing import Any
from urllib.parse import urlsplit

from rsweep.spec.places import At, shown
from rsweep.spec.shapes import fold, mapping, rename

OTHER_SECTIONS = ("defaults", "transparency", "reporting", "hydra")
TOP_KEYS = ("experiment_name", "hardware", *OTHER_SECTIONS)
MODEL_KEYS = ("arch", "num_classes", "pretrained")
DATA_KEYS = (
    "name",
    "description",
    "forward_batch_size",
    "input_metadata",
    "preprocessing",
    "model_input_transformation",
)
TRACKING_KEYS = (
    "_target_",
    "backend_store_uri",
    "output_forwarding_url",
    "default_artifact_root",
    "open_when_done",
)

_EQUIVALENTS = {
    "preprocessing": "Set model.input_size, model.resize and model.interpolation instead",
    "model_input_transformation": "Set model.mean and model.std instead",
}


def drop_other_sections(spec: dict[str, Any], at: At) -> None:
    names = [name for name in OTHER_SECTIONS if name in spec]
    metrics = spec.get("metrics")
    if isinstance(metrics, dict) and "source" not in metrics and not (at / "metrics").override:
        names.append("metrics")
    for name in names:
        del spec[name]
    if names:
        message = f"left out, as they are not about robustness: {', '.join(names)}."
        logging.getLogger("rsweep").warning("%s", at.error(f"these sections are {message}"))


def convert_top(spec: dict[str, Any], at: At) -> None:
    """After `resources` and `tracking` have been read."""
    if (experiment := spec.pop("experiment_name", None)) is not None:
        spec.setdefault("name", experiment)
        if spec["tracking"] is not None:
            spec["tracking"].setdefault("experiment", experiment)
    if (hardware := spec.pop("hardware", None)) is not None:
        gpus = {"cpu": 0, "gpu": 1, "cuda": 1}.get(fold(hardware))
        if gpus is None:
            raise (at / "hardware").error(f"needs cpu or gpu, not {shown(hardware)}.")
        if "gpus_per_task" not in spec["resources"] or (at / "hardware").override:
            spec["resources"]["gpus_per_task"] = gpus
            (at / "resources" / "gpus_per_task").was(at / "hardware")


def share_input_metadata(spec: dict[str, Any], at: At) -> None:
    """`data.input_metadata` describes the loaded tensors, not the file, so it goes to each assessor."""
    if (metadata := spec["data"].pop("input_metadata", None)) is not None:
        metadata = mapping(metadata, at / "data" / "input_metadata")
        for assessor in spec["robustness"].values():
            assessor["runtime"].setdefault("input_metadata", metadata)


def convert_model(model: dict[str, Any], at: At) -> None:
    arch, classes, pretrained = (model.pop(name, None) for name in MODEL_KEYS)
    if pretrained is not None and not isinstance(pretrained, bool):
        if fold(pretrained) not in ("yes", "no"):
            raise (at / "pretrained").error(f"needs true or false, not {shown(pretrained)}.")
        pretrained = fold(pretrained) == "yes"
    if classes is not None and (type(classes) is not int or classes < 1):
        raise (at / "num_classes").error(f"needs a whole number of at least 1, not {shown(classes)}.")
    if arch is not None:
        if "source" in model and fold(model["source"]) != fold(arch):
            rename(model, at, "source", "weights")
            pretrained = False  # the state dict replaces every weight, so none is downloaded
        model["source"] = arch if ":" in str(arch) else f"torchvision:{fold(arch)}"
        (at / "source").was(at / "arch")
    source = model.get("source")
    # A whole model in a file already has its classes and weights.
    if isinstance(source, str) and (source.startswith("torchvision:") or source.isidentifier()):
        args = {"weights": None} if pretrained is False else {}
        model["args"] = (
            args | ({"num_classes": classes} if classes else {}) | mapping(model.get("args"), at / "args")
        )
    elif isinstance(source, str) and ":" in source.rpartition("/")[2] and (classes or pretrained is False):
        name = "num_classes" if classes else "pretrained"
        raise (at / name).error("is for torchvision models. Give this model's own arguments under `args`.")


def convert_data(data: dict[str, Any], at: At) -> None:
    for name in ("name", "description"):
        data.pop(name, None)
    rename(data, at, "forward_batch_size", "batch_size")
    for name, advice in _EQUIVALENTS.items():
        if fold(data.pop(name, "model_bundled")) != "model_bundled":
            raise (at / name).error(
                f"may be null or model-bundled; a Python file is not run here. {advice}, or put the step "
                "into a model of your own (`model.source: file.py:name`)."
            )


def convert_tracking(tracking: dict[str, Any], at: At) -> None:
    target = tracking.pop("_target_", "MLFlowTracker")
    if str(target).rpartition(".")[2].lower() != "mlflowtracker":
        raise (at / "_target_").error(f"no tracker {shown(target)}. rsweep has MLFlowTracker.")
    tracking.pop("open_when_done", None)
    rename(tracking, at, "default_artifact_root", "artifact_root")
    server = tracking.get("output_forwarding_url")
    if server is not None and "backend_store_uri" in tracking:
        # RAITAP starts a local server on that store. Writing to the store itself needs none.
        del tracking["output_forwarding_url" if _is_local(server) else "backend_store_uri"]
    for name in ("output_forwarding_url", "backend_store_uri"):
        rename(tracking, at, name, "uri")


def _is_local(url: object) -> bool:
    try:
        return urlsplit(str(url)).hostname in ("localhost", "127.0.0.1", "::1")
    except ValueError:
        return False
