"""Perturbations of a model that takes several inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from rsweep.errors import SpecError, suggest
from rsweep.perturb.tabular import Fill, emptied


def missing(inputs: Any, level: float | str, seeds: Sequence[int], *, fill: Fill = None) -> dict[str, Any]:
    """Blank the input that the level names: a black image, an empty string or empty cells, or else `fill`."""
    if not isinstance(inputs, Mapping):
        raise SpecError(
            "inputs.missing needs a model with several inputs. Name them in data.input, as in "
            "{photo: file, caption: text}, and do not aim this assessor at one of them with `input`."
        )
    name = level if isinstance(level, str) else f"{level:.15g}"
    if name not in inputs:
        raise SpecError(f'inputs.missing: no input "{name}".{suggest(name, inputs)}')
    return {**inputs, name: _blank(inputs[name], fill)}


def _blank(batch: Any, fill: Fill) -> Any:
    if isinstance(batch, pl.DataFrame):
        return batch.with_columns(emptied(column, fill) for column in batch)
    if isinstance(batch, list):
        return ["" if fill is None else str(fill)] * len(batch)
    if isinstance(fill, str) or not 0 <= (fill or 0) <= 1:
        raise SpecError(f"constructor.fill: an image is filled with a grey value from 0 to 1, not {fill!r}.")
    return batch.new_full(batch.shape, fill or 0)
