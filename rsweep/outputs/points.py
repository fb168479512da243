"""What one model's MLflow run holds: params, tags, and metric points under stable names."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from rsweep.catalog import Level, Levels
from rsweep.outputs import words
from rsweep.outputs.curves import colours
from rsweep.outputs.overview import CONDITION, Overview
from rsweep.store import keys
from rsweep.store.manifest import CLEAN

Points = dict[str, dict[int, float]]
"""Values by metric name and step."""

MOST_NAMES, MOST_POINTS = 300, 3000
STEPS_PER_UNIT = (
    1_000_000  # MLflow's steps are whole numbers; this keeps 1/8 of 1/255 apart from its neighbours
)
_MOST_TAGS, _MOST_PARAMS, _LONGEST_VALUE = 50, 200, 2000
_COLUMNS = {
    "value": "",
    "drop": "_drop",
    "retention": "_retention",
    "value_low": "_low",
    "value_high": "_high",
}
# A param can never change, so what a run may gain or be asked anew is left to the tags and spec.json.
_NOT_PARAMS = {"name", "models", "model", "slices", "metrics", "requirements", "resources", "tracking"}
_NOT_ASSESSOR_PARAMS = {"algorithm", "levels", "eps", "severity", "level", "runtime", "visualisers"}


def name(*parts: object) -> str:
    """A name that MLflow accepts. Parts that had to change get a hash, so that two never become one."""
    return "/".join(_part(str(part)) for part in parts)


def place(level: Level, levels: Levels | None) -> tuple[tuple[str, ...], int]:
    """The end of a curve's name, and the step: the level's distance from neutral, whatever the ladder."""
    if level is None:
        return (), 1
    if isinstance(level, str) or (levels and not levels.ordered):
        return (level if isinstance(level, str) else f"{level:.12g}",), 1
    away = level - (levels.neutral or 0 if levels else 0)
    step = abs(away) * (1 if levels and levels.whole else STEPS_PER_UNIT)
    if not (away == 0 or 100 <= step < 2**53 or (step % 1 == 0 and step < 100)):
        return (f"{level:.12g}",), 1
    return ("below",) if away < 0 else (), round(step)


def points(overview: Overview, model: str) -> Points:
    """The most telling curves first, up to the bounds. results.csv has everything."""
    found: Points = {}
    for metric in overview.metrics:
        if (clean := overview.clean(model, metric)) is not None and math.isfinite(clean):
            found[name(CLEAN, metric)] = {0: clean}
    room = MOST_POINTS
    for series in _series(overview, model):
        for key, curve in series.items():
            if curve and len(found) < MOST_NAMES and len(curve) <= room:
                found[key], room = curve, room - len(curve)
    # Sums differ in their last bits from run to run, and that must not look like a new result.
    return {key: {step: float(f"{y:.10g}") for step, y in curve.items()} for key, curve in found.items()}


def params(overview: Overview, model: str) -> dict[str, str]:
    manifest, record = overview.manifest, overview.manifest.model(model)
    own = [c for c in manifest.conditions if c.model == model]
    settings: dict[str, Any] = {
        "model": manifest.spec.get("models", {}).get(model, {}) | {"name": model, "source": record.source},
        "model_key": record.key,
        "samples": manifest.sample_sets[own[0].samples].size,
        "seed": manifest.seed,
        "task": manifest.task,
    }
    settings |= {key: value for key, value in manifest.spec.items() if key not in {*_NOT_PARAMS, *settings}}
    settings["robustness"] = {
        assessor: {key: value for key, value in given.items() if key not in _NOT_ASSESSOR_PARAMS}
        for assessor, given in manifest.spec.get("robustness", {}).items()
    }
    found = dict(_flat(settings))
    for c in own[1:]:
        end, step = place(c.level, c.levels)
        found[".".join(map(_part, ["robustness", c.assessor, "algorithm", c.algorithm]))] = (
            c.summary or c.algorithm
        )
        if c.level is not None and end in ((), ("below",)):
            found[".".join(map(_part, ["robustness", c.assessor, *end, f"step_{step}"]))] = words.level_text(
                c.level
            )
    return {key[:250]: value[:_LONGEST_VALUE] for key, value in list(found.items())[:_MOST_PARAMS]}


def tags(overview: Overview, model: str) -> dict[str, str]:
    """Tags that begin with `verdict.` or `finding.` are removed when they no longer hold."""
    manifest = overview.manifest
    decisions = [d for d in overview.decisions if d.worst["model"] == model][:_MOST_TAGS]
    findings = [finding for finding in manifest.findings if finding.model == model][:_MOST_TAGS]
    notes = [overview.outcome(model), *(f"{d.verdict}: {d.worst['claim']}" for d in decisions[:5])]
    found = {
        "verdict": overview.standing(model),
        "findings": str(len(findings)),
        "rsweep.state": "complete" if overview.complete else "incomplete",
        "rsweep.sweep": manifest.name,
        "mlflow.runName": f"{manifest.name}: {model}",
        "mlflow.source.name": "rsweep",
        "mlflow.note.content": "\n\n".join(re.sub(r"([\\`*\[\]<>!#|])", r"\\\1", note) for note in notes),
    }
    if len(manifest.models) > 1:  # MLflow's own choice may be two shades of one colour
        found["mlflow.runColor"] = colours(overview)[model]
    for d in decisions:
        subject = d.worst["requirement"], d.worst["assessor"], words.algorithm_text(d.worst["algorithm"])
        found[_free(found, ".".join(["verdict", *(_part(str(part)) for part in subject)]))] = d.verdict
    for finding in findings:
        about = filter(None, [finding.check, finding.assessor, words.algorithm_text(finding.algorithm or "")])
        found[_free(found, ".".join(["finding", *map(_part, about)]))] = finding.message
    return {key: value[:_LONGEST_VALUE] for key, value in found.items()}


def _series(overview: Overview, model: str) -> Iterator[Points]:
    ladders = {(c.assessor, c.algorithm): c.levels for c in overview.manifest.conditions}
    rows = overview.perturbed.filter(model=model)
    drops = overview.sliced.filter(model=model).group_by(*CONDITION, "metric")
    worst = drops.agg(worst_slice_drop=pl.col("drop").max())
    rows = rows.join(worst, [*CONDITION, "metric"], "left", nulls_equal=True, maintain_order="left")
    listed = sorted(rows.iter_rows(named=True), key=lambda row: overview.metrics.index(row["metric"]))
    for column, suffix in (_COLUMNS | {"worst_slice_drop": "_worst_slice_drop"}).items():
        series: Points = {}
        for row in listed:
            if row[column] is not None and math.isfinite(row[column]):
                end, step = place(words.level_of(row), ladders.get((row["assessor"], row["algorithm"])))
                key = name(row["assessor"], row["algorithm"].rpartition("/")[2], *end, row["metric"] + suffix)
                start = {"value": row["clean"], "drop": 0.0}.get(column)
                curve = series.setdefault(
                    key, {0: start} if start is not None and math.isfinite(start) else {}
                )
                curve[step] = row[column]
        yield series


def _part(text: str) -> str:
    safe = re.sub(r"[^\w.\- ]", "_", text)[:48]
    return (
        text
        if safe == text and text.strip(". ") == text != ""
        else f"{safe.strip('. ')}-{keys.key('', text)[:6]}"
    )


def _free(taken: dict[str, str], key: str) -> str:
    return f"{key}.{len(taken)}" if key in taken else key


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{_part(str(key))}.")
        elif value is not None and value != []:
            yield prefix + _part(str(key)), value if isinstance(value, str) else json.dumps(value)
