import random
from types import SimpleNamespace

import polars as pl
import pytest

from rsweep.execute.blocks import Source, sizes


def blocks(count, block_size=None):
    index = pl.DataFrame({"sample_id": range(count), "_digest": "d", "label": 0})
    return Source.cut(SimpleNamespace(index=index), sizes((3, 32, 32), "cpu", None, block_size)).blocks


@pytest.mark.parametrize(
    ("count", "block_size", "expected"),
    [
        (63, None, [63]),
        (101, None, [51, 50]),
        (128, None, [128]),
        (300, None, [128, 128, 44]),
        (100, 128, [100]),
    ],
)
def test_less_than_one_default_block_is_shared_by_two_workers(count, block_size, expected):
    assert [block.size for block in blocks(count, block_size)] == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_larger_limit_keeps_every_whole_block(seed):
    fewer, more = sorted(random.Random(seed).sample(range(128, 20_000), 2))
    before, after = blocks(fewer), blocks(more)
    assert sum(block.size for block in after) == more
    assert before[:-1] == after[: len(before) - 1]
