"""From assessors to ladders of conditions, each with the key of its content."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from rsweep import analysis, catalog, usercode
from rsweep.catalog import Algorithm, Kind, Level
from rsweep.errors import SpecError
from rsweep.execute import attack_inputs
from rsweep.execute.setup import Setup
from rsweep.execute.vetting import norm_of
from rsweep.models.identity import with_contents
from rsweep.perturb.attacks import launch
from rsweep.perturb.attacks.launch import Stage
from rsweep.perturb.transforms import Transform
from rsweep.spec import settings_at
from rsweep.spec.ladders import levels_of
from rsweep.spec.types import Assessor, Interval
from rsweep.store import keys
from rsweep.store.manifest import CLEAN, WORST_CASE, Condition

Mode = Literal["off", "survivors", "bisect", "threshold"]
KEPT_EXAMPLES = 4
REVISION = 1
"""Of rsweep's own perturbations. Raise it when one of them changes its results, so that old cells miss."""


@dataclass(frozen=True)
class Rung:
    """One condition, and what a worker needs in order to compute it."""

    condition: Condition
    transforms: tuple[Transform, ...] = ()
    stages: tuple[Stage, ...] = ()
    required: bool = False


@dataclass(frozen=True)
class Ladder:
    """One model under one algorithm, mildest level first."""

    rungs: tuple[Rung, ...]
    batch: int
    input: str | None = None
    target: int | str | np.ndarray | None = None
    call: Mapping[str, Any] = field(default_factory=dict)
    call_by_row: Mapping[str, np.ndarray] = field(default_factory=dict)
    names: np.ndarray | None = None  # the user's, for captions
    kept: int = KEPT_EXAMPLES
    check: str | None = None  # the file for the findings of the checks after the attack

    @property
    def first(self) -> Condition:
        return self.rungs[0].condition


def groups(assessor: Assessor) -> list[list[Algorithm]]:
    """The algorithms that share a ladder: normally one each."""
    return [assessor.rows()] if assessor.worst_case_only else [[row] for row in assessor.rows()]


def group_name(assessor: Assessor, rows: Sequence[Algorithm]) -> str:
    return ">".join(["+".join(row.name for row in rows), *(step.algorithm for step in assessor.then)])


def clean_ladder(setup: Setup, model: str) -> Ladder:
    steady = setup.subjects[model].facts.steady
    key = keys.key("c", CLEAN, setup.sizes.batch, None if steady else setup.spec.seed)
    condition = Condition(model=model, assessor=CLEAN, algorithm=CLEAN, key=key, samples=setup.source.key)
    return Ladder((Rung(condition),), setup.sizes.batch)


def ladder(
    setup: Setup,
    model: str,
    name: str,
    rows: Sequence[Algorithm],
    levels: Sequence[Level],
    *,
    looks: int = 1,
    trust_bisect: bool = True,
) -> Ladder:
    """The ladder of one assessor's algorithm, or of attacks that share a row, at the given levels."""
    assessor = setup.spec.robustness[name]
    shown = [v.constructor.get("max_samples", 0) for v in assessor.visualisers or ()]
    names = assessor.runtime.sample_names
    made = Ladder(
        tuple(
            Rung(
                _condition(setup, model, name, rows, level, looks), required=_is_required(setup, name, level)
            )
            for level in levels
        ),
        assessor.runtime.batch_size or setup.sizes.batch,
        assessor.input,
        names=None if names is None or setup.source.dataset.named else setup.per_sample(names),
        kept=max([KEPT_EXAMPLES, *(count for count in shown if isinstance(count, int))]),
    )
    if rows[0].kind.is_attack:
        made = _with_attacks(setup, made, rows, trust_bisect)
    else:
        made = replace(made, rungs=tuple(_with_transforms(setup, made, rung, rows[0]) for rung in made.rungs))
    if rows[0].kind not in (Kind.BUDGET, Kind.MINIMUM, Kind.TRANSFORM):
        return made
    about = [setup.subjects[model].key, setup.source.blocks[0].key, made.kept, with_contents(made.names)]
    return replace(
        made, rungs=tuple(_changed(r, examples=keys.key("e", r.condition.key, about)) for r in made.rungs)
    )


