"""`backend: library`: the imagecorruptions package itself, one image at a time, seeded for each sample."""

import importlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rsweep.errors import SpecError, suggest
from rsweep.perturb.corruptions.pixels import from_bytes, luma, severity, to_bytes

SMALLEST_SIDE = 32
_OWN_GENERATOR = ("impulse_noise", "glass_blur")  # these ignore np.random.seed
_TINTED = ("frost", "spatter")  # these lay colour over a grey image
_GLOBAL_GENERATOR = threading.Lock()


def require() -> None:
    """Fail, with the command that fixes it, if the library cannot be imported."""
    _library()


def corrupt(images: Tensor, level: float, seeds: Sequence[int], *, name: str) -> Tensor:
    """The library's corruption `name` at severity `level`."""
    library = _library()
    if name not in library.corruption_dict:
        raise SpecError(f'no corruption "{name}".{suggest(name, library.corruption_dict)}')
    if level == 0:
        return images
    height, width = images.shape[-2:]
    if min(height, width) < SMALLEST_SIDE:
        raise SpecError(
            f"imagecorruptions.{name}: the library refuses images under {SMALLEST_SIDE} pixels; these are "
            f"{width} × {height}. Remove `backend: library`: the default backend takes any size."
        )
    clean = to_bytes(images).expand(-1, 3, -1, -1).permute(0, 2, 3, 1).cpu().numpy()
    corrupted = np.empty(clean.shape, np.uint8)
    with _borrowed_generator():
        for row, seed in zip(range(len(clean)), seeds, strict=True):
            corrupted[row] = _one(library, name, clean[row], severity(level), seed)
    result = torch.from_numpy(corrupted).to(images.device).permute(0, 3, 1, 2)
    if images.shape[1] == 1:
        # Averaging three independent draws of noise would weaken it, so only a tint is averaged.
        result = luma(result.float()).round() if name in _TINTED else result[:, :1]
    return from_bytes(result.contiguous())


def _one(library: ModuleType, name: str, image: np.ndarray, level: int, seed: int) -> np.ndarray:
    words = np.random.SeedSequence(seed).generate_state(2)
    np.random.seed(words)
    settings = {"seed": int(words[0])} if name in _OWN_GENERATOR else {}
    with np.errstate(invalid="ignore", divide="ignore"):
        result = np.asarray(library.corruption_dict[name](Image.fromarray(image), level, **settings))
    # Where no drop of spatter lands, the library divides 0 by 0 and would hand back a black image.
    return image if np.isnan(result).any() else result.astype(np.uint8)


@contextmanager
def _borrowed_generator() -> Iterator[None]:
    with _GLOBAL_GENERATOR:
        state = np.random.get_state()
        try:
            yield
        finally:
            np.random.set_state(state)


def _library() -> ModuleType:
    try:
        importlib.import_module("cv2")
    except ImportError as error:
        raise SpecError(
            f"`backend: library` needs OpenCV, which does not load here ({error}). On a server without GUI "
            "libraries, run: pip install --force-reinstall --no-deps opencv-python-headless. "
            "Or remove `backend: library`: the default backend needs no OpenCV."
        ) from error
    try:
        return importlib.import_module("imagecorruptions")
    except ImportError as error:
        raise SpecError(
            f"`backend: library` cannot import imagecorruptions ({error}). "
            "Run: pip install --force-reinstall --no-deps imagecorruptions-imaug"
        ) from error
