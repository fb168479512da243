"""The verdicts: one row for each requirement, model, algorithm, level and slice value."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from rsweep.analysis import asked, claims, table, worst_case
from rsweep.analysis.judgement import INCONCLUSIVE, SATISFIED, VIOLATED, Criterion, Judgement, judge
from rsweep.analysis.levels import level_name, milder, number, same
from rsweep.analysis.measures import DISTANCES
from rsweep.analysis.reader import Reader, missing
from rsweep.analysis.slices import ALL
from rsweep.catalog import Level
from rsweep.catalog.metrics import Task
from rsweep.errors import SpecError, suggest
from rsweep.spec.types import Questions, Requirement
from rsweep.store.manifest import WORST_CASE, Condition
from rsweep.store.stored import StoredRun

SCHEMA = pl.Schema(
    {
        "requirement": pl.Int64,
        **dict.fromkeys(("model", "assessor", "algorithm"), pl.String),
        "level": pl.Float64,
        **dict.fromkeys(("level_name", "slice", "slice_value", "metric", "rule"), pl.String),
        **dict.fromkeys(("limit", "estimate", "low", "high"), pl.Float64),
        **dict.fromkeys(("n", "failures"), pl.Int64),
        **dict.fromkeys(("verdict", "reason"), pl.String),
        "worst_slice": pl.Boolean,
        "tolerated_level": pl.Float64,
        **dict.fromkeys(("tolerated_level_name", "untested_levels"), pl.String),
        "samples_needed": pl.Int64,
        "claim": pl.String,
    }
)
_MOST_LISTED = 12


@dataclass(frozen=True)
class _Look:
    """A requirement judged at one level; or the reason that it could not be."""

    condition: Condition
    judgement: Judgement | str
    claims: Sequence[str] = ()


def verdicts(run: StoredRun, questions: Questions) -> pl.DataFrame:
    asked.check_run(run, questions)
    reader, parts = Reader(run, questions), []
    for index, requirement in enumerate(questions.requirements):
        criterion = Criterion.of(requirement, reader)
        try:
            for ladder in ladders(reader, requirement):
                found = _of_ladder(reader, criterion, requirement.level, ladder)
                parts += [part.with_columns(requirement=pl.lit(index, pl.Int64)) for part in found]
        except SpecError as error:
            raise SpecError(f"requirements.{index}: {error}") from None
    return table.stacked(parts, SCHEMA)


def exit_code(run: StoredRun, verdicts: pl.DataFrame) -> int:
    """1 for an incomplete run, 3 for a violation, 4 for an open verdict, else 0."""
    if run.manifest.state != "complete" or run.manifest.set_aside or missing(run):
        return 1
    found = set(verdicts["verdict"])
    return 3 if VIOLATED in found else 4 if INCONCLUSIVE in found else 0


def ladders(reader: Reader, requirement: Requirement) -> list[list[Condition]]:
    """The conditions of each model and algorithm that a requirement is about."""
    manifest = reader.run.manifest
    found = list(manifest.conditions)
    if requirement.assessor == WORST_CASE:
        found = [
            c for m in manifest.models for c in worst_case.conditions(manifest, reader.questions, m.name)
        ]
        if not found:
            raise SpecError("worst_case needs attacks with an eps on labelled data, and this run has none.")
    for key in ("assessor", "model", "algorithm"):
        if (wanted := getattr(requirement, key)) is not None:
            known = [getattr(c, key) for c in found]
            found = [c for c in found if wanted in _names(c, key)]
            if not found:
                raise SpecError(f'this run has no {key} "{wanted}" for it.{suggest(wanted, known)}')
    if requirement.assessor == WORST_CASE:
        # An eps belongs to a norm: 4/255 is not asked of the L2 attacks beside the Linf ones.
        norms = {c.norm for c in found if same(c.level, requirement.level)}
        found = [c for c in found if c.norm in norms or not norms]
    grouped: dict[tuple[str, str], list[Condition]] = {}
    for condition in found:
        grouped.setdefault((condition.model, condition.algorithm), []).append(condition)
    return list(grouped.values())


def check_answerable(
    questions: Questions,
    conditions: Sequence[Condition],
    task: Task,
    labelled: bool,
    where: Callable[..., str],
) -> None:
    """Refuse, before a sweep, a requirement on a metric that its conditions can never give."""
    for index, requirement in enumerate(questions.requirements):
        metric = asked.metric_of(requirement, questions, task, labelled)
        for c in (c for c in conditions if c.assessor == requirement.assessor):
            if requirement.algorithm in (None, *_names(c, "algorithm")) and (
                reason := asked.unjudgeable(metric, c, paired=True) or asked.falsified(metric, c, questions)
            ):
                raise SpecError(f"{where('requirements', index)}: {reason.rstrip('.')}.")


def _names(condition: Condition, key: str) -> list[str]:
    name = getattr(condition, key)
    if key != "algorithm":
        return [name]
    parts = [name, *name.split("+"), name.partition(">")[0]]
    return [*parts, *(part.rpartition(".")[2] for part in parts)]


def _of_ladder(
    reader: Reader, criterion: Criterion, level: Level, ladder: list[Condition]
) -> Iterator[pl.DataFrame]:
    first = ladder[0]
    if criterion.metric.base in DISTANCES:
        ladder, level = [first.model_copy(update={"level": None})], None
    elif (
        first.shortcuts == "threshold"
        and number(level) is not None
        and not any(same(c.level, level) for c in ladder)
    ):
        # Any eps is a threshold on its distances, but rival attacks challenge only the eps of a ladder.
        ladder = [c for c in ladder if c.level is not None]
        ladder = [
            *ladder,
            first.model_copy(update={"level": level, "checked": first.checked and bool(ladder)}),
        ]
    wanted = [level is None or same(c.level, level) for c in ladder]
    looks = [
        _look(reader, criterion, condition, shown) for condition, shown in zip(ladder, wanted, strict=True)
    ]
    rows = [look for look, shown in zip(looks, wanted, strict=True) if shown]
    absent = _Look(first.model_copy(update={"level": level}), "this level was not run: run the sweep with it")
    for look in rows or [absent]:
        yield _rows(criterion, look, looks)


def _look(reader: Reader, criterion: Criterion, condition: Condition, with_claims: bool) -> _Look:
    found = judge(reader, criterion, condition)
    if isinstance(found, str):
        return _Look(condition, found)
    return _Look(condition, found[0], claims.claims(reader, criterion, *found) if with_claims else ())


def _rows(criterion: Criterion, look: _Look, looks: Sequence[_Look]) -> pl.DataFrame:
    judgement, ladder = look.judgement, _same_direction(look, looks)
    values = judgement.values if isinstance(judgement, Judgement) else (ALL,)
    tolerated, untested = zip(*_tolerances(values, look.condition, ladder), strict=True)
    columns = table.naming(look.condition) | {
        "slice": criterion.by.name,
        "slice_value": values,
        "metric": criterion.metric.name,
        "rule": criterion.rule,
        "limit": criterion.limit,
        "tolerated_level": [number(level) for level in tolerated],
        "tolerated_level_name": [level_name(level) or None for level in tolerated],
        "untested_levels": untested,
    }
    if isinstance(judgement, str):
        claim = claims.without_evidence(criterion, look.condition, judgement)
        columns |= {"n": 0, "failures": 0, "verdict": INCONCLUSIVE, "reason": judgement, "claim": claim}
        return table.rows(SCHEMA, 1, columns | {"worst_slice": True})
    band = criterion.band(judgement.found)
    severity = (judgement.verdict == VIOLATED).astype(int) + (judgement.verdict != SATISFIED)
    worst = np.lexsort((np.nan_to_num(criterion.excess(judgement.found).estimate, nan=-np.inf), severity))[-1]
    columns |= {
        "estimate": band.estimate,
        "low": band.low,
        "high": band.high,
        "n": judgement.found.n,
        "failures": judgement.found.failures,
        "verdict": judgement.verdict.tolist(),
        "reason": judgement.reason,
        "worst_slice": np.arange(len(values)) == worst,
        "samples_needed": judgement.samples_needed,
        "claim": look.claims,
    }
    return table.rows(SCHEMA, len(values), columns)


def _same_direction(look: _Look, looks: Sequence[_Look]) -> list[_Look]:
    """The looks that are milder or harsher than this one, and itself, mildest first."""
    own, levels = look.condition.level, look.condition.levels
    ladder = [other.condition.level for other in looks]
    below = [milder(level, ladder, levels) for level in ladder]
    related = milder(own, ladder, levels)
    found = [
        (len(under), position)
        for position, (level, under) in enumerate(zip(ladder, below, strict=True))
        if same(level, own) or level in related or milder(level, [own, level], levels)[:1] == [own]
    ]
    return [looks[position] for _, position in sorted(found)]


def _tolerances(
    values: Sequence[str], required: Condition, ladder: Sequence[_Look]
) -> Iterator[tuple[Level, str]]:
    """For each slice value: the harshest level that holds with all milder ones, and those untested."""
    states = [_states(look.judgement) for look in ladder]
    texts: dict[tuple[Level, tuple[Level, ...]], str] = {}
    for value in values:
        tolerated, tested = None, []
        for look, state in zip(ladder, states, strict=True):
            if value not in state:
                continue
            tested.append(look.condition.level)
            if not state[value]:
                break
            tolerated = look.condition.level
        key = required.level if tolerated is None else tolerated, tuple(tested)
        if key not in texts:
            texts[key] = _untested(*key, required, [look.condition.level for look in ladder])
        yield tolerated, texts[key]


def _states(judgement: Judgement | str) -> Mapping[str, bool]:
    """Whether the level holds, for the slice values in which it was really tested."""
    if isinstance(judgement, str):
        return {}
    triples = zip(judgement.values, judgement.verdict == SATISFIED, judgement.untested, strict=True)
    states = {value: bool(holds) for value, holds, untested in triples if not untested}
    return (
        {ALL: bool((judgement.verdict == SATISFIED).all()), **states} if not judgement.untested.all() else {}
    )


def _untested(top: Level, tested: Sequence[Level], required: Condition, ladder: Sequence[Level]) -> str:
    levels, end = required.levels, number(top)
    known, every = milder(top, tested, levels), milder(top, ladder, levels)
    if (
        levels is not None
        and levels.ordered
        and levels.neutral is not None
        and end not in (None, levels.neutral)
    ):
        assert end is not None
        if not levels.whole or abs(end - levels.neutral) > _MOST_LISTED:
            but = f" except {', '.join(map(level_name, known))}" if known else ""
            return f"every level milder than {level_name(top)}{but}"
        low, high = sorted((int(levels.neutral), int(end)))
        every = milder(top, [n for n in range(low + 1, high) if levels.low <= n <= levels.high], levels)
    return ", ".join(level_name(level) for level in every if not any(same(level, other) for other in tested))
