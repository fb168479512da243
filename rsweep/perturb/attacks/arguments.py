"""Refusing an attack's settings before any work starts, and attacks that do not fit the model."""

import ast
import functools
import importlib.util
import inspect
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rsweep import catalog, usercode
from rsweep.catalog import Algorithm, Kind, Norm
from rsweep.catalog.attacks import NEEDS, facts, norms
from rsweep.errors import SpecError, suggest
from rsweep.perturb.attacks.staging import AUTOATTACK, ENSEMBLES, MULTIATTACK, classes_needed, member
from rsweep.spec.arithmetic import names_level, settings_at
from rsweep.spec.places import shown

Where = Callable[..., str]

RSWEEPS_OWN = ("target_labels", "target_classes", "normalization")  # keys of `call` that no attack is given

_LEVEL = ("eps", "max_epsilon")
_JSMA_VALUES = 8192
_COUNTS = frozenset(
    """steps n_restarts restarts n_queries eot_iter N m pixels popsize inf_batch noise_batch_size batch_max
    len_kernel max_iterations binary_search_steps nb_iter nb_sample max_batch_size num_iter_set repeats
    directions lr_num_decay update_stats_every_k initial_gradient_eval_steps
    max_gradient_eval_steps""".split()  # noqa: SIM905
)
_LEAST = dict.fromkeys(_COUNTS, 1) | {"seed": 0, "n_classes": 2, "candidates": 2, "population": 2}
_POSITIVE = frozenset(
    """alpha rel_stepsize abs_stepsize stepsize initial_stepsize max_stepsize lr c xi delta initial_const
    init_epsilon resize_rate p_init amplification sampling_temperature max_sigma lam eta scale nsig
    spherical_step source_step""".split()  # noqa: SIM905
)
_SHARES = ("diversity_prob", "p_init", "rho", "quantile", "target", "threshold", "mutation_probability")
_SWITCHES = frozenset(
    """random_start verbose multi_targeted resc_schedule update_each_iteration abort_early check_trivial
    across_channels l2_binary_search""".split()  # noqa: SIM905
)
_PAIRS = ("x_dimensions", "y_dimensions", "reduced_dims")
_CHOICES: dict[str, tuple[Any, ...]] = {
    "version": tuple(ENSEMBLES),
    "kernel_name": ("gaussian", "linear", "uniform"),
    "noise_type": ("gaussian", "guassian", "uniform"),
    "pixel_mapping": ("random", "similarity", "similarity_random", "distance", "distance_random"),
    "decision_rule": ("EN", "L1"),
    "included_in": ("lower", "upper"),
    "stepsize_search": ("geometric_progression",),  # the library's grid search mixes up the samples
    "tensorboard": (False,),  # every batch would write over the one before
    "channel_axis": (1,),
}
_LOSSES = {
    "torchattacks.APGD": ("ce", "dlr"),
    "torchattacks.UPGD": ("ce", "dlr", "margin"),
    "torchattacks.Square": ("margin", "ce"),
}


def check(
    algorithm: Algorithm,
    constructor: Mapping[str, Any],
    call: Mapping[str, Any],
    norm: Norm | None,
    targeted: bool,
    where: Where,
) -> None:
    """Raise `SpecError` for anything in these settings with which the attack would crash or do nothing."""
    call = {name: value for name, value in call.items() if name not in RSWEEPS_OWN}
    if catalog.is_own(algorithm):
        return _check_own(algorithm, constructor, call, targeted, where)
    name, attack = algorithm.name, facts(algorithm)
    norm = norm or attack.norm
    if algorithm.unavailable:
        raise SpecError(f"{where('algorithm')}: {name} cannot run: {algorithm.unavailable}.")
    if (taken := _parameters(algorithm.target)) is None:
        raise SpecError(f"{where('algorithm')}: {name} is not installed. It needs {NEEDS['newer']}.")
    if norm not in norms(algorithm):
        possible = " or ".join(norms(algorithm))
        raise SpecError(
            f"{where('norm')}: {name} runs in {possible}, not {norm}. `rsweep list {norm}` shows others."
        )
    if attack.targeting == ("untargeted" if targeted else "targeted"):
        fault = "takes no target. Remove it" if targeted else "needs a target. Add `target: random`"
        raise SpecError(f"{where('target')}: {name} {fault}.")
    for key, value in constructor.items():
        if problem := _argument_problem(algorithm, key, value, taken, norm):
            raise SpecError(f"{where('constructor', key)}: {problem}")
    if name == MULTIATTACK:
        _check_members(constructor.get("attacks"), norm, where)
    if name.startswith("torchattacks.EAD") and _too_few_to_abort(settings_at(constructor, 1)):
        raise SpecError(
            f"{where('constructor', 'max_iterations')}: needs at least 10, or `abort_early: false`."
        )
    return _check_call(algorithm, call, targeted, where)


