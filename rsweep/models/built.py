"""A model as its source gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rsweep.catalog.metrics import Task
from rsweep.data import Classes, Framing


@dataclass(frozen=True)
class Built:
    net: Any  # a module or any callable on a batch
    framing: Framing = field(default_factory=Framing)
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    classes: Classes = field(default_factory=Classes)
    task: Task | None = None
    identity: Any = None  # JSON-like: what decides its outputs beside its state
