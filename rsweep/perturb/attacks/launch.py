"""Running one library attack, or the user's own, on one batch. Libraries are imported on first use."""

import contextlib
import functools
import io
import sys
from collections.abc import Mapping
from importlib import metadata
from typing import TYPE_CHECKING, Any

from rsweep import catalog, usercode
from rsweep.catalog import Algorithm, Kind
from rsweep.catalog.attacks import facts
from rsweep.errors import SpecError
from rsweep.perturb.attacks.arguments import RSWEEPS_OWN, check, check_fit
from rsweep.perturb.attacks.staging import Stage, reach_warning, stages, steps_of

if TYPE_CHECKING:
    from torch import Tensor, nn

__all__ = ["Stage", "check", "check_fit", "launch", "library_version", "reach_warning", "stages", "steps_of"]

_CLEAR_MARGIN = 1e-4  # in logits: more than another batch size or kernel moves them
_STRETCHES = (1.0001, 1.001, 1.01, 1.05)


def launch(
    stage: Stage,
    model: "nn.Module",
    images: "Tensor",
    labels: "Tensor",
    *,
    eps: float | None,
    targets: "Tensor | None",
    call: Mapping[str, Any],
    seed: int,
) -> "Tensor":
    """The attack's examples, one for each image. The caller checks them."""
    import torch

    # A copy in the plain layout: attacks write in place, take views, and assert the range exactly.
    images = images.detach().clamp(0, 1).contiguous()
    call = {name: value for name, value in call.items() if name not in RSWEEPS_OWN}
    algorithm = stage.algorithm
    if eps == 0 and algorithm.kind is Kind.BUDGET:
        return images
    if catalog.is_own(algorithm):
        with torch.enable_grad(), contextlib.redirect_stdout(sys.stderr):
            return _own(stage, model, images, labels, eps, targets, call)
    with (
        torch.set_grad_enabled(facts(algorithm).access == "gradient"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        if algorithm.family == "torchattacks":
            from rsweep.perturb.attacks import torchattacks_adapter

            found = torchattacks_adapter.run(stage, model, images, labels, eps, targets, seed)
        else:
            from rsweep.perturb.attacks import foolbox_adapter

            found = foolbox_adapter.run(stage, model, images, labels, eps, targets, call)
    found = found.detach().clamp(0, 1)
    if algorithm.kind is Kind.MINIMUM and facts(algorithm).access != "none":
        with torch.no_grad():
            return _past_the_boundary(model, images, found, labels, targets)
    return found


def library_version(algorithm: Algorithm) -> str:
    """The version of the package that holds the attack; empty for the user's own."""
    return "" if catalog.is_own(algorithm) else _version(algorithm.family)


_version = functools.cache(metadata.version)


def _own(
    stage: Stage,
    model: "nn.Module",
    images: "Tensor",
    labels: "Tensor",
    eps: float | None,
    targets: "Tensor | None",
    call: Mapping[str, Any],
) -> "Tensor":
    import torch

    aimed = {} if targets is None else {"targets": targets.clone()}
    function = usercode.load_object(stage.algorithm.target)
    found = function(model, images, labels.clone(), eps, **{**stage.settings, **call, **aimed})
    if tuple(shape := getattr(found, "shape", ())) != tuple(images.shape):
        got = f"the shape {tuple(shape)}" if shape else type(found).__name__
        raise SpecError(
            f"{stage.algorithm.name} returned {got}. It must return one tensor of the images' shape, "
            f"{tuple(images.shape)}."
        )
    return torch.as_tensor(found).detach().to(images)


def _past_the_boundary(
    model: "nn.Module", images: "Tensor", found: "Tensor", labels: "Tensor", targets: "Tensor | None"
) -> "Tensor":
    """Stretch the changes that end on the boundary or just short of it, which would count as robust."""

    def lead(batch: "Tensor", rows: "Tensor") -> "Tensor":
        logits = model(batch)
        named = (labels if targets is None else targets)[rows, None]
        margin = logits.gather(1, named)[:, 0] - logits.scatter(1, named, -float("inf")).amax(1)
        return -margin if targets is None else margin

    change = found - images
    rows = (change.flatten(1).abs().amax(1) > 0).nonzero()[:, 0]
    for stretch in (1, *_STRETCHES):
        if not len(rows):
            break
        tried = found[rows] if stretch == 1 else (images[rows] + stretch * change[rows]).clamp(0, 1)
        clear = lead(tried, rows) > _CLEAR_MARGIN
        found[rows[clear]] = tried[clear]
        rows = rows[~clear]
    return found