def check_fit(
    algorithm: Algorithm,
    settings: Mapping[str, Any],
    *,
    classes: int,
    shape: tuple[int, int, int],
    gradients: bool,
) -> str | None:
    """Why the attack cannot run on a model with these classes and (channels, height, width), if it cannot."""
    if catalog.is_own(algorithm):
        return None
    name, attack = algorithm.name, facts(algorithm)
    if name == MULTIATTACK:
        parts = map(member, settings.get("attacks", ()))
        reasons = (check_fit(*part, classes=classes, shape=shape, gradients=gradients) for part in parts)
        return next(filter(None, reasons), None)
    if attack.access == "gradient" and not gradients:
        return (
            f"{name} needs gradients, and this model gives none. Use an attack that only asks for outputs, "
            "such as torchattacks.Square or foolbox.HopSkipJumpAttack."
        )
    if classes < (needed := classes_needed(algorithm, settings)):
        return (
            f"{name} needs {needed} classes for the DLR loss, and the model has {classes}. Use "
            "torchattacks.APGD with `loss: ce`, or torchattacks.AutoAttack, which runs the stages that apply."
        )
    if "small images" in attack.needs and math.prod(shape) > _JSMA_VALUES:
        return (
            f"{name} needs {NEEDS['small images']}; these have {math.prod(shape):,}. Use foolbox.L0FMNAttack."
        )
    if name.partition(".")[2] in ("TIFGSM", "PIFGSM", "PIFGSMPP", "Pixle") and shape[0] not in (1, 3):
        return f"{name} takes grey or RGB images, and these have {shape[0]} channels. Use torchattacks.PGD."
    return None


def torchattacks_folder() -> Path:
    found = importlib.util.find_spec("torchattacks")
    if found is None or found.origin is None:
        raise SpecError("torchattacks is not installed. Install it with: pip install torchattacks==3.3.0")
    return Path(found.origin).parent


@functools.cache
def _parameters(target: str) -> tuple[str, ...] | None:
    """The constructor's arguments in the installed library, or None if it lacks the class."""
    library, _, name = target.partition(".")
    if library == "foolbox":
        return tuple(inspect.signature(getattr(importlib.import_module("foolbox").attacks, name)).parameters)
    # Read, not imported: torch and scipy.stats take seconds, and every run starts here.
    for file in torchattacks_folder().glob(f"*/{name.lower()}.py"):
        kind = next(node for node in ast.parse(file.read_bytes()).body if getattr(node, "name", "") == name)
        init = next(n for n in ast.walk(kind) if isinstance(n, ast.FunctionDef) and n.name == "__init__")
        ours = {AUTOATTACK: ("steps", "n_queries"), MULTIATTACK: ("norm",)}.get(target, ())
        return (*(arg.arg for arg in init.args.args if arg.arg not in ("self", "model")), *ours)
    return None


def _argument_problem(
    algorithm: Algorithm, key: str, value: Any, taken: tuple[str, ...], norm: Norm
) -> str | None:
    name = algorithm.name
    if key in _LEVEL and key in taken:
        return "the budget is the assessor's `eps`. Give it there."
    if key in ("norm", "distance", "constraint") and key in taken:
        return None if value is None else _norm_problem(algorithm, value, norm)
    if key not in taken:
        hint = suggest(key, [known for known in taken if known not in _LEVEL]) or " It takes none." * (
            not taken
        )
        return f'{name} has no argument "{key}".{hint}'
    if algorithm.kind is Kind.MINIMUM and names_level(value):
        return f"{name} runs once for all levels, so its settings cannot depend on eps. Give a number."
    if value is None or key == "attacks":
        return None
    wanted = _unmet(name, key, settings_at({key: value}, 1)[key])
    return wanted and f"needs {wanted}, not {shown(value)}."


def _norm_problem(algorithm: Algorithm, value: Any, norm: Norm) -> str | None:
    word = str(value).lower().removesuffix(" distance").rpartition(".")[2]
    stated = next((known for known in norms(algorithm) if known.lower() == word), None)
    if stated is None:
        return f"needs {' or '.join(norms(algorithm))}, not {shown(value)}."
    if stated != norm:
        return f"is {stated}, but eps is measured in {norm}. Add `norm: {stated}` to the assessor."
    return None


