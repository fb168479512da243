"""Hands a sweep to a cluster, after refusing what would be lost there."""

import json
import logging
import os
import re
import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rsweep import storage
from rsweep.errors import SpecError
from rsweep.execute import bundle
from rsweep.execute.jobs import Jobs, Submitted
from rsweep.spec import Spec

SQLITE = "sqlite:///"
_S3 = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_EC2_METADATA_DISABLED",
)
_TRACKING = (
    "MLFLOW_TRACKING_URI",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "MLFLOW_EXPERIMENT_NAME",
    "MLFLOW_S3_ENDPOINT_URL",
)

log = logging.getLogger("rsweep")


@dataclass(frozen=True)
class Request:
    spec: Spec
    out: str
    home: Path  # the spec's folder
    workers: int | None = None
    include: Sequence[str] = ()  # further files that the user's code opens
    mounted: Sequence[str] = ()  # folders that every node has
    variables: Sequence[str] = ()  # names of further variables to pass on


@dataclass(frozen=True)
class Prepared:
    name: str
    output: str
    arguments: list[str]
    bundle: bundle.Bundle
    variables: dict[str, str]


def prepare(request: Request) -> Prepared:
    """Everything that needs no cluster, so that a mistake shows before any upload."""
    spec, output = request.spec, _output(request.out)
    mounted = [storage.resolve(folder) for folder in request.mounted]
    _check_tracking(request, mounted)
    packed = bundle.gather(spec, request.include, mounted)
    variables = _variables(request, uses_s3="s3://" in json.dumps([output, packed.spec]))
    if packed.secrets:
        variables[bundle.SECRETS] = json.dumps(packed.secrets)
    name = f"{re.sub(r'[^A-Za-z0-9]+', '-', spec.name).strip('-')[:40] or 'sweep'}-{secrets.token_hex(4)}"
    arguments = [f"--out={output}", *([f"--workers={request.workers}"] if request.workers else [])]
    return Prepared(name, output, arguments, packed, variables)


def send(prepared: Prepared, jobs: Jobs) -> Submitted:
    for other in jobs.all():
        if other.output == prepared.output and not other.has_ended:
            log.warning("Job %s still works on this output. That is safe, but doubles the work.", other.id)
    with tempfile.TemporaryDirectory(prefix="rsweep-job-") as folder:
        prepared.bundle.write(archive := Path(folder, "job.zip"), prepared.arguments)
        return jobs.submit(prepared.name, archive, prepared.output, prepared.variables)


def _output(out: str) -> str:
    given = out.removeprefix("file://")
    if given.startswith("s3://") and re.search(r"^s3://[^/]*@|\?", given):
        storage.filesystem(given)  # it refuses keys in a location, and says where they belong
    is_fixed = storage.is_uri(given) or given.startswith("/")
    if not is_fixed or bundle.is_below(storage.resolve(given), ["/proc", "/tmp/ray"]):
        raise SpecError(
            f"--out {out}: this would lie in the job's own folder, which vanishes with it. "
            "Give s3://bucket/path, or the absolute path of a folder that every node mounts."
        )
    return storage.resolve(given)


def _check_tracking(request: Request, mounted: Sequence[str]) -> None:
    if (tracking := request.spec.tracking) is None:
        return
    uri = tracking.uri or os.environ.get("MLFLOW_TRACKING_URI", "")
    if not uri or uri.startswith("databricks") or (storage.is_uri(uri) and not uri.startswith(SQLITE)):
        return
    # A relative path was made absolute when the spec was read, so it shows by where it lies.
    file = storage.resolve(uri.removeprefix(SQLITE))
    is_local = bundle.is_below(file, [str(request.home), str(Path.cwd())])
    if is_local and not bundle.is_below(file, mounted):
        where = request.spec.where("tracking", "uri") if tracking.uri else "MLFLOW_TRACKING_URI"
        raise SpecError(
            f"{where}: {file} is a file on this machine; on the cluster it would vanish with the job. "
            "Give an MLflow server (tracking.uri=http://HOST:5000), or tracking=false, then `rsweep log`. "
            "If the head node mounts that folder, say so with --mounted."
        )


def _variables(request: Request, uses_s3: bool) -> dict[str, str]:
    if missing := [name.partition("=")[0] for name in request.variables if name not in os.environ]:
        raise SpecError(f"--env {missing[0]}: give the name of a variable that is set here, not its value.")
    names = [*(_S3 if uses_s3 else ()), *(_TRACKING if request.spec.tracking else ()), *request.variables]
    return {name: os.environ[name] for name in names if name in os.environ}
