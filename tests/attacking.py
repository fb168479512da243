"""Small models with known answers, and a short way to sweep them."""

import numpy as np
import polars as pl
import torch
from torch import nn

import rsweep

PGD = {"algorithm": "torchattacks.PGD", "constructor": {"steps": 10, "alpha": "eps/4", "random_start": False}}


def linear(count=300, side=6, seed=0):
    """Two classes, and images far enough from 0 and 1 that no attack here is clipped."""
    generator = torch.Generator().manual_seed(seed)
    images = 0.3 + 0.4 * torch.rand((count, 1, side, side), generator=generator)
    layer = nn.Linear(side * side, 2).requires_grad_(False)
    layer.weight.copy_(torch.randn(layer.weight.shape, generator=generator))
    layer.bias.copy_(-layer.weight.sum(1) / 2)
    model = nn.Sequential(nn.Flatten(), layer)
    labels = model(images).argmax(1)
    labels[::17] = 1 - labels[::17]
    return model, images, labels


def distances_to_boundary(model, images, labels, dual):
    """The closed form for a linear model: margin over the dual norm of the weights. Negative if wrong."""
    logits, weight = model(images), model[1].weight
    margin = (logits[:, 1] - logits[:, 0]) * (2 * labels - 1)
    return (margin / torch.linalg.vector_norm(weight[1] - weight[0], dual)).numpy()


def convolutional(count=160, classes=5, seed=0):
    """A small network with batch norm, labelled by itself but for a few samples."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = nn.Sequential(
            *(nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.AvgPool2d(2)),
            *(nn.Flatten(), nn.Linear(6 * 16, classes), nn.BatchNorm1d(classes, momentum=1)),
        )
        images = torch.rand(count, 3, 8, 8)
        model(images)
    labels = model.eval()(images).argmax(1)
    labels[::23] = (labels[::23] + 1) % classes
    return model, images, labels


def sweep(out, case, robustness, executor="inline", workers=None, **spec):
    model, images, labels = case
    whole = {
        "model": model,
        "data": {"source": (images, labels)},
        "robustness": robustness,
        "tracking": False,
        "checks": False,
    }
    return rsweep.run(whole | spec, out, executor=executor, workers=workers)


def outcomes(run, assessor=None):
    frame = run.outcomes.collect().with_columns(pl.col("sample_id").cast(int))
    frame = frame.filter(assessor=assessor) if assessor else frame
    return frame.sort("model", "assessor", "algorithm", "level", "sample_id")


def right(run, assessor):
    """Levels × samples."""
    frame = outcomes(run, assessor)
    return np.array(frame["correct"]).reshape(-1, frame["sample_id"].n_unique())


def effort(run):
    return run._stored.manifest.effort


def suspicions(run):
    return set(run.findings.filter("suspect")["check"])
