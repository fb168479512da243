"""A look at a model on a few samples before the sweep, for what would make its numbers mean nothing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsweep.catalog.metrics import Task
from rsweep.data import Framing
from rsweep.errors import ModelError, some
from rsweep.models import batches
from rsweep.models.guard import is_sample_fault, isolating, seeded
from rsweep.models.model import Answers, Facts, Model
from rsweep.models.network import Network, Reading

Notice = tuple[str, str, bool]
"""A check's name, its message, and whether it makes attacks suspect."""

_BATCH = 8
_CPU = torch.device("cpu")


def examine(
    network: Network, inputs: batches.Batch, framing: Framing, task: Task | None, outputs: str
) -> tuple[Model, Answers, list[Notice]]:
    """Find out what the model's outputs are, and whether they can be relied on."""
    with seeded(0):
        rows, raw = _raw_outputs(network, inputs)
    facts = _facts(raw, framing, task, outputs)
    if isinstance(inputs, Tensor):
        facts = replace(facts, shape=(inputs.shape[1], inputs.shape[2], inputs.shape[3]))
    model = Model(network, facts, _CPU)
    answers = model.blank(batches.size(inputs))
    answers.values[rows] = network._read(raw).numpy() if isinstance(raw, Tensor) else raw
    notices = _unsteadiness(model, inputs, answers)
    model.facts = replace(facts, steady=not notices)
    if facts.reading == "probabilities" and outputs == "auto" and facts.shape:
        message = (
            "the model returns probabilities, not logits, so it is scored and attacked through their log."
        )
        notices.append(("probabilities", message, False))
    return model, answers, notices


def gradient_notices(model: Model, images: Tensor, answers: Answers) -> list[Notice]:
    """Whether the loss has a usable gradient. This sets `facts.gradients`."""
    rows = np.flatnonzero(answers.valid)[: 32 if images[0].numel() <= 3 * 64 * 64 else 4]
    x = batches.take(images, rows).requires_grad_()
    try:
        with seeded(0), torch.enable_grad():
            logits = model.logits(x, model.reference)
            loss = torch.nn.functional.cross_entropy(logits, logits.argmax(1), reduction="sum")
            (gradient,) = torch.autograd.grad(loss, x)
    except Exception as error:
        if not is_sample_fault(error):
            raise
        message = (
            "the model gives no gradients (it is not PyTorch, or it detaches its input or runs under "
            "no_grad), so only black-box attacks can run, and they are weaker."
        )
        return [("missing_gradients", message, False)]
    model.facts = replace(model.facts, gradients=True)
    gradient = gradient.flatten(1)
    dead = int(((gradient == 0).all(1) | ~gradient.isfinite().all(1)).sum())
    if dead < max(1, len(rows) / 10):
        return []
    message = (
        f"the gradient is zero or not finite for {dead} of {len(rows)} samples, so gradient attacks cannot "
        "move. Likely a saturated softmax, very large logits, or rounding inside the model. Return plain "
        "logits."
    )
    return [("zero_gradients", message, True)]


def accuracy_notices(answers: Answers, labels: np.ndarray, classes: int) -> list[Notice]:
    """Warn when the probe gives no reason to think that the model beats guessing."""
    valid = answers.valid
    count, right = int(valid.sum()), int((answers.values[valid].argmax(1) == labels[valid]).sum())
    chance = 1 / classes
    if count < 8 or right / count > chance + max(0.1, math.sqrt(chance * (1 - chance) / count)):
        return []
    message = (
        f"only {right} of {count} clean samples are right, about what guessing among {classes} classes "
        "gives. Check that the labels match the model's classes, and model.mean, model.std and model.weights."
    )
    return [("chance_accuracy", message, False)]


def is_repeatable(model: Model, inputs: batches.Batch, answers: Answers) -> bool:
    """Whether the probe would give these answers again. Under its seed, most unsteady models do too."""
    if model.facts.steady:
        return True
    with seeded(0):
        return agree(answers.values, model.answer(inputs, _BATCH).values, 1e-5)


