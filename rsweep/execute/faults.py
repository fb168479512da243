"""What a failure means: end the run, try the shard again, or set it aside."""

import errno
import heapq
import logging
import re
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

from rsweep.errors import RsweepError, RunError
from rsweep.execute.work import Job, Shard
from rsweep.spec.secrets import redact
from rsweep.store.manifest import SetAside

T = TypeVar("T")

STORAGE_WAITS = (2.0, 12.0, 60.0)  # seconds before each further try; the last one repeats
CRASH_WAITS = (0.2, 1.0, 5.0)
DRIVER_WAITS = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 15.0, 15.0, 15.0)
FREE_TRIES = 20  # for faults that are not the shard's; bounded, since a shard can take its node down

_OUT_OF_MEMORY = re.compile(
    r"(CUDA|HIP|MPS backend|CUDA error:) out of memory|CUBLAS_STATUS_ALLOC_FAILED|std::bad_alloc"
    r"|DefaultCPUAllocator: (can't allocate|not enough) memory|Failed to allocate memory"
)
_FULL = re.compile(r"No space left on device|Disk quota exceeded|XMinioStorageFull|QuotaExceeded")
_DENIED = re.compile(r"ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH")
_LASTING = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.ENAMETOOLONG,
)

log = logging.getLogger("rsweep")


class Kind(Enum):
    REFUSED = auto()  # the user's input
    FULL_DISK = auto()
    STORAGE = auto()
    CRASH = auto()
    MEMORY_KILL = auto()  # Ray's choice of victim, which may not be the culprit
    DISPLACED = auto()  # its node was lost, or its worker had to be replaced
    OUT_OF_MEMORY = auto()
    TIMEOUT = auto()
    ERROR = auto()


@dataclass(frozen=True)
class Fault:
    """A failure as plain values, since not every exception survives pickling."""

    kind: Kind
    message: str
    traceback: str = ""
    refusal: type[RsweepError] = RunError

    @classmethod
    def of(cls, error: BaseException) -> "Fault":
        trace = redact("".join(traceback.format_exception(error)))
        kind = _kind(error)
        if isinstance(error, RsweepError) and kind is Kind.REFUSED:
            ours = next(base for base in type(error).__mro__ if base.__module__ == RsweepError.__module__)
            return cls(kind, str(error), trace, ours)
        return cls(kind, redact(f"{type(error).__name__}: {error}".removesuffix(": ")), trace)


class Backlog:
    """The shards that have not started: in the order given, and failed ones once their wait is over."""

    def __init__(self, job: Job, shards: Sequence[Shard]) -> None:
        self._job, self._shards = job, shards
        self._ready = list(range(len(shards)))
        self._resting: list[tuple[float, int]] = []
        self._tries: Counter[int] = Counter()
        self._free_tries: Counter[int] = Counter()
        self._warned: dict[Kind, float] = {}

    def __len__(self) -> int:
        return len(self._ready) + len(self._resting)

    def take(self) -> int | None:
        """The position of the next shard that may start now."""
        while self._resting and self._resting[0][0] <= time.monotonic():
            heapq.heappush(self._ready, heapq.heappop(self._resting)[1])
        return heapq.heappop(self._ready) if self._ready else None

    def failed(self, position: int, fault: Fault) -> SetAside | None:
        """Queue the shard again or give it up. Raises if no other shard could do better."""
        if fault.kind is Kind.REFUSED:
            raise fault.refusal(fault.message)
        if fault.kind is Kind.FULL_DISK:
            raise _full_disk(fault.message)
        if fault.kind is Kind.DISPLACED and self._free_tries[position] < FREE_TRIES:
            self._free_tries[position] += 1
            heapq.heappush(self._ready, position)
            return None
        self._tries[position] += 1
        tries = self._tries[position]
        is_passing = fault.kind in (Kind.STORAGE, Kind.CRASH, Kind.MEMORY_KILL, Kind.DISPLACED)
        if not is_passing or tries > self._job.resources.retries:
            what = self._shards[position].description
            return SetAside(what=what, error=self._explained(fault, tries), traceback=fault.traceback)
        waits = STORAGE_WAITS if fault.kind is Kind.STORAGE else CRASH_WAITS
        now = time.monotonic()
        heapq.heappush(self._resting, (now + waits[min(tries, len(waits)) - 1], position))
        if now >= self._warned.get(fault.kind, now):  # an outage fails every shard in the same way
            self._warned[fault.kind] = now + 60
            log.warning("%s will be tried again: %s", self._shards[position].description, fault.message)
        return None

    def _explained(self, fault: Fault, tries: int) -> str:
        batch = self._job.batch_size
        smaller = f"data.batch_size={batch // 2}" if batch > 1 else "a device with more memory"
        message = fault.message.rstrip(".") + (f" ({tries} tries)." if tries > 1 else ".")
        if fault.kind in (Kind.OUT_OF_MEMORY, Kind.MEMORY_KILL):
            advice = f"Run again with {smaller}, or fewer --workers."
            return f"Out of memory at batch size {batch}. {advice} {message}"
        if fault.kind is Kind.TIMEOUT:
            return (
                f"It did not end within resources.shard_timeout ({self._job.resources.shard_timeout:g} s). "
                "If it is only slow, raise that limit or lower data.block_size."
            )
        if fault.kind is Kind.CRASH and not fault.traceback:
            return f"{message} If the system killed it for memory, run again with {smaller}."
        return message


def patiently(action: Callable[[], T]) -> T:
    """The result of some access to storage, which may be away for about a minute."""
    waits = iter(DRIVER_WAITS)
    while True:
        try:
            return action()
        except FileNotFoundError:
            raise
        except OSError as error:
            message = redact(str(error)).rstrip(".")
            if _kind(error) is Kind.FULL_DISK:
                raise _full_disk(message) from error
            if error.errno in _LASTING or _DENIED.search(message):
                raise RunError(
                    f"The storage refuses: {message}. Check the location and your rights."
                ) from error
            if (wait := next(waits, None)) is None:
                raise RunError(
                    f"The storage stays away: {message}. Once it is back, the same command goes on from here."
                ) from error
            if wait == DRIVER_WAITS[0]:
                log.warning("The storage does not answer; trying again for a minute: %s", message)
            time.sleep(wait)


def _kind(error: BaseException) -> Kind:
    for cause in _causes(error):
        names = {base.__name__ for base in type(cause).__mro__}
        code = cause.errno if isinstance(cause, OSError) else None
        if code in (errno.ENOSPC, errno.EDQUOT) or ("OSError" in names and _FULL.search(str(cause))):
            return Kind.FULL_DISK
        if (
            names & {"MemoryError", "OutOfMemoryError"}
            or code == errno.ENOMEM
            or _OUT_OF_MEMORY.search(str(cause))
        ):
            return Kind.OUT_OF_MEMORY
    if isinstance(error, RsweepError):
        return Kind.REFUSED
    return Kind.STORAGE if isinstance(error, OSError) else Kind.ERROR


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is not None:
            yield error
            error = error.__cause__


def _full_disk(message: str) -> RunError:
    return RunError(
        f"The disk is full: {message}. What was finished is kept. Free some space, "
        "and the same command goes on from here."
    )
