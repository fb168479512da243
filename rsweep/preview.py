"""Sheets of samples × levels, drawn from a sweep of a few samples."""

import re
import tempfile
from itertools import groupby

from rsweep import analysis, storage, sweep
from rsweep.catalog import Kind
from rsweep.errors import RunError, SpecError
from rsweep.execute.ladders import KEPT_EXAMPLES
from rsweep.execute.work import Options
from rsweep.outputs.sheet import sheet
from rsweep.spec.types import Spec

_DRAWN = (Kind.TRANSFORM, Kind.BUDGET, Kind.MINIMUM)


def write_sheets(spec: Spec, out: str) -> list[str]:
    """One PNG for each algorithm, or a text file where the inputs are not images."""
    assessors = {name: one for name, one in spec.robustness.items() if one.rows()[0].kind in _DRAWN}
    if not assessors:
        raise SpecError(
            f"{spec.where('robustness')}: no assessor changes its inputs, so there is nothing to draw."
        )
    few = {
        "models": dict(list(spec.models.items())[:1]),
        "data": spec.data.model_copy(update={"limit": KEPT_EXAMPLES}),
        "robustness": assessors,
        **{
            "requirements": [],
            "metrics": [],
            "slices": [],
            "cluster_by": None,
            "checks": False,
            "tracking": None,
        },
    }
    written = []
    with tempfile.TemporaryDirectory(prefix="rsweep-") as scratch:
        run = sweep.fill(spec.model_copy(update=few), scratch, Options("inline"))
        if run.manifest.set_aside:
            raise RunError(f"The preview failed: {run.manifest.set_aside[0].error}")
        for (assessor, algorithm), ladder in groupby(
            run.manifest.conditions[1:], lambda c: (c.assessor, c.algorithm)
        ):
            columns = [
                (analysis.level_name(c.level) or "perturbed", kept)
                for c in ladder
                if (kept := run.examples(c))
            ]
            stem = storage.join(
                storage.resolve(out), re.sub(r"[^\w.-]+", "-", f"{assessor}-{algorithm.rpartition('/')[2]}")
            )
            if columns[0][1].clean.ndim == 4:
                written.append(f"{stem}.png")
                storage.write(written[-1], sheet(f"{assessor}: {algorithm}", columns))
                continue
            lines = [
                f"{sample}\t{heading}\t{text}"
                for heading, kept, texts in [
                    ("clean", columns[0][1], columns[0][1].clean),
                    *((h, k, k.perturbed) for h, k in columns),
                ]
                for sample, text in zip(kept.sample_ids, texts, strict=True)
            ]
            written.append(f"{stem}.txt")
            storage.write(
                written[-1], "\n".join([*sorted(lines, key=lambda line: line.split("\t")[0]), ""]).encode()
            )
    return written
