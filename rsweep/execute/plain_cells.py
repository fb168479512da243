"""The cells that need no attack: the clean pass, stored shifts, transforms and inference changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch

from rsweep.data import ColumnProfile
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
    with seeded(keys.seed(bench.seed, bench.shard.block)):
        answers = bench.model.answer(seen.decoded.inputs, change.batch_size or ladder.batch, change.network)
    if len(answers.errors) == len(seen.rows) > 0 and not bench.clean.errors:
        raise _impossible(rung.transforms[0], answers.errors[0])
    clean = bench.model.blank(bench.shard.rows.height)
    clean.put(bench.decoded.places, bench.clean)
    moved = scoring.output_change(answers, clean.take(seen.decoded.places))
    bench.write(
        rung.condition,
        seen.whole([seen.scored(seen.rows, answers, seen.decoded.inputs, output_change=moved)]),
    )


def _impossible(change: Transform, cause: str) -> SpecError:
    return SpecError(
        f"{change.algorithm.name} at {change.level} cannot run with this model on this machine: "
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
