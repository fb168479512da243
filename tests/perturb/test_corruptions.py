"""The kernels against the library, and their parts against OpenCV, scipy and Pillow."""

import io
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats

from rsweep.catalog.images import CORRUPTIONS
from rsweep.errors import SpecError
from rsweep.perturb.corruptions import colour, edges, frost, glass, jpeg, library
from rsweep.perturb.corruptions.blur import streak
from rsweep.perturb.corruptions.draws import Draws
from rsweep.perturb.corruptions.filters import gaussian
from tests.perturb.photos import as_arrays, scenes, transform

cv2 = pytest.importorskip("cv2", exc_type=ImportError)
reference = pytest.importorskip("imagecorruptions")

DETERMINISTIC = [row.name.partition(".")[2] for row in CORRUPTIONS if not row.random]
RANDOM = [row.name.partition(".")[2] for row in CORRUPTIONS if row.random]
SEVERITIES = (1, 2, 3, 4, 5)


def kernel(name):
    return transform(f"imagecorruptions.{name}")


def both(name, images, severity):
    seeds = range(1000 * severity, 1000 * severity + len(images))
    return kernel(name)(images, float(severity), seeds), library.corrupt(images, severity, seeds, name=name)


def test_the_catalog_has_the_librarys_names_in_its_order():
    assert [row.name.partition(".")[2] for row in CORRUPTIONS] == reference.get_corruption_names("all")


@pytest.mark.parametrize("name", DETERMINISTIC)
@pytest.mark.parametrize(
    ("count", "channels", "size"), [(12, 3, (32, 32)), (1, 3, (224, 224)), (6, 3, (45, 70)), (4, 1, (50, 33))]
)
def test_deterministic_kernels_are_within_a_quarter_grey_level_of_the_library(name, count, channels, size):
    images = scenes(count, *size)[:, :channels]
    for severity in SEVERITIES:
        ours, theirs = both(name, images, severity)
        assert (ours - theirs).abs().mean() * 255 < 0.25


def error_statistics(corrupted, images):
    """For each image, in grey levels: the error's mean in each channel, its size, and its grain."""
    error = (corrupted - images) * 255
    sizes = [error.abs(), error.diff(dim=2).abs(), error.diff(dim=3).abs(), error.diff(dim=1).abs()]
    return torch.cat([error.mean((2, 3)), *(size.mean((1, 2, 3))[:, None] for size in sizes)], dim=1).numpy()


@pytest.mark.parametrize("name", RANDOM)
@pytest.mark.parametrize(("count", "side"), [(60, 32), (8, 224)])
def test_random_kernels_have_the_librarys_error_statistics(name, count, side):
    images = scenes(count, side, side)
    for severity in SEVERITIES:
        ours, theirs = (error_statistics(result, images) for result in both(name, images, severity))
        # At 1% over all 770 comparisons of one size; 0.05 grey levels is for those with next to no noise.
        allowed = stats.t.isf(0.005 / 770, count - 1) * stats.sem(ours - theirs) + 0.05
        assert (abs((ours - theirs).mean(axis=0)) <= allowed).all(), severity


@pytest.mark.parametrize("name", ["snow", "spatter", "elastic_transform", "fog", "frost", "glass_blur"])
@pytest.mark.parametrize("size", [(32, 32), (75, 110)], ids=str)
def test_given_the_same_random_numbers_a_kernel_gives_the_librarys_image(name, size, monkeypatch):
    image = scenes(1, *size)
    draws = Draws.of([5], image)
    for severity in SEVERITIES:
        with monkeypatch.context() as patch:
            replay(name, severity, draws, size, patch)
            theirs = library.corrupt(image, severity, [0], name=name)
        assert (kernel(name)(image, severity, [5]) - theirs).abs().mean() * 255 < 0.1, severity


