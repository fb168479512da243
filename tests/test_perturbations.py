"""Transforms, stored shifts and inference changes, through whole sweeps."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from rsweep import sweep as pipeline
from rsweep.analysis.mce import ALEXNET
from rsweep.errors import DataError, SpecError
from rsweep.execute.work import Options
from rsweep.preview import write_sheets
from tests.models import tiny

OWN = """
import random, numpy as np, torch

def jitter(image, level):
    return image + level * (torch.randn_like(image) + np.random.rand() - random.random())

def blacken(image):
    return image.zero_()

def mirror(image):
    return image.numpy()[:, :, ::-1]

def picky(image):
    return image * torch.nan if image[0, 0, 0] > 0.5 else image

def as_bytes(image):
    return image * 255

def shrink(image):
    return image[:, :4]
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return f"{tmp_path / 'own.py'}:"


def assert_scores(run, assessor, images, **where):
    labels = torch.from_numpy(tiny.labels())
    loss = torch.nn.functional.cross_entropy(tiny.network()(images), labels, reduction="none")
    assert tiny.outcomes(run, assessor, **where)["loss"].to_list() == pytest.approx(loss.tolist(), abs=1e-4)


def test_a_samples_draw_depends_on_no_batch_block_limit_or_other_model(tmp_path, own):
    assessors = {
        "noise": {"algorithm": "image.gaussian_noise", "level": 0.2, "repeats": 2},
        "snow": {"algorithm": "imagecorruptions.snow", "severity": 1},
        "own": {"algorithm": own + "jitter", "level": 0.2},
        "library": {"algorithm": "torchvision.RandomRotation", "constructor": {"degrees": 40}},
    }
    alone = tiny.sweep(tmp_path, None, assessors)
    models = {"other": {"source": tiny.network(1)}, "same": {"source": tiny.network()}}
    data = {"source": tiny.data(tmp_path), "batch_size": 2, "block_size": 7, "limit": 15}
    beside = tiny.sweep(tmp_path, None, assessors, "beside", models=models, data=data)
    reseeded = tiny.sweep(tmp_path, None, assessors, seed=1, out="reseeded")
    for name in assessors:
        one, other = tiny.outcomes(alone, name), tiny.outcomes(beside, name, model="same")
        both = one.join(other, on=[key for key in ("sample_id", "repeat") if key in one.columns])
        assert len(both) == len(other) and (both["loss"] - both["loss_right"]).abs().max() < 1e-4
        assert (one["loss"] - tiny.outcomes(reseeded, name)["loss"]).abs().max() > 0.01


def test_repeats_are_other_draws_of_the_same_samples(tmp_path):
    run = tiny.sweep(tmp_path, None, {"n": {"algorithm": "image.gaussian_noise", "level": 0.2, "repeats": 3}})
    drawn = tiny.outcomes(run, "n")
    assert drawn["loss"].n_unique() == 3 * tiny.COUNT and tiny.row(run, "n")["n"] == tiny.COUNT
    assert tiny.row(run, "n")["value"] == pytest.approx(drawn["correct"].mean())


def test_a_chain_applies_its_steps_in_order_each_at_its_own_level(tmp_path):
    chain = {**tiny.DARK, "level": [-0.5, -0.2], "then": {"algorithm": "image.gamma", "level": [3, 2]}}
    run = tiny.sweep(tmp_path, None, {"chain": chain})
    assert_scores(run, "chain", (tiny.pixels() * 0.8) ** 2, level=-0.2)
    assert_scores(run, "chain", (tiny.pixels() * 0.5) ** 3, level=-0.5)


