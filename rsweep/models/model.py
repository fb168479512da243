"""A loaded model on its device, which answers for a batch sample by sample."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsweep.catalog.metrics import Task
from rsweep.data import Framing
from rsweep.errors import ModelError
from rsweep.models import batches, prepare
from rsweep.models.guard import isolating
from rsweep.models.network import Network, Reading


@dataclass(frozen=True)
class Facts:
    """What the driver's probe found out. Workers are told, so that all of them treat the model alike."""

    task: Task
    framing: Framing
    reading: Reading = "raw"
    classes: int | None = None
    shape: tuple[int, int, int] | None = None  # of one image
    gradients: bool = False
    steady: bool = True  # the same sample always gets the same output, in any batch


@dataclass
class Answers:
    """A row of logits, a number or a text for each sample; NaN or None where there is none."""

    values: np.ndarray
    errors: dict[int, str] = field(default_factory=dict)  # where the model raised

    @property
    def valid(self) -> np.ndarray:
        if self.values.dtype == object:
            return np.array([isinstance(text, str) for text in self.values], dtype=bool)
        if self.values.shape[1] == 1:
            return np.isfinite(self.values[:, 0])
        return np.isfinite(self.values.max(1))  # a class may be ruled out with -inf

    def take(self, rows: np.ndarray) -> "Answers":
        errors = {new: self.errors[old] for new, old in enumerate(rows.tolist()) if old in self.errors}
        return Answers(self.values[rows], errors)

    def put(self, rows: np.ndarray, other: "Answers") -> None:
        self.values[rows] = other.values
        if self.errors:
            replaced = set(rows.tolist())
            self.errors = {row: why for row, why in self.errors.items() if row not in replaced}
        self.errors |= {int(rows[row]): why for row, why in other.errors.items()}


class Model:
    def __init__(self, reference: Network, facts: Facts, device: torch.device) -> None:
        reference.reading = facts.reading
        self.reference, self.facts, self.device = reference.to(device), facts, device
        self.forward_passes = self.backward_passes = 0
        self.clean_answers: dict[tuple[str, int, bytes], np.ndarray] = {}  # by block, batch size and places

    @cached_property
    def judge(self) -> Network:
        """What checks an attack's examples: the reference's own layers and weights, laid out for speed."""
        if self.facts.shape is None or not self.facts.steady:
            return self.reference
        return prepare.laid_out(self.reference, self.facts.shape, self.device)

    @cached_property
    def fast(self) -> Network:
        if self.facts.shape is None or not self.facts.steady:
            return self.reference
        return prepare.faster(self.judge, self.facts.shape, self.device)

    def logits(self, images: Tensor, network: Network) -> Tensor:
        """One counted pass, with gradients if the images ask for them."""
        self.forward_passes += len(images)
        scores: Tensor = network(images).to(images.device, torch.float32)
        if scores.requires_grad:
            scores.register_hook(self._count_backward)
        return scores

    def blank(self, count: int) -> Answers:
        if self.facts.task == "generation":
            return Answers(np.full(count, None, dtype=object))
        return Answers(np.full((count, self.facts.classes or 1), np.nan))

    def answer(
        self, inputs: batches.Batch, batch: int, network: Callable[[Any], Any] | None = None
    ) -> Answers:
        """The reference's answers, or those of another `network`."""
        answers, run = self.blank(batches.size(inputs)), network or self.reference

        def work(rows: np.ndarray) -> np.ndarray:
            self.forward_passes += len(rows)
            with torch.no_grad():
                return self._values(run(batches.take(inputs, rows)), answers.values)

        for chunk in batches.chunks(np.arange(len(answers.values)), batch):
            for rows, result in isolating(work, chunk):
                if isinstance(result, str):
                    answers.errors[int(rows[0])] = result
                else:
                    answers.values[rows] = result
        return answers

    def answer_quickly(self, inputs: batches.Batch, batch: int) -> Answers:
        """The fast copy's answers, with the reference deciding every close call and every failure."""
        answers = self.answer(inputs, batch, self.fast)
        if self.fast is not self.reference and answers.values.shape[1] > 1:
            best = np.partition(answers.values, -2, axis=1)[:, -2:]
            clear = best[:, 1] - best[:, 0] > prepare.CLOSE * np.abs(answers.values).max(1)
            if len(rows := np.flatnonzero(~clear)):
                answers.put(rows, self.answer(batches.take(inputs, rows), batch))
        return answers

    def _values(self, output: Any, like: np.ndarray) -> np.ndarray:
        if isinstance(output, Tensor) and bool(output.isnan().all()):
            return np.full((len(output), *like.shape[1:]), None if like.dtype == object else np.nan)
        values = output.cpu().numpy() if isinstance(output, Tensor) else np.array(output, dtype=object)
        if values.shape[1:] != like.shape[1:]:
            raise ModelError(
                f"the model's output changed its shape from {like.shape[1:]} to {values.shape[1:]}."
            )
        return values

    def _count_backward(self, gradient: Tensor) -> None:
        self.backward_passes += len(gradient)
