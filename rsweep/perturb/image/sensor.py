"""What a lens, a sensor and a codec take away."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from rsweep.errors import SpecError
from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.filters import gaussian
from rsweep.perturb.corruptions.jpeg import compressed
from rsweep.perturb.corruptions.kernel import pieces


def gaussian_blur(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """`level` is sigma in pixels of the model's input."""
    if level == 0:
        return images
    result = images.new_empty(images.shape)
    for rows in pieces(images, 2):
        torch.clamp(gaussian(images[rows].contiguous(), level), 0, 1, out=result[rows])
    return result


def gaussian_noise(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """`level` is the standard deviation before clipping, drawn for each pixel and channel."""
    if level == 0:
        return images
    draws = Draws.of(seeds, images)
    result = images.new_empty(images.shape)
    for rows in pieces(images):
        torch.add(images[rows], draws[rows].normal(images.shape[1:], level), out=result[rows]).clamp_(0, 1)
    return result


def resolution(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """Shrink both sides to `level` of their length, without aliasing, and enlarge again."""
    if level == 1:
        return images
    size = images.shape[-2:]
    # Rounded down, so that a level just under 1 still loses something.
    small = [max(1, int(side * level + 1e-9)) for side in size]
    shrunk = F.interpolate(images, small, mode="bilinear", antialias=True)
    return F.interpolate(shrunk, size, mode="bilinear").clamp_(0, 1)


def jpeg(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """Save at libjpeg's quality `level`, and load again. 100 stands for no compression at all."""
    if level not in range(1, 101):
        raise SpecError(f"image.jpeg: the quality is a whole number from 1 to 100, not {level}.")
    return images if level == 100 else compressed(images, int(level))
