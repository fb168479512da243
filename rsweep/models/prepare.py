"""A faster copy of an image network, used only where its outputs agree with the original's."""

import copy
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from rsweep.models import stem
from rsweep.models.guard import is_sample_fault
from rsweep.models.network import Network

CLOSE = 1e-4
"""Scores that differ by less than this share of the largest may be ordered differently by the two copies."""


def laid_out(reference: Network, shape: tuple[int, ...], device: torch.device) -> Network:
    """The same layers and weights in the channels-last layout, or the reference if that differs."""
    return _if_it_agrees(_channels_last, reference, shape, device)


def faster(network: Network, shape: tuple[int, ...], device: torch.device) -> Network:
    """The network with each rewrite below that keeps its outputs."""
    for step in (_fuse, _lean_relus, *([_quick_stem] if device.type == "cpu" else [])):
        network = _if_it_agrees(step, network, shape, device)
    return network


def _if_it_agrees(
    step: Callable[[Network, Tensor], None], network: Network, shape: tuple[int, ...], device: torch.device
) -> Network:
    if network.dtype != torch.float32 or not any(isinstance(m, nn.Conv2d) for m in network.modules()):
        return network
    images = torch.rand((2, *shape), generator=torch.Generator().manual_seed(0)).to(device)
    try:
        with torch.no_grad():
            expected = network(images)
            step(candidate := copy.deepcopy(network), images[:1])
            error = (candidate(images) - expected).abs().max()
    except Exception as fault:  # such as a view() that needs the usual memory layout
        if not is_sample_fault(fault):
            raise
        return network
    return candidate if error <= CLOSE / 4 * expected.abs().max() else network


def _channels_last(network: Network, _: Tensor) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
    network.memory_format = torch.channels_last


def _lean_relus(network: Network, _: Tensor) -> None:
    """Pool before a ReLU, which gives the same from a quarter of the values, and else apply it in place."""
    if any(module._forward_hooks or module._forward_pre_hooks for module in network.modules()):
        return  # tracing would drop some of them
    traced = fx.symbolic_trace(network.net)

    def does(node: Any, module: type[nn.Module], *functions: Any) -> bool:
        if isinstance(node, fx.Node) and node.op == "call_module":
            return type(traced.get_submodule(str(node.target))) is module
        return isinstance(node, fx.Node) and node.op.startswith("call_") and node.target in functions

    for node in [node for node in traced.graph.nodes if does(node, nn.Identity)]:
        node.replace_all_uses_with(node.args[0])
        traced.graph.erase_node(node)
    for relu in [
        node for node in traced.graph.nodes if does(node, nn.ReLU, "relu", torch.relu, functional.relu)
    ]:
        source = relu.args[0]
        if len(source.users) > 1 or not (does(source, nn.Conv2d) or does(source, nn.Linear, operator.add)):
            continue
        relu.op, relu.target, relu.args, relu.kwargs = "call_function", torch.relu_, (source,), {}
        pool = next(iter(relu.users), None)
        if pool and len(relu.users) == 1 and does(pool, nn.MaxPool2d, functional.max_pool2d):
            pool.replace_input_with(relu, source)
            pool.replace_all_uses_with(relu)
            relu.args = (pool,)
            pool.append(relu)
    traced.recompile()
    network.net = traced
    network.eval()


def _quick_stem(network: Network, _: Tensor) -> None:
    for module in network.modules():
        stem.convert(module)


def _fuse(network: Network, images: Tensor) -> None:
    """Fold each batch norm into the convolution whose very output it receives.

    The pairs are found by watching one pass, so this works on models that cannot be traced.
    """
    made: dict[int, tuple[Tensor, int, nn.Conv2d]] = {}
    pairs: dict[nn.Conv2d, nn.BatchNorm2d] = {}
    calls: Counter[nn.Module] = Counter()

    def watch(module: nn.Module, inputs: Any, output: Tensor) -> None:
        calls[module] += 1
        if isinstance(module, nn.Conv2d):
            made[id(output)] = (output, output._version, module)
        elif isinstance(module, nn.BatchNorm2d) and module.running_mean is not None and id(inputs[0]) in made:
            tensor, version, convolution = made[id(inputs[0])]
            if tensor._version == version:
                pairs[convolution] = module

    plain = [module for module in network.modules() if type(module) in (nn.Conv2d, nn.BatchNorm2d)]
    hooks = [module.register_forward_hook(watch) for module in plain if not module._forward_hooks]
    network(images)
    for hook in hooks:
        hook.remove()
    swaps: dict[nn.Module, nn.Module] = {}
    for convolution, norm in pairs.items():
        if calls[convolution] == calls[norm] == 1:
            swaps |= {convolution: fuse_conv_bn_eval(convolution, norm), norm: nn.Identity()}
    for parent in list(network.modules()):
        for name, child in parent._modules.items():
            if child in swaps:
                parent._modules[name] = swaps[child]
    network.requires_grad_(False).eval()
