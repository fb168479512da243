"""A block as one model takes it, while a shard works on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rsweep.catalog.metrics import Task
from rsweep.data import Framing
from rsweep.execute import scoring
from rsweep.execute.ladders import Ladder
from rsweep.execute.plan import BlockShard
from rsweep.models import batches
from rsweep.models.guard import seeded
from rsweep.models.model import Answers, Model
from rsweep.store import keys, outcomes, partition
from rsweep.store.examples import Examples
from rsweep.store.folder import Folder, cell_name
from rsweep.store.manifest import Condition
from rsweep.store.outcomes import OWN_METRIC, Status

_MOST_KEPT = 2_000_000  # clean outputs for each model: 16 MB
PLACE = "place"
"""While a cell is put together, the column that holds each row's position in the block."""


@dataclass(frozen=True)
class Decoded:
    """The readable samples of a block. A "row" counts among these, a "place" among all."""

    inputs: batches.Batch
    places: np.ndarray
    unreadable: Mapping[int, str]

    @classmethod
    def read(cls, shard: BlockShard, framing: Framing, device: str) -> "Decoded":
        loaded = shard.reader.read(shard.rows, framing)
        places = np.setdiff1d(np.arange(shard.rows.height), list(loaded.unreadable))
        return cls(
            batches.from_loaded(loaded.inputs, device) if len(places) else [], places, loaded.unreadable
        )


@dataclass
class Bench:
    shard: BlockShard
    decoded: Decoded
    model: Model
    model_key: str
    folder: Folder
    batch: int
    seed: int
    own_metrics: Mapping[str, Callable[..., Any]]
    cells: int = 0
    outcomes: int = 0

    @property
    def task(self) -> Task:
        return self.model.facts.task

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.decoded.places))

    @cached_property
    def labels(self) -> np.ndarray | None:
        labels = self.shard.rows["label"]
        return None if labels.has_nulls() else labels.to_numpy()[self.decoded.places]

    @cached_property
    def clean(self) -> Answers:
        """A worker remembers these, or each look of a search would pay for the clean pass again."""
        known, key = self.model.clean_answers, (self.shard.block, self.batch, self.decoded.places.tobytes())
        # A paired shift has other samples under the clean block's key.
        repeatable = self.model.facts.steady and self.shard.clean_digests is None
        if repeatable and key in known:
            return Answers(known[key].copy())
        with seeded(keys.seed(self.seed, self.shard.block)):
            answers = self.model.answer(self.decoded.inputs, self.batch)
        if repeatable and answers.valid.all() and sum(kept.size for kept in known.values()) < _MOST_KEPT:
            known[key] = answers.values.copy()
        return answers

    def labels_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.labels is None else self.labels[rows]

    def scored(
        self, rows: np.ndarray, answers: Answers, inputs: batches.Batch, **columns: Any
    ) -> pl.DataFrame:
        """The outcomes of some rows, given what the model saw and said."""
        frame = scoring.score(answers, self.labels_of(rows), self.task)
        if self.own_metrics:
            frame = scoring.with_own_metrics(frame, self.own_metrics, self.labels_of(rows), inputs)
        extra = {
            name: pl.lit(pl.Series(v, nan_to_null=True) if isinstance(v, np.ndarray) else v)
            for name, v in columns.items()
        }
        return self._part(frame.with_columns(**extra), self.decoded.places[rows])

    def failed(self, reasons: Mapping[int, str], status: Status) -> pl.DataFrame:
        """The outcomes of some places for which the model has no answer."""
        wrong = None if self.labels is None or self.task == "regression" else False
        frame = pl.DataFrame({"detail": list(reasons.values())}, schema={"detail": pl.String})
        frame = frame.with_columns(status=pl.lit(status.value), correct=pl.lit(wrong, pl.Boolean))
        own = (pl.lit(None, pl.Float64).alias(OWN_METRIC + name) for name in self.own_metrics)
        return self._part(frame.with_columns(own), np.array(list(reasons), dtype=np.int64))

    def whole(self, parts: Sequence[pl.DataFrame], repeat: int = 0) -> pl.DataFrame:
        """One row for each sample of the block, from parts that cover its readable ones."""
        frame = pl.concat([*parts, self.failed(self.decoded.unreadable, Status.UNREADABLE)]).sort(PLACE)
        if frame[PLACE].to_list() != list(range(self.shard.rows.height)):
            raise AssertionError("a cell must hold each sample of its block exactly once")
        known = self.shard.rows.select("sample_id", "label")
        return frame.with_columns(*known, repeat=pl.lit(repeat))

    def write(self, condition: Condition, frame: pl.DataFrame, notes: dict[str, Any] | None = None) -> None:
        self.folder.put_cell(self._name(condition), outcomes.complete(frame, self.task), notes)
        self.cells += 1
        self.outcomes += frame.height

    def stored(self, condition: Condition) -> pl.DataFrame | None:
        """The readable rows of a cell that is already in the store."""
        if (content := self.folder.get_cell(self._name(condition))) is None:
            return None
        return self._part(pl.DataFrame(partition.decode(content))[self.decoded.places], self.decoded.places)

    def keep_examples(
        self, ladder: Ladder, condition: Condition, rows: Sequence[int], perturbed: batches.Batch
    ) -> None:
        if self.shard.start or condition.examples is None:
            return
        places = self.decoded.places[list(rows)]
        ids = self.shard.rows["sample_id"][places].to_list()
        names = ids if ladder.names is None else ladder.names[places].tolist()
        if not len(places):
            self.folder.put_examples(
                condition.examples, Examples([], [], np.array([], str), np.array([], str))
            )
            return
        clean = batches.take(self.decoded.inputs, list(rows))
        clean, perturbed = (part[ladder.input] if ladder.input else part for part in (clean, perturbed))
        self.folder.put_examples(
            condition.examples, Examples(ids, names, *map(batches.for_people, (clean, perturbed)))
        )

    def _name(self, condition: Condition) -> str:
        return cell_name(self.model_key, condition.key, self.shard.block)

    def _part(self, frame: pl.DataFrame, places: np.ndarray) -> pl.DataFrame:
        placed = frame.with_columns(pl.Series(PLACE, places, dtype=pl.Int64))
        return outcomes.complete(placed, self.task, also=[PLACE])
