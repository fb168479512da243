"""One MLflow run for each model, brought up to date each time a sweep is logged."""

import json
import math
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rsweep.errors import RsweepError, RunError
from rsweep.outputs import mlflow_store, points, words
from rsweep.outputs.overview import Overview
from rsweep.spec import redact
from rsweep.spec.types import Tracking
from rsweep.store import keys
from rsweep.store.folder import Folder

_RECORD = "tracking.json"
_IDENTITY, _DIGEST = "rsweep.id", "rsweep.points"


@dataclass(frozen=True)
class Artifact:
    name: str
    content: bytes
    model: str | None = None  # None: it goes to every model's run


@dataclass(frozen=True)
class Logged:
    """Where a run was logged. It is kept in the run's folder, so it holds no secret."""

    uri: str
    experiment_id: str
    runs: dict[str, str]  # MLflow's id for each model

    def page(self, server: str | None = None) -> str:
        base = mlflow_store.address(server or self.uri)
        return f"{base}/#/experiments/{self.experiment_id}/runs?workflowType=machine_learning"


def warm_up(tracking: Tracking | None) -> None:
    """Import MLflow and create a local store, to be called in a thread while the sweep starts."""
    if tracking is not None:
        # Whatever goes wrong here goes wrong again in `log`, which reports it.
        with suppress(Exception), mlflow_store.client(uri := mlflow_store.resolve(tracking.uri)) as client:
            if mlflow_store.database(uri):
                client.search_experiments(max_results=1)


def log(overview: Overview, artifacts: Sequence[Artifact], tracking: Tracking) -> Logged:
    uri = mlflow_store.resolve(tracking.uri)
    try:
        with mlflow_store.client(uri) as client:
            experiment = _experiment(client, tracking, uri)
            runs = {
                m.name: _log_model(client, experiment, overview, m.name) for m in overview.manifest.models
            }
            for model, run in runs.items():
                _log_artifacts(client, run, [a for a in artifacts if a.model in (None, model)])
    except RsweepError:
        raise
    except Exception as error:  # MLflow passes on the errors of whatever database or store lies behind it
        raise RunError(f"MLflow at {redact(uri)} did not take the run: {_cause(error, uri)}") from None
    logged = Logged(redact(uri), experiment, runs)
    with suppress(OSError):  # someone else's run can be logged, though its folder is read-only
        overview.stored.folder.put(_RECORD, json.dumps(asdict(logged), indent=1).encode())
    return logged


def where_logged(folder: Folder) -> Logged | None:
    try:
        return Logged(**json.loads(folder.get(_RECORD) or b""))
    except (ValueError, TypeError):
        return None


def _cause(error: Exception, uri: str) -> str:
    text = str(error) or repr(error)
    for sign, cause in (
        ("Connection refused", "the connection was refused"),
        ("timed out", "it did not answer"),
    ):
        if sign in text:
            return cause
    if password := urlsplit(uri).password:
        text = text.replace(password, "***")
    return words.clip(redact(text), 300).rstrip(".")


def _experiment(client: Any, tracking: Tracking, uri: str) -> str:
    from mlflow.exceptions import MlflowException

    name = tracking.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "rsweep"
    with mlflow_store.patience(retries=1, seconds=3):  # the first request finds out whether anyone is there
        found = client.get_experiment_by_name(name)
    if found is None:
        root = tracking.artifact_root
        if root is None and (file := mlflow_store.database(uri)):
            root = str(file.parent / "mlartifacts" / words.slug(name))
        try:
            # Without this tag the UI opens on its view for language models.
            return str(
                client.create_experiment(name, root, {"mlflow.experimentKind": "custom_model_development"})
            )
        except MlflowException:
            if (found := client.get_experiment_by_name(name)) is None:  # else another sweep was quicker
                raise
    if found.lifecycle_stage != "active":
        raise RunError(
            f'The MLflow experiment "{name}" is deleted. Restore it, or name another with --experiment'
        )
    return str(found.experiment_id)


def _log_model(client: Any, experiment: str, overview: Overview, model: str) -> str:
    from mlflow.entities import Metric, Param, RunTag

    identity = keys.key("r", overview.manifest.id, model)
    params, curves = points.params(overview, model), points.points(overview, model)
    run, known = _run_to_update(client, experiment, identity, params, curves)
    tags = points.tags(overview, model) | {_DIGEST: keys.key("p", curves)}
    run_id = run.info.run_id
    for stale in run.data.tags.keys() - tags.keys():
        if stale.startswith(("verdict.", "finding.")):
            client.delete_tag(run_id, stale)
    # With one time for all points, a request that is sent twice still adds each point once.
    new = [
        Metric(key, value, run.info.start_time, step)
        for key, curve in curves.items()
        for step, value in curve.items()
        if step not in known.get(key, {})
    ]
    client.log_batch(run_id, params=[Param(*pair) for pair in params.items()], synchronous=True)
    client.log_batch(run_id, metrics=new, synchronous=True)
    client.log_batch(run_id, tags=[RunTag(*pair) for pair in tags.items()], synchronous=True)
    client.set_terminated(run_id, "FINISHED" if overview.complete else "FAILED")
    return str(run_id)


def _run_to_update(
    client: Any, experiment: str, identity: str, params: dict[str, str], curves: points.Points
) -> tuple[Any, points.Points]:
    """A run and the points it has. MLflow cannot take back a point or a param, so a stale run is replaced."""
    kept = None
    for run in client.search_runs([experiment], f"tags.`{_IDENTITY}` = '{identity}'"):
        fits = kept is None and run.data.params.items() <= params.items()
        known = _points_if_current(client, run, curves) if fits else None
        if known is None:
            client.delete_run(run.info.run_id)
        else:
            kept = run, known
    return kept or (client.create_run(experiment, tags={_IDENTITY: identity}), {})


def _points_if_current(client: Any, run: Any, curves: points.Points) -> points.Points | None:
    if run.data.tags.get(_DIGEST) == keys.key("p", curves) and run.data.metrics.keys() == curves.keys():
        return curves
    known: points.Points = {}
    for key in run.data.metrics:
        for point in client.get_metric_history(run.info.run_id, key):
            if not math.isclose(curves.get(key, {}).get(point.step, math.nan), point.value, rel_tol=1e-8):
                return None
            known.setdefault(key, {})[point.step] = point.value
    return known


def _log_artifacts(client: Any, run_id: str, artifacts: Sequence[Artifact]) -> None:
    with tempfile.TemporaryDirectory(prefix="rsweep-artifacts-") as folder:
        for artifact in artifacts:
            file = Path(folder, artifact.name)
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(artifact.content)
        client.log_artifacts(run_id, folder)
