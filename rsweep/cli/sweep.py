"""The commands that run models: demo, plan and run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from rsweep.cli import read

if TYPE_CHECKING:
    from rsweep.execute.work import Options
    from rsweep.results import Published, Run
    from rsweep.spec.types import Spec


def _placement(command: Callable[..., Any]) -> Callable[..., Any]:
    options = (
        click.option(
            "--workers", type=click.IntRange(1), help="Tasks at once. Default: one for each GPU or core."
        ),
        click.option(
            "--executor",
            type=click.Choice(["ray", "inline"]),
            default="ray",
            help="inline runs in this process, for a debugger.",
        ),
        click.option("--address", help="A running Ray cluster to use in place of a local one."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.option("--out", default="runs/demo", show_default=True, help="The run's folder.")
@_placement
def demo(out: str, **placement: Any) -> None:
    """Run a whole sweep on embedded data, offline."""
    from rsweep import analysis, results
    from rsweep.demo import demo_spec
    from rsweep.execute.work import Options

    click.echo("Training two small models on scikit-learn's handwritten digits...", err=True)
    done, published = _sweep(demo_spec(), out, Options(**placement))
    read.show(done)
    stored = results.overview(done).stored
    if done.exit_code != 1:
        read.show_comparison(analysis.compare(stored, stored, "plain", "hardened", stored.manifest.questions))
    _say_where(done, published)
    # The plain model is meant to fail its requirements, and that is no failure of the demo.
    click.get_current_context().exit(1 if done.exit_code == 1 else 0)


@click.command()
@click.argument("spec", type=click.Path())
@click.argument("overrides", nargs=-1)
@click.option("--out", help="The run's folder or URI. Default: runs/NAME.")
@_placement
def run(spec: str, overrides: tuple[str, ...], out: str | None, **placement: Any) -> None:
    """Run a sweep; the same command resumes or extends it.

    Overrides follow the spec: data.limit=200 robustness.pgd.constructor.steps=40
    """
    from rsweep.execute.work import Options
    from rsweep.spec import load

    done, published = _sweep(load(spec, overrides), out, Options(**placement))
    read.show(done)
    _say_where(done, published)
    click.get_current_context().exit(done.exit_code)


@click.command()
@click.argument("spec", type=click.Path())
@click.argument("overrides", nargs=-1)
@click.option("--out", help="The run whose stored cells count as done. Default: runs/NAME.")
@click.option("--workers", type=click.IntRange(1), help="The workers to plan for. Default: this machine's.")
def plan(spec: str, overrides: tuple[str, ...], out: str | None, workers: int | None) -> None:
    """Check a spec, and show its conditions, shards and cost."""
    from rsweep.spec import load

    loaded = load(spec, overrides)
    from rsweep import analysis, sweep
    from rsweep.execute import ladders
    from rsweep.execute.work import Options

    outlook = sweep.look_ahead(loaded, sweep.location(loaded, out), Options())
    for ladder in outlook.ladders:
        first = ladder.first
        levels = ", ".join(filter(None, (analysis.level_name(rung.condition.level) for rung in ladder.rungs)))
        mode = f" (shortcuts: {first.shortcuts})" if first.kind and first.kind.is_attack else ""
        what = (
            f"{first.assessor}: {first.algorithm}{f' at {levels}' if levels else ''}{mode}"
            if first.kind
            else "clean"
        )
        click.echo(f"{first.model}  {what}")
        for message in ladders.reach_warnings(ladder):
            click.echo(f"Warning: {first.assessor}: {message}", err=True)
    todo, cost = outlook.plan, outlook.estimate
    conditions = sum(len(ladder.rungs) for ladder in outlook.ladders if ladder.first.kind)
    click.echo(f"\n{outlook.samples:,} samples, {conditions:,} conditions beside the clean pass")
    done = len(todo.cells) - len(todo.missing)
    click.echo(
        f"{len(todo.cells):,} cells: {done:,} already done, {len(todo.missing):,} to compute "
        f"in {len(todo.shards):,} shards"
    )
    if todo.shards:
        count = min(workers or outlook.workers, len(todo.shards))
        click.echo(
            f"Estimated time: {'at least' if cost.at_least else 'about'} "
            f"{_duration(cost.worker_seconds / count)} on "
            f"{count} {outlook.device} worker{'s' * (count > 1)}, after start-up"
        )
    if outlook.searches:
        click.echo(f"Searches ({outlook.searches}) may add milder levels.")


def _sweep(spec: "Spec", out: str | None, options: "Options") -> "tuple[Run, Published]":
    import atexit
    import gc
    import signal
    import threading

    if threading.current_thread() is threading.main_thread():  # a scheduler stops a job with SIGTERM
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, previous))
    atexit.register(gc.freeze)  # a last collection over torch's objects would take a second or two
    try:
        from rsweep import sweep

        return sweep.sweep(spec, out, options)
    except KeyboardInterrupt:
        click.echo("\nStopped. What was finished is kept: run the same command again to resume.", err=True)
        raise click.exceptions.Exit(1) from None


def _say_where(done: "Run", published: "Published") -> None:
    from rsweep import results

    effort = results.overview(done).stored.manifest.effort
    summary = f"{effort.cells_computed:,} cells computed, {effort.cells_reused:,} reused"
    if effort.cells_computed:
        summary += (
            f", in {_duration(effort.seconds)}: {effort.outcomes / effort.seconds:,.0f} outcomes a second, "
            f"{effort.workers} worker{'s' * (effort.workers > 1)} {effort.busy:.0%} busy"
        )
    click.echo(f"\n{summary}", err=True)
    if published.link:
        click.echo(f"MLflow: {published.link}", err=True)
    click.echo(f"Report: {published.report}")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
