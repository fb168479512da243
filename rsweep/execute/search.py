"""Which ladders a spec runs at once, and the searches that choose their levels as they go."""

from dataclasses import dataclass
from typing import Literal

from rsweep import analysis
from rsweep.catalog import Algorithm, Level, Levels
from rsweep.execute import ladders
from rsweep.execute.driver import Driver
from rsweep.execute.ladders import Ladder
from rsweep.execute.setup import Setup
from rsweep.spec.types import Requirement
from rsweep.store.manifest import WORST_CASE


@dataclass(frozen=True)
class Quest:
    """The search for one requirement, model and algorithm."""

    requirement: int
    model: str
    assessor: str
    rows: list[Algorithm]
    mode: bool | Literal["full"]


def first_ladders(setup: Setup) -> tuple[list[Ladder], list[Quest]]:
    """A searched algorithm starts with only the levels that requirements name."""
    spec, work, quests = setup.spec, [], []
    for model in setup.subjects:
        work.append(ladders.clean_ladder(setup, model))
        for name, assessor in spec.robustness.items():
            for rows in ladders.groups(assessor):
                about = [(i, r) for i, r in enumerate(spec.requirements) if _covers(r, model, name, rows)]
                modes = {
                    i: spec.search if r.search is None else r.search for i, r in about if r.assessor == name
                }
                own = [Quest(i, model, name, rows, mode) for i, mode in modes.items() if mode]
                named = [r.level for _, r in about]
                if not own or None in named or not all(modes.get(i) for i, _ in about):
                    work.append(ladders.ladder(setup, model, name, rows, assessor.levels))
                else:
                    work += [_look(setup, own, level) for level in dict.fromkeys(named)]
                quests += own
    return work, quests


def search(driver: Driver, quests: list[Quest]) -> None:
    """Take a step of every search in each round, so that all workers have something to do."""
    setup, waiting = driver.setup, list(quests)
    while waiting and not driver.set_aside:
        stored, work = driver.save("running"), {}
        for quest in list(waiting):
            assessor = setup.spec.robustness[quest.assessor]
            algorithm = ladders.group_name(assessor, quest.rows)
            levels, ending = analysis.next_levels(
                stored,
                stored.manifest.questions,
                quest.requirement,
                quest.model,
                algorithm,
                assessor.levels,
                _levels(quest),
                quest.mode,
                setup.spec.search_margin,
            )
            same = [
                q
                for q in quests
                if (q.model, q.assessor, q.rows) == (quest.model, quest.assessor, quest.rows)
            ]
            work |= {
                (quest.model, quest.assessor, algorithm, level): _look(setup, same, level) for level in levels
            }
            if ending:
                driver.searches.append(ending)
                waiting.remove(quest)
        if work:
            driver.compute(list(work.values()))


def _look(setup: Setup, quests: list[Quest], level: Level) -> Ladder:
    first, spec = quests[0], setup.spec
    given = spec.robustness[first.assessor].levels
    looks = max(
        analysis.most_looks(spec.requirements[q.requirement], given, _levels(q), q.mode) for q in quests
    )
    return ladders.ladder(setup, first.model, first.assessor, first.rows, [level], looks=looks)


def _levels(quest: Quest) -> Levels:
    return quest.rows[0].levels or Levels("", (), neutral=None)


def _covers(requirement: Requirement, model: str, assessor: str, rows: list[Algorithm]) -> bool:
    if requirement.model not in (None, model):
        return False
    if requirement.assessor == WORST_CASE:
        return rows[0].kind.is_attack
    return requirement.assessor == assessor and requirement.algorithm in (None, *(row.name for row in rows))