@pytest.mark.parametrize("labelled", [True, False])
def test_the_worst_of_a_grid_flips_where_any_of_its_points_does(tmp_path, labelled):
    def tilt(level, **settings):
        return {"algorithm": "image.rotation", "level": level, "constructor": settings}

    points = {f"at{angle}": tilt(angle, mode="fixed") for angle in (-12, -6, 6, 12)}
    data = tiny.data(tmp_path) if labelled else {"source": tiny.images()}
    run = tiny.sweep(tmp_path, None, {"worst": tilt(12, mode="worst", steps=2), **points}, data=data)
    flips = {name: tiny.outcomes(run, name)["prediction"].to_numpy() != tiny.labels() for name in points}
    anywhere = np.any(list(flips.values()), axis=0)
    assert anywhere.sum() > max(flipped.sum() for flipped in flips.values())
    assert ((tiny.outcomes(run, "worst")["prediction"].to_numpy() != tiny.labels()) == anywhere).all()
    assert labelled or tiny.row(run, "worst", "flip_rate")["value"] == pytest.approx(anywhere.mean())


def test_own_and_torchvision_transforms_reach_every_sample(tmp_path, own):
    assessors = {
        "black": {"algorithm": own + "blacken"},
        "mirror": {"algorithm": own + "mirror"},
        "picky": {"algorithm": own + "picky"},
        "flip": {"algorithm": "torchvision.RandomHorizontalFlip"},
        "grey": {"algorithm": "torchvision.Grayscale"},
        "jpeg": {"algorithm": "torchvision.JPEG", "level": 20, "constructor": {"quality": "level"}},
    }
    run, x = tiny.sweep(tmp_path, None, assessors), tiny.pixels()
    assert_scores(run, "black", x * 0)
    assert_scores(run, "mirror", x.flip(3))
    assert_scores(run, "flip", x.flip(3))
    assert tiny.row(run, "picky")["failures"] == (x[:, 0, 0, 0] > 0.5).sum()
    assert all(
        tiny.row(run, name)["drop"] > 0 == tiny.row(run, name)["failures"] for name in ("grey", "jpeg")
    )


@pytest.mark.skipif(not find_spec("albumentations"), reason="albumentations is not installed")
def test_an_albumentations_transform_reaches_every_sample(tmp_path):
    run = tiny.sweep(tmp_path, None, {"flip": {"algorithm": "albumentations.HorizontalFlip"}})
    assert_scores(run, "flip", tiny.pixels().flip(3))


@pytest.mark.parametrize(
    ("assessor", "message"),
    [
        ({"algorithm": "OWNas_bytes"}, "white is 1"),
        ({"algorithm": "OWNshrink"}, "shape"),
        ({"algorithm": "OWNjitter"}, "level"),
        ({"algorithm": "torchvision.RandomRotation"}, "degrees"),
        ({"algorithm": "torchvision.RandomRotation", "level": [5, 9], "constructor": {"degrees": 1}}, "uses"),
    ],
)
def test_a_transform_that_would_test_nothing_is_refused(tmp_path, own, assessor, message):
    with pytest.raises(SpecError, match=message):
        tiny.sweep(tmp_path, None, {"a": assessor | {"algorithm": assessor["algorithm"].replace("OWN", own)}})


def test_the_library_backend_agrees_and_has_cells_of_its_own(tmp_path):
    data, model = tiny.class_folders(tmp_path / "images", 32), torch.nn.Sequential()
    model.extend([torch.nn.AvgPool2d(4), tiny.network()])
    contrast = {"algorithm": "imagecorruptions.contrast", "severity": 1}
    ours = tiny.outcomes(tiny.sweep(tmp_path, model, {"c": contrast}, data=data), "c")
    theirs = tiny.sweep(tmp_path, model, {"c": contrast | {"backend": "library"}}, data=data)
    assert (
        tiny.computed(theirs) == 1 and (ours["loss"] - tiny.outcomes(theirs, "c")["loss"]).abs().max() < 0.02
    )


