"""Two workers against one, and a worker's peak memory when the data grows tenfold.

    python tests/benchmarks/worker_scaling.py [SAMPLES]

It needs two idle cores. Scaling is given for the shards alone (first start to last end, on warm workers) and
for the whole of `rsweep.run`, which includes start-up and the report.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

os.environ.setdefault("OMP_NUM_THREADS", "1")

import rsweep
from rsweep.execute.ray_executor import RayExecutor
from rsweep.store.folder import Folder

MODEL = """
import torch
from torch import nn

def build():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 64, 3, 2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))
"""
ATTACK = {"pgd": {"algorithm": "torchattacks.PGD", "eps": ["2/255"], "constructor": {"steps": 20}}}


def sweep(folder: Path, samples: int, workers: int, robustness: dict) -> tuple[float, float, int]:
    """Seconds in shards, seconds in all, and the largest worker's bytes."""
    run, spans = RayExecutor.run, []

    def timed(self, job, shards):
        for receipt in run(self, job, shards):
            spans.append((time.perf_counter() - receipt.seconds, time.perf_counter()))
            yield receipt

    random, data = np.random.default_rng(0), folder / f"data-{samples}.npz"
    images = random.integers(0, 256, (samples, 3, 32, 32), dtype=np.uint8)
    np.savez(data, images=images, labels=random.integers(0, 10, samples))
    spec = {
        "model": {"source": f"{folder}/net.py:build"},
        "data": {"source": str(data), "block_size": 64},
        "robustness": robustness,
        "shortcuts": False,
        "checks": False,
        "resources": {"gpus_per_task": 0},
        "tracking": False,
    }
    out, start = tempfile.mkdtemp(dir=folder), time.perf_counter()
    RayExecutor.run = timed
    try:
        rsweep.run(spec, out, workers=workers)
    finally:
        RayExecutor.run = run
    whole = time.perf_counter() - start
    return spans[-1][1] - min(spans)[0], whole, Folder(out).manifest().effort.peak_worker_bytes


def main(samples: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "net.py").write_text(MODEL)
        small, large = (sweep(folder, count, 1, {})[2] / 2**20 for count in (2 * samples, 20 * samples))
        print(f"peak of a worker: {small:.0f} MiB; {large:.0f} on ten times the data ({large / small:.2f})")
        one, two = (sweep(folder, samples, workers, ATTACK) for workers in (1, 2))
        print(f"shards: {one[0]:.1f} s on one worker, {two[0]:.1f} s on two: {one[0] / two[0]:.2f} times")
        print(f"whole run: {one[1]:.1f} s and {two[1]:.1f} s: {one[1] / two[1]:.2f} times")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4096)
