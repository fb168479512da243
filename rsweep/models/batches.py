"""The few things that can be done to a batch of any modality."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import torch

Batch = Any
"""Images as a float NCHW tensor in [0, 1], a list of strings, a Polars DataFrame, or a dict of these."""


def from_loaded(inputs: Any, device: torch.device | str) -> Batch:
    if isinstance(inputs, Mapping):
        return {name: from_loaded(part, device) for name, part in inputs.items()}
    if not isinstance(inputs, np.ndarray):
        return inputs
    images = torch.from_numpy(np.require(inputs, requirements=["C", "W"])).to(device)
    return images.float().div_(255) if images.dtype == torch.uint8 else images


def size(batch: Batch) -> int:
    return size(next(iter(batch.values()))) if isinstance(batch, Mapping) else len(batch)


def take(batch: Batch, rows: Sequence[int] | np.ndarray) -> Batch:
    """A copy of some rows, so that a model or a transform that works in place harms nothing."""
    if isinstance(batch, Mapping):
        return {name: take(part, rows) for name, part in batch.items()}
    if isinstance(batch, list):
        return [batch[row] for row in rows]
    if isinstance(batch, pl.DataFrame):
        return batch[np.asarray(rows, dtype=np.int64)]
    return batch[torch.as_tensor(rows, dtype=torch.long, device=batch.device)]


def concat(parts: Sequence[Batch]) -> Batch:
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Mapping):
        return {name: concat([part[name] for part in parts]) for name in first}
    if isinstance(first, list):
        return [sample for part in parts for sample in part]
    return (
        pl.concat(parts, how="vertical_relaxed")
        if isinstance(first, pl.DataFrame)
        else torch.cat(list(parts))
    )


def sample(batch: Batch, row: int) -> Any:
    """One sample: a CHW tensor, a string, or a dict of a row's values or of several inputs."""
    if isinstance(batch, Mapping):
        return {name: sample(part, row) for name, part in batch.items()}
    if isinstance(batch, pl.DataFrame):
        return batch.row(row, named=True)
    return batch[row].clone() if isinstance(batch, torch.Tensor) else batch[row]


def of_one(one: Any, like: Batch) -> Batch:
    """The inverse of `sample`. It raises if `one` is not the kind of thing that `like` holds."""
    if isinstance(like, Mapping):
        return {name: of_one(one[name], part) for name, part in like.items()}
    if isinstance(like, pl.DataFrame):
        return pl.DataFrame([one], schema=like.columns)
    if isinstance(like, list):
        if not isinstance(one, str):
            raise TypeError(f"it gave a {type(one).__name__}, not a string")
        return [one]
    image = torch.as_tensor(one).detach().to(like)
    if image.shape != like.shape[1:]:
        raise ValueError(f"it gave the shape {tuple(image.shape)}, not {tuple(like.shape[1:])}")
    return image[None]


def differs(one: Batch, other: Batch) -> np.ndarray:
    """For each row, whether the two batches differ."""
    if isinstance(one, Mapping):
        return np.logical_or.reduce([differs(part, other[name]) for name, part in one.items()])
    if isinstance(one, torch.Tensor):
        return (one != other).flatten(1).any(1).cpu().numpy()
    if isinstance(one, pl.DataFrame):
        one, other = one.fill_nan(None).rows(), other.fill_nan(None).rows()
    return np.array([a != b for a, b in zip(one, other, strict=True)], dtype=bool)


def for_people(batch: Batch) -> np.ndarray:
    """Images as an array, and anything else as one text for each sample."""
    if isinstance(batch, torch.Tensor):
        return batch.detach().cpu().numpy()
    if isinstance(batch, Mapping):
        worded = {name: part for name, part in batch.items() if not isinstance(part, torch.Tensor)}
        if not worded:
            return for_people(next(iter(batch.values())))
        batch = worded
    return np.array([str(sample(batch, row)) for row in range(size(batch))], dtype=str)


def chunks(rows: np.ndarray, most: int) -> list[np.ndarray]:
    """Rows in the fewest batches of at most `most`, evenly filled so that the last is not thin."""
    return np.array_split(rows, -(-len(rows) // most)) if len(rows) else []
