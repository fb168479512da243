"""What the catalog knows about one algorithm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

Level = float | str | None
"""One rung of a ladder: a number, a named setting such as "bf16", or None where there is no intensity."""

Modality = Literal["image", "text", "tabular", "dna", "protein", "molecule", "structure", "alignment"]
Norm = Literal["Linf", "L2", "L1", "L0"]


class Kind(StrEnum):
    BUDGET = "fixed-budget attack"
    MINIMUM = "minimum-norm attack"
    TRANSFORM = "transform"
    SHIFT = "stored shift"
    INFERENCE = "inference change"
    SCREENING = "screening change"  # picks among the clean outcomes, so it needs no inference

    @property
    def is_attack(self) -> bool:
        return self in (Kind.BUDGET, Kind.MINIMUM)


@dataclass(frozen=True)
class Levels:
    """What an algorithm's levels mean, and which are possible."""

    meaning: str
    default: tuple[Level, ...]  # the ladder that `rsweep init` proposes, mildest first
    neutral: float | None = 0.0  # the level that changes nothing; harshness is the distance from it
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False  # only whole numbers, so a search cannot go between them
    ratio: bool = False  # 0.5 and 2 are equally far from a neutral 1
    choices: tuple[str, ...] = ()  # named levels in place of numbers
    free: bool = False  # any number or text, taken in the order given
    optional: bool = False  # the algorithm also runs without a level

    def __post_init__(self) -> None:
        # Rows write whole levels as integers, which pydantic warns about when it saves a manifest.
        object.__setattr__(self, "default", tuple(float(x) if type(x) is int else x for x in self.default))

    @classmethod
    def share(cls, meaning: str, *default: float) -> "Levels":
        """Levels from 0, which changes nothing, to 1, which changes everything."""
        return cls(meaning, default, low=0, high=1)

    @property
    def ordered(self) -> bool:
        """Whether one level can be called milder than another."""
        return not (self.choices or self.free or self.neutral is None)

    def harshness(self, level: Level) -> float:
        """How far a level is from changing nothing. Unordered levels all give 0."""
        if not self.ordered or self.neutral is None or level is None or isinstance(level, str):
            return 0.0
        if self.ratio:
            return abs(math.log(level / self.neutral)) if level > 0 else math.inf
        return abs(level - self.neutral)

    def is_milder(self, level: Level, other: Level) -> bool:
        """Whether `level` lies between neutral and `other`. Darker is never milder than brighter."""
        if not self.ordered or self.neutral is None:
            return False
        if not isinstance(level, int | float) or not isinstance(other, int | float):
            return False
        same_side = (level - self.neutral) * (other - self.neutral) >= 0
        return same_side and self.harshness(level) < self.harshness(other)


@dataclass(frozen=True)
class Attack:
    """The facts that only an attack has."""

    norm: Norm
    access: Literal["gradient", "score", "decision", "none"]
    targeting: Literal["untargeted", "either", "targeted"] = "untargeted"
    referee: bool = False  # row i of every forward pass is provably sample i, so rows may be retired
    defaults: Mapping[str, Any] = field(default_factory=dict)  # ours; "eps/4" is worked out at each level
    needs: tuple[str, ...] = ()  # keys of `catalog.attacks.NEEDS`
    steps: str | None = None  # the constructor argument that counts its iterations


@dataclass(frozen=True)
class Algorithm:
    """One row of the catalog.

    A transform's `target` is "module:function". It is called as
    `function(batch, level, seeds, **constructor)` with one seed for each sample, or with `per_sample` as
    `function(sample, level, rng, **constructor)`. Its keyword-only parameters are the constructor arguments
    that a spec may give. A batched transform may return an iterator of batches, of which each sample's worst
    is scored.
    """

    name: str
    kind: Kind
    modalities: tuple[Modality, ...]  # empty: any
    target: str
    levels: Levels | None
    summary: str  # a noun phrase in plain words: "fog", "a change of exposure"
    label_note: str  # why the label is preserved, or else the caveat
    preserves_label: bool = True  # if not, a result is sensitivity until the user gives a reason
    concerns: tuple[str, ...] = ()  # the plain words of `rsweep init --concern`
    random: bool = False
    per_sample: bool = False
    needs_profile: bool = False  # also gets `profile=`, the whole table's `ColumnProfile` for each column
    extra: str | None = None  # the optional dependency group that it needs
    attack: Attack | None = None
    unavailable: str | None = None  # why it cannot run at all

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]


def transform(
    name: str,
    levels: Levels | None,
    summary: str,
    label_note: str,
    concerns: tuple[str, ...],
    *,
    modality: Modality,
    module: str | None = None,
    **facts: Any,
) -> Algorithm:
    """The row of `family.function`, which lies in the family's module of `rsweep.perturb` or in `module`.

    Unless `facts` says otherwise it is random, takes one sample at a time, and may change the label.
    """
    family, _, function = name.partition(".")
    target = f"rsweep.perturb.{module or family}:{function}"
    usual: dict[str, Any] = {"preserves_label": False, "random": True, "per_sample": True}
    return Algorithm(
        name,
        Kind.TRANSFORM,
        (modality,),
        target,
        levels,
        summary,
        label_note,
        concerns=concerns,
        **usual | facts,
    )
