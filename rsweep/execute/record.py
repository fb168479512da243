"""The manifest of a sweep in progress."""

import os
import platform
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import psutil

import rsweep
from rsweep.catalog import Kind
from rsweep.errors import RunError
from rsweep.execute.setup import Setup
from rsweep.models import sources
from rsweep.spec import describe, redact
from rsweep.spec.types import Assessor, OwnMetric, Visualiser
from rsweep.store.folder import MANIFEST, Folder
from rsweep.store.manifest import Manifest, ModelRecord

_LIBRARIES = (
    "torch",
    "torchattacks",
    "foolbox",
    "imagecorruptions-imaug",
    "timm",
    "numpy",
    "polars",
    "pyarrow",
    "ray",
)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def earlier(folder: Folder) -> Manifest | None:
    """The manifest that is being resumed. A damaged one is replaced; a later rsweep's is left alone."""
    if folder.get(MANIFEST) is None:
        return None
    try:
        return folder.manifest()
    except RunError:
        return None


def opening(setup: Setup, before: Manifest | None, device: str) -> Manifest:
    """A manifest with everything but the conditions and what running them gave."""
    spec, modality = setup.spec, setup.source.dataset.modality
    own = [
        m.model_copy(update={"source": sources.describe(m.source)}) if isinstance(m, OwnMetric) else m
        for m in spec.metrics
    ]
    tracking = spec.tracking
    if tracking is not None:
        tracking = tracking.model_copy(update={key: redact(text) for key, text in tracking if text})
    return Manifest(
        id=before.id if before else uuid.uuid4().hex,
        name=spec.name,
        seed=spec.seed,
        started=before.started if before else now(),
        task=setup.task,
        modality="+".join(dict.fromkeys(modality.values())) if isinstance(modality, Mapping) else modality,
        labelled=setup.labelled,
        class_names=setup.source.dataset.class_names,
        spec=describe(spec) | {"task": setup.task},
        questions=spec.questions().model_copy(
            update={"metrics": own or ([] if setup.labelled else ["flip_rate"])}
        ),
        tracking=tracking,
        visualisers={name: _visualisers(assessor) for name, assessor in spec.robustness.items()},
        models=tuple(
            ModelRecord(name=name, key=s.key, source=sources.describe(s.spec.source), classes=s.facts.classes)
            for name, s in setup.subjects.items()
        ),
        sample_sets={setup.source.key: setup.source.record},
        conditions=(),
        versions=_versions(),
        hardware={
            "device": device,
            "driver": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
            f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        },
    )


def _visualisers(assessor: Assessor) -> list[Visualiser]:
    kinds = {row.kind for row in assessor.rows()}
    default: Sequence[Visualiser] = [Visualiser(target="ImagePairVisualiser")] * (
        kinds <= {Kind.BUDGET, Kind.MINIMUM}
    )
    names: dict[str, Any] = {"show_sample_names": assessor.runtime.show_sample_names}
    chosen = default if assessor.visualisers is None else assessor.visualisers
    return [one.model_copy(update={"call": names | one.call}) for one in chosen]


def _versions() -> dict[str, str]:
    found = {"rsweep": rsweep.__version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found
