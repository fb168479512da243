"""The worst case across attacks: a sample holds at an eps only if it survived every attack of that norm."""

from collections.abc import Sequence

import polars as pl

from rsweep.analysis.levels import number, same
from rsweep.analysis.pairs import FAILURES
from rsweep.catalog import Kind, Level
from rsweep.spec.types import Questions
from rsweep.store.manifest import WORST_CASE, Condition, Manifest

METRICS = ("accuracy", "balanced_accuracy", "attack_success_rate")


def conditions(manifest: Manifest, questions: Questions, model: str) -> list[Condition]:
    """A condition for each norm and eps, where there is more than one attack or a requirement asks.

    Its algorithm is the name of the norm.
    """
    if not manifest.labelled or manifest.task != "classification":
        return []
    required = any(requirement.assessor == WORST_CASE for requirement in questions.requirements)
    found = []
    for norm in dict.fromkeys(c.norm for c in manifest.conditions if c.norm and c.model == model):
        attacks = _attacks(manifest, model, norm)
        untargeted = {
            (c.assessor, name) for c in attacks if not c.targeted for name in c.algorithm.split("+")
        }
        if required or len(untargeted) > 1:
            ladder = {f"{eps:.9g}": eps for c in attacks if (eps := number(c.level)) is not None}
            found += [_summary(attacks, eps) for eps in sorted(ladder.values())]
    return found


def members(manifest: Manifest, summary: Condition) -> list[Condition]:
    """The attacks whose examples lie within the summary's eps."""
    return _within(_attacks(manifest, summary.model, summary.norm), summary.level)


def absent(manifest: Manifest, summary: Condition) -> list[str]:
    """The untargeted attacks of this norm that did not run at the summary's eps."""
    attacks = _attacks(manifest, summary.model, summary.norm)
    ran = {(c.assessor, c.algorithm) for c in _within(attacks, summary.level) if same(c.level, summary.level)}
    skipped = (c for c in attacks if not c.targeted and (c.assessor, c.algorithm) not in ran)
    return list(dict.fromkeys(f"{c.algorithm} ({c.assessor})" for c in skipped))


def combine(
    summary: Condition, clean: pl.DataFrame, parts: Sequence[tuple[Condition, pl.DataFrame]]
) -> pl.DataFrame:
    """The flags of the worst case. A failure is no break, and matters only where nothing broke the sample."""
    draws = [(c, draw) for c, frame in parts for draw in frame.iter_slices(len(clean))]
    broken = ~clean["right"] & ~clean["failed"]
    for _, draw in draws:
        broken |= ~draw["right"] & ~draw["failed"]
    flags = {name: clean[name] for name in ("failed", "inferred", *FAILURES)}
    for condition, draw in draws:
        if same(condition.level, summary.level):
            flags = {name: flag | (draw[name] & ~broken) for name, flag in flags.items()}
    right = ~broken & ~flags["failed"]
    return clean.with_columns(**flags, right=right, correct=right)


def _attacks(manifest: Manifest, model: str, norm: str | None) -> list[Condition]:
    attacks = (c for c in manifest.conditions if c.kind and c.kind.is_attack and c.model == model)
    return [
        c for c in attacks if c.norm == norm and (c.shortcuts == "threshold" or number(c.level) is not None)
    ]


def _within(attacks: Sequence[Condition], level: Level) -> list[Condition]:
    # One run of a minimum-norm attack answers for every eps.
    minimum = {c.key: c.model_copy(update={"level": level}) for c in attacks if c.shortcuts == "threshold"}
    budget = [c for c in attacks if c.shortcuts != "threshold"]
    eps = number(level) or 0
    return [*(c for c in budget if (number(c.level) or 0) <= eps * (1 + 1e-9)), *minimum.values()]


def _summary(attacks: Sequence[Condition], eps: float) -> Condition:
    first, parts = attacks[0], _within(attacks, eps)
    here = [c for c in parts if same(c.level, eps)]
    names = dict.fromkeys(name for c in here for name in c.algorithm.split("+"))
    return Condition(
        model=first.model,
        assessor=WORST_CASE,
        algorithm=str(first.norm),
        level=eps,
        key=f"{WORST_CASE}-{first.norm}-{eps!r}",
        samples=first.samples,
        kind=Kind.BUDGET,
        norm=first.norm,
        levels=first.levels,
        summary=f"the worst case of {', '.join(names)}",
        label_note=here[0].label_note,
        preserves_label=all(c.preserves_label for c in parts),
        seen_in_training=any(c.seen_in_training for c in parts),
        looks=max(c.looks for c in here),
        checked=all(c.checked for c in here),
    )
