"""The typed spec: reading, overrides, and errors with key and line."""

from rsweep.spec.arithmetic import settings_at
from rsweep.spec.loading import load, revise
from rsweep.spec.schema import json_schema
from rsweep.spec.secrets import redact
from rsweep.spec.types import Questions, Spec
from rsweep.spec.writing import describe, dump

__all__ = ["Questions", "Spec", "describe", "dump", "json_schema", "load", "redact", "revise", "settings_at"]
