"""Glass blur: a blur, a local shuffle of pixels, and the blur again."""

import functools

import torch
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.filters import gaussian
from rsweep.perturb.corruptions.kernel import corruption

_DOUBLINGS = 4  # follows chains of 16 copies; one pixel in a million has a longer one, and stops there


@corruption((0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2), piece=2)
def glass_blur(pixels: Tensor, constants: tuple[float, int, int], draws: Draws) -> Tensor:
    sigma, reach, passes = constants
    height, width = pixels.shape[-2:]
    origins = None
    for stream in range(passes):
        picks = draws.integers((height * width,), 30, stream)
        down = (picks & 0x7FFF).mul_(2 * reach).bitwise_right_shift_(15).sub_(reach)
        right = (picks >> 15).mul_(2 * reach).bitwise_right_shift_(15)
        offsets = right.add_(down, alpha=width).mul_(_interior(height, width, reach, pixels.device))
        sources = shuffle_sources(offsets, chained=reach > 1)
        origins = sources if origins is None else origins.gather(1, sources)
    assert origins is not None
    blurred = gaussian(pixels, sigma).add_(1e-4).floor_().flatten(2)
    return gaussian(blurred.gather(2, origins[:, None].expand_as(blurred)).view_as(pixels), sigma)


def shuffle_sources(offsets: Tensor, chained: bool) -> Tensor:
    """Where each pixel's value comes from after one pass of the shuffle.

    The definition walks backwards through the image and copies into each pixel the one at its offset (it
    reads like a swap, but is not). A positive offset meets a pixel that was already overwritten, so copies
    form chains. Pointer doubling follows all of them at once.
    """
    offsets = offsets.long()
    places = torch.arange(offsets.shape[1], device=offsets.device)
    if not chained:
        return offsets + places
    links = offsets.clamp(min=0).add_(places)
    for _ in range(_DOUBLINGS):
        links = links.gather(1, links)
    return (offsets + places).gather(1, links)


@functools.lru_cache(maxsize=16)
def _interior(height: int, width: int, reach: int, device: torch.device) -> Tensor:
    moved = torch.zeros(height, width, dtype=torch.int32, device=device)
    moved[reach + 1 : max(0, height - reach + 1), reach + 1 : max(0, width - reach + 1)] = 1
    return moved.flatten()
