"""The built-in metrics: names, directions and what each needs. `analysis` computes them."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from rsweep.errors import SpecError, suggest

Task = Literal["classification", "regression", "ranking", "generation"]
Direction = Literal["higher", "lower"]

_CLASSES: tuple[Task, ...] = ("classification",)
_SCORED: tuple[Task, ...] = ("classification", "ranking")
_NUMBERS: tuple[Task, ...] = ("regression",)
_ANY: tuple[Task, ...] = ("classification", "regression", "ranking", "generation")


@dataclass(frozen=True)
class Metric:
    name: str  # as it stands in the results: "top_5"
    direction: Direction
    tasks: tuple[Task, ...]
    meaning: str
    needs_labels: bool = True
    survives_shortcuts: bool = False  # it depends only on whether each sample was broken
    parameter: float | None = None  # the number at the end of the name
    base: str = ""  # the name without that number: "top"


METRICS = {
    metric.name: replace(metric, base=metric.name)
    for metric in (
        Metric("accuracy", "higher", _CLASSES, "share of right predictions", survives_shortcuts=True),
        Metric("top", "higher", _CLASSES, "share with the label among the K best classes", parameter=5),
        Metric(
            "balanced_accuracy", "higher", _CLASSES, "mean recall of the classes", survives_shortcuts=True
        ),
        Metric("macro_f1", "higher", _CLASSES, "mean F1 of the classes"),
        Metric("loss", "lower", _CLASSES, "cross-entropy; its drop is the risk gap"),
        Metric("ece", "lower", _CLASSES, "expected calibration error, in 15 equal bins"),
        Metric("brier", "lower", _CLASSES, "squared error of the probabilities"),
        Metric("auroc", "higher", _SCORED, "area under the ROC curve; one class against the rest"),
        Metric("flip_rate", "lower", _ANY, "share of predictions that changed", needs_labels=False),
        Metric(
            "attack_success_rate",
            "lower",
            _CLASSES,
            "share made wrong, among the samples that were right when clean",
            survives_shortcuts=True,
        ),
        Metric("targeted_success_rate", "lower", _CLASSES, "share pushed to the attack's target class"),
        Metric("failure_rate", "lower", _ANY, "share of samples that failed", needs_labels=False),
        Metric("abstention_rate", "lower", _CLASSES, "share below abstain_below", needs_labels=False),
        Metric("confident_error_rate", "lower", _CLASSES, "share wrong at or above confident_above"),
        Metric("max_output_change", "lower", _ANY, "largest change of any output", needs_labels=False),
        Metric("changed_share", "higher", _ANY, "share of inputs that really changed", needs_labels=False),
        Metric("median_distance", "higher", _CLASSES, "median distance to an error", survives_shortcuts=True),
        Metric("mean_distance", "higher", _CLASSES, "mean distance to an error", survives_shortcuts=True),
        Metric("mae", "lower", _NUMBERS, "mean absolute error"),
        Metric("rmse", "lower", _NUMBERS, "root mean squared error"),
        Metric("spearman", "higher", _NUMBERS, "rank correlation of prediction and label"),
        Metric("within", "higher", _NUMBERS, "share within a tolerance of the label", parameter=1),
        Metric("average_precision", "higher", _SCORED, "area under the precision-recall curve"),
        Metric("enrichment", "higher", _SCORED, "enrichment factor in the best K per cent", parameter=1),
        Metric("bedroc", "higher", _SCORED, "BEDROC with the given alpha", parameter=20),
        Metric("active_share", "higher", _SCORED, "share of actives, which ranking metrics depend on"),
        Metric("exact_match", "higher", ("generation",), "share of texts equal to the label"),
    )
}

DEFAULT_METRICS: dict[Task, tuple[str, ...]] = {
    "classification": ("accuracy",),
    "regression": ("mae", "rmse"),
    "ranking": ("auroc", "average_precision"),
    "generation": ("exact_match",),
}

_ALIASES = {
    "acc": "accuracy",
    "top_k": "top",
    "f1": "macro_f1",
    "f1_macro": "macro_f1",
    "cross_entropy": "loss",
    "expected_calibration_error": "ece",
    "brier_score": "brier",
    "roc_auc": "auroc",
    "prediction_flip_rate": "flip_rate",
    "success_rate": "attack_success_rate",
    "enrichment_factor": "enrichment",
}


def find_metric(name: str) -> Metric:
    """A built-in metric by name. `top_3`, `within_0.5`, `enrichment_5` and `bedroc_80.5` carry a number."""
    text = re.sub(r"[\s-]+", "_", name.strip().lower())
    parameter = None
    numbered = re.fullmatch(
        r"(top|within|enrichment|bedroc)(?:_factor)?_?(\d+(?:\.\d+)?)(?:_accuracy)?", text
    )
    if numbered:
        text, parameter = numbered[1], float(numbered[2])
    metric = METRICS.get(_ALIASES.get(text, text))
    if metric is None:
        raise SpecError(f'no metric "{name}".{suggest(name, METRICS)}')
    if metric.parameter is None:
        return metric
    if parameter is None and metric.base == "within":
        raise SpecError('the metric "within" needs its tolerance in the name, such as within_0.5.')
    parameter = metric.parameter if parameter is None else parameter
    if (
        (parameter == 0 and metric.base != "within")
        or (metric.base == "top" and parameter % 1)
        or (metric.base == "enrichment" and parameter > 100)
    ):
        raise SpecError(
            f'"{name}" has an impossible number. Write it like {metric.base}_{metric.parameter:g}.'
        )
    return replace(metric, name=f"{metric.base}_{parameter:g}", parameter=parameter)
