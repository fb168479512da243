"""What a library attack gets in place of the model."""

from typing import Any

import torch
from torch import Tensor, nn

from rsweep.catalog import Norm
from rsweep.models.model import Model
from rsweep.models.network import Network
from rsweep.models.prepare import CLOSE
from rsweep.perturb.attacks import norms


class AllBroken(BaseException):
    """Ends an attack from inside the model. It is no Exception, so that no library swallows it."""


class Plain(nn.Module):
    """The model as it is, with its passes counted."""

    def __init__(self, model: Model, network: Network) -> None:
        super().__init__()
        # torchattacks finds the device through the first parameter.
        self.anchor = nn.Parameter(torch.zeros(1, device=model.device), requires_grad=False)
        self.logits = lambda images: model.logits(images, network)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        # Libraries call view() on the gradient, which needs the usual memory layout.
        return self.logits(_ContiguousGradient.apply(images) if images.requires_grad else images)


class Opening:
    """The clean logits and gradient of a block, which serve the first step at every level."""

    def __init__(self, plain: Plain, images: Tensor, logits: Tensor) -> None:
        self.plain, self.images, self.logits = plain, images, logits
        self._direction = torch.full_like(logits, torch.nan)  # of the loss, by logit
        self._gradient: Tensor | None = None

    def gradient(self, rows: Tensor, upstream: Tensor) -> Tensor:
        """The input gradient for `upstream`: remembered where that is a multiple of the last one."""
        if self._gradient is None:
            self._gradient = torch.zeros_like(self.images)
        scale = upstream.abs().amax(1, keepdim=True)
        direction = upstream / scale.clamp_min(torch.finfo(scale.dtype).tiny)
        new = ~((direction - self._direction[rows]).abs().amax(1) <= 1e-6)
        if bool(new.any()):
            with torch.enable_grad():
                images = self.images[rows[new]].requires_grad_()
                (found,) = torch.autograd.grad(self.plain(images), images, direction[new])
            self._gradient[rows[new]], self._direction[rows[new]] = found, direction[new]
        return self._gradient[rows] * scale[:, :, None, None]


class Referee(nn.Module):
    """Retires each row at its first legal, misclassified point, and runs the network on the others only.

    It follows a call only if the batch is whole, since only then is row i known to be sample i.
    """

    def __init__(self, opening: Opening, rows: Tensor, labels: Tensor, norm: Norm, eps: float) -> None:
        super().__init__()
        self.plain, self.opening, self.rows = opening.plain, opening, rows
        self.images, self.labels, self.norm, self.eps = opening.images[rows], labels, norm, eps
        self.retired = torch.zeros(len(rows), dtype=torch.bool, device=rows.device)
        self.examples = self.images.clone()
        self._live = torch.arange(len(rows), device=rows.device)
        self._last = opening.logits[rows]  # what a retired row goes on answering
        self._at_start = True
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        if images.shape != self.images.shape:
            return self.plain(images)
        self._at_start = self._at_start and torch.equal(images, self.images)
        if self._at_start:
            return _FromOpening.apply(images, self.opening, self.rows)
        live = self._live
        whole = len(live) == len(images)
        candidates = images if whole else images.index_select(0, live)
        logits: Tensor = self.plain(candidates)
        self._retire(candidates.detach(), logits.detach())
        return logits if whole else self._last.index_copy(0, live, logits)

    def _retire(self, candidates: Tensor, logits: Tensor) -> None:
        own = logits.gather(1, self.labels[self._live, None])[:, 0]
        # Clearly wrong, so that the reference model will agree.
        wrong = (logits.amax(1) - own > CLOSE * logits.abs().amax(1)).nonzero()[:, 0]
        if not len(wrong):
            return
        distances = norms.distance(candidates[wrong], self.images[self._live[wrong]], self.norm)
        done = wrong[norms.is_legal(candidates[wrong], distances, self.norm, self.eps)]
        rows = self._live[done]
        self.examples[rows], self.retired[rows] = candidates[done], True
        self._last = self._last.index_copy(0, rows, logits[done])
        self._live = (~self.retired).nonzero()[:, 0]
        if not len(self._live):
            raise AllBroken


class _FromOpening(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, opening: Opening, rows: Tensor) -> Tensor:
        ctx.opening, ctx.rows = opening, rows
        return opening.logits[rows]

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.opening.gradient(ctx.rows, upstream[0]), None, None


class _ContiguousGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor) -> Tensor:
        return images.view_as(images)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Tensor:
        return upstream[0].contiguous()
