"""Runs shards on Ray: the caller's session, a running cluster, or a local Ray of our own."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from rsweep.execute import machine, ray_session
from rsweep.execute.machine import Need
from rsweep.execute.work import Job, Options, Place, Receipt, Shard
from rsweep.spec.types import Resources
from rsweep.store.manifest import SetAside

if TYPE_CHECKING:
    from rsweep.execute.ray_feed import Feed


class RayExecutor:
    """Ray is imported only once it is needed: a sweep with nothing left to do never pays for it."""

    def __init__(self, options: Options, resources: Resources) -> None:
        self._resources, self._asked = resources, options.workers
        self._address = options.address or ("auto" if ray_session.JOB_VARIABLE in os.environ else None)
        self._is_guest = ray_session.has_session()
        self._is_local = not self._is_guest and self._address in (None, "local")
        self._stack = ExitStack()

    @property
    def place(self) -> Place:
        return self._need.place

    @property
    def workers(self) -> int:
        if self._is_local:
            return self._local_workers
        room = self._feed.room()
        return max(1, min(room, self._asked or room))

    def start(self) -> None:
        _ = self._local if self._is_local else self._feed

    def run(self, job: Job, shards: Sequence[Shard]) -> Iterator[Receipt | SetAside]:
        if shards:
            yield from self._feed.run(job, shards)

    def close(self) -> None:
        self._stack.close()

    @functools.cached_property
    def _need(self) -> Need:
        if self._is_local:
            return machine.local_need(self._resources)
        if not self._is_guest:
            self._stack.enter_context(ray_session.joined(self._address or "auto"))
        from rsweep.execute import ray_cluster

        has_gpus = any(node.gpus for node in [*ray_cluster.nodes(), *ray_cluster.promised()])
        ray_cluster.check_room(need := Need.of(self._resources, has_gpus))
        return need

    @functools.cached_property
    def _local_workers(self) -> int:
        return machine.local_workers(self._need, self._asked)

    @functools.cached_property
    def _local(self) -> ray_session.LocalRay:
        local = ray_session.LocalRay(
            self._need, self._local_workers, machine.gpus() if self._need.gpus else 0
        )
        self._stack.callback(local.close)
        return local

    @functools.cached_property
    def _feed(self) -> "Feed":
        need = self._need
        if self._is_local:
            self._stack.enter_context(self._local.connected())
        from rsweep.execute.ray_feed import Feed

        feed = Feed(need, self._asked, local=self._local if self._is_local else None, is_guest=self._is_guest)
        self._stack.callback(feed.close)
        return feed