def agree(one: np.ndarray, other: np.ndarray, share: float = 1e-3) -> bool:
    """Whether two sets of answers are the same but for rounding."""
    if one.shape != other.shape or one.dtype == object or other.dtype == object:
        return one.tolist() == other.tolist()
    scale = np.abs(one[np.isfinite(one)]).max(initial=0)
    return bool(np.allclose(one, other, rtol=0, atol=share * scale + 1e-7, equal_nan=True))


def _raw_outputs(network: Network, inputs: batches.Batch) -> tuple[np.ndarray, Any]:
    def work(rows: np.ndarray) -> list[Any]:
        with torch.no_grad():
            return list(network(batches.take(inputs, rows)))

    found: dict[int, Any] = {}
    error = "it gave NaN, infinity or None"
    for chunk in batches.chunks(np.arange(batches.size(inputs)), _BATCH):
        for rows, result in isolating(work, chunk):
            if isinstance(result, str):
                error = result
                continue
            pairs = zip(rows.tolist(), result, strict=True)
            found |= {
                row: one
                for row, one in pairs
                if isinstance(one, str) or (one is not None and one.max().isfinite())
            }
    if not found:
        given = f" of shape {tuple(inputs.shape[1:])}" if isinstance(inputs, Tensor) else ""
        raise ModelError(
            f"the model failed on all of the first {batches.size(inputs)} samples{given}: "
            f"{error.rstrip('.')}. "
            + ("Check model.input_size, model.channels, model.mean and model.std." if given else "")
        )
    outputs = list(found.values())
    if len(forms := {"text" if isinstance(one, str) else str(len(one)) for one in outputs}) > 1:
        raise ModelError(
            f"the model's rows differ in length ({some(sorted(forms))}). It must give the same scores for "
            "each sample, in any batch."
        )
    return np.array(list(found)), outputs if isinstance(outputs[0], str) else torch.stack(outputs)


def _facts(raw: Any, framing: Framing, task: Task | None, outputs: str) -> Facts:
    if not isinstance(raw, Tensor):
        if task not in (None, "generation"):
            raise ModelError(
                f"the model returns text, but the task is {task}. Return a row of scores for each sample."
            )
        return Facts("generation", framing)
    width = raw.shape[1]
    if task == "generation" or (task == "regression" and width != 1) or (task == "ranking" and width > 2):
        raise ModelError(
            f"the model returns {width} numbers for each sample, which does not fit the task {task}."
        )
    if task == "regression":
        return Facts(task, framing)
    shares = bool(((raw >= 0) & (raw <= 1)).all()) and (
        width == 1 or bool(((raw.sum(1) - 1).abs() < 0.02).all())
    )
    if outputs == "probabilities" and bool(((raw < -1e-3) | (raw > 1.001)).any()):
        raise ModelError(
            f"`outputs` says probabilities, but they run from {raw.min():.3g} to {raw.max():.3g}. Leave it "
            "out, or return values in [0, 1]."
        )
    reading: Reading = "logits"
    if outputs == "probabilities" or (outputs == "auto" and shares):
        reading = "share" if task == "ranking" and width == 1 else "probabilities"
    return Facts(task or "classification", framing, reading, max(width, 2))


def _unsteadiness(model: Model, inputs: batches.Batch, answers: Answers) -> list[Notice]:
    rows = np.flatnonzero(answers.valid)[:4]
    few = batches.take(inputs, rows)
    share = 1e-3 if model.reference.dtype.itemsize >= 4 else 0.05
    with seeded(1):
        first, second = (model.answer(few, _BATCH).values for _ in range(2))
        if not agree(first, second, 1e-5):
            message = (
                "the same input gives different outputs, so the model is randomised (noise, or dropout "
                "called with training=True). Attacks that do not average over the noise overstate its "
                "robustness."
            )
            return [("randomised", message, True)]
        alone = model.answer(batches.take(few, [0]), 1)
    if agree(first, answers.values[rows], share) and (alone.errors or agree(first[:1], alone.values, share)):
        return []
    message = (
        "a sample's output depends on the rest of its batch. Likely batch norm without running statistics, a "
        "model exported in training mode, or padding that is not masked."
    )
    return [("batch_dependent", message, True)]
