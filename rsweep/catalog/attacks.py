"""Every attack class of torchattacks and foolbox."""

from dataclasses import replace
from typing import Any, Literal

from rsweep.catalog.entry import Algorithm, Attack, Kind, Levels, Norm

_LEVELS: dict[Norm, Levels] = {
    "Linf": Levels(
        "eps: the largest change of any pixel, on a scale of 0 to 1",
        (1 / 255, 2 / 255, 4 / 255, 8 / 255),
        low=0,
        high=1,
    ),
    "L2": Levels("eps: the Euclidean length of the change", (0.125, 0.25, 0.5, 1.0), low=0),
    "L1": Levels("eps: the sum of all changes", (2.0, 4.0, 8.0, 16.0), low=0),
    "L0": Levels("eps: the number of pixels changed", (1.0, 2.0, 4.0, 8.0), low=0, whole=True),
}

NEEDS = {
    "attacks": "`constructor.attacks`: a list of names, or of `{algorithm, constructor}`",
    "binarising": "a model that rounds each pixel to black or white at `threshold`",
    "compiling": "about a minute of compiling in each worker",
    "few classes": "one backward pass for every class in every step",
    "four classes": "a model with at least four classes",
    "newer": "torchattacks 3.5.1: `pip install --no-deps torchattacks==3.5.1`",
    "pool": "images to choose from: `call.feed`, or else the rest of the batch",
    "small images": "at most 8,192 values in an image, since memory grows with their square",
    "start": "a misclassified image to start from: `call.starting_points`, or else one is searched for",
}

RECOMMENDED = ("torchattacks.APGD",)

_SETTABLE: tuple[Norm, ...] = ("Linf", "L2")
_ANY: tuple[Norm, ...] = ("Linf", "L2", "L1", "L0")
_NORMS = {
    **{f"torchattacks.{name}": _SETTABLE for name in ("APGD", "APGDT", "AutoAttack", "FAB", "Square")},
    "torchattacks.MultiAttack": _SETTABLE,
    "foolbox.HopSkipJumpAttack": _SETTABLE,
    # These search without regard to any norm, so their result can be measured in each.
    "torchattacks.GN": _ANY,
    "torchattacks.VANILA": _ANY,
    "foolbox.BinarizationRefinementAttack": _ANY,
    "foolbox.BinarySearchContrastReductionAttack": _ANY,
    "foolbox.DatasetAttack": _ANY,
    "foolbox.GaussianBlurAttack": _ANY,
    "foolbox.InversionAttack": _ANY,
    "foolbox.LinearSearchBlendedUniformNoiseAttack": _ANY,
    "foolbox.LinearSearchContrastReductionAttack": _ANY,
    "foolbox.PointwiseAttack": _ANY,
}

ALIASES = {
    "foolbox.FGM": "foolbox.L2FastGradientAttack",
    "foolbox.FGSM": "foolbox.LinfFastGradientAttack",
    "foolbox.MIFGSM": "foolbox.LinfMomentumIterativeFastGradientMethod",
    "foolbox.PGD": "foolbox.LinfProjectedGradientDescentAttack",
    "foolbox.AdamPGD": "foolbox.LinfAdamProjectedGradientDescentAttack",
} | {
    f"foolbox.{norm}{adam}PGD": f"foolbox.{norm}{adam}ProjectedGradientDescentAttack"
    for norm in ("Linf", "L2", "L1")
    for adam in ("", "Adam")
}


def row(name: str, target: str, kind: Kind, attack: Attack, summary: str = "an attack") -> Algorithm:
    return Algorithm(
        name,
        kind,
        ("image",),
        target,
        replace(_LEVELS[attack.norm], optional=kind is Kind.MINIMUM),
        summary,
        "a change this small is assumed to keep the label",
        concerns=("adversarial",) if name in RECOMMENDED else (),
        attack=attack,
    )


def facts(algorithm: Algorithm) -> Attack:
    """The `attack` of a row that is known to be one."""
    if algorithm.attack is None:
        raise TypeError(f"{algorithm.name} is not an attack")
    return algorithm.attack


def norms(algorithm: Algorithm) -> tuple[Norm, ...]:
    """Every norm in which a library's attack can run, its default first."""
    return tuple(dict.fromkeys([facts(algorithm).norm, *_NORMS.get(algorithm.name, ())]))


