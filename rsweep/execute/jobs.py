"""A cluster's sweeps, through the Ray Jobs API."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from rsweep import storage
from rsweep.errors import RunError, SpecError, suggest
from rsweep.execute import ray_session
from rsweep.spec.secrets import redact

ADDRESS_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")
SILENCE_SECONDS = 600.0  # how long `follow` bears a cluster that does not answer
_OUTPUT = "rsweep_output"
# PATH need not lead to the Python that runs Ray; the raylet, the shell's grandparent, names that one.
# The shell sees nothing that a user wrote, and `exec` lets the stop signal through.
_ENTRYPOINT = (
    r"""raylet=$(sed -n 's/^PPid:\s*//p' /proc/$PPID/status); """
    r"""py=$(tr '\0' '\n' </proc/$raylet/cmdline | sed -n 's/^--python_worker_command=\(\S*\) .*/\1/p'); """
    r"""[ -x "$py" ] || py=python; exec "$py" -P -m rsweep.cli.entrypoint"""
)


class _Silence(RunError):
    """The cluster does not answer."""


@dataclass(frozen=True)
class Submitted:
    id: str
    output: str
    state: str  # Ray's: PENDING, RUNNING, STOPPED, SUCCEEDED or FAILED
    started_ms: int
    driver_exit_code: int | None
    message: str

    @property
    def has_ended(self) -> bool:
        return self.state not in ("PENDING", "RUNNING")

    @property
    def exit_code(self) -> int:
        """The sweep's own; 1 where it did not get to give one."""
        if self.state == "SUCCEEDED":
            return 0
        return self.driver_exit_code if self.state == "FAILED" and self.driver_exit_code in (2, 3, 4) else 1


class Jobs:
    def __init__(self, address: str, client: Any) -> None:
        self.address, self._client = address, client

    def submit(self, name: str, archive: Path, output: str, variables: Mapping[str, str]) -> Submitted:
        stopping = {"RAY_JOB_STOP_SIGNAL": "SIGINT", "RAY_JOB_STOP_WAIT_TIME_S": "30"}  # as Ctrl-C would
        with _explained(self.address):
            # Not as `working_dir`: each node that shares a disk with another would delete it and unpack anew.
            uploaded = self._client._upload_package_if_needed(str(archive), False, is_file=True)
            runtime_env = {
                "py_modules": [uploaded],
                "env_vars": {**stopping, "PYTHONUNBUFFERED": "1", **variables},
                "worker_process_setup_hook": "rsweep.cli.entrypoint.enter_bundle",
            }
            self._client.submit_job(
                entrypoint=_ENTRYPOINT,
                submission_id=name,
                runtime_env=runtime_env,
                metadata={_OUTPUT: output},
            )
        for target in (name, output):
            with suppress(OSError):
                storage.write(str(_note(target)), self.address.encode())
        return self.get(name)

    def all(self) -> list[Submitted]:
        """Oldest first."""
        with _explained(self.address):
            ours = [_submitted(job) for job in self._client.list_jobs() if _OUTPUT in (job.metadata or {})]
        return sorted(ours, key=lambda job: job.started_ms)

    def find(self, target: str) -> Submitted:
        """The job of this id, or the latest with this output."""
        jobs = self.all()
        for job in reversed(jobs):
            if target == job.id or storage.resolve(target) == job.output:
                return job
        known = suggest(target, (job.id for job in jobs))
        raise SpecError(f'{redact(self.address)} has no job with the id or the output "{target}".{known}')

    def get(self, name: str) -> Submitted:
        with _explained(self.address):
            return _submitted(self._client.get_job_info(name))

    def logs(self, name: str) -> str:
        with _explained(self.address):
            return str(self._client.get_job_logs(name))

    def stop(self, name: str) -> Submitted:
        with _explained(self.address):
            self._client.stop_job(name)
        deadline = time.monotonic() + 60
        while not (job := self.get(name)).has_ended and time.monotonic() < deadline:
            time.sleep(0.3)
        return job

    def follow(self, name: str) -> Iterator[str]:
        """The log as it grows, until the job ends. It polls, so it outlasts a dropped tunnel."""
        shown, began = 0, time.monotonic()
        heard = began
        while True:
            try:
                has_ended, text = self.get(name).has_ended, self.logs(name)
            except _Silence:
                if time.monotonic() - heard > SILENCE_SECONDS:
                    raise
            else:
                yield text[shown:]
                shown, heard = max(shown, len(text)), time.monotonic()
                if has_ended:
                    return
            time.sleep(min(10, 0.5 + (time.monotonic() - began) / 60))


@contextmanager
def connect(address: str | None, target: str | None = None) -> Iterator[Jobs]:
    address = _url(address or (target and address_of(target)) or _address_from_environment())
    with ray_session.imported({}):
        from ray.job_submission import JobSubmissionClient

        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)

        class Client(JobSubmissionClient):
            def _do_request(self, *arguments: Any, **named: Any) -> Any:
                return super()._do_request(*arguments, **{"timeout": (15, 300), **named})

        # Ray lets these variables win over the address that it is given.
        with _explained(address), mock.patch.dict(os.environ, dict.fromkeys(ADDRESS_VARIABLES, "")):
            client = Client(address)
        yield Jobs(address, client)


def address_of(target: str) -> str | None:
    """The cluster to which this machine sent the job of this id or output."""
    for name in (target, storage.resolve(target)):
        with suppress(OSError):
            return _note(name).read_text()
    return None


def _note(target: str) -> Path:
    from rsweep.store import keys

    return storage.cache_folder() / "jobs" / keys.key("j", target)


def _address_from_environment() -> str:
    for name in ADDRESS_VARIABLES:
        if os.environ.get(name, "").startswith(("http://", "https://")):
            return os.environ[name]
    raise SpecError("Name the cluster with --address, such as http://127.0.0.1:8265.")


def _url(address: str) -> str:
    url = address if "://" in address else f"http://{address}"
    if not url.startswith(("http://", "https://")) or address == "auto":
        raise SpecError(f"--address {redact(address)}: give the dashboard's, such as http://127.0.0.1:8265.")
    if redact(url) != url:
        raise SpecError(f"--address {redact(address)}: put the cluster's token in RAY_AUTH_TOKEN instead.")
    return url.rstrip("/")


def _submitted(job: Any) -> Submitted:
    output, state = job.metadata[_OUTPUT], job.status.value
    return Submitted(
        job.submission_id, output, state, job.start_time or 0, job.driver_exit_code, job.message or ""
    )


@contextmanager
def _explained(address: str) -> Iterator[None]:
    from ray.exceptions import AuthenticationError

    try:
        yield
    except AuthenticationError as error:
        raise SpecError(
            f"{address} wants its token, and got none or another. Put it in RAY_AUTH_TOKEN, or the path of "
            "its file in RAY_AUTH_TOKEN_PATH."
        ) from error
    except OSError as error:
        raise _Silence(
            f"No Ray dashboard answers at {address}. Check the address (its port is often 8265) and the "
            "tunnel to it. A job that was running goes on."
        ) from error
    except (RuntimeError, ValueError) as error:
        raise RunError(f"{address} refuses: {redact(str(error))[-1000:]}") from error
