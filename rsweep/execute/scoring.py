"""From a model's answers to the columns of outcomes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from rsweep.catalog.metrics import Task
from rsweep.errors import SpecError
from rsweep.models import batches
from rsweep.models.guard import is_sample_fault
from rsweep.models.model import Answers
from rsweep.store.outcomes import MOST_STORED_CLASSES, OWN_METRIC, Status


def score(answers: Answers, labels: np.ndarray | None, task: Task) -> pl.DataFrame:
    """One row for each answer. A failed one has only its status, and counts as wrong."""
    valid, values = answers.valid, answers.values
    if task == "generation":
        texts = [text.strip() if isinstance(text, str) else None for text in values]
        frame = pl.DataFrame({"prediction": texts}, schema={"prediction": pl.String})
        if labels is not None:
            frame = frame.with_columns(
                correct=pl.col("prediction") == pl.Series(labels.tolist()).str.strip_chars()
            )
    elif task == "regression":
        errors = {} if labels is None else {"loss": np.abs(values[:, 0] - labels)}
        frame = pl.DataFrame({"prediction": values[:, 0], **errors})
    else:
        frame = pl.DataFrame(_class_columns(np.where(valid[:, None], values, 0.0), labels))
    if valid.all():
        return frame.with_columns(status=pl.lit(Status.OK.value))
    rows = range(len(valid))
    faults = [Status.MODEL_ERROR if row in answers.errors else Status.INVALID_OUTPUT for row in rows]
    details = [
        None if valid[row] else answers.errors.get(row, "the output is NaN, infinite or None") for row in rows
    ]
    frame = frame.select(pl.when(pl.Series(valid)).then(pl.all())).with_columns(
        status=pl.Series([Status.OK.value if valid[row] else faults[row].value for row in rows]),
        detail=pl.Series(details, dtype=pl.String),
    )
    return frame.with_columns(pl.col("correct").fill_null(False)) if "correct" in frame.columns else frame


def badness(answers: Answers, clean: Answers, labels: np.ndarray | None, task: Task) -> np.ndarray:
    """An order in which the worst of a sample's candidates comes last: failed, then wrong, then by loss."""
    frame = score(answers, labels, task)
    if "loss" in frame.columns:
        size = frame["loss"].to_numpy()
    else:
        size = np.zeros(len(frame)) if task == "generation" else output_change(answers, clean)
    wrong: Any = False
    if "correct" in frame.columns:
        wrong = ~frame["correct"].to_numpy()
    elif task != "regression":  # without labels, a flip is worse than any larger change that flips nothing
        wrong = frame["prediction"].ne_missing(score(clean, None, task)["prediction"]).to_numpy()
    return np.where(answers.valid, np.arctan(np.nan_to_num(size)) + 2.0 * wrong, np.inf)


def output_change(answers: Answers, clean: Answers) -> np.ndarray:
    """The largest change of any output; NaN for texts and failures."""
    if answers.values.dtype == object:
        return np.full(len(answers.values), np.nan)
    with np.errstate(invalid="ignore"):
        change = np.where(answers.values == clean.values, 0, np.abs(answers.values - clean.values))
    return np.asarray(change.max(1))


def with_own_metrics(
    frame: pl.DataFrame,
    metrics: Mapping[str, Callable[..., Any]],
    labels: np.ndarray | None,
    inputs: batches.Batch,
) -> pl.DataFrame:
    """Call each of the user's metrics on every sample that has a prediction."""
    known = [None] * len(frame) if labels is None else labels.tolist()

    def value(name: str, row: int, prediction: Any) -> float | None:
        try:
            found = metrics[name](prediction, known[row], batches.sample(inputs, row))
            return None if found is None or not math.isfinite(found) else float(found)
        except Exception as error:
            if not is_sample_fault(error):
                raise
            raise SpecError(
                f'the metric "{name}" failed on the prediction {prediction!r:.60}: '
                f"{type(error).__name__}: {error}. It must be function(prediction, label, sample), and give "
                "a number, or None where it has none."
            ) from error

    return frame.with_columns(
        pl.Series(
            OWN_METRIC + name,
            [
                None if said is None else value(name, row, said)
                for row, said in enumerate(frame["prediction"])
            ],
            dtype=pl.Float64,
        )
        for name in metrics
    )


def _class_columns(logits: np.ndarray, labels: np.ndarray | None) -> dict[str, Any]:
    rows, classes = np.arange(len(logits)), logits.shape[1]
    shifted = logits - logits.max(1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    shares, prediction = np.exp(logs), logits.argmax(1)
    columns: dict[str, Any] = {"prediction": prediction, "confidence": shares[rows, prediction]}
    if classes <= MOST_STORED_CLASSES:
        columns["probabilities"] = pl.Series(shares.astype(np.float32)).cast(pl.List(pl.Float32))
    if classes == 2:
        columns["score"] = np.nan_to_num(logits[:, 1] - logits[:, 0])
    if labels is not None:
        own = logits[rows, labels][:, None]
        tied_before = (logits == own) & (np.arange(classes) < labels[:, None])  # as argmax breaks ties
        brier = (shares**2).sum(1) - 2 * shares[rows, labels] + 1
        columns |= {
            "correct": prediction == labels,
            "loss": np.minimum(-logs[rows, labels], np.finfo(np.float32).max),
            "rank": 1 + ((logits > own) | tied_before).sum(1),
            "brier": np.maximum(brier, 0) / (2 if classes == 2 else 1),
        }
    return columns
