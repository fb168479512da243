"""The two ways in: a spec to run, and new questions for a stored run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rsweep import storage
from rsweep.catalog.metrics import DEFAULT_METRICS, Task
from rsweep.errors import SpecError, suggest
from rsweep.spec.build import SPEC_KEYS, Written, typed
from rsweep.spec.overrides import apply, read_override
from rsweep.spec.places import At, Places, shown
from rsweep.spec.questions import check_questions, read_questions
from rsweep.spec.reading import parse
from rsweep.spec.secrets import redact
from rsweep.spec.shapes import fold, is_section, mapping, section
from rsweep.spec.text import read_text
from rsweep.spec.types import OwnMetric, Questions, Spec


def load(source: str | os.PathLike[str] | Mapping[str, Any] | Spec, overrides: Sequence[str] = ()) -> Spec:
    """A checked spec from a YAML file, a dict or a spec. None of the code that it names is run."""
    if isinstance(source, Spec) and not overrides:
        return source
    if isinstance(source, str | os.PathLike):
        tree, places = _read_file(os.fspath(source))
    elif is_section(source):
        tree, places = source, Places()
    else:
        raise SpecError(f"a spec is a path, a dict or a Spec, not {shown(source)}.")
    return Spec.model_validate(Written(apply(mapping(tree, At(places)), overrides, places), places))


def revise(stored: Questions, described: Mapping[str, Any], overrides: Sequence[str]) -> Questions:
    """The questions of a stored run after some overrides. `described` is that run's spec, from `describe`."""
    if not overrides:
        return stored
    changed = [read_override(text).key[0] for text in overrides]
    for key in changed:
        _refuse_new_work(key)
    if "metrics" in map(fold, changed):
        stored = _with_metrics_named(stored, described.get("task"))
    at = At(Places())
    tree = apply({name: getattr(stored, name) for name in Questions.model_fields}, overrides, at.places)
    tree = section(tree, at, Questions.model_fields)
    scored = {metric.name: metric for metric in stored.metrics if isinstance(metric, OwnMetric)}
    if isinstance(names := tree.get("metrics"), str | list):
        names = [names] if isinstance(names, str) else names
        tree["metrics"] = [scored.get(name, name) if isinstance(name, str) else name for name in names]
    read_questions(tree, at, described.get("robustness") or {})
    questions = typed(tree, at, Questions.model_validate)
    for index, metric in enumerate(questions.metrics):
        if isinstance(metric, OwnMetric) and metric.source != getattr(
            scored.get(metric.name), "source", None
        ):
            raise (at / "metrics" / index).error(
                "your own metric is scored during the sweep. Use `rsweep run`."
            )
    check_questions(questions, at, described.get("models") or {}, described.get("task"))
    return questions


def _with_metrics_named(questions: Questions, task: Task | None) -> Questions:
    """A requirement that leans on the first metric must not change its meaning with the list."""
    first = (questions.metrics or DEFAULT_METRICS[task or "classification"])[0]
    name = first if isinstance(first, str) else first.name
    named = [one.model_copy(update={"metric": one.metric or name}) for one in questions.requirements]
    return questions.model_copy(update={"requirements": named})


def _read_file(location: str) -> tuple[Any, Places]:
    if "\n" in location:
        raise SpecError("a spec is a file's path or a dict, not the YAML text itself.")
    location = os.path.expanduser(location.removeprefix("file://"))  # noqa: PTH111 (a URI must keep its //)
    name = redact(location)
    tree, lines = parse(read_text(location), name)
    if tree is None:
        raise SpecError(f"{name}: the file is empty. `rsweep init` writes a starter spec.")
    # A pipe has no folder of its own.
    is_file = not storage.is_uri(location) and Path(location).is_file() and not location.startswith("/dev/")
    return tree, Places(name, Path(location).absolute().parent if is_file else None, lines)


def _refuse_new_work(key: str) -> None:
    if fold(key) in Questions.model_fields:
        return
    if fold(key) not in SPEC_KEYS:
        raise SpecError(f"override: {key}: unknown key.{suggest(key, Questions.model_fields)}")
    raise SpecError(
        f"override: {key}: this changes the sweep itself. Use `rsweep run` with the same --out, which "
        f"computes only what is new. A stored run takes: {', '.join(Questions.model_fields)}."
    )
