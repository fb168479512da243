"""The cells of one attack's ladder on one block."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import polars as pl
import torch

from rsweep.execute.bench import PLACE, Bench
from rsweep.execute.ladders import Ladder
from rsweep.execute.plan import Piece
from rsweep.models import batches
from rsweep.perturb.attacks import checks
from rsweep.perturb.attacks.attacker import Attacker, Attempt
from rsweep.perturb.attacks.bisect import bisect
from rsweep.store import keys
from rsweep.store.outcomes import How, Status

_BROKEN = ~pl.col("correct") & (pl.col("status") != Status.ATTACK_FAILED.value)


@dataclass
class _Found:
    """Outcomes at one level, and the examples behind the first few rows."""

    parts: list[pl.DataFrame] = field(default_factory=list)
    examples: dict[int, torch.Tensor] = field(default_factory=dict)


def attacked(bench: Bench, ladder: Ladder, piece: Piece) -> None:
    if not len(bench.rows):
        for rung in (ladder.rungs[position] for position in piece.rungs):
            bench.keep_examples(ladder, rung.condition, [], [])
            bench.write(rung.condition, bench.whole([]))
        return
    climb = _Climb(bench, ladder)
    if piece.rungs:
        climb.run(piece.rungs)
    if piece.check and ladder.check:
        bench.folder.put(ladder.check, json.dumps(climb.check()).encode())


class _Climb:
    def __init__(self, bench: Bench, ladder: Ladder) -> None:
        self.bench, self.ladder, self.mode = bench, ladder, ladder.first.shortcuts
        places = bench.shard.start + bench.decoded.places
        self.attacker = Attacker(
            bench.model,
            bench.decoded.inputs,
            np.asarray(bench.labels),
            bench.clean,
            ladder.first.norm or "Linf",
            ladder.batch,
            keys.seed(bench.seed, bench.shard.block),
            self.mode in ("survivors", "bisect"),
            _targets(bench, ladder),
            ladder.call,
            {key: values[places] for key, values in ladder.call_by_row.items()},
        )
        self.clean = bench.scored(
            bench.rows, bench.clean, bench.decoded.inputs, distance=0.0, target=self.attacker.targets
        )
        self.direct = [_Found() for _ in ladder.rungs]

    def run(self, missing: Sequence[int]) -> None:
        """Write the missing rungs. Where a rung rests on the one below, that is read or computed first."""
        bench, notes = self.bench, None
        if self.mode == "bisect":
            levels = [self._eps(position) or 0.0 for position in range(len(self.direct))]
            required = [position for position, rung in enumerate(self.ladder.rungs) if rung.required]
            notes = {"audit": asdict(bisect(self.attacker, levels, required, self._attack))}
        wrong = self.clean.filter(
            ~pl.col("correct") if self.mode != "off" else pl.col("status") != Status.OK.value
        )
        settled = _Found([wrong.with_columns(how=pl.lit(How.WRONG_WHEN_CLEAN.value))])
        climbing = self.mode in ("survivors", "bisect")
        for position in range(max(missing) + 1) if climbing else missing:
            condition = self.ladder.rungs[position].condition
            found = self._stored(position) if position not in missing and self.mode == "survivors" else None
            if found is None:
                found = self._level(position, settled)
                shown = bench.rows[: self.ladder.kept].tolist()
                images = torch.stack([found.examples.get(row, self.attacker.images[row]) for row in shown])
                bench.keep_examples(self.ladder, condition, shown, images)
                bench.write(condition, bench.whole(found.parts), notes)
            if climbing:
                settled = self._carried(found)

    def check(self) -> list[checks.Notice]:
        bench, rungs = self.bench, []
        for position, rung in enumerate(self.ladder.rungs):
            frame, eps = bench.stored(rung.condition), rung.condition.level
            if frame is None:
                raise FileNotFoundError(f"a cell of {rung.condition.assessor} has gone from the store")
            survived = frame["correct"]
            if self.mode == "threshold" and isinstance(eps, float):
                survived = survived | (frame["distance"] > eps).fill_null(False)
            if isinstance(eps, float):
                rungs.append(
                    checks.Rung(
                        eps,
                        np.flatnonzero(survived.to_numpy()),
                        rung.required,
                        self.ladder.rungs[position].stages,
                    )
                )
        return checks.check(self.attacker, rungs)

    def _level(self, position: int, settled: _Found) -> _Found:
        """What was settled below, what was attacked here, and for the rest what is inferred from above."""
        known, places = settled.parts[0], self.bench.decoded.places
        if self.mode != "bisect":
            self._attack(np.flatnonzero(~np.isin(places, known[PLACE].to_numpy())), position)
        direct = self.direct[position]
        inferred = self.clean.with_columns(how=pl.lit(How.INFERRED.value), distance=pl.lit(None, pl.Float32))
        sources = [known, *direct.parts, *([inferred] if self.mode == "bisect" else [])]
        return _Found(
            [pl.concat(sources).unique(PLACE, keep="first", maintain_order=True)],
            direct.examples | settled.examples,
        )

    def _attack(self, rows: np.ndarray, position: int) -> Attempt:
        bench, found, targets = self.bench, self.direct[position], self.attacker.targets
        attempt = self.attacker.attack(rows, self.ladder.rungs[position].stages, self._eps(position))
        good = np.setdiff1d(np.arange(len(rows)), list(attempt.faults))
        found.parts += [
            bench.scored(
                rows[good],
                attempt.answers.take(good),
                batches.take(attempt.examples, good) if bench.own_metrics else None,
                distance=attempt.distance[good],
                how=np.where(attempt.stopped_early[good], How.STOPPED_EARLY.value, How.DIRECT.value),
                target=None if targets is None else targets[rows[good]],
            ),
            bench.failed(
                {int(bench.decoded.places[rows[at]]): why for at, why in attempt.faults.items()},
                Status.ATTACK_FAILED,
            ),
        ]
        found.examples |= {
            int(rows[at]): attempt.examples[at].clone() for at in np.flatnonzero(rows < self.ladder.kept)
        }
        return attempt

    def _carried(self, found: _Found) -> _Found:
        """A checked example within a small eps is within every larger one."""
        broken = found.parts[0].filter(_BROKEN)
        how = (
            pl.when(pl.col("how") == How.WRONG_WHEN_CLEAN.value)
            .then("how")
            .otherwise(pl.lit(How.CARRIED_UP.value))
        )
        places = set(broken[PLACE])
        examples = {
            row: image for row, image in found.examples.items() if self.bench.decoded.places[row] in places
        }
        return _Found([broken.with_columns(how=how)], examples)

    def _stored(self, position: int) -> _Found | None:
        condition = self.ladder.rungs[position].condition
        if (frame := self.bench.stored(condition)) is None:
            return None
        if self.bench.shard.start or condition.examples is None:
            return _Found([frame])
        if (kept := self.bench.folder.examples(condition.examples)) is None:
            return None
        return _Found([frame], dict(enumerate(torch.tensor(kept.perturbed, device=self.bench.model.device))))

    def _eps(self, position: int) -> float | None:
        level = self.ladder.rungs[position].condition.level
        return level if isinstance(level, float) and self.mode != "threshold" else None


def _targets(bench: Bench, ladder: Ladder) -> np.ndarray | None:
    target, labels, places = ladder.target, np.asarray(bench.labels), bench.decoded.places
    if target is None or isinstance(target, np.ndarray):
        return None if target is None else target[bench.shard.start + places]
    if isinstance(target, int):
        return np.full(len(labels), target)
    if target == "least_likely":
        logits = np.nan_to_num(bench.clean.values)
        logits[bench.rows, labels] = np.inf
        return np.asarray(logits.argmin(1))
    classes = bench.clean.values.shape[1]
    draws = [
        keys.seed(bench.seed, sample, "target") % (classes - 1)
        for sample in bench.shard.rows["sample_id"][places]
    ]
    return np.asarray((labels + 1 + np.array(draws)) % classes)
