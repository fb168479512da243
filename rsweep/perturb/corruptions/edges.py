"""The three operations of OpenCV that spatter is defined by, for batches of one-channel images."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

_GROWTH = 8  # pixels that an edge may grow along a weak ridge; fixed, so that the host never has to look
_UNIT = 500  # distances are whole multiples of 1 / _UNIT, which fit 16 bits
_CHAMFER = {1.0: ((0, 1), (1, 0)), 1.4: ((1, 1), (1, -1)), 2.1969: ((1, 2), (2, 1), (1, -2), (2, -1))}


def neighbours(padded: Tensor, margin: int) -> Callable[[int, int], Tensor]:
    """A function that gives the unpadded image's neighbours at (down, right), as a view."""
    height, width = padded.shape[2] - 2 * margin, padded.shape[3] - 2 * margin
    return lambda down, right: padded.narrow(2, margin + down, height).narrow(3, margin + right, width)


def canny(planes: Tensor, low: int, high: int) -> Tensor:
    """1 on the edges of Canny (1986) and 0 elsewhere, from whole grey levels."""
    padded = F.pad(planes, (1, 1, 1, 1), mode="replicate")
    slopes = padded[..., 2:] - padded[..., :-2]
    across = (slopes[:, :, :-2] + slopes[:, :, 2:]).add_(slopes[:, :, 1:-1], alpha=2)
    slopes = padded[:, :, 2:] - padded[:, :, :-2]
    down = (slopes[..., :-2] + slopes[..., 2:]).add_(slopes[..., 1:-1], alpha=2)
    strength = across.abs().add_(down.abs())
    weak = _ridges(strength, across, down).mul_(_above(strength, low))
    edges = (weak * _above(strength, high)).to(torch.uint8)
    weak = weak.to(torch.uint8)
    for _ in range(_GROWTH):
        padded = F.pad(edges, (1, 1, 1, 1))
        rows = (padded[:, :, :-2] | padded[:, :, 1:-1]).bitwise_or_(padded[:, :, 2:])
        edges = (rows[..., :-2] | rows[..., 1:-1]).bitwise_or_(rows[..., 2:]).bitwise_and_(weak)
    return edges


def _ridges(strength: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """1 where the gradient is stronger than at both neighbours along its own direction."""
    at = neighbours(F.pad(strength, (1, 1, 1, 1)), 1)
    level = (across.abs() * math.tan(math.pi / 8)).sub_(down.abs()).sign_().clamp_(min=0)
    upright = (down.abs() * math.tan(math.pi / 8)).sub_(across.abs()).sign_().clamp_(min=0)
    falling = (across * down).clamp_(0, 1)
    rival = torch.maximum(at(-1, 1), at(1, -1)).lerp_(torch.maximum(at(-1, -1), at(1, 1)), falling)
    # A tie along a row or a column goes to the earlier pixel.
    rival.lerp_(torch.maximum(at(0, -1), at(0, 1) - 1), level)
    rival.lerp_(torch.maximum(at(-1, 0), at(1, 0) - 1), upright)
    return _above(strength, rival)


def _above(values: Tensor, bound: Tensor | int) -> Tensor:
    """`values > bound` for whole numbers, as floats; on a CPU, booleans are several times slower."""
    return (values - bound).clamp_(0, 1)


def distance(edges: Tensor, most: int) -> Tensor:
    """The 5 × 5 chamfer distance (Borgefors, 1986) to the nearest edge, up to `most`.

    A shortest path repeats at most two kinds of step, so each kind is tried once in strides of 1, 2, 4, ...
    """
    height, width = edges.shape[-2:]
    nearest = (1 - edges).short().mul_(most * _UNIT)
    for length, steps in _CHAMFER.items():
        for down, right in steps:
            for stride in (2**power for power in range(int(most / length).bit_length())):
                rows, columns = height - down * stride, width - abs(right) * stride
                if min(rows, columns) > 0:
                    further = nearest + round(length * stride * _UNIT)
                    upper = (..., slice(rows), slice(columns) if right >= 0 else slice(-columns, None))
                    lower = (..., slice(-rows, None), slice(-columns, None) if right >= 0 else slice(columns))
                    nearest[upper].clamp_max_(further[lower])
                    nearest[lower].clamp_max_(further[upper])
    return nearest.float().div_(_UNIT)


def equalised(planes: Tensor, levels: int) -> Tensor:
    """Whole numbers below `levels`, spread over 0 to 255 by histogram equalisation."""
    values = planes.flatten(1)
    bins = values.long()
    counts = values.new_zeros(len(values), levels).scatter_add_(1, bins, torch.ones_like(values))
    lowest = counts.gather(1, values.amin(dim=1, keepdim=True).long())
    rest = values.shape[1] - lowest
    table = ((counts.cumsum(1) - lowest) * (255 / rest.clamp(min=1))).round_()
    table = torch.where(rest > 0, table, values[:, :1])  # a flat image stays as it is
    return table.gather(1, bins).view_as(planes)
