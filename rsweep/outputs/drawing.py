"""A few shapes, drawn as SVG for the report or as PNG. A plotting library would cost seconds of each run."""

import functools
import html
import importlib.util
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from PIL import Image, ImageColor, ImageDraw, ImageFont

Point = tuple[float, float]
INK, FAINT, RULE = "#1c2530", "#5b6775", "#e1e5ea"
_SHARPNESS = 2  # pixels of a PNG for each unit; the screen scales them down, which smooths the lines


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    colour: str
    width: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Area:
    points: Sequence[Point]
    colour: str
    opacity: float = 0.16


@dataclass(frozen=True)
class Dot:
    at: Point
    colour: str
    hint: str = ""


@dataclass(frozen=True)
class Text:
    at: Point  # on the baseline
    text: str
    anchor: Literal["start", "middle", "end"] = "middle"
    colour: str = FAINT
    size: int = 11


Shape = Line | Area | Dot | Text


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    shapes: Sequence[Shape]

    def svg(self, label: str) -> str:
        start = f'<svg viewBox="0 0 {self.width} {self.height}" role="img" aria-label="{html.escape(label)}">'
        return start + "".join(map(_element, self.shapes)) + "</svg>"

    def image(self) -> Image.Image:
        image = Image.new("RGB", (self.width * _SHARPNESS, self.height * _SHARPNESS), "white")
        pen = ImageDraw.Draw(image, "RGBA")
        for shape in self.shapes:
            _paint(pen, shape)
        return image


def png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Matplotlib's DejaVu, found without importing it: Pillow's own font lacks most accented letters."""
    package = importlib.util.find_spec("matplotlib")
    file = Path(package.origin or "").parent / "mpl-data/fonts/ttf/DejaVuSans.ttf" if package else None
    if file is None or not file.is_file():
        return ImageFont.load_default(size)
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


def _element(shape: Shape) -> str:
    if isinstance(shape, Text):
        return (
            f'<text x="{shape.at[0]:.1f}" y="{shape.at[1]:.1f}" text-anchor="{shape.anchor}" '
            f'fill="{shape.colour}" font-size="{shape.size}">{html.escape(shape.text)}</text>'
        )
    if isinstance(shape, Dot):
        return (
            f'<circle cx="{shape.at[0]:.1f}" cy="{shape.at[1]:.1f}" r="3" fill="{shape.colour}">'
            f"<title>{html.escape(shape.hint)}</title></circle>"
        )
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
    if isinstance(shape, Area):
        return f'<polygon points="{points}" fill="{shape.colour}" opacity="{shape.opacity}"/>'
    dashes = ' stroke-dasharray="5 4"' if shape.dashed else ""
    stroke = f'stroke="{shape.colour}" stroke-width="{shape.width}"{dashes}'
    return f'<polyline points="{points}" fill="none" {stroke}/>'


def _paint(pen: ImageDraw.ImageDraw, shape: Shape) -> None:
    if isinstance(shape, Text):
        anchor = {"start": "ls", "middle": "ms", "end": "rs"}[shape.anchor]
        pen.text(_pixel(shape.at), shape.text, shape.colour, font(shape.size * _SHARPNESS - 2), anchor)
    elif isinstance(shape, Dot):
        pen.circle(_pixel(shape.at), 3 * _SHARPNESS, shape.colour)
    elif isinstance(shape, Area):
        colour = (*ImageColor.getrgb(shape.colour), round(255 * shape.opacity))
        pen.polygon([_pixel(point) for point in shape.points], colour)
    else:
        for stroke in _dashes(shape.points[0], shape.points[-1]) if shape.dashed else [shape.points]:
            pen.line([_pixel(p) for p in stroke], shape.colour, round(shape.width * _SHARPNESS), "curve")


def _dashes(start: Point, end: Point) -> list[Sequence[Point]]:
    (x, y), across, down = start, end[0] - start[0], end[1] - start[1]
    count = max(1, round(abs(complex(across, down)) / 9))
    return [[(x + across * t / count, y + down * t / count) for t in (i, i + 0.55)] for i in range(count)]


def _pixel(point: Point) -> Point:
    return point[0] * _SHARPNESS, point[1] * _SHARPNESS
