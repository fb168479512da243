"""The demo: two small models trained on the spot, on the handwritten digits that scikit-learn ships.

The digits are from the UCI "Optical Recognition of Handwritten Digits" set, by E. Alpaydin and C. Kaynak.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rsweep.models.guard import seeded
from rsweep.spec import load
from rsweep.spec.types import Spec

_TRAINING = 1000
_EPS = 0.1


def demo_spec() -> Spec:
    from sklearn.datasets import load_digits

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    pixels = torch.tensor(digits.images[order] / 16, dtype=torch.float32)[:, None]
    images = functional.interpolate(pixels, size=16, mode="bilinear")
    labels = torch.tensor(digits.target[order])
    training = images[:_TRAINING], labels[:_TRAINING]
    return load(
        {
            "name": "demo",
            "models": {
                "plain": {"source": _trained(*training, hardened=False)},
                "hardened": {
                    "source": _trained(*training, hardened=True),
                    "trained_with": ["torchattacks.PGD"],
                },
            },
            "data": {"source": (images[_TRAINING:].numpy(), labels[_TRAINING:].numpy())},
            "robustness": {
                "pgd": {"algorithm": "torchattacks.PGD", "eps": [0.025, 0.05, 0.075, _EPS, 0.15]},
                "noise": {"algorithm": "image.gaussian_noise", "level": [0.1, 0.2, 0.3, 0.4]},
                "tilt": {"algorithm": "image.rotation", "level": [5, 10, 15, 20]},
            },
            "slices": ["label"],
            "requirements": [
                {"assessor": "pgd", "level": 0.075, "max_drop": 0.25},
                {"assessor": "tilt", "level": 5, "max_drop": 0.05},
            ],
        }
    )


def _trained(images: Tensor, labels: Tensor, hardened: bool) -> nn.Module:
    """On one thread, so that every machine's second run finds the same weights and resumes."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with seeded(0):
        net = nn.Sequential(
            *(nn.Conv2d(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 4 * 4, 64), nn.ReLU(), nn.Linear(64, 10)),
        )
        optimiser = torch.optim.Adam(net.parameters(), 3e-3)
        for _ in range(30):
            for rows in torch.randperm(len(images)).split(50):
                batch = _attacked(net, images[rows], labels[rows]) if hardened else images[rows]
                optimiser.zero_grad()
                functional.cross_entropy(net(batch), labels[rows]).backward()
                optimiser.step()
    torch.set_num_threads(threads)
    return net.eval()


def _attacked(net: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Three steps of PGD: adversarial training as in Madry et al. (2018)."""
    change = torch.empty_like(images).uniform_(-_EPS, _EPS)
    for _ in range(3):
        examples = (images + change).clamp(0, 1).requires_grad_()
        (gradient,) = torch.autograd.grad(functional.cross_entropy(net(examples), labels), examples)
        change = (change + _EPS / 2 * gradient.sign()).clamp(-_EPS, _EPS)
    return (images + change).clamp(0, 1)
