"""The one sentence that states each verdict. Only a satisfied claim on a kept label says "robust"."""

import re

import numpy as np

from rsweep.analysis.judgement import INCONCLUSIVE, SATISFIED, VIOLATED, Criterion, Judgement
from rsweep.analysis.levels import level_name
from rsweep.analysis.pairs import FAILURES, Pair
from rsweep.analysis.reader import Reader
from rsweep.analysis.slices import ALL, Slicing
from rsweep.store.manifest import Condition

_OPENINGS = {
    (SATISFIED, True): "{model} is robust to {what}",
    (VIOLATED, True): "{model} fails the requirement under {what}",
    (INCONCLUSIVE, True): "It is not settled whether {model} meets the requirement under {what}",
    (SATISFIED, False): "The sensitivity of {model} to {what} is within the limit",
    (VIOLATED, False): "The sensitivity of {model} to {what} is past the limit",
    (
        INCONCLUSIVE,
        False,
    ): "It is not settled whether the sensitivity of {model} to {what} is within the limit",
}
_CLEAN_OPENINGS = {
    SATISFIED: "{model} meets the requirement on clean data",
    VIOLATED: "{model} fails the requirement on clean data",
    INCONCLUSIVE: "It is not settled whether {model} meets the requirement on clean data",
}
_QUANTITIES = {"max_drop": "the drop in {}", "min_retention": "the retention of {}"}


def without_evidence(criterion: Criterion, condition: Condition, reason: str) -> str:
    where = "" if criterion.by.name == ALL else f" for each {criterion.by.name}"
    opening = _opening(INCONCLUSIVE, condition)
    return f"{opening}{where}: {criterion.metric.name} is unknown, because {_plain(reason)}."


def claims(
    reader: Reader, criterion: Criterion, judgement: Judgement, pair: Pair, slicing: Slicing
) -> list[str]:
    condition, band = pair.condition, criterion.band(judgement.found)
    quantity = _QUANTITIES.get(criterion.rule, "{}").format(criterion.metric.name)
    bound = f"{'at most' if criterion.rule.startswith('max') else 'at least'} {criterion.limit:g}"
    method = _method(reader, criterion, pair)
    cases, context = _cases(reader, judgement, pair, slicing), _context(pair)
    found = []
    for i, value in enumerate(judgement.values):
        where = "on all samples" if slicing.name == ALL else f"where {slicing.name} is {value}"
        estimate, low, high = (_number(x[i], criterion.limit) for x in (band.estimate, band.low, band.high))
        spread = f"{method} {low} to {high}, n = {judgement.found.n[i]:,}"
        figure = f"{quantity} is {estimate} ({spread}) and must be {bound}"
        reason = _plain(judgement.reason[i] or "")
        parts = (figure, reason, cases[i], *context)
        found.append(
            f"{_opening(judgement.verdict[i], condition)} {where}: {'; '.join(filter(None, parts))}."
        )
    return found


def _opening(verdict: str, condition: Condition) -> str:
    if condition.kind is None:
        return _CLEAN_OPENINGS[verdict].format(model=condition.model)
    what = _plain(condition.summary) or condition.algorithm
    if condition.algorithm not in what and condition.algorithm != condition.norm:
        what += f" ({condition.algorithm})"
    if condition.level is not None:
        meaning = condition.levels.meaning if condition.levels else ""
        unit = (
            f"{condition.norm} eps"
            if condition.norm
            else "severity"
            if meaning.startswith("severity")
            else "level"
        )
        what += f" at {unit} {level_name(condition.level)}"
    return _OPENINGS[verdict, condition.preserves_label].format(model=condition.model, what=what)


def _method(reader: Reader, criterion: Criterion, pair: Pair) -> str:
    level = 1 - reader.precision(pair.condition).alpha / pair.condition.looks
    decided = "" if criterion.on_interval else "decided on the estimate alone, "
    return f"{decided}{100 * level:.4g}% {'' if pair.paired else 'unpaired '}interval"


def _context(pair: Pair) -> list[str]:
    condition, note = pair.condition, _plain(pair.condition.label_note)
    found = []
    if condition.preserves_label:
        found.append(f"the label is taken as preserved: {note}" if note else "")
    else:
        found.append(f"the label may truly change{f': {note}' if note else ''}")
    if condition.seen_in_training:
        found.append("this perturbation was seen in training")
    if condition.looks > 1:
        found.append(f"the error rate is split over the {condition.looks} looks of a search")
    if condition.kind is not None and condition.kind.is_attack:
        aim = "a targeted attack" if condition.targeted else "an attack"
        found.append(f"this is empirical evidence from {aim} and no proof")
    return found


def _cases(reader: Reader, judgement: Judgement, pair: Pair, slicing: Slicing) -> list[str]:
    """The failure cases that were seen in each slice value."""
    found: list[list[str]] = [[] for _ in judgement.values]
    manifest, side = reader.run.manifest, pair.perturbed
    if pair.paired and manifest.labelled and manifest.task in ("classification", "generation"):
        lost = pair.clean.flag("right") & ~side.flag("right") & ~side.failed
        rows, ids = np.flatnonzero(lost), reader.run.samples(pair.condition)["sample_id"]
        counts = slicing.count_samples(lost)
        for value, first in zip(*np.unique(slicing.codes[rows], return_index=True), strict=True):
            example = ids[int(rows[first]) % len(ids)]
            found[value].append(f"{counts[value]:,} went from right to wrong (such as {example})")
    kinds = {kind.replace("_", " "): slicing.count_samples(side.flag(kind)) for kind in FAILURES}
    sizes, failures = slicing.count_samples(None), judgement.found.failures
    for value in np.flatnonzero(failures):
        listed = ", ".join(f"{counts[value]:,} {kind}" for kind, counts in kinds.items() if counts[value])
        fate = (
            f"were excluded, {failures[value] / sizes[value]:.1%} of the samples"
            if pair.exclude
            else "count as wrong"
        )
        found[value].append(f"{failures[value]:,} failed{f' ({listed})' if listed else ''} and {fate}")
    nothing = "no failure case was seen" if pair.condition.kind else ""
    return [", and ".join(cases) or nothing for cases in found]


def _number(value: float, limit: float) -> str:
    """Two or three digits, and more only where rounding would hide which side of the limit it is on."""
    if not np.isfinite(value):
        return "unknown" if np.isnan(value) else "unbounded"
    for digits in range(2 if abs(value) < 0.1 else 3, 10):
        rounded = float(f"{value:.{digits}g}")
        if np.sign(rounded - limit) == np.sign(value - limit):
            break
    return f"{rounded + 0.0:.10g}"


def _plain(text: str) -> str:
    """Quoted text as part of one sentence, without the word that only a satisfied claim may use."""
    text = re.sub(
        r"(?<![\w.])robust(ness)?(?![\w/])",
        lambda found: "stability" if found[1] else "stable",
        text,
        flags=re.I,
    )
    return re.sub(r"\.\s+", ", ", " ".join(text.split()).rstrip("."))
