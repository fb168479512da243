"""One requirement under one condition: a verdict for each slice value, and why."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rsweep.analysis import asked, measures, slices, worst_case
from rsweep.analysis.bands import Band, Precision
from rsweep.analysis.figures import Figures, figures
from rsweep.analysis.pairs import Pair
from rsweep.analysis.proportions import normal_quantile
from rsweep.analysis.reader import Reader
from rsweep.analysis.slices import Slicing
from rsweep.catalog.metrics import Metric
from rsweep.errors import SpecError, some
from rsweep.spec.types import Requirement
from rsweep.store.manifest import WORST_CASE, Condition
from rsweep.store.outcomes import Status

SATISFIED, VIOLATED, INCONCLUSIVE = "satisfied", "violated", "inconclusive"

_ROUNDING = 1e-9
_POWER = 0.8416  # the normal quantile of 80%, the chance with which `samples_needed` settles a verdict

Reasons = list[tuple[str, np.ndarray | bool]]
"""Sentences, each with the slice values that it applies to."""


@dataclass(frozen=True)
class Criterion:
    """A requirement with its defaults filled in."""

    metric: Metric
    rule: asked.Rule
    limit: float
    by: slices.Slice
    on_interval: bool

    @classmethod
    def of(cls, requirement: Requirement, reader: Reader) -> "Criterion":
        manifest, questions = reader.run.manifest, reader.questions
        return cls(
            asked.metric_of(requirement, questions, manifest.task, manifest.labelled),
            *asked.rule_of(requirement),
            slices.named(requirement.slice, questions),
            (requirement.decide_on or questions.decide_on) == "interval",
        )

    def band(self, found: Figures) -> Band:
        return {"max_drop": found.drop, "min_retention": found.retention}.get(self.rule, found.value)

    def excess(self, found: Figures) -> Band:
        """How far past the limit the limited quantity is. Negative is within."""
        band, limit = (self.band(found), self.limit)
        band, limit = (band, limit) if self.rule.startswith("max") else (-band, -limit)
        return Band(band.estimate - limit, band.low - limit, band.high - limit, band.degenerate)

    def within(self, found: Figures) -> np.ndarray:
        excess = self.excess(found)
        return (excess.high if self.on_interval else excess.estimate) <= _ROUNDING

    def outside(self, found: Figures) -> np.ndarray:
        excess = self.excess(found)
        return (excess.low if self.on_interval else excess.estimate) > _ROUNDING


@dataclass(frozen=True)
class Judgement:
    """Arrays over the values of the slice."""

    values: tuple[str, ...]
    found: Figures
    verdict: np.ndarray
    reason: list[str | None]
    within: np.ndarray  # the figures hold, whatever else stands in the way
    untested: np.ndarray  # they hold, but only because outcomes were inferred or the inputs hardly changed
    samples_needed: list[int | None]


def judge(
    reader: Reader, criterion: Criterion, condition: Condition
) -> tuple[Judgement, Pair, Slicing] | str:
    """The judgement with what it rests on, or else the reason that there can be none."""
    if reason := asked.unjudgeable(criterion.metric, condition, reader.is_paired(condition)):
        return reason
    if reason := asked.falsified(criterion.metric, condition, reader.questions):
        raise SpecError(reason)
    pair = reader.pair(condition, measures.columns(criterion.metric, reader.scoring(condition.model)))
    if pair is None:
        return "some of its outcomes are missing or damaged: run the sweep again"
    slicings = reader.slicings(condition, criterion.by)
    if slicings is None:
        return f"the shifted data lacks the columns of the slice {criterion.by.name}"
    return _Evidence(reader, criterion, pair, *slicings).judgement(), pair, slicings[0]


@dataclass(frozen=True)
class _Evidence:
    reader: Reader
    criterion: Criterion
    pair: Pair
    slicing: Slicing
    clean_slicing: Slicing | None

    @cached_property
    def precision(self) -> Precision:
        plain = self.reader.precision(self.pair.condition)
        return replace(plain, alpha=plain.alpha / self.pair.condition.looks, deciding=True)

    def measure(self, pair: Pair) -> tuple[measures.Measured | None, measures.Measured]:
        return measures.measure(self.criterion.metric, pair, self.reader.scoring(pair.condition.model))

    def figures(self, pair: Pair, comparisons: int = 1) -> Figures:
        precision = replace(self.precision, alpha=self.precision.alpha / comparisons)
        return figures(
            self.criterion.metric, *self.measure(pair), self.slicing, precision, self.clean_slicing
        )

    @cached_property
    def plain(self) -> Figures:
        return self.figures(self.pair)

    @cached_property
    def strict(self) -> Figures:
        pair = self.pair.strict()
        return self.plain if pair is None else self.figures(pair)

    def judgement(self) -> Judgement:
        criterion, size = self.criterion, len(self.slicing)
        within = criterion.within(self.plain) & criterion.within(self.strict)
        outside = criterion.outside(self.plain)
        undefined, doubts, untested, flaws = self.undefined(), self.doubts(), self.untested(), self.flaws()
        excuses = self.excuses(outside)
        satisfied = within & ~_any([*undefined, *doubts, *untested, *flaws], size)
        # Checked examples show a violation even where the resamples happen to agree.
        binding = doubts[:1] if self.is_attack else doubts
        violated = outside & ~_any([*undefined, *binding, *excuses], size)
        diluted = (
            "it does not hold with the failed samples counted as right when clean and wrong when perturbed"
        )
        reasons: Reasons = [
            *undefined,
            *((text, applies & outside) for text, applies in [*binding, *excuses]),
            *flaws,
            *untested,
            *doubts,
            (diluted, criterion.within(self.plain) & ~within),
            ("the interval reaches both sides of the limit", True),
        ]
        verdict = np.where(satisfied, SATISFIED, np.where(violated, VIOLATED, INCONCLUSIVE))
        open_ = verdict == INCONCLUSIVE
        more_helps = open_ & ~_any([*undefined, *excuses[1:]], size) & (~within | (self.plain.shortfall > 1))
        return Judgement(
            self.slicing.values,
            self.plain,
            verdict,
            _first(reasons, open_),
            within & ~_any(doubts[:1], size),
            within & _any(untested, size) & ~_any(flaws, size),
            self.samples_needed(more_helps),
        )

    @property
    def is_attack(self) -> bool:
        kind = self.pair.condition.kind
        return kind is not None and kind.is_attack

    def undefined(self) -> Reasons:
        return [
            ("it has no samples", self.plain.n == 0),
            ("the figure is undefined on these samples", np.isnan(self.criterion.band(self.plain).estimate)),
        ]

    def doubts(self) -> Reasons:
        """Why the interval cannot be trusted."""
        on_interval = self.criterion.on_interval
        unbounded = "a largest value seen bounds nothing unseen: set decide_on to estimate"
        return [
            (
                "the interval is known to be biased on so few samples",
                (self.plain.shortfall > 1) & on_interval,
            ),
            (
                "the bootstrap interval is degenerate",
                self.criterion.band(self.plain).degenerate & on_interval,
            ),
            (unbounded, self.plain.method == "none" and on_interval),
        ]

    def untested(self) -> Reasons:
        """Why figures that hold say nothing about this level."""
        inferred = self.slicing.count(self.pair.perturbed.flag("inferred")) > 0
        found: Reasons = [
            ("some outcomes were inferred, not attacked: run the sweep with this requirement", inferred)
        ]
        if self.pair.changed is None or self.criterion.metric.base in ("changed_share", "active_share"):
            return found
        found.append(("the perturbation changed no input", self.slicing.count(self.pair.changed) == 0))
        harshest = self.pair.harshest()
        if harshest and self.pair.perturbed.chosen is None and not self.measure(self.pair)[1].open_ended:
            harmless = self.criterion.excess(self.figures(harshest)).estimate <= _ROUNDING
            found.append(("so few inputs changed that the limit could not have been broken", harmless))
        return found

    def flaws(self) -> Reasons:
        """Why the figures may flatter the model."""
        failed = self.slicing.count(self.pair.perturbed.flag(Status.ATTACK_FAILED)) > 0
        found: Reasons = [("the attack failed on some samples", failed)]
        if self.is_attack:
            found += [(text, True) for text in _weaknesses(self.reader, self.pair.condition)]
        measured = self.measure(self.pair)[1]
        if measured.open_ended and not self.pair.exclude:
            text = "the metric has no worst value for a failure: mend them, or set failure_policy to exclude"
            found.append((text, self.plain.failures > 0))
        if self.criterion.metric.base == "mean_distance":
            unbroken = self.slicing.count(np.isinf(self.pair.perturbed.numbers("min_distance"))) > 0
            found.append(
                ("the attack never broke some samples, so it may have missed the nearest errors", unbroken)
            )
        if self.criterion.metric.base == "median_distance":
            text = "the attack never broke half of the samples, so it measured no distance"
            found.append((text, np.isinf(self.plain.value.estimate)))
        return found

    def excuses(self, outside: np.ndarray) -> Reasons:
        """Why an interval outside the limit proves no violation."""
        if not outside.any():
            return []
        size, criterion = len(self.slicing), self.criterion
        chance = size > 1 and ~criterion.outside(self.figures(self.pair, size))
        found: Reasons = [
            (f"it is outside the limit, but not after correcting for {size:,} slice values", chance)
        ]
        if criterion.metric.base != "failure_rate" and (lenient := self.pair.lenient()):
            text = "it is outside the limit only because the perturbation itself failed on some samples"
            found.append((text, outside & ~criterion.outside(self.figures(lenient, size))))
        return found

    def samples_needed(self, wanted: np.ndarray) -> list[int | None]:
        """The n at which the interval would probably clear the limit, if the estimate stayed as it is."""
        plain, strict, alpha = (
            self.criterion.excess(self.plain),
            self.criterion.excess(self.strict),
            self.precision.alpha,
        )
        z, passing = normal_quantile(alpha), plain.estimate < 0
        gap = np.where(passing, -np.fmax(plain.estimate, strict.estimate), plain.estimate)
        with np.errstate(all="ignore"):
            error = np.where(passing, strict.high - strict.estimate, plain.estimate - plain.low) / z
            reach = np.where(passing, z, normal_quantile(alpha / len(self.slicing))) + _POWER
            factor = np.maximum((error * reach / gap) ** 2, self.plain.shortfall)
            needed = np.maximum(np.ceil(self.plain.n * factor), self.plain.n + 1)
        known = wanted & (gap > _ROUNDING) & (needed < 1e15) & self.criterion.on_interval
        return [int(n) if ok else None for n, ok in zip(needed, known, strict=True)]


def _weaknesses(reader: Reader, condition: Condition) -> list[str]:
    manifest, summary = reader.run.manifest, condition.assessor == WORST_CASE
    attacks = worst_case.members(manifest, condition) if summary else [condition]
    found = [
        f"the attack is suspect ({finding.check}): {finding.message}"
        for finding in manifest.findings
        if finding.suspect
        and finding.model == condition.model
        and any(
            finding.assessor in (None, c.assessor)
            and finding.algorithm in (None, c.algorithm, *c.algorithm.split("+"))
            for c in attacks
        )
    ]
    if not condition.checked:
        found.append("the attack was not checked after the sweep: run it to its end with checks on")
    if summary and (absent := worst_case.absent(manifest, condition)):
        found.append(f"not every attack ran at this eps: {some(absent)}")
    if summary and all(c.targeted for c in attacks):
        found.append("only targeted attacks ran, and they do not look for every error")
    return found


def _any(reasons: Reasons, size: int) -> np.ndarray:
    found = np.zeros(size, bool)
    for _, applies in reasons:
        found |= applies
    return found


def _first(reasons: Reasons, wanted: np.ndarray) -> list[str | None]:
    found = np.full(len(wanted), None, object)
    for text, applies in reversed(reasons):
        found[wanted & applies] = text
    return list(found)
