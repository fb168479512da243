"""How long the missing cells would take, from a short trial on this machine."""

import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from rsweep.execute import subjects
from rsweep.execute.driver import job_for
from rsweep.execute.ladders import Ladder
from rsweep.execute.plan import BlockShard, Piece, Plan
from rsweep.execute.setup import Setup
from rsweep.execute.work import Place

_SECONDS = 10.0


@dataclass(frozen=True)
class Estimate:
    worker_seconds: float
    at_least: bool  # a trial was cut short


class _OutOfTime(BaseException):
    """Ends a trial from inside the model, past any library's handlers."""


def estimate(setup: Setup, work: Sequence[Ladder], plan: Plan, place: Place) -> Estimate:
    """Time each ladder's missing rungs on one batch, and scale by the samples that still need them."""
    trials: dict[int, tuple[BlockShard, Piece]] = {}
    amounts: Counter[int] = Counter()
    for shard in plan.shards:
        for piece in (piece for piece in shard.pieces if piece.rungs):
            trials.setdefault(piece.ladder, (shard, replace(piece, check=False)))
            amounts[piece.ladder] += shard.rows.height * len(piece.rungs)
    total, cut_short, deadline = 0.0, False, 0.0

    def watch(*_: Any) -> None:
        if time.perf_counter() > deadline:
            raise _OutOfTime

    with tempfile.TemporaryDirectory(prefix="rsweep-") as scratch, ExitStack() as afterwards:
        afterwards.callback(subjects.unload)  # after a refusal too, or the next run would meet the hooks
        job = job_for(setup, work, scratch)
        models = [subject.load(place.device) for subject in setup.subjects.values()]
        networks: set[nn.Module] = {network for model in models for network in (model.fast, model.reference)}
        for network in networks:
            network.register_forward_pre_hook(watch)
        for number, (shard, piece) in trials.items():
            count = min(shard.rows.height, work[number].batch if setup.sizes.smallest_block > 16 else 2)
            digests = None if shard.clean_digests is None else shard.clean_digests.head(count)
            start = time.perf_counter()
            deadline = start + max(2.0, _SECONDS / len(trials))
            try:
                job.run(
                    replace(shard, rows=shard.rows.head(count), pieces=(piece,), clean_digests=digests), place
                )
            except _OutOfTime:
                cut_short = True
            total += (time.perf_counter() - start) * amounts[number] / (count * len(piece.rungs))
    return Estimate(total, cut_short)
