"""Robustness sweeps that answer whether a model may ship.

The public surface is this module's `__all__` and `rsweep.robustness`. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rsweep.errors import DataError, ModelError, RsweepError, RunError, SampleNamesLengthError, SpecError

if TYPE_CHECKING:
    from rsweep.results import Run, open
    from rsweep.spec.types import Spec
    from rsweep.sweep import run

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "ModelError",
    "RsweepError",
    "Run",
    "RunError",
    "SampleNamesLengthError",
    "Spec",
    "SpecError",
    "open",
    "run",
]

# Imported on first use, so that `rsweep --help` is quick and opening a run needs no torch.
_HOMES = {"Run": "results", "open": "results", "Spec": "spec.types", "run": "sweep"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rsweep' has no attribute '{name}'")
    return getattr(importlib.import_module(f"rsweep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
