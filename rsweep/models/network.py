"""The module that everything calls: raw inputs in, logits out, and always in eval mode."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from rsweep.errors import ModelError
from rsweep.models import batches
from rsweep.models.built import Built
from rsweep.models.estimators import Estimator

Reading = Literal["raw", "logits", "probabilities", "share"]
"""What the model's numbers are. "share" is a ranking score in [0, 1], which must keep its order exactly."""

_OUTPUT_KEYS = (
    "logits",
    "logit",
    "scores",
    "out",
    "output",
    "outputs",
    "probabilities",
    "probs",
    "predictions",  # last, since beside the scores it holds the chosen classes
)


class Network(nn.Module):
    mean: Tensor | None
    std: Tensor | None

    def __init__(self, built: Built, bounds: tuple[float, float] | None) -> None:
        super().__init__()
        self.net, self.bounds = built.net, bounds
        self.reading: Reading = "raw"
        self.register_buffer("mean", _per_channel(built.mean))
        self.register_buffer("std", _per_channel(built.std))
        self.requires_grad_(False)
        self.train(False)
        self.dtype = next((p.dtype for p in self.parameters() if p.is_floating_point()), torch.float32)
        self.memory_format = torch.contiguous_format

    def train(self, mode: bool = True) -> Self:
        """Whatever a library asks for, stay in eval mode."""
        for module in self.modules():
            module.training = False
        if isinstance(self.net, nn.Module) and not isinstance(self.net, torch.fx.GraphModule):
            try:  # some modules do more than set the flag; an exported graph refuses the call
                self.net.eval()
            except NotImplementedError:
                return self
        return self

    def forward(self, inputs: batches.Batch, **options: Any) -> Any:
        """A tensor with a row for each sample, or a list of texts."""
        count = batches.size(inputs)
        output = self._rows(unwrap(self.net(self._fed(inputs), **options)), count)
        if len(output) != count:
            raise ModelError(f"the model gave {len(output)} rows for {count} samples. It must give one each.")
        return self._read(output) if isinstance(output, Tensor) else output

    def _fed(self, inputs: batches.Batch) -> Any:
        if isinstance(inputs, Mapping):
            return {name: self._fed(part) for name, part in inputs.items()}
        if isinstance(inputs, pl.DataFrame) and not isinstance(self.net, Estimator):
            if isinstance(self.net, nn.Module) and all(kind.is_numeric() for kind in inputs.dtypes):
                device = next((p.device for p in self.parameters()), None)
                return torch.tensor(inputs.to_numpy(), dtype=self.dtype, device=device)
            return inputs.to_pandas()
        if not isinstance(inputs, Tensor):
            return inputs
        images = inputs
        if self.bounds:
            images = images * (self.bounds[1] - self.bounds[0]) + self.bounds[0]
        if self.mean is not None:
            images = images - self.mean
        if self.std is not None:
            images = images / self.std
        # A copy, because a model that works in place would change the example after it was checked.
        return images.to(self.dtype, memory_format=self.memory_format, copy=images is inputs)

    def _rows(self, output: Any, count: int) -> Any:
        if isinstance(output, Tensor):
            if sum(side > 1 for side in output.shape[1:]) > 1:
                raise ModelError(
                    f"the model's output has the shape {tuple(output.shape)}, like a map or a sequence. It "
                    "must give one row of scores for each sample."
                )
            wide = output if output.dtype == torch.float64 else output.float()
            return wide.reshape(1, -1) if count == 1 or not wide.ndim else wide.reshape(len(wide), -1)
        rows: Any = output.to_numpy() if hasattr(output, "to_numpy") else output
        if np.isscalar(rows):  # what squeeze() leaves of a batch of one
            rows = [rows]
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "fiub":
            return self._rows(torch.tensor(rows.astype(np.float64)), count)
        if any(isinstance(row, str) for row in rows):
            return list(rows)
        found = [None if row is None else np.asarray(row, dtype=float).reshape(-1) for row in rows]
        width = max((len(row) for row in found if row is not None), default=1)
        return torch.tensor(np.array([np.full(width, np.nan) if row is None else row for row in found]))

    def _read(self, scores: Tensor) -> Tensor:
        if self.reading == "raw":
            return scores
        if self.reading == "probabilities":
            # Through the log, so that an attack's loss is the one it would have on the logits.
            both = torch.cat([1 - scores, scores], 1) if scores.shape[1] == 1 else scores
            return both.clamp_min(torch.finfo(torch.float32).tiny).log()
        if scores.shape[1] > 1:
            return scores
        return torch.cat([torch.zeros_like(scores), scores - 0.5 if self.reading == "share" else scores], 1)


def unwrap(output: Any) -> Any:
    """The scores inside a dict, a tuple or a Hugging Face output."""
    if isinstance(output, Mapping):
        key = next((key for key in _OUTPUT_KEYS if key in output), None)
        if key is None and len(output) != 1:
            raise ModelError(
                f'the model returns a dict of {", ".join(map(str, output))}. Call its scores "logits".'
            )
        return unwrap(output[key] if key else next(iter(output.values())))
    if hasattr(output, "logits"):
        return output.logits
    parts = output if isinstance(output, tuple | list) else ()
    tensors = [part for part in parts if isinstance(part, Tensor | np.ndarray) and part.ndim]
    if tensors and (isinstance(output, tuple) or tensors[0].ndim > 1):  # a list of vectors is the rows
        return tensors[0]
    return output


def _per_channel(values: Sequence[float] | None) -> Tensor | None:
    return None if values is None else torch.tensor(values, dtype=torch.float32).reshape(1, -1, 1, 1)
