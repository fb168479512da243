"""Changes of viewpoint. Each says where an output pixel comes from, and in which directions it can go."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from rsweep.perturb.image.settings import check_choice
from rsweep.perturb.image.warp import Direction, Motion

Candidates = Tensor | Iterator[Tensor]

_SIDES = ((1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0))
_CORNERS = ((1.0, 1.0), (-1.0, 1.0), (1.0, -1.0), (-1.0, -1.0))
_DIAGONALS = tuple((x / math.sqrt(2), y / math.sqrt(2)) for x, y in _CORNERS)
_MIRRORED_AXES = {"horizontal": (3,), "vertical": (2,), "both": (2, 3), "none": ()}


def _rotation(degrees: float, direction: Direction, width: int, height: int) -> np.ndarray:
    angle = math.radians(degrees * direction[0])
    return np.array(
        [[math.cos(angle), -math.sin(angle), 0], [math.sin(angle), math.cos(angle), 0], [0, 0, 1]]
    )


def _translation(share: float, direction: Direction, width: int, height: int) -> np.ndarray:
    right, down = direction
    return np.array([[1, 0, -share * right * width], [0, 1, -share * down * height], [0, 0, 1]])


def _scale(factor: float, direction: Direction, width: int, height: int) -> np.ndarray:
    return np.diag([1 / factor, 1 / factor, 1])


def _shear(degrees: float, direction: Direction, width: int, height: int) -> np.ndarray:
    slope = math.tan(math.radians(degrees))
    return np.array([[1, slope * direction[0], 0], [slope * direction[1], 1, 0], [0, 0, 1]])


def _perspective(degrees: float, direction: Direction, width: int, height: int) -> np.ndarray:
    """The image as a poster, turned about its centre line and seen from as far as its longer side."""
    angle, away = math.radians(degrees), np.array(direction)
    matrix = np.eye(3)
    matrix[:2, :2] += (1 / math.cos(angle) - 1) * np.outer(away, away)
    matrix[2, :2] = -math.tan(angle) / max(width, height) * away
    return matrix


def _crop(share: float, direction: Direction, width: int, height: int) -> np.ndarray:
    kept = math.sqrt(1 - share)
    right, down = direction[0] * (1 - kept) * width / 2, direction[1] * (1 - kept) * height / 2
    return np.array([[kept, 0, right], [0, kept, down], [0, 0, 1]])


def rotation(
    images: Tensor,
    level: float,
    seeds: Sequence[int],
    *,
    mode: str = "random",
    steps: int = 3,
    fill: float | str = 0.0,
) -> Candidates:
    """About the centre, by `level` degrees; anticlockwise when fixed."""
    return Motion("rotation", _rotation, _SIDES[:2]).apply(images, level, seeds, mode, steps, fill)


def translation(
    images: Tensor,
    level: float,
    seeds: Sequence[int],
    *,
    mode: str = "random",
    steps: int = 3,
    fill: float | str = 0.0,
) -> Candidates:
    """By `level` of the side, in one of eight directions; to the right when fixed."""
    return Motion("translation", _translation, _SIDES + _DIAGONALS).apply(
        images, level, seeds, mode, steps, fill
    )


def scale(
    images: Tensor,
    level: float,
    seeds: Sequence[int],
    *,
    mode: str = "random",
    steps: int = 3,
    fill: float | str = 0.0,
) -> Candidates:
    """About the centre, to `level` times the size."""
    return Motion("scale", _scale, _SIDES[:1], neutral=1).apply(images, level, seeds, mode, steps, fill)


def shear(
    images: Tensor,
    level: float,
    seeds: Sequence[int],
    *,
    mode: str = "random",
    steps: int = 3,
    fill: float | str = 0.0,
) -> Candidates:
    """Along the rows or the columns, by `level` degrees; the top leans to the right when fixed."""
    return Motion("shear", _shear, _SIDES).apply(images, level, seeds, mode, steps, fill)


def perspective(
    images: Tensor,
    level: float,
    seeds: Sequence[int],
    *,
    mode: str = "random",
    steps: int = 3,
    fill: float | str = 0.0,
) -> Candidates:
    """One side turned away by `level` degrees; the right side when fixed."""
    return Motion("perspective", _perspective, _SIDES).apply(images, level, seeds, mode, steps, fill)


def crop(
    images: Tensor, level: float, seeds: Sequence[int], *, mode: str = "random", steps: int = 3
) -> Candidates:
    """Cut away `level` of the area and enlarge the rest: the centre (when fixed), a side or a corner."""
    return Motion("crop", _crop, ((0.0, 0.0), *_SIDES, *_CORNERS)).apply(
        images, level, seeds, mode, steps, "edge"
    )


def flip(images: Tensor, level: str | None, seeds: Sequence[int]) -> Tensor:
    direction = "horizontal" if level is None else level
    check_choice("flip", "the level", direction, tuple(_MIRRORED_AXES))
    return images.flip(_MIRRORED_AXES[direction]) if _MIRRORED_AXES[direction] else images
