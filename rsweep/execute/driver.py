"""Getting ladders' cells into the store, and keeping the manifest true meanwhile."""

import json
import logging
import time
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

from rsweep import catalog
from rsweep.errors import RunError
from rsweep.execute import ladders, plan, progress, record
from rsweep.execute.faults import patiently
from rsweep.execute.job import SweepJob
from rsweep.execute.ladders import Ladder
from rsweep.execute.setup import Setup
from rsweep.execute.work import Executor, Receipt
from rsweep.models import sources
from rsweep.spec.types import OwnMetric
from rsweep.store import partition
from rsweep.store.folder import Folder, cell_name
from rsweep.store.manifest import Condition, Effort, Finding, Manifest, Search, SetAside
from rsweep.store.stored import StoredRun

_warn = logging.getLogger("rsweep").warning


def job_for(setup: Setup, work: Sequence[Ladder], output: str) -> SweepJob:
    spec, readers = setup.spec, [source.dataset.reader for source in setup.sources]
    own = [
        name
        for a in spec.robustness.values()
        for name in [*a.algorithm, *(step.algorithm for step in a.then)]
    ]
    metrics = tuple(metric for metric in spec.metrics if isinstance(metric, OwnMetric))
    references = [catalog.find(name).target for name in own] + [
        m.source for m in metrics if isinstance(m.source, str)
    ]
    inputs = [
        *(
            place
            for reader in readers
            for place in [*getattr(reader, "locations", ()), *getattr(reader, "local_files", ())]
        ),
        *(file for model in spec.models.values() for file in sources.files(model)),
        *(
            file
            for file, _, _ in (reference.rpartition(":") for reference in references)
            if file.endswith(".py")
        ),
    ]
    return SweepJob(
        key=uuid.uuid4().hex,
        resources=spec.resources,
        output=output,
        inputs=tuple(dict.fromkeys(inputs)),
        batch_size=max(ladder.batch for ladder in work),
        subjects=setup.subjects,
        ladders=tuple(work),
        seed=spec.seed,
        clean_batch=setup.sizes.batch,
        own_metrics=metrics,
        profile=setup.source.dataset.profile,
    )


