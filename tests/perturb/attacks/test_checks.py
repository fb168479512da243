"""On the reference models: masked gradients are flagged, honest models are not, published figures hold."""

import numpy as np
import pytest
import torch
import torchattacks
from safetensors.torch import load_file
from torch import nn

import rsweep
from rsweep.usercode import load_object
from tests.attacking import PGD, outcomes, suspicions, sweep

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class Masked(nn.Module):
    def __init__(self, net, how):
        super().__init__()
        self.net, self.how = net, how

    def forward(self, x):
        if self.how == "saturated":
            return (1000 * self.net(x)).softmax(1)
        if self.how == "rounded":
            return self.net((x * 16).round() / 16)
        if self.how == "detached":
            return self.net(x.detach()) + 0 * x.sum((1, 2, 3))[:, None]
        if self.how == "misleading":  # gradients that are not zero, and point nowhere
            return self.net(x.detach()) + (noise := (x * 50).sin().flatten(1)[:, 300:310]) - noise.detach()
        if self.how == "softmax":
            return self.net(x).softmax(1)
        return self.net(x + 0.1 * torch.randn_like(x))


def reference(shared, factory, weights, count):
    net = load_object(f"{shared}/nets.py:{factory}")()
    net.load_state_dict(load_file(shared / f"{weights}.safetensors"))
    arrays = np.load(shared / f"{weights.partition('_')[0]}_test.npz")
    images = torch.from_numpy(arrays["images"][:count]).permute(0, 3, 1, 2) / 255
    return net.eval(), images.contiguous(), torch.from_numpy(arrays["labels"][:count]).long()


@pytest.mark.parametrize(
    ("how", "check"),
    [
        ("saturated", "zero_gradients"),
        ("rounded", "zero_gradients"),
        ("detached", "zero_gradients"),
        ("noisy", "randomised"),
        ("misleading", "huge_eps"),
    ],
)
def test_masked_gradients_are_flagged_and_satisfy_nothing(tmp_path, shared, how, check):
    net, images, labels = reference(shared, "LeNet5", "mnist_lenet5_clntrained", 24)
    asked = [{"assessor": "pgd", "level": 0.02, "max_drop": 0.5}]
    run = sweep(
        tmp_path,
        (Masked(net, how), images, labels),
        {"pgd": PGD | {"eps": [0.02]}},
        checks=True,
        requirements=asked,
    )
    assert check in suspicions(run)
    assert run.verdicts["verdict"].to_list() == ["inconclusive"]
    assert run.exit_code == 4


def test_a_violation_on_a_suspect_attack_stays_violated(tmp_path, shared):
    net, images, labels = reference(shared, "LeNet5", "mnist_lenet5_clntrained", 24)
    asked = [{"assessor": "pgd", "level": 0.3, "max_drop": 0.1}]
    run = sweep(
        tmp_path, (Masked(net, "noisy"), images, labels), {"pgd": PGD | {"eps": [0.3]}}, requirements=asked
    )
    assert suspicions(run) and run.exit_code == 3


def test_a_model_that_ends_in_softmax_is_attacked_through_its_log(tmp_path, shared):
    net, images, labels = reference(shared, "certified", "mnist_certified", 100)
    attack = {"pgd": PGD | {"eps": [0.2]}}
    plain, soft = (
        sweep(tmp_path, (model, images, labels), attack) for model in (net, Masked(net, "softmax"))
    )
    assert outcomes(soft)["correct"].equals(outcomes(plain)["correct"])
    assert soft.findings["check"].to_list() == ["probabilities"]


def test_too_few_and_too_small_steps_are_flagged(tmp_path, shared):
    case = reference(shared, "LeNet5", "mnist_lenet5_clntrained", 32)
    timid = {"algorithm": "torchattacks.BIM", "eps": [0.25], "constructor": {"steps": 3, "alpha": 0.025}}
    run = sweep(tmp_path, case, {"timid": timid}, checks=True)
    assert {"more_steps", "single_step"} <= suspicions(run)
    assert "short_reach" in run.findings["check"]


def test_the_certified_model_is_not_flagged_and_stays_above_its_certificate(tmp_path, shared):
    case = reference(shared, "certified", "mnist_certified", 10_000)
    attacks = {
        "fgsm": {"algorithm": "torchattacks.FGSM", "eps": [0.1]},
        "pgd": PGD | {"eps": [0.1]},
        "apgd": {"algorithm": "torchattacks.APGD", "eps": [0.1]},
    }
    run = sweep(tmp_path, case, attacks, checks=True)
    value = dict(run.results.select("assessor", "value").rows())
    assert run.results["clean"][0] == pytest.approx(0.9820)
    assert value["fgsm"] == pytest.approx(0.9610, abs=2e-4)
    assert 0.942 <= value["worst_case"] <= min(value["pgd"], value["apgd"]) <= 0.9610
    assert not suspicions(run)


def resnet(shared):
    return {
        "source": f"{shared}/nets.py:ResNet20",
        "weights": f"{shared}/cifar10_resnet20.safetensors",
        "mean": MEAN,
        "std": STD,
    }


def test_resnet20_has_its_published_accuracy(tmp_path, shared):
    spec = {"model": resnet(shared), "data": {"source": f"{shared}/cifar10_test.npz"}, "tracking": False}
    assert rsweep.run(spec, tmp_path, executor="inline").results["value"].item() == pytest.approx(0.9173)


def test_resnet20_is_not_flagged_and_gives_the_plain_loop_s_outcomes(tmp_path, shared):
    net, images, labels = reference(shared, "ResNet20", "cifar10_resnet20", 64)
    attack, eps = {"pgd": PGD | {"eps": [1 / 255]}}, 1 / 255
    run = sweep(tmp_path, (resnet(shared), images, labels), attack, shortcuts=False, checks=True)

    class Normalised(nn.Sequential):
        def forward(self, x):
            return self[0]((x - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None])

    model = Normalised(net).eval()
    loop = model(torchattacks.PGD(model, eps, eps / 4, 10, False)(images, labels)).argmax(1)
    assert outcomes(run, "pgd")["prediction"].to_list() == loop.tolist()
    assert not suspicions(run)
