"""A progress bar with the time left, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from rsweep.spec.types import Spec


@contextmanager
def bar(spec: Spec, total: float) -> Iterator[Callable[[float], None]]:
    """Gives the function that advances it."""
    settings = [assessor.runtime for assessor in spec.robustness.values()]
    title = ", ".join(dict.fromkeys(one.progress_desc for one in settings if one.progress_desc)) or spec.name
    hidden = bool(settings) and not any(one.show_progress for one in settings)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(
        *columns,
        console=Console(stderr=True),
        disable=hidden,
        refresh_per_second=2,
        speed_estimate_period=3600,
        redirect_stdout=False,
    ) as progress:
        task = progress.add_task("".join(filter(str.isprintable, title)), total=total)
        progress.advance(task, 1e-9)  # a first point for the estimate, since a shard can take minutes
        yield lambda cost: progress.advance(task, cost)
