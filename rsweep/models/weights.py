"""Reading weights without running code, and putting them into a module."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import nn

from rsweep import storage
from rsweep.errors import ModelError, some

_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "weights")
_PREFIXES = ("module.", "_orig_mod.", "model.", "net.")


def read(location: str) -> bytes:
    try:
        return storage.read(location)
    except (FileNotFoundError, IsADirectoryError) as error:
        raise ModelError(f"{location} is not a file. A relative path starts at the spec file.") from error


def refuse_pickle(location: str) -> ModelError:
    return ModelError(
        f"{location} is a pickle, and loading one can run any code. Save the state dict as safetensors, "
        "or, if you trust the file, set model.allow_pickle: true."
    )


def unpack(location: str, content: bytes, allow_pickle: bool) -> Any:
    """What a safetensors or torch.save file holds."""
    try:
        if content[8:9] == b"{":
            return safetensors.torch.load(content)
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=not allow_pickle)
    except MemoryError:
        raise
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise refuse_pickle(location) from error
        cause = f" ({type(error).__name__}: {error})" if allow_pickle else ""
        raise ModelError(
            f"{location} cannot be read as safetensors or a PyTorch checkpoint{cause}. Is the file complete?"
        ) from error


def load_into(module: nn.Module, location: str, allow_pickle: bool) -> None:
    """Load every weight or refuse: a layer left at its random start would go unnoticed."""
    state = unpack(location, read(location), allow_pickle)
    while isinstance(state, Mapping) and (
        inner := next((key for key in _WRAPPERS if isinstance(state.get(key), Mapping | nn.Module)), None)
    ):
        state = state[inner]
    if isinstance(state, nn.Module):
        state = state.state_dict()
    if not isinstance(state, Mapping):
        raise ModelError(f"{location} holds a {type(state).__name__}, not a state dict.")
    wanted = set(module.state_dict())
    for prefix in _PREFIXES * 2:
        if not wanted & set(state):
            state = {str(key).removeprefix(prefix): value for key, value in state.items()}
    try:
        missing, unexpected = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        detail = some((line.strip() for line in str(error).splitlines()[1:]), 2)
        raise ModelError(
            f"{location} does not fit the model: {detail} Check model.source and model.args."
        ) from error
    now = module.state_dict(keep_vars=True)
    loaded = {id(value) for key, value in now.items() if key in state}  # tied weights are saved once
    missing = [
        key for key in missing if not key.endswith("num_batches_tracked") and id(now[key]) not in loaded
    ]
    if missing or unexpected:
        faults = [f"it lacks {some(missing)}"] * bool(missing) + [
            f"the model has no {some(unexpected)}"
        ] * bool(unexpected)
        raise ModelError(f"{location} does not fit the model: {'; '.join(faults)}. Check model.source.")
