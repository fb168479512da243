"""Time `rsweep plan` on a million samples × 100 conditions: python tests/benchmarks/plan_scale.py [SAMPLES]

The first plan also indexes the data; the second finds the index in the cache. Start-up is included in both.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODEL = """from torch import nn

def net():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
"""
SPEC = f"""model: {{source: "net.py:net"}}
data: {{source: data.npz}}
robustness:
  noise: {{algorithm: image.gaussian_noise, level: {[step / 200 for step in range(1, 51)]}}}
  pgd: {{algorithm: torchattacks.PGD, eps: {[step / 500 for step in range(1, 51)]}}}
tracking: false
"""


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(samples):
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        images = rng.integers(0, 256, (samples, 8, 8, 1), np.uint8)
        np.savez(folder / "data.npz", images=images, labels=rng.integers(0, 10, samples))
        os.utime(folder / "data.npz", (0, time.time() - 60))  # a file that has just changed is not cached
        (folder / "net.py").write_text(MODEL)
        (folder / "spec.yaml").write_text(SPEC)
        for name in ("with indexing", "once indexed"):
            wall, cpu = time.perf_counter(), cpu_seconds()
            done = subprocess.run(
                [sys.executable, "-m", "rsweep", "plan", "spec.yaml"],
                cwd=folder,
                env=os.environ | {"RSWEEP_CACHE": str(folder / "cache")},
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            )
            print(f"{name}: {time.perf_counter() - wall:.1f} s, {cpu_seconds() - cpu:.1f} CPU s", flush=True)
        print(done.stdout.rpartition("\n\n")[2], end="")
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
