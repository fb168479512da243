"""Checks on each node of a cluster for what would otherwise fail late, or lose outcomes silently."""

import os
import platform
import secrets
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from rsweep import storage
from rsweep.errors import some
from rsweep.execute.faults import patiently
from rsweep.execute.work import Job
from rsweep.spec.secrets import redact

# The driver's versions go into the keys of the cells that the workers compute.
LIBRARIES = (
    "torch",
    "torchvision",
    "timm",
    "transformers",
    "torchattacks",
    "foolbox",
    "imagecorruptions-imaug",
    "numpy",
    "pillow",
    "scikit-learn",
    "rdkit",
    "onnxruntime",
    "polars",
    "pyarrow",
)
_OPTIONAL = ("transformers", "rdkit", "onnxruntime")


@dataclass(frozen=True)
class Probe:
    """What the driver sees."""

    output: str
    marker: str  # a file that the driver wrote there; a folder of the same name on another disk lacks it
    inputs: Mapping[str, int | None]  # sizes; None for a folder
    versions: Mapping[str, str]
    passed: frozenset[str] = frozenset()  # the nodes that were checked before work began


def lay(job: Job) -> Probe:
    marker = storage.join(job.output, ".drafts", f"driver-{secrets.token_hex(8)}")
    patiently(lambda: storage.write(marker, b"rsweep"))
    sizes = patiently(lambda: {location: _size(location) for location in job.inputs if _exists(location)})
    return Probe(job.output, marker, sizes, versions())


def clear(probe: Probe) -> None:
    _remove(probe.marker)


def look(probe: Probe) -> list[str]:
    """What is wrong on this node, each with its fix. An `OSError` means that the storage did not answer."""
    problems = [
        f"has {name} {found.get(name, 'missing')}, the driver {version}. Use one image on every node."
        for found in [versions()]
        for name, version in probe.versions.items()
        if found.get(name) != version and (name in found or name not in _OPTIONAL)
    ]
    for location, size in probe.inputs.items():
        if not _exists(location) or not (storage.is_uri(location) or os.access(location, os.R_OK)):
            problems.append(f"cannot read {redact(location)}. Mount it on every node, or put it on s3://.")
        elif _size(location) != size:
            problems.append(f"has another {redact(location)} than the driver. Give all nodes the same file.")
    if not storage.is_file(probe.marker):
        return [
            *problems,
            f"does not see what the driver wrote to {redact(probe.output)}. "
            "Give --out a folder that every node mounts, or s3://.",
        ]
    try:
        storage.write(trial := f"{probe.marker}-{secrets.token_hex(8)}", b"rsweep")
        _remove(trial)
    except PermissionError:
        problems.append(f"may not write to {redact(probe.output)}. Give Ray's user the right to.")
    return problems


def complaint(problems: Mapping[str, Sequence[str]]) -> str:
    """One line for each problem, with the nodes that have it."""
    nodes: dict[str, list[str]] = {}
    for node, found in problems.items():
        for problem in found:
            nodes.setdefault(problem, []).append(node)
    lines = (f"  node {some(names)}: {problem}" for problem, names in nodes.items())
    return "\n".join(["The cluster cannot run this sweep:", *lines])


def versions() -> dict[str, str]:
    """Without a build's label, since a head without a GPU may well have torch's CPU build."""
    found = {"Python": ".".join(platform.python_version_tuple()[:2])}
    if own := getattr(sys.modules["rsweep"], "__version__", None):
        found["rsweep"] = own
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name).partition("+")[0]
    return found


def _exists(location: str) -> bool:
    return storage.is_file(location) or storage.is_folder(location)


def _size(location: str) -> int | None:
    system, path = storage.filesystem(location)
    size: int | None = system.get_file_info(path).size
    return size


def _remove(location: str) -> None:
    system, path = storage.filesystem(location)
    with suppress(OSError):
        system.delete_file(path)
