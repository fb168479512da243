"""`image.*` means what its units say."""

import math

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from scipy import ndimage

from rsweep.errors import SpecError
from tests.perturb.photos import as_arrays, as_batch, scenes, transform


def apply(name, images, level, **settings):
    return transform(f"image.{name}")(images, level, range(len(images)), **settings)


def spot(right, down, count=1):
    """A blob at this distance from the centre of a black image of 101 × 81."""
    y, x = torch.meshgrid(torch.arange(81.0) - 40, torch.arange(101.0) - 50, indexing="ij")
    return torch.exp(-((x - right) ** 2 + (y - down) ** 2) / 3).repeat(count, 1, 1, 1)


def places(images):
    return np.array([ndimage.center_of_mass(image[0].numpy())[::-1] for image in images]) - (50, 40)


def angles(images):
    right, down = places(images).T
    return np.degrees(np.arctan2(-down, right))


def test_light_follows_its_formulas():
    images = torch.tensor([0.2, 0.8]).view(1, 1, 1, 2)
    assert apply("luminosity", images, -0.3).flatten().tolist() == pytest.approx([0.14, 0.56])
    assert apply("luminosity", images, 0.5).flatten().tolist() == pytest.approx([0.3, 1])
    assert apply("gamma", images, 2).flatten().tolist() == pytest.approx([0.04, 0.64])
    assert apply("contrast", images, -0.5).flatten().tolist() == pytest.approx([0.35, 0.65])


def test_contrast_is_pillows():
    images = scenes(1, 40, 50)
    expected = as_batch(
        [np.asarray(ImageEnhance.Contrast(Image.fromarray(as_arrays(images)[0])).enhance(0.6))]
    )
    assert (apply("contrast", images, -0.4) - expected).abs().max() < 1.5 / 255


def test_blur_has_its_sigma():
    images = scenes(1, 40, 50)
    expected = ndimage.gaussian_filter(images.numpy(), (0, 0, 1.7, 1.7), mode="nearest")
    np.testing.assert_allclose(apply("gaussian_blur", images, 1.7), expected, atol=1e-5)


def test_noise_has_its_standard_deviation():
    noisy = apply("gaussian_noise", torch.full((1, 3, 200, 200), 0.5), 0.05)
    assert (noisy.mean().item(), noisy.std().item()) == pytest.approx((0.5, 0.05), abs=5e-4)


def test_resolution_is_pillows_shrinking_and_enlarging():
    images = scenes(1, 40, 60)
    small = Image.fromarray(as_arrays(images)[0]).resize((21, 14), Image.Resampling.BILINEAR)
    expected = as_batch([np.asarray(small.resize((60, 40), Image.Resampling.BILINEAR))])
    assert (apply("resolution", images, 0.35) - expected).abs().max() < 2 / 255


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_of_a_photo_is_the_file_that_pillow_writes(channels, tmp_path):
    images = scenes(1, 100, 130)[:, :channels]
    Image.fromarray(as_arrays(images).squeeze()).save(tmp_path / "saved.jpg", quality=60)
    expected = np.asarray(Image.open(tmp_path / "saved.jpg"))
    np.testing.assert_array_equal(as_arrays(apply("jpeg", images, 60.0)).squeeze(), expected)


@pytest.mark.parametrize(
    ("name", "level", "expected"),
    [
        ("rotation", 90, (-10, -20)),
        ("rotation", -90, (10, 20)),
        ("translation", 0.1, (30.1, -10)),
        ("scale", 1.5, (30, -15)),
        ("shear", 45, (30, -10)),
        ("crop", 0.75, (40, -20)),
        ("perspective", 30, np.array([20 * math.cos(math.pi / 6), -10]) * 101 / (101 + 20 * 0.5)),
    ],
)
def test_a_point_moves_where_geometry_says(name, level, expected):
    np.testing.assert_allclose(
        places(apply(name, spot(20, -10), level, mode="fixed"))[0], expected, atol=0.06
    )


def test_rotation_is_scipys():
    images = scenes(1, 41, 60)
    expected = ndimage.rotate(images.numpy(), 7, axes=(3, 2), reshape=False, order=1, mode="nearest")
    np.testing.assert_allclose(apply("rotation", images, 7, mode="fixed", fill="edge"), expected, atol=1e-4)


