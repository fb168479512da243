"""torchattacks' classes, unmodified, with what each needs around it to run on any image and model."""

import functools
import importlib
import inspect
import itertools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from rsweep.perturb.attacks.arguments import torchattacks_folder
from rsweep.perturb.attacks.staging import Stage

_PACKAGE = "rsweep_torchattacks"
_INSIDE = 2e-4
_CW_ROUNDS = ({"c": 1, "lr": 0.01}, {"c": 10, "lr": 0.05}, {"c": 100, "lr": 0.1}, {"c": 10_000, "lr": 0.3})

_THREE_CHANNELS = ("TIFGSM", "PIFGSM", "PIFGSMPP", "Pixle")
_SQUARE_ONLY = ("DIFGSM", "TIFGSM", "Pixle")
_VIEW_GRADIENTS = ("PGDL2", "PGDRSL2", "SparseFool")  # which fails on a channels-last gradient
# They mask logits by multiplying with 0, so negative ones, such as log-probabilities, give no gradient.
_POSITIVE_LOGITS = ("CW", "EADL1", "EADEN")
_TARGETS_AS_LABELS = ("SPSA", "PIFGSMPP")  # they never ask for the targets


class _Adapted(nn.Module):
    """The model behind a function that adapts its inputs or outputs."""

    def __init__(self, model: nn.Module, through: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.through, self.training = model, through, False

    def forward(self, images: Tensor) -> Tensor:
        return self.through(self.model, images)


class _Nearest:
    """Keeps the nearest input that met the goal. CW itself ignores the target when it chooses."""

    def __init__(self, images: Tensor, labels: Tensor, targets: Tensor | None) -> None:
        self.images, self.labels, self.targets, self.found = images, labels, targets, images.clone()
        self.distance = images.new_full((len(images),), torch.inf)

    def __call__(self, model: nn.Module, batch: Tensor) -> Tensor:
        logits = model(batch)
        distance = (batch.detach() - self.images).flatten(1).norm(dim=1)
        top = logits.argmax(1)
        better = (top != self.labels if self.targets is None else top == self.targets) & (
            distance < self.distance
        )
        self.found[better], self.distance[better] = batch.detach()[better], distance[better]
        return logits


def run(
    stage: Stage,
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    eps: float | None,
    targets: Tensor | None,
    seed: int,
) -> Tensor:
    name = stage.algorithm.name.partition(".")[2]
    if stage.settings.get("update_each_iteration") and len(images) > 1:  # Pixle then takes one image only
        aims = [None] * len(images) if targets is None else targets.split(1)
        singles = zip(images.split(1), labels.split(1), aims, strict=True)
        return torch.cat([run(stage, model, image, label, eps, aim, seed) for image, label, aim in singles])
    if name == "CW" and "c" not in stage.settings:
        return _cw_in_rounds(stage, model, images, labels, targets)
    if name == "JSMA" and targets is None:  # it would aim at the next class of an assumed ten
        targets = model(images).detach().scatter(1, labels[:, None], -torch.inf).argmax(1)
    nearest = _Nearest(images, labels, targets) if name == "CW" else None
    canvas, restore = _canvas(name, stage, images)
    for through, wanted in (
        (nearest, nearest is not None),
        (
            _positive_logits,
            name in _POSITIVE_LOGITS or (name, stage.settings.get("loss")) == ("UPGD", "margin"),
        ),
        (_plain_gradient, name in _VIEW_GRADIENTS),
        (lambda inner, batch: inner(restore(batch)), canvas is not images),
    ):
        model = _Adapted(model, through) if wanted and through else model
    attack = _class(name)(model, **_arguments(name, stage, canvas, eps, seed))
    if targets is not None:
        attack.set_mode_targeted_by_function(lambda images, labels: targets)
        labels = targets if name in _TARGETS_AS_LABELS else labels
    # In CW's tanh space a pixel of exactly 0 or 1 lies at infinity, and could never move.
    found = attack(canvas.clamp(_INSIDE, 1 - _INSIDE) if name == "CW" else canvas, labels)
    return nearest.found if nearest else found if canvas is images else restore(found)


def _cw_in_rounds(
    stage: Stage, model: nn.Module, images: Tensor, labels: Tensor, targets: Tensor | None
) -> Tensor:
    """The library tries one constant, and its default breaks no sample of a robust model at any distance."""
    found, rows = images.clone(), torch.arange(len(images), device=images.device)
    for harder in _CW_ROUNDS:
        this_round = Stage(stage.algorithm, {**harder, **stage.settings})
        found[rows] = run(
            this_round, model, images[rows], labels[rows], None, None if targets is None else targets[rows], 0
        )
        if not len(rows := rows[(found[rows] == images[rows]).flatten(1).all(1)]):
            break
    return found


@functools.cache
def _class(name: str) -> Any:
    """One attack from its own file. The package's `__init__` would import all, and scipy.stats with them."""
    if _PACKAGE not in sys.modules:
        package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
        package.__path__ = [str(torchattacks_folder())]
    return getattr(importlib.import_module(f"{_PACKAGE}.attacks.{name.lower()}"), name)


def _arguments(name: str, stage: Stage, images: Tensor, eps: float | None, seed: int) -> dict[str, Any]:
    taken = inspect.signature(_class(name)).parameters
    ours: dict[str, Any] = {"eps": eps, "max_epsilon": eps, "seed": seed}
    arguments = {key: value for key, value in ours.items() if key in taken} | dict(stage.settings)
    if arguments.get("noise_type") == "gaussian":
        arguments["noise_type"] = "guassian"  # the library's spelling
    if "batch_max" in taken:  # splitting a batch crashes in PGDRS, and loses the targets in PGDRSL2
        arguments["batch_max"] = sys.maxsize
    height, width = images.shape[2:]
    if name == "Square" and (height != width or (arguments["norm"] == "L2" and height < 10)):
        fitting = max(min(height, width) - 1, 1) ** 2 / (height * width)  # the first square must fit
        arguments["p_init"] = min(arguments.get("p_init", taken["p_init"].default), fitting)
    return arguments


def _canvas(name: str, stage: Stage, images: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The images in a shape that the attack can take, and the way back, which never lengthens a change."""
    channels, height, width = images.shape[1:]
    rows, columns = height, width
    if name in _SQUARE_ONLY:
        rows = columns = max(height, width)
    elif name == "Square" and stage.settings["norm"] == "L2":
        rows = next(size for size in itertools.count(max(height, 5)) if _tiles_fit(size, size))
        columns = next(size for size in itertools.count(max(width, 3)) if _tiles_fit(rows, size))
    is_grey = channels == 1 and name in _THREE_CHANNELS

    def restore(batch: Tensor) -> Tensor:
        batch = batch[:, :, :height, :width]
        return batch[:, :1] if is_grey else batch

    canvas = images
    if (rows, columns) != (height, width):
        canvas = nn.functional.pad(canvas, (0, columns - width, 0, rows - height), mode="replicate")
    return canvas.repeat(1, 3, 1, 1) if is_grey else canvas, restore


def _tiles_fit(height: int, length: int) -> bool:
    """Whether the tiles with which Square starts in L2, a fifth of the height each, end inside a side."""
    tile = height // 5
    return tile == 1 or (length >= tile and height % 5 // 2 <= length % tile)


def _positive_logits(model: nn.Module, batch: Tensor) -> Tensor:
    logits = model(batch)
    lowest = logits.detach().nan_to_num(neginf=0).amin(1, keepdim=True)
    return logits + (1 - lowest).clamp(0, 1000)


def _plain_gradient(model: nn.Module, batch: Tensor) -> Tensor:
    if batch.requires_grad and torch.is_grad_enabled():
        batch = batch.view_as(batch)
        batch.register_hook(Tensor.contiguous)
    return model(batch)
