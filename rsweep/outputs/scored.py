"""Kept examples together with what the model made of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from rsweep.outputs import words
from rsweep.store import partition
from rsweep.store.manifest import Condition
from rsweep.store.outcomes import Status
from rsweep.store.stored import StoredRun


@dataclass(frozen=True)
class Answer:
    """What the model said about one input."""

    prediction: str  # a class name, a number or text; the kind of failure if it failed
    confidence: float | None
    correct: bool | None

    def __str__(self) -> str:
        sure = "" if self.confidence is None else f"{self.confidence:.0%} "
        return sure + self.prediction


@dataclass(frozen=True)
class Scored:
    """What a visualiser draws. Images are float32 NCHW in [0, 1]; other inputs are arrays of text."""

    title: str
    condition: Condition
    names: list[str]
    labels: list[str | None]
    clean: np.ndarray
    perturbed: np.ndarray
    before: list[Answer]
    after: list[Answer]

    @property
    def are_images(self) -> bool:
        return self.clean.ndim == 4


def scored(stored: StoredRun, condition: Condition) -> Scored | None:
    """None if the examples or their outcomes are not there."""
    examples = stored.examples(condition)
    if examples is None or not examples.sample_ids:
        return None
    before = _outcomes(stored, stored.manifest.clean(condition.model), examples.sample_ids)
    after = _outcomes(stored, condition, examples.sample_ids)
    if not all(sample_id in after for sample_id in examples.sample_ids):
        return None
    # A minimum-norm attack keeps one example for all its levels, which may lie beyond this one.
    level = None if condition.shortcuts == "threshold" else condition.level
    title = words.condition_text(condition.assessor, condition.algorithm, level)
    return Scored(
        f"{words.plain(condition.model)} under {title}",
        condition,
        examples.names,
        [_name(stored, after[sample_id]["label"]) for sample_id in examples.sample_ids],
        examples.clean,
        examples.perturbed,
        [_answer(stored, before.get(sample_id)) for sample_id in examples.sample_ids],
        [_answer(stored, after[sample_id]) for sample_id in examples.sample_ids],
    )


def _outcomes(stored: StoredRun, condition: Condition, sample_ids: list[str]) -> dict[str, words.Row]:
    """The first draw of these samples, which lie in the first block."""
    cell = stored.folder.get_cell(stored.cell_names(condition)[0])
    if cell is None:
        return {}
    columns = ["sample_id", "repeat", "label", "prediction", "confidence", "correct", "status"]
    rows = pl.DataFrame(partition.decode(cell, columns)).filter(
        pl.col("sample_id").is_in(sample_ids), repeat=0
    )
    return {row["sample_id"]: row for row in rows.iter_rows(named=True)}


def _answer(stored: StoredRun, row: words.Row | None) -> Answer:
    if row is None or row["status"] != Status.OK:
        return Answer(row["status"].replace("_", " ") if row else words.NOTHING, None, None)
    return Answer(_name(stored, row["prediction"]) or words.NOTHING, row["confidence"], row["correct"])


def _name(stored: StoredRun, answer: float | str | None) -> str | None:
    names = stored.manifest.class_names or ()
    if isinstance(answer, int):
        return names[answer] if 0 <= answer < len(names) else f"class {answer}"
    return f"{answer:.4g}" if isinstance(answer, float) else answer