def test_stored_shifts_are_paired_follow_their_files_and_give_the_mce(tmp_path):
    stacked = np.concatenate([tiny.images() // severity for severity in range(1, 6)])
    np.save(tmp_path / "shift.npy", stacked)
    stored = {"algorithm": "stored", "level": [1, 2, 3, 4, 5], "data": str(tmp_path / "shift.npy")}
    run = tiny.sweep(tmp_path, None, dict.fromkeys(ALEXNET, stored))
    shifted = torch.from_numpy(stacked).permute(0, 3, 1, 2) / 255
    assert_scores(run, "fog", shifted[48:72], level=3)
    error = (tiny.network()(shifted).argmax(1).numpy() != np.tile(tiny.labels(), 5)).mean()
    mce = run.results.filter(metric="mce", slice="all")["value"].item()
    assert mce == pytest.approx(np.mean([error / theirs for theirs in ALEXNET.values()]))

    np.save(tmp_path / "shift.npy", stacked[::-1])
    assert_scores(tiny.sweep(tmp_path, None, {"fog": stored}), "fog", shifted.flip(0)[:24], level=1)


@pytest.mark.parametrize("copies", [1, 3])
def test_one_stored_copy_cannot_stand_for_a_whole_ladder(tmp_path, copies):
    np.savez(
        tmp_path / "mild.npz",
        images=np.tile(tiny.images() // 2, (copies, 1, 1, 1)),
        labels=np.tile(tiny.labels(), copies),
    )
    stored = {"algorithm": "stored", "data": str(tmp_path / "mild.npz")}
    with pytest.raises(DataError, match=r"mild.npz would stand for every level.*\{level\}"):
        tiny.sweep(tmp_path, None, {"fog": stored | {"level": [1, 5]}})
    assert tiny.row(tiny.sweep(tmp_path, None, {"fog": stored | {"level": 1}}), "fog")["n"] == 24 * copies


def test_an_own_metric_sees_the_perturbed_sample(tmp_path):
    light = {"name": "light", "source": lambda said, label, image: image.mean(), "direction": "higher"}
    data = {"source": tiny.data(tmp_path), "batch_size": 5}
    found = tiny.row(tiny.sweep(tmp_path, None, {"d": tiny.DARK}, metrics=[light], data=data), "d", "light")
    assert found["clean"] == pytest.approx(tiny.pixels().mean().item())
    assert found["retention"] == pytest.approx(0.7)


def changes(run, assessor):
    rows = run.results.filter(assessor=assessor, metric="max_output_change", slice="all")
    assert not rows["failures"].sum()
    return rows["value"].to_list()


def test_inference_changes_move_the_outputs_as_far_as_they_should(tmp_path):
    levels = {
        "precision": ["fp32", "fp64", "fp16", "bf16", "int8"],
        "batch_size": [1, 7],
        "device": ["cpu"],
        "runtime": ["export", "onnx"],
        "resize": ["bilinear", "nearest"],
        "decoder": ["pillow", "pillow_draft"],
    }
    assessors = {name: {"algorithm": f"inference.{name}", "level": level} for name, level in levels.items()}
    model, data = {"source": tiny.network(), "input_size": 8}, tiny.class_folders(tmp_path / "x", 40, "jpg")
    run = tiny.sweep(tmp_path, model, assessors, data=data, metrics=["accuracy", "max_output_change"])
    fp32, fp64, fp16, bf16, int8 = changes(run, "precision")
    assert fp32 == 0 < fp64 < 1e-5 < fp16 < bf16 < 0.2 and fp16 < int8 < 0.2
    assert max(change for name in ("batch_size", "device", "runtime") for change in changes(run, name)) < 1e-5
    for name in ("resize", "decoder"):
        assert changes(run, name)[0] == 0 < changes(run, name)[1]


def test_a_compiled_copy_is_compared_with_the_model(tmp_path, monkeypatch):
    # The default backend would spend a minute in the C++ compiler.
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    run = tiny.sweep(tmp_path, None, {"c": {"algorithm": "inference.runtime", "level": "compile"}})
    assert_scores(run, "c", tiny.pixels())


def scaled(gain=1):
    return tiny.Wrapped(lambda z: z * gain)


def test_a_setting_goes_to_the_factory_or_to_the_model(tmp_path):
    net = tiny.network()
    gain = {"gain": {"algorithm": "inference.setting", "level": [-1, 1], "constructor": {"keyword": "gain"}}}
    for model in (f"{__file__}:scaled", lambda images, gain=1: net(images) * gain):
        run = tiny.sweep(tmp_path, model, gain)
        assert [tiny.row(run, "gain", level=level)["value"] for level in (-1, 1)] == [0, 1]


def test_a_setting_that_the_model_may_swallow_is_warned_of(tmp_path, caplog):
    net = tiny.network()
    typo = {"gain": {"algorithm": "inference.setting", "level": -1, "constructor": {"keyword": "gian"}}}
    tiny.sweep(tmp_path, lambda images, gain=1, **_: net(images) * gain, typo)
    assert 'does not name "gian"' in caplog.text


def test_a_generator_gets_each_decoding_setting(tmp_path):
    def model(texts, temperature=None, seed=None, num_beams=None, padding=None):
        return [f"{temperature} {seed} {num_beams} {padding}"] * len(texts)

    expected = {
        "temperature": (0.5, "0.5 0 None None"),
        "seed": (4, "1.0 4 None None"),
        "beams": (3, "None None 3 None"),
        "padding": ("left", "None None None left"),
    }
    assessors = {name: {"algorithm": f"inference.{name}", "level": at} for name, (at, _) in expected.items()}
    data = {"source": pl.DataFrame({"q": ["who is it", "what is it"]}), "input": "q", "modality": "text"}
    run = tiny.sweep(tmp_path, model, assessors, data=data)
    for name, (_, said) in expected.items():
        assert tiny.outcomes(run, name)["prediction"].to_list() == [said] * 2


@pytest.mark.parametrize(
    ("change", "model", "message"),
    [
        ({"algorithm": "inference.device", "level": "cuda"}, {}, "needs a GPU"),
        ({"algorithm": "inference.decoder", "level": "opencv"}, {}, "nothing is decoded"),
        ({"algorithm": "inference.resize", "level": "nearest"}, {}, "not resized"),
        ({"algorithm": "inference.resize", "level": "nearest"}, {"input_size": 8}, "nothing is resized"),
        ({"algorithm": "inference.setting", "level": 1, "constructor": {"keyword": "k"}}, {}, "no keyword"),
        (
            {"algorithm": "inference.precision", "level": "fp16"},
            {"source": lambda x: x[:, :, 0, 0]},
            "module",
        ),
        (
            {"algorithm": "inference.precision", "level": "bf16"},
            {"source": tiny.Wrapped(lambda z: z @ torch.eye(3))},
            "cannot run here",
        ),
    ],
)
def test_an_impossible_inference_change_is_refused_by_plan_and_run(tmp_path, change, model, message):
    if change["level"] == "cuda" and torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    spec = tiny.spec(tmp_path, {"source": tiny.network(), **model}, {"change": change})
    for command in (pipeline.look_ahead, pipeline.fill):
        with pytest.raises(SpecError, match=message):
            command(spec, str(tmp_path / "run"), Options("inline"))


def test_preview_draws_a_sheet_for_each_algorithm_that_changes_its_input(tmp_path, own):
    assessors = {
        "dark": {**tiny.DARK, "then": {"algorithm": own + "mirror"}},
        "pgd": tiny.PGD,
        "batch": {"algorithm": "inference.batch_size", "level": 1},
    }
    models = {"a": {"source": tiny.network()}, "b": {"source": tiny.network(1)}}
    spec = tiny.spec(tmp_path, None, assessors, models=models, mce_baseline={"model": "b"})
    sheets = write_sheets(spec, str(tmp_path / "sheets"))
    names = ["dark-image.luminosity-own.py-mirror.png", "pgd-torchattacks.PGD.png"]
    assert [Path(sheet).name for sheet in sheets] == names
    assert all(np.asarray(Image.open(sheet)).std() > 0 for sheet in sheets)


def test_preview_lists_texts_beside_their_originals(tmp_path):
    data = {"source": pl.DataFrame({"q": ["who is it"]}), "input": "q", "modality": "text"}
    upper = {"algorithm": "text.case", "level": 1, "constructor": {"style": "upper"}}
    (sheet,) = write_sheets(tiny.spec(tmp_path, list.copy, {"u": upper}, data=data), str(tmp_path))
    assert [line.split("\t")[2] for line in Path(sheet).read_text().splitlines()] == [
        "who is it",
        "WHO IS IT",
    ]
