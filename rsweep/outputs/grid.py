"""Pictures or texts in rows and columns, each with a caption."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from rsweep.outputs import words
from rsweep.outputs.drawing import FAINT, INK, RULE, font, png

_GAP, _LINE, _SMALL = 10, 15, 11
_NARROWEST, _WIDEST = 128, 224
_TEXT_SIZE = (260, 8 * _LINE + 8)


@dataclass(frozen=True)
class Tile:
    content: np.ndarray | str  # an image, CHW in [0, 1], or text
    captions: Sequence[str] = ()
    colour: str = FAINT  # of the first caption


def grid(title: str, headings: Sequence[str], rows: Sequence[Sequence[Tile | None]]) -> bytes:
    """A PNG. Small images are enlarged pixel by pixel, so that what is seen is what was scored."""
    tiles = [tile for row in rows for tile in row if tile]
    columns = max([len(headings), *map(len, rows)])
    sizes = [_size(tile.content, _WIDEST if columns <= 4 else 168) for tile in tiles] or [(_NARROWEST, 0)]
    width, height = max(_NARROWEST, *(w for w, _ in sizes)), max(h for _, h in sizes)
    pitch = height + _GAP + _LINE * max((len(tile.captions) for tile in tiles), default=0)
    top = 32 + (_LINE + 4 if headings else 0)
    across = max(_GAP + columns * (width + _GAP), min(round(font(14).getlength(title)) + 2 * _GAP, 640))
    image = Image.new("RGB", (across, top + len(rows) * pitch), "white")
    pen = ImageDraw.Draw(image)
    _write(pen, (_GAP, 8), title, across - 2 * _GAP, 14, INK)
    for column, heading in enumerate(headings):
        _write(pen, (_GAP + column * (width + _GAP), 32), heading, width, 12, INK)
    remaining = iter(sizes)
    for line, row in enumerate(rows):
        for column, tile in enumerate(row):
            if tile:
                x, y = _GAP + column * (width + _GAP), top + line * pitch
                image.paste(_picture(tile.content, next(remaining)), (x, y))
                for i, caption in enumerate(tile.captions):
                    at = x, y + height + 2 + i * _LINE
                    _write(pen, at, caption, width + 6, _SMALL, FAINT if i else tile.colour)
    return png(image)


def content(inputs: np.ndarray, position: int) -> np.ndarray | str:
    return inputs[position] if inputs.ndim == 4 else str(inputs[position])


def _size(shown: np.ndarray | str, widest: int) -> tuple[int, int]:
    if isinstance(shown, str):
        return _TEXT_SIZE
    height, width = shown.shape[1:]
    longest = max(height, width)
    factor = widest / longest if longest > widest else min(-(-_NARROWEST // longest), widest // longest)
    return max(1, round(width * factor)), max(1, round(height * factor))


def _picture(shown: np.ndarray | str, size: tuple[int, int]) -> Image.Image:
    if isinstance(shown, str):
        image = Image.new("RGB", size, RULE)
        lines = textwrap.wrap(words.clip(shown, 400), 34, max_lines=8, placeholder=" …")
        ImageDraw.Draw(image).multiline_text((5, 4), "\n".join(lines), INK, font(_SMALL), spacing=4)
        return image
    channels = shown[:3] if len(shown) >= 3 else shown[[0, 0, 0]]
    pixels = np.rint(np.nan_to_num(channels).clip(0, 1) * 255).astype(np.uint8)
    image = Image.fromarray(pixels.transpose(1, 2, 0))
    return image.resize(size, Image.Resampling.NEAREST if size[0] >= image.width else Image.Resampling.BOX)


def _write(
    pen: ImageDraw.ImageDraw, at: tuple[int, int], text: str, room: int, size: int, colour: str
) -> None:
    text = words.clip(text, 200)
    while len(text) > 2 and (length := font(size).getlength(text)) > room:
        text = words.clip(text, max(2, min(len(text) - 1, int(len(text) * room / length))))
    pen.text(at, text, colour, font(size))
