"""Which cells are missing, and how they are dealt into shards."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from rsweep.catalog import Kind
from rsweep.data import Reader
from rsweep.execute.blocks import Source
from rsweep.execute.ladders import Ladder, Rung
from rsweep.execute.setup import Setup
from rsweep.store.folder import Folder, cell_name

_MOST_PASSES = 2_000_000
"""A shard that would cost more, in passes of a small image, is split, so that a lost one loses little."""


@dataclass(frozen=True)
class Piece:
    """Some rungs of one ladder."""

    ladder: int
    rungs: tuple[int, ...]
    check: bool = False


@dataclass(frozen=True)
class BlockShard:
    """One block under some ladders."""

    number: int
    description: str
    block: str  # its key
    start: int  # its position among the samples
    rows: pl.DataFrame
    reader: Reader
    pieces: tuple[Piece, ...]
    cost: float
    clean_digests: pl.Series | None = None  # for a paired shift


@dataclass(frozen=True)
class Plan:
    shards: list[BlockShard]  # the longest first, so that no straggler holds the end
    cells: set[str]
    missing: set[str]


def plan(
    setup: Setup, ladders: Sequence[Ladder], folder: Folder, workers: int, trusted: set[str] | None
) -> Plan:
    """Stored cells are read and verified unless `trusted` names them, or it is None."""
    present = folder.names("outcomes") | folder.names("examples") | folder.names("checks")
    work: dict[tuple[int, int], dict[object, list[Piece]]] = defaultdict(lambda: defaultdict(list))
    sources: dict[int, tuple[Source, Source]] = {}
    cells: set[str] = set()
    missing: set[str] = set()
    for number, ladder in enumerate(ladders):
        model = setup.subjects[ladder.first.model].key
        for read, named, rungs in _sources(setup, ladder):
            sources[id(read)] = (read, named)
            names = [
                [cell_name(model, ladder.rungs[r].condition.key, b.key) for r in rungs] for b in named.blocks
            ]
            if trusted is not None:
                _drop_damaged([name for row in names for name in row], present, trusted, folder)
            for place, row in enumerate(names):
                lacking = [
                    (rung, name)
                    for rung, name in zip(rungs, row, strict=True)
                    if name not in present or (place == 0 and _lacks_examples(ladder.rungs[rung], present))
                ]
                # Assessors that differ only in name share their cells, and those are computed once.
                todo = tuple(rung for rung, name in lacking if name not in missing or place == 0)
                check = place == 0 and ladder.check is not None and ladder.check not in present
                cells.update(row)
                missing.update(name for _, name in lacking)
                if todo or check:
                    # Models that take the same transformed block stay together.
                    together = (
                        (ladder.first.assessor, ladder.first.algorithm)
                        if ladder.first.kind is Kind.TRANSFORM
                        else number
                    )
                    work[id(read), place][together].append(Piece(number, todo, check))
    shards = _shards(
        setup, ladders, {key: list(units.values()) for key, units in work.items()}, sources, workers
    )
    return Plan(shards, cells, missing)


def passes(ladder: Ladder, piece: Piece) -> float:
    """A rough cost for one sample, in forward passes. It only orders and splits the work."""
    rungs = [ladder.rungs[rung] for rung in piece.rungs]
    steps = sum(3 * _steps(stage.settings) for rung in rungs for stage in rung.stages)
    plain = sum(rung.condition.repeats for rung in rungs)
    return (
        plain + steps / (len(rungs) if ladder.first.shortcuts == "bisect" and rungs else 1) + 40 * piece.check
    )


def _steps(settings: Mapping[str, object]) -> float:
    count = settings.get("steps") or settings.get("n_queries") or 10
    return float(count) if isinstance(count, int | float) else 10.0


def _sources(setup: Setup, ladder: Ladder) -> list[tuple[Source, Source, list[int]]]:
    """Where a ladder's samples are read, whose blocks name its cells, and for which rungs."""
    if ladder.first.kind is Kind.SCREENING:
        return []
    if ladder.first.kind is not Kind.SHIFT:
        count = 1 if ladder.first.shortcuts == "threshold" else len(ladder.rungs)
        return [(setup.source, setup.source, list(range(count)))]
    shifts = [setup.shift(ladder.first.assessor, rung.condition.level) for rung in ladder.rungs]
    return [
        (source, setup.source if paired else source, [rung]) for rung, (source, paired) in enumerate(shifts)
    ]


def _drop_damaged(names: list[str], present: set[str], trusted: set[str], folder: Folder) -> None:
    unread = [name for name in names if name in present and name not in trusted]
    for start in range(0, len(unread), 256):
        some = unread[start : start + 256]
        for name, content in zip(some, folder.get_cells(some), strict=True):
            present.discard(name) if content is None else trusted.add(name)


def _lacks_examples(rung: Rung, present: set[str]) -> bool:
    return rung.condition.examples is not None and f"examples/{rung.condition.examples}.npz" not in present


def _shards(
    setup: Setup,
    ladders: Sequence[Ladder],
    work: dict[tuple[int, int], list[list[Piece]]],
    sources: dict[int, tuple[Source, Source]],
    workers: int,
) -> list[BlockShard]:
    shape = max((subject.facts.shape or (1,) for subject in setup.subjects.values()), key=math.prod)
    weight = max(1.0, math.prod(shape) / (3 * 32 * 32))
    starts = {
        key: [0, *accumulate(block.size for block in named.blocks)] for key, (_, named) in sources.items()
    }
    drafts = []
    for (key, place), units in work.items():
        size = sources[key][1].blocks[place].size
        costs = [size * sum(passes(ladders[piece.ladder], piece) for piece in unit) for unit in units]
        # Each shard decodes its block and makes the clean pass, so split only as far as the workers need.
        parts = min(
            len(units), max(math.ceil(3 * workers / len(work)), math.ceil(sum(costs) * weight / _MOST_PASSES))
        )
        bins: list[tuple[float, list[Piece]]] = [(0.0, []) for _ in range(parts)]
        for cost, unit in sorted(zip(costs, units, strict=True), key=lambda pair: -pair[0]):
            lightest = min(range(parts), key=lambda index: bins[index][0])
            bins[lightest] = (bins[lightest][0] + cost, bins[lightest][1] + unit)
        drafts += [(cost, key, place, pieces) for cost, pieces in bins]
    shards = []
    for number, (cost, key, place, pieces) in enumerate(sorted(drafts, key=lambda draft: -draft[0])):
        (read, named), start = sources[key], starts[key][place]
        block, about = (
            named.blocks[place],
            dict.fromkeys(ladders[piece.ladder].first.assessor for piece in pieces),
        )
        shards.append(
            BlockShard(
                number,
                f"samples {start + 1:,} to {start + block.size:,} under {', '.join(about)}",
                block.key,
                start,
                read.dataset.index.slice(start, block.size),
                read.dataset.reader,
                tuple(sorted(pieces, key=lambda piece: piece.ladder)),
                cost,
                None if read is named else named.dataset.index["_digest"].slice(start, block.size),
            )
        )
    return shards
