"""Runs shards one by one in this process, where a debugger can reach them."""

import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rsweep.execute import machine
from rsweep.execute.faults import Backlog, Fault, Kind
from rsweep.execute.work import Job, Place, Receipt, Shard
from rsweep.spec.types import Resources
from rsweep.store.manifest import SetAside


class _Overdue(BaseException):
    """Not an `Exception`, so that the shard cannot take it for one sample's failure."""


class Inline:
    workers = 1

    def __init__(self, resources: Resources) -> None:
        self.place: Place = machine.local_need(resources).place

    def start(self) -> None:
        """This process is the worker."""

    def run(self, job: Job, shards: Sequence[Shard]) -> Iterator[Receipt | SetAside]:
        backlog = Backlog(job, shards)
        while backlog:
            if (position := backlog.take()) is None:
                time.sleep(0.05)
                continue
            try:
                with _time_limit(job.resources.shard_timeout):
                    receipt = job.run(shards[position], self.place)
            except (Exception, SystemExit, _Overdue) as error:
                fault = Fault.of(error)
                if fault.kind is Kind.REFUSED or type(error).__name__ == "BdbQuit":
                    raise
                if isinstance(error, _Overdue):
                    fault = replace(fault, kind=Kind.TIMEOUT)
                if given_up := backlog.failed(position, fault):
                    yield given_up
            else:
                yield receipt


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Only the main thread can be interrupted, and the caller's own alarm or debugger comes first."""
    if (
        not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
        or signal.getitimer(signal.ITIMER_REAL)[0]
    ):
        yield
        return

    def overdue(*_: object) -> None:
        if "pdb" not in sys.modules or sys.gettrace() is None:
            raise _Overdue

    before = signal.signal(signal.SIGALRM, overdue)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if before is None else before)
