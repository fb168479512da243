"""Spatter: drops of water at severities 1 to 3, and of mud at 4 and 5."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.edges import canny, distance, equalised, neighbours
from rsweep.perturb.corruptions.filters import gaussian, mirrored
from rsweep.perturb.corruptions.kernel import corruption
from rsweep.perturb.corruptions.pixels import luma

_WATER = (175.0, 238.0, 238.0)
_MUD = (63.0, 42.0, 20.0)


@corruption(
    (0.65, 0.3, 4, 0.69, 0.6, _WATER),
    (0.65, 0.3, 3, 0.68, 0.6, _WATER),
    (0.65, 0.3, 2, 0.68, 0.5, _WATER),
    (0.65, 0.3, 1, 0.65, 1.5, _MUD),
    (0.67, 0.4, 1, 0.65, 1.5, _MUD),
    piece=4,
)
def spatter(
    pixels: Tensor, constants: tuple[float, float, float, float, float, tuple[float, ...]], draws: Draws
) -> Tensor:
    mean, spread, sigma, threshold, strength, liquid = constants
    depth = gaussian(draws.normal((1, *pixels.shape[2:]), spread), sigma).add_(mean)
    depth = F.threshold(depth, threshold, 0, inplace=True)
    colour = pixels.new_tensor(liquid).view(1, 3, 1, 1)
    colour = luma(colour) if pixels.shape[1] == 1 else colour
    if liquid == _WATER:
        return pixels.add_(sheen(depth.mul_(255).floor_()) * (colour * strength))
    cover = F.threshold(gaussian(depth.sign_(), strength), 0.8, 0, inplace=True)
    return pixels.add_((colour - pixels).mul_(cover))


def sheen(depth: Tensor) -> Tensor:
    """The light on drops of water, from 0 to 1: an embossed map of the distance to their rims."""
    relief = equalised(_mean_of_nine(distance(canny(depth, 50, 150), 20)).add_(1e-4).floor_(), 21)
    at = neighbours(mirrored(relief, 1), 1)
    embossed = (at(1, 1) - at(-1, -1)).mul_(2).add_(relief)
    embossed.add_(at(0, 1)).add_(at(1, 0)).sub_(at(0, -1)).sub_(at(-1, 0))
    light = _mean_of_nine(embossed.clamp_(0, 255)).round_().mul_(depth)
    # Where no drop lands there is no light, and the image stays as it is.
    return light.div_(torch.amax(light, dim=(2, 3), keepdim=True).clamp_(min=1))


def _mean_of_nine(planes: Tensor) -> Tensor:
    padded = mirrored(planes, 1)
    rows = (padded[:, :, :-2] + padded[:, :, 1:-1]).add_(padded[:, :, 2:])
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).div_(9)
