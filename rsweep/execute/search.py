"""Which ladders a spec runs at once, and the searches that choose their levels as they go."""

from dataclasses import dataclass, replace
from typing import Literal

from rsweep import analysis
from rsweep.catalog import Algorithm, Kind, Level, Levels
from rsweep.execute import ladders
from rsweep.execute.driver import Driver
from rsweep.execute.ladders import Ladder
from rsweep.execute.setup import Setup
from rsweep.spec.ladders import levels_of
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
                    work.append(
                        ladders.ladder(setup, model, name, rows, _whole(assessor.levels, rows, named))
                    )
                else:
                    work += [_look(setup, own, level) for level in dict.fromkeys(named)]
                quests += own
    conditions = [ladder.first for ladder in work]
    analysis.check_answerable(spec, conditions, setup.task, setup.labelled, spec.where)
    return work, quests


def search(driver: Driver, quests: list[Quest]) -> None:
    """Take a step of every search in each round, so that all workers have something to do."""
    setup, waiting = driver.setup, list(quests)
    while waiting and not driver.set_aside:
        stored = driver.save("running")
        work: dict[tuple[str, str, str, Level], Ladder] = {}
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
                _levels(setup, quest),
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
    if setup.spec.checks and not driver.set_aside:
        _check_looks(driver)


def _check_looks(driver: Driver) -> None:
    """The checks can cost more than a look, so the looks of one attack are checked once, as one ladder."""
    looks: dict[tuple[str, str, str], list[Ladder]] = {}
    for ladder in driver.ladders:
        if (first := ladder.first).kind and first.kind.is_attack and ladder.check is None:
            looks.setdefault((first.model, first.assessor, first.algorithm), []).append(ladder)
    joined = []
    for same in looks.values():
        rungs = sorted((look.rungs[0] for look in same), key=lambda rung: float(rung.condition.level or 0))
        joined.append(ladders.with_check(driver.setup, replace(same[0], rungs=tuple(rungs))))
    if joined:
        driver.replace([look for same in looks.values() for look in same], joined)


def _whole(given: list[Level], rows: list[Algorithm], required: list[Level]) -> list[Level]:
    """A minimum-norm attack answers for any eps, so each required one joins its ladder and is checked."""
    if rows[0].kind is not Kind.MINIMUM:
        return given
    levels: list[Level] = [*sorted({eps for eps in [*given, *required] if isinstance(eps, float)})]
    return levels or given


def _look(setup: Setup, quests: list[Quest], level: Level) -> Ladder:
    first, spec = quests[0], setup.spec
    given = spec.robustness[first.assessor].levels
    looks = max(
        analysis.most_looks(spec.requirements[q.requirement], given, _levels(setup, q), q.mode)
        for q in quests
    )
    made = ladders.ladder(setup, first.model, first.assessor, first.rows, [level], looks=looks)
    return replace(made, check=None)


def _levels(setup: Setup, quest: Quest) -> Levels:
    return levels_of(quest.rows[0], setup.spec.robustness[quest.assessor].norm) or Levels(
        "", (), neutral=None
    )


def _covers(requirement: Requirement, model: str, assessor: str, rows: list[Algorithm]) -> bool:
    if requirement.model not in (None, model):
        return False
    if requirement.assessor == WORST_CASE:
        return rows[0].kind.is_attack
    return requirement.assessor == assessor and requirement.algorithm in (None, *(row.name for row in rows))
