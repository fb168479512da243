"""Changes to how a model is run. Each function gives the `Variation` for one level."""

import copy
import inspect
import logging
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rsweep import usercode
from rsweep.data import Framing
from rsweep.errors import SpecError, import_extra, suggest
from rsweep.models import batches, exported, sources
from rsweep.models.model import Model
from rsweep.models.network import Network
from rsweep.spec.types import ModelSpec

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}


@dataclass(frozen=True)
class Variation:
    """What differs from the clean pass."""

    network: Callable[[batches.Batch], Any] | None = None
    batch_size: int | None = None
    framing: Framing | None = None


def precision(model: Model, spec: ModelSpec, level: str) -> Variation:
    network = _copy(model, "precision")
    if level == "int8":
        _simulate_int8(network)
    else:
        network.net.to(_DTYPES[level])
        network.dtype = _DTYPES[level]
    return Variation(network)


def batch_size(model: Model, spec: ModelSpec, level: float) -> Variation:
    return Variation(batch_size=int(level))


def device(model: Model, spec: ModelSpec, level: str) -> Variation:
    if level == "cuda" and not torch.cuda.is_available():
        raise SpecError("inference.device: cuda needs a GPU, and this process sees none. Remove that level.")
    if level == model.device.type:
        logging.getLogger("rsweep").warning(
            f"inference.device: the clean pass runs on {level} too, so that level tests nothing."
        )
    network = _copy(model, "device").to(level)
    return Variation(lambda inputs: network(inputs.to(level) if isinstance(inputs, Tensor) else inputs))


def runtime(model: Model, spec: ModelSpec, level: str) -> Variation:
    network = _copy(model, "runtime")
    if level == "compile":
        return Variation(torch.compile(network.forward, dynamic=True))
    example = (torch.rand((2, *(model.facts.shape or ())), device=model.device),)
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(network, example)
        if level == "export":
            return Variation(exported.FixedBatch(program.module(), 2))
        import_extra("onnxscript", "onnx", "inference.runtime: onnx")
        converted: Any = torch.onnx.export(program, verbose=False)
    content = converted.model_proto.SerializeToString()
    return Variation(exported.FixedBatch(exported.Onnx("inference.runtime: onnx", content), 2))


def decoder(model: Model, spec: ModelSpec, level: Any) -> Variation:
    return Variation(framing=replace(model.facts.framing, decoder=level))


def resize(model: Model, spec: ModelSpec, level: Any) -> Variation:
    if model.facts.framing.size is None:
        raise SpecError("inference.resize: this model's images are not resized. Set model.input_size.")
    return Variation(framing=replace(model.facts.framing, interpolation=level))


def temperature(model: Model, spec: ModelSpec, level: float, *, seed: int = 0) -> Variation:
    return _with_options(model, temperature=level, seed=seed)


def beams(model: Model, spec: ModelSpec, level: float) -> Variation:
    return _with_options(model, num_beams=int(level))


def seed(model: Model, spec: ModelSpec, level: float, *, temperature: float = 1.0) -> Variation:
    return _with_options(model, temperature=temperature, seed=int(level))


def padding(model: Model, spec: ModelSpec, level: str) -> Variation:
    return _with_options(model, padding=level)


def setting(model: Model, spec: ModelSpec, level: float | str, *, keyword: str) -> Variation:
    """Give the level to the factory if it names the keyword, else to the model with each batch."""
    value = int(level) if isinstance(level, float) and level.is_integer() else level
    factory = usercode.load_object(spec.source) if sources.is_factory(spec.source) else None
    if (
        not callable(factory)
        or isinstance(factory, nn.Module)
        or keyword not in inspect.signature(factory).parameters
    ):
        if keyword not in _parameters(model) and _takes_any(model):
            logging.getLogger("rsweep").warning(
                f'inference.setting: the model does not name "{keyword}", so it goes into its **keywords. If '
                "flip_rate and max_output_change are 0, make sure that the model uses it."
            )
        return _with_options(model, **{keyword: value})
    changed = spec.model_copy(update={"args": {**spec.args, keyword: value}})
    network = Network(sources.build(changed, model.facts.shape is not None), model.reference.bounds)
    network.reading = model.facts.reading
    return Variation(network.to(model.device))


def _parameters(model: Model) -> Mapping[str, inspect.Parameter]:
    net = model.reference.net
    return inspect.signature(net.forward if isinstance(net, nn.Module) else net).parameters


def _takes_any(model: Model) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in _parameters(model).values())


def _with_options(model: Model, **options: Any) -> Variation:
    taken = _parameters(model)
    if not _takes_any(model):
        for name in options.keys() - taken.keys():
            raise SpecError(f'the model takes no keyword "{name}".{suggest(name, list(taken)[1:])}')
    return Variation(partial(model.reference, **options))


def _copy(model: Model, name: str) -> Network:
    if next(model.reference.parameters(), None) is None:
        raise SpecError(f"inference.{name} needs a PyTorch module with weights, and this model is none.")
    return copy.deepcopy(model.reference)


def _simulate_int8(network: Network) -> None:
    """Round weights (by output channel) and each layer's inputs (by sample) to 8 bits, and sum in floats."""
    layers = [m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv1d | nn.Conv2d)]
    if not layers:
        raise SpecError("inference.precision: int8 needs Linear or Conv layers, and this model shows none.")
    for layer in layers:
        layer.weight = nn.Parameter(_rounded(layer.weight), requires_grad=False)
        layer.register_forward_pre_hook(lambda _, inputs: (_rounded(inputs[0]), *inputs[1:]))


def _rounded(values: Tensor) -> Tensor:
    step = values.abs().amax(tuple(range(1, values.ndim)), keepdim=True).clamp_min(1e-12) / 127
    return (values / step).round() * step
