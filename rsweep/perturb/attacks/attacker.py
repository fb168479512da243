"""Attacking some samples of a block at one eps, and trusting nothing that comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsweep.catalog import Norm
from rsweep.models import batches
from rsweep.models.guard import isolating, seeded
from rsweep.models.model import Answers, Model
from rsweep.perturb.attacks import norms
from rsweep.perturb.attacks.launch import Stage, launch
from rsweep.perturb.attacks.referee import AllBroken, Opening, Plain, Referee
from rsweep.store import keys


@dataclass
class Attempt:
    """What attacking some rows gave. Every array has one entry for each of `rows`."""

    rows: np.ndarray
    examples: Tensor
    answers: Answers  # the reference model's
    distance: np.ndarray
    broken: np.ndarray  # by a checked example
    stopped_early: np.ndarray
    faults: dict[int, str] = field(default_factory=dict)  # where the attack itself failed

    @property
    def survived(self) -> np.ndarray:
        survived = ~self.broken
        survived[list(self.faults)] = False
        return survived


@dataclass(frozen=True)
class Attacker:
    """One model and one block."""

    model: Model
    images: Tensor
    labels: np.ndarray
    clean: Answers
    norm: Norm
    batch: int
    seed: int
    shortcuts: bool
    targets: np.ndarray | None = None
    call: Mapping[str, Any] = field(default_factory=dict)
    call_by_row: Mapping[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def right(self) -> np.ndarray:
        """The rows that are right when clean."""
        return np.flatnonzero(self.clean.valid & (self.clean.values.argmax(1) == self.labels))

    @cached_property
    def opening(self) -> Opening:
        network = self.model.fast if self.shortcuts else self.model.reference
        return Opening(Plain(self.model, network), self.images, self._tensor(self.clean.values).float())

    def attack(self, rows: np.ndarray, stages: Sequence[Stage], eps: float | None) -> Attempt:
        """Run the stages in turn, each on the rows that have not been broken yet."""
        count = len(rows)
        attempt = Attempt(
            rows,
            batches.take(self.images, rows),
            self.clean.take(rows),
            np.zeros(count),
            np.zeros(count, bool),
            np.zeros(count, bool),
        )
        for stage in stages:
            refereed = self.shortcuts and bool(
                eps and stage.algorithm.attack and stage.algorithm.attack.referee
            )
            self._run(attempt, np.flatnonzero(~attempt.broken), stage, eps, refereed)
            # The fast copy's word was not the reference's, so these rows get the whole attack.
            self._run(attempt, np.flatnonzero(attempt.stopped_early & ~attempt.broken), stage, eps, False)
        attempt.faults = {place: why for place, why in attempt.faults.items() if not attempt.broken[place]}
        return attempt

    def breaking_guess(self, rows: np.ndarray) -> np.ndarray:
        """The eps that would break each row if the model were linear: margin over gradient norm."""
        dual = {"Linf": 1, "L2": 2}.get(self.norm)
        guess = np.full(len(self.labels), np.inf)
        for chunk in batches.chunks(rows, self.batch) if dual and self.model.facts.gradients else ():
            index, labels = self._tensor(chunk), self._tensor(self.labels[chunk])
            with torch.enable_grad():
                logits = self.opening.logits[index].requires_grad_()
                loss = torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
                (upstream,) = torch.autograd.grad(loss, logits)
            slope = torch.linalg.vector_norm(self.opening.gradient(index, upstream).flatten(1), dual, dim=1)
            best = logits.detach().topk(2).values
            guess[chunk] = ((best[:, 0] - best[:, 1]) * upstream.clamp_min(0).sum(1) / slope).cpu().numpy()
        return np.nan_to_num(guess[rows], nan=np.inf, posinf=np.inf)

    def _run(
        self, attempt: Attempt, places: np.ndarray, stage: Stage, eps: float | None, refereed: bool
    ) -> None:
        attempt.stopped_early[places] = False
        for chunk in batches.chunks(places, self.batch):
            for part, result in isolating(partial(self._launch, attempt.rows, stage, eps, refereed), chunk):
                if isinstance(result, str):
                    attempt.faults[int(part[0])] = result
                else:
                    self._verify(attempt, part, *result, eps)

    def _launch(
        self, all_rows: np.ndarray, stage: Stage, eps: float | None, refereed: bool, places: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        rows = all_rows[places]
        index, labels = self._tensor(rows), self._tensor(self.labels[rows])
        images = self.images[index]
        if eps == 0:
            return images, np.zeros(len(rows), bool)
        referee = Referee(self.opening, index, labels, self.norm, eps) if refereed and eps else None
        seed = keys.seed(self.seed, stage.algorithm.name.rpartition(":")[2], eps, int(rows[0])) % 2**31
        try:
            with seeded(seed), torch.enable_grad():
                examples = launch(
                    stage,
                    referee or self.opening.plain,
                    images,
                    labels.clone(),
                    eps=eps,
                    targets=None if self.targets is None else self._tensor(self.targets[rows]),
                    call={**self.call, **{key: values[rows] for key, values in self.call_by_row.items()}},
                    seed=seed,
                )
        except AllBroken:
            examples = images
        if examples.shape != images.shape:
            raise ValueError(f"the attack gave the shape {tuple(examples.shape)} for {tuple(images.shape)}")
        examples = examples.detach().to(images)
        if referee is None:
            return examples, np.zeros(len(rows), bool)
        kept = torch.where(referee.retired[:, None, None, None], referee.examples, examples)
        return kept, referee.retired.cpu().numpy()

    def _verify(
        self, attempt: Attempt, places: np.ndarray, examples: Tensor, early: np.ndarray, eps: float | None
    ) -> None:
        distance = norms.distance(examples, batches.take(self.images, attempt.rows[places]), self.norm)
        legal = norms.is_legal(examples, distance, self.norm, eps).cpu().numpy()
        lengths = distance.cpu().numpy()
        for place, length in zip(places[~legal].tolist(), lengths[~legal].tolist(), strict=True):
            attempt.faults[place] = (
                f"its example is outside the budget or the input range, at distance {length:.6g}"
            )
        if not legal.any():
            return
        places, examples = places[legal], batches.take(examples, np.flatnonzero(legal)).clamp_(0, 1)
        with seeded(keys.seed(self.seed, "verify", eps, int(places[0]))):
            answers = self.model.answer(examples, self.batch, self.model.judge if self.shortcuts else None)
        attempt.examples[self._tensor(places)] = examples
        attempt.answers.put(places, answers)
        attempt.distance[places], attempt.stopped_early[places] = lengths[legal], early[legal]
        attempt.broken[places] = ~answers.valid | (
            answers.values.argmax(1) != self.labels[attempt.rows[places]]
        )

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, device=self.images.device)
