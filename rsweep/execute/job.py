"""The one shard function, behind every executor."""

import ctypes
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from rsweep import usercode
from rsweep.catalog import Kind
from rsweep.data import ColumnProfile, Framing
from rsweep.execute import attack_cells, plain_cells, subjects
from rsweep.execute.bench import Bench, Decoded
from rsweep.execute.ladders import Ladder, Rung
from rsweep.execute.plan import BlockShard
from rsweep.execute.subjects import Subject
from rsweep.execute.work import Place, Receipt, Shard
from rsweep.perturb.inference import Variation
from rsweep.spec.types import OwnMetric, Resources
from rsweep.store.folder import Folder


@dataclass(frozen=True)
class SweepJob:
    key: str
    resources: Resources
    output: str
    inputs: tuple[str, ...]
    batch_size: int
    subjects: Mapping[str, Subject]
    ladders: tuple[Ladder, ...]
    seed: int
    clean_batch: int
    own_metrics: tuple[OwnMetric, ...]
    profile: Mapping[str, ColumnProfile]
    _variations: dict[tuple[str, str], Variation] = field(default_factory=dict)

    def run(self, shard: Shard, place: Place) -> Receipt:
        assert isinstance(shard, BlockShard)
        start = time.perf_counter()
        subjects.unload(keep={subject.key for subject in self.subjects.values()})
        with _tuned(place):
            benches = self._benches(shard, place.device)
            models = list({id(bench.model): bench.model for bench in benches.values()}.values())
            for model in models:
                model.forward_passes = model.backward_passes = 0
            self._compute(shard, benches)
        return Receipt(
            shard.number,
            time.perf_counter() - start,
            sum(bench.cells for bench in benches.values()),
            sum(bench.outcomes for bench in benches.values()),
            sum(model.forward_passes for model in models),
            sum(model.backward_passes for model in models),
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        )

    def _benches(self, shard: BlockShard, device: str) -> dict[str, Bench]:
        metrics = {
            m.name: usercode.load_object(m.source) if isinstance(m.source, str) else m.source
            for m in self.own_metrics
        }
        decoded: dict[Framing, Decoded] = {}
        benches = {}
        for name in dict.fromkeys(self.ladders[piece.ladder].first.model for piece in shard.pieces):
            subject = self.subjects[name]
            if (framing := subject.facts.framing) not in decoded:
                decoded[framing] = Decoded.read(shard, framing, device)
            model, folder = subject.load(device), Folder(self.output)
            benches[name] = Bench(
                shard, decoded[framing], model, subject.key, folder, self.clean_batch, self.seed, metrics
            )
        return benches

    def _compute(self, shard: BlockShard, benches: Mapping[str, Bench]) -> None:
        shared: dict[tuple[Any, ...], list[tuple[Bench, Ladder, Rung]]] = defaultdict(list)
        for piece in shard.pieces:
            ladder = self.ladders[piece.ladder]
            bench, kind = benches[ladder.first.model], ladder.first.kind
            if kind is not None and kind.is_attack:
                attack_cells.attacked(bench, ladder, piece)
                continue
            for rung in (ladder.rungs[position] for position in piece.rungs):
                if kind is Kind.TRANSFORM:
                    shared[rung.condition.key, id(bench.decoded)].append((bench, ladder, rung))
                elif kind is Kind.INFERENCE:
                    plain_cells.varied(bench, ladder, rung, self._variation(bench, rung))
                else:
                    plain_cells.as_read(bench, rung)
        for takers in shared.values():
            plain_cells.transformed(takers, self.profile)

    def _variation(self, bench: Bench, rung: Rung) -> Variation:
        """Kept between shards, because compiling or exporting can take minutes."""
        key = (bench.model_key, rung.condition.key)
        if key not in self._variations:
            spec = self.subjects[rung.condition.model].spec
            self._variations[key] = plain_cells.variation(bench.model, spec, rung.transforms[0])
        return self._variations[key]


@contextmanager
def _tuned(place: Place) -> Iterator[None]:
    """Torch's global settings for a shard, put back afterwards for the sake of an inline caller."""
    threads = torch.get_num_threads()
    torch.set_num_threads(place.threads)
    _keep_freed_memory()
    try:
        # Full float32 and fixed algorithms on a GPU, so that a repeated shard gives the same outcomes.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_num_threads(threads)


def _keep_freed_memory() -> None:
    """Left alone, glibc returns each large activation to the kernel and pays page faults to get it back."""
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        if not mallopt(-3, 256 << 20):  # M_MMAP_THRESHOLD, of which an older glibc takes at most 32 MiB
            mallopt(-3, 32 << 20)
        mallopt(-1, 512 << 20)  # M_TRIM_THRESHOLD
