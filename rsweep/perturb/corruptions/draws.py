"""Random numbers that belong to a sample.

Each number is a hash of the sample's seed, a stream and a position. A whole batch is therefore drawn at
once on its own device, with the same bits on every device and no generator whose state could leak.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_STREAMS = 4  # independent fields, and as many single numbers, for each sample


@dataclass(frozen=True)
class Draws:
    keys: Tensor  # samples × streams × 2, int32, on the device
    numbers: np.ndarray  # samples × streams, uniform in [0, 1); on the host, where they can steer slicing

    @classmethod
    def of(cls, seeds: Sequence[int], images: Tensor) -> "Draws":
        if len(seeds) != len(images):
            raise ValueError(f"{len(images)} images need as many seeds, not {len(seeds)}")
        start = _splitmix(np.array(seeds, dtype=np.uint64))
        words = _splitmix(start[:, None] + np.arange(2 * _STREAMS, dtype=np.uint64))
        keys = words[:, :_STREAMS].copy().view(np.int32).reshape(-1, _STREAMS, 2)
        return cls(torch.from_numpy(keys).to(images.device), (words[:, _STREAMS:] >> 11) * 2.0**-53)

    def __getitem__(self, rows: slice) -> "Draws":
        return Draws(self.keys[rows], self.numbers[rows])

    def between(self, low: float, high: float, stream: int = 0) -> np.ndarray:
        """One number for each sample."""
        return low + (high - low) * self.numbers[:, stream]

    def integers(self, shape: Sequence[int], bits: int, stream: int = 0) -> Tensor:
        """A field for each sample, of signed whole numbers from -2**(bits - 1) to 2**(bits - 1) - 1."""
        first, second = self.keys[:, stream].split(1, dim=1)
        state = _positions(math.prod(shape), self.keys.device) ^ first
        # The multipliers are those of Wellons's lowbias32; products wrap at 32 bits.
        state *= 0x7FEB352D
        state ^= (state >> 15).bitwise_and_(0x1FFFF)
        state += second
        state *= 0x846CA68B - 2**32
        state ^= (state >> 16).bitwise_and_(0xFFFF)
        state *= 0x7FEB352D
        state >>= 32 - bits
        return state.view(len(state), *shape)

    def signed(self, shape: Sequence[int], stream: int = 0) -> Tensor:
        """A field for each sample, uniform strictly between -1 and 1."""
        return self.integers(shape, 23, stream).float().add_(0.5).mul_(2.0**-22)

    def normal(self, shape: Sequence[int], sigma: float, stream: int = 0) -> Tensor:
        return self.signed(shape, stream).erfinv_().mul_(math.sqrt(2) * sigma)


def _splitmix(state: np.ndarray) -> np.ndarray:
    """SplitMix64 (Steele, Lea and Flood, 2014), which makes neighbouring seeds unrelated."""
    state = (state + 1) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> 31)


@functools.lru_cache(maxsize=16)
def _positions(count: int, device: torch.device) -> Tensor:
    """Positions hashed once for all samples, so that the hash for each sample can be short."""
    words = _splitmix(np.arange(count, dtype=np.uint64)) >> 32
    return torch.from_numpy(words.astype(np.uint32).view(np.int32)).to(device)
