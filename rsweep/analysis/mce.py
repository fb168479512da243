"""The mean corruption error of Hendrycks and Dietterich (2019), as a ratio: 1 is the baseline's."""

import logging
import re
from dataclasses import dataclass

import numpy as np

from rsweep.analysis.levels import level_name
from rsweep.analysis.measures import Measured
from rsweep.analysis.reader import Reader
from rsweep.catalog import Kind
from rsweep.catalog.metrics import Metric
from rsweep.errors import SpecError, some, suggest
from rsweep.store.manifest import Condition
from rsweep.store.stored import StoredRun

MCE = "mce"
ALEXNET_CLEAN = 0.435
ALEXNET = {
    "gaussian_noise": 0.886428,
    "shot_noise": 0.894468,
    "impulse_noise": 0.922640,
    "defocus_blur": 0.819880,
    "glass_blur": 0.826268,
    "motion_blur": 0.785948,
    "zoom_blur": 0.798360,
    "snow": 0.866816,
    "frost": 0.826572,
    "fog": 0.819324,
    "brightness": 0.564592,
    "contrast": 0.853204,
    "elastic_transform": 0.646056,
    "pixelate": 0.717840,
    "jpeg_compression": 0.606500,
}
"""AlexNet's errors on ImageNet-C, averaged over the severities, from the repository hendrycks/robustness."""

_SEVERITIES = ("1", "2", "3", "4", "5")
_log = logging.getLogger("rsweep")


@dataclass(frozen=True)
class Summary:
    condition: Condition
    metric: Metric
    measured: Measured
    note: str


@dataclass(frozen=True)
class _Errors:
    """One model's error on each sample."""

    clean: np.ndarray
    corrupted: np.ndarray  # [corruption, sample], averaged over severities and draws
    failed: np.ndarray
    counted: np.ndarray
    generated: bool


def summaries(reader: Reader, model: str) -> list[Summary]:
    """mCE and relative mCE, if the model has all 15 standard corruptions at all 5 severities."""
    errors = _errors(reader, model)
    if errors is None:
        return []
    corrupted, clean, notes = _baseline(reader, model)
    if errors.generated:
        notes.append("approximate: generated on the fly, while the official files went through JPEG")
    condition = Condition(
        model=model,
        assessor=MCE,
        algorithm=MCE,
        key=MCE,
        samples=reader.run.manifest.clean(model).samples,
        kind=Kind.TRANSFORM if errors.generated else Kind.SHIFT,
        summary="the 15 standard corruptions",
        label_note="common corruptions leave the content recognisable",
        seen_in_training=any(c.seen_in_training for c in _standard(reader, model).values()),
    )
    found = []
    for name, own, scale in (
        (MCE, errors.corrupted, corrupted),
        ("relative_mce", errors.corrupted - errors.clean, corrupted - clean),
    ):
        if (scale <= 0).any():
            harmless = [corruption for corruption, harm in zip(ALEXNET, scale, strict=True) if harm <= 0]
            _log.warning("%s is left out: the baseline is not harmed by %s.", name, some(harmless))
            continue
        metric = Metric(name, "lower", ("classification",), "mean corruption error", base=name)
        span = (0 if name == MCE else -np.inf, np.inf)
        measured = Measured(errors.failed, (1 / scale) @ own / len(scale), counted=errors.counted, span=span)
        found.append(Summary(condition, metric, measured, "; ".join(notes)))
    return found


def _standard(reader: Reader, model: str) -> dict[tuple[str, str], Condition]:
    """The condition of each standard corruption and severity; a stored copy goes before a generated one."""
    found: dict[tuple[str, str], Condition] = {}
    own = (c for c in reader.run.manifest.conditions if c.model == model and reader.is_paired(c))
    for condition in sorted(own, key=lambda c: c.kind is not Kind.SHIFT):
        name = condition.algorithm.removeprefix("imagecorruptions.")
        if condition.kind is Kind.SHIFT:
            words = "_" + re.sub(r"\W+", "_", condition.assessor.lower())
            name = next((known for known in ALEXNET if words.endswith(f"_{known}")), "")
        if name in ALEXNET and level_name(condition.level) in _SEVERITIES:
            found.setdefault((name, level_name(condition.level)), condition)
    return found


def _errors(reader: Reader, model: str) -> _Errors | None:
    manifest, standard = reader.run.manifest, _standard(reader, model)
    if len(standard) < len(ALEXNET) * len(_SEVERITIES) or not manifest.labelled:
        return None
    if manifest.task != "classification" or (clean := reader.read(manifest.clean(model))) is None:
        return None
    corrupted, failed = np.zeros((len(ALEXNET), len(clean))), clean["failed"].to_numpy()
    for (name, _), condition in standard.items():
        if (frame := reader.read(condition)) is None:
            return None
        wrong = ~frame["right"].to_numpy().reshape(condition.repeats, -1)
        corrupted[list(ALEXNET).index(name)] += wrong.mean(axis=0) / len(_SEVERITIES)
        failed = failed | frame["failed"].to_numpy().reshape(condition.repeats, -1).any(axis=0)
    counted = ~failed if reader.questions.failure_policy == "exclude" else np.ones(len(failed), bool)
    generated = any(condition.kind is not Kind.SHIFT for condition in standard.values())
    return _Errors(~clean["right"].to_numpy(), corrupted, failed, counted, generated)


def _baseline(reader: Reader, model: str) -> tuple[np.ndarray, float, list[str]]:
    """The baseline's error under each corruption and when clean, and what to say about it."""
    wanted = reader.questions.mce_baseline
    if wanted.model is None and wanted.run is None:
        notes = ["against AlexNet's published errors on ImageNet-C"]
        if reader.run.manifest.model(model).classes != 1000:
            notes.append(
                "not comparable with published figures, since this is no ImageNet model: set mce_baseline"
            )
        return np.array(list(ALEXNET.values())), ALEXNET_CLEAN, notes
    source = Reader(StoredRun.open(wanted.run), reader.questions) if wanted.run else reader
    names = [record.name for record in source.run.manifest.models]
    name = wanted.model or (names[0] if len(names) == 1 else "")
    if name not in names:
        raise SpecError(f"mce_baseline.model: name one of the baseline run's models.{suggest(name, names)}")
    errors = _errors(source, name)
    if errors is None or not errors.counted.any():
        raise SpecError(
            f"mce_baseline: {name} lacks some of the 15 standard corruptions at severities 1 to 5."
        )
    corrupted, clean = (
        errors.corrupted.mean(axis=1, where=errors.counted),
        errors.clean[errors.counted].mean(),
    )
    return corrupted, float(clean), [f"against {name}, whose errors are taken as exact"]
