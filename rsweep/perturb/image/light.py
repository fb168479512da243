"""Changes of light and colour. They act on the stored pixel values, not on linear light."""

from collections.abc import Sequence

from torch import Tensor

from rsweep.errors import SpecError
from rsweep.perturb.corruptions.pixels import luma
from rsweep.perturb.image.settings import check_choice, check_fill

_CHANNELS = ("red", "green", "blue")


def luminosity(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """Every value times 1 + level."""
    return images if level == 0 else (images * (1 + level)).clamp_(0, 1)


def gamma(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """Every value to the power of level."""
    # The last bit of `pow` depends on a value's place in the batch.
    return images if level == 1 else images.clamp(0, 1).log_().mul_(level).exp_()


def contrast(images: Tensor, level: float, seeds: Sequence[int]) -> Tensor:
    """Every value's distance from the image's mean grey, times 1 + level."""
    if level == 0:
        return images
    mean = luma(images).mean(dim=3, keepdim=True).mean(dim=2, keepdim=True)
    return (images - mean).mul_(1 + level).add_(mean).clamp_(0, 1)


def drop_channel(images: Tensor, level: str, seeds: Sequence[int], *, fill: float = 0.0) -> Tensor:
    check_choice("drop_channel", "the level", level, (*_CHANNELS, "none"))
    check_fill("drop_channel", fill)
    if level == "none":
        return images
    if images.shape[1] != len(_CHANNELS):
        raise SpecError("image.drop_channel needs colour images, and these are grey. Remove the assessor.")
    result = images.clone()
    result[:, _CHANNELS.index(level)] = fill
    return result
