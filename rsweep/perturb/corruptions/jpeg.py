"""What saving and loading a JPEG does to pixels.

The batched form is baseline JPEG (ITU-T T.81) with 4:2:0 chroma and the tables, padding and rounding of
libjpeg, without the lossless coding in between.
"""

import functools
import io

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from rsweep.perturb.corruptions.kernel import pieces

_CODEC_PIXELS = 96 * 96  # below this, the calls for each image cost more than the arithmetic
_TO_YCC = ((0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))
_TO_RGB = ((1.0, 0.0, 1.402), (1.0, -0.344136, -0.714136), (1.0, 1.772, 0.0))


def compressed(images: Tensor, quality: int) -> Tensor:
    """The images after a JPEG at libjpeg's `quality`. For photos on a CPU, libjpeg itself is quickest."""
    result = images.new_empty(images.shape)
    use_codec = images.is_cpu and images.shape[2] * images.shape[3] >= _CODEC_PIXELS
    for rows in pieces(images):
        pixels = torch.mul(images[rows], 255, out=result[rows]).round_().clamp_(0, 255)
        if use_codec:
            pixels.copy_(_through_codec(pixels.short().byte(), quality)).div_(255)
        else:
            torch.clamp(round_trip(pixels, quality), 0, 255, out=pixels).div_(255)
    return result


def _through_codec(pixels: Tensor, quality: int) -> Tensor:
    """Overwrites the bytes. They go plane by plane, which Pillow interleaves quicker than torch."""
    for planes in pixels.numpy():
        mode, size = "RGB" if len(planes) == 3 else "L", planes.shape[:0:-1]
        file = io.BytesIO()
        bands = [Image.frombuffer("L", size, plane, "raw", "L", 0, 1) for plane in planes]
        Image.merge(mode, bands).save(file, "JPEG", quality=quality)
        decoded = Image.open(file, formats=["JPEG"])
        for plane, band in zip(planes, mode, strict=True):
            plane[:] = np.frombuffer(decoded.tobytes("raw", band), np.uint8).reshape(plane.shape)
    return pixels


def round_trip(pixels: Tensor, quality: int) -> Tensor:
    """From whole grey levels to whole grey levels, which may lie outside 0 to 255."""
    height, width = pixels.shape[-2:]
    if pixels.shape[1] == 1:
        return _quantised(pixels - 128, quality, 0).add_(128)
    ycc = _mixed(_padded(pixels, 2, 16), _TO_YCC).round_()
    light = _quantised(ycc[:, :1] - 128, quality, 0)
    torch.add(light, 128, out=ycc[:, :1])
    chroma = _quantised(_halved(ycc[:, 1:]), quality, 1)
    # The decoder knows nothing of the padding, so the last real column is the edge.
    chroma[..., (width + 1) // 2 :] = chroma[..., (width - 1) // 2, None]
    _double(chroma, ycc[:, 1:])
    return _mixed(ycc, _TO_RGB).round_()[..., :height, :width]


def _mixed(planes: Tensor, weights: tuple[tuple[float, ...], ...]) -> Tensor:
    mixed = torch.empty_like(planes)
    first, *others = planes.unbind(1)
    for target, (weight, *rest) in zip(mixed.unbind(1), weights, strict=True):
        torch.mul(first, weight, out=target)
        for plane, share in zip(others, rest, strict=True):
            if share:
                target.add_(plane, alpha=share)
    return mixed


def _padded(planes: Tensor, rows: int, columns: int) -> Tensor:
    below, right = -planes.shape[2] % rows, -planes.shape[3] % columns
    return F.pad(planes, (0, right, 0, below), mode="replicate") if below or right else planes


def _halved(planes: Tensor) -> Tensor:
    pairs = planes[:, :, ::2] + planes[:, :, 1::2]
    sums = pairs[..., ::2] + pairs[..., 1::2]
    return sums.add_(_bias(sums.shape[3], planes.device)).mul_(0.25).floor_()


def _double(planes: Tensor, target: Tensor) -> None:
    """libjpeg's triangle filter: three parts of the nearest sample to one of the next."""
    padded = F.pad(planes, (1, 1, 1, 1), mode="replicate").mul_(1 / 16)
    wide = planes.new_empty(*padded.shape[:3], target.shape[3])
    torch.add(padded[..., :-2] + 8 / 64, padded[..., 1:-1], alpha=3, out=wide[..., ::2])
    torch.add(padded[..., 2:] + 7 / 64, padded[..., 1:-1], alpha=3, out=wide[..., 1::2])
    torch.add(wide[:, :, :-2], wide[:, :, 1:-1], alpha=3, out=target[:, :, ::2])
    torch.add(wide[:, :, 2:], wide[:, :, 1:-1], alpha=3, out=target[:, :, 1::2])
    target.floor_()


def _quantised(planes: Tensor, quality: int, table: int) -> Tensor:
    """Planes centred on 0, after each 8 × 8 block's cosine coefficients are rounded to the table's steps."""
    height, width = planes.shape[-2:]
    padded = _padded(planes, 8, 8)
    forward, backward = _cosines(planes.device)
    divisors, steps = _steps(quality, table, padded.shape[3], planes.device)
    coefficients = _transformed(padded.reshape(-1, 8, padded.shape[3]), forward)
    coefficients.round_().mul_(divisors).round_().mul_(steps)
    restored = _transformed(coefficients, backward).add_(2.0**-10).round_().clamp_(-128, 127)
    return restored.view(padded.shape)[..., :height, :width]


def _transformed(strips: Tensor, basis: Tensor) -> Tensor:
    strips = torch.bmm(basis.expand(len(strips), 8, 8), strips)
    return (strips.view(-1, 8) @ basis.T).view_as(strips)


@functools.cache
def _cosines(device: torch.device) -> tuple[Tensor, Tensor]:
    """The transform and its inverse. As in libjpeg, coefficients are 8 times the orthonormal ones."""
    basis = np.cos(np.arange(8)[:, None] * (np.arange(8) + 0.5) * np.pi / 8) * np.sqrt(2)
    basis[0] = 1
    forward = torch.tensor(basis, dtype=torch.float32, device=device)
    return forward, (forward.T / 8).contiguous()


@functools.lru_cache(maxsize=64)
def _steps(quality: int, table: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The encoder's own table along a strip of blocks: what to multiply by before rounding, and after."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", quality=quality)
    steps = 8.0 * np.tile(np.reshape(Image.open(file).quantization[table], (8, 8)), width // 8)  # type: ignore[attr-defined]
    divisors = (1 + 2.0**-20) / steps  # a half goes away from zero
    return torch.tensor(divisors).float().to(device), torch.tensor(steps).float().to(device)


@functools.lru_cache(maxsize=16)
def _bias(width: int, device: torch.device) -> Tensor:
    """libjpeg rounds a mean of four down and up in turn."""
    return (torch.arange(width, device=device) % 2 + 1).float()
