"""What passes between the driver, an executor and its workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from rsweep.spec.types import Resources
from rsweep.store.manifest import SetAside


@dataclass(frozen=True)
class Options:
    """Where a sweep runs. None of it changes an outcome."""

    executor: Literal["ray", "inline"] = "ray"
    workers: int | None = None  # None: as many as the machine or the cluster has room for
    address: str | None = None  # of a running Ray cluster


@dataclass(frozen=True)
class Place:
    """What one task gets."""

    device: Literal["cpu", "cuda"]
    threads: int


@dataclass(frozen=True)
class Receipt:
    """What a finished shard reports; its outcomes are already in the store."""

    shard: int
    seconds: float = 0.0
    cells: int = 0
    outcomes: int = 0
    forward_passes: int = 0
    backward_passes: int = 0
    peak_bytes: int = 0


class Shard(Protocol):
    """A unit of work. Running it twice does no harm."""

    @property
    def number(self) -> int: ...

    @property
    def description(self) -> str: ...


class Job(Protocol):
    """What all shards of a sweep share. It is pickled once, and a warm worker keeps it between tasks."""

    @property
    def key(self) -> str: ...

    @property
    def resources(self) -> Resources: ...

    @property
    def output(self) -> str:
        """The run's location, which every worker must be able to write."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The data, weights and code that every worker must be able to read."""

    @property
    def batch_size(self) -> int:
        """The largest in use, for the advice after running out of memory."""

    def run(self, shard: Shard, place: Place) -> Receipt:
        """The one shard function. It raises `RsweepError` for a fault in the user's input."""


class Executor(Protocol):
    """Used as a context manager, which starts what it needs no sooner than the first `run` or `start`."""

    @property
    def place(self) -> Place:
        """Known without starting anything, where the run is local."""

    @property
    def workers(self) -> int:
        """How many tasks can run at once now."""

    def start(self) -> None:
        """Get workers ready while the driver does something else."""

    def run(self, job: Job, shards: Sequence[Shard]) -> Iterator[Receipt | SetAside]:
        """Run shards, starting them in the order given, and yield one result for each as it ends."""
