"""The executor that the options ask for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from rsweep.errors import SpecError
from rsweep.execute.inline import Inline
from rsweep.execute.ray_executor import RayExecutor
from rsweep.execute.work import Executor, Options
from rsweep.spec.types import Resources


@contextmanager
def open_executor(options: Options, resources: Resources) -> Iterator[Executor]:
    """An executor that starts nothing until it is used, and ends all that it started."""
    _check(options, resources)
    if options.executor == "inline":
        yield Inline(resources)
    else:
        with closing(RayExecutor(options, resources)) as executor:
            yield executor


def _check(options: Options, resources: Resources) -> None:
    if options.executor not in ("ray", "inline"):
        raise SpecError(f'There is no executor "{options.executor}". Choose ray or inline.')
    if options.workers is not None and options.workers < 1:
        raise SpecError(f"--workers is {options.workers}. Give 1 or more, or leave it out.")
    if options.executor == "inline" and options.address:
        raise SpecError("--executor inline runs in this process. Leave out either it or --address.")
    share = resources.gpus_per_task or 0
    if (share > 1 and share != int(share)) or 0 < share < 0.01:
        raise SpecError(
            f"resources.gpus_per_task is {share:g}. Give a whole number, or a share of one GPU such as 0.5."
        )
