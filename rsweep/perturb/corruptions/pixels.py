"""Between images in [0, 1] and 8-bit grey levels."""

from torch import Tensor

from rsweep.errors import SpecError


def severity(level: float) -> int:
    if level not in (1, 2, 3, 4, 5):
        raise SpecError(f"a corruption's severity is 1, 2, 3, 4 or 5, not {level}.")
    return int(level)


def to_bytes(images: Tensor) -> Tensor:
    return (images * 255).round_().clamp_(0, 255).short().byte()  # quicker in two steps


def from_bytes(pixels: Tensor) -> Tensor:
    return pixels.float() / 255


def luma(images: Tensor) -> Tensor:
    """The grey version of a batch, by the weights of ITU-R BT.601."""
    if images.shape[1] == 1:
        return images
    red, green, blue = images.split(1, dim=1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)