def _attack(
    name: str,
    kind: Kind,
    norm: Norm,
    summary: str,
    access: Literal["gradient", "score", "decision", "none"] = "gradient",
    *,
    aim: Literal["untargeted", "either", "targeted"] = "either",
    referee: bool = False,
    needs: tuple[str, ...] = (),
    **defaults: Any,
) -> Algorithm:
    """The first whole number among the defaults is the argument that counts the iterations."""
    steps = next((key for key, value in defaults.items() if isinstance(value, int)), None)
    return row(name, name, kind, Attack(norm, access, aim, referee, defaults, needs, steps), summary)


def _budget(name: str, norm: Norm, summary: str, *access: Any, **rest: Any) -> Algorithm:
    return _attack(name, Kind.BUDGET, norm, summary, *access, **rest)


def _minimum(name: str, norm: Norm, summary: str, *access: Any, **rest: Any) -> Algorithm:
    return _attack(name, Kind.MINIMUM, norm, summary, *access, **rest)


_UNTARGETED: dict[str, Any] = {"aim": "untargeted"}
# Ten fixed steps that can cross the whole budget, wherever they start.
_STEPS: dict[str, Any] = {"steps": 10, "alpha": "eps/4"}
_FOLLOWED: dict[str, Any] = {**_STEPS, "referee": True}
_PATCHES: dict[str, Any] = {"referee": True, "needs": ("newer",), "num_iter_set": 10}
_ELASTIC: dict[str, Any] = {"needs": ("newer",), "max_iterations": 100}

_TORCHATTACKS = (
    _budget("FGSM", "Linf", "a one-step gradient attack", referee=True),
    _budget(
        "FFGSM", "Linf", "a one-step gradient attack from a random start", referee=True, alpha="1.25*eps"
    ),
    _budget("BIM", "Linf", "an iterated gradient attack", **_FOLLOWED),
    _budget("RFGSM", "Linf", "an iterated gradient attack after one random step", **_FOLLOWED),
    _budget("PGD", "Linf", "a projected gradient attack", **_FOLLOWED),
    _budget("PGDL2", "L2", "a projected gradient attack", **_FOLLOWED),
    _budget("EOTPGD", "Linf", "a gradient attack averaged over a model's randomness", **_FOLLOWED),
    _budget(
        "TPGD",
        "Linf",
        "a gradient attack on the divergence from the clean output",
        **_FOLLOWED,
        **_UNTARGETED,
    ),
    _budget("UPGD", "Linf", "a gradient attack with momentum and a choice of loss", **_FOLLOWED),
    _budget("Jitter", "Linf", "a gradient attack on rescaled, noisy scores", **_FOLLOWED),
    _budget("MIFGSM", "Linf", "a gradient attack with momentum", **_FOLLOWED),
    _budget("NIFGSM", "Linf", "a gradient attack with Nesterov momentum", **_FOLLOWED),
    _budget("VMIFGSM", "Linf", "a variance-tuned gradient attack with momentum", **_FOLLOWED),
    _budget("VNIFGSM", "Linf", "a variance-tuned gradient attack with Nesterov momentum", **_FOLLOWED),
    # The model sees scaled, resized or repeated copies, so the referee cannot follow the rows.
    _budget("SINIFGSM", "Linf", "a transfer attack on dimmed copies", **_STEPS),
    _budget("DIFGSM", "Linf", "a transfer attack on resized copies", **_STEPS),
    _budget("TIFGSM", "Linf", "a transfer attack with smoothed gradients", **_STEPS),
    _budget("PGDRS", "Linf", "a gradient attack for randomised smoothing", **_STEPS),
    _budget("PGDRSL2", "L2", "a gradient attack for randomised smoothing", **_STEPS),
    _budget("PIFGSM", "Linf", "a patch-wise transfer attack", **_PATCHES, **_UNTARGETED),
    _budget("PIFGSMPP", "Linf", "a patch-wise transfer attack with smoothed gradients", **_PATCHES),
    _budget(
        "APGD", "Linf", "a gradient attack that tunes its own step", referee=True, steps=10, **_UNTARGETED
    ),
    _budget(
        "APGDT",
        "Linf",
        "a self-tuning gradient attack towards each likely class",
        referee=True,
        needs=("four classes",),
        steps=10,
        **_UNTARGETED,
    ),
    # Its targeted mode stops at any wrong class.
    _budget(
        "FAB", "Linf", "an attack on the nearest boundary", needs=("few classes",), steps=10, **_UNTARGETED
    ),
    _budget("Square", "Linf", "a random search with squares", "score", n_queries=5000),
    _budget(
        "SPSA",
        "Linf",
        "an attack with estimated gradients",
        "score",
        needs=("newer",),
        nb_iter=20,
        lr="eps/4",
    ),
    _budget("OnePixel", "L0", "an evolutionary search over a few pixels", "score", steps=10, pixels="eps"),
    _budget("AutoAttack", "Linf", "the AutoAttack ensemble", steps=10, version="standard", **_UNTARGETED),
    _budget("MultiAttack", "Linf", "several attacks in turn", needs=("attacks",), **_UNTARGETED),
    _budget("VANILA", "Linf", "no change at all, as a control", "none", **_UNTARGETED),
    _minimum("GN", "L2", "one draw of Gaussian noise, as a control", "none", **_UNTARGETED),
    _minimum("CW", "L2", "the Carlini-Wagner attack with a coarse search for its constant", steps=50),
    _minimum("DeepFool", "L2", "the DeepFool attack", needs=("few classes",), steps=50, **_UNTARGETED),
    _minimum("SparseFool", "L0", "the SparseFool attack", needs=("few classes",), steps=10, **_UNTARGETED),
    _minimum("Pixle", "L0", "a random search that moves pixels", "score", restarts=20),
    _minimum("JSMA", "L0", "the saliency map attack", needs=("newer", "few classes", "small images")),
    _minimum("EADL1", "L1", "the elastic-net attack, keeping the least L1 distance", **_ELASTIC),
    _minimum("EADEN", "L1", "the elastic-net attack, keeping the least mixed distance", **_ELASTIC),
    replace(
        _budget("LGV", "Linf", "a transfer attack from further-trained copies of the model"),
        unavailable="it trains copies of the model and attacks those, which says nothing about this one, "
        "and it calls a method that torchattacks no longer has. Use torchattacks.MIFGSM",
    ),
)


