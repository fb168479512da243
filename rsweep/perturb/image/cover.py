"""Parts of the image hidden."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.image.settings import check_choice, check_count, check_fill

_TILES_A_SIDE = 14  # tiles of 16 pixels at 224


def occlusion(
    images: Tensor,
    level: float,
    seeds: Sequence[int],
    *,
    mode: str = "random",
    steps: int = 3,
    fill: float = 0.5,
) -> Tensor | Iterator[Tensor]:
    """One patch of the image's own shape, wholly inside it, over `level` of its area.

    It lies anywhere (`random`), in the centre (`fixed`), or at each of steps × steps places (`worst`).
    """
    check_choice("occlusion", "mode", mode, ("random", "fixed", "worst"))
    check_count("occlusion", "steps", steps)
    check_fill("occlusion", fill)
    if level == 0:
        return images
    if mode == "worst":
        stops = np.linspace(0, 1, steps) if steps > 1 else [0.5]
        return (_patched(images, level, np.array([[down, right]]), fill) for down in stops for right in stops)
    places = Draws.of(seeds, images).numbers[:, :2] if mode == "random" else np.array([[0.5, 0.5]])
    return _patched(images, level, places, fill)


def _patched(images: Tensor, share: float, places: np.ndarray, fill: float) -> Tensor:
    """`places` runs from (0, 0), the top left, to (1, 1), for each sample or for all."""
    height, width = images.shape[-2:]
    rows = max(1, round(height * math.sqrt(share)))
    columns = min(width, max(1, round(share * height * width / rows)))
    down = _span(height, rows, places[:, 0], images.device)
    across = _span(width, columns, places[:, 1], images.device)
    return images.masked_fill(down[:, None, :, None] & across[:, None, None, :], fill)


def _span(size: int, length: int, places: np.ndarray, device: torch.device) -> Tensor:
    starts = np.minimum(places * (size - length + 1), size - length).astype(int)
    offsets = torch.arange(size, device=device) - torch.from_numpy(starts).to(device)[:, None]
    return (offsets >= 0) & (offsets < length)


def masking(
    images: Tensor, level: float, seeds: Sequence[int], *, tile: int | None = None, fill: float = 0.5
) -> Tensor:
    """Hide `level` of the square tiles, `tile` pixels wide. A higher level adds to those of a lower."""
    height, width = images.shape[-2:]
    tile = max(1, min(height, width) // _TILES_A_SIDE) if tile is None else tile
    check_count("masking", "tile", tile)
    check_fill("masking", fill)
    if level == 0:
        return images
    rows, columns = math.ceil(height / tile), math.ceil(width / tile)
    order = Draws.of(seeds, images).integers((rows * columns,), 31).argsort(dim=1, stable=True)
    hidden = (order < max(1, round(level * rows * columns))).view(-1, 1, rows, columns)
    down, across = (torch.arange(size, device=images.device) // tile for size in (height, width))
    return images.masked_fill(hidden.index_select(3, across).index_select(2, down), fill)
