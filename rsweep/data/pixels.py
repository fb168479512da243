"""From the bytes of an image file, or from an array, to the pixels that a model takes."""

import io
import warnings
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from rsweep.data.source import Unreadable
from rsweep.data.types import Framing
from rsweep.errors import SpecError

MAX_PIXELS = 128_000_000
EXTENSIONS = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp", "avif", "jp2"}
    | {"ppm", "pgm", "pbm", "pnm"}
)
# Naming the formats keeps Pillow from handing a file to another program, as it does with EPS.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_ORIENTATION = 0x0112

Size = tuple[int, int]  # height, width


def peek(content: bytes) -> tuple[Size, bool] | None:
    """The upright size and whether the image has colour; None if it cannot be opened."""
    try:
        image = _open(content)
        return _upright_size(image), _has_colour(image)
    except MemoryError:
        raise
    except Exception:
        return None


def decode(content: bytes, framing: Framing, channels: int) -> np.ndarray:
    """One framed image, CHW and uint8."""
    try:
        image = _open(content)
        size = _upright_size(image)
        if framing.decoder == "pillow_draft" and (target := _resized(size, framing)) != size:
            image.draft(None, target[::-1] if size == image.size[::-1] else target)
            framing = replace(framing, resize=target)
        if framing.decoder == "opencv":
            image = _decode_with_opencv(content)
        else:
            ImageOps.exif_transpose(image, in_place=True)
        image, mode = _eight_bits(image), "L" if channels == 1 else "RGB"
        if image.mode == "P" and "transparency" in image.info:
            image = image.convert("RGBA")
        pixels = np.asarray(_frame(image if image.mode == mode else image.convert(mode), framing))
    except (Unreadable, SpecError, MemoryError):
        raise
    except Image.UnidentifiedImageError as error:
        raise Unreadable("not an image in a known format") from error
    except Exception as error:  # the bytes are in memory, so even an OSError is the file's own fault
        raise Unreadable(f"corrupt image: {error}") from error
    return pixels[None] if channels == 1 else pixels.transpose(2, 0, 1)


def frame_batch(images: np.ndarray, framing: Framing) -> np.ndarray:
    """Frame NCHW images, uint8 or float32 in [0, 1]."""
    size = framed_size((images.shape[2], images.shape[3]), framing)
    if size == images.shape[2:]:
        return np.ascontiguousarray(images)
    framed = np.empty((*images.shape[:2], *size), images.dtype)
    for place in np.ndindex(images.shape[:2]):  # Pillow resamples each channel on its own in any case
        framed[place] = np.asarray(_frame(Image.fromarray(images[place]), framing))
    return framed if framed.dtype == np.uint8 else framed.clip(0, 1, out=framed)


def framed_size(size: Size, framing: Framing) -> Size:
    return (framing.size[0], framing.size[1]) if framing.size else _resized(size, framing)


def _open(content: bytes) -> Image.Image:
    with warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise Unreadable(f"more than {MAX_PIXELS:,} pixels") from error
    _check_pixels(image.height, image.width)
    return image


def _check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise Unreadable(f"{width} x {height} is more than {MAX_PIXELS:,} pixels")


def _upright_size(image: Image.Image) -> Size:
    # Pillow has already turned the size of a TIFF.
    turned = image.format != "TIFF" and "exif" in image.info and image.getexif().get(_ORIENTATION, 1) > 4
    return image.size if turned else (image.height, image.width)


def _has_colour(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = np.array(image.getpalette() or [0, 0, 0]).reshape(-1, 3)
        return bool((palette != palette[:, :1]).any())
    return Image.getmodebase(image.mode) != "L"


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion cuts deep images off at 255, which leaves them white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65535)
    if not (values.min() > -0.01 and values.max() < 1.01):
        raise Unreadable("pixels are NaN, or outside [0, 1] for floats and 16 bits for integers")
    return Image.fromarray(np.rint(values.clip(0, 1) * 255).astype(np.uint8))


def _decode_with_opencv(content: bytes) -> Image.Image:
    try:
        import cv2
    except ImportError as error:
        raise SpecError(
            f"The opencv decoder cannot be loaded ({error}). "
            "Install it with: pip install --force-reinstall --no-deps opencv-python-headless"
        ) from error
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise Unreadable("OpenCV cannot decode this image")
    return Image.fromarray(pixels[..., ::-1])


def _resized(size: Size, framing: Framing) -> Size:
    """The size before the crop, rounded as torchvision does."""
    (height, width), resize = size, framing.resize
    if framing.size and size == tuple(framing.size):
        return size
    if isinstance(resize, tuple | list):
        return resize[0], resize[1]
    least = (resize, resize) if resize else framing.size
    if least is None:
        return size
    if least[0] * width >= least[1] * height:
        return least[0], int(least[0] * width / height)
    return int(least[1] * height / width), least[1]


def _frame(image: Image.Image, framing: Framing) -> Image.Image:
    height, width = _resized((image.height, image.width), framing)
    if (width, height) != image.size:
        _check_pixels(height, width)
        image = image.resize((width, height), Image.Resampling[framing.interpolation.upper()])
    if framing.size is None or (height, width) == tuple(framing.size):
        return image
    down = framing.crop_rounds_down
    top, left = _crop_start(height, framing.size[0], down), _crop_start(width, framing.size[1], down)
    return image.crop((left, top, left + framing.size[1], top + framing.size[0]))


def _crop_start(length: int, wanted: int, down: bool) -> int:
    if length < wanted:
        return -((wanted - length) // 2)
    return (length - wanted) // 2 if down else round((length - wanted) / 2)


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    have = images.shape[1]
    if channels == have:
        return images
    if have not in (1, 3, 4):
        raise SpecError(
            f"The images have {have} channels, but the model takes {channels}. Check data.layout."
        )
    if channels == 3:
        return images.repeat(3, axis=1) if have == 1 else images[:, :3]
    if images.dtype != np.uint8:
        return np.einsum("nchw,c->nhw", images[:, :3], _LUMA)[:, None].clip(0, 1)
    red, green, blue = (images[:, [band]].astype(np.uint32) for band in range(3))
    return ((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16).astype(np.uint8)  # as Pillow rounds
