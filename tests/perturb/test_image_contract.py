"""What every row of `imagecorruptions.*` and `image.*` promises."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from rsweep.catalog.images import ALGORITHMS
from tests.perturb.photos import scenes, transform

every_row = pytest.mark.parametrize("row", ALGORITHMS, ids=lambda row: row.name)
SEEDS = [0, 1, 2**63 - 1, 2**32, 2**32 + 1]


def ends(row):
    return row.levels.default[0], row.levels.default[-1]


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@every_row
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 1, 1), (3, 2, 37), (3, 41, 5), (1, 131, 150)], ids=str)
def test_any_shape_comes_back_in_range_and_the_input_is_untouched(row, shape):
    if row.name == "image.drop_channel":
        shape = (3, *shape[1:])
    images = torch.cat([noise(1, *shape), torch.zeros(1, *shape), torch.ones(1, *shape)])
    before = images.clone()
    for level in ends(row):
        result = transform(row.name)(images, level, SEEDS[:3])
        assert (result.shape, result.dtype) == (images.shape, torch.float32)
        assert result.min() >= 0 and result.max() <= 1
        assert torch.equal(images, before)


@every_row
@pytest.mark.parametrize("size", [(33, 37), (131, 150)], ids=str)
def test_a_sample_does_not_depend_on_its_batch_or_the_global_generators(row, size):
    images, function = scenes(len(SEEDS), *size), transform(row.name)
    for level in ends(row):
        together = function(images, level, SEEDS)
        torch.manual_seed(1)
        np.random.seed(1)
        state = torch.get_rng_state()
        assert torch.equal(function(images.flip(0), level, SEEDS[::-1]).flip(0), together)
        assert torch.equal(function(images[2:3], level, SEEDS[2:3]), together[2:3])
        assert torch.equal(torch.get_rng_state(), state)


@every_row
def test_the_memory_layout_does_not_matter(row):
    images, function, level = scenes(2, 33, 40), transform(row.name), row.levels.default[-1]
    other = images.contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(function(other, level, [1, 2]), function(images, level, [1, 2]))


@every_row
def test_every_default_level_changes_the_image(row):
    images = scenes(4, 48, 48)
    for level in row.levels.default:
        assert (transform(row.name)(images, level, range(4)) - images).abs().max() > 1 / 255


@every_row
def test_the_neutral_level_is_exactly_the_input(row):
    images = noise(2, 3, 9, 12)
    neutral = "none" if row.levels.choices else float(row.levels.neutral)
    assert torch.equal(transform(row.name)(images, neutral, [1, 2]), images)


@every_row
def test_the_catalog_knows_whether_the_seed_matters(row):
    images = scenes(1, 40, 40).repeat(8, 1, 1, 1)
    settings = {"mode": "within"} if row.name == "image.scale" else {}
    result = transform(row.name)(images, row.levels.default[-1], range(8), **settings)
    assert bool((result != result[0]).any()) == row.random


@every_row
def test_nothing_is_read_back_from_the_device(row):
    """A tensor on the meta device has no values, so a copy to the host or a branch on a value raises."""
    images = torch.empty(2, 3, 130, 140, device="meta")
    for level in ends(row):
        result = transform(row.name)(images, level, [1, 2])
        assert (result.device.type, result.shape) == ("meta", images.shape)


def test_the_kernels_need_neither_opencv_nor_numba():
    script = """
import sys, torch
from rsweep.catalog.images import ALGORITHMS
for row in ALGORITHMS:
    module, _, name = row.target.partition(":")
    getattr(__import__(module, fromlist=[name]), name)(torch.rand(1, 3, 32, 32), row.levels.default[0], [0])
assert not {"cv2", "numba", "skimage", "imagecorruptions"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