def _descents(norm: Norm) -> list[Algorithm]:
    """foolbox's gradient descent family in one norm. Its steps are shares of eps."""
    basic = {"referee": True, "steps": 10, "rel_stepsize": 0.2}
    adam = {"referee": True, "steps": 50, "rel_stepsize": 0.025}
    plain = adam | {"steps": 40, "rel_stepsize": 0.01 / 0.3} if norm == "Linf" else adam
    members: dict[str, tuple[str, dict[str, Any]]] = {
        "FastGradientAttack": ("a one-step gradient attack", {"referee": True, **_UNTARGETED}),
        "BasicIterativeAttack": ("an iterated gradient attack", basic),
        "AdamBasicIterativeAttack": ("an iterated gradient attack with Adam's settings", basic),
        "MomentumIterativeFastGradientMethod": ("a gradient attack with momentum", basic),
        "ProjectedGradientDescentAttack": ("a projected gradient attack", plain),
        "AdamProjectedGradientDescentAttack": ("a projected gradient attack with Adam", adam),
    }
    return [_budget(f"{norm}{name}", norm, summary, **rest) for name, (summary, rest) in members.items()]


def _noises(prefix: str, norm: Norm, noise: str) -> list[Algorithm]:
    words = "Gaussian noise" if noise == "Gaussian" else "uniform noise"
    words += ", sized after clipping" if "Clipping" in prefix else ""
    name = f"Additive{noise}NoiseAttack"
    return [
        _budget(f"{prefix}{name}", norm, f"one draw of {words}", "none", **_UNTARGETED),
        _budget(
            f"{prefix}Repeated{name}", norm, f"many draws of {words}", "decision", referee=True, repeats=100
        ),
    ]


_START = ("start",)
_WALK: dict[str, Any] = {"needs": ("start", "compiling"), "steps": 1000}
_SEARCH: dict[str, Any] = {"steps": 1000, **_UNTARGETED}

