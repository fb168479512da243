"""Elastic warps, pixelation and JPEG."""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.filters import Band, gaussian
from rsweep.perturb.corruptions.jpeg import round_trip
from rsweep.perturb.corruptions.kernel import corruption

_HALF_UP = 2.0**-10  # Pillow rounds a half up, torch to the even number


@corruption(12.5, 16.25, 21.25, 25, 30, piece=2)
def elastic_transform(pixels: Tensor, strength: float, draws: Draws) -> Tensor:
    height, width = pixels.shape[-2:]
    moves = gaussian(draws.signed((2, height, width)), (0.01 * height, 0.01 * width), "symmetric", truncate=3)
    reach = 0.005 * height * strength  # the height sets it for both directions
    for move, size, shape in ((moves[:, 0], width, (-1,)), (moves[:, 1], height, (-1, 1))):
        centres = (torch.arange(size, device=pixels.device) * 2 + 1) / size - 1
        move.mul_(2 * reach / size).add_(centres.view(shape))
    return F.grid_sample(pixels, moves.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)


@corruption(0.6, 0.5, 0.4, 0.3, 0.25, piece=2)
def pixelate(pixels: Tensor, kept: float, draws: Draws) -> Tensor:
    height, width = pixels.shape[-2:]
    shrink_rows, _, rows = _boxes(height, kept, pixels.device)
    shrink_columns, enlarge_columns, _ = _boxes(width, kept, pixels.device)
    small = shrink_columns.across(pixels).add_(_HALF_UP).round_()
    small = shrink_rows.down(small).add_(_HALF_UP).round_()
    wide = enlarge_columns.across(small)
    return wide.flatten(0, 1).index_select(1, rows).view_as(pixels)


@functools.lru_cache(maxsize=32)
def _boxes(size: int, kept: float, device: torch.device) -> tuple[Band, Band, Tensor]:
    """Pillow's own box and nearest-neighbour weights, read off what it does to an identity matrix."""
    small = max(1, int(size * kept))
    shrink = Image.fromarray(np.eye(size, dtype=np.float32)).resize((size, small), Image.Resampling.BOX)
    enlarge = Image.fromarray(np.eye(small, dtype=np.float32)).resize((small, size), Image.Resampling.NEAREST)
    nearest = torch.from_numpy(np.argmax(np.asarray(enlarge), axis=1)).to(device)
    return Band.of(np.asarray(shrink), device), Band.of(np.asarray(enlarge), device), nearest


@corruption(25, 18, 15, 10, 7, piece=2)
def jpeg_compression(pixels: Tensor, quality: int, draws: Draws) -> Tensor:
    return round_trip(pixels, quality)
