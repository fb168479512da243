"""CPU time of each corruption kernel against the imagecorruptions library, on one thread.

    python -m tests.benchmarks.corruption_kernels [--side 32 --batch 256] [NAME ...]

The kernel is timed from floats to floats. The library is timed bare, from bytes to bytes, so it is spared
the conversions that a sweep would add. Each time is the best of several rounds, after a warm-up.
"""

import argparse
import functools
import sys
import time

import cv2
import imagecorruptions
import numpy as np
import torch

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
    """For one image: the library's, then the kernel's."""
    arrays = as_arrays(images[: max(1, len(images) // 4)])
    kernel = functools.partial(transform(f"imagecorruptions.{name}"), images, seeds=range(len(images)))
    library = functools.partial(plain_loop, name, arrays)
    plain_loop(name, arrays[:1], 1)
    seconds(kernel)
    times = [(seconds(library) / len(arrays), seconds(kernel) / len(images)) for _ in range(rounds)]
    return 1000 * np.min(times, axis=0)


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

    print(f"{'ms for one image':20}{'library':>9}{'kernel':>9}{'ratio':>8}")
    times = {}
    for name in options.names:
        library, kernel = times[name] = milliseconds(name, images, options.rounds)
        print(f"{name:20}{library:9.2f}{kernel:9.3f}{library / kernel:7.1f}×", flush=True)
    passed = all(kernel <= library for library, kernel in times.values())
    standard = imagecorruptions.get_corruption_names("common")
    if set(standard) <= set(times):
        library, kernel = np.mean([times[name] for name in standard], axis=0)
        print(f"{'the 15 standard':20}{library:9.2f}{kernel:9.3f}{library / kernel:7.1f}×")
        passed &= library / kernel >= TARGET
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
