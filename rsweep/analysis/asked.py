"""Which metrics are meant, and whether the questions can be answered at all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, get_args

import polars as pl

from rsweep.analysis import slices, worst_case
from rsweep.analysis.measures import AGAINST_CLEAN, DISTANCES, OWN, RANKING
from rsweep.catalog import Kind
from rsweep.catalog.metrics import DEFAULT_METRICS, METRICS, Metric, Task, find_metric
from rsweep.errors import SpecError
from rsweep.spec.types import OwnMetric, Questions, Requirement
from rsweep.store.manifest import WORST_CASE, Condition
from rsweep.store.outcomes import MOST_STORED_CLASSES
from rsweep.store.stored import StoredRun

Rule = Literal["max_drop", "min_retention", "min_value", "max_value"]

_NEVER_OF_ATTACKS = ("changed_share", "max_output_change")


def metrics(questions: Questions, task: Task, labelled: bool) -> list[Metric]:
    wanted = questions.metrics or (DEFAULT_METRICS[task] if labelled else ("flip_rate",))
    return list(dict.fromkeys(_metric(entry, questions) for entry in wanted))


def metric_of(requirement: Requirement, questions: Questions, task: Task, labelled: bool) -> Metric:
    return (
        _metric(requirement.metric, questions)
        if requirement.metric
        else metrics(questions, task, labelled)[0]
    )


def rule_of(requirement: Requirement) -> tuple[Rule, float]:
    given = [(rule, limit) for rule in get_args(Rule) if (limit := getattr(requirement, rule)) is not None]
    if len(given) != 1:
        raise SpecError(f"a requirement has exactly one of {', '.join(get_args(Rule))}.")
    return given[0]


def inapplicable(metric: Metric, condition: Condition, paired: bool) -> str | None:
    """Why a metric has no meaning under a condition, if so."""
    if metric.base in DISTANCES and condition.shortcuts != "threshold":
        return f"only a minimum-norm attack has a {metric.name}"
    if condition.assessor == WORST_CASE and metric.base not in worst_case.METRICS:
        return f"the worst case knows only which samples were broken, so it has no {metric.name}"
    if metric.base == "targeted_success_rate" and not condition.targeted:
        return "only a targeted attack has a targeted_success_rate"
    if metric.base in _NEVER_OF_ATTACKS and (condition.kind is None or condition.kind.is_attack):
        return f"{metric.name} is not recorded for attacks"
    if metric.base == "changed_share" and condition.kind is Kind.INFERENCE:
        return "an inference change leaves every input as it is"
    if metric.base in AGAINST_CLEAN and not paired:
        return f"{metric.name} needs the same samples on both sides, and this shift is unpaired"
    if metric.base == "max_output_change" and condition.kind is Kind.SCREENING:
        return "a screening change leaves every output as it is"
    return None


def unjudgeable(metric: Metric, condition: Condition, paired: bool) -> str | None:
    """Why no requirement on a metric can be judged under a condition, if so."""
    if condition.shortcuts == "threshold" and condition.level is None and metric.base not in DISTANCES:
        return "a minimum-norm attack has no budget of its own: give the requirement a level"
    return inapplicable(metric, condition, paired)


def falsified(metric: Metric, condition: Condition, questions: Questions) -> str | None:
    """Why shortcuts would make a metric untrue under a condition, if so."""
    if condition.shortcuts == "off" or metric.base == "active_share":
        return None
    survives = metric.survives_shortcuts or (condition.targeted and metric.base == "targeted_success_rate")
    if survives and questions.abstain_below is None:
        return None
    what = f"{metric.name} with abstain_below" if survives else metric.name
    if condition.shortcuts == "threshold":
        return (
            f"{what} cannot be given for {condition.assessor}: a minimum-norm attack finds only the nearest "
            "wrong point, not the worst one within eps. Use a fixed-budget attack for it."
        )
    return (
        f"{what} cannot be given for {condition.assessor}: it ran with shortcuts, which stop at the first "
        "barely wrong point and would falsify it. Run the sweep again with shortcuts=false."
    )


def needs_full_attack(questions: Questions, assessor: str) -> str | None:
    """Why an attack assessor must run without shortcuts, if it must."""
    if questions.abstain_below is not None:
        return "abstain_below depends on the confidence at the attack's last point"
    required = [r.metric for r in questions.requirements if r.assessor == assessor and r.metric]
    for entry in (*questions.metrics, *required):
        metric = _metric(entry, questions)
        if not metric.survives_shortcuts and metric.base not in (*_NEVER_OF_ATTACKS, "active_share"):
            return f"the metric {metric.name} depends on more than whether each sample was broken"
    return None


def _plain(*key: str | int) -> str:
    return ".".join(map(str, key))


def check_questions(
    questions: Questions,
    samples: pl.DataFrame,
    task: Task,
    classes: int | None,
    labelled: bool,
    where: Callable[..., str] = _plain,
    class_names: Sequence[str] | None = None,
) -> None:
    """Refuse what could not be answered after the sweep. `class_names` lets expressions name a class."""

    @contextmanager
    def at(*key: str | int) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            raise SpecError(f"{where(*key)}: {error}") from None

    defined: dict[str, str] = {}
    for position, entry in enumerate(questions.slices):
        with at("slices", position):
            for name in entry if isinstance(entry, dict) else [entry]:
                if isinstance(entry, dict) and isinstance(name, str):
                    _check_name(name, entry[name], defined, samples)
                slices.cut(samples, slices.named(name, questions), class_names)
    if questions.cluster_by:
        with at("cluster_by"):
            slices.column(samples, questions.cluster_by)
    if questions.abstain_below is not None and task != "classification":
        with at("abstain_below"):
            raise SpecError(f"only a classifier has a confidence, and the task is {task}.")
    for position, wanted in enumerate(questions.metrics):
        with at("metrics", position):
            _check_metric(_metric(wanted, questions), questions, task, classes, labelled)
    for position, requirement in enumerate(questions.requirements):
        with at("requirements", position):
            metric = metric_of(requirement, questions, task, labelled)
            _check_metric(metric, questions, task, classes, labelled)
            _check_rule(requirement, metric)
            slices.cut(samples, slices.named(requirement.slice, questions), class_names)


def check_run(run: StoredRun, questions: Questions) -> None:
    manifest = run.manifest
    classes = max((model.classes for model in manifest.models if model.classes), default=None)
    samples = run.samples(manifest.clean(manifest.models[0].name))
    check_questions(
        questions, samples, manifest.task, classes, manifest.labelled, class_names=manifest.class_names
    )


def _metric(entry: str | OwnMetric, questions: Questions) -> Metric:
    name = entry if isinstance(entry, str) else entry.name
    for own in questions.metrics:
        if isinstance(own, OwnMetric) and own.name == name:
            return Metric(name, own.direction, get_args(Task), "the user's own", needs_labels=False, base=OWN)
    return find_metric(name)


def _check_name(name: str, expression: str, defined: dict[str, str], samples: pl.DataFrame) -> None:
    if name == slices.ALL or name in samples.columns or defined.setdefault(name, expression) != expression:
        raise SpecError(f'the name "{name}" is taken by a column or another slice. Choose another.')


def _check_metric(
    metric: Metric, questions: Questions, task: Task, classes: int | None, labelled: bool
) -> None:
    if task not in metric.tasks:
        fitting = ", ".join(name for name, other in METRICS.items() if task in other.tasks)
        raise SpecError(f"{metric.name} is not a metric of {task}. Choose from: {fitting}.")
    if metric.needs_labels and not labelled:
        raise SpecError(f"{metric.name} needs labels, and the data has none. flip_rate works without them.")
    if metric.base == "abstention_rate" and questions.abstain_below is None:
        raise SpecError("abstention_rate needs a threshold on the confidence, such as abstain_below: 0.6.")
    if task != "classification" or classes is None:
        return
    if metric.base in (*RANKING, "active_share") and classes > 2:
        raise SpecError(
            f"{metric.name} ranks one class above another, and the model has {classes:,} classes."
        )
    if metric.base == "auroc" and classes > MOST_STORED_CLASSES:
        raise SpecError(
            f"auroc needs every class's probability, and those are kept for up to {MOST_STORED_CLASSES} "
            f"classes, not {classes:,}. Use top_5 or loss."
        )


def _check_rule(requirement: Requirement, metric: Metric) -> None:
    rule, _ = rule_of(requirement)
    if metric.direction == "lower" and rule in ("min_retention", "min_value"):
        raise SpecError(
            f"lower is better for {metric.name}, so {rule} would reward harm. Use max_value or max_drop."
        )
    if metric.direction == "higher" and rule == "max_value":
        raise SpecError(f"higher is better for {metric.name}, so max_value would reward harm. Use min_value.")
    if metric.base in (*DISTANCES, "changed_share") and rule != "min_value":
        raise SpecError(f"{metric.name} has no clean value to compare with. Use min_value.")
    if metric.base == "spearman" and rule == "min_retention":
        raise SpecError("a ratio of correlations has no meaning. Use max_drop or min_value.")
    if requirement.assessor == WORST_CASE and metric.base not in worst_case.METRICS:
        raise SpecError(f"the worst case has only these metrics: {', '.join(worst_case.METRICS)}.")
