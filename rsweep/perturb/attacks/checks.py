"""Signs that an attack is too weak (Carlini et al. 2019, "On Evaluating Adversarial Robustness").

Each check challenges a few samples and attacks them directly, with nothing carried or inferred.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rsweep import catalog
from rsweep.catalog import Kind
from rsweep.models.probe import Notice
from rsweep.perturb.attacks.attacker import Attacker
from rsweep.perturb.attacks.launch import Stage, stages, steps_of

__all__ = ["Notice", "Rung", "check"]

OVERSTATED = 0.04
"""An attack is suspect when a rival shows, with 95% confidence, that accuracy is lower by more than this."""


@dataclass(frozen=True)
class Rung:
    eps: float
    survivors: np.ndarray  # rows of the block
    required: bool
    stages: Sequence[Stage]


def check(attacker: Attacker, rungs: Sequence[Rung]) -> list[Notice]:
    """What is wrong with an attack. Large images get a smaller probe, since each pass costs far more."""
    small = attacker.images[0].numel() <= 3 * 64 * 64
    untargeted = replace(attacker, shortcuts=attacker.model.facts.steady, targets=None)
    probe = _Probe(untargeted, *((32, 100) if small else (4, 16)))
    if attacker.targets is not None:
        rungs = [replace(rung, stages=()) for rung in rungs]
    notices = list(probe.huge_eps())
    if len(rungs) > 1:
        notices += probe.rising(rungs[-2], rungs[-1])
    telling = [rung for rung in rungs if rung.eps and len(rung.survivors) >= 0.15 * len(attacker.labels)]
    for rung in [rung for rung in telling if rung.required or rung is telling[-1]]:
        notices += probe.rivals(rung)
    return list({notice[0]: notice for notice in notices}.values())


@dataclass(frozen=True)
class _Probe:
    attacker: Attacker
    size: int  # samples for each check
    queries: int  # of the black-box rival

    def huge_eps(self) -> Iterator[Notice]:
        """With the whole input range to spend, any image can be made any other, so nothing should survive."""
        rows = self.attacker.right[: self.size]
        rival = replace(self.attacker, norm="Linf", call={}, call_by_row={})
        if self.attacker.model.facts.gradients:
            attack = self._stages("torchattacks.PGD", {"steps": 20, "random_start": False}, 1.0)
        else:
            attack = self._stages("torchattacks.Square", {"n_queries": 200}, 1.0)
        left = int(rival.attack(rows, attack, 1.0).survived.sum())
        if _at_least(left, len(rows)) > 0.2:
            yield (
                "huge_eps",
                f"{left} of {len(rows)} samples survive an attack that may change every pixel at will, so "
                "attacks get no useful signal from this model. Look for rounding, detach() or saturation.",
                True,
            )

    def rising(self, below: Rung, top: Rung) -> Iterator[Notice]:
        """Samples that a smaller eps broke must break at the largest too."""
        if not _is_iterative(top.stages):
            return
        broken = np.setdiff1d(self.attacker.right, below.survivors)
        rows = broken[: self.size]
        back = int(self.attacker.attack(rows, top.stages, top.eps).survived.sum())
        if self._matters(back, len(rows), len(broken)):
            yield (
                "accuracy_rises",
                f"{back} of {len(rows)} samples that break at a smaller eps survive eps {top.eps:.4g}. The "
                "attack is not converging: give it more and smaller steps, or use torchattacks.APGD.",
                True,
            )

    def rivals(self, rung: Rung) -> Iterator[Notice]:
        """Challenge the survivors of one level with attacks that should do no better."""
        rows, among, eps = rung.survivors[: self.size], len(rung.survivors), rung.eps
        comparable = self.attacker.norm in ("Linf", "L2") and self.attacker.model.facts.gradients
        linf = self.attacker.norm == "Linf"
        plain = replace(self.attacker, call={}, call_by_row={})
        if _is_iterative(rung.stages):
            longer = self.attacker.attack(rows, [_doubled(rung.stages[0])], eps)
            yield from self._beaten(
                "more_steps", "twice the steps", longer.broken, among, eps, "Raise constructor.steps."
            )
        elif comparable:
            pgd = self._stages("torchattacks.PGD" if linf else "torchattacks.PGDL2", {"steps": 10}, eps)
            found = plain.attack(rows, pgd, eps)
            advice = "Add torchattacks.APGD before you trust this level."
            for name, message, _ in self._beaten(
                "weak_attack", "ten steps of PGD", found.broken, among, eps, advice
            ):
                yield name, message, False  # it is a weak attack by its nature, and the claim names it
            rows, among = rows[found.survived], round(among * found.survived.mean())
        if not comparable:
            return
        masked = "The gradients are likely masked; add torchattacks.AutoAttack."
        one = self._stages("torchattacks.PGD" if linf else "torchattacks.PGDL2", _ONE_STEP, eps)
        advice = "Its steps are likely too small or too few to reach eps."
        yield from self._beaten(
            "single_step", "a single step", plain.attack(rows, one, eps).broken, among, eps, advice
        )
        square = self._stages(
            "torchattacks.Square", {"n_queries": self.queries, "norm": self.attacker.norm}, eps
        )
        # It is the dearest rival, so it goes on only if the first few give it a reason to.
        broken = plain.attack(rows[:12], square, eps).broken
        if broken.any():
            broken = np.concatenate([broken, plain.attack(rows[12:], square, eps).broken])
        yield from self._beaten("black_box", "a random search without gradients", broken, among, eps, masked)

    def _beaten(
        self, name: str, rival: str, broken: np.ndarray, among: int, eps: float, advice: str
    ) -> Iterator[Notice]:
        if self._matters(int(broken.sum()), len(broken), among):
            yield (
                name,
                f"{rival} broke {broken.sum()} of {len(broken)} survivors of eps {eps:.4g}. {advice}",
                True,
            )

    def _matters(self, hits: int, tried: int, among: int) -> bool:
        return _at_least(hits, tried) * among / len(self.attacker.labels) > OVERSTATED

    def _stages(self, name: str, constructor: Mapping[str, Any], eps: float) -> list[Stage]:
        row, classes = catalog.find(name), self.attacker.model.facts.classes or 2
        norm = constructor.get("norm") or (row.attack.norm if row.attack else "Linf")
        return stages(row, constructor, eps, norm, classes, self.attacker.seed % 2**31)


_ONE_STEP = {"steps": 1, "alpha": "eps", "random_start": False}


def _is_iterative(attack: Sequence[Stage]) -> bool:
    """Whether it is a gradient attack of several steps, which should be as strong as any rival here."""
    facts = attack[0].algorithm.attack if attack else None
    if not facts or attack[0].algorithm.kind is not Kind.BUDGET:
        return False
    return facts.access == "gradient" and facts.steps is not None


def _doubled(stage: Stage) -> Stage:
    name = stage.algorithm.attack.steps if stage.algorithm.attack else None
    return replace(stage, settings={**stage.settings, str(name): 2 * steps_of(stage)})


def _at_least(hits: int, tried: int) -> float:
    """The one-sided 95% Wilson bound on a share; a single hit proves nothing."""
    if hits < 2:
        return 0.0
    z, share = 1.645, hits / tried
    spread = z * math.sqrt(share * (1 - share) / tried + z**2 / (4 * tried**2))
    return (share + z**2 / (2 * tried) - spread) / (1 + z**2 / tried)
