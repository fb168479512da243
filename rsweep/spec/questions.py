"""Slices, metrics and requirements, and whether each requirement can be answered."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from rsweep.catalog import Level
from rsweep.catalog.metrics import DEFAULT_METRICS, METRICS, Task, find_metric
from rsweep.errors import SpecError, some, suggest
from rsweep.spec import limits, paths
from rsweep.spec.arithmetic import as_written, number
from rsweep.spec.ladders import LADDER_KEYS, free_level
from rsweep.spec.places import At, shown
from rsweep.spec.shapes import fold, is_section, listed, rename, section
from rsweep.spec.types import RESERVED, Baseline, Interval, OwnMetric, Questions, Requirement

LIMITS = ("max_drop", "min_retention", "min_value", "max_value")

# Every other built-in metric lies between 0 and 1, so that a limit of 10 would always or never hold.
_UNBOUNDED = (
    *("loss", "brier", "max_output_change", "median_distance", "mean_distance"),
    *("mae", "rmse", "spearman", "enrichment"),
)


def read_questions(spec: dict[str, Any], at: At, assessors: Mapping[str, Mapping[str, Any]]) -> None:
    """Brings the keys of `Questions` into shape. Only `algorithm` and `levels` of an assessor are used."""
    items = {
        name: [
            (at / name / i, item)
            for i, item in enumerate(listed(spec.get(name), at / name, limits.QUESTIONS))
        ]
        for name in ("slices", "metrics", "requirements")
    }
    spec["slices"] = [_slice(item, place) for place, item in items["slices"]]
    own = [_own_metric(item, place) for place, item in items["metrics"] if not isinstance(item, str)]
    own_names = [str(metric.get("name")) for metric in own]
    if len(set(own_names)) < len(own_names):
        raise (at / "metrics").error("two metrics have the same name. Rename one.")
    spec["metrics"], unplaced = [], iter(own)
    for place, item in items["metrics"]:
        metric = _metric_name(item, place, ()) if isinstance(item, str) else next(unplaced)
        if not isinstance(metric, str) or metric not in spec["metrics"]:
            spec["metrics"].append(metric)
    spec["requirements"] = [
        _requirement(r, place, assessors, own_names) for place, r in items["requirements"]
    ]
    spec["ci"] = section(_interval(spec.get("ci")), at / "ci", Interval.model_fields)
    spec["mce_baseline"] = _baseline(spec.get("mce_baseline"), at / "mce_baseline")


def check_questions(questions: Questions, at: At, models: Collection[str], task: Task | None) -> None:
    for index, metric in enumerate(questions.metrics):
        _check_task(metric, at / "metrics" / index, task)
    for index, requirement in enumerate(questions.requirements):
        place = at / "requirements" / index
        _check_model(requirement.model, place / "model", models)
        _check_task(_metric_of(requirement, questions, task), place / "metric", task)
        _check_limit(requirement, place, _metric_of(requirement, questions, task))
    if questions.mce_baseline.run is None:
        _check_model(questions.mce_baseline.model, at / "mce_baseline" / "model", models)


def _slice(value: Any, at: At) -> Any:
    if isinstance(value, Mapping) and value and all(isinstance(text, str) for text in value.values()):
        return value
    if is_section(value) or not (columns := listed(value, at)) or not all(map(_is_word, columns)):
        raise at.error('a slice is a column, a list of columns, or {name: "expression"}.')
    return [str(column) for column in columns] if isinstance(value, list | tuple) else str(value)


def _is_word(value: Any) -> bool:
    return type(value) is int or (isinstance(value, str) and bool(value.strip()))


def _own_metric(value: Any, at: At) -> dict[str, Any]:
    if not is_section(value):
        raise at.error(f"needs a metric's name or {{name, source, direction}}, not {shown(value)}.")
    found = section(value, at, OwnMetric.model_fields)
    if "source" in found:
        source = found["source"] = paths.code(found["source"], at / "source")
        if not (callable(source) or (isinstance(source, str) and (":" in source or source.startswith("<")))):
            raise (at / "source").error(f"needs file.py:function, not {shown(source)}.")
    try:
        taken = find_metric(str(found.get("name"))).name
    except SpecError:
        return found
    raise (at / "name").error(f'"{taken}" is a built-in metric. Choose another name.')


def _metric_name(name: Any, at: At, own: Collection[str]) -> str:
    if str(name) in own:
        return str(name)
    try:
        return find_metric(str(name)).name
    except SpecError as error:
        if own and str(error).startswith("no metric"):
            raise at.error(f"no metric {shown(name)}.{suggest(str(name), [*own, *METRICS])}") from None
        raise at.error(str(error)) from None


def _interval(value: Any) -> Any:
    if value is None or is_section(value):
        return value
    return {"method" if isinstance(value, str) and value[:1].isalpha() else "level": value}


def _baseline(value: Any, at: At) -> dict[str, Any]:
    if isinstance(value, str):
        value = {} if fold(value) == "alexnet" else {"model": value}
    found = section(value, at, Baseline.model_fields)
    return found | ({"run": paths.path(found["run"], at / "run")} if "run" in found else {})


def _requirement(
    value: Any, at: At, assessors: Mapping[str, Mapping[str, Any]], own_metrics: Collection[str]
) -> dict[str, Any]:
    found = section(value, at, (*Requirement.model_fields, *LADDER_KEYS[:2]))
    for name in LADDER_KEYS[:2]:
        rename(found, at, name, "level")
    known = [*assessors, *RESERVED]
    if "assessor" not in found:
        raise at.error(f"needs an `assessor`: {some(known, 12)}.")
    name = found["assessor"] = _one_of(found["assessor"], known, at / "assessor", "assessor")
    if "metric" in found:
        found["metric"] = _metric_name(found["metric"], at / "metric", own_metrics)
    if "algorithm" in found and name in assessors:
        found["algorithm"] = _algorithm(found["algorithm"], at / "algorithm", assessors[name])
    if name == "clean" and (extra := sorted(found.keys() & {"level", "algorithm"})):
        raise (at / extra[0]).error(f"the clean pass has no {extra[0]}. Leave it out.")
    if "level" in found:
        ladders = [assessors[name]] if name in assessors else assessors.values()
        found["level"] = _level(found["level"], at / "level", [x for a in ladders for x in a["levels"]])
    return found


def _one_of(value: Any, known: Collection[str], at: At, what: str) -> str:
    spellings = (str(value).lower(), fold(value))
    matches = [str(value)] if str(value) in known else [name for name in known if name.lower() in spellings]
    if len(matches) != 1:
        raise at.error(f"no {what} {shown(value)}.{suggest(str(value), known)}")
    return matches[0]


def _algorithm(value: Any, at: At, assessor: Mapping[str, Any]) -> str:
    if assessor.get("worst_case_only"):
        raise at.error("with worst_case_only the attacks share one row. Leave `algorithm` out.")
    names = assessor["algorithm"]
    bare = [full for full in names if fold(full.replace(":", ".").rpartition(".")[2]) == fold(value)]
    return _one_of(
        bare[0] if len(bare) == 1 else paths.code(value, at), names, at, "algorithm of this assessor"
    )


def _level(value: Any, at: At, ladder: list[Level]) -> Level:
    """The rung that is meant, also where it was copied from a table that rounds; else the level as given."""
    if isinstance(value, list | tuple):
        raise at.error("a requirement has one level. Leave it out to require every level.")
    for rung in ladder:
        if isinstance(rung, str) and fold(rung) == fold(value):
            return value if isinstance(value, str) and value in ladder else rung
    level = free_level(value, at)
    numbers = [rung for rung in ladder if isinstance(rung, int | float)]
    if isinstance(level, str) and numbers and len(numbers) == len(ladder):
        with at.blamed():
            level = number(level)
    if not isinstance(level, float) or not numbers:
        return level
    nearest = min(numbers, key=lambda rung: abs(rung - level))
    return nearest if math.isclose(nearest, level, rel_tol=1e-5) else level


def not_on_ladder(level: Level, ladder: Collection[Level]) -> str:
    rungs = some((as_written(rung) for rung in ladder if rung is not None), 12)
    return f"{as_written(level)} is not one of the levels ({rungs or 'there are none'})."


def _check_model(name: str | None, at: At, models: Collection[str]) -> None:
    if name is not None and name not in models:
        raise at.error(f"no model {shown(name)}.{suggest(name, models)}")


def _check_task(metric: str | OwnMetric, at: At, task: Task | None) -> None:
    if task and isinstance(metric, str) and task not in (tasks := find_metric(metric).tasks):
        raise at.error(f"{metric} is for {' or '.join(tasks)}, and the task is {task}.")


def _metric_of(requirement: Requirement, questions: Questions, task: Task | None) -> str | OwnMetric:
    if requirement.metric is None:
        return (questions.metrics or DEFAULT_METRICS[task or "classification"])[0]
    own = (m for m in questions.metrics if isinstance(m, OwnMetric) and m.name == requirement.metric)
    return next(own, requirement.metric)


def _check_limit(requirement: Requirement, at: At, named: str | OwnMetric) -> None:
    given = [name for name in LIMITS if getattr(requirement, name) is not None]
    if len(given) != 1:
        has = f"has {' and '.join(given)}" if given else "has no limit"
        raise at.error(f"{has}. A requirement has exactly one of {', '.join(LIMITS)}.")
    metric = find_metric(named) if isinstance(named, str) else named
    name, limit, at = given[0], getattr(requirement, given[0]), at / given[0]
    otherwise = "" if requirement.metric else " If another metric is meant, name it with `metric`."
    fitting = ["min_value", "max_drop", "min_retention"]
    fitting = fitting if metric.direction == "higher" else ["max_value", "max_drop"]
    if name not in fitting:
        raise at.error(
            f"{metric.direction} is better for {metric.name}. Use {' or '.join(fitting)}.{otherwise}"
        )
    if requirement.assessor == "clean" and name != fitting[0]:
        raise at.error(f"the clean pass does not differ from itself. Use {fitting[0]}.")
    is_share = not isinstance(metric, OwnMetric) and metric.base not in _UNBOUNDED
    if is_share or name == "min_retention":
        what = "retention" if name == "min_retention" else metric.name
        if limit > 1 or (limit == 1 and name.startswith("max")):
            advice = f'Did you mean {limit / 100:g}, or "{limit:g}%"?{otherwise}'
            raise at.error(f"{what} is on a scale of 0 to 1, so {limit:g} decides nothing. {advice}")
        if limit < 0 and name != "max_drop":
            raise at.error(f"{what} is on a scale of 0 to 1, so {limit:g} decides nothing.")
