"""Running other people's code: seeded, and without one bad sample taking its batch along."""

import errno
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch

from rsweep.errors import RsweepError

T = TypeVar("T")
_MACHINE_FAULTS = (errno.EIO, errno.ENOSPC, errno.ENOMEM, errno.ESTALE, errno.EMFILE)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed every global generator, and put each back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def is_sample_fault(error: BaseException) -> bool:
    """Whether an error may be stored as a sample's outcome. The machine's and the spec's never are."""
    if isinstance(error, RsweepError | MemoryError | torch.OutOfMemoryError | ConnectionError | ImportError):
        return False
    if isinstance(error, OSError):
        return error.errno not in _MACHINE_FAULTS
    signs = ("can't allocate memory", "CUDA error", "CUDNN_STATUS", "CUBLAS_STATUS", "Failed to allocate")
    return isinstance(error, Exception) and not any(sign in str(error) for sign in signs)


def isolating(work: Callable[[np.ndarray], T], rows: np.ndarray) -> Iterator[tuple[np.ndarray, T | str]]:
    """Do `work` on rows, halving on an error until the samples at fault are alone. Those get the reason."""
    try:
        result: T | str = work(rows)
    except Exception as error:
        if not is_sample_fault(error):
            raise
        result = f"{type(error).__name__}: {error}"[:300]
    if isinstance(result, str) and len(rows) > 1:
        for half in np.array_split(rows, 2):
            yield from isolating(work, half)
    else:
        yield rows, result