def without_bisect(setup: Setup, made: Ladder) -> Ladder:
    """The same ladder with every level attacked."""
    first = made.first
    assessor = setup.spec.robustness[first.assessor]
    rows = next(rows for rows in groups(assessor) if group_name(assessor, rows) == first.algorithm)
    levels = [rung.condition.level for rung in made.rungs]
    return ladder(setup, first.model, first.assessor, rows, levels, looks=first.looks, trust_bisect=False)


def with_check(setup: Setup, made: Ladder) -> Ladder:
    """An attack's ladder, with the checks after the sweep if the spec has them on."""
    about = [[r.condition.key, r.condition.level, r.required] for r in made.rungs]
    key = keys.key("k", setup.subjects[made.first.model].key, setup.source.blocks[0].key, about)
    return replace(made, check=f"checks/{key}.json" if setup.spec.checks else None)


def reach_warnings(made: Ladder) -> list[str]:
    """Whether a fixed step size falls short of the largest budget."""
    top = made.rungs[-1]
    eps = top.condition.level
    found = (launch.reach_warning(stage, eps) for stage in top.stages) if isinstance(eps, float) else ()
    return [warning for warning in found if warning]


def _condition(
    setup: Setup, model: str, name: str, rows: Sequence[Algorithm], level: Level, looks: int
) -> Condition:
    assessor, ci = setup.spec.robustness[name], setup.spec.ci
    steps = [*rows[:1], *(catalog.find(step.algorithm) for step in assessor.then)]
    runtime, trained_with = assessor.runtime, setup.spec.models[model].trained_with
    own_ci = Interval(method=runtime.ci_method or ci.method, level=runtime.ci_level or ci.level)
    attack = rows[0].kind.is_attack
    return Condition(
        model=model,
        assessor=name,
        algorithm=group_name(assessor, rows),
        level=level,
        key="",
        samples=setup.source.key,
        kind=rows[0].kind,
        norm=norm_of(assessor, rows[0]) if attack else None,
        targeted=attack_inputs.is_targeted(assessor),
        repeats=assessor.repeats,
        settings=with_contents(settings_at(assessor.constructor, level)),
        levels=levels_of(rows[0], assessor.norm),
        summary=", then ".join(row.summary for row in steps) if len(rows) == 1 else "several attacks in turn",
        label_note=assessor.label_preserving or "; ".join(dict.fromkeys(row.label_note for row in steps)),
        preserves_label=bool(assessor.label_preserving) or all(row.preserves_label for row in steps),
        seen_in_training=any(row.name in trained_with for row in [*rows, *steps]),
        ci=own_ci if runtime.ci_method or runtime.ci_level else None,
        looks=looks,
    )


def _with_transforms(setup: Setup, made: Ladder, rung: Rung, row: Algorithm) -> Rung:
    condition, spec = rung.condition, setup.spec
    assessor, level = spec.robustness[condition.assessor], condition.level
    clean = clean_ladder(setup, condition.model).first.key
    if row.kind is Kind.SCREENING:
        return _changed(rung, key=clean)
    if row.kind is Kind.SHIFT:
        source, paired = setup.shift(condition.assessor, level)
        content = [block.key for block in source.blocks] if paired else None
        samples = condition.samples if paired else source.key
        return _changed(rung, key=keys.key("c", "stored", content, made.batch, clean), samples=samples)
    chain = [(row, level, assessor.constructor)]
    for step in assessor.then:
        if len(step.levels) > 1 and level not in assessor.levels:
            where = spec.where("robustness", condition.assessor, "then")
            raise SpecError(f"{where}: a search needs one level for each step.")
        own = step.levels[assessor.levels.index(level) if len(step.levels) > 1 else 0]
        chain.append((catalog.find(step.algorithm), own, step.constructor))
    transforms = tuple(
        Transform(
            one,
            at,
            settings_at(given, at),
            assessor.backend == "library" and one.family == "imagecorruptions",
        )
        for one, at, given in chain
    )
    parts = [
        [_identity(t.algorithm, t.library), t.level, with_contents(dict(t.settings)), t.library]
        for t in transforms
    ]
    key = keys.key("c", parts, spec.seed, assessor.repeats, assessor.input, made.batch, clean)
    rung = replace(rung, transforms=transforms)
    if len(parts) == 1 and not assessor.input:
        return _changed(rung, key=key)
    then = [[t.level, with_contents(dict(t.settings))] for t in transforms[1:]]
    return _changed(rung, key=key, settings=condition.settings | {"then": then, "input": assessor.input})


