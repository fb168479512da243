"""Feeds the shards of a job to Ray as tasks: a bounded number at a time, and again after a fault."""

import itertools
import logging
import secrets
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import ray
from ray import cloudpickle
from ray.experimental import internal_kv

from rsweep.errors import RunError, SpecError
from rsweep.execute import preflight, ray_cluster, ray_task
from rsweep.execute.faults import Backlog, Fault, Kind
from rsweep.execute.machine import Need
from rsweep.execute.ray_session import LocalRay
from rsweep.execute.work import Job, Receipt, Shard
from rsweep.spec.secrets import redact
from rsweep.store.manifest import SetAside

NO_NODE_SECONDS = 1800.0  # how long a run waits without one node that could take a task
_LOOK_SECONDS = 2.0

log = logging.getLogger("rsweep")


class Feed:
    """The tasks of one executor. `local`: our own Ray, if any. `is_guest`: in a session that will go on."""

    def __init__(self, need: Need, most: int | None, *, local: LocalRay | None, is_guest: bool) -> None:
        self._need, self._most, self._local = need, most, local
        self._name = secrets.token_hex(6)
        self._host = f"{self._name}-host" if is_guest else None
        # Our own Ray starts its workers like this; elsewhere the name keeps ours apart from others'.
        variables = {**need.thread_limits(), "RSWEEP_EXECUTOR": self._name}
        self._runtime_env = {} if local else {"env_vars": variables}
        self._task = ray.remote(
            num_cpus=need.cpus,
            num_gpus=need.gpus,
            max_calls=0,  # or each GPU task would get a new process, and load the model again
            max_retries=0,  # Ray would retry a task killed for memory for ever
            **({} if local else {"runtime_env": self._runtime_env}),
        )(ray_task.run)
        self._attempts = itertools.count()
        self._flying: dict[Any, tuple[int, str]] = {}
        self._sent: tuple[str, ray_task.Order, Any] | None = None
        self._probes: dict[tuple[str, ...], preflight.Probe] = {}
        self._warned: set[str] = set()
        self._nodes: list[ray_cluster.Node] = []
        self._room, self._has_lost_node = 0, False
        self._looked = self._had_room = float("-inf")
        if self._host:
            internal_kv._internal_kv_put(self._host, b"1", namespace=ray_task.NAMESPACE)

    def room(self) -> int:
        """How many tasks the cluster can run at once now."""
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            before, self._nodes, self._looked = self._nodes, ray_cluster.nodes(), time.monotonic()
            for lost in set(before) - set(self._nodes):
                log.warning("Node %s has left. Its shards will run elsewhere.", lost.name)
                self._has_lost_node = True
            self._room = ray_cluster.room(self._need, self._nodes)
        return self._room

    def run(self, job: Job, shards: Sequence[Shard]) -> Iterator[Receipt | SetAside]:
        order, parcel = self._send(job)
        backlog = Backlog(job, shards)
        flying: dict[Any, tuple[int, str]] = {}
        self._flying, self._had_room = flying, time.monotonic()
        try:
            while backlog or flying:
                window = self._window()
                while len(flying) < window and (position := backlog.take()) is not None:
                    attempt = f"{self._name}-{next(self._attempts)}"
                    shard = cloudpickle.dumps(shards[position])
                    flying[self._task.remote(order, [parcel], shard, attempt)] = position, attempt
                for position, result in self._landed(flying):
                    if ended := backlog.failed(position, result) if isinstance(result, Fault) else result:
                        yield ended
        finally:
            _cancel(flying)

    def close(self) -> None:
        _cancel(self._flying)
        self._sent = None
        if self._host and ray.is_initialized():
            internal_kv._internal_kv_del(self._host, namespace=ray_task.NAMESPACE)
        for probe in self._probes.values():
            preflight.clear(probe)

    def _send(self, job: Job) -> tuple[ray_task.Order, Any]:
        if self._sent is None or self._sent[0] != job.key:
            try:
                pickled = cloudpickle.dumps(job)
            except Exception as error:
                raise SpecError(
                    f"The model or the data cannot be sent to a worker: {error}. Name the model as "
                    'file.py:name, or run in this process with executor="inline".'
                ) from error
            parcel = ray_task.Parcel(pickled, [entry for entry in sys.path if entry], self._checked(job))
            order = ray_task.Order(job.key, self._need.place, job.resources.shard_timeout, self._host)
            self._sent = job.key, order, ray.put(parcel)
        return self._sent[1:]

    def _checked(self, job: Job) -> preflight.Probe | None:
        if self._local:
            return None
        if (places := (job.output, *job.inputs)) not in self._probes:
            probe = preflight.lay(job)
            try:
                passed = ray_cluster.check_nodes(probe, self._need, self._runtime_env)
            except BaseException:
                preflight.clear(probe)
                raise
            self._probes[places] = replace(probe, passed=passed)
        return self._probes[places]

    def _window(self) -> int:
        """Twice the room: no worker waits for the driver, and an autoscaler sees that more are wanted."""
        if self._local and not (self._local.is_alive() and self.room()):
            raise RunError("The local Ray has died. The same command goes on from here.")
        if room := self.room():
            self._had_room = time.monotonic()
        elif time.monotonic() - self._had_room > NO_NODE_SECONDS:
            raise RunError(
                f"For {NO_NODE_SECONDS / 60:g} minutes no node has had {self._need}. "
                "Once there is one, the same command goes on from here."
            )
        else:
            self._warn(f"Waiting for a node with {self._need}.")
        window = 2 * room or 8
        return window if self._most is None or self._local else min(window, self._most)

    def _landed(self, flying: dict[Any, tuple[int, str]]) -> Iterator[tuple[int, Receipt | Fault]]:
        for task in _ended(list(flying)):
            position, attempt = flying.pop(task)
            yield position, self._result(task, attempt)
        if self._has_lost_node:
            # A preempted machine closes no connection, and Ray waits minutes for its answer. So every task
            # that is not running on a living node is taken back, as it may have been sent there.
            self._has_lost_node, living = False, {node.id for node in self._nodes}
            for task, (position, attempt) in reversed(list(flying.items())):
                if ray_task.whereabouts(attempt)[0] not in living:
                    del flying[task]
                    ray.cancel(task)
                    yield position, Fault(Kind.DISPLACED, "Its node was lost.")

    def _result(self, task: Any, attempt: str) -> Receipt | Fault:
        errors = ray.exceptions
        try:
            result, warnings = ray.get(task)
        except (errors.RuntimeEnvSetupError, errors.LocalRayletDiedError, errors.RayTaskError) as error:
            raise RunError(f"Ray cannot run the shards: {redact(str(error))}") from error
        except errors.RayError as error:
            return self._post_mortem(error, attempt)
        for warning in warnings:
            self._warn(warning)
        return result

    def _post_mortem(self, error: Exception, attempt: str) -> Fault:
        node, note = ray_task.whereabouts(attempt)
        if isinstance(error, ray.exceptions.OutOfMemoryError):
            return Fault(Kind.MEMORY_KILL, "Ray killed its worker to save the node.", redact(str(error)))
        lost = Fault(Kind.DISPLACED, "Its worker or its node was lost.", redact(str(error)))
        if not node or not isinstance(error, ray.exceptions.WorkerCrashedError):
            return lost
        if self._local:
            return ray_task.cause_of_death(ray_task.last_words(note))
        asked = ray_cluster.on_node(node, ray_task.last_words, note, runtime_env=self._runtime_env)
        try:
            return ray_task.cause_of_death(ray.get(asked, timeout=30))
        except ray.exceptions.GetTimeoutError:
            return ray_task.cause_of_death("")
        except ray.exceptions.RayError:
            return lost

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def _ended(tasks: list[Any]) -> list[Any]:
    """All that have ended, after a short wait for the first. Each wait costs as much as the list is long."""
    if not tasks:
        time.sleep(0.05)
    elif ray.wait(tasks, timeout=0.25, fetch_local=False)[0]:
        return list(ray.wait(tasks, num_returns=len(tasks), timeout=0, fetch_local=False)[0])
    return []


def _cancel(flying: dict[Any, tuple[int, str]]) -> None:
    while flying:
        task, _ = flying.popitem()  # the latest first, or a queued one would take the freed worker
        if ray.is_initialized():
            with suppress(ray.exceptions.RayError):
                ray.cancel(task, force=True)
