"""The driver's own CPU time for each shard, in a real sweep of 10,000 shards with a trivial model.

    python tests/benchmarks/driver_cost.py [SHARDS]

It counts all threads of the driver, Ray's among them, from the first shard handed over to the last result.
The baseline is the same number of bare Ray tasks, on the same Ray and with as many in flight.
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

SHARD_SECONDS = (1, 10, 60)
MODEL = """
import torch

def build():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))
"""


def bare_tasks(count: int, window: int) -> float:
    import ray

    task, flying, start = ray.remote(lambda: None), [], time.process_time()
    for _ in range(count):
        flying.append(task.remote())
        if len(flying) == window:
            done, flying = ray.wait(flying)
            ray.get(done)
    ray.get(flying)
    return time.process_time() - start


def main(count: int) -> None:
    run, measured = RayExecutor.run, []

    def timed(self, job, shards):
        self._feed.room()  # connecting is no cost of a shard
        start = time.process_time()
        yield from run(self, job, shards)
        measured.append((len(shards), time.process_time() - start, bare_tasks(len(shards), 2 * self.workers)))

    RayExecutor.run = timed
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        images = random.integers(0, 256, (count, 3, 4, 4), dtype=np.uint8)
        np.savez(folder / "data.npz", images=images, labels=random.integers(0, 2, count))
        (folder / "net.py").write_text(MODEL)
        spec = {
            "model": {"source": f"{folder}/net.py:build"},
            "data": {"source": str(folder / "data.npz"), "block_size": 1, "batch_size": 1},
            "resources": {"gpus_per_task": 0},
            "tracking": False,
        }
        rsweep.run(spec, folder / "out", workers=2)
    shards, seconds, bare = max(measured)
    each = seconds / shards
    print(
        f"{shards:,} shards: {each * 1e3:.2f} ms of driver CPU each, {seconds / bare:.1f} times a bare task"
    )
    for length in SHARD_SECONDS:
        print(f"  shards of {length} s: one driver core feeds {length / each:,.0f} GPUs")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