def replay(name, severity, draws, shape, patch):
    """Make numpy hand the library the numbers that the kernel draws."""
    if name == "elastic_transform":
        fields = iter(draws.signed((2, *shape))[0].numpy())
        patch.setattr(np.random, "uniform", lambda low, high, size: high * next(fields))
    elif name == "frost":
        numbers = iter(draws.numbers[0])
        patch.setattr(np.random, "randint", lambda *bounds: int(next(numbers) * bounds[-1]))
    elif name == "glass_blur":
        reach, picks = (1, 2, 2, 3, 4)[severity - 1], []
        for stream in range(3):
            bits = draws.integers(shape, 30, stream)[0].numpy()[-reach:reach:-1, -reach:reach:-1].ravel()
            picks += list(
                np.stack([(bits >> 15) + 2**14, bits & 0x7FFF], axis=1) * 2 * reach // 2**15 - reach
            )
        moves, shuffle = iter(picks), reference.corruptions._shuffle_pixels_njit_glass_blur
        patch.setattr(reference.corruptions, shuffle.__name__, shuffle.py_func)
        patch.setattr(np.random, "randint", lambda low, high, size: next(moves))
    elif name == "fog":
        side = 1 << (max(shape) - 1).bit_length()
        values = iter(draws.signed((side * side,))[0, 1:].tolist())
        take = lambda size: np.fromiter(values, float, np.prod(size)).reshape(size)  # noqa: E731
        patch.setattr(np.random, "uniform", lambda low, high, size: high * take(size))
    else:
        zoom = (3, 2, 4, 4.5, 2.5)[severity - 1] if name == "snow" else 1
        kept = np.ceil(np.divide(shape, zoom)).astype(int)
        margins = [(spare // 2, spare - spare // 2) for spare in shape - kept]
        field = np.pad(draws.normal(kept.tolist(), 1)[0].double().numpy(), margins)
        patch.setattr(np.random, "normal", lambda size, loc, scale: loc + scale * field)
        patch.setattr(np.random, "uniform", lambda low, high: draws.between(low, high)[0])


@pytest.mark.parametrize("size", [(32, 32), (80, 90)], ids=str)
def test_a_streak_is_the_librarys_at_the_same_angle(size):
    images, angles = scenes(5, *size) * 255, np.array([-130, -45, -3, 17.5, 44])
    for image, angle, ours in zip(images, angles, streak(images, 20, 15, angles), strict=True):
        theirs = reference.corruptions._motion_blur(image.permute(1, 2, 0).numpy(), 20, 15, angle)
        np.testing.assert_allclose(ours.permute(1, 2, 0), theirs, atol=0.01)


def test_pointer_doubling_equals_copying_pixels_one_by_one():
    rng, offsets = np.random.default_rng(0), np.zeros((40, 50), int)
    offsets[5:-3, 5:-3] = rng.integers(-4, 4, (32, 42)) * 50 + rng.integers(-4, 4, (32, 42))
    pixels = np.arange(offsets.size)
    for place in reversed(range(offsets.size)):
        pixels[place] = pixels[place + offsets.flat[place]]
    assert glass.shuffle_sources(torch.from_numpy(offsets).view(1, -1), True)[0].tolist() == pixels.tolist()


def test_edges_distances_and_equalisation_are_opencvs():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(0.65, 0.3, (90, 120)), 4)
    depth = (field * (field > 0.68) * 255).astype(np.uint8)
    rims = edges.canny(torch.from_numpy(depth).float()[None, None], 50, 150)
    np.testing.assert_array_equal(rims[0, 0] * 255, cv2.Canny(depth, 50, 150))
    expected = np.minimum(cv2.distanceTransform(255 - 255 * rims[0, 0].numpy(), cv2.DIST_L2, 5), 20)
    np.testing.assert_allclose(edges.distance(rims, 20)[0, 0], expected, atol=0.01)
    for levels in (expected.astype(np.uint8), np.full((4, 4), 20, np.uint8)):
        ours = edges.equalised(torch.from_numpy(levels).float()[None, None], 21)
        np.testing.assert_array_equal(ours[0, 0], cv2.equalizeHist(levels))


@pytest.mark.parametrize(
    ("ours", "scipys"), [("edge", "nearest"), ("symmetric", "reflect"), ("reflect", "mirror")]
)
@pytest.mark.parametrize("size", [(3, 7), (70, 101)], ids=str)
def test_the_gaussian_filter_is_scipys(ours, scipys, size):
    images = scenes(2, *size)
    expected = ndimage.gaussian_filter(images.numpy(), (0, 0, 1.3, 5), mode=scipys)
    np.testing.assert_allclose(gaussian(images, (1.3, 5), ours), expected, atol=1e-5)


@pytest.mark.parametrize("quality", [1, 10, 50, 75, 95])
@pytest.mark.parametrize("size", [(224, 224), (45, 70), (38, 41)], ids=str)
def test_batched_jpeg_is_within_a_grey_level_of_libjpeg(quality, size):
    images = scenes(2, *size)
    ours = jpeg.round_trip((images * 255).round(), quality).clamp(0, 255).permute(0, 2, 3, 1).numpy()
    for array, result in zip(as_arrays(images), ours, strict=True):
        file = io.BytesIO()
        Image.fromarray(array).save(file, "JPEG", quality=quality)
        assert abs(result - np.asarray(Image.open(file))).mean() < 1


def test_draws_are_normal_and_unrelated_between_neighbouring_seeds_streams_and_pixels():
    draws = Draws.of([0, 1, 2, 2**32, 2**62], torch.empty(5))
    fields = np.concatenate([draws.normal((40_000,), 1, stream).numpy() for stream in range(2)])
    assert stats.kstest(fields.ravel(), "norm").pvalue > 0.01
    for values in (fields, fields**2):
        correlations = np.corrcoef(np.concatenate([values, np.roll(values, 1, axis=1)]))
        assert abs(correlations - np.eye(20)).max() < 4.5 / 200


def test_one_position_is_uniform_over_consecutive_seeds():
    draws = Draws.of(range(20_000), torch.empty(20_000))
    assert stats.kstest(draws.signed((2,))[:, 0].numpy(), "uniform", (-1, 2)).pvalue > 0.01
    assert stats.kstest(draws.between(3, 5), "uniform", (3, 2)).pvalue > 0.01


def test_shot_noise_is_poisson():
    counts = (kernel("shot_noise")(torch.full((1, 3, 200, 200), 0.4), 3, [0]) * 12).round().long()
    expected = [*stats.poisson.pmf(range(12), 4.8), stats.poisson.sf(11, 4.8)]
    np.testing.assert_allclose(counts.flatten().bincount() / counts.numel(), expected, atol=0.004)


@pytest.mark.parametrize("name", ["gaussian_noise", "impulse_noise"])
def test_noise_on_a_grey_image_is_as_strong_as_on_one_channel_of_a_colour_image(name):
    expected = both(name, torch.full((1, 3, 100, 100), 0.4), 3)[1].std().item()
    for result in both(name, torch.full((1, 1, 100, 100), 0.4), 3):
        assert result.std().item() == pytest.approx(expected, rel=0.05)


def test_saturating_a_grey_image_warns_that_it_tests_nothing(caplog):
    colour._warn_of_no_colour.cache_clear()
    kernel("saturate")(scenes(1, 8, 8)[:, :1], 5, [0])
    assert "says nothing" in caplog.text


def test_spatter_without_a_drop_leaves_the_image_and_never_blackens_it():
    images = scenes(1, 32, 32).repeat(400, 1, 1, 1)
    for result in both("spatter", images, 1):
        assert (result >= images - 1.5 / 255).all()
        assert (result == images).flatten(1).all(dim=1).any()


@pytest.mark.parametrize("name", RANDOM)
def test_the_library_is_seeded_by_sample_and_leaves_numpy_as_it_was(name):
    images = scenes(1, 32, 32).repeat(3, 1, 1, 1)
    np.random.seed(3)
    result = library.corrupt(images, 4.0, [2**63 - 1, 7, 2**63 - 1], name=name)
    assert np.random.random() == np.random.RandomState(3).random()
    assert torch.equal(result[0], result[2]) and not torch.equal(result[0], result[1])


def test_the_library_refuses_small_images_and_names_the_way_out():
    with pytest.raises(SpecError, match=r"28 × 28.*default backend"):
        library.corrupt(torch.zeros(1, 1, 28, 28), 1, [0], name="fog")


def test_without_gui_libraries_the_error_has_the_command_that_fixes_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(SpecError, match=r"pip install .*opencv-python-headless"):
        library.require()


def test_a_missing_frost_texture_names_the_package():
    with pytest.raises(SpecError, match="imagecorruptions-imaug"):
        frost._photograph("absent.png")


@pytest.mark.parametrize("level", [2.5, 6, -1])
def test_a_severity_that_does_not_exist_is_refused(level):
    with pytest.raises(SpecError, match="severity"):
        kernel("fog")(torch.zeros(1, 3, 8, 8), level, [0])