def _with_attacks(setup: Setup, made: Ladder, rows: Sequence[Algorithm], trust_bisect: bool) -> Ladder:
    spec, name, subject = setup.spec, made.first.assessor, setup.subjects[made.first.model]
    assessor, mode = spec.robustness[name], _mode(setup, made, rows[0], trust_bisect)
    call, by_row = attack_inputs.call_arguments(setup, subject.name, assessor.call)
    made = replace(made, target=attack_inputs.target(setup, name), call=call, call_by_row=by_row)
    shared = [
        [_identity(row) for row in rows],
        with_contents([made.target, dict(made.call), dict(made.call_by_row)]),
        [made.first.norm, mode, spec.seed, made.batch, clean_ladder(setup, subject.name).first.key],
    ]
    rungs, contents = [], []
    for rung in made.rungs:
        eps = (
            rung.condition.level if mode != "threshold" and isinstance(rung.condition.level, float) else None
        )
        classes, norm = subject.facts.classes or 2, norm_of(assessor, rows[0])
        stages = [
            s
            for row in rows
            for s in launch.stages(row, assessor.constructor, eps, norm, classes, spec.seed % 2**31)
        ]
        contents.append([eps, [with_contents(dict(stage.settings)) for stage in stages]])
        rungs.append(replace(rung, stages=tuple(stages)))
    for position, rung in enumerate(rungs):
        # A survivors' cell rests on the levels below it, and a bisected one on the whole ladder.
        rests_on = {"survivors": contents[:position], "bisect": [contents, [r.required for r in rungs]]}.get(
            mode
        )
        rungs[position] = _changed(
            rung, key=keys.key("c", shared, contents[position], rests_on), shortcuts=mode
        )
    return with_check(setup, replace(made, rungs=tuple(rungs)))


def _mode(setup: Setup, made: Ladder, row: Algorithm, trust_bisect: bool) -> Mode:
    name, spec = made.first.assessor, setup.spec
    if row.kind is Kind.MINIMUM:
        return "threshold"
    wanted = spec.shortcuts if spec.robustness[name].shortcuts is None else spec.robustness[name].shortcuts
    if not wanted or made.first.targeted:
        return "off"
    why_not = analysis.needs_full_attack(spec, name) or analysis.needs_full_attack(spec, WORST_CASE)
    if why_not or not setup.subjects[made.first.model].facts.steady:
        logging.getLogger("rsweep").warning(
            f"{name} runs without shortcuts: {why_not or 'the model is not steady'}."
        )
        return "off"
    return "bisect" if wanted == "bisect" and trust_bisect and len(made.rungs) > 1 else "survivors"


def _is_required(setup: Setup, name: str, level: Level) -> bool:
    named = [r.level for r in setup.spec.requirements if r.assessor in (name, WORST_CASE)]
    close = (
        np.isclose(at, level, rtol=1e-6, atol=0)
        for at in named
        if isinstance(at, float) and isinstance(level, float)
    )
    return None in named or any(close)


def _identity(row: Algorithm, library: bool = False) -> list[Any]:
    """What decides an algorithm's results beside its settings. The user's code counts by content."""
    if catalog.is_own(row) and ":" in row.target:
        return [usercode.code_digest(row.target)]
    if row.kind.is_attack:
        return [row.name, launch.library_version(row), REVISION]
    package = "imagecorruptions-imaug" if library else "rdkit" if row.extra == "chem" else row.family
    with contextlib.suppress(ModuleNotFoundError):
        if library or row.extra == "chem" or catalog.is_own(row):
            return [row.name, version(package), REVISION]
    return [row.name, REVISION]


def _changed(rung: Rung, **changes: Any) -> Rung:
    return replace(rung, condition=rung.condition.model_copy(update=changes))
