"""Fog and snow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rsweep.perturb.corruptions.blur import streak, zoom_sizes
from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.kernel import corruption
from rsweep.perturb.corruptions.pixels import luma


@corruption((1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4), piece=8)
def fog(pixels: Tensor, constants: tuple[float, float], draws: Draws) -> Tensor:
    density, decay = constants
    height, width = pixels.shape[-2:]
    side = 1 << (max(height, width, 2) - 1).bit_length()
    cloud = plasma(draws.signed((side, side)), decay)[:, None]
    low, high = cloud.amin(dim=(2, 3), keepdim=True), cloud.amax(dim=(2, 3), keepdim=True)
    cloud = (cloud[..., :height, :width] - low).mul_(255 * density / (high - low))
    brightest = pixels.amax(dim=(1, 2, 3), keepdim=True)
    return pixels.add_(cloud).mul_(brightest / (brightest + 255 * density))


def plasma(noise: Tensor, decay: float) -> Tensor:
    """The diamond-square fractal (Fournier, Fussell and Carpenter, 1982) on a torus, from uniform noise."""
    count, side, _ = noise.shape
    noise = noise.flatten(1)
    corners = noise.new_zeros(count, 1, 1)
    roughness = 1.0
    while (size := corners.shape[1]) < side:
        new = (noise[:, size * size : 4 * size * size] * roughness).view(count, 3, size, size)
        centres, tops, lefts = new.unbind(1)
        along, below = corners + corners.roll(-1, 2), corners + corners.roll(-1, 1)
        centres.add_(along + along.roll(-1, 1), alpha=0.25)
        tops.add_(along.add_(centres).add_(centres.roll(1, 1)), alpha=0.25)
        lefts.add_(below.add_(centres).add_(centres.roll(1, 2)), alpha=0.25)
        finer = noise.new_empty(count, 2 * size, 2 * size)
        finer[:, ::2, ::2], finer[:, ::2, 1::2] = corners, tops
        finer[:, 1::2, ::2], finer[:, 1::2, 1::2] = lefts, centres
        corners = finer
        roughness /= decay**2  # the definition applies its decay twice
    return corners


@corruption(
    (0.1, 3, 0.5, 10, 4, 0.8),
    (0.2, 2, 0.5, 12, 4, 0.7),
    (0.55, 4, 0.9, 12, 8, 0.7),
    (0.55, 4.5, 0.85, 12, 8, 0.65),
    (0.55, 2.5, 0.85, 12, 12, 0.55),
    piece=3,
)
def snow(pixels: Tensor, constants: tuple[float, float, float, int, float, float], draws: Draws) -> Tensor:
    mean, zoom, threshold, radius, sigma, kept = constants
    height, width = pixels.shape[-2:]
    small, large = zip(zoom_sizes(height, zoom), zoom_sizes(width, zoom), strict=True)
    flakes = F.interpolate(
        draws.normal((1, *small), 0.3).add_(mean), large, mode="bilinear", align_corners=True
    )
    flakes = F.threshold(flakes, threshold, 0, inplace=True).clamp_(max=1)
    flakes = streak(flakes, radius, sigma, draws.between(-135, -45))[..., :height, :width].mul(255).round_()
    glare = torch.maximum(pixels, (luma(pixels) * 1.5).add_(127.5)).mul_(1 - kept)
    return pixels.mul_(kept).add_(glare).add_(flakes + flakes.flip(2, 3))
