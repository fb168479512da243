import random

import pytest
import torch
from torch import nn

from rsweep.models import prepare, stem
from rsweep.models.built import Built
from rsweep.models.network import Network

CPU = torch.device("cpu")


class Net(nn.Module):
    def __init__(self, channels, twist):
        super().__init__()
        self.convolution, self.norm, self.twist = nn.Conv2d(channels, 4, 3, 2, 1), nn.BatchNorm2d(4), twist
        self.head = nn.Linear(4 * 4 * 5, 3)
        for values in (self.norm.running_mean, self.norm.running_var, self.norm.weight.data):
            values.uniform_(0.5, 2)

    def forward(self, x):
        raw = self.convolution(x)
        x = self.norm(raw.relu_() if self.twist == "in place" else raw).tanh()
        x = nn.functional.max_pool2d((x + x).relu(), 3, 1, 1) if self.twist == "pooled" else x
        x = x + raw if self.twist == "used twice" else x
        return self.head(x.view(len(x), -1) if self.twist == "view" else x.flatten(1))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("twist", "fused"),
    [(None, True), ("view", True), ("pooled", True), ("in place", False), ("used twice", False)],
)
def test_the_fast_copy_has_the_reference_s_outputs_and_gradients(channels, twist, fused):
    torch.manual_seed(0)
    shape = (channels, 8, 9)
    reference = Network(Built(Net(channels, twist)), None)
    fast = prepare.faster(prepare.laid_out(reference, shape, CPU), shape, CPU)
    images = torch.rand(5, *shape, requires_grad=True)
    torch.testing.assert_close(fast(images), reference(images))
    torch.testing.assert_close(
        *(torch.autograd.grad(net(images).square().sum(), images) for net in (fast, reference))
    )
    ran = []
    for module in fast.modules():
        module.register_forward_hook(lambda module, *_: ran.append(type(module)))
    fast(images)
    assert (nn.BatchNorm2d not in ran) == fused
    assert isinstance(reference.net.norm, nn.BatchNorm2d)


@pytest.mark.parametrize("seed", range(60))
def test_the_quick_stem_has_autograd_s_gradient_at_any_geometry(seed):
    draw = random.Random(seed).randint
    channels, kernel, stride = draw(1, 4), draw(1, 8), draw(1, 5)
    layer = nn.Conv2d(channels, 5, kernel, stride, draw(0, kernel)).double().requires_grad_(False)
    images = torch.rand(2, channels, kernel + draw(0, 12), kernel + draw(0, 12)).double().requires_grad_()
    (expected,) = torch.autograd.grad(layer(images).sin().sum(), images)
    stem.convert(layer)
    assert type(layer) is not nn.Conv2d
    torch.testing.assert_close(torch.autograd.grad(layer(images).sin().sum(), images)[0], expected)


@pytest.mark.parametrize(
    "odd",
    [{"padding": "same"}, {"dilation": 2}, {"groups": 3}, {"stride": (1, 2)}, {"padding_mode": "reflect"}],
)
def test_an_unusual_first_layer_keeps_its_own_gradient(odd):
    stem.convert(layer := nn.Conv2d(3, 6, 3, **odd))
    assert type(layer) is nn.Conv2d
