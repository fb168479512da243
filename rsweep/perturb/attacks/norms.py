"""Distances between images, and whether an example keeps to its budget."""

import math

import torch
from torch import Tensor

from rsweep.catalog import Norm

_ORDERS = {"Linf": math.inf, "L2": 2, "L1": 1}
_HAIR = 1e-6  # float32 rounding of one pixel, with room to spare


def distance(examples: Tensor, images: Tensor, norm: Norm) -> Tensor:
    """L0 counts pixels, however many of their channels changed."""
    change = examples - images
    if norm == "L0":
        return (change.abs() > _HAIR).any(1).flatten(1).sum(1).float()
    if norm == "Linf":
        return change.abs_().flatten(1).amax(1)
    length: Tensor = torch.linalg.vector_norm(change.flatten(1), _ORDERS[norm], dim=1)
    return length


def is_legal(examples: Tensor, distances: Tensor, norm: Norm, eps: float | None) -> Tensor:
    """Finite, inside the input range and inside the budget, but for rounding."""
    pixels = examples.flatten(1)
    legal = (pixels.amin(1) >= -_HAIR) & (pixels.amax(1) <= 1 + _HAIR)  # false for NaN
    if eps is None:
        return legal
    count = pixels.shape[1]
    rounding = {"Linf": 2e-7, "L2": 6e-8 * math.sqrt(count), "L1": 3e-8 * count, "L0": 0.0}[norm]
    return legal & (distances <= eps * (1 + 1e-5) + rounding)
