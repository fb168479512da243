"""What makes a model the same model."""

import hashlib
import types
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rsweep.models.estimators import Estimator

_PLAIN = (bool, int, float, str, type(None))


def state_digest(net: Any) -> str:
    """A hash of a module's weights, buffers and plain settings."""
    digest = hashlib.sha256()
    for name, module in net.named_modules() if isinstance(net, nn.Module) else ():
        public = {key: value for key, value in vars(module).items() if not key.startswith("_")}
        settings = {key: value for key, value in public.items() if _is_plain(value) and "path" not in key}
        digest.update(repr((name, type(module).__qualname__, sorted(settings.items()))).encode())
        loose = {key: value for key, value in public.items() if isinstance(value, torch.Tensor)}
        owned = dict(module.named_parameters(recurse=False)) | dict(module.named_buffers(recurse=False))
        for key, tensor in (owned | loose | _packed(module)).items():
            digest.update(f"{key}{tensor.dtype}{tuple(tensor.shape)}".encode())
            dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
            digest.update(dense.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def live_digest(net: Any) -> str:
    """A hash of the code, and for anything but a module the state, of an object that has no source file."""
    if isinstance(net, nn.Module):
        kinds = {type(module) for module in net.modules() if not type(module).__module__.startswith("torch.")}
        methods = (method for kind in kinds for base in kind.__mro__[:-2] for method in vars(base).values())
        codes = {_code(method.__code__) for method in methods if isinstance(method, types.FunctionType)}
        return hashlib.sha256(repr(sorted(codes)).encode()).hexdigest()
    if isinstance(net, types.FunctionType):
        import joblib

        shared = [net.__globals__[name] for name in net.__code__.co_names if name in net.__globals__]
        held = [cell.cell_contents for cell in net.__closure__ or ()]
        return joblib.hash(
            [_code(net.__code__), [_held(part) for part in [*held, *shared, net.__defaults__]]]
        )
    return _held(net.estimator if isinstance(net, Estimator) else net)


def with_contents(value: Any) -> Any:
    """Arguments with each file's name replaced by a hash of the file."""
    if isinstance(value, dict):
        return {str(key): with_contents(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [with_contents(part) for part in value]
    if isinstance(value, str) and len(value) < 250 and "\0" not in value and Path(value).is_file():
        with Path(value).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return value if isinstance(value, _PLAIN) else _held(value)


def _packed(module: nn.Module) -> dict[str, torch.Tensor]:
    """A quantised layer's weights, which are neither parameters nor buffers."""
    unpack = getattr(module, "_weight_bias", None)
    parts = unpack() if callable(unpack) else ()
    return {f"packed{place}": part for place, part in enumerate(parts) if isinstance(part, torch.Tensor)}


def _held(value: Any) -> str:
    import joblib

    if isinstance(value, nn.Module):
        return state_digest(value) + live_digest(value)
    if isinstance(value, types.FunctionType):
        return _code(value.__code__)
    try:
        return str(joblib.hash(value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value))
    except Exception:  # it cannot be pickled; the stored predictions still catch a change
        return type(value).__qualname__


def _code(code: types.CodeType) -> str:
    constants = [
        _code(part)
        if isinstance(part, types.CodeType)
        else repr(sorted(part, key=repr) if isinstance(part, frozenset) else part)
        for part in code.co_consts
    ]
    return repr((code.co_code, code.co_names, constants))


def _is_plain(value: Any) -> bool:
    return isinstance(value, _PLAIN) or (isinstance(value, tuple | list) and all(map(_is_plain, value)))
