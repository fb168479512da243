"""ResNet-20's accuracy on CIFAR-10 under the kernels and under the library, for all 19 × 5 conditions.

    python -m tests.benchmarks.corruption_agreement DATA [--samples 2000] [NAME ...]

DATA holds cifar10_test.npz, cifar10_resnet20.safetensors and nets.py. A deterministic condition may differ by
one point. A random one may differ by sampling noise (McNemar's z, at 1% over all conditions together), and
neither one corruption nor all of them may lean to a side.
"""

import argparse
import runpy
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.special import ndtri
from torch.nn.utils import fuse_conv_bn_eval

from rsweep.catalog.images import CORRUPTIONS
from rsweep.perturb.corruptions.library import corrupt
from tests.perturb.photos import as_batch, transform

ROWS = {row.name.partition(".")[2]: row for row in CORRUPTIONS}
SEVERITIES = (1, 2, 3, 4, 5)
RANDOM = sum(row.random for row in CORRUPTIONS)
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def resnet20(folder):
    model = runpy.run_path(str(folder / "nets.py"))["ResNet20"]().eval()
    model.load_state_dict(load_file(folder / "cifar10_resnet20.safetensors"))
    for block in list(model.modules()):
        for conv, norm in (("conv1", "bn1"), ("conv2", "bn2")):
            if hasattr(block, norm):
                setattr(block, conv, fuse_conv_bn_eval(getattr(block, conv), getattr(block, norm)))
                setattr(block, norm, torch.nn.Identity())
    return model.to(memory_format=torch.channels_last)


@torch.inference_mode()
def correct(model, images, labels):
    inputs = ((images - MEAN) / STD).contiguous(memory_format=torch.channels_last)
    return torch.cat([model(batch).argmax(1) for batch in inputs.split(50)]).numpy() == labels


def z_score(differences):
    """Differences of -1, 0 or 1 from independent draws; positive where the kernels are kinder."""
    return differences.sum() / max(1, np.count_nonzero(differences)) ** 0.5


def limit(comparisons):
    return -ndtri(0.005 / comparisons)


def compare(name, model, images, labels):
    """Severities × samples: 1 where the model is right only on the kernel's image, -1 the other way."""
    differences, cells = [], []
    for severity in SEVERITIES:
        seeds = (
            np.random.default_rng([list(ROWS).index(name), severity])
            .integers(2**63, size=len(images))
            .tolist()
        )
        kernel = correct(model, transform(ROWS[name].name)(images, severity, seeds), labels)
        library = correct(model, corrupt(images, severity, seeds, name=name), labels)
        differences.append(kernel.astype(int) - library)
        cells.append(f"{100 * kernel.mean():5.2f}/{100 * library.mean():5.2f}")
    print(f"{name:18}", *cells, sep="  ", end="  ")
    return np.array(differences)


def agrees(name, differences):
    gap = 100 * np.abs(differences.mean(axis=1)).max()
    if not ROWS[name].random:
        print(f"gap {gap:.2f}", flush=True)
        return gap <= 1
    largest, lean = max(abs(z_score(row)) for row in differences), z_score(differences)
    print(f"gap {gap:.2f}  largest |z| {largest:.2f}  lean z {lean:+.2f}", flush=True)
    return largest <= limit(RANDOM * len(SEVERITIES)) and abs(lean) <= limit(RANDOM)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(ROWS))
    parser.add_argument("--samples", type=int, default=2000)
    options = parser.parse_intermixed_args()
    with np.load(options.data / "cifar10_test.npz") as file:
        images, labels = as_batch(file["images"][: options.samples]), file["labels"][: options.samples]
    model = resnet20(options.data)
    print(f"clean {100 * correct(model, images, labels).mean():.2f}%; kernel/library at severities 1 to 5")

    failed, random = [], []
    for name in options.names:
        differences = compare(name, model, images, labels)
        if not agrees(name, differences):
            failed.append(name)
        if ROWS[name].random:
            random.append(differences)
    if random:
        pooled = np.array(random)
        print(f"all random: kernel - library {100 * pooled.mean():+.3f} points, z {z_score(pooled):+.2f}")
        if abs(z_score(pooled)) > limit(1):
            failed.append("the lean of all random conditions")
    print(f"disagree: {', '.join(failed)}" if failed else "the backends agree")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
