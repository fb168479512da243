"""Elastic warps, pixelation and JPEG."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.filters import Band, gaussian
from rsweep.perturb.corruptions.jpeg import compressed
from rsweep.perturb.corruptions.kernel import corruption, pieces
from rsweep.perturb.corruptions.pixels import severity

_PIXELS_KEPT = (0.6, 0.5, 0.4, 0.3, 0.25)
_JPEG_QUALITIES = (25, 18, 15, 10, 7)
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


def pixelate(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """Box means, enlarged again. All arithmetic is done on the small image, where it costs little."""
    if level == 0:
        return images
    height, width = images.shape[-2:]
    kept = _PIXELS_KEPT[severity(level) - 1]
    result = images.new_empty(images.shape)
    for part in pieces(images, 4):
        table = images[part].reshape(-1, width)
        planes = len(table) // height
        sources, weights, rows = _row_boxes(planes, height, kept, images.device)
        band, columns = _column_boxes(width, kept, images.device)
        short = (
            F.embedding_bag(sources, table, per_sample_weights=weights, mode="sum").add_(_HALF_UP).round_()
        )
        small = band.across(short.view(1, planes, -1, width)).add_(_HALF_UP).round_().clamp_(0, 255).div_(255)
        wide = small.flatten(0, 2).gather(1, columns.expand(len(short), -1))
        torch.index_select(wide, 0, rows, out=result[part].view(-1, width))
    return result


@functools.lru_cache(maxsize=32)
def _row_boxes(planes: int, height: int, kept: float, device: torch.device) -> tuple[Tensor, ...]:
    """For planes stacked into one table of rows: each box's rows and their weights, and each row's box."""
    means, nearest = _boxes(height, kept)
    sources = np.argsort(-means, axis=1, kind="stable")[:, : np.count_nonzero(means, axis=1).max()]
    weights = np.tile(255 * np.take_along_axis(means, sources, axis=1), (planes, 1))
    plane = np.arange(planes)[:, None]
    sources = (sources + plane[..., None] * height).reshape(weights.shape)
    rows = (nearest + plane * len(means)).ravel()
    return tuple(torch.from_numpy(array).to(device) for array in (sources, weights, rows))


@functools.lru_cache(maxsize=32)
def _column_boxes(width: int, kept: float, device: torch.device) -> tuple[Band, Tensor]:
    means, nearest = _boxes(width, kept)
    return Band.of(means, device), torch.from_numpy(nearest).to(device)


def _boxes(size: int, kept: float) -> tuple[np.ndarray, np.ndarray]:
    """Pillow's own box weights and nearest neighbours, read off what it does to an identity matrix."""
    small = max(1, int(size * kept))
    shrink = Image.fromarray(np.eye(size, dtype=np.float32)).resize((size, small), Image.Resampling.BOX)
    enlarge = Image.fromarray(np.eye(small, dtype=np.float32)).resize((small, size), Image.Resampling.NEAREST)
    return np.asarray(shrink), np.argmax(np.asarray(enlarge), axis=1)


def jpeg_compression(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    return images if level == 0 else compressed(images, _JPEG_QUALITIES[severity(level) - 1])
