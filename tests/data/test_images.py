import errno
import pickle

import numpy as np
import pytest
from PIL import Image

from rsweep import storage
from rsweep.data import Framing, pixels
from rsweep.errors import DataError
from tests.data.making import column, index, load, noise, pictures, png


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_framing_gives_the_pixels_of_torchvision(tmp_path, interpolation):
    from torchvision import transforms

    rng, mode = np.random.default_rng(0), transforms.InterpolationMode(interpolation)
    images = [Image.fromarray(noise(*rng.integers(9, 90, 2), 3, seed=n)) for n in range(20)]
    for n, image in enumerate(images):
        image.save(tmp_path / f"{n:02}.png")
    dataset = index(tmp_path)
    for size, resize in [((24, 24), 29), ((24, 24), None), ((20, 30), (25, 33)), ((24, 31), 21)]:
        plain = transforms.Compose([transforms.Resize(resize or 24, mode), transforms.CenterCrop(size)])
        ours = load(dataset, size=size, resize=resize, interpolation=interpolation).inputs
        assert np.array_equal(ours.transpose(0, 2, 3, 1), [np.asarray(plain(image)) for image in images])


def test_framing_gives_the_pixels_of_timm_on_real_photos(shared):
    from timm.data import create_transform

    dataset = index(shared / "imagenet200", limit=12)
    plain = create_transform(224, interpolation="bicubic", crop_pct=0.95, normalize=False)
    files = [
        Image.open(shared / "imagenet200" / name).convert("RGB") for name in column(dataset, "sample_id")
    ]
    ours = load(dataset, size=(224, 224), resize=235, interpolation="bicubic").inputs
    assert np.array_equal(ours, [plain(image).numpy() for image in files])


def test_an_image_of_the_final_size_is_not_resized_again(tmp_path):
    Image.fromarray(noise(16, 16, 3)).save(tmp_path / "a.png")
    assert np.array_equal(
        load(index(tmp_path), size=(16, 16), resize=20).inputs[0].transpose(1, 2, 0), noise(16, 16, 3)
    )


def test_an_array_is_framed_like_the_same_image_in_a_file(tmp_path):
    Image.fromarray(noise(20, 30, 3)).save(tmp_path / "a.png")
    for channels in (1, 3):
        framing = {"size": (8, 8), "resize": 10, "channels": channels}
        assert np.array_equal(
            load(index(noise(20, 30, 3)[None]), **framing).inputs, load(index(tmp_path), **framing).inputs
        )


def test_every_colour_mode_reads_as_what_it_shows(tmp_path):
    grey = Image.new("RGB", (4, 4), (102, 102, 102))
    for name in ["L.PNG", "P.gif", "RGBA.png", "LA.png", "CMYK.TIFF", "RGB.JPG"]:
        grey.convert(name.partition(".")[0]).save(tmp_path / name)
    Image.fromarray(np.full((4, 4), 102 * 257, np.uint16)).save(tmp_path / "deep.png")
    Image.fromarray(np.full((4, 4), 0.4, np.float32)).save(tmp_path / "float.tif")
    for junk in [".DS_Store", "._L.PNG", "Thumbs.db", "README.md"]:
        (tmp_path / junk).write_bytes(b"junk")
    loaded = load(index(tmp_path))
    assert loaded.inputs.shape == (8, 3, 4, 4)
    assert (loaded.inputs == 102).all()


@pytest.mark.parametrize("ending", ["png", "tif", "jpg"])
@pytest.mark.parametrize("decoder", ["pillow", "pillow_draft", "opencv"])
def test_exif_rotation_is_applied(tmp_path, ending, decoder):
    upright, exif = np.zeros((32, 16), np.uint8), Image.Exif()
    upright[:16, :8], exif[0x0112] = 255, 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / f"a.{ending}", exif=exif)
    assert np.array_equal(load(index(tmp_path), decoder=decoder).inputs[0, 0] > 128, upright > 128)


def test_grey_beside_colour_has_three_channels_in_every_block(tmp_path):
    for n in range(5):
        Image.new("L", (6, 6), n).save(tmp_path / f"{n}.png")
    assert load(index(tmp_path)).inputs.shape[1] == 1
    dataset = index(pictures(tmp_path, "colour.png"))
    assert {dataset.reader.read(row, Framing()).inputs.shape[1] for row in dataset.index.iter_slices(1)} == {
        3
    }


