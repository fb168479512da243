"""Linear filters along one axis, as banded matrices, and padding that works for any size."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Border = Literal["edge", "symmetric", "reflect"]  # as in np.pad

_TILE = 32


@dataclass(frozen=True)
class Band:
    """A matrix from input to output positions, cut into tiles that leave out its zeros.

    A product of matrices is several times quicker than a convolution with one channel, and the border
    rule is folded into the weights, so nothing is padded.
    """

    tiles: tuple[tuple[slice, Tensor], ...]
    outputs: int

    @classmethod
    def of(cls, matrix: np.ndarray, device: torch.device) -> "Band":
        tiles = []
        for start in range(0, len(matrix), _TILE):
            rows = matrix[start : start + _TILE]
            # With a thin last tile, the last bit of the product depends on where a sample lies in memory.
            rows = np.pad(rows, ((0, _TILE - len(rows)), (0, 0)))
            used = np.flatnonzero(rows.any(axis=0))
            inputs = slice(int(used[0]), int(used[-1]) + 1)
            tiles.append((inputs, torch.tensor(rows[:, inputs], dtype=torch.float32, device=device)))
        return cls(tuple(tiles), len(matrix))

    def down(self, images: Tensor) -> Tensor:
        planes = images.flatten(0, 1)
        parts = [
            torch.bmm(tile.expand(len(planes), -1, -1), planes[:, inputs]) for inputs, tile in self.tiles
        ]
        return self._joined(parts, 1).unflatten(0, images.shape[:2])

    def across(self, images: Tensor) -> Tensor:
        planes = images.flatten(0, 1)
        parts = [
            torch.bmm(planes[:, :, inputs], tile.T.expand(len(planes), -1, -1)) for inputs, tile in self.tiles
        ]
        return self._joined(parts, 2).unflatten(0, images.shape[:2])

    def _joined(self, parts: list[Tensor], axis: int) -> Tensor:
        last = parts[-1].narrow(axis, 0, self.outputs - _TILE * (len(parts) - 1))
        return last.contiguous() if len(parts) == 1 else torch.cat([*parts[:-1], last], axis)


def gaussian(
    images: Tensor, sigma: float | tuple[float, float], border: Border = "edge", truncate: float = 4.0
) -> Tensor:
    """The filter of `scipy.ndimage.gaussian_filter`, on each channel."""
    down, across = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    height, width = images.shape[-2:]
    images = _gaussian_band(height, down, border, truncate, images.device).down(images)
    return _gaussian_band(width, across, border, truncate, images.device).across(images)


def bell(sigma: float, radius: int) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def filter_matrix(size: int, weights: np.ndarray, border: Border) -> np.ndarray:
    sources = np.pad(np.arange(size), len(weights) // 2, mode=border)
    matrix = np.zeros((size, size), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(sources, len(weights))
    np.add.at(matrix, (np.arange(size)[:, None], windows), weights.astype(np.float32))
    return matrix


def mirrored(images: Tensor, margin: int) -> Tensor:
    """Pad by reflection about the outermost pixel, as OpenCV does, however small the image."""
    if margin < min(images.shape[-2:]):
        return F.pad(images, (margin,) * 4, mode="reflect")
    for axis in (2, 3):
        sources = np.pad(np.arange(images.shape[axis]), margin, mode="reflect")
        images = images.index_select(axis, torch.from_numpy(sources).to(images.device))
    return images


@functools.lru_cache(maxsize=128)
def _gaussian_band(size: int, sigma: float, border: Border, truncate: float, device: torch.device) -> Band:
    return Band.of(filter_matrix(size, bell(sigma, int(truncate * sigma + 0.5)), border), device)
