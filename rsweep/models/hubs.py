"""Image classifiers from timm, torchvision and Hugging Face, each with its own preprocessing."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from rsweep.data import Classes, Framing, imagenet_classes
from rsweep.errors import ModelError, import_extra, suggest
from rsweep.models.built import Built
from rsweep.spec.types import ModelSpec

_PILLOW_FILTERS: dict[int, Any] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


def timm_model(name: str, spec: ModelSpec) -> Built:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import timm

    if ":" not in name and not timm.is_model(name):
        raise ModelError(f'timm has no model "{name}".{suggest(name.partition(".")[0], timm.list_models())}')
    net = timm.create_model(name, **{"pretrained": spec.weights is None, **spec.args})
    config = timm.data.resolve_data_config({}, model=net)
    channels, height, width = config["input_size"]
    scaled = (int(height / config["crop_pct"]), int(width / config["crop_pct"]))
    resize = scaled if config["crop_mode"] == "squash" or height != width else scaled[0]
    framing = Framing((height, width), resize, config["interpolation"], channels)
    classes = _classes(net.pretrained_cfg.get("label_names"), net.num_classes)
    return Built(net, framing, config["mean"], config["std"], classes, identity=[name, version("timm")])


def torchvision_model(name: str, spec: ModelSpec) -> Built:
    from torchvision import models

    if name.lower() not in (known := models.list_models(module=models)):
        raise ModelError(f'torchvision has no classifier "{name}".{suggest(name, known)}')
    args = {"weights": None if spec.weights else "DEFAULT", **spec.args}
    net = models.get_model(name, **args)
    weights = models.get_model_weights(name)[args["weights"] or "DEFAULT"]
    steps = weights.transforms()
    crop = steps.crop_size[0]
    framing = Framing((crop, crop), steps.resize_size[0], steps.interpolation.value, 3)
    classes = _classes(None, args.get("num_classes", 1000))
    return Built(net, framing, steps.mean, steps.std, classes, identity=[name, version("torchvision")])


def huggingface_model(name: str, spec: ModelSpec) -> Built:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    transformers = import_extra("transformers", "hf", f"hf:{name}")
    transformers.utils.logging.disable_progress_bar()
    options = {**spec.args, "trust_remote_code": False}
    net, loading = transformers.AutoModelForImageClassification.from_pretrained(
        name, output_loading_info=True, **options
    )
    if loading["missing_keys"] and not spec.weights:
        raise ModelError(f"hf:{name} has no trained classification head. Name a fine-tuned model.")
    hub = {key: options[key] for key in ("revision", "token", "trust_remote_code") if key in options}
    steps = transformers.AutoImageProcessor.from_pretrained(name, **hub).to_dict()
    mean, std = (steps["image_mean"], steps["image_std"]) if steps.get("do_normalize") else (None, None)
    if not steps.get("do_rescale", True) or abs(steps.get("rescale_factor", 1 / 255) * 255 - 1) > 1e-6:
        raise ModelError(f"hf:{name} scales pixels in a way of its own. Wrap it in a file.py:factory.")
    names = [net.config.id2label[index] for index in range(net.config.num_labels)]
    config = {key: value for key, value in net.config.to_dict().items() if not key.startswith("_")}
    framing = replace(_framing(name, steps, getattr(net.config, "num_channels", 3)), crop_rounds_down=True)
    return Built(net, framing, mean, std, _classes(names, len(names)), identity=repr(config))


def _framing(name: str, steps: dict[str, Any], channels: Any) -> Framing:
    size, crop = dict(steps.get("size") or {}), dict(steps.get("crop_size") or {})
    interpolation = _PILLOW_FILTERS.get(int(steps.get("resample", 2)), "bilinear")
    resize: Any = size.get("shortest_edge") or (size.get("height"), size.get("width"))
    if isinstance(resize, int) and steps.get("crop_pct") and not crop:
        # The ConvNeXt processor, which ResNets use too, crops below 384 pixels and squashes from there on.
        scaled = int(resize / steps["crop_pct"]) if resize < 384 else (resize, resize)
        return Framing((resize, resize), scaled, interpolation, channels)
    if steps.get("do_center_crop") and crop:
        return Framing((crop["height"], crop["width"]), resize, interpolation, channels)
    if isinstance(resize, tuple) and all(resize):
        return Framing(resize, resize, interpolation, channels)
    raise ModelError(f"hf:{name} resizes images in a way of its own. Wrap it in a file.py:factory.")


def _classes(names: Sequence[str] | None, count: int) -> Classes:
    if count == 1000 and (not names or names[0].startswith(("tench", "n01440764"))):
        return imagenet_classes()
    named = names and len(names) == count and names[0] != "LABEL_0"
    return Classes(count, tuple(names)) if names and named else Classes()
