import argparse
import warnings

import joblib
import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from rsweep import data
from rsweep.errors import ModelError, SpecError
from rsweep.models import sources
from rsweep.spec.types import DataSpec, ModelSpec
from tests.models import tiny

FACTORY = "tests.models.tiny:layers"
SQUARE = {"algorithm": "torchattacks.Square", "eps": 0.1, "constructor": {"n_queries": 20}}


def assert_is_the_network(run):
    assert tiny.outcomes(run)["prediction"].to_list() == tiny.labels().tolist()
    expected = tiny.network()(tiny.pixels() * 0.7).argmax(1)
    assert tiny.outcomes(run, "dark")["prediction"].to_list() == expected.tolist()


SAVERS = {
    "safetensors": safetensors.torch.save_file,
    "state_dict": torch.save,
    "data_parallel": lambda state, file: torch.save({f"module.{k}": v for k, v in state.items()}, file),
    "checkpoint": lambda state, file: torch.save({"epoch": 3, "state_dict": state}, file),
    "old": lambda state, file: torch.save({k: v for k, v in state.items() if "tracked" not in k}, file),
}


@pytest.mark.parametrize("form", SAVERS)
def test_weights_load_as_people_save_them(tmp_path, form):
    SAVERS[form](tiny.network().state_dict(), tmp_path / "weights.bin")
    model = {"source": FACTORY, "weights": str(tmp_path / "weights.bin")}
    assert_is_the_network(tiny.sweep(tmp_path, model, {"dark": tiny.DARK}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("5.bias"), "lacks.*5.bias"),
        (lambda state: state.update(extra=torch.ones(1)), "has no.*extra"),
        (lambda state: state.update({"5.bias": torch.ones(7)}), "size mismatch"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, change, message):
    change(state := tiny.network().state_dict())
    torch.save(state, tmp_path / "w.pt")
    with pytest.raises(ModelError, match=message):
        tiny.sweep(tmp_path, {"source": FACTORY, "weights": str(tmp_path / "w.pt")})


def export(folder, form):
    net, example = tiny.network(), (tiny.pixels()[: 1 if "one" in form else 5].contiguous(),)
    shapes = ({0: torch.export.Dim("batch")},) if "any" in form else None
    file = folder / f"model-{form}"
    with warnings.catch_warnings(action="ignore"):
        if form.endswith(".pt2"):
            torch.export.save(torch.export.export(net, example, dynamic_shapes=shapes), file)
        elif form.endswith(".onnx"):
            axes = {"x": {0: "batch"}} if shapes else None
            torch.onnx.export(net, example, file, dynamo=False, input_names=["x"], dynamic_axes=axes)
        else:
            (torch.jit.trace(net, example) if "traced" in form else torch.jit.script(net.train())).save(file)
    return str(file)


@pytest.mark.parametrize("form", ["scripted.pt", "traced.pt", "five.pt2", "any.pt2"])
def test_an_exported_model_is_attacked_like_its_module_and_resumes(tmp_path, form):
    file, assessors = export(tmp_path, form), {"dark": tiny.DARK, "pgd": tiny.PGD}
    run = tiny.sweep(tmp_path, file, assessors)
    assert_is_the_network(run)
    plain = tiny.sweep(tmp_path, None, assessors, out="plain")
    assert tiny.outcomes(run, "pgd")["correct"].equals(tiny.outcomes(plain, "pgd")["correct"])
    assert tiny.computed(tiny.sweep(tmp_path, file, assessors)) == 0


@pytest.mark.parametrize("form", ["one.onnx", "any.onnx"])
def test_onnx_gets_transforms_and_black_box_attacks_but_no_gradient_attack(tmp_path, form):
    file = export(tmp_path, form)
    run = tiny.sweep(tmp_path, file, {"dark": tiny.DARK, "square": SQUARE})
    assert_is_the_network(run)
    assert tiny.row(run, "square")["drop"] > 0 == tiny.row(run, "square")["failures"]
    with pytest.raises(SpecError, match="needs gradients"):
        tiny.sweep(tmp_path, file, {"pgd": tiny.PGD})


@pytest.mark.parametrize("form", ["whole.pt", "whole.joblib", "checkpoint.pt"])
def test_a_pickle_loads_only_by_the_flag(tmp_path, form):
    file = str(tmp_path / form)
    model = {"source": FACTORY, "weights": file} if form == "checkpoint.pt" else {"source": file}
    saved = {"model": tiny.network(), "args": argparse.Namespace()} if "weights" in model else tiny.network()
    (torch.save if form.endswith(".pt") else joblib.dump)(saved, file)
    with pytest.raises(ModelError, match="allow_pickle"):
        tiny.sweep(tmp_path, model)
    assert_is_the_network(tiny.sweep(tmp_path, model | {"allow_pickle": True}, {"dark": tiny.DARK}))


@pytest.mark.parametrize("name", ["m.pt", "m.pt2", "m.onnx", "m.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>not found</html>"])
def test_a_broken_model_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=name):
        tiny.sweep(tmp_path, str(tmp_path / name))