_FOOLBOX = (
    *_descents("Linf"),
    *_descents("L2"),
    *_descents("L1"),
    # Whether one row is projected depends on the others.
    _budget("SparseL1DescentAttack", "L1", "a gradient attack on few pixels", steps=10, rel_stepsize=0.2),
    # The library's probe of 1e-6 vanishes in single precision.
    _budget(
        "VirtualAdversarialAttack",
        "L2",
        "a step along the most sensitive direction",
        steps=10,
        xi="eps/4",
        **_UNTARGETED,
    ),
    _budget("GenAttack", "Linf", "a genetic search", "score", aim="targeted", steps=1000),
    _budget("L2ContrastReductionAttack", "L2", "a loss of contrast", "none", **_UNTARGETED),
    *_noises("Linf", "Linf", "Uniform"),
    *(
        noise
        for prefix in ("L2", "L2ClippingAware")
        for shape in ("Gaussian", "Uniform")
        for noise in _noises(prefix, "L2", shape)
    ),
    _minimum("DDNAttack", "L2", "a gradient attack that adapts its norm", steps=100),
    _minimum("L2CarliniWagnerAttack", "L2", "the Carlini-Wagner attack", steps=10000),
    _minimum("EADAttack", "L1", "the elastic-net attack", steps=10000),
    _minimum("NewtonFoolAttack", "L2", "the NewtonFool attack", steps=100, **_UNTARGETED),
    *(
        _minimum(f"{norm}DeepFoolAttack", norm, "the DeepFool attack", steps=50, **_UNTARGETED)
        for norm in _SETTABLE
    ),
    *(
        _minimum(f"{norm.replace('inf', 'Inf')}FMNAttack", norm, "the fast minimum-norm attack", steps=100)
        for norm in _ANY
    ),
    *(
        _minimum(
            f"{norm.replace('inf', 'infinity')}BrendelBethgeAttack",
            norm,
            "the Brendel-Bethge attack",
            **_WALK,
        )
        for norm in _ANY
    ),
    _minimum(
        "BoundaryAttack", "L2", "a random walk along the boundary", "decision", needs=_START, steps=25000
    ),
    _minimum("HopSkipJumpAttack", "L2", "the HopSkipJump attack", "decision", needs=_START, steps=64),
    _minimum("PointwiseAttack", "L0", "noise that is undone pixel by pixel", "decision", needs=_START),
    _minimum(
        "SaltAndPepperNoiseAttack", "L2", "the least salt-and-pepper noise that fools", "decision", **_SEARCH
    ),
    _minimum(
        "LinearSearchBlendedUniformNoiseAttack",
        "L2",
        "the least blend with noise that fools",
        "decision",
        **_SEARCH,
    ),
    _minimum("GaussianBlurAttack", "L2", "the least blur that fools", "decision", **_SEARCH),
    _minimum(
        "LinearSearchContrastReductionAttack",
        "L2",
        "the least loss of contrast that fools",
        "decision",
        **_SEARCH,
    ),
    _minimum(
        "BinarySearchContrastReductionAttack",
        "L2",
        "a loss of contrast found by bisection",
        "decision",
        binary_search_steps=15,
        **_UNTARGETED,
    ),
    _minimum("InversionAttack", "L2", "the negative of the image", "none", **_UNTARGETED),
    _minimum("DatasetAttack", "L2", "another image in the sample's place", "decision", needs=("pool",)),
    _minimum(
        "BinarizationRefinementAttack",
        "L2",
        "pixels moved just across a threshold",
        "decision",
        needs=("start", "binarising"),
    ),
    replace(
        _budget("SpatialAttack", "L2", "a search over rotations and shifts", "decision"),
        unavailable="it ignores eps, and a rotation has no budget in any norm. Use image.rotation and "
        "image.translation, whose levels are degrees and distances",
    ),
)


def _named(algorithm: Algorithm, name: str, target: str) -> Algorithm:
    made = row(name, target, algorithm.kind, facts(algorithm), algorithm.summary)
    return replace(made, unavailable=algorithm.unavailable)


_CLASSES = {
    f"{library}.{bare.name}": bare
    for library, members in (("torchattacks", _TORCHATTACKS), ("foolbox", _FOOLBOX))
    for bare in members
}

ALGORITHMS = (
    *(_named(bare, name, name) for name, bare in _CLASSES.items()),
    *(_named(_CLASSES[name], alias, name) for alias, name in ALIASES.items()),
)
