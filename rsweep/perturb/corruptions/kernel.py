"""What every corruption shares: severities, 8-bit pixels in and out, and pieces that fit the CPU's cache."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.pixels import severity

Transform = Callable[[Tensor, float, Sequence[int]], Tensor]
Kernel = Callable[[Tensor, Any, Draws], Tensor]
"""From grey levels (whole floats, 0 to 255, its own to overwrite) and constants to grey levels."""

_CPU_PIECE = 3 * 224 * 224  # values; more than this, and each step reads and writes main memory
_DEVICE_PIECE = 2**25  # bounds the temporaries on an accelerator
_SLACK = 2.0**-10  # so that 99.99999, which is 100 but for rounding, is not cut to 99


def corruption(*constants: Any, piece: int = 1) -> Callable[[Kernel], Transform]:
    """Make a transform of a kernel and its constants for severities 1 to 5.

    A kernel of many small steps asks for a larger `piece`, in photos, to spread their overhead.
    """

    def decorate(kernel: Kernel) -> Transform:
        def transform(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
            if level == 0:
                return images
            return _apply(kernel, images, constants[severity(level) - 1], seeds, piece)

        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(transform, attribute, getattr(kernel, attribute))
        return transform

    return decorate


def _apply(kernel: Kernel, images: Tensor, constants: Any, seeds: Sequence[int], piece: int) -> Tensor:
    draws = Draws.of(seeds, images)
    result = images.new_empty(images.shape)
    for rows in pieces(images, piece):
        pixels = torch.mul(images[rows], 255, out=result[rows]).round_().clamp_(0, 255)
        # The library's conversion to bytes cuts off the fraction; it does not round.
        torch.add(kernel(pixels, constants, draws[rows]), _SLACK, out=pixels)
        pixels.clamp_(0, 255).floor_().div_(255)
    return result


def pieces(images: Tensor, piece: int = 1) -> Iterator[slice]:
    values = piece * _CPU_PIECE * torch.get_num_threads() if images.is_cpu else _DEVICE_PIECE
    size = max(1, values // math.prod(images.shape[1:]))
    return (slice(start, start + size) for start in range(0, len(images), size))
