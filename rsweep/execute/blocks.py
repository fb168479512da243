"""Cutting samples into blocks, and blocks into batches."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from rsweep.data import Dataset
from rsweep.store import keys
from rsweep.store.manifest import Block, SampleSet

_SMALL_IMAGE = 3 * 64 * 64


@dataclass(frozen=True)
class Sizes:
    batch: int
    smallest_block: int
    largest_block: int


def sizes(shape: tuple[int, ...] | None, device: str, batch: int | None, block: int | None) -> Sizes:
    """They follow the input and the kind of device, never the workers, because they are part of the keys."""
    values = math.prod(shape) if shape else 0
    if not values:
        usual = Sizes(32, 64, 4096)
    elif values <= _SMALL_IMAGE:
        usual = Sizes(64, 128, 4096) if device == "cpu" else Sizes(1024, 1024, 8192)
    else:
        largest = max(16, min(1024, _floor_power(40_000_000 // values)))  # 160 MB as floats
        usual = (
            Sizes(max(1, largest // 32), 16, largest)
            if device == "cpu"
            else Sizes(largest // 2, largest // 2, largest)
        )
    batch = batch or usual.batch
    return Sizes(batch, block or max(usual.smallest_block, batch), block or max(usual.largest_block, batch))


@dataclass(frozen=True)
class Source:
    """Samples that workers read, and their blocks."""

    dataset: Dataset
    blocks: tuple[Block, ...]

    @classmethod
    def cut(cls, dataset: Dataset, sizes: Sizes) -> "Source":
        """Blocks grow with their position. So few samples still fill every worker, many make few files, and a
        larger limit keeps every whole block of a smaller one."""
        parts = (pl.col(name).cast(pl.String).fill_null("") for name in ("sample_id", "_digest", "label"))
        lines = dataset.index.select(pl.concat_str(parts, separator="\x1f")).to_series()
        blocks: list[Block] = []
        start, smallest = 0, sizes.smallest_block
        if smallest / 2 <= len(lines) < smallest < sizes.largest_block:
            smallest = math.ceil(len(lines) / 2)  # no block would be whole, so two workers may as well share
        while start < len(lines):
            size = min(max(_floor_power(start // 4), smallest), sizes.largest_block)
            part = lines.slice(start, size)
            content = hashlib.sha256("\x1e".join(part.to_list()).encode()).hexdigest()
            blocks.append(Block(key=keys.key("b", content), size=len(part)))
            start += size
        return cls(dataset, tuple(blocks))

    @cached_property
    def samples(self) -> pl.DataFrame:
        """What the run keeps of the index."""
        return self.dataset.index.select(pl.exclude("^_.*$"), "_digest")

    @cached_property
    def key(self) -> str:
        """It covers the slice columns too, which no cell depends on."""
        table = hashlib.sha256(self.samples.write_ndjson().encode()).hexdigest()
        return keys.key("s", [block.key for block in self.blocks], table)

    @property
    def record(self) -> SampleSet:
        return SampleSet(blocks=self.blocks)


def _floor_power(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)
