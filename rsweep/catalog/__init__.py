"""One table of every algorithm. It imports nothing heavy: rows name their code by import string."""

import functools
from importlib.metadata import entry_points

from rsweep.catalog import attacks, images, inference, molecules, screening, sequences, tables, text
from rsweep.catalog.entry import Algorithm, Attack, Kind, Level, Levels, Modality, Norm
from rsweep.errors import SpecError, suggest

__all__ = ["Algorithm", "Attack", "Kind", "Level", "Levels", "Modality", "Norm", "algorithms", "find"]

STORED = Algorithm(
    "stored",
    Kind.SHIFT,
    (),
    "",
    Levels("what {level} stands for in data.source", (), neutral=None, free=True, optional=True),
    "a stored, shifted copy of the data",
    "the copy is taken to show the same things as the clean data",
)

_FOREIGN_TRANSFORMS = ("torchvision.", "albumentations.")
_OWN_LEVELS = Levels("set by the spec", (), optional=True)


@functools.cache
def algorithms() -> dict[str, Algorithm]:
    """Every built-in algorithm by its full name."""
    families = (attacks, images, inference, text, tables, sequences, molecules, screening)
    return {row.name: row for family in families for row in family.ALGORITHMS} | {STORED.name: STORED}


def find(name: str, norm: Norm | None = None) -> Algorithm:
    """The row of an algorithm, without running any of the user's code.

    `file.py:function`, `package.module:function` and the entry points of the group `rsweep.algorithms` are
    the user's own: an attack if the assessor states a `norm`, else a transform.
    """
    if name in algorithms():
        return algorithms()[name]
    if name.startswith(_FOREIGN_TRANSFORMS):
        return _own(name, name, None)
    if ":" in name:
        return _own(name, name, norm)
    plugins = {point.name: point.value for point in entry_points(group="rsweep.algorithms")}
    if name in plugins:
        return _own(name, plugins[name], norm)
    known = [*algorithms(), *plugins]
    same_name = [full for full in known if full.partition(".")[2].lower() == name.lower()]
    hint = f' Did you mean "{same_name[0]}"?' if same_name else suggest(name, known)
    raise SpecError(f'no "{name}".{hint or " `rsweep list` shows the algorithms."}')


def is_own(algorithm: Algorithm) -> bool:
    """Whether the code is the user's or another library's transform, not a row of the catalog."""
    return algorithm.name not in algorithms()


def _own(name: str, target: str, norm: Norm | None) -> Algorithm:
    if norm:
        return attacks.row(name, target, Kind.BUDGET, Attack(norm, "none"))
    return Algorithm(
        name,
        Kind.TRANSFORM,
        ("image",) if name.startswith(_FOREIGN_TRANSFORMS) else (),
        target,
        _OWN_LEVELS,
        f"the transform {name.rpartition('/')[2]}",
        "rsweep cannot know whether this transform keeps the label",
        preserves_label=False,
        random=True,
        per_sample=True,
    )
