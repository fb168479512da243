"""What an engineer would write without rsweep: the baselines of `sweep_speed.py`, one process each.

python tests/benchmarks/plain_loops.py tune|cost|run CASE [BATCH]
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

DATA = Path(os.environ.get("RSWEEP_TEST_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
STANDARD_CORRUPTIONS = [
    "gaussian_noise",
    "shot_noise",
    "impulse_noise",
    "defocus_blur",
    "glass_blur",
    "motion_blur",
    "zoom_blur",
    "snow",
    "frost",
    "fog",
    "brightness",
    "contrast",
    "elastic_transform",
    "pixelate",
    "jpeg_compression",
]


@dataclass(frozen=True)
class Case:
    model: str
    samples: int
    method: str
    levels: tuple
    batches: tuple


CIFAR_LADDER = tuple(e / 255 for e in (0.25, 0.5, 1, 2, 4, 8))
CASES = {
    "photos": Case(
        "resnet18", 200, "pgd", tuple(e / 255 for e in (0.125, 0.25, 0.5, 1, 2, 4)), (2, 4, 8, 16)
    ),
    "cifar": Case("resnet20", 2000, "pgd", CIFAR_LADDER, (16, 32, 64, 128)),
    "robust": Case("lenet", 10000, "pgd", tuple(i / 20 for i in range(1, 7)), (16, 32, 64, 128)),
    "twelve": Case("lenet", 10000, "pgd", tuple(i / 40 for i in range(1, 13)), (16, 32, 64, 128)),
    "foolbox": Case("resnet20", 500, "foolbox", CIFAR_LADDER, (16, 32, 64, 128)),
    "autoattack": Case("certified", 100, "autoattack", (0.025, 0.05, 0.075, 0.1), (100,)),
    "corruptions": Case("resnet20", 1500, "corruptions", (1, 2, 3, 4, 5), (32, 64, 128, 256)),
}
MODELS = {
    "resnet20": ("ResNet20", "cifar10_resnet20", "cifar10_test.npz"),
    "lenet": ("LeNet5", "mnist_lenet5_advtrained", "mnist_test.npz"),
    "certified": ("certified", "mnist_certified", "mnist_test.npz"),
}


def load(case, count):
    import numpy as np
    import torch
    from torchvision.transforms import Normalize

    if case.model == "resnet18":
        import timm
        from PIL import Image

        net = timm.create_model("resnet18.a1_in1k", pretrained=True)
        steps = timm.data.create_transform(**timm.data.resolve_data_config({}, model=net)).transforms[:-1]
        wordnet = timm.data.ImageNetInfo().label_names()
        files = sorted((DATA / "imagenet200").glob("*/*"))[:count]
        images = [Image.open(file).convert("RGB") for file in files]
        for step in steps:
            images = [step(image) for image in images]
        labels = torch.tensor([wordnet.index(file.parent.name) for file in files])
        return torch.nn.Sequential(Normalize(MEAN, STD), net).eval(), torch.stack(images), labels
    from safetensors.torch import load_file

    sys.path.insert(0, str(DATA))
    import nets

    factory, weights, data = MODELS[case.model]
    net = getattr(nets, factory)()
    net.load_state_dict(load_file(DATA / f"{weights}.safetensors"))
    if case.model == "resnet20":
        net = torch.nn.Sequential(Normalize(MEAN, STD), net)
    arrays = np.load(DATA / data)
    images = torch.from_numpy(arrays["images"][:count]).permute(0, 3, 1, 2).contiguous() / 255
    return net.eval(), images, torch.from_numpy(arrays["labels"][:count]).long()


def perturbed(case, model, x, y, levels):
    """Yields whether each sample is still right, for each condition."""
    import torch

    def right(images):
        with torch.no_grad():
            return model(images).argmax(1) == y

    if case.method == "foolbox":
        import foolbox

        yield from ~foolbox.attacks.LinfPGD()(foolbox.PyTorchModel(model, (0, 1)), x, y, epsilons=levels)[2]
    elif case.method == "corruptions":
        import numpy as np
        from imagecorruptions import corrupt

        pixels = (x * 255).round().byte().permute(0, 2, 3, 1).numpy()
        for name in STANDARD_CORRUPTIONS:
            for severity in levels:
                batch = np.stack([corrupt(image, severity, name) for image in pixels])
                yield right(torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous() / 255)
    else:
        import torchattacks

        for eps in levels:
            if case.method == "pgd":
                attack = torchattacks.PGD(model, eps, eps / 4, 10, random_start=False)
            else:
                attack = torchattacks.AutoAttack(model, eps=eps, seed=0)
            yield right(attack(x, y))


def run(case, batch):
    import numpy as np

    model, images, labels = load(case, case.samples)
    passes = [0]
    model.register_forward_pre_hook(lambda _, inputs: passes.__setitem__(0, passes[0] + len(inputs[0])))
    right = [
        [int(row.sum()) for row in perturbed(case, model, x, y, case.levels)]
        for x, y in zip(images.split(batch), labels.split(batch), strict=True)
    ]
    return {"accuracy": (np.sum(right, axis=0) / len(labels)).tolist(), "passes": passes[0]}


def tune(case):
    """The batch size at which a pass is cheapest. Each is timed in a fresh process, as the loop will be:
    the allocator's state after a large batch flatters or hurts the others."""
    command = [sys.executable, __file__, "cost", next(name for name in CASES if CASES[name] is case)]
    costs = {batch: [] for batch in case.batches}
    for batch in case.batches * 2 if len(costs) > 1 else ():
        costs[batch].append(float(subprocess.check_output([*command, str(batch)])))
    return {"batch": min(costs, key=lambda batch: sum(costs[batch])), "costs": costs}


def cost(case, batch):
    """Seconds for one sample under the case's mildest level, after one batch to warm up."""
    model, images, labels = load(case, batch)
    short = replace(case, method="pgd" if case.method == "foolbox" else case.method)
    times = []
    while sum(times[1:]) < 2:
        start = time.perf_counter()
        if case.method == "corruptions":
            model.requires_grad_(False)(images)
        else:
            list(perturbed(short, model, images, labels, case.levels[:1]))
        times.append(time.perf_counter() - start)
    return sum(times[1:]) / len(times[1:]) / batch


if __name__ == "__main__":
    action = {"tune": tune, "cost": cost, "run": run}[sys.argv[1]]
    print(json.dumps(action(CASES[sys.argv[2]], *map(int, sys.argv[3:]))))
