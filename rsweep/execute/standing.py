"""How far a run is, from its manifest and a listing of its cells."""

from rsweep.errors import RsweepError
from rsweep.store.manifest import Effort
from rsweep.store.stored import StoredRun


def describe(location: str) -> str:
    run = StoredRun.open(location)
    manifest, present = run.manifest, run.folder.names("outcomes")
    wanted = {name for condition in manifest.conditions for name in run.cell_names(condition)}
    done = len(wanted & present)
    lines = [
        f"{manifest.name}: {manifest.state}, as of {manifest.updated or manifest.started}",
        f"{done:,} of {len(wanted):,} cells are stored ({100 * done // max(1, len(wanted))}%).",
        *(f"Set aside: {shard.what}: {shard.error}" for shard in manifest.set_aside),
    ]
    if manifest.state == "running":
        lines.append("If this number has stopped growing, its driver is gone: the same command resumes.")
    elif manifest.effort.outcomes and manifest.effort.seconds:
        lines.append(_effort(manifest.effort))
    return "\n".join(lines)


def describe_if_readable(location: str) -> str | None:
    """A job's output may not be there yet, or only within the cluster's reach."""
    try:
        return describe(location)
    except (RsweepError, OSError):
        return None


def _effort(effort: Effort) -> str:
    return (
        f"The latest run computed {effort.outcomes:,} outcomes in {effort.seconds:,.0f} s "
        f"({effort.outcomes / effort.seconds:,.0f} a second); its {effort.workers} worker(s) were "
        f"{effort.busy:.0%} busy."
    )
