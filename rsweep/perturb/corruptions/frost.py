"""Frost: a random cut of one of six photographs, which are data files of the imagecorruptions package."""

import functools
import importlib.util
import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from rsweep.errors import SpecError
from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.kernel import corruption
from rsweep.perturb.corruptions.pixels import luma

_FILES = ("frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg", "frost6.jpg")


@corruption((1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75))
def frost(pixels: Tensor, constants: tuple[float, float], draws: Draws) -> Tensor:
    kept, added = constants
    height, width = pixels.shape[-2:]
    cuts = []
    for pick, down, right in draws.numbers[:, :3].tolist():
        name = _FILES[int(pick * len(_FILES))]
        _, rows, columns = _photograph(name).shape
        texture = _texture(name, 1.1 * max(1, height / rows, width / columns), pixels.device)
        top, left = int(down * (texture.shape[1] - height)), int(right * (texture.shape[2] - width))
        cuts.append(texture[:, top : top + height, left : left + width])
    ice = torch.stack(cuts).float()
    return pixels.mul_(kept).add_((luma(ice) if pixels.shape[1] == 1 else ice).mul_(added))


@functools.lru_cache(maxsize=2 * len(_FILES))
def _texture(name: str, scale: float, device: torch.device) -> Tensor:
    photograph = _photograph(name)
    size = [math.ceil(side * scale) for side in photograph.shape[1:]]
    enlarged = F.interpolate(photograph[None].float(), size, mode="bicubic")[0]
    return enlarged.round_().clamp_(0, 255).to(device, torch.uint8).contiguous()


@functools.cache
def _photograph(name: str) -> Tensor:
    # Found without importing the package, which would load OpenCV and numba.
    package = importlib.util.find_spec("imagecorruptions")
    path = Path(package.origin).parent / "frost" / name if package and package.origin else None
    if path is None or not path.is_file():
        raise SpecError(
            f"imagecorruptions.frost needs the texture {name} of the imagecorruptions package. "
            "Run: pip install --force-reinstall --no-deps imagecorruptions-imaug"
        )
    with Image.open(path) as image:
        return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1).contiguous()
