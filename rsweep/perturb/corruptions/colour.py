"""Brightness, contrast and saturation. The changes in HSV have closed forms in RGB, so no hue is computed."""

import functools
import logging

import torch
from torch import Tensor

from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.kernel import corruption


@corruption(0.1, 0.2, 0.3, 0.4, 0.5)
def brightness(pixels: Tensor, lift: float, draws: Draws) -> Tensor:
    value = pixels.amax(dim=1, keepdim=True)
    lifted = (value + 255 * lift).clamp_(max=255)
    return pixels.sub_(value).mul_(lifted / value.clamp(min=1)).add_(lifted)


@corruption(0.4, 0.3, 0.2, 0.1, 0.05)
def contrast(pixels: Tensor, kept: float, draws: Draws) -> Tensor:
    # Sums of whole numbers are exact in any order, so the mean cannot depend on the batch.
    totals = pixels.sum(dim=3, keepdim=True).long().sum(dim=2, keepdim=True)
    return pixels.mul_(kept).add_(totals * ((1 - kept) / (pixels.shape[2] * pixels.shape[3])))


@corruption((0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2))
def saturate(pixels: Tensor, constants: tuple[float, float], draws: Draws) -> Tensor:
    if pixels.shape[1] == 1:
        _warn_of_no_colour()
        return pixels
    factor, lift = constants
    value = pixels.amax(dim=1, keepdim=True)
    chroma = value - pixels.amin(dim=1, keepdim=True)
    new_chroma = torch.minimum((chroma * factor).add_(value * lift), value)
    pixels.sub_(value)
    # A grey pixel has hue 0, so it turns red.
    pixels[:, 1:].sub_((1 - chroma).clamp_(min=0))
    return pixels.mul_(new_chroma.div_(chroma.clamp_(min=1))).add_(value)


@functools.cache
def _warn_of_no_colour() -> None:
    logging.getLogger("rsweep").warning(
        "imagecorruptions.saturate leaves one-channel images as they are, so its result says nothing."
    )
