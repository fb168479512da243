"""A stored run as users hold it, and publishing one at the end of a sweep."""

import json
import logging
import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from rsweep import analysis, storage
from rsweep.errors import RsweepError
from rsweep.outputs import tables
from rsweep.outputs.overview import Overview
from rsweep.spec import redact, revise
from rsweep.spec.types import Questions, Tracking
from rsweep.store.folder import Folder
from rsweep.store.stored import StoredRun

if TYPE_CHECKING:
    from rsweep.outputs.figures import Figure

__all__ = ["Run", "open"]

REPORT, RESULTS, VERDICTS = "report.html", "results.csv", "verdicts.json"
T = TypeVar("T")
_warn = logging.getLogger("rsweep").warning


class Run:
    """The outcomes of a sweep. Each answer is worked out when it is first asked for, without any model."""

    def __init__(self, stored: StoredRun, questions: Questions | None = None) -> None:
        self._stored = stored
        self._overview = Overview(stored, questions or stored.manifest.questions)

    @property
    def path(self) -> str:
        """The run's folder or URI."""
        return self._stored.folder.location

    @property
    def results(self) -> pl.DataFrame:
        """One row for each model, algorithm, level, slice value and metric."""
        return self._overview.results

    @property
    def outcomes(self) -> pl.LazyFrame:
        """One row for each sample and condition."""
        return analysis.outcomes(self._stored)

    @property
    def verdicts(self) -> pl.DataFrame:
        """One row for each requirement, model, algorithm and slice value."""
        return self._overview.verdicts

    @cached_property
    def findings(self) -> pl.DataFrame:
        """What the checks before and after the sweep noticed."""
        schema = dict.fromkeys(["model", "assessor", "algorithm", "check", "message"], pl.String)
        rows = [finding.model_dump() for finding in self._stored.manifest.findings]
        return pl.DataFrame(rows, schema=schema | {"suspect": pl.Boolean})

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        """The curves and pictures by name. Each has its bytes in `png`, and shows itself in a notebook."""
        return {figure.name: figure for figure in _figures(self)}

    @cached_property
    def exit_code(self) -> int:
        """0: every requirement is satisfied; 1: incomplete; 3: one is violated; 4: one is inconclusive."""
        return analysis.exit_code(self._stored, self.verdicts)

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    def _repr_html_(self) -> str:
        from rsweep.outputs.report import summary

        return summary(self._overview)


@dataclass(frozen=True)
class Published:
    report: str  # the location of report.html
    link: str | None  # the run's page on an MLflow server, or the command that opens it; None if not logged


def open(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Run:
    """Open a stored run, executing none of its code. Overrides ask for other slices, metrics and so on."""
    stored = StoredRun.open(path)
    return Run(stored, questions(stored, [overrides] if isinstance(overrides, str) else overrides))


def questions(stored: StoredRun, overrides: Sequence[str]) -> Questions:
    manifest = stored.manifest
    return revise(manifest.questions, manifest.spec, list(overrides)) if overrides else manifest.questions


def overview(run: Run) -> Overview:
    return run._overview


def report(run: Run) -> str:
    """The report's HTML."""
    from rsweep.outputs.comparison import describe
    from rsweep.outputs.report import render

    stored, asked, compared = run._stored, run._overview.questions, None
    if len(stored.manifest.models) == 2:
        first, second = (model.name for model in stored.manifest.models)
        compared = _or_warn(
            lambda: describe(analysis.compare(stored, stored, first, second, asked), asked.ci.level),
            "The report has no comparison",
            f"rsweep compare {shlex.quote(run.path)}",
        )
    return render(
        run._overview, [figure for name, figure in run.figures.items() if name != "curves"], compared
    )


def publish(run: Run, *, own_code: bool, tracking: Tracking | None) -> Published:
    """Write the tables, figures and report into the run, then log it."""
    from rsweep.outputs import figures

    folder, again = run._stored.folder, f"rsweep report {shlex.quote(run.path)}"
    files = _tables(run)
    for name, content in files.items():
        folder.put(name, content)
    drawn = (
        _or_warn(lambda: _figures(run, own_code=own_code, redraw=True), "No figure was drawn", again) or []
    )
    run.figures = {figure.name: figure for figure in drawn}
    figures.save(run._stored, drawn)
    if html := _or_warn(lambda: report(run).encode(errors="replace"), "The report was not written", again):
        folder.put(REPORT, html)
        files[REPORT] = html
    link = None
    if tracking is not None:
        uri = tracking.uri or os.environ.get("MLFLOW_TRACKING_URI", "")
        again = shlex.join(
            ["rsweep", "log", run.path, *(["--uri", uri] if uri and redact(uri) == uri else [])]
        )
        link = _or_warn(lambda: _log(run, files, tracking), "The sweep is saved but not logged", again)
    return Published(folder.path(REPORT), link)


def withdraw(folder: Folder) -> None:
    """Blank what `publish` wrote, so that a sweep that is stopped or killed shows no earlier model's pass."""
    notice = "This run is being resumed, or was stopped. `rsweep report` says how far it is."
    for name in (REPORT, RESULTS, VERDICTS):
        if storage.is_file(folder.path(name)):
            folder.put(name, json.dumps(notice).encode() if name == VERDICTS else notice.encode())


def log(run: Run, tracking: Tracking) -> str:
    """Log a run to MLflow, and say where to look at it."""
    return _log(run, _tables(run) | {REPORT: report(run).encode(errors="replace")}, tracking)


def _tables(run: Run) -> dict[str, bytes]:
    return {
        RESULTS: tables.as_csv(run.results).encode(),
        VERDICTS: tables.as_json(run.verdicts).encode(),
    }


def _figures(run: Run, *, own_code: bool = False, redraw: bool = False) -> "list[Figure]":
    from rsweep.outputs import figures

    pictures = figures.pictures(run._overview, own_code=own_code, redraw=redraw)
    return [*figures.curve_figures(run._overview), *pictures]


def _log(run: Run, files: dict[str, bytes], tracking: Tracking) -> str:
    from rsweep.outputs import mlflow_store
    from rsweep.outputs.tracking import Artifact, log

    artifacts = [
        *(Artifact(name, content) for name, content in files.items()),
        *(Artifact(f"figures/{f.name}.png", f.png, f.model) for f in run.figures.values()),
        Artifact("spec.json", json.dumps(run._stored.manifest.spec, indent=1).encode()),
    ]
    logged = log(run._overview, artifacts, tracking)
    return logged.page() if mlflow_store.is_server(logged.uri) else f"rsweep ui {shlex.quote(run.path)}"


def _or_warn(work: Callable[[], T], failure: str, command: str) -> T | None:
    try:
        return work()
    except Exception as error:  # nothing that presents hours of outcomes may fail the run
        cause = str(error) if isinstance(error, RsweepError) else repr(error)
        _warn(f"{failure}. {redact(cause).rstrip('.')}. To try again: {command}")
        return None
