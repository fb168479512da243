"""The search for a tolerated level, as a pure step: from the outcomes so far to the levels to run next."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rsweep.analysis.judgement import Criterion, judge
from rsweep.analysis.levels import milder, number, same
from rsweep.analysis.reader import Reader
from rsweep.catalog import Level, Levels
from rsweep.spec.types import Questions, Requirement
from rsweep.store.manifest import Search
from rsweep.store.stored import StoredRun

Mode = bool | Literal["full"]
_Ending = Literal["holds", "lowered", "far_over", "none_holds", "full"]
_GRID = 16  # a continuous range is cut into this many steps, which four looks tell apart


def most_looks(requirement: Requirement, ladder: Sequence[Level], levels: Levels, mode: Mode) -> int:
    """How many levels a search may judge, and so among how many its error rate is split."""
    if not mode or requirement.level is None:
        return 1
    candidates = len(_candidates(requirement.level, ladder, levels))
    return 1 + (candidates if mode == "full" else math.ceil(math.log2(candidates + 1)))


def next_levels(
    run: StoredRun,
    questions: Questions,
    index: int,
    model: str,
    algorithm: str,
    ladder: Sequence[Level],
    levels: Levels,
    mode: Mode,
    margin: float,
) -> tuple[list[Level], Search | None]:
    """The levels to run next; or none, and how the search ended.

    It goes by the figures alone, because the checks of an attack come only after the sweep.
    """
    requirement, reader = questions.requirements[index], Reader(run, questions)
    criterion, required = Criterion.of(requirement, reader), requirement.level
    own = [
        c
        for c in run.manifest.conditions
        if (c.model, c.assessor, c.algorithm) == (model, requirement.assessor, algorithm)
    ]

    def is_run(level: Level) -> bool:
        return any(same(c.level, level) for c in own)

    def look(level: Level) -> tuple[bool, bool]:
        """Whether the level holds in every slice value, and whether any is far past the limit."""
        found = judge(reader, criterion, next(c for c in own if same(c.level, level)))
        if isinstance(found, str):
            return False, False
        return bool(found[0].within.all()), bool((criterion.excess(found[0].found).estimate > margin).any())

    def ended(looked_at: Sequence[Level], ending: _Ending) -> tuple[list[Level], Search]:
        names = {"model": model, "assessor": requirement.assessor, "algorithm": algorithm}
        return [], Search(requirement=index, **names, looked_at=tuple(looked_at), ending=ending)

    candidates = [] if required is None else _candidates(required, ladder, levels)
    if required is None or mode == "full":
        every = list(ladder) if required is None else [required, *reversed(candidates)]
        waiting = [level for level in every if not is_run(level)]
        return (waiting, None) if waiting else ended(every, "full")
    if not is_run(required):
        return [required], None
    holds, far_over = look(required)
    if holds or far_over:
        return ended([required], "holds" if holds else "far_over")
    looked_at: list[Level] = [required]
    holding, failing = -1, len(candidates)
    while failing - holding > 1:
        middle = (holding + failing) // 2
        if not is_run(candidates[middle]):
            return [candidates[middle]], None
        looked_at.append(candidates[middle])
        holding, failing = (middle, failing) if look(candidates[middle])[0] else (holding, middle)
    return ended(looked_at, "lowered" if holding >= 0 else "none_holds")


def _candidates(required: Level, ladder: Sequence[Level], levels: Levels) -> list[Level]:
    """The levels that a search may fall back to, mildest first."""
    given = [level for level in milder(required, ladder, levels) if not same(level, levels.neutral)]
    end = number(required)
    if given or not levels.ordered or levels.neutral is None or end is None:
        return given
    spaced = np.geomspace if levels.ratio and end > 0 else np.linspace
    grid = spaced(levels.neutral, end, _GRID + 1)[1:-1]
    steps = dict.fromkeys(float(round(x)) if levels.whole else float(f"{x:.12g}") for x in grid)
    possible = [x for x in steps if levels.low <= x <= levels.high and x != levels.neutral]
    return milder(required, possible, levels)
