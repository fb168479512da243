"""A spec as plain JSON values: whole, to run elsewhere, or without secrets, for the record."""

import math
import os
from typing import Any

from rsweep.errors import SpecError
from rsweep.spec import limits
from rsweep.spec.places import Key
from rsweep.spec.secrets import HIDDEN, is_secret, redact
from rsweep.spec.shapes import is_typed
from rsweep.spec.types import Spec, live_name

_USERS_NAMES = ("models", "robustness", "slices", "input", "modality")  # their keys say nothing of secrets


def describe(spec: Spec) -> dict[str, Any]:
    """For manifests, reports and logs: live objects are named by their type, and secrets are taken out."""
    return {name: _described(value, (name,)) for name, value in spec}


def dump(spec: Spec) -> dict[str, Any]:
    """Everything, secrets included, such that `load(dump(spec)) == spec`."""
    return {name: _dumped(value, (name,), spec) for name, value in spec}


def _described(value: Any, key: Key) -> Any:
    if value is None or isinstance(value, bool):
        return value
    names = [part for part in key[:-1] if isinstance(part, str)]
    if is_secret(str(key[-1])) and not (names and names[-1] in _USERS_NAMES):
        return HIDDEN
    if isinstance(value, str | os.PathLike):
        return redact(os.fspath(value))
    if _is_live(value, key):
        return live_name(value)
    if isinstance(value, int | float):
        return value if isinstance(value, int) or math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [_described(item, (*key, index)) for index, item in enumerate(value)]
    return {str(name): _described(item, (*key, str(name))) for name, item in dict(value).items()}


def _dumped(value: Any, key: Key, spec: Spec) -> Any:
    if value is None or isinstance(value, bool | str):
        return value
    if _is_live(value, key) or (isinstance(value, dict) and not all(isinstance(name, str) for name in value)):
        raise SpecError(
            f"{spec.where(*key)}: {live_name(value)} lives in this process and cannot be sent to a cluster. "
            "Give a file, or file.py:name."
        )
    if isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [_dumped(item, (*key, index), spec) for index, item in enumerate(value)]
    return {name: _dumped(item, (*key, name), spec) for name, item in dict(value).items()}


def _is_live(value: Any, key: Key) -> bool:
    if type(value) not in (list, tuple, dict):
        return not (is_typed(value) or isinstance(value, int | float))
    # A list or a dict in the place of a path is the data itself.
    is_data = key[-1] == "source" and (key[-2] in ("data", "labels") or "call" in key)
    return is_data or len(key) > limits.NESTING + 2
