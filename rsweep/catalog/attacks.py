"""Every attack class of torchattacks and foolbox."""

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


def row(name: str, target: str, kind: Kind, attack: Attack, unavailable: str | None = None) -> Algorithm:
    return Algorithm(
        name, kind, ("image",), target, _LEVELS[attack.norm], "an attack", "a small change", attack=attack
    )


ALGORITHMS = tuple(
    row(name, name, Kind.BUDGET, Attack("L2" if "L2" in name else "Linf", "gradient"))
    for name in "torchattacks.PGD torchattacks.FGSM torchattacks.BIM torchattacks.APGD torchattacks.PGDL2 foolbox.LinfPGD foolbox.L2PGD".split()
)
