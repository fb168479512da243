"""Models as people have them, and what is found out before the sweep."""

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from rsweep.errors import ModelError, RsweepError, SpecError
from tests.models import tiny
from tests.models.tiny import Wrapped

FORMS = {
    "dict": lambda: Wrapped(lambda z: {"features": z * 0, "logits": z}),
    "dict_with_classes": lambda: Wrapped(lambda z: {"predictions": z.argmax(1), "probs": z.softmax(1)}),
    "tuple": lambda: Wrapped(lambda z: (z.sum(), z, z * 0)),
    "softmax": lambda: Wrapped(lambda z: z.softmax(1)),
    "log_softmax": lambda: Wrapped(lambda z: z.log_softmax(1)),
    "squeeze": lambda: Wrapped(torch.squeeze),
    "unflattened": lambda: Wrapped(lambda z: z[:, :, None, None]),
    "training_mode": lambda: tiny.network().train(),
    "pruned": lambda: nn.Sequential((net := tiny.network())[:-1], prune.identity(net[-1], "weight")),
    "double": lambda: tiny.network().double(),
}


@pytest.fixture(scope="module")
def attacked(tmp_path_factory):
    correct = tiny.outcomes(tiny.sweep(tmp_path_factory.mktemp("plain"), None, {"pgd": tiny.PGD}), "pgd")
    assert 0 < correct["correct"].sum() < tiny.COUNT
    return correct["correct"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_one_model_has_the_same_outcomes(tmp_path, attacked, form):
    blocks = {"source": tiny.data(tmp_path), "block_size": tiny.COUNT - 1}  # the last is a batch of one
    run = tiny.sweep(tmp_path, FORMS[form](), {"pgd": tiny.PGD}, data=blocks)
    assert tiny.outcomes(run)["correct"].all()
    assert tiny.outcomes(run, "pgd")["correct"].equals(attacked)
    assert set(tiny.outcomes(run, "pgd")["status"]) == {"ok"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_model_is_scored_and_attacked(tmp_path, attacked, dtype):
    run = tiny.sweep(tmp_path, tiny.network().to(dtype), {"pgd": tiny.PGD})
    found = tiny.row(run, "pgd")
    assert found["clean"] > 0.9 and abs(found["value"] - attacked.mean()) < 0.1 and not found["failures"]


@pytest.mark.parametrize(
    "after", [lambda z: z[:, 0], lambda z: z[:, :1], lambda z: z[:, 0].sigmoid().squeeze()]
)
def test_one_output_means_two_classes(tmp_path, after):
    labels = (tiny.network()(tiny.pixels())[:, 0] > 0).long().numpy()
    blocks = {"source": tiny.data(tmp_path, y=labels), "block_size": tiny.COUNT - 1}
    found = tiny.row(tiny.sweep(tmp_path, Wrapped(after), {"pgd": tiny.PGD}, data=blocks), "pgd")
    assert found["clean"] == 1 and found["drop"] > 0 and not found["failures"]


def test_the_callers_model_is_left_as_it_was(tmp_path):
    net = tiny.network().train()
    tiny.sweep(tmp_path, net, {"pgd": tiny.PGD})
    assert net.training and all(p.requires_grad and p.grad is None for p in net.parameters())


class AlwaysTraining(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = tiny.network()
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("var", torch.ones(3))

    def forward(self, images):
        return self.net(nn.functional.batch_norm(images, self.mean, self.var, training=True))


@pytest.mark.parametrize(
    ("model", "check"),
    [
        (Wrapped(lambda z: z + torch.randn_like(z) / 10), "randomised"),
        (f"{__file__}:AlwaysTraining", "batch_dependent"),
        (Wrapped(lambda z: z.round()), "zero_gradients"),
        (Wrapped(lambda z: z.roll(1, 1)), "chance_accuracy"),
        (Wrapped(lambda z: z.softmax(1)), "probabilities"),
    ],
)
def test_the_probe_names_what_would_mislead(tmp_path, model, check):
    assert check in tiny.sweep(tmp_path, model, {"pgd": tiny.PGD}).findings["check"]


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (Wrapped(lambda z: z * torch.nan), ModelError, "failed on all"),
        (Wrapped(lambda z: z + torch.inf), ModelError, "failed on all"),
        (Wrapped(lambda z: None), ModelError, "failed on all"),
        (nn.Linear(5, 3), ModelError, r"shape \(3, 8, 8\)"),
        (nn.Conv2d(3, 3, 1), ModelError, "like a map"),
        (Wrapped(lambda z: z.mean()), ModelError, "1 rows"),
        (Wrapped(lambda z: {"a": z, "b": z}), ModelError, "logits"),
        (Wrapped(lambda z: z[:, :2]), RsweepError, "2"),
        (nn.Sequential(nn.Flatten(), nn.LazyLinear(3)), ModelError, "lazy"),
        ({"source": tiny.network(), "outputs": "probabilities"}, ModelError, "says probabilities"),
        (Wrapped(torch.Tensor.detach), SpecError, "needs gradients"),
        ({"source": Wrapped(lambda z: z.roll(1, 1)), "on_chance_accuracy": "stop"}, ModelError, "guessing"),
    ],
)
def test_a_model_that_cannot_be_judged_is_refused(tmp_path, model, error, message):
    with pytest.raises(error, match=message):
        tiny.sweep(tmp_path, model, {"pgd": tiny.PGD})


@pytest.mark.parametrize("block", [1, 64])
def test_bad_samples_are_counted_as_failures_and_the_rest_finishes(tmp_path, block):
    folder = tiny.class_folders(tmp_path / "images")
    file = next((tmp_path / "images").glob("*/0.png"))
    file.write_bytes(file.read_bytes()[:60])
    net, x = tiny.network(), tiny.pixels()

    def model(images):
        if (images == x[2]).flatten(1).all(1).any():
            raise ValueError("not this one")
        return net(images).masked_fill((images == x[1]).flatten(1).all(1)[:, None], torch.nan)

    assessors = {
        "same": {"algorithm": "image.rotation", "level": 1, "constructor": {"mode": "worst", "steps": 1}},
        "batch": {"algorithm": "inference.batch_size", "level": 5},
    }
    own = {"name": "one", "source": lambda *_: 1, "direction": "higher"}
    data = {"source": folder, "block_size": block}
    run = tiny.sweep(tmp_path, model, assessors, data=data, metrics=["accuracy", own])
    for assessor in ("clean", *assessors):
        failed = tiny.outcomes(run, assessor).filter(status="ok").height
        assert failed == tiny.COUNT - 3
    assert set(tiny.outcomes(run)["status"]) == {"ok", "unreadable", "invalid_output", "model_error"}
    found = tiny.row(run, "batch")
    assert (found["n"], found["failures"], found["value"]) == (24, 3, 21 / 24)
    assert tiny.row(run, "batch", "one")["value"] == 21 / 24
