"""Scheduling, resuming and extending never change a cell."""

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import rsweep
from rsweep.execute import blocks
from rsweep.store import keys
from tests.attacking import convolutional, effort, outcomes, sweep

RANDOM_PGD = {"algorithm": "torchattacks.PGD", "constructor": {"steps": 4}}
ASSESSORS = {
    "pgd": RANDOM_PGD | {"eps": [0.005, 0.01, 0.02]},
    "noise": {"algorithm": "imagecorruptions.gaussian_noise", "severity": [1, 3]},
}
BLOCKS = 3


@pytest.fixture(scope="module")
def case():
    return convolutional(300)


@pytest.fixture(scope="module")
def fresh(case, tmp_path_factory):
    return outcomes(sweep(tmp_path_factory.mktemp("fresh"), case, ASSESSORS))


def test_inline_equals_ray_with_two_workers(tmp_path, case, fresh):
    run = sweep(tmp_path, case, ASSESSORS, executor="ray", workers=2)
    assert effort(run).workers == 2
    assert_frame_equal(outcomes(run), fresh, check_exact=True)


@pytest.mark.parametrize(
    ("before", "conditions"),
    [
        (ASSESSORS, 0),
        ({"other name": ASSESSORS["pgd"], "noise": ASSESSORS["noise"]}, 0),
        ({"pgd": ASSESSORS["pgd"]}, 2),
        (ASSESSORS | {"pgd": RANDOM_PGD | {"eps": [0.005, 0.01]}}, 1),
        (
            ASSESSORS | {"pgd": RANDOM_PGD | {"eps": [0.005, 0.02]}},
            2,
        ),  # the inserted level, and the one above
        (ASSESSORS | {"noise": ASSESSORS["noise"] | {"severity": [3, 5]}}, 1),
    ],
)
def test_extended_equals_fresh_and_computes_only_what_is_new(tmp_path, case, fresh, before, conditions):
    sweep(tmp_path, case, before)
    run = sweep(tmp_path, case, ASSESSORS)
    assert effort(run).cells_computed == conditions * BLOCKS
    assert_frame_equal(outcomes(run), fresh, check_exact=True)


def test_a_larger_limit_keeps_the_whole_blocks_of_a_smaller_one(tmp_path, case, fresh):
    sweep(tmp_path, case, ASSESSORS, data={"source": case[1:], "limit": 260})
    run = sweep(tmp_path, case, ASSESSORS)
    assert (effort(run).cells_computed, effort(run).cells_reused) == (6, 12)
    assert_frame_equal(outcomes(run), fresh, check_exact=True)


def test_a_changed_label_or_pixel_recomputes_its_block_alone(tmp_path, case):
    model, images, labels = case
    sweep(tmp_path, case, ASSESSORS)
    images, labels = images.clone(), labels.clone()
    images[5, 0, 0, 0] /= 2
    assert effort(sweep(tmp_path, (model, images, labels), ASSESSORS)).cells_computed == 6
    labels[5] = (labels[5] + 1) % 5
    assert effort(sweep(tmp_path, (model, images, labels), ASSESSORS)).cells_computed == 6


@pytest.mark.parametrize(
    "harm", [lambda b: b[: len(b) // 2], lambda b: b[:2000] + bytes([b[2000] ^ 1]) + b[2001:], lambda b: b""]
)
def test_a_damaged_partition_is_never_counted_and_is_recomputed(tmp_path, case, fresh, harm):
    stored = sweep(tmp_path, case, ASSESSORS)._stored
    file = tmp_path / stored.cell_names(stored.manifest.conditions[2])[1]
    file.write_bytes(harm(file.read_bytes()))
    opened = rsweep.open(tmp_path)
    assert opened.exit_code == 1 and 0.01 not in opened.results["level"]
    run = sweep(tmp_path, case, ASSESSORS)
    assert effort(run).cells_computed == 1
    assert_frame_equal(outcomes(run), fresh, check_exact=True)


def test_a_cell_under_another_s_name_is_not_counted(tmp_path, case):
    stored = sweep(tmp_path, case, ASSESSORS)._stored
    clean, attacked = (tmp_path / stored.cell_names(stored.manifest.conditions[i])[0] for i in (0, 3))
    attacked.write_bytes(clean.read_bytes())
    assert rsweep.open(tmp_path).exit_code == 1


def test_plain_polars_can_scan_the_partitions(tmp_path, case):
    sweep(tmp_path, case, ASSESSORS)
    scanned = pl.scan_ipc(tmp_path / "outcomes", hive_partitioning=True).collect()
    assert scanned.group_by("condition_key").len()["len"].to_list() == [300] * 6


def test_keys_are_pinned(tmp_path):
    """If this fails, stored runs would be computed again: raise the format or the revision on purpose."""
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, 2))
    images = torch.arange(48, dtype=torch.uint8).reshape(4, 3, 2, 2)
    manifest = sweep(tmp_path, (model, images, torch.tensor([0, 1, 0, 1])), ASSESSORS)._stored.manifest
    assert [block.key for sample_set in manifest.sample_sets.values() for block in sample_set.blocks] == [
        "bec9cb84ff88a796935e1"
    ]
    assert [condition.key for condition in manifest.conditions] == [
        "c95df80ad4e4affa291ba",
        "c7ba6122acf1fe454a6b4",
        "ce9b61d74c87437956ca1",
        "cc02c2361ca1549e81388",
        "cbc2fed1bf9316208ee53",
        "c3cb18c6958c66a1f417a",
    ]
    assert keys.seed(0, "sample", 0) == 8682520423603238856


@pytest.mark.parametrize("shape", [None, (1, 28, 28), (3, 224, 224), (3, 2000, 3000)])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_batch_fits_its_block(shape, device):
    sizes = blocks.sizes(shape, device, None, None)
    assert 1 <= sizes.batch <= sizes.smallest_block <= sizes.largest_block
