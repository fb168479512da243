"""From an algorithm, the user's settings and one eps to the library attacks that run, in order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rsweep import catalog
from rsweep.catalog import Algorithm, Norm
from rsweep.catalog.attacks import facts
from rsweep.spec.arithmetic import as_written, settings_at

AUTOATTACK = "torchattacks.AutoAttack"
MULTIATTACK = "torchattacks.MultiAttack"
TAKE_A_NORM = frozenset(f"torchattacks.{name}" for name in ("APGD", "APGDT", "FAB", "Square"))

_COUNT_CLASSES = ("torchattacks.APGDT", "torchattacks.FAB")
_MOST_TARGETS = 9
_TRAVEL = 2.5  # budgets that a short run covers: enough to cross from any start (Madry et al., 2018)

_CE = {"loss": "ce"}
_DLR = {"loss": "dlr"}
_TARGETED_FAB = ("FAB", {"multi_targeted": True})
ENSEMBLES: dict[str, tuple[tuple[str, Mapping[str, Any]], ...]] = {
    "standard": (("APGD", _CE), ("APGDT", {}), _TARGETED_FAB, ("Square", {})),
    "plus": (
        ("APGD", {**_CE, "n_restarts": 5}),
        ("APGD", {**_DLR, "n_restarts": 5}),
        ("FAB", {"n_restarts": 5}),
        ("Square", {}),
        ("APGDT", {}),
        _TARGETED_FAB,
    ),
    "rand": (("APGD", {**_CE, "eot_iter": 20}), ("APGD", {**_DLR, "eot_iter": 20})),
}


@dataclass(frozen=True)
class Stage:
    """One library attack. Its `algorithm.attack` gives the `norm` and `referee` that hold for it."""

    algorithm: Algorithm
    settings: Mapping[str, Any]


def stages(
    algorithm: Algorithm,
    constructor: Mapping[str, Any],
    eps: float | None,
    norm: Norm,
    classes: int,
    seed: int,
) -> list[Stage]:
    """The attacks to run at one eps, each on the survivors of those before it."""
    given = settings_at(constructor, eps)
    if catalog.is_own(algorithm):
        return [Stage(algorithm, given)]
    given = {name: value for name, value in given.items() if value is not None or name == "candidates"}
    if algorithm.name == AUTOATTACK:
        return _autoattack({**facts(algorithm).defaults, "seed": seed, **given}, eps, norm, classes)
    if algorithm.name == MULTIATTACK:
        parts = map(member, given["attacks"])
        return [stage for part, own in parts for stage in stages(part, own, eps, norm, classes, seed)]
    return [_stage(algorithm, given, eps, norm, classes)]


def member(entry: str | Mapping[str, Any]) -> tuple[Algorithm, Mapping[str, Any]]:
    """One entry of MultiAttack's `attacks`: a name, or `{algorithm, constructor}`."""
    name, own = (
        (entry, {}) if isinstance(entry, str) else (entry["algorithm"], entry.get("constructor") or {})
    )
    return catalog.find(name if "." in name else f"torchattacks.{name}"), own


def classes_needed(algorithm: Algorithm, settings: Mapping[str, Any]) -> int:
    """The DLR loss reads the third largest logit, and its targeted form also the fourth."""
    if "four classes" in facts(algorithm).needs:
        return 4
    return 3 if settings.get("loss") == "dlr" else 2


def steps_of(stage: Stage) -> int:
    """How many iterations a stage takes; 1 for an attack that does not count them."""
    return int(stage.settings.get(facts(stage.algorithm).steps or "", 1))


def reach_warning(stage: Stage, eps: float | None) -> str | None:
    """Says so if all the steps together stay short of the budget."""
    step_name, settings = _step_name(stage.algorithm), stage.settings
    if not eps or step_name is None:
        return None
    step_name = "abs_stepsize" if "abs_stepsize" in settings else step_name
    steps = steps_of(stage)
    reach = steps * settings[step_name] * (eps if step_name == "rel_stepsize" else 1)
    # Adam moves every pixel by the step, which is far more in any other norm.
    per_pixel = "AdamProjected" in stage.algorithm.target and facts(stage.algorithm).norm != "Linf"
    if per_pixel or reach >= eps * (1 - 1e-6):
        return None
    return (
        f"{stage.algorithm.name}: {steps} steps with {step_name} {as_written(settings[step_name])} cover "
        f"{reach / eps:.0%} of eps {as_written(eps)}, so the model will look more robust than it is. "
        f"Leave {step_name} out, or take more steps."
    )


def _stage(
    algorithm: Algorithm, given: Mapping[str, Any], eps: float | None, norm: Norm, classes: int
) -> Stage:
    attack = facts(algorithm)
    settings = settings_at(attack.defaults, eps) | dict(given)
    step_name = _step_name(algorithm)
    few_steps = attack.steps and settings[attack.steps] < attack.defaults[attack.steps]
    if eps and step_name and step_name not in given and attack.steps and few_steps:
        settings[step_name] = _TRAVEL / settings[attack.steps] * (1 if step_name == "rel_stepsize" else eps)
    if algorithm.name in TAKE_A_NORM:
        settings["norm"] = norm
    if algorithm.name in _COUNT_CLASSES:
        settings["n_classes"] = min(given.get("n_classes", _MOST_TARGETS + 1), classes)
    if algorithm.name == "torchattacks.OnePixel" and eps:
        settings["pixels"] = int(min(settings["pixels"], eps))
    # In L2, APGDT moves every row by the first row's step, which shrinks once that row is retired.
    coupled = algorithm.name == "torchattacks.APGDT" and norm == "L2"
    attack = replace(attack, norm=norm, referee=attack.referee and not coupled)
    return Stage(replace(algorithm, attack=attack), settings)


def _step_name(algorithm: Algorithm) -> str | None:
    return next((name for name in ("alpha", "rel_stepsize", "lr") if name in facts(algorithm).defaults), None)


def _autoattack(settings: Mapping[str, Any], eps: float | None, norm: Norm, classes: int) -> list[Stage]:
    found = []
    for name, own in ENSEMBLES[settings["version"]]:
        algorithm = catalog.find(f"torchattacks.{name}")
        shared = ["seed", facts(algorithm).steps, "n_classes" if algorithm.name in _COUNT_CLASSES else None]
        given = {**own, **{key: value for key, value in settings.items() if key in shared}}
        if classes >= classes_needed(algorithm, given):
            found.append(_stage(algorithm, given, eps, norm, classes))
    return found