def _unmet(name: str, key: str, value: Any) -> str | None:
    """What the value should have been."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    if choices := _LOSSES.get(name, ("logits", "crossentropy")) if key == "loss" else _CHOICES.get(key):
        met, wanted = value in choices, " or ".join(str(one).replace("False", "false") for one in choices)
    elif key in _SWITCHES:
        met, wanted = isinstance(value, bool), "true or false"
    elif key in _LEAST:
        met = is_number and isinstance(value, int) and value >= _LEAST[key]
        wanted = f"a whole number of at least {_LEAST[key]}"
    elif key in _PAIRS:
        sides = value if isinstance(value, list | tuple) else [value] * (1 if key == "reduced_dims" else 2)
        met = len(sides) == 2 and all(type(side) in (int, float) and side > 0 for side in sides)
        wanted = "two sizes, such as [2, 10]"
    elif key == "init_attack":
        met, wanted = _can_start(value), "a minimum-norm attack of foolbox, such as SaltAndPepperNoiseAttack"
    elif key == "theta":
        met, wanted = is_number and value != 0, "a number other than 0"
    elif key == "resize_rate":
        met, wanted = is_number and 0 < value < 1, "a number between 0 and 1"
    else:
        met = (
            is_number
            and (value > 0 if key in _POSITIVE else value >= 0)
            and (key not in _SHARES or value <= 1)
        )
        wanted = f"a number {'above' if key in _POSITIVE else 'of at least'} 0" + " and at most 1" * (
            key in _SHARES
        )
    return None if met else wanted


def _can_start(value: Any) -> bool:
    if not isinstance(value, str):
        return hasattr(value, "run")
    row = catalog.algorithms().get(f"foolbox.{value.removeprefix('foolbox.')}")
    return row is not None and row.kind is Kind.MINIMUM and not {"pool", "binarising"} & {*facts(row).needs}


def _too_few_to_abort(settings: Mapping[str, Any]) -> bool:
    return (settings.get("max_iterations") or 10) < 10 and settings.get("abort_early") is not False


def _check_call(algorithm: Algorithm, call: Mapping[str, Any], targeted: bool, where: Where) -> None:
    attack = facts(algorithm)
    starts = "start" in attack.needs or "FMN" in algorithm.name
    taken = ["starting_points"] * starts + ["feed"] * ("pool" in attack.needs)
    for key, value in call.items():
        if key not in taken:
            belongs = " It belongs under `constructor`." * (key in (_parameters(algorithm.target) or ()))
            hint = belongs or suggest(key, [*taken, *RSWEEPS_OWN])
            raise SpecError(
                f'{where("call", key)}: {algorithm.name} takes no "{key}" when it is called.{hint}'
            )
        if not (hasattr(value, "shape") or (isinstance(value, Mapping) and "source" in value)):
            raise SpecError(
                f"{where('call', key)}: needs images, as `{{source: images.npz}}`, not {shown(value)}."
            )
    if targeted and starts and attack.access == "decision" and "starting_points" not in call:
        raise SpecError(
            f"{where('target')}: with a target, {algorithm.name} must start from images of that class. "
            "Add `call: {starting_points: {source: …}}`."
        )


def _check_members(entries: Any, norm: Norm, where: Where) -> None:
    if not isinstance(entries, list | tuple) or not entries:
        raise SpecError(f"{where('constructor', 'attacks')}: {MULTIATTACK} needs {NEEDS['attacks']}.")
    for index, entry in enumerate(entries):
        inside = functools.partial(where, "constructor", "attacks", index)
        is_section = isinstance(entry, Mapping) and entry.keys() <= {"algorithm", "constructor"}
        name = entry.get("algorithm") if is_section else entry
        if not isinstance(name, str) or (
            is_section and not isinstance(entry.get("constructor") or {}, Mapping)
        ):
            raise SpecError(f"{inside()}: needs a name or `{{algorithm, constructor}}`, not {shown(entry)}.")
        try:
            algorithm, constructor = member(entry)
        except SpecError as error:
            raise SpecError(f"{inside()}: {error}") from None
        if algorithm.kind is not Kind.BUDGET:
            raise SpecError(
                f"{inside()}: {algorithm.name} is no fixed-budget attack. Give it its own assessor."
            )
        check(algorithm, constructor, {}, norm, False, inside)


def _check_own(
    algorithm: Algorithm,
    constructor: Mapping[str, Any],
    call: Mapping[str, Any],
    targeted: bool,
    where: Where,
) -> None:
    try:
        function = usercode.load_object(algorithm.target)
    except SpecError as error:
        raise SpecError(f"{where('algorithm')}: {error}") from error
    form = f"It is called as function(model, images, labels, eps{', targets=…' * targeted}, **constructor)."
    try:
        signature = inspect.signature(function)
        parameters = signature.parameters.values()
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            for part, given in (("constructor", constructor), ("call", call)):
                for key in [key for key in given if key not in signature.parameters]:
                    hint = suggest(key, list(signature.parameters)[4:])
                    raise SpecError(f'{where(part, key)}: {algorithm.name} has no argument "{key}".{hint}')
        signature.bind(*range(4), **{**constructor, **call, **({"targets": None} if targeted else {})})
    except TypeError as error:
        raise SpecError(f"{where('algorithm')}: {algorithm.name}: {error}. {form}") from None
