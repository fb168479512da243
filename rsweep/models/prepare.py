"""A faster copy of an image network, used only where its outputs agree with the original's."""

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from rsweep.models.guard import is_sample_fault
from rsweep.models.network import Network

CLOSE = 1e-4
"""Scores that differ by less than this share of the largest may be ordered differently by the two copies."""


def faster(reference: Network, shape: tuple[int, ...], device: torch.device) -> Network:
    """The reference with every speed-up that keeps its outputs; the reference itself if none does."""
    if reference.dtype != torch.float32 or not any(isinstance(m, nn.Conv2d) for m in reference.modules()):
        return reference
    images = torch.rand((2, *shape), generator=torch.Generator().manual_seed(0)).to(device)
    best, expected = reference, None
    steps: tuple[Callable[[Network, Tensor], None], ...] = (_fuse, _channels_last)
    for step in steps:
        try:
            with torch.no_grad():
                expected = reference(images) if expected is None else expected
                step(candidate := copy.deepcopy(best), images[:1])
                error = (candidate(images) - expected).abs().max()
        except Exception as fault:  # such as a view() that needs the usual memory layout
            if not is_sample_fault(fault):
                raise
            continue
        if error <= CLOSE / 4 * expected.abs().max():
            best = candidate
    return best


def _channels_last(network: Network, _: Tensor) -> None:
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
    network.memory_format = torch.channels_last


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
