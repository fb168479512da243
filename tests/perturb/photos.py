"""Real images for the tests and benchmarks of the image perturbations."""

import importlib.util
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from rsweep import catalog


def transform(name):
    module, _, function = catalog.find(name).target.partition(":")
    return getattr(importlib.import_module(module), function)


def as_batch(pixels):
    return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2).contiguous() / 255


def as_arrays(images):
    return (images * 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()


def scenes(count, height, width):
    """Cuts of the two photographs that scikit-learn ships."""
    folder = Path(importlib.util.find_spec("sklearn").origin).parent / "datasets" / "images"
    sources = [Image.open(folder / name) for name in ("china.jpg", "flower.jpg")]
    corners = np.random.default_rng(0).integers(0, (340, 127), (count, 2))
    return as_batch(
        [
            np.asarray(sources[row % 2].resize((width, height), box=(left, top, left + 300, top + 300)))
            for row, (left, top) in enumerate(corners.tolist())
        ]
    )
