"""What can be refused before any worker starts."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from rsweep import catalog, usercode
from rsweep.catalog import Algorithm, Kind, Norm
from rsweep.data import Dataset
from rsweep.errors import SpecError, import_extra, suggest
from rsweep.execute.subjects import Subject
from rsweep.perturb import transforms
from rsweep.perturb.attacks import launch
from rsweep.spec import settings_at
from rsweep.spec.types import Assessor, OwnMetric, Spec

_EXTRA_MODULES = {"chem": "rdkit", "text": "transformers"}


def norm_of(assessor: Assessor, algorithm: Algorithm) -> Norm:
    return assessor.norm or (algorithm.attack.norm if algorithm.attack else "Linf")


def with_normalisation_in_models(spec: Spec) -> Spec:
    """torchattacks' `call.normalization` becomes the models' own, so that the clean pass has it too."""
    models, assessors = dict(spec.models), dict(spec.robustness)
    for name, assessor in spec.robustness.items():
        if "normalization" not in assessor.call:
            continue
        call = dict(assessor.call)
        given, where = call.pop("normalization"), spec.where("robustness", name, "call", "normalization")
        assessors[name] = assessor.model_copy(update={"call": call})
        try:
            wanted = {key: [float(value) for value in given[key]] for key in ("mean", "std")}
        except (KeyError, TypeError, ValueError):
            raise SpecError(f"{where}: write it as {{mean: [...], std: [...]}}.") from None
        for model_name, model in models.items():
            if any(getattr(model, key) not in (None, values) for key, values in wanted.items()):
                raise SpecError(
                    f"{where}: the model has another normalisation. Keep only model.mean and model.std."
                )
            models[model_name] = model.model_copy(update=wanted)
    return spec.model_copy(update={"models": models, "robustness": assessors})


def vet_settings(spec: Spec) -> None:
    """Refuse arguments that an algorithm does not have. This needs the libraries, but no model or data."""
    for metric in spec.metrics:
        if isinstance(metric, OwnMetric) and isinstance(metric.source, str):
            usercode.load_object(metric.source)
    for name, assessor in spec.robustness.items():
        where = partial(spec.where, "robustness", name)
        for row in assessor.rows():
            _vet_algorithm(row, assessor, where)
        for position, step in enumerate(assessor.then):
            row, at = catalog.find(step.algorithm), partial(where, "then", position)
            transforms.check_settings(row, step.constructor, at)
            transforms.check_ladder(row, step.constructor, step.levels, at)
        sorts = {(row.kind, norm_of(assessor, row)) for row in assessor.rows()}
        if assessor.worst_case_only and (len(sorts) > 1 or assessor.rows()[0].kind is not Kind.BUDGET):
            raise SpecError(f"{where('worst_case_only')}: it needs fixed-budget attacks of one norm.")


def vet_fit(spec: Spec, subject: Subject, dataset: Dataset) -> None:
    """Refuse algorithms that cannot work on this model or this data."""
    for name, assessor in spec.robustness.items():
        where = partial(spec.where, "robustness", name)
        modality = _aimed_at(assessor, dataset, where)
        _vet_metadata(assessor, modality, where)
        for row in [*assessor.rows(), *(catalog.find(step.algorithm) for step in assessor.then)]:
            present = {modality} if isinstance(modality, str) else set(modality.values())
            whole = isinstance(modality, str) or row.kind is Kind.INFERENCE
            if row.modalities and not (whole and present & set(row.modalities)):
                fix = (
                    "Name the input to perturb with `input`."
                    if present & set(row.modalities)
                    else "See `rsweep list`."
                )
                raise SpecError(
                    f"{where('algorithm')}: {row.name} is for {' or '.join(row.modalities)}, but the data is "
                    f"{' and '.join(sorted(present))}. {fix}"
                )
            if row.kind.is_attack:
                _vet_attack(row, assessor, subject, dataset, where)


def _vet_algorithm(row: Algorithm, assessor: Assessor, where: Callable[..., str]) -> None:
    if row.extra:
        import_extra(_EXTRA_MODULES[row.extra], row.extra, f"{where('algorithm')}: {row.name}")
    if row.kind.is_attack:
        norm = norm_of(assessor, row)
        launch.check(row, assessor.constructor, assessor.call, norm, assessor.target is not None, where)
        return
    for key in assessor.call:
        raise SpecError(
            f"{where('call', key)}: only attacks take `call`. Put {row.name}'s settings in `constructor`."
        )
    if row.kind is not Kind.SHIFT:
        transforms.check_settings(row, assessor.constructor, where)
        transforms.check_ladder(row, assessor.constructor, assessor.levels, where)
    if assessor.backend == "library":
        from rsweep.perturb.corruptions import library

        library.require()


def _aimed_at(assessor: Assessor, dataset: Dataset, where: Callable[..., str]) -> Any:
    if assessor.input is None:
        return dataset.modality
    inputs = dataset.modality if isinstance(dataset.modality, Mapping) else {}
    if assessor.input not in inputs:
        raise SpecError(
            f'{where("input")}: data.input names no "{assessor.input}".{suggest(assessor.input, inputs)}'
        )
    return inputs[assessor.input]


def _vet_metadata(assessor: Assessor, modality: Any, where: Callable[..., str]) -> None:
    """Distances and pictures follow the data, so a statement that contradicts it must not pass unseen."""
    given = assessor.runtime.input_metadata or {}
    stated = given.get("modality") or given.get("kind")
    if stated and isinstance(modality, str) and ("image" in str(stated).lower()) != (modality == "image"):
        raise SpecError(
            f"{where('runtime', 'input_metadata')}: it says {stated}, but the data is {modality}. Leave it "
            "out, or set data.modality."
        )


def _vet_attack(
    row: Algorithm, assessor: Assessor, subject: Subject, dataset: Dataset, where: Callable[..., str]
) -> None:
    facts = subject.facts
    if facts.task != "classification" or facts.shape is None or facts.classes is None:
        raise SpecError(f"{where('algorithm')}: {row.name} needs a classifier whose only input is an image.")
    if dataset.index["label"].has_nulls():
        raise SpecError(f"{where('algorithm')}: {row.name} needs labels. Give data.labels.")
    if row.attack and row.attack.access == "gradient" and not facts.gradients:
        raise SpecError(
            f'{where("algorithm")}: {row.name} needs gradients, and "{subject.name}" gives none: it is not '
            "PyTorch, or it detaches its input or runs under no_grad. Use a black-box attack such as "
            "torchattacks.Square."
        )
    eps = assessor.levels[-1] if isinstance(assessor.levels[-1], float) else None
    settings = settings_at(assessor.constructor, eps)
    why_not = launch.check_fit(
        row, settings, classes=facts.classes, shape=facts.shape, gradients=facts.gradients
    )
    if why_not:
        raise SpecError(f"{where('algorithm')}: {row.name} cannot run on {subject.name}: {why_not}")
