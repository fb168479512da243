"""Indexing, first and again, against hashing the same samples in a plain loop.

python tests/benchmarks/indexing.py [ROWS [FILES]]
"""

import hashlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from rsweep.data import index_data
from rsweep.spec.types import DataSpec


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(name, source, samples):
    plain = cpu_seconds(lambda: [hashlib.sha256(sample).hexdigest() for sample in samples()])
    first, again = (cpu_seconds(lambda: index_data(DataSpec(source=source), 0)) for _ in range(2))
    print(f"{name}: plain {plain:.2f} s, first {first:.2f} s, again {again:.2f} s ({again / plain:.2f}x)")


def main(rows=1_000_000, files=50_000):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        os.environ["RSWEEP_CACHE"] = str(root / "cache")
        array = root / "images.npz"
        np.savez(array, images=rng.integers(0, 256, (rows, 8, 8, 3), np.uint8), labels=np.arange(rows) % 10)
        compare(f"{rows:,} rows", array, lambda: np.load(array)["images"])
        picture = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(picture, "PNG")
        for number in range(files):
            path = root / "images" / f"class{number % 100}" / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(picture.getvalue())
        compare(f"{files:,} files", root / "images", lambda: map(Path.read_bytes, root.rglob("*.png")))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
