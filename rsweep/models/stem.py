"""A quicker input gradient for a network's first convolution on a CPU.

oneDNN pads the few channels of that gradient to a whole vector, and so wastes most of its work. Here an
ordinary convolution gives a whole tile of pixels as its channels, and the tiles are then laid side by side.
"""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_LANES = 16


def convert(layer: nn.Module) -> None:
    """Give a frozen layer the quicker gradient, if it is a plain, square convolution of few channels."""
    if type(layer) is not nn.Conv2d or layer.in_channels > 4 or layer.padding_mode != "zeros":
        return
    square = all(len(set(pair)) == 1 for pair in (layer.kernel_size, layer.stride, layer.padding))
    if not square or isinstance(layer.padding, str) or layer.groups > 1 or set(layer.dilation) != {1}:
        return
    stride = layer.stride[0]
    steps = max(1, math.isqrt(_LANES // layer.in_channels) // stride)  # of the layer, across one tile
    tile, reach = stride * steps, (layer.kernel_size[0] - 1) // stride
    # Pixel r of a tile gets the output d places on through the tap r - stride * d, where there is one.
    taps = tile + torch.arange(tile)[:, None] - stride * torch.arange(-reach, steps)
    padded = functional.pad(layer.weight.detach(), (tile, tile + stride * reach) * 2)
    weight = padded[:, :, taps[:, None, :, None], taps[None, :, None, :]].flatten(1, 3).transpose(0, 1)
    layer.__class__ = _Stem
    vars(layer)["tiling"] = weight.contiguous(memory_format=torch.channels_last), steps, reach


class _Stem(nn.Conv2d):
    tiling: tuple[Tensor, int, int]

    def forward(self, input: Tensor) -> Tensor:
        if not (input.requires_grad and input.ndim == 4):
            return super().forward(input)
        output: Tensor = _Gradient.apply(input, self)
        return output

    def input_gradient(self, upstream: Tensor, height: int, width: int) -> Tensor:
        (weight, steps, reach), stride, padding = self.tiling, self.stride[0], int(self.padding[0])

        def covers(margin: int) -> bool:
            ends = (stride * steps * ((side + reach + 2 * margin) // steps) for side in upstream.shape[2:])
            pairs = zip(ends, (height, width), strict=True)
            return all(end - stride * margin - padding >= size for end, size in pairs)

        margin = next(filter(covers, itertools.count()))
        tiles, start = (
            functional.conv2d(upstream, weight, None, steps, reach + margin),
            stride * margin + padding,
        )
        pixels = functional.pixel_shuffle(tiles, stride * steps)
        return pixels[:, :, start : start + height, start : start + width]


class _Gradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: _Stem) -> Tensor:
        ctx.layer, ctx.size = layer, images.shape[2:]
        return nn.Conv2d.forward(layer, images)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.input_gradient(upstream[0], *ctx.size), None
