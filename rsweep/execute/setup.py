"""Everything that the driver finds out before it plans: the data, the models and their fit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rsweep import analysis, data
from rsweep.catalog import Level
from rsweep.catalog.metrics import Task
from rsweep.errors import ModelError, SampleNamesLengthError, SpecError
from rsweep.execute import blocks, subjects, vetting
from rsweep.execute.blocks import Sizes, Source
from rsweep.execute.subjects import Subject
from rsweep.spec.types import Spec
from rsweep.store.folder import Folder
from rsweep.store.manifest import Finding


@dataclass(frozen=True)
class Setup:
    spec: Spec
    subjects: Mapping[str, Subject]
    source: Source
    sizes: Sizes
    classes: data.Classes
    findings: tuple[Finding, ...]
    _shifts: dict[tuple[str, Level], tuple[Source, bool]] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return next(iter(self.subjects.values())).facts.task

    @property
    def labelled(self) -> bool:
        return not self.source.dataset.index["label"].has_nulls()

    @property
    def sources(self) -> list[Source]:
        """The clean samples, and those of the stored shifts that have been asked for."""
        return [self.source, *(source for source, _ in self._shifts.values())]

    def per_sample(self, values: Any) -> np.ndarray | None:
        """Values in the source's order, put in the order of the index; None if there is not one for each."""
        dataset, array = self.source.dataset, np.asarray(values)
        rows = dataset.index["_row"].to_numpy()
        if array.ndim and len(array) == dataset.total:
            return np.asarray(array[rows])
        return array[rows.argsort().argsort()] if array.ndim and len(array) == len(rows) else None

    def shift(self, assessor: str, level: Level) -> tuple[Source, bool]:
        """A stored shift's samples at one level, and whether they are paired with the clean ones."""
        given = self.spec.robustness[assessor].data
        if given is None:
            raise SpecError(f"{self.spec.where('robustness', assessor)}: `algorithm: stored` needs `data`.")
        if (assessor, level) not in self._shifts:
            inherited = ("input", "id", "label", "bounds", "layout", "first_label")
            given = given.model_copy(
                update={k: getattr(self.spec.data, k) for k in inherited if getattr(given, k) is None}
            )
            alone = self.spec.robustness[assessor].levels == [level]
            dataset, paired = data.index_shift(
                given, level, self.source.dataset, self.spec.seed, only_level=alone
            )
            if not paired:
                dataset = data.resolve_labels(dataset, given, self.classes, self.task)
            self._shifts[assessor, level] = (Source.cut(dataset, self.sizes), paired)
        return self._shifts[assessor, level]


def set_up(spec: Spec, device: str, folder: Folder, write: bool) -> Setup:
    asked = repr([spec.slices, spec.cluster_by, [requirement.slice for requirement in spec.requirements]])
    dataset = data.add_slice_columns(data.index_data(spec.data, spec.seed), set(re.findall(r"\w+", asked)))
    attacked = any(row.kind.is_attack for assessor in spec.robustness.values() for row in assessor.rows())
    examined = [subjects.examine(spec, name, dataset, device, attacked) for name in spec.models]
    first = examined[0]
    for other in examined:
        same_task = other.subject.facts.task == first.subject.facts.task
        if not same_task or not other.dataset.index["label"].equals(first.dataset.index["label"]):
            raise ModelError(
                f'"{first.subject.name}" and "{other.subject.name}" differ in their task or in the order '
                "of their classes, so they cannot share a sweep. Run them apart."
            )
        vetting.vet_fit(spec, other.subject, other.dataset)
    shapes = [one.subject.facts.shape for one in examined if one.subject.facts.shape]
    sizes = blocks.sizes(
        max(shapes, key=np.prod, default=None), device, spec.data.batch_size, spec.data.block_size
    )
    setup = Setup(
        spec,
        {one.subject.name: subjects.settle_key(one, folder, write) for one in examined},
        Source.cut(first.dataset, sizes),
        sizes,
        first.classes,
        tuple(finding for one in examined for finding in one.findings),
    )
    names = first.dataset.class_names
    analysis.check_questions(
        spec, setup.source.samples, setup.task, first.classes.count, setup.labelled, spec.where, names
    )
    _check_sample_names(setup)
    return setup


def _check_sample_names(setup: Setup) -> None:
    for name, assessor in setup.spec.robustness.items():
        names = assessor.runtime.sample_names
        if names is not None and setup.per_sample(names) is None:
            raise SampleNamesLengthError(
                f"{setup.spec.where('robustness', name, 'runtime', 'sample_names')}: {len(names):,} names "
                f"for {setup.source.dataset.index.height:,} samples. Give one for each sample."
            )
