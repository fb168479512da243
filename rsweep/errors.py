"""The errors that rsweep raises on purpose. Each says where, what and what next."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class RsweepError(Exception):
    """The base of every error that rsweep raises on purpose."""

    exit_code = 2


class SpecError(RsweepError):
    """The spec, an override or a request to a stored run cannot be used."""


class SampleNamesLengthError(SpecError):
    """`sample_names` does not hold one name for each sample."""


class DataError(RsweepError):
    """The data or its labels cannot be used."""


class ModelError(RsweepError):
    """The model cannot be loaded, or would give numbers that mean nothing."""


class RunError(RsweepError):
    """The run failed or is incomplete."""

    exit_code = 1


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error: the nearest known word, else the choices if they are few."""
    by_lower = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f' Did you mean "{by_lower[near[0]]}"?'
    return f" Choose from: {', '.join(by_lower.values())}." if 0 < len(by_lower) <= 16 else ""


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names for a message, and how many more there are."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or give the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SpecError(
            f'{purpose} needs {module.partition(".")[0]}. Install it with: pip install ".[{extra}]" '
            "in the rsweep checkout."
        ) from error