def test_by_default_every_image_is_tilted_by_the_full_angle_to_either_side():
    tilts = angles(apply("rotation", spot(30, 0, 100), 5))
    np.testing.assert_allclose(abs(tilts), 5, atol=0.02)
    assert 35 <= (tilts > 0).sum() <= 65


def test_within_draws_evenly_up_to_the_level():
    tilts = angles(apply("rotation", spot(30, 0, 300), 10, mode="within"))
    np.testing.assert_allclose(np.quantile(tilts, [0, 0.25, 0.5, 0.75, 1]), [-10, -5, 0, 5, 10], atol=1.5)


def test_worst_offers_a_grid_to_both_sides_and_the_clean_image():
    grid = torch.cat(list(apply("rotation", spot(30, 0), 10, mode="worst", steps=2)))
    np.testing.assert_allclose(angles(grid), [10, -10, 5, -5, 0], atol=0.02)


@pytest.mark.parametrize("name", ["rotation", "translation", "scale", "shear", "perspective", "crop"])
def test_the_grid_of_worst_holds_every_random_draw(name):
    images = scenes(1, 12, 16).repeat(30, 1, 1, 1)
    drawn = apply(name, images, 0.5)
    matches = [
        (candidate == drawn).flatten(1).all(dim=1) for candidate in apply(name, images, 0.5, mode="worst")
    ]
    assert torch.stack(matches).any(dim=0).all()


@pytest.mark.parametrize(("fill", "expected"), [(0.0, 0), (0.25, 0.25), ("edge", 0.8), ("reflect", 0.8)])
def test_fill_is_what_comes_into_view(fill, expected):
    moved = apply("translation", torch.full((1, 1, 8, 8), 0.8), 0.5, mode="fixed", fill=fill)
    assert moved[0, 0, 0].tolist() == pytest.approx([expected] * 4 + [0.8] * 4)


@pytest.mark.parametrize("name", ["occlusion", "masking"])
@pytest.mark.parametrize("level", [0.02, 0.25, 0.9, 1])
def test_the_stated_share_is_hidden(name, level):
    hidden = apply(name, torch.zeros(10, 1, 112, 160), level, fill=1).mean(dim=(1, 2, 3))
    np.testing.assert_allclose(hidden, level, atol=0.004)


def test_the_worst_occlusion_reaches_every_corner():
    patches = torch.cat(list(apply("occlusion", torch.zeros(1, 1, 9, 9), 1 / 9, mode="worst", fill=1)))
    assert torch.equal(patches.sum(dim=0), torch.ones(1, 9, 9))


def test_more_masking_hides_all_that_less_does():
    less, more = (apply("masking", torch.zeros(3, 1, 30, 30), level, tile=4) for level in (0.2, 0.4))
    assert (more >= less).all()


def test_flips_and_dropped_channels():
    images = scenes(1, 5, 7)
    np.testing.assert_array_equal(apply("flip", images, None), images.numpy()[..., ::-1])
    np.testing.assert_array_equal(apply("flip", images, "vertical"), images.numpy()[:, :, ::-1])
    assert torch.equal(apply("drop_channel", images, "green"), images * torch.tensor([1, 0, 1]).view(3, 1, 1))


@pytest.mark.parametrize(
    ("name", "level", "settings", "message"),
    [
        ("rotation", 5, {"mode": "wrost"}, 'Did you mean "worst"'),
        ("rotation", 0, {"mode": ["worst"]}, "mode"),
        ("shear", 5, {"mode": "worst", "steps": 0}, "steps"),
        ("scale", 0.5, {"fill": 255}, "fill"),
        ("occlusion", 0.1, {"fill": "edge"}, "fill"),
        ("masking", 0.1, {"tile": 2.5}, "tile"),
        ("jpeg", 50.5, {}, "whole number"),
        ("flip", "sideways", {}, "horizontal"),
        ("drop_channel", "red", {}, "grey"),
    ],
)
def test_bad_settings_are_refused_at_once(name, level, settings, message):
    with pytest.raises(SpecError, match=message):
        apply(name, torch.zeros(1, 1, 8, 8), level, **settings)
