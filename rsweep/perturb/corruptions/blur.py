"""Gaussian, defocus, motion and zoom blur."""

import functools
import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.filters import bell, filter_matrix, gaussian, mirrored
from rsweep.perturb.corruptions.kernel import corruption

_FAINT = 1e-5  # a weight that cannot move a pixel by a hundredth of a grey level
_STRIP = 4  # rows zoomed at once on a CPU


@corruption(1, 2, 3, 4, 6, piece=2)
def gaussian_blur(pixels: Tensor, sigma: float, draws: Draws) -> Tensor:
    return gaussian(pixels, sigma)


@corruption((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5))
def defocus_blur(pixels: Tensor, constants: tuple[int, float], draws: Draws) -> Tensor:
    height, width = pixels.shape[-2:]
    span = len(_disk(*constants)) - 1
    size = (_quick_length(height + span), _quick_length(width + span))
    spectrum = torch.fft.rfft2(mirrored(pixels, span // 2), s=size)
    spectrum *= _disk_spectrum(*constants, size, pixels.device)
    return torch.fft.irfft2(spectrum, s=size)[..., span : span + height, span : span + width]


@functools.cache
def _disk(radius: int, softness: float) -> np.ndarray:
    reach = max(radius, 8)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    disk = x * x + y * y <= radius * radius
    # Where the disk touches its frame, the reflection adds about 1% of light. The definition keeps that.
    soften = filter_matrix(len(disk), bell(softness, 1 if radius <= 8 else 2), "reflect")
    empty = max(0, reach - radius - 1)
    return (soften @ (disk / disk.sum()) @ soften.T)[empty : len(disk) - empty, empty : len(disk) - empty]


@functools.lru_cache(maxsize=16)
def _disk_spectrum(radius: int, softness: float, size: tuple[int, int], device: torch.device) -> Tensor:
    return torch.from_numpy(np.fft.rfft2(_disk(radius, softness), s=size).astype(np.complex64)).to(device)


def _quick_length(least: int) -> int:
    """The next length with only small factors, for which an FFT is quick."""
    return min(odd << max(1, math.ceil(math.log2(least / odd))) for odd in (1, 3, 5, 9, 15))


@corruption((10, 3), (15, 5), (15, 8), (15, 12), (20, 15))
def motion_blur(pixels: Tensor, constants: tuple[int, float], draws: Draws) -> Tensor:
    return streak(pixels, *constants, draws.between(-45, 45))


def streak(images: Tensor, radius: int, sigma: float, degrees: np.ndarray) -> Tensor:
    """Smear each image along its own direction, with half a bell curve of weights."""
    height, width = images.shape[-2:]
    weights = bell(sigma, 2 * radius)[2 * radius :]
    weights = weights[weights > _FAINT] / weights.sum()
    angles, steps = np.deg2rad(degrees), np.arange(len(weights))[:, None]
    down = np.ceil(steps * np.sin(angles) - 0.5).astype(int)
    right = np.ceil(steps * np.cos(angles) - 0.5).astype(int)
    # The library drops the steps that leave the image. Below its smallest size that would darken it badly.
    inside = ((abs(down) < height) & (abs(right) < width)) | (min(height, width) < 32)
    top, left = int(-down.min()), int(-right.min())
    padded = F.pad(images, (left, int(right.max()), top, int(down.max())), mode="replicate")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return _sum_of_windows(windows, down + top, right + left, (weights[:, None] * inside).astype(np.float32))


def _sum_of_windows(windows: Tensor, tops: np.ndarray, lefts: np.ndarray, weights: np.ndarray) -> Tensor:
    """The arrays are steps × samples."""
    count, channels, _, _, height, width = windows.shape
    total = windows.new_zeros(count, channels, height, width)
    if windows.is_cpu and channels * height * width >= 128 * 128:
        # A large window is worth a call of its own, which reads it in place.
        for row, (sample, own) in enumerate(zip(total, windows, strict=True)):
            for top, left, weight in zip(tops[:, row], lefts[:, row], weights[:, row].tolist(), strict=True):
                sample.add_(own[:, top, left], alpha=weight)
        return total
    rows = torch.arange(count, device=windows.device)
    steps = (torch.from_numpy(array).to(windows.device) for array in (tops, lefts, weights))
    for top, left, weight in zip(*steps, strict=True):
        total.addcmul_(windows[rows, :, top, left], weight.view(-1, 1, 1, 1))
    return total


@corruption((1.11, 0.01), (1.16, 0.01), (1.21, 0.02), (1.26, 0.02), (1.31, 0.03), piece=16)
def zoom_blur(pixels: Tensor, constants: tuple[float, float], draws: Draws) -> Tensor:
    """The mean of the image and a dozen enlargements of its centre.

    Each is a weighted sum of rows, then of columns, which `embedding_bag` does for all planes at once.
    """
    height, width = pixels.shape[-2:]
    strip = _STRIP if pixels.is_cpu else math.ceil(height / 8)
    rows, row_weights, columns, column_weights = _zoom_bags(height, width, *constants, strip, pixels.device)
    planes = pixels.view(-1, height, width)
    table = planes.permute(1, 2, 0).reshape(height, -1).contiguous()
    for top in range(0, height, strip):
        part = slice(top, top + strip)
        tall = _bags(table, rows[part], row_weights[part]).view(-1, len(planes))
        count = len(rows[part])
        summed = _bags(tall, columns[:count], column_weights[:count])
        planes[:, part] = summed.view(count, width, -1).permute(2, 0, 1)
    return pixels


def _bags(table: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(sources.flatten(0, 1), table, per_sample_weights=weights.flatten(0, 1), mode="sum")


@functools.lru_cache(maxsize=16)
def _zoom_bags(
    height: int, width: int, stop: float, step: float, strip: int, device: torch.device
) -> tuple[Tensor, ...]:
    zooms = [1.0, *np.arange(1, stop, step).tolist()]
    rows, row_weights = _zoom_taps(height, zooms)
    columns, column_weights = _zoom_taps(width, zooms)
    # The first pass leaves strip × zooms × width vectors.
    starts = np.arange(strip * len(zooms)).reshape(strip, 1, -1, 1) * width
    columns = (columns + starts).reshape(strip, width, -1)
    column_weights = np.tile(column_weights.reshape(width, -1) / len(zooms), (strip, 1, 1))
    return tuple(torch.from_numpy(array).to(device) for array in (rows, row_weights, columns, column_weights))


def _zoom_taps(size: int, zooms: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The two sources of each position in each zoom, and their weights: size × zooms × 2."""
    sources, weights = [], []
    for zoom in zooms:
        kept, enlarged = zoom_sizes(size, zoom)
        places = np.arange(size) * ((kept - 1) / max(enlarged - 1, 1))
        before = np.minimum(places.astype(int), kept - 1)
        sources.append(np.stack([before, np.minimum(before + 1, kept - 1)], axis=1) + (size - kept) // 2)
        # scipy's zoom gives black where rounding puts the last position a hair outside the image.
        inside = (places <= kept - 1) | (size < 32)
        weights.append(np.stack([1 - (places - before), places - before], axis=1) * inside[:, None])
    return np.stack(sources, axis=1), np.stack(weights, axis=1).astype(np.float32)


def zoom_sizes(size: int, zoom: float) -> tuple[int, int]:
    """The side of the centre that a zoom keeps, and that side once enlarged."""
    kept = math.ceil(size / zoom)
    return kept, round(kept * zoom)
