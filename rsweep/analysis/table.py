"""The results: one row for each model, condition, slice value and metric."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from rsweep.analysis import asked, mce, measures, slices, worst_case
from rsweep.analysis.figures import Figures, figures
from rsweep.analysis.levels import level_name, number
from rsweep.analysis.measures import DISTANCES, RANKING, Measured
from rsweep.analysis.pairs import Pair
from rsweep.analysis.reader import Reader
from rsweep.analysis.slices import Slicing
from rsweep.catalog import Kind
from rsweep.catalog.metrics import METRICS, Metric
from rsweep.errors import SpecError
from rsweep.spec.types import Questions
from rsweep.store.manifest import WORST_CASE, Condition
from rsweep.store.stored import StoredRun

_BANDS = [f"{name}{end}" for name in ("value", "drop", "retention") for end in ("", "_low", "_high")]
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("model", "assessor", "algorithm"), pl.String),
        "level": pl.Float64,
        **dict.fromkeys(("slice", "slice_value", "metric", "direction"), pl.String),
        **dict.fromkeys(("n", "failures"), pl.Int64),
        **dict.fromkeys(("clean", *_BANDS), pl.Float64),
        **dict.fromkeys(("level_name", "norm", "kind", "family", "label_note", "reading"), pl.String),
        "failure_policy": pl.String,
        "seen_in_training": pl.Boolean,
        "interval": pl.String,
        **dict.fromkeys(("ci_level", "changed_share"), pl.Float64),
        "inferred": pl.Int64,
        "note": pl.String,
    }
)
_log = logging.getLogger("rsweep")


def results(run: StoredRun, questions: Questions) -> pl.DataFrame:
    """Every figure that the questions ask for. A condition with missing cells has no rows."""
    asked.check_run(run, questions)
    reader = Reader(run, questions)
    planned = {model.name: _plan(reader, model.name) for model in run.manifest.models}
    parts: list[pl.DataFrame] = []
    for model, plan in planned.items():
        for condition, metrics in plan:
            parts += _of_condition(reader, condition, metrics)
        parts += _of_mce(reader, model)
    return stacked(parts, SCHEMA)


def naming(condition: Condition) -> dict[str, Any]:
    """The columns that name a condition in every table."""
    return {
        "model": condition.model,
        "assessor": condition.assessor,
        "algorithm": condition.algorithm,
        "level": number(condition.level),
        "level_name": level_name(condition.level),
    }


def rows(schema: pl.Schema, size: int, columns: Mapping[str, Any]) -> pl.DataFrame:
    """A frame from arrays and single values. A column that is not given is null."""
    found = {name: columns.get(name) for name in schema}
    return pl.DataFrame(
        pl.Series(name, value, schema[name])
        if isinstance(value, np.ndarray | list | tuple)
        else pl.Series(name, [value], schema[name]).new_from_index(0, size)
        for name, value in found.items()
    )


def stacked(parts: list[pl.DataFrame], schema: pl.Schema) -> pl.DataFrame:
    """One table, in which a number that does not exist or has no bound is null."""
    numbers = pl.col(pl.Float64)
    table = pl.concat([schema.to_frame(), *parts], rechunk=True)
    return table.with_columns(pl.when(numbers.is_finite()).then(numbers))


def _plan(reader: Reader, model: str) -> list[tuple[Condition, list[Metric]]]:
    """Each condition with its metrics. What shortcuts would falsify is refused before anything is read."""
    manifest = reader.run.manifest
    own = [c for c in manifest.conditions if c.model == model and c.kind] or [manifest.clean(model)]
    last = {c.key: c for c in own if c.shortcuts == "threshold"}
    plan, left_out = [], []
    for condition in (*own, *worst_case.conditions(manifest, reader.questions, model)):
        metrics = []
        for metric in _metrics(reader, condition):
            reason = asked.falsified(metric, condition, reader.questions)
            if reason and condition.shortcuts != "threshold":
                raise SpecError(reason)
            metrics += [] if reason else [metric]
            left_out += [reason] if reason else []
        plan.append((condition, metrics))
        if last.get(condition.key) is condition and reader.questions.abstain_below is None:
            plan.append((condition.model_copy(update={"level": None}), [METRICS[name] for name in DISTANCES]))
    for reason in dict.fromkeys(left_out):
        _log.warning("%s", reason)
    return plan


def _metrics(reader: Reader, condition: Condition) -> list[Metric]:
    manifest = reader.run.manifest
    found = asked.metrics(reader.questions, manifest.task, manifest.labelled)
    if condition.targeted and manifest.labelled:
        found.append(METRICS["targeted_success_rate"])
    if condition.kind is Kind.INFERENCE:
        found.append(METRICS["flip_rate"])
        found += [METRICS["max_output_change"]] if manifest.task != "generation" else []
    if any(m.base in RANKING or (m.base == "auroc" and manifest.task == "ranking") for m in found):
        found.append(METRICS["active_share"])
    paired = reader.is_paired(condition)
    found = [m for m in found if m.base not in DISTANCES and not asked.inapplicable(m, condition, paired)]
    return list(dict.fromkeys(found)) or ([METRICS["accuracy"]] if condition.assessor == WORST_CASE else [])


def _of_condition(reader: Reader, condition: Condition, metrics: list[Metric]) -> Iterator[pl.DataFrame]:
    scoring = reader.scoring(condition.model)
    pair = reader.pair(condition, {name for metric in metrics for name in measures.columns(metric, scoring)})
    if pair is None:
        return
    measured = {metric: measures.measure(metric, pair, scoring) for metric in metrics}
    inferred = pair.perturbed.flag("inferred")
    for by in slices.asked(reader.questions):
        if (slicings := reader.slicings(condition, by)) is None:
            continue
        slicing, sizes = slicings[0], slicings[0].count(None)
        changed = None if pair.changed is None else slicing.count(pair.changed) / np.maximum(sizes, 1)
        shared = {"changed_share": changed, "inferred": slicing.count_samples(inferred)}
        for metric, (clean, perturbed) in measured.items():
            before = None if condition.kind is None else clean
            found = figures(metric, before, perturbed, slicing, reader.precision(condition), slicings[1])
            columns = shared | {"note": _notes(metric, pair, perturbed, found, slicing)}
            columns |= {"clean": found.value.estimate} if condition.kind is None else {}
            part = _rows(reader, condition, metric, slicing, found, columns)
            yield part if sizes.all() else part.filter(sizes > 0)


def _of_mce(reader: Reader, model: str) -> Iterator[pl.DataFrame]:
    for summary in mce.summaries(reader, model):
        for by in slices.asked(reader.questions):
            if slicings := reader.slicings(summary.condition, by):
                slicing, precision = slicings[0], reader.precision(summary.condition)
                found = figures(summary.metric, None, summary.measured, slicing, precision)
                columns = {"inferred": 0, "note": summary.note}
                yield _rows(reader, summary.condition, summary.metric, slicing, found, columns).filter(
                    slicing.count(None) > 0
                )


def _rows(
    reader: Reader,
    condition: Condition,
    metric: Metric,
    slicing: Slicing,
    found: Figures,
    extra: Mapping[str, Any],
) -> pl.DataFrame:
    bands = (found.value, found.drop, found.retention)
    family = condition.algorithm.partition(".")[0] if ":" not in condition.algorithm else "own"
    columns = {
        **naming(condition),
        "slice": slicing.name,
        "slice_value": slicing.values,
        "metric": metric.name,
        "direction": metric.direction,
        "n": found.n,
        "failures": found.failures,
        "clean": found.clean,
        **dict(zip(_BANDS, (x for band in bands for x in (band.estimate, band.low, band.high)), strict=True)),
        "norm": condition.norm,
        "kind": condition.kind.value if condition.kind else None,
        "family": WORST_CASE if condition.assessor == WORST_CASE else family,
        "label_note": condition.label_note,
        "reading": "robustness" if condition.preserves_label else "sensitivity",
        "failure_policy": reader.questions.failure_policy,
        "seen_in_training": condition.seen_in_training,
        "interval": found.method,
        "ci_level": (condition.ci or reader.questions.ci).level,
    }
    return rows(SCHEMA, len(slicing), columns | dict(extra))


def _notes(metric: Metric, pair: Pair, measured: Measured, found: Figures, slicing: Slicing) -> list[str]:
    """What a reader of each row should know."""
    guessed = (found.failures > 0) & (not pair.exclude and pair.perturbed.failures == "worst")
    remarks: dict[str, Any] = {
        pair.note: True,
        measures.failure_note(metric, measured): guessed,
        f"{slicing.repeats} draws of each sample": slicing.repeats > 1,
        "the interval is biased on so few samples": found.shortfall > 1,
        "the bootstrap is degenerate": found.value.degenerate | found.drop.degenerate,
        "too few samples differ to bound the drop": np.isfinite(found.drop.estimate)
        & (np.isinf(found.drop.low) | np.isinf(found.drop.high)),
        "undefined on these samples": np.isnan(found.value.estimate),
        "unbounded": np.isinf(found.value.estimate) & (metric.base not in DISTANCES),
    }
    if metric.base in DISTANCES:
        unbroken = slicing.count(np.isinf(pair.perturbed.numbers("min_distance")))
        remarks["leaves out the samples that the attack never broke"] = (unbroken > 0) & (
            measured.summary == "mean"
        )
        remarks["the attack broke no more than half of the samples"] = np.isinf(found.value.estimate)
    notes = [""] * len(slicing)
    for text, applies in remarks.items():
        for position in np.flatnonzero(np.broadcast_to(applies, len(slicing))) if text else ():
            notes[position] += f"; {text}" if notes[position] else text
    return notes
