"""Starting a local Ray and connecting to a Ray, such that the caller's process is left as it was."""

import faulthandler
import json
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from rsweep.errors import RunError, SpecError
from rsweep.execute.machine import Need
from rsweep.spec.secrets import redact

PRELOAD = ("ray", "torch", "rsweep.execute.ray_task", "rsweep.execute.job")

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # a dashboard would still report that statistics are off
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or, under `uv run`, Ray uploads the current folder
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, on Linux too
JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set for the entrypoint of a Ray job
_LONGEST_FOLDER = 20  # Ray's sockets lie far below it, and a socket's path may have 103 bytes


def has_session() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


class LocalRay:
    """Boots in another process, so the driver goes on at once and its own death cannot leave anything."""

    def __init__(self, need: Need, workers: int, gpus: int) -> None:
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        self.folder = Path(tempfile.mkdtemp(prefix="rsweep-", dir=None if short else "/tmp"))
        self._token = secrets.token_hex(32)
        self._daemons: list[psutil.Process] = []
        # Without this file in its home, Ray's dashboard asks the clouds' metadata addresses where it runs.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        worker = {
            "environment": {"HOME": os.environ.get("HOME")},
            "path": [entry or str(Path.cwd()) for entry in sys.path],
            "preload": PRELOAD,
        }
        environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
        environment |= {**QUIET, **LOOPBACK, **need.thread_limits(), "RAY_AUTH_TOKEN": self._token}
        environment |= {"HOME": str(self.folder), "RSWEEP_WORKER": json.dumps(worker)}
        # Python finds packages installed with --user through the home folder.
        environment.setdefault("PYTHONUSERBASE", sys.modules["site"].getuserbase())
        arguments = [self.folder, workers * need.cpus, gpus, os.getpid()]
        with (self.folder / "start.log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("ray_node.py"), "serve", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                start_new_session=True,  # Ctrl-C is the driver's to handle
            )

    @contextmanager
    def connected(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(imported({**LOOPBACK, "RAY_AUTH_TOKEN": self._token}))
            assert self._process.stdout
            if not (address := self._process.stdout.readline().decode().strip()):
                said = (self.folder / "start.log").read_text(errors="replace")[-2000:]
                raise RunError(f"Ray did not start; --executor inline runs without it. It said:\n{said}")
            with suppress(psutil.Error):
                children = psutil.Process(self._process.pid).children()
                self._daemons = [child for child in children if child.name() in ("raylet", "gcs_server")]
            stack.enter_context(_session(address))
            yield

    def is_alive(self) -> bool:
        """Ray's own health check is off here, because a busy or suspended machine would fail it."""
        try:
            return all(daemon.status() != psutil.STATUS_ZOMBIE for daemon in self._daemons)
        except psutil.NoSuchProcess:
            return False

    def close(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._process.communicate(b"\n", timeout=15)
        self._process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


@contextmanager
def joined(address: str) -> Iterator[None]:
    """A session on a running cluster."""
    if "://" in address:
        raise SpecError(
            f"--address {redact(address)}: `run` takes HOST:PORT of the head (often port 6379) or auto, "
            "on a node of the cluster. From elsewhere, give the dashboard's address to `rsweep submit`."
        )
    host, _, port = address.rpartition(":")
    if address != "auto":
        try:  # Ray itself would go on trying for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise SpecError(f"--address {address}: no Ray answers at this HOST:PORT ({error}).") from error
    with imported(LOOPBACK if host in ("127.0.0.1", "localhost") else {}), _session(address):
        yield


@contextmanager
def imported(variables: Mapping[str, str]) -> Iterator[None]:
    """Ray, under these variables even if it was imported before, and silent."""
    with ExitStack() as stack:
        with _undone(stack):
            os.environ.update(QUIET)
            from ray._private import ray_constants
            from ray._raylet import AuthenticationTokenLoader

            os.environ.update(variables)
        if LOOPBACK.items() <= variables.items():  # Ray reads the variable once, on import
            stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
            ray_constants.ENABLE_RAY_CLUSTER = False
        tokens = AuthenticationTokenLoader.instance()
        tokens.reset_cache()
        stack.callback(tokens.reset_cache)
        logger = logging.getLogger("ray")
        stack.callback(logger.setLevel, logger.level)
        stack.callback(setattr, logger, "handlers", list(logger.handlers))
        logger.setLevel(logging.CRITICAL)
        yield


@contextmanager
def _session(address: str) -> Iterator[None]:
    from unittest import mock

    import ray

    with ExitStack() as stack:
        with _undone(stack):
            stack.callback(ray.shutdown)
            try:
                # That listener prints a paragraph for each dead worker, whatever the log level.
                with mock.patch.object(ray._private.worker, "listen_error_messages", create=True):
                    ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
            except ray.exceptions.AuthenticationError as error:
                raise SpecError(
                    f"The Ray cluster at {address} wants its token. Put it in RAY_AUTH_TOKEN."
                ) from error
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise RunError(f"Cannot join the Ray cluster at {address}: {error}") from error
        yield


@contextmanager
def _undone(stack: ExitStack) -> Iterator[None]:
    """Takes back what Ray does to the process: hooks at once, and variables when the stack closes."""
    environment, hook, had_faulthandler = dict(os.environ), sys.excepthook, faulthandler.is_enabled()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    changed: dict[str, str | None] = {}
    stack.callback(_set_variables, changed)
    try:
        yield
    finally:
        names = {name for name, _ in environment.items() ^ os.environ.items()}
        changed.update({name: environment.get(name) for name in names})
        sys.excepthook = hook
        if not had_faulthandler:
            faulthandler.disable()
        for number, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
