"""What this machine has room for, found without importing torch or Ray."""

import ctypes
import importlib.util
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from rsweep.errors import SpecError
from rsweep.execute.work import Place
from rsweep.spec.types import Resources

WORKER_BYTES = 2 * 2**30
_CGROUPS = Path("/sys/fs/cgroup")
_THREAD_POOLS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


@dataclass(frozen=True)
class Need:
    """What one task takes. It never depends on the number of workers, since threads can change a result."""

    cpus: int
    gpus: float

    @classmethod
    def of(cls, resources: Resources, has_gpus: bool) -> "Need":
        share = resources.gpus_per_task
        return cls(resources.cpus_per_task or 1, float(has_gpus if share is None else share))

    @property
    def place(self) -> Place:
        return Place("cuda" if self.gpus else "cpu", self.cpus)

    def thread_limits(self) -> dict[str, str]:
        """The variables that keep each library's thread pool to this task's cores."""
        return dict.fromkeys(_THREAD_POOLS, str(self.cpus))

    def fits(self, cpus: float, gpus: float) -> int:
        """How many such tasks one node runs at once."""
        by_cpus = int(cpus // self.cpus)
        return min(by_cpus, self.fits_gpus(gpus)) if self.gpus else by_cpus

    def fits_gpus(self, gpus: float) -> int:
        # A share never spans two GPUs.
        return int(gpus // self.gpus) if self.gpus >= 1 else int(gpus) * int(1 / self.gpus + 1e-9)

    def __str__(self) -> str:
        return f"{self.cpus} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")


def local_need(resources: Resources) -> Need:
    found = 0 if resources.gpus_per_task == 0 else gpus()
    need = Need.of(resources, found > 0)
    if need.gpus > found:
        raise SpecError(
            f"resources.gpus_per_task is {need.gpus:g}, but torch can use {found or 'no'} GPU here. "
            "Set resources.gpus_per_task=0 to run on CPUs, or use a cluster with `rsweep submit`."
        )
    return need


def local_workers(need: Need, asked: int | None) -> int:
    if not need.gpus:
        return asked or max(1, min(cpus() // need.cpus, memory() // WORKER_BYTES))
    room = need.fits_gpus(gpus())
    return min(asked or max(1, memory() // WORKER_BYTES), room)


def cpus() -> int:
    """The cores that this process may use, within a container's quota."""
    found = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    old_style = zip(_limits("cpu/cpu.cfs_quota_us"), _limits("cpu/cpu.cfs_period_us"), strict=False)
    for quota, period in [*(text.split() for text in _limits("cpu.max")), *old_style]:
        if quota.isdigit():
            found.append(round(int(quota) / int(period)))
    return max(1, min(found))


def memory() -> int:
    """Bytes, within a container's limit."""
    limits = [*_limits("memory.max"), *_limits("memory/memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])


def gpus() -> int:
    """The NVIDIA GPUs that torch would see."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return _installed_gpus()
    names = (name.strip() for name in visible.split(","))
    named = list(itertools.takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names))
    installed = _installed_gpus() if named else 0
    return len(named) if installed and named[0].startswith("MIG-") else min(len(named), installed)


def _installed_gpus() -> int:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return 0
    if not _torch_has_cuda() or nvml.nvmlInit_v2():
        return 0
    count = ctypes.c_uint(0)
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    nvml.nvmlShutdown()
    return count.value


def _torch_has_cuda() -> bool:
    found = importlib.util.find_spec("torch")
    with suppress(OSError):
        version = Path(found.origin).with_name("version.py").read_text() if found and found.origin else ""
        return not re.search(r"^cuda\b.*= None$", version, re.MULTILINE)
    return True


def _limits(name: str) -> Iterator[str]:
    """A limit of this process's control group and of each group above it."""
    groups = {_CGROUPS}
    with suppress(OSError, StopIteration):
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        own = _CGROUPS / next(line[4:] for line in lines if line.startswith("0::/"))
        groups |= {group for group in (own, *own.parents) if group.is_relative_to(_CGROUPS)}
    for group in sorted(groups):
        with suppress(OSError):
            yield (group / name).read_text().strip()
