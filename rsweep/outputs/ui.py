"""The MLflow UI on loopback, in processes that end when their parent does, however it ends."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from rsweep.errors import RunError, SpecError
from rsweep.outputs import mlflow_store
from rsweep.spec import redact

HOST, USUAL_PORT = "127.0.0.1", 5000
_START_SECONDS = 180
# Standard input is a pipe from the parent, so it closes even when the parent is killed.
_SERVER = """
import os, signal, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os.killpg(0, signal.SIGKILL)), daemon=True).start()
from mlflow.cli import cli
cli(sys.argv[1:])
"""


@dataclass(frozen=True)
class Server:
    address: str
    process: subprocess.Popen[bytes]


@contextmanager
def serve(uri: str, port: int | None = None) -> Iterator[Server]:
    """Yields once the server answers. Without a port it takes the usual one, or else any free one."""
    port = _free(port)
    file = mlflow_store.database(uri)
    command = [
        sys.executable,
        "-P",
        "-c",
        _SERVER,
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    # The store's address may hold a password, and a command line is there for all to see.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with tempfile.TemporaryDirectory(prefix="rsweep-ui-") as empty, tempfile.TemporaryFile() as output:
        if file:
            command += ["--artifacts-destination", str(file.parent / "mlartifacts")]
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=empty if file else None,
            env=os.environ | mlflow_store.OFFLINE | settings,
            start_new_session=True,
        )
        with process:
            try:
                if not _comes_up(process, port):
                    output.seek(0)
                    said = redact(output.read().decode(errors="replace")[-1500:])
                    raise RunError(f"The MLflow UI did not start on {redact(uri)}. It said:\n{said}")
                yield Server(f"http://{HOST}:{port}", process)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def _free(port: int | None) -> int:
    for wanted in (USUAL_PORT, 0) if port is None else (port,):
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((HOST, wanted))
            return int(probe.getsockname()[1])
    raise SpecError(f"Port {port} is taken or not allowed. Give another with --port, or leave it out.")


def _comes_up(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(HOST, port, timeout=5)
        try:
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return True
        except (OSError, HTTPException):
            pass  # not listening yet
        finally:
            connection.close()
        time.sleep(0.2)
    return False
