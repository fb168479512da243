"""Finding and opening an MLflow store, without touching the state of a caller who also uses MLflow."""

import logging
import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rsweep import storage
from rsweep.errors import SpecError
from rsweep.spec import redact

SQLITE = "sqlite:///"
# With telemetry off MLflow still asks a public host for its catalog of language models, unless that is empty.
OFFLINE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_SILENT = {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}  # standard output is for data
_LOCK = threading.RLock()
_ours: set[str] = set()  # the variables that are set for the moment, and not by the user


def resolve(uri: str | None) -> str:
    """The given store, else MLFLOW_TRACKING_URI, else mlflow.db in the current folder."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
    if uri.startswith(SQLITE) or (uri.endswith((".db", ".sqlite")) and not storage.is_uri(uri)):
        return SQLITE + storage.resolve(uri.removeprefix(SQLITE))
    if uri.startswith("file:") or not (storage.is_uri(uri) or uri.startswith("databricks")):
        raise SpecError(
            f"{redact(uri)}: MLflow keeps no runs in a folder. Give sqlite:///FILE or a server's address."
        )
    return uri


def with_secrets(recorded: str) -> str:
    """A run's folder holds no password. MLFLOW_TRACKING_URI supplies it, if that names the same store."""
    if redact(given := os.environ.get("MLFLOW_TRACKING_URI", "")) == recorded:
        return given
    if "***" not in recorded:
        return recorded
    if is_server(recorded):
        return address(recorded)  # MLflow's own variables may hold the credentials
    raise SpecError(f"{recorded} is kept without its password. Give it in MLFLOW_TRACKING_URI or with --uri.")


def address(server: str) -> str:
    """A server's address without credentials."""
    parts = urlsplit(server)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def database(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE).partition("?")[0]) if uri.startswith(SQLITE) else None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


@contextmanager
def client(uri: str) -> Iterator[Any]:
    """A client of its own. By default MLflow would wait four minutes for a server that is down."""
    with _LOCK, _environment(OFFLINE | _SILENT), patience(retries=3, seconds=30):
        from mlflow import MlflowClient

        with _quiet():
            if (file := database(uri)) and not file.exists():
                _create(file)
            yield MlflowClient(uri, registry_uri=uri)


@contextmanager
def patience(retries: int, seconds: int) -> Iterator[None]:
    """Limits for each request, where the user has set none."""
    limits = {"MAX_RETRIES": retries, "TIMEOUT": seconds, "BACKOFF_FACTOR": 1, "BACKOFF_JITTER": 0}
    wanted = {f"MLFLOW_HTTP_REQUEST_{key}": str(value) for key, value in limits.items()}
    with _environment({key: value for key, value in wanted.items() if key in _ours or key not in os.environ}):
        yield


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    _ours.update(key for key, value in before.items() if value is None)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                os.environ.pop(key, None)
                _ours.discard(key)
            else:
                os.environ[key] = value


@contextmanager
def _quiet() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, ("mlflow", "alembic", "urllib3"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _create(file: Path) -> None:
    """Copy an empty store, since MLflow makes one by replaying every migration it ever had."""
    file.parent.mkdir(parents=True, exist_ok=True)
    # Where any of this fails, or another process came first, MLflow opens or makes the file itself.
    with suppress(OSError), tempfile.TemporaryDirectory(prefix=".mlflow-", dir=file.parent) as folder:
        draft = Path(folder, "mlflow.db")
        draft.write_bytes(_empty_store())
        os.link(draft, file)


def _empty_store() -> bytes:
    from mlflow import MlflowClient

    cached = storage.cache_folder() / f"mlflow-{version('mlflow')}.db"
    if not cached.exists():
        with tempfile.TemporaryDirectory(prefix="rsweep-mlflow-", ignore_cleanup_errors=True) as folder:
            file = Path(folder, "mlflow.db")
            MlflowClient(SQLITE + str(file)).search_experiments()
            with closing(sqlite3.connect(file)) as connection:
                # The default experiment holds today's folder. MLflow adds it again where it is absent.
                connection.execute("DELETE FROM experiments")
                connection.commit()
                storage.write(str(cached), connection.serialize())
    return cached.read_bytes()
