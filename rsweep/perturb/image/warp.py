"""Turns a geometric change, a level and a mode into warped images."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.kernel import pieces
from rsweep.perturb.image.settings import check_choice, check_count, check_fill

Direction = tuple[float, float]  # right, down

MODES = ("random", "fixed", "within", "worst")
_PADDINGS = {"edge": "border", "reflect": "reflection"}


@dataclass(frozen=True)
class Motion:
    name: str
    source: Callable[[float, Direction, int, int], np.ndarray]
    """From (level, direction, width, height) to the homography that finds an output pixel in the input."""
    directions: tuple[Direction, ...]  # the first is that of the mode "fixed"
    neutral: float = 0

    def apply(
        self, images: Tensor, level: float, seeds: Sequence[int], mode: str, steps: int, fill: float | str
    ) -> Tensor | Iterator[Tensor]:
        check_choice(self.name, "mode", mode, MODES)
        check_count(self.name, "steps", steps)
        check_fill(self.name, fill, tuple(_PADDINGS))
        if level == self.neutral:
            return images
        if mode == "worst":
            return self._grid(images, level, steps, fill)
        if mode == "fixed":
            return self._warped(images, [(level, self.directions[0])] * len(images), fill)
        poses = [
            (
                self._part(level, share) if mode == "within" else level,
                self.directions[int(pick * len(self.directions))],
            )
            for pick, share in Draws.of(seeds, images).numbers[:, :2].tolist()
        ]
        return self._warped(images, poses, fill)

    def _grid(self, images: Tensor, level: float, steps: int, fill: float | str) -> Iterator[Tensor]:
        """Harshest first. The clean image is a candidate too, so the worst is never better than clean."""
        for step in range(steps, 0, -1):
            for direction in self.directions:
                yield self._warped(images, [(self._part(level, step / steps), direction)] * len(images), fill)
        yield images

    def _part(self, level: float, share: float) -> float:
        return level**share if self.neutral == 1 else level * share

    def _warped(self, images: Tensor, poses: list[tuple[float, Direction]], fill: float | str) -> Tensor:
        height, width = images.shape[-2:]
        matrices = {pose: self.source(*pose, width, height) for pose in set(poses)}
        return warp(images, np.array([matrices[pose] for pose in poses]).reshape(-1, 3, 3), fill)


def warp(images: Tensor, matrices: np.ndarray, fill: float | str) -> Tensor:
    """Bilinear sampling through one homography for each image, in pixels from the image's centre."""
    height, width = images.shape[-2:]
    to_grid = torch.tensor(
        matrices * [[2 / width], [2 / height], [1]], dtype=torch.float32, device=images.device
    )
    x = torch.arange(width, device=images.device) - (width - 1) / 2
    y = torch.arange(height, device=images.device)[:, None] - (height - 1) / 2
    result = images.new_empty(images.shape)
    for rows in pieces(images, 2):
        by_x, by_y, offset = to_grid[rows, :, :, None, None].unbind(2)
        points = by_x * x + (by_y * y + offset)
        # Beyond the horizon the divisor is negative; such points go far outside, not back into the image.
        grid = (points[:, :2] / points[:, 2:].clamp_(min=1e-4)).permute(0, 2, 3, 1)
        torch.clamp(_sampled(images[rows], grid, fill), 0, 1, out=result[rows])
    return result


def _sampled(images: Tensor, grid: Tensor, fill: float | str) -> Tensor:
    if isinstance(fill, str):
        return F.grid_sample(images, grid, padding_mode=_PADDINGS[fill], align_corners=False)
    if fill == 0:
        return F.grid_sample(images, grid, align_corners=False)
    return F.grid_sample(images - fill, grid, align_corners=False).add_(fill)
