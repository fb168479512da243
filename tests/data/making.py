"""Small data sets for the tests of the data room."""

import io

import numpy as np
from PIL import Image

from rsweep.data import Classes, Framing, index_data, resolve_labels
from rsweep.spec.types import DataSpec


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def png(value, size=(6, 6)):
    content = io.BytesIO()
    Image.new("RGB", size, (value, 0, 0)).save(content, "PNG")
    return content.getvalue()


def pictures(root, *names):
    """The red of each picture is its position among the names."""
    for value, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(png(value))
    return root


def index(source, seed=0, **keys):
    return index_data(DataSpec(source=source, **keys), seed)


def column(dataset, name):
    return dataset.index.sort("_row")[name].to_list()


def load(dataset, **framing):
    return dataset.reader.read(dataset.index.sort("_row"), Framing(**framing))


def resolved(source, classes=None, task="classification", **keys):
    spec = DataSpec(source=source, **keys)
    return resolve_labels(index_data(spec, 0), spec, classes or Classes(), task)
