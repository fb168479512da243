"""The columns of a cell: one row for each sample, in the order of its block, draw after draw."""

from collections.abc import Sequence
from enum import StrEnum

import polars as pl

from rsweep.catalog.metrics import Task

MOST_STORED_CLASSES = 100
"""All probabilities are kept up to this many classes; past it they would dwarf the other columns."""

OWN_METRIC = "metric."
"""The prefix of the Float64 column that holds a user's own metric."""


class Status(StrEnum):
    OK = "ok"
    UNREADABLE = "unreadable"  # the sample could not be read, so the model never saw it
    INVALID_OUTPUT = "invalid_output"  # NaN, infinity or None
    MODEL_ERROR = "model_error"  # the model raised on this sample
    PERTURBATION_FAILED = "perturbation_failed"
    ATTACK_FAILED = "attack_failed"  # it raised, or its example was outside the budget or the input range


class How(StrEnum):
    """How an outcome was obtained."""

    DIRECT = "direct"
    WRONG_WHEN_CLEAN = "wrong_when_clean"  # not attacked
    STOPPED_EARLY = "stopped_early"  # the referee kept the first wrong point
    CARRIED_UP = "carried_up"  # the example of a smaller eps
    THRESHOLD = "threshold"  # from a minimum-norm attack's distance
    INFERRED = "inferred"  # it survived a larger eps; an assumption


def schema(task: Task) -> pl.Schema:
    """Columns that do not apply are null. A failed row has `correct` false and no prediction."""
    answer = {
        "classification": pl.Int64,
        "ranking": pl.Int64,
        "regression": pl.Float64,
        "generation": pl.String,
    }
    return pl.Schema(
        {
            "sample_id": pl.String(),
            "repeat": pl.Int16(),
            "label": answer[task](),
            "prediction": answer[task](),
            "correct": pl.Boolean(),  # null without labels, and for regression
            "confidence": pl.Float32(),  # the probability of the predicted class
            "loss": pl.Float32(),  # cross-entropy; for regression, the absolute error
            "rank": pl.Int32(),  # of the label among the classes, from 1
            "brier": pl.Float32(),  # summed over the classes, and halved for two, as in scikit-learn
            "score": pl.Float64(),  # with two classes or a ranking: higher means class 1; not a probability
            "probabilities": pl.List(pl.Float32),
            "target": pl.Int64(),  # of a targeted attack
            "distance": pl.Float32(),  # from the clean input, in the attack's own norm
            "changed": pl.Boolean(),  # whether the input changed; null for attacks and inference changes
            "output_change": pl.Float32(),  # the largest change of any output; null for attacks
            "status": pl.String(),
            "detail": pl.String(),  # why it failed
            "how": pl.String(),
        }
    )


def complete(frame: pl.DataFrame, task: Task, also: Sequence[str] = ()) -> pl.DataFrame:
    """A frame with every column of a cell, in order and of the right type."""
    defaults = {"repeat": 0, "status": Status.OK.value, "how": How.DIRECT.value}
    columns = frame.columns
    return frame.select(
        *(
            (pl.col(name) if name in columns else pl.lit(defaults.get(name))).cast(kind).alias(name)
            for name, kind in schema(task).items()
        ),
        *(pl.col(name) for name in columns if name.startswith(OWN_METRIC) or name in also),
    )
