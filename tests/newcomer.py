"""A tiny model with its data on disk, and the command line run in this process."""

import json

import numpy as np
import torch
from click.testing import CliRunner
from safetensors.torch import save_file
from torch import nn

from rsweep.cli import main

SIDE, CLASSES = 8, 3
INLINE = ("--executor", "inline")
NETS = f"""from torch import nn

def linear():
    return nn.Sequential(nn.Flatten(), nn.Linear({3 * SIDE * SIDE}, {CLASSES}))
"""
HEAD = """model: {source: "nets.py:linear", weights: weights.safetensors}
data: {source: test.npz}
tracking: false
"""


def patterns():
    return np.random.default_rng(0).choice([-1.0, 1.0], (CLASSES, 3, SIDE, SIDE))


def samples(count):
    """Grey images with their class's pattern, from faint to plain, so that each eps breaks a few more."""
    rng = np.random.default_rng(1)
    labels = np.arange(count) % CLASSES
    images = 0.5 + rng.uniform(0.02, 0.2, (count, 1, 1, 1)) * patterns()[labels]
    return torch.tensor(images + rng.normal(0, 0.01, images.shape), dtype=torch.float32), torch.tensor(labels)


def linear(noise=0.0):
    net = nn.Sequential(nn.Flatten(), nn.Linear(3 * SIDE * SIDE, CLASSES))
    weight = patterns().reshape(CLASSES, -1)
    weight = (weight + noise * np.random.default_rng(2).normal(size=weight.shape)) / 4
    net[1].weight.data = torch.tensor(weight, dtype=torch.float32)
    net[1].bias.data = -net[1].weight.data.sum(1) / 2
    return net


def project(folder, count=200):
    """Write nets.py, weights.safetensors and test.npz."""
    images, labels = samples(count)
    pixels = (images * 255).round().byte().permute(0, 2, 3, 1).numpy()
    np.savez(folder / "test.npz", images=pixels, labels=labels.numpy(), camera=np.arange(count) % 2)
    save_file(linear().state_dict(), folder / "weights.safetensors")
    (folder / "nets.py").write_text(NETS)
    return folder


def spec(folder, text, name="spec.yaml"):
    (folder / name).write_text(HEAD + text)
    return folder / name


def rsweep(*words, code=0):
    """Run a command, which must end with one of these codes and without a traceback."""
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code in (code if isinstance(code, tuple) else (code,)), result.output
    return result


def rows(*words, code=0):
    return json.loads(rsweep(*words, "--format", "json", code=code).stdout)


def effort(out):
    return json.loads((out / "manifest.json").read_text())["effort"]
