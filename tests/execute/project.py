"""A user's folder with a tiny sweep, whose model misbehaves on a worker when it is told to."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import yaml

import rsweep

NETS = """
import torch
from trouble import brew


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3 * 8 * 8, 4)

    def forward(self, images):
        if bool(images.isfinite().all()):
            brew(images)
        return self.layer(images.flatten(1))
"""

# Orders are files in the folder TROUBLE. Sample 0 alone has a white corner, so it marks one block.
TROUBLE = """
import ctypes, errno, os, signal, sys, time
from pathlib import Path


def brew(images):
    if "TROUBLE" not in os.environ or not sys.argv[0].endswith("default_worker.py"):
        return
    orders = Path(os.environ["TROUBLE"])
    if (orders / "hold").exists() and (orders / "passes").stat().st_size >= 12:
        (orders / f"held-{os.getpid()}-{os.getppid()}").touch()
        while (orders / "hold").exists():
            time.sleep(0.05)
    with (orders / "passes").open("a") as passes:
        passes.write(".")
    if (orders / "fill").exists() and (orders / "passes").stat().st_size >= 12:
        Path.write_bytes = full
    if (images[:, :, 0, 0] > 0.9).any():
        if (orders / "crash").exists():
            ctypes.string_at(0)
        if (orders / "hang").exists():
            time.sleep(600)
        if (orders / "swell").exists():
            images.new_empty(2**60)


def full(path, content):
    raise OSError(errno.ENOSPC, "No space left on device", str(path))
"""

SPEC = {
    "name": "tiny",
    "model": {"source": "code/nets.py:Net", "weights": "weights.safetensors"},
    "data": {"source": "data.npz", "block_size": 16, "batch_size": 16},
    "robustness": {
        "fgsm": {"algorithm": "torchattacks.FGSM", "eps": [0.01, 0.03]},
        "noise": {"algorithm": "image.gaussian_noise", "level": [0.02, 0.04]},
    },
    "checks": False,
    "resources": {"gpus_per_task": 0},
    "tracking": False,
}


def make(folder: Path) -> Path:
    """Writes the project, and gives its spec file."""
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)
    images = random.integers(0, 128, (128, 3, 8, 8), dtype=np.uint8)
    images[0, :, 0, 0] = 255
    weight = random.normal(size=(4, 192)).astype(np.float32)
    scores = (images.reshape(128, -1) / 255) @ weight.T
    bias = -scores.mean(0).astype(np.float32)
    (folder / "code").mkdir(parents=True)
    (folder / "code/nets.py").write_text(NETS)
    (folder / "code/trouble.py").write_text(TROUBLE)
    (folder / ".gitignore").write_text("*.safetensors\n*.npz\n")
    save_file({"layer.weight": weight, "layer.bias": bias}, folder / "weights.safetensors")
    np.savez(folder / "data.npz", images=images, labels=(scores + bias).argmax(1))
    (folder / "sweep.yaml").write_text(yaml.safe_dump(SPEC))
    return folder / "sweep.yaml"


def orders(folder: Path, *given: str) -> Path:
    folder.mkdir()
    for name in ("passes", *given):
        (folder / name).touch()
    return folder


def held(orders: Path) -> list[tuple[int, int]]:
    """The workers that wait in mid-sweep, each with its node's process."""
    return [tuple(map(int, file.name.split("-")[1:])) for file in orders.glob("held-*")]


def outcomes(out) -> pl.DataFrame:
    frame = rsweep.open(out).outcomes.collect()
    return frame.sort("assessor", "level", "sample_id")


def command(*arguments, cwd=None, **variables) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-m", "rsweep", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
