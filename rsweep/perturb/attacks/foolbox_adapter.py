"""foolbox's classes, unmodified, with the starting points and data that some of them need."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import eagerpy
import foolbox
import torch
from torch import Tensor, nn

from rsweep.catalog import Kind
from rsweep.catalog.attacks import facts
from rsweep.errors import DataError
from rsweep.perturb.attacks.staging import Stage

_PROBE_VALUES = 2**26  # HopSkipJump holds all of a step's probes at once, several times over


def run(
    stage: Stage,
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    eps: float | None,
    targets: Tensor | None,
    call: Mapping[str, Any],
) -> Tensor:
    attack = _build(stage)
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1), device=images.device)
    goal = _Goal(wrapped, labels if targets is None else targets, targets is not None)
    if stage.algorithm.kind is Kind.BUDGET:
        found = attack.run(wrapped, images, goal.criterion(), epsilon=eps)
        return attack.distance.clip_perturbation(images, found, eps)
    needs = facts(stage.algorithm).needs
    if "pool" in needs:
        return _from_pool(stage, goal, images, _as_images(call["feed"], images) if "feed" in call else images)
    if "start" not in needs and call.get("starting_points") is None:
        return attack.run(wrapped, images, goal.criterion())
    starts = _starting_points(stage, attack, goal, images, call.get("starting_points"))
    parts = torch.arange(len(images), device=images.device).split(_rows_at_once(attack, images))
    return torch.cat(
        [
            attack.run(
                wrapped, images[rows], goal.criterion(rows), starting_points=eagerpy.astensor(starts[rows])
            )
            for rows in parts
        ]
    )


class _Goal:
    """What counts as success, for the whole batch or some of its rows."""

    def __init__(self, model: Any, classes: Tensor, targeted: bool) -> None:
        self.model, self.classes, self.targeted = model, classes, targeted

    def criterion(self, rows: Tensor | slice = slice(None)) -> Any:
        kind = foolbox.TargetedMisclassification if self.targeted else foolbox.Misclassification
        return kind(self.classes[rows])

    def reached(self, batch: Tensor, rows: Tensor) -> Tensor:
        return (self.model(batch).argmax(1) == self.classes[rows]) == self.targeted


def _build(stage: Stage) -> Any:
    kind = getattr(foolbox.attacks, stage.algorithm.target.partition(".")[2])
    settings, norm = dict(stage.settings), facts(stage.algorithm).norm.lower()
    settings.pop("distance", None)  # `run` never reads it; the caller measures in the assessor's norm
    if kind is foolbox.attacks.HopSkipJumpAttack:
        settings["constraint"] = norm
    if isinstance(settings.get("init_attack"), str):
        settings["init_attack"] = getattr(foolbox.attacks, settings["init_attack"].removeprefix("foolbox."))()
    return kind(**settings)


def _rows_at_once(attack: Any, images: Tensor) -> int:
    if not isinstance(attack, foolbox.attacks.HopSkipJumpAttack):
        return len(images)
    probes = min(attack.initial_num_evals * math.sqrt(attack.steps), attack.max_num_evals)
    return max(1, int(_PROBE_VALUES / (probes * images[0].numel())))


def _starting_points(stage: Stage, attack: Any, goal: _Goal, images: Tensor, given: Any) -> Tensor:
    """For each sample, an image that meets the goal. The library gives up on a batch that lacks one."""
    pool = None if given is None else _as_images(given, images)
    starts, rows = images.clone(), torch.arange(len(images), device=images.device)
    for candidates in _candidates(stage, attack, goal, images, pool):
        reached = goal.reached(candidates[rows], rows)
        starts[rows[reached]] = candidates[rows[reached]]
        if not len(rows := rows[~reached]):
            return starts
    wanted = "as the target" if goal.targeted else "as another class"
    raise DataError(
        f"{stage.algorithm.name} found no image that the model sees {wanted}, and cannot start without one. "
        "Give some as `call: {starting_points: {source: …}}`."
    )


def _candidates(
    stage: Stage, attack: Any, goal: _Goal, images: Tensor, pool: Tensor | None
) -> Iterable[Tensor]:
    """The user's images, then the library's own search. Noise always fails for the class it is taken for."""
    if pool is not None:
        yield from _rounds(pool, len(images))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*failed to draw sufficient")
        searched = _init_attack(attack).run(goal.model, images, goal.criterion())
    yield searched.clamp(0, 1)
    if facts(stage.algorithm).access == "gradient":
        yield foolbox.attacks.LinfPGD(steps=100).run(goal.model, images, goal.criterion(), epsilon=1.0)
    yield from _rounds(images, len(images))
    yield from (1 - images, images.flip(2), images.flip(3), torch.zeros_like(images), torch.ones_like(images))
    for side in (1, 2, 4, 8) * 25:
        blocks = torch.rand(*images.shape[:2], side, side, device=images.device).round()
        yield nn.functional.interpolate(blocks, size=images.shape[2:])


def _init_attack(attack: Any) -> Any:
    """The search that the library would run by itself."""
    if getattr(attack, "init_attack", None) is not None:
        return attack.init_attack
    if isinstance(attack, foolbox.attacks.PointwiseAttack):
        return foolbox.attacks.SaltAndPepperNoiseAttack()
    is_coarse = isinstance(attack, foolbox.attacks.BoundaryAttack | foolbox.attacks.HopSkipJumpAttack)
    return foolbox.attacks.LinearSearchBlendedUniformNoiseAttack(steps=50 if is_coarse else 1000)


def _rounds(pool: Tensor, size: int, stride: int = 1) -> Iterator[Tensor]:
    """Batches from a pool, turned so that each row meets each image. The first is in the pool's order."""
    for turn in range(0, len(pool), stride):
        yield pool[(torch.arange(size, device=pool.device) + turn) % len(pool)]


def _from_pool(stage: Stage, goal: _Goal, images: Tensor, pool: Tensor) -> Tensor:
    """DatasetAttack reads only as many fed images as the batch has, and skips the one in a sample's row."""
    rows = torch.arange(max(len(images), 2), device=images.device) % len(images)
    found, waiting = images[rows], torch.ones_like(rows, dtype=torch.bool)
    for fed in _rounds(pool, len(rows), stride=len(rows)):
        for turned in (fed, fed.roll(1, 0)):
            attack = _build(stage)
            attack.feed(goal.model, turned)
            found[waiting] = attack.run(goal.model, images[rows], goal.criterion(rows))[waiting]
            waiting = (found == images[rows]).flatten(1).all(1)
            if not waiting.any():
                return found[: len(images)]
    return found[: len(images)]


def _as_images(given: Any, like: Tensor) -> Tensor:
    """Images from `call`, in the layout and range of the batch."""
    loaded = given.detach().clone() if isinstance(given, Tensor) else torch.tensor(given)
    pool = loaded / 255 if loaded.dtype == torch.uint8 else loaded
    pool = pool[:, None] if pool.ndim == 3 else pool
    if pool.ndim == 4 and pool.shape[1:] != like.shape[1:]:
        pool = pool.permute(0, 3, 1, 2)
    if pool.shape[1:] != like.shape[1:] or not len(pool):
        shapes = f"{tuple(loaded.shape)}, but the model takes {tuple(like.shape[1:])}"
        raise DataError(f"the images in `call` have the shape {shapes}. Give them in the model's size.")
    if not -1e-4 <= pool.min() <= pool.max() <= 1 + 1e-4:
        raise DataError("the images in `call` are not in [0, 1]. Give them as uint8, or divide them by 255.")
    return pool.to(like).clamp(0, 1).contiguous()
