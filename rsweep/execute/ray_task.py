"""What a Ray worker does around the shard function, and what it leaves behind when it dies."""

import faulthandler
import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TextIO

import ray
from ray.experimental import internal_kv

from rsweep.errors import RunError, SpecError
from rsweep.execute import preflight
from rsweep.execute.faults import Fault, Kind
from rsweep.execute.work import Job, Place, Receipt

NAMESPACE = b"rsweep"
_REPLACED = "This worker was bound to another GPU."
_TIMED_OUT = "Timeout ("  # how faulthandler begins


@dataclass(frozen=True)
class Order:
    """What all tasks of a job are told. It is small, as each task carries it."""

    key: str
    place: Place
    timeout: float
    host: str | None  # in a caller's session: a key that stands as long as the workers are wanted


@dataclass(frozen=True)
class Parcel:
    """What a worker fetches once."""

    job: bytes
    path: list[str]  # where the driver found the modules that the job names
    probe: preflight.Probe | None


@dataclass
class _Worker(logging.Handler):
    key: str | None = None
    job: Job | None = None
    gpus: list[str] | None = None
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__init__(logging.WARNING)

    __hash__ = object.__hash__

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.warnings) < 100:
            self.warnings.append(record.getMessage())


_worker = _Worker()


def run(order: Order, parcel: list[Any], shard: bytes, attempt: str) -> tuple[Receipt | Fault, list[str]]:
    """One try of one shard, and its warnings. The parcel's reference is in a list, or Ray would fetch it."""
    _worker.warnings = []
    try:
        with _witness(attempt, order.timeout) as note:
            _settle(order, note)
            try:
                job = _job(order.key, parcel[0])
                return job.run(pickle.loads(shard), order.place), _worker.warnings
            except BaseException as error:  # the user's code may call sys.exit
                fault = Fault.of(error)
                if "CUDA error" in fault.message and fault.kind is not Kind.OUT_OF_MEMORY:
                    _die(note, fault.traceback)  # every later CUDA call in this process would fail too
                return fault, _worker.warnings
    except OSError as error:
        return Fault.of(error), _worker.warnings


def whereabouts(attempt: str) -> tuple[str, str]:
    """The node of a try that has started and not ended, and its note there; else both are empty."""
    node, _, note = (
        (internal_kv._internal_kv_get(attempt, namespace=NAMESPACE) or b"").decode().partition(" ")
    )
    return node, note


def last_words(note: str) -> str:
    with suppress(OSError):
        words = Path(note).read_text(errors="replace")
        Path(note).unlink()
        return words
    return ""


def cause_of_death(words: str) -> Fault:
    if words.startswith(_REPLACED):
        return Fault(Kind.DISPLACED, words)
    if words.startswith(_TIMED_OUT):
        return Fault(Kind.TIMEOUT, "", words)
    lines = words.strip().splitlines()
    reason = next((line for line in reversed(lines) if "Fatal Python" in line or "CUDA error:" in line), "")
    return Fault(Kind.CRASH, f"Its worker process died. {reason}".strip(), words)


@contextmanager
def _witness(attempt: str, timeout: float) -> Iterator[TextIO]:
    """A note that gets the stack if the process crashes or hangs. The watchdog needs no interpreter lock."""
    path = Path(ray._private.worker._global_node.get_logs_dir_path(), f"rsweep-{attempt}.txt")
    where = f"{ray.get_runtime_context().get_node_id()} {path}"
    with path.open("w") as note:
        internal_kv._internal_kv_put(attempt, where, namespace=NAMESPACE)
        faulthandler.enable(note, all_threads=False)
        faulthandler.dump_traceback_later(min(timeout, 1e8), exit=True, file=note)
        try:
            yield note
        finally:
            faulthandler.cancel_dump_traceback_later()
            faulthandler.disable()
            path.unlink(missing_ok=True)
            internal_kv._internal_kv_del(attempt, namespace=NAMESPACE)


def _settle(order: Order, note: TextIO) -> None:
    gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
    if _worker.gpus is None:
        _worker.gpus = gpus
        logging.getLogger("rsweep").addHandler(_worker)
        if order.host:
            threading.Thread(target=_leave_with, args=(order.host,), daemon=True).start()
    elif _worker.gpus != gpus:
        # Ray may hand a warm worker another GPU, but CUDA stays with the one that it saw first.
        _die(note, _REPLACED)


def _job(key: str, reference: Any) -> Job:
    if _worker.key != key or _worker.job is None:
        _worker.job = None
        parcel: Parcel = ray.get(reference)
        probe, node = parcel.probe, ray.get_runtime_context().get_node_id()
        if probe and node not in probe.passed and (problems := preflight.look(probe)):  # it joined late
            raise RunError(preflight.complaint({ray.util.get_node_ip_address(): problems}))
        sys.path.extend(entry for entry in parcel.path if entry not in sys.path)
        try:
            _worker.key, _worker.job = key, pickle.loads(parcel.job)
        except (ImportError, AttributeError) as error:
            raise SpecError(
                f"A worker cannot rebuild the model or the data: {error}. Install that module on every node, "
                "name the model as file.py:name, or use the inline executor."
            ) from error
    return _worker.job


def _leave_with(host: str) -> None:
    """Ray would keep this process, and the model in it, for as long as the caller's session lasts."""
    while internal_kv._internal_kv_exists(host, namespace=NAMESPACE):
        time.sleep(2)
    os._exit(0)


def _die(note: TextIO, words: str) -> NoReturn:
    note.write(words)
    note.flush()
    os._exit(1)
