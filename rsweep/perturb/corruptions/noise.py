"""Noise, drawn for each pixel and channel."""

import functools

import numpy as np
import torch
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.kernel import corruption

_QUANTILE_BITS = 12


@corruption(0.08, 0.12, 0.18, 0.26, 0.38)
def gaussian_noise(pixels: Tensor, sigma: float, draws: Draws) -> Tensor:
    return pixels.add_(draws.normal(pixels.shape[1:], 255 * sigma))


@corruption(0.15, 0.2, 0.35, 0.45, 0.6)
def speckle_noise(pixels: Tensor, sigma: float, draws: Draws) -> Tensor:
    return pixels.mul_(draws.normal(pixels.shape[1:], sigma).add_(1))


@corruption(0.03, 0.06, 0.09, 0.17, 0.27)
def impulse_noise(pixels: Tensor, share: float, draws: Draws) -> Tensor:
    # -1 and 1 for half of `share` each, else 0; the final clamp makes black and white of them.
    hits = draws.signed(pixels.shape[1:]).mul_(1 / (1 - share)).trunc_()
    return pixels.add_(hits, alpha=255)


@corruption(60, 25, 12, 5, 3)
def shot_noise(pixels: Tensor, photons: int, draws: Draws) -> Tensor:
    """A Poisson count of photons, of which white has `photons` on average."""
    quantiles = draws.integers(pixels.shape[1:], _QUANTILE_BITS).bitwise_and_(2**_QUANTILE_BITS - 1)
    entries = quantiles.add_(pixels.int(), alpha=2**_QUANTILE_BITS).view(1, -1).long()
    return pixels.copy_(_poisson_table(photons, pixels.device).gather(1, entries).view_as(pixels))


@functools.lru_cache(maxsize=16)
def _poisson_table(photons: int, device: torch.device) -> Tensor:
    """The noisy grey level for each clean one and quantile. A look-up is far quicker than a draw."""
    rates = np.arange(256)[:, None] / 255 * photons
    ratios = np.hstack([np.exp(-rates), rates / np.arange(1, photons)])
    steps = 2**_QUANTILE_BITS
    ends = np.rint(ratios.cumprod(axis=1).cumsum(axis=1) * steps).astype(int)
    lengths = np.diff(ends, axis=1, prepend=0, append=steps)
    levels = np.tile(np.arange(photons + 1) * 255 // photons, 256).astype(np.uint8)
    return torch.from_numpy(levels.repeat(lengths.ravel()))[None].to(device)
