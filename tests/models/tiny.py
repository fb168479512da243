"""A tiny network, images that it labels itself, and quick sweeps over them."""

import numpy as np
import polars as pl
import torch
from PIL import Image
from torch import nn

from rsweep import results
from rsweep import sweep as pipeline
from rsweep.execute.work import Options
from rsweep.results import Run
from rsweep.spec import load

COUNT = 24
PGD = {"algorithm": "torchattacks.PGD", "eps": 0.02, "constructor": {"steps": 3, "random_start": False}}
DARK = {"algorithm": "image.luminosity", "level": -0.3}


def images():
    return np.random.default_rng(0).integers(0, 256, (COUNT, 8, 8, 3), dtype=np.uint8)


def pixels():
    return torch.from_numpy(images()).permute(0, 3, 1, 2) / 255


def layers():
    return nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(144, 3)
    )


def network(seed=0):
    """Centred on the images, so that every class occurs and small changes flip some."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        net = layers().eval()
        net[-1].weight *= 10
        net[-1].bias -= net(pixels()).mean(0)
    return net


def labels(net=None):
    return (net or network())(pixels()).argmax(1).numpy()


def data(folder, name="data", x=None, y=None):
    np.savez(folder / f"{name}.npz", images=images() if x is None else x, labels=labels() if y is None else y)
    return str(folder / f"{name}.npz")


def class_folders(folder, side=8, suffix="png"):
    for number, (image, label) in enumerate(zip(images(), labels(), strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((side, side)).save(folder / str(label) / f"{number}.{suffix}")
    return str(folder)


class Wrapped(nn.Module):
    """The network with something done to its logits."""

    def __init__(self, after):
        super().__init__()
        self.net, self.after = network(), after

    def forward(self, images):
        return self.after(self.net(images))


def spec(folder, model=None, assessors=None, **keys):
    model = network() if model is None else model
    whole = {"robustness": assessors or {}, "tracking": False, "checks": False, **keys}
    if "models" not in whole:
        whole["model"] = model if isinstance(model, dict) else {"source": model}
    return load(whole if "data" in whole else whole | {"data": data(folder)})


def sweep(folder, model=None, assessors=None, out="run", **keys):
    """A run without its report, which would take longer than the sweep."""
    stored = pipeline.fill(spec(folder, model, assessors, **keys), str(folder / out), Options("inline"))
    assert not stored.manifest.set_aside, stored.manifest.set_aside[0].error
    return Run(stored)


def outcomes(run, assessor="clean", **where):
    """In the order of the images, where their ids are row numbers."""
    frame = run.outcomes.filter(assessor=assessor, **where).collect()
    return frame.sort(pl.col("sample_id").cast(pl.Int64, strict=False), "sample_id", maintain_order=True)


def row(run, assessor, metric="accuracy", **where):
    return run.results.filter(assessor=assessor, metric=metric, slice="all", **where).row(named=True)


def computed(run):
    return results.overview(run).stored.manifest.effort.cells_computed