def fed(built, folder):
    """What the network is given for some odd-sized pictures, and the pictures."""
    rng = np.random.default_rng(0)
    for width in (256, 257, 259, 300, 341):
        Image.fromarray(rng.integers(0, 256, (256, width, 3), dtype=np.uint8)).save(folder / f"{width}.png")
    Image.fromarray(rng.integers(0, 256, (9, 7, 3), dtype=np.uint8)).resize((333, 500)).save(folder / "t.png")
    dataset = data.index_data(DataSpec(source=str(folder)), 0)
    images = torch.from_numpy(dataset.reader.read(dataset.index, built.framing).inputs) / 255
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (built.mean, built.std))
    return (images - mean) / std, [Image.open(folder / name).copy() for name in dataset.index["sample_id"]]


def test_torchvision_with_a_weights_file_has_its_own_preprocessing(tmp_path):
    from torchvision import models

    net = models.squeezenet1_1()
    torch.save(net.state_dict(), tmp_path / "w.pth")
    built = sources.build(
        ModelSpec(source="torchvision:squeezenet1_1", weights=str(tmp_path / "w.pth")), True
    )
    assert all(torch.equal(a, b) for a, b in zip(net.parameters(), built.net.parameters(), strict=True))
    (tmp_path / "photos").mkdir()
    ours, pictures = fed(built, tmp_path / "photos")
    theirs = torch.stack([models.SqueezeNet1_1_Weights.DEFAULT.transforms()(one) for one in pictures])
    assert (ours - theirs).abs().max() < 1e-5


@pytest.mark.parametrize("kind", ["ConvNext", "Bit", "ViT"])
def test_a_hugging_face_model_gets_what_its_processor_gives(tmp_path, kind):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "model")
    size = {"ConvNext": {"shortest_edge": 224}, "Bit": {"shortest_edge": 256}}.get(kind)
    processor = getattr(transformers, f"{kind}ImageProcessor")(**{"size": size} if size else {})
    processor.save_pretrained(tmp_path / "model")
    built = sources.build(ModelSpec(source=f"hf:{tmp_path / 'model'}"), True)
    (tmp_path / "photos").mkdir()
    ours, pictures = fed(built, tmp_path / "photos")
    theirs = processor(pictures, return_tensors="pt")["pixel_values"]
    assert (ours - theirs).abs().max() * min(built.std) * 255 < 2.1  # it resizes with torch, not Pillow


def test_timm_resnet18_gets_167_of_the_200_photos(shared, tmp_path):
    try:
        run = tiny.sweep(tmp_path, "timm:resnet18.a1_in1k", data=str(shared / "imagenet200"))
    except ModelError as error:
        if isinstance(error.__cause__, OSError):
            pytest.skip(f"the model cannot be downloaded: {error}")
        raise
    assert tiny.outcomes(run)["correct"].sum() == 167
