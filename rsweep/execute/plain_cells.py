"""The cells that need no attack: the clean pass, stored shifts, transforms and inference changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch

from rsweep import catalog
from rsweep.data import ColumnProfile, Framing
from rsweep.data.arrays import ArrayReader
from rsweep.errors import RsweepError, SpecError
from rsweep.execute import scoring
from rsweep.execute.bench import Bench, Decoded
from rsweep.execute.ladders import Ladder, Rung
from rsweep.models import batches
from rsweep.models.guard import is_sample_fault, isolating, seeded
from rsweep.models.model import Answers, Model
from rsweep.perturb import transforms
from rsweep.perturb.inference import Variation
from rsweep.perturb.transforms import Transform
from rsweep.spec.arithmetic import as_written
from rsweep.spec.types import ModelSpec
from rsweep.store import keys
from rsweep.store.outcomes import Status


def as_read(bench: Bench, rung: Rung) -> None:
    """The clean pass, or a stored shift: the samples as they are."""
    shard, places = bench.shard, bench.decoded.places
    changed = (
        None
        if shard.clean_digests is None
        else (shard.clean_digests != shard.rows["_digest"]).fill_null(True).to_numpy()[places]
    )
    bench.write(
        rung.condition,
        bench.whole([bench.scored(bench.rows, bench.clean, bench.decoded.inputs, changed=changed)]),
    )


def transformed(takers: Sequence[tuple[Bench, Ladder, Rung]], profile: Mapping[str, ColumnProfile]) -> None:
    """One level of a transform, made once and shown to every model that takes this block."""
    first, ladder, rung = takers[0]
    ids = first.shard.rows["sample_id"][first.decoded.places].to_list()
    draws: list[list[pl.DataFrame]] = [[] for _ in takers]
    for repeat in range(rung.condition.repeats):

        def make(rows: np.ndarray, repeat: int = repeat) -> list[batches.Batch]:
            identities = [(first.seed, ids[row], repeat) for row in rows]
            with torch.no_grad():
                return list(
                    _chain(
                        rung.transforms,
                        batches.take(first.decoded.inputs, rows),
                        identities,
                        ladder.input,
                        profile,
                    )
                )

        tallies = [_Tally(bench, own, repeat) for bench, own, _ in takers]
        for chunk in batches.chunks(first.rows, ladder.batch):
            for rows, candidates in isolating(make, chunk):
                for tally in tallies:
                    tally.add(rows, candidates)
        _refuse_broken_code(first, rung, tallies[0].faults)
        for tally, (_, _, own_rung), frames in zip(tallies, takers, draws, strict=True):
            frames.append(tally.finish(own_rung))
    for (bench, _, own_rung), frames in zip(takers, draws, strict=True):
        bench.write(own_rung.condition, pl.concat(frames))


def variation(model: Model, spec: ModelSpec, change: Transform) -> Variation:
    """An inference change, or the reason why this model or machine cannot make it."""
    try:
        found: Variation = transforms.function(change.algorithm)(model, spec, change.level, **change.settings)
    except RsweepError:
        raise
    except Exception as error:
        if not is_sample_fault(error):
            raise
        raise _impossible(change, f"{type(error).__name__}: {error}") from error
    return found


def varied(bench: Bench, ladder: Ladder, rung: Rung, change: Variation) -> None:
    """One level of an inference change."""
    seen = bench
    if change.framing:
        seen = replace(bench, decoded=Decoded.read(bench.shard, change.framing, bench.model.device.type))
        _refuse_no_effect(bench, seen, change.framing, rung.transforms[0])
    with seeded(keys.seed(bench.seed, bench.shard.block)):
        answers = bench.model.answer(seen.decoded.inputs, change.batch_size or ladder.batch, change.network)
    if _fails_throughout(seen, answers.errors) and bench.clean.valid.any():
        raise _impossible(rung.transforms[0], answers.errors[0])
    clean = bench.model.blank(bench.shard.rows.height)
    clean.put(bench.decoded.places, bench.clean)
    moved = scoring.output_change(answers, clean.take(seen.decoded.places))
    bench.write(
        rung.condition,
        seen.whole([seen.scored(seen.rows, answers, seen.decoded.inputs, output_change=moved)]),
    )


def _fails_throughout(bench: Bench, faults: Mapping[int, str]) -> bool:
    """Whether the code is at fault rather than some samples. A short last block is too little to tell."""
    return len(faults) == len(bench.rows) >= (1 if bench.shard.start == 0 else 8)


def _refuse_broken_code(bench: Bench, rung: Rung, faults: Mapping[int, str]) -> None:
    own = any(catalog.is_own(step.algorithm) for step in rung.transforms)
    if own and bench.shard.start == 0 and _fails_throughout(bench, faults):
        level = "" if rung.condition.level is None else f" at {as_written(rung.condition.level)}"
        raise SpecError(
            f"{rung.condition.assessor}: {rung.condition.algorithm}{level} failed on all of the first "
            f"{len(faults)} samples: {faults[0].rstrip('.')}. A transform takes one sample, then the level "
            "if there is a ladder, and returns a sample of the same kind and shape."
        )


def _refuse_no_effect(bench: Bench, seen: Bench, framing: Framing, change: Transform) -> None:
    """A change that is never applied would pass as perfect robustness."""
    own = bench.model.facts.framing
    if framing.decoder != own.decoder and isinstance(bench.shard.reader, ArrayReader):
        raise _impossible(change, "the data is an array, so nothing is decoded")
    if framing.interpolation == own.interpolation or bench.shard.start or not len(bench.rows):
        return
    same_rows = np.array_equal(seen.decoded.places, bench.decoded.places)
    if same_rows and not batches.differs(seen.decoded.inputs, bench.decoded.inputs).any():
        raise _impossible(change, "the images already have the model's size, so nothing is resized")


def _impossible(change: Transform, cause: str) -> SpecError:
    return SpecError(
        f"{change.algorithm.name} at {as_written(change.level)} cannot run here: "
        f"{cause.strip().splitlines()[0][:300].rstrip('.')}. Remove that level."
    )


def _chain(
    steps: Sequence[Transform],
    batch: batches.Batch,
    identities: Sequence[Any],
    aim: str | None,
    profile: Mapping[str, ColumnProfile],
) -> Iterator[batches.Batch]:
    if not steps:
        yield batch
        return
    following = [(identity, "then") for identity in identities]
    for candidate in steps[0].candidates(batch[aim] if aim else batch, identities, profile):
        yield from _chain(steps[1:], {**batch, aim: candidate} if aim else candidate, following, aim, profile)


class _Tally:
    """One model's answers to one draw of a transform, gathered batch by batch."""

    def __init__(self, bench: Bench, ladder: Ladder, repeat: int) -> None:
        self.bench, self.ladder, self.repeat = bench, ladder, repeat
        self.answers = bench.model.blank(len(bench.rows))
        self.changed = np.zeros(len(bench.rows), bool)
        self.faults: dict[int, str] = {}
        self.seen: list[batches.Batch] = []  # what is needed later: all for own metrics, else the first few

    def add(self, rows: np.ndarray, candidates: list[batches.Batch] | str) -> None:
        if isinstance(candidates, str):
            self.faults[int(rows[0])] = candidates
            return
        bench, clean = self.bench, self.bench.clean.take(rows)
        answered = [self._answer(rows, candidate) for candidate in candidates]
        inputs, (answers, changed) = candidates[0], answered[0]
        if len(candidates) > 1:
            order = partial(scoring.badness, clean=clean, labels=bench.labels_of(rows), task=bench.task)
            worst = np.stack([order(one) for one, _ in answered]).argmax(0)
            inputs = batches.concat([batches.take(candidates[c], [row]) for row, c in enumerate(worst)])
            changed = np.any([moved for _, moved in answered], axis=0)
            for choice in np.unique(worst[worst > 0]):
                chosen = np.flatnonzero(worst == choice)
                answers.put(chosen, answered[choice][0].take(chosen))
        self.answers.put(rows, answers)
        self.changed[rows] = changed
        if bench.own_metrics or sum(map(batches.size, self.seen)) < self.ladder.kept:
            self.seen.append(inputs)

    def finish(self, rung: Rung) -> pl.DataFrame:
        bench = self.bench
        rows = np.setdiff1d(bench.rows, list(self.faults))
        answers, inputs = self.answers.take(rows), batches.concat(self.seen) if self.seen else []
        if self.repeat == 0:
            shown = rows[: self.ladder.kept].tolist()
            bench.keep_examples(self.ladder, rung.condition, shown, batches.take(inputs, range(len(shown))))
        moved = scoring.output_change(answers, bench.clean.take(rows))
        faults = {int(bench.decoded.places[row]): why for row, why in self.faults.items()}
        parts = [
            bench.scored(rows, answers, inputs, changed=self.changed[rows], output_change=moved),
            bench.failed(faults, Status.PERTURBATION_FAILED),
        ]
        return bench.whole(parts, self.repeat)

    def _answer(self, rows: np.ndarray, candidate: batches.Batch) -> tuple[Answers, np.ndarray]:
        """An input that did not change keeps its clean answer, which costs nothing and is exact."""
        bench, answers = self.bench, self.bench.clean.take(rows)
        changed = batches.differs(candidate, batches.take(bench.decoded.inputs, rows))
        if len(new := np.flatnonzero(changed)):
            inputs = candidate if changed.all() else batches.take(candidate, new)
            with seeded(keys.seed(bench.seed, bench.shard.block, self.repeat, int(rows[0]))):
                answers.put(new, bench.model.answer_quickly(inputs, self.ladder.batch))
        return answers, changed
