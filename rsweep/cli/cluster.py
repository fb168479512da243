"""The commands for a sweep that runs elsewhere: `submit`, `status`, `logs` and `stop`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rsweep.execute.jobs import Jobs, Submitted

_ENDINGS = {
    0: "done",
    1: "failed or incomplete",
    2: "refused its spec, its input or the cluster",
    3: "done; a requirement is violated",
    4: "done; a requirement is inconclusive",
}

_address: Callable[[Any], Any] = click.option(
    "--address", metavar="URL", help="The Ray dashboard, such as http://127.0.0.1:8265."
)


@click.command()
@click.argument("spec_file", metavar="SPEC")
@click.argument("overrides", metavar="[OVERRIDE]...", nargs=-1)
@_address
@click.option(
    "--out", metavar="URI", required=True, help="s3://bucket/path, or a folder that every node mounts."
)
@click.option("--wait", is_flag=True, help="Follow the log, and exit with the sweep's exit code.")
@click.option("--workers", type=click.IntRange(1), help="At most this many tasks at once.")
@click.option("--include", metavar="PATH", multiple=True, help="Also send this, for your code to open.")
@click.option("--mounted", metavar="DIR", multiple=True, help="Every node has this folder: send none of it.")
@click.option("--env", "variables", metavar="NAME", multiple=True, help="Also pass on this variable.")
@click.pass_context
def submit(
    ctx: click.Context,
    spec_file: str,
    overrides: tuple[str, ...],
    address: str | None,
    wait: bool,
    **given: Any,
) -> None:
    """Hand a sweep to a Ray cluster, and print the job's id.

    The job goes on when this machine disconnects. Submitting again resumes. The cluster's token is read
    from RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH.
    """
    from rsweep import spec
    from rsweep.execute import bundle, jobs
    from rsweep.execute.submit import Request, prepare, send

    prepared = prepare(
        Request(spec.load(spec_file, overrides), home=Path(spec_file).absolute().parent, **given)
    )
    with jobs.connect(address) as cluster:
        job = send(prepared, cluster)
        click.echo(job.id)
        if passed := [name for name in prepared.variables if name != bundle.SECRETS]:
            click.echo(f"Passed on from this environment: {', '.join(passed)}.", err=True)
        if wait:
            ctx.exit(_follow(cluster, job, err=True))
        click.echo(f"Submitted. Follow it with: rsweep logs --follow {job.id}", err=True)


@click.command()
@click.argument("target", metavar="[JOB|DIR]", required=False)
@_address
def status(target: str | None, address: str | None) -> None:
    """Say how far a job or a run folder is.

    Without an argument, list the cluster's sweeps.
    """
    from rsweep import storage
    from rsweep.execute import jobs, standing

    is_run = target and (storage.is_uri(target) or "/" in target or Path(target).is_dir())
    if target and is_run and not address:
        click.echo(standing.describe(target))
        return
    with jobs.connect(address, target) as cluster:
        for job in [cluster.find(target)] if target else cluster.all():
            click.echo(f"{job.id}  {_state(job)}  {job.output}")
            if target and (progress := standing.describe_if_readable(job.output)):
                click.echo(progress)


@click.command()
@click.argument("target", metavar="JOB|DIR")
@_address
@click.option("--follow", "-f", is_flag=True, help="Go on until the job ends, and exit with its exit code.")
@click.pass_context
def logs(ctx: click.Context, target: str, address: str | None, follow: bool) -> None:
    """Print the log of a job, or of the latest job with this output."""
    from rsweep.execute import jobs

    _refuse_local_run(target, address)
    with jobs.connect(address, target) as cluster:
        job = cluster.find(target)
        if follow:
            ctx.exit(_follow(cluster, job, err=False))
        click.echo(cluster.logs(job.id), nl=False)


@click.command()
@click.argument("target", metavar="JOB|DIR")
@_address
def stop(target: str, address: str | None) -> None:
    """End a job. What it has finished is kept, and submitting again resumes."""
    from rsweep.execute import jobs

    _refuse_local_run(target, address)
    with jobs.connect(address, target) as cluster:
        job = cluster.find(target)
        job = job if job.has_ended else cluster.stop(job.id)
    click.echo(f"{job.id}  {_state(job)}  {job.output}")


def _follow(cluster: "Jobs", job: "Submitted", err: bool) -> int:
    from rsweep.spec import redact

    try:
        for text in cluster.follow(job.id):
            click.echo(text, nl=False, err=err)
    except KeyboardInterrupt:
        click.echo(f"\nThe job goes on. To end it: rsweep stop {job.id}", err=True)
        return 1
    job = cluster.get(job.id)
    if job.state == "FAILED" and job.driver_exit_code is None:  # it never started, or its node was lost
        click.echo(redact(job.message), err=True)
    click.echo(f"{job.id}: {_state(job)}", err=True)
    return job.exit_code


def _state(job: "Submitted") -> str:
    """In the sweep's terms: to Ray, a violated requirement is a failed job."""
    if job.state in ("SUCCEEDED", "FAILED"):
        return f"{_ENDINGS[job.exit_code]} (exit code {job.exit_code})"
    return job.state.lower()


def _refuse_local_run(target: str, address: str | None) -> None:
    from rsweep.errors import SpecError
    from rsweep.execute import jobs

    if not address and Path(target).is_dir() and not jobs.address_of(target):
        raise SpecError(
            f"No job with the output {target} was submitted from here; give its cluster with --address. "
            "`rsweep run` writes its log to its own terminal, and Ctrl-C ends it."
        )