def test_mixed_sizes_need_an_input_size_even_in_separate_blocks(tmp_path):
    (pictures(tmp_path, "a.png") / "b.png").write_bytes(png(1, (9, 7)))
    dataset = index(tmp_path)
    with pytest.raises(DataError, match=r"model\.input_size"):
        dataset.reader.read(dataset.index.tail(1), Framing())
    assert load(dataset, size=(5, 5)).inputs.shape == (2, 3, 5, 5)


def test_a_bad_file_does_not_take_its_block_along(tmp_path, monkeypatch):
    pictures(tmp_path, *(f"{n}.png" for n in range(6)))
    (tmp_path / "1.png").write_bytes(png(1)[:45])
    (tmp_path / "2.png").write_bytes(b"")
    (tmp_path / "3.png").write_bytes(png(3, (50, 50)))
    (tmp_path / "6.png").symlink_to(tmp_path / "gone")
    monkeypatch.setattr(pixels, "MAX_PIXELS", 1000)
    loaded = load(index(tmp_path))
    assert list(loaded.unreadable) == [1, 2, 3, 6]
    assert loaded.inputs[:, 0, 0, 0].tolist() == [0, 4, 5]


def test_a_fault_of_the_storage_is_not_an_outcome(tmp_path, monkeypatch):
    dataset = index(pictures(tmp_path / "data", "a.png"))
    (tmp_path / "data").rename(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError):
        load(dataset)

    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(storage, "read", fail)
    with pytest.raises(OSError, match="Input/output"):
        load(dataset)


def test_a_file_that_changed_since_indexing_is_never_scored_under_its_old_digest(tmp_path):
    dataset = index(pictures(tmp_path, "a.png"))
    (tmp_path / "a.png").write_bytes(png(9))
    with pytest.raises(DataError, match="changed"):
        load(dataset)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "stored",
    [
        lambda x: x,
        lambda x: x.transpose(0, 3, 1, 2),
        np.asfortranarray,
        lambda x: x.astype(np.int64),
        lambda x: x.astype(">f4"),
        lambda x: x / 255,
    ],
)
def test_arrays_read_alike_in_any_layout_and_type(tmp_path, save, stored):
    images = noise(7, 5, 6, 3)
    save(tmp_path / "a.npz", x_test=stored(images), y_test=np.arange(7)[:, None], site=list("aabbccd"))
    dataset = index(tmp_path / "a.npz")
    assert len(pickle.dumps(dataset.reader)) < 2000
    inputs = load(dataset).inputs
    assert np.allclose(inputs if inputs.dtype == np.uint8 else inputs * 255, images.transpose(0, 3, 1, 2))
    assert (column(dataset, "label"), column(dataset, "site")) == (list(range(7)), list("aabbccd"))


def test_a_hair_outside_the_range_is_clipped():
    inputs = load(index(np.float32([-3e-8, 1.0000002]).reshape(1, 1, 2))).inputs
    assert inputs.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("values", [[-2.1, 2.6], [0, 16], [-1, 1], [0, 4000]])
def test_any_other_range_must_be_declared(values):
    images = np.float32(values).reshape(1, 1, 2)
    with pytest.raises(DataError, match=r"model\.mean and model\.std.*data\.bounds"):
        index(images)
    assert load(index(images, bounds=values)).inputs.ravel().tolist() == pytest.approx([0, 1], abs=1e-6)
    with pytest.raises(DataError, match=r"outside data\.bounds"):
        index(images, bounds=(0, 0.5))


def test_nan_pixels_fail_their_own_sample_only():
    images = noise(3, 5, 5) / 255
    images[1, 2, 2] = np.nan
    loaded = load(index(images))
    assert (list(loaded.unreadable), len(loaded.inputs)) == ([1], 2)


def test_an_unclear_layout_is_asked_for():
    with pytest.raises(DataError, match=r"data\.layout"):
        index(noise(2, 3, 8, 3))
    assert load(index(noise(2, 3, 8, 3), layout="NHWC")).inputs.shape == (2, 3, 3, 8)


def test_pickled_and_damaged_arrays_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", images=noise(2, 5, 5), labels=np.array(["a", None]))
    with pytest.raises(DataError, match="pickled"):
        index(tmp_path / "a.npz")
    np.save(tmp_path / "b.npy", noise(9, 5, 5))
    for name in ("a.npz", "b.npy"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
        with pytest.raises(DataError, match=name):
            index(tmp_path / name)
