"""rsweep in a script or a notebook: live models and data."""

import os
import random
import re
import signal
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn

import rsweep
from rsweep.robustness import image_pair, torchattacks
from tests import newcomer

DARK = {"dark": {"algorithm": "image.luminosity", "level": [-0.9]}}


def run(out, model, data, robustness=DARK, **rest):
    spec = {"model": {"source": model}, "data": data, "robustness": robustness, "tracking": False}
    return rsweep.run(spec | rest, out=out, executor="inline")


def surroundings():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        torch.get_rng_state().tolist(),
        dict(os.environ),
        Path.cwd(),
        torch.get_num_threads(),
        torch.is_grad_enabled(),
        signal.getsignal(signal.SIGINT),
        signal.getsignal(signal.SIGALRM),
    )


def test_a_run_leaves_the_callers_model_data_and_state_as_found(tmp_path):
    net = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(0.1), newcomer.linear()).train()
    images, labels = newcomer.samples(40)
    state, pixels = {name: value.clone() for name, value in net.state_dict().items()}, images.clone()
    assessors = {
        "apgd": torchattacks(algorithm="APGD", eps=[0.05], visualisers=[image_pair(max_samples=1)]),
        "noise": {"algorithm": "imagecorruptions.gaussian_noise", "severity": 1},
    }
    before = surroundings()
    done = run(tmp_path, net, {"source": (images, labels)}, assessors)
    assert surroundings() == before
    assert all(module.training for module in net.modules())
    assert all(one.requires_grad and one.grad is None for one in net.parameters())
    assert all(torch.equal(value, state[name]) for name, value in net.state_dict().items())
    assert torch.equal(images, pixels) and not images.requires_grad

    assert isinstance(done.results, pl.DataFrame) and isinstance(done.outcomes, pl.LazyFrame)
    assert "<svg" in done._repr_html_()
    assert done.figures and all(one._repr_png_().startswith(b"\x89PNG") for one in done.figures.values())
    assert rsweep.open(tmp_path).results.equals(done.results)


def test_every_form_of_live_data_and_model_gives_the_plain_loops_accuracy(tmp_path):
    net, (images, labels) = newcomer.linear(noise=3), newcomer.samples(30)
    expected = (net(images * 0.1).argmax(1) == labels).float().mean().item()
    forms = [
        (net, {"source": images.permute(0, 2, 3, 1).numpy(), "labels": {"source": labels.numpy()}}),
        (lambda batch: {"logits": net(batch)}, {"source": torch.utils.data.TensorDataset(images, labels)}),
    ]
    for number, (model, data) in enumerate(forms):
        assert run(tmp_path / str(number), model, data).results["value"].item() == pytest.approx(expected)


def test_a_model_that_was_trained_on_in_the_notebook_is_run_again(tmp_path):
    net, data = newcomer.linear(), {"source": newcomer.samples(30)}
    assert run(tmp_path, net, data).results["clean"].item() == 1
    net[1].weight.data.neg_()
    net[1].bias.data.neg_()
    assert run(tmp_path, net, data).results["clean"].item() == 0


def test_attacks_work_under_the_callers_no_grad_and_inference_mode(tmp_path):
    net, data = newcomer.linear(), {"source": newcomer.samples(30)}
    for number, mode in enumerate([torch.no_grad, torch.inference_mode]):
        with mode():
            done = run(
                tmp_path / str(number), net, data, {"a": torchattacks("FGSM", eps=0.3, visualisers=[])}
            )
            assert not torch.is_grad_enabled()
        assert done.results.select("value", "failures").row(0) == (0, 0)


def test_errors_share_one_base(tmp_path):
    images, labels = newcomer.samples(9)
    with pytest.raises(rsweep.DataError, match=r"model\.mean"):
        run(tmp_path, newcomer.linear(), {"source": ((images - 0.5) * 20, labels)})
    with pytest.raises(rsweep.ModelError):
        run(tmp_path, nn.Linear(2, 2), {"source": (images, labels)})
    with pytest.raises(rsweep.SpecError):
        rsweep.open(tmp_path)
    for wrong in ({"executor": "inlin"}, {"executor": "inline", "workers": 0}):
        with pytest.raises(rsweep.SpecError, match=[*wrong][-1]):
            rsweep.run(
                {"model": {"source": newcomer.linear()}, "data": {"source": images}}, tmp_path, **wrong
            )
    errors = [getattr(rsweep, name) for name in rsweep.__all__ if name.endswith("Error")]
    assert all(issubclass(error, rsweep.RsweepError) for error in errors)


def test_the_examples_of_the_python_page_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = newcomer.samples(30)
    names = {"model": newcomer.linear(), "images": images, "labels": labels}
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for example in re.findall(r"```python\n(.*?)```", page, re.S):
            exec(example, names)
    assert len(names["run"].verdicts)
