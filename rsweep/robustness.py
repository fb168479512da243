"""Builders for the values under `robustness` in a dict spec.

    spec["robustness"] = {"pgd": torchattacks(algorithm="PGD", eps=[2 / 255], visualisers=[image_pair()])}

Each gives the plain mapping that the long form has in YAML. It is checked when the spec is loaded.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

from rsweep.spec.long_form import VISUALISERS

__all__ = [
    "corruption_accuracy",
    "foolbox",
    "image_pair",
    "imagecorruptions",
    "perturbation_heatmap",
    "torchattacks",
]

Ladder = float | str | Sequence[float | str]


class _AssessorKeys(TypedDict, total=False):
    constructor: Mapping[str, Any]
    call: Mapping[str, Any]
    runtime: Mapping[str, Any]
    raitap: Mapping[str, Any]
    visualisers: Sequence[Mapping[str, Any]]
    label_preserving: str


class _AttackKeys(_AssessorKeys, total=False):
    eps: Ladder
    norm: str
    target: int | str | Sequence[int | str]
    shortcuts: bool | Literal["bisect"]
    worst_case_only: bool


class _CorruptionKeys(_AssessorKeys, total=False):
    severity: Ladder
    backend: Literal["batched", "library"]
    repeats: int
    then: Sequence[Mapping[str, Any]]


class _VisualiserKeys(TypedDict, total=False):
    constructor: Mapping[str, Any]
    call: Mapping[str, Any]
    show_sample_names: bool


class _PairKeys(_VisualiserKeys, total=False):
    max_samples: int
    cmap: str
    diff_scale: float
    include_clean_input: bool
    include_perturbation_map: bool


class _HeatmapKeys(_VisualiserKeys, total=False):
    max_samples: int
    cmap: str
    aggregate_channels: Literal["signed_dominant", "mean", "mean_abs", "max_abs"]


def torchattacks(algorithm: str | Sequence[str], **keys: Unpack[_AttackKeys]) -> dict[str, Any]:
    """An assessor of torchattacks attacks, by their bare names. `eps` may also stand in `constructor`."""
    return {"_target_": "TorchattacksAssessor", "algorithm": algorithm, **keys}


def foolbox(algorithm: str | Sequence[str], **keys: Unpack[_AttackKeys]) -> dict[str, Any]:
    """An assessor of foolbox attacks, by their bare names. `eps` or `epsilons` may also stand in `call`."""
    return {"_target_": "FoolboxAssessor", "algorithm": algorithm, **keys}


def imagecorruptions(algorithm: str | Sequence[str], **keys: Unpack[_CorruptionKeys]) -> dict[str, Any]:
    """An assessor of corruptions, by their bare names. `severity` may also stand in `constructor`."""
    return {"_target_": "ImageCorruptionsAssessor", "algorithm": algorithm, **keys}


def image_pair(**options: Unpack[_PairKeys]) -> dict[str, Any]:
    """For attacks: clean and perturbed images side by side, with their difference."""
    return _visualiser("ImagePairVisualiser", options)


def perturbation_heatmap(**options: Unpack[_HeatmapKeys]) -> dict[str, Any]:
    """For attacks: where each image was changed."""
    return _visualiser("PerturbationHeatmapVisualiser", options)


def corruption_accuracy(**options: Unpack[_VisualiserKeys]) -> dict[str, Any]:
    """For sampled perturbations: clean against perturbed accuracy, with intervals."""
    return _visualiser("CorruptionAccuracyVisualiser", options)


def _visualiser(target: str, options: Mapping[str, Any]) -> dict[str, Any]:
    parts = {part: dict(options.get(part) or {}) for part in ("constructor", "call")}
    for name, value in options.items():
        if name not in parts and value is not None:
            parts["call" if name in VISUALISERS[target].call else "constructor"][name] = value
    return {"_target_": target, **parts}
