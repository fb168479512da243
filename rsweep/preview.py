"""Sheets of samples × levels, drawn from a sweep of a few samples."""

import re
import tempfile
from collections.abc import Sequence
from itertools import groupby

from rsweep import analysis, storage, sweep
from rsweep.catalog import Kind
from rsweep.errors import RunError, SpecError
from rsweep.execute.ladders import KEPT_EXAMPLES
from rsweep.execute.subjects import task_of_metrics
from rsweep.execute.work import Options
from rsweep.outputs.sheet import sheet
from rsweep.spec.types import Baseline, Runtime, Spec
from rsweep.store.examples import Examples

_DRAWN = (Kind.TRANSFORM, Kind.BUDGET, Kind.MINIMUM)


def write_sheets(spec: Spec, out: str) -> list[str]:
    """One PNG for each algorithm, or a text file where the inputs are not images."""
    written = []
    with tempfile.TemporaryDirectory(prefix="rsweep-") as scratch:
        run = sweep.fill(_of_few_samples(spec), scratch, Options("inline"))
        if run.manifest.set_aside:
            raise RunError(f"The preview failed: {run.manifest.set_aside[0].error}")
        ladders = groupby(run.manifest.conditions, lambda c: (c.assessor, c.algorithm))
        for (assessor, algorithm), ladder in ladders:
            columns = [
                (analysis.level_name(condition.level) or "perturbed", kept)
                for condition in ladder
                if (kept := run.examples(condition)) and kept.sample_ids
            ]
            if not columns:
                continue
            title = re.sub(r"[^>+]*/", "", algorithm)  # without the folders of the user's files
            images = columns[0][1].clean.ndim == 4
            name = re.sub(r"[^\w.-]+", "-", f"{assessor}-{title}")[:200] + (".png" if images else ".txt")
            written.append(storage.join(storage.resolve(out), name))
            storage.write(written[-1], sheet(f"{assessor}: {title}", columns) if images else _lines(columns))
    return written


def _of_few_samples(spec: Spec) -> Spec:
    """The first model under the assessors that change their inputs, and nothing that asks about results."""
    assessors = {
        name: one.model_copy(update={"runtime": Runtime(), "repeats": 1})
        for name, one in spec.robustness.items()
        if one.rows()[0].kind in _DRAWN
    }
    if not assessors:
        raise SpecError(
            f"{spec.where('robustness')}: no assessor changes its inputs, so there is nothing to draw."
        )
    few = {
        "models": dict(list(spec.models.items())[:1]),
        "data": spec.data.model_copy(update={"limit": min(spec.data.limit or KEPT_EXAMPLES, KEPT_EXAMPLES)}),
        "robustness": assessors,
        "task": spec.task or task_of_metrics(spec),
        "metrics": [],
        "requirements": [],
        "slices": [],
        "cluster_by": None,
        "mce_baseline": Baseline(),
        "checks": False,
        "tracking": None,
    }
    return spec.model_copy(update=few)


def _lines(columns: Sequence[tuple[str, Examples]]) -> bytes:
    """Sample by sample: its id, the level and the text, between tabs."""
    first = columns[0][1]
    parts = [("clean", first, first.clean), *((heading, kept, kept.perturbed) for heading, kept in columns)]
    rows = [
        (sample, heading, text)
        for heading, kept, texts in parts
        for sample, text in zip(kept.sample_ids, texts, strict=True)
    ]
    return "".join("\t".join(row) + "\n" for row in sorted(rows, key=lambda row: row[0])).encode()