class Driver:
    def __init__(self, setup: Setup, folder: Folder, executor: Executor, opening: Manifest) -> None:
        self.setup, self.folder, self.executor, self.opening = setup, folder, executor, opening
        self.ladders: list[Ladder] = []
        self.findings: list[Finding] = list(setup.findings)
        self.searches: list[Search] = []
        self.set_aside: list[SetAside] = []
        self._receipts: list[Receipt] = []
        self._checked: set[str] = set()
        self._verified: set[str] = set()
        self._cells: set[str] = set()
        self._reused = 0
        self._sample_sets = dict(opening.sample_sets)
        self._started = time.perf_counter()
        self._worker_seconds, self._workers = 0.0, 0

    def compute(self, work: Sequence[Ladder]) -> None:
        """Add ladders to the sweep, and run whatever of them is not yet in the store."""
        self.ladders += work
        for ladder in work:
            for message in ladders.reach_warnings(ladder):
                self._note(ladder.first, "short_reach", message, suspect=False)
        for source in self.setup.sources:
            if source.key in {rung.condition.samples for ladder in work for rung in ladder.rungs}:
                self._sample_sets[source.key] = source.record
                patiently(partial(self.folder.put_samples, source.key, source.samples))
        self.save("running")
        todo = patiently(
            lambda: plan.plan(self.setup, work, self.folder, self.executor.workers, self._verified)
        )
        self._reused += len(todo.cells - todo.missing - self._cells)
        self._cells |= todo.cells
        if todo.shards:
            self._run(job_for(self.setup, work, self.folder.location), todo.shards)
        refuted = [ladder for ladder in work if not patiently(partial(self._review, ladder))]
        if refuted:
            self.replace(refuted, [ladders.without_bisect(self.setup, ladder) for ladder in refuted])

    def replace(self, old: Sequence[Ladder], new: Sequence[Ladder]) -> None:
        """Take ladders out of the sweep, and compute others in their place."""
        self.ladders = [ladder for ladder in self.ladders if not any(ladder is other for other in old)]
        self.compute(new)

    def save(self, state: str, patient: bool = True) -> StoredRun:
        """Publish the manifest as things stand."""
        models, assessors = list(self.setup.subjects), ["clean", *self.setup.spec.robustness]
        checked = [
            rung.condition.model_copy(update={"checked": ladder.check in self._checked})
            for ladder in self.ladders
            for rung in ladder.rungs
        ]
        algorithms = {
            name: position for position, name in enumerate(dict.fromkeys(c.algorithm for c in checked))
        }
        checked.sort(
            key=lambda c: (
                models.index(c.model),
                assessors.index(c.assessor),
                algorithms[c.algorithm],
                c.levels.harshness(c.level) if c.levels else 0,
            )
        )
        changes: dict[str, Any] = {
            "state": state,
            "updated": record.now(),
            "sample_sets": self._sample_sets,
            "conditions": tuple(checked),
            "findings": tuple(dict.fromkeys(self.findings)),
            "searches": tuple(self.searches),
            "set_aside": tuple(self.set_aside),
            "effort": self._effort(),
        }
        manifest = self.opening.model_copy(update=changes)
        publish = partial(self.folder.put_manifest, manifest)
        if patient:
            patiently(publish)
        else:
            publish()
        return StoredRun(self.folder, manifest)

    def _run(self, job: SweepJob, shards: Sequence[plan.BlockShard]) -> None:
        last = time.perf_counter()
        with progress.bar(self.setup.spec, sum(shard.cost for shard in shards)) as advance:
            for result in self.executor.run(job, shards):
                workers, previous, last = self.executor.workers, last, time.perf_counter()
                self._worker_seconds += workers * (last - previous)
                self._workers = max(self._workers, workers)
                if isinstance(result, SetAside):
                    self.set_aside.append(result)
                else:
                    self._receipts.append(result)
                    advance(shards[result.shard].cost)

    def _review(self, ladder: Ladder) -> bool:
        """Take in what the checks and the audit found. False if the audit refutes the bisection."""
        if ladder.first.shortcuts == "bisect" and not self._audit(ladder):
            return False
        if ladder.check is None or (content := self.folder.get(ladder.check)) is None:
            return True
        try:
            notices = [
                (str(check), str(message), bool(suspect)) for check, message, suspect in json.loads(content)
            ]
        except (ValueError, TypeError) as error:
            raise RunError(
                f"{self.folder.path(ladder.check)} is damaged. Delete it and run again."
            ) from error
        for check, message, suspect in notices:
            self._note(ladder.first, check, message, suspect)
        self._checked.add(ladder.check)
        return True

    def _audit(self, ladder: Ladder) -> bool:
        model = self.setup.subjects[ladder.first.model].key
        names = [cell_name(model, ladder.first.key, block.key) for block in self.setup.source.blocks]
        audits = [
            partition.notes(cell).get("audit", {}) for name in names if (cell := self.folder.get_cell(name))
        ]
        attacked, contradicted = (
            sum(audit.get(key, 0) for audit in audits) for key in ("attacked", "contradicted")
        )
        message = f"{attacked:,} inferred outcomes were attacked directly, and all held."
        if contradicted:
            message = (
                f"{contradicted:,} attacks failed or broke a sample that had survived a larger eps, so "
                "nothing is inferred: the full ladder was run."
            )
        self.findings.append(_finding(ladder.first, "bisect_audit", message, suspect=False))
        return not contradicted

    def _note(self, about: Condition, check: str, message: str, suspect: bool) -> None:
        finding = _finding(about, check, message, suspect)
        if check == "short_reach" and finding not in self.findings:
            _warn(f"{about.assessor}: {message}")
        self.findings.append(finding)

    def _effort(self) -> Effort:
        computed = sum(receipt.cells for receipt in self._receipts)
        busy = sum(receipt.seconds for receipt in self._receipts)
        return Effort(
            seconds=time.perf_counter() - self._started,
            workers=self._workers,
            busy=min(1.0, busy / self._worker_seconds) if self._worker_seconds else 0.0,
            cells_computed=computed,
            cells_reused=self._reused,
            outcomes=sum(receipt.outcomes for receipt in self._receipts),
            forward_passes=sum(receipt.forward_passes for receipt in self._receipts),
            backward_passes=sum(receipt.backward_passes for receipt in self._receipts),
            peak_worker_bytes=max((receipt.peak_bytes for receipt in self._receipts), default=0),
        )


def _finding(about: Condition, check: str, message: str, suspect: bool) -> Finding:
    return Finding(
        model=about.model,
        assessor=about.assessor,
        algorithm=about.algorithm,
        check=check,
        message=message,
        suspect=suspect,
    )
