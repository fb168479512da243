"""The pipeline: spec, plan, executor, store, analysis, outputs."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import torch

from rsweep import results, storage
from rsweep.errors import RunError, SpecError
from rsweep.execute import plan, record, search, subjects, vetting
from rsweep.execute.driver import Driver
from rsweep.execute.estimate import Estimate, estimate
from rsweep.execute.executors import open_executor
from rsweep.execute.faults import patiently
from rsweep.execute.ladders import Ladder
from rsweep.execute.setup import set_up
from rsweep.execute.work import Options
from rsweep.outputs.tracking import warm_up
from rsweep.results import Published, Run
from rsweep.spec import load, redact
from rsweep.spec.types import Spec
from rsweep.store.folder import Folder
from rsweep.store.stored import StoredRun

SpecLike = str | os.PathLike[str] | Mapping[str, Any] | Spec


def run(
    spec: SpecLike,
    out: str | os.PathLike[str] | None = None,
    *,
    overrides: Sequence[str] = (),
    executor: Literal["ray", "inline"] = "ray",
    workers: int | None = None,
    address: str | None = None,
) -> Run:
    """Run a sweep into `out` (default: runs/NAME), computing only the cells that are not there yet.

    `spec` is a path, a dict or a `Spec`; in the last two, the model and the data may be live objects. A sweep
    that ends incomplete raises `RunError` once everything else is saved.
    """
    overrides = [overrides] if isinstance(overrides, str) else overrides
    with torch.inference_mode(False), torch.enable_grad():  # the caller may have switched gradients off
        done, _ = sweep(load(spec, overrides), out, Options(executor, workers, address))
    if why := results.overview(done).incompleteness():
        raise RunError(f"{done.path}: {why}")
    return done


def sweep(spec: Spec, out: str | os.PathLike[str] | None, options: Options) -> tuple[Run, Published]:
    done = Run(fill(spec, location(spec, out), options))
    with _store_errors(done.path):
        return done, patiently(lambda: results.publish(done, own_code=True, tracking=spec.tracking))


def fill(spec: Spec, out: str, options: Options) -> StoredRun:
    """Compute the missing cells, and leave a manifest that says how far it got."""
    spec, folder = _vetted(spec), Folder(out)
    with _store_errors(out), open_executor(options, spec.resources) as executor:
        before, device = patiently(lambda: record.earlier(folder)), executor.place.device
        if before is None:  # a resumed run may have nothing to do
            executor.start()
        threading.Thread(target=warm_up, args=(spec.tracking,), daemon=True).start()
        setup = set_up(spec, device, folder, write=True)
        work, quests = search.first_ladders(setup)
        driver = Driver(setup, folder, executor, record.opening(setup, before, device))
        if before is not None:
            patiently(lambda: results.withdraw(folder))
        try:
            driver.compute(work)
            search.search(driver, quests)
        except BaseException as error:
            with suppress(OSError):
                driver.save(
                    "stopped" if isinstance(error, KeyboardInterrupt) else "incomplete", patient=False
                )
            raise
        finally:
            subjects.unload()
        return driver.save("incomplete" if driver.set_aside else "complete")


@dataclass(frozen=True)
class Outlook:
    """What `rsweep plan` shows."""

    samples: int
    ladders: list[Ladder]
    searches: int
    plan: plan.Plan
    workers: int
    device: str
    estimate: Estimate


def look_ahead(spec: Spec, out: str, options: Options) -> Outlook:
    """Check everything that `fill` would check, and write nothing."""
    spec, folder = _vetted(spec), Folder(out)
    with _store_errors(out), open_executor(options, spec.resources) as executor:
        place, workers = executor.place, executor.workers
        setup = set_up(spec, place.device, folder, write=False)
        work, quests = search.first_ladders(setup)
        todo = plan.plan(setup, work, folder, workers, trusted=None)
    samples = setup.source.samples.height
    return Outlook(
        samples, work, len(quests), todo, workers, place.device, estimate(setup, work, todo, place)
    )


def location(spec: Spec, out: str | os.PathLike[str] | None) -> str:
    name = "".join(letter if letter.isalnum() or letter in "-_" else "-" for letter in spec.name)
    found = storage.resolve(f"runs/{name[:100] or 'sweep'}" if out is None else out)
    if not storage.is_uri(found) and storage.is_file(found):
        raise SpecError(f"{found} is a file. Give a folder for the run.")
    return found


def _vetted(spec: Spec) -> Spec:
    spec = vetting.with_normalisation_in_models(spec)
    vetting.vet_settings(spec)
    return spec


@contextmanager
def _store_errors(out: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"The sweep into {out} cannot go on: {redact(str(error)).rstrip('.')}. What was finished is "
            "kept; mend the storage and run the same command again."
        ) from error
