"""CPU time of each corruption kernel against the imagecorruptions library, on one thread.

    python -m tests.benchmarks.corruption_kernels [--side 32 --batch 256] [NAME ...]

The library is timed bare, from bytes to bytes, and as `backend: library`, from floats to floats like the
kernel. It fails unless the 15 standard kernels together are 5 times as quick as the bare library, and each is
as quick as the backend. A time is the mean over severities in the best round; the first round warms up.
"""

import argparse
import functools
import sys
import time

import cv2
import imagecorruptions
import numpy as np
import torch

from rsweep.perturb.corruptions.library import corrupt
from tests.perturb.photos import as_arrays, scenes, transform

SEVERITIES = (1, 2, 3, 4, 5)
TARGET = 5


def seconds(work):
    start = time.process_time()
    for severity in SEVERITIES:
        work(severity)
    return (time.process_time() - start) / len(SEVERITIES)


def plain_loop(name, arrays, severity):
    with np.errstate(invalid="ignore"):
        return [imagecorruptions.corrupt(array, severity, name) for array in arrays]


def milliseconds(name, images, rounds):
    """For one image: the bare library's, `backend: library`'s and the kernel's."""
    few = images[: max(1, len(images) // 4)]
    works = (
        (functools.partial(plain_loop, name, as_arrays(few)), len(few)),
        (functools.partial(corrupt, few, seeds=range(len(few)), name=name), len(few)),
        (
            functools.partial(transform(f"imagecorruptions.{name}"), images, seeds=range(len(images))),
            len(images),
        ),
    )
    return 1000 * np.min(
        [[seconds(work) / count for work, count in works] for _ in range(rounds + 1)], axis=0
    )


def report(name, bare, backend, kernel):
    print(
        f"{name:20}{bare:8.2f}{backend:9.2f}{kernel:9.3f}{bare / kernel:9.1f}×{backend / kernel:11.1f}×",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=imagecorruptions.get_corruption_names("all"))
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    images = scenes(options.batch, options.side, options.side)

    print(f"{'ms for one image':20}{'bare':>8}{'backend':>9}{'kernel':>9}{'to bare':>10}{'to backend':>12}")
    times = {}
    for name in options.names:
        times[name] = milliseconds(name, images, options.rounds)
        report(name, *times[name])
    passed = all(kernel <= backend for _, backend, kernel in times.values())
    standard = imagecorruptions.get_corruption_names("common")
    if set(standard) <= set(times):
        bare, backend, kernel = np.mean([times[name] for name in standard], axis=0)
        report("the 15 standard", bare, backend, kernel)
        passed &= bare / kernel >= TARGET
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
