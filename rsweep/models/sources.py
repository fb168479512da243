"""From `model.source` to a built model."""

import copy
import os
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from rsweep import usercode
from rsweep.data import Classes
from rsweep.errors import ModelError, RsweepError
from rsweep.models import estimators, exported, hubs, weights
from rsweep.models.built import Built
from rsweep.models.guard import seeded
from rsweep.spec import redact
from rsweep.spec.types import ModelSpec

_HUBS = ("timm:", "torchvision:", "hf:")


def is_factory(source: Any) -> bool:
    return usercode.is_reference(source) and not source.startswith(_HUBS)


def describe(source: Any) -> str:
    return redact(source) if isinstance(source, str) else f"a live {type(source).__name__}"


def files(spec: ModelSpec) -> list[str]:
    """What a worker must be able to read in order to build the model."""
    found = [spec.weights] if spec.weights else []
    if is_factory(spec.source):
        file = spec.source.rpartition(":")[0]
        return [*found, file] if file.endswith(".py") else found
    return (
        [*found, spec.source] if isinstance(spec.source, str) and not spec.source.startswith(_HUBS) else found
    )


def build(spec: ModelSpec, images: bool) -> Built:
    """Build under a fixed seed, so that a factory's random start is the same in every process."""
    try:
        with seeded(0):
            built = _from_source(spec, images)
    except (RsweepError, MemoryError):
        raise
    except Exception as error:
        cause = redact(f"{type(error).__name__}: {error}".splitlines()[0])
        raise ModelError(f"{describe(spec.source)} cannot be loaded: {cause}") from error
    if estimator := estimators.adapt(built.net):
        built = replace(built, net=estimator, task=estimator.task, classes=_named(estimator.class_names))
    if not callable(built.net):
        raise ModelError(
            f"{describe(spec.source)} gave a {type(built.net).__name__}. It must return the model: a "
            "module, a scikit-learn estimator or a function of a batch."
        )
    if spec.weights:
        if not isinstance(built.net, nn.Module):
            raise ModelError(f"model.weights needs a torch module, but {describe(spec.source)} gave none.")
        weights.load_into(built.net, spec.weights, spec.allow_pickle)
    if isinstance(built.net, nn.Module) and any(map(nn.parameter.is_lazy, built.net.parameters())):
        raise ModelError(f"{describe(spec.source)} has lazy layers without weights. Give model.weights.")
    return _as_the_spec_says(built, spec)


def _from_source(spec: ModelSpec, images: bool) -> Built:
    source = os.fspath(spec.source) if isinstance(spec.source, os.PathLike) else spec.source
    if not isinstance(source, str):
        return Built(_own_copy(source))
    hub, _, name = source.partition(":")
    if hub == "timm":
        return hubs.timm_model(name, spec)
    if hub == "torchvision":
        return hubs.torchvision_model(name, spec)
    if hub == "hf" and images:
        return hubs.huggingface_model(name, spec)
    if hub == "hf":
        from rsweep.models import huggingface_text

        text = huggingface_text.load(name, spec.args)
        return Built(text, classes=_named(text.class_names), task=text.task, identity=text.identity)
    if not is_factory(source):
        return exported.load(source, spec.allow_pickle)
    digest = usercode.code_digest(source)  # first, since it drops an imported module that has been edited
    factory = usercode.load_object(source)
    ready = isinstance(factory, nn.Module) or not callable(factory)
    return Built(_own_copy(factory) if ready else factory(**spec.args), identity=digest)


def _own_copy(model: Any) -> Any:
    """The caller's module must keep its mode, device and gradients."""
    if not isinstance(model, nn.Module):
        return model
    # deepcopy refuses the computed tensors that weight_norm and pruning leave on a layer.
    held = (value for module in model.modules() for value in vars(module).values())
    computed = {id(one): one.detach().clone() for one in held if isinstance(one, Tensor) and not one.is_leaf}
    return copy.deepcopy(model, computed)


def _named(names: tuple[str, ...] | None) -> Classes:
    return Classes(len(names), names) if names else Classes()


def _as_the_spec_says(built: Built, spec: ModelSpec) -> Built:
    framing = built.framing
    if spec.input_size:
        framing = replace(framing, size=spec.input_size, resize=None)
    framing = replace(
        framing,
        resize=spec.resize or framing.resize,
        interpolation=spec.interpolation or framing.interpolation,
        channels=spec.channels or framing.channels,
    )
    return replace(
        built,
        framing=framing,
        mean=spec.mean or built.mean,
        std=spec.std or built.std,
        classes=_named(tuple(spec.class_names)) if spec.class_names else built.classes,
    )
