"""A job whose shards do as they are told, and note each try in a folder."""

import json
import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rsweep.execute.work import Receipt
from rsweep.spec.types import Resources


@dataclass(frozen=True)
class Shard:
    number: int
    act: Callable[[int], object] = lambda tries: None  # given the number of earlier tries

    @property
    def description(self):
        return f"shard {self.number}"


@dataclass
class Job:
    output: str
    resources: Resources = field(default_factory=Resources)
    inputs: tuple[str, ...] = ()
    batch_size: int = 64
    cargo: object = None
    key: str = field(default_factory=lambda: secrets.token_hex(4))
    copy: str = "original"

    def __setstate__(self, state):
        vars(self).update(state, copy=secrets.token_hex(4))

    def run(self, shard, place):
        earlier = len(self.tries(shard.number))
        note = {
            "shard": shard.number,
            "at": time.time(),
            "pid": os.getpid(),
            "copy": self.copy,
            "place": [place.device, place.threads],
            "environment": {name: os.environ.get(name) for name in WATCHED},
        }
        with Path(self.output, "tries").open("a") as file:
            file.write(json.dumps(note) + "\n")
        shard.act(earlier)
        return Receipt(shard.number)

    def tries(self, number=None):
        file = Path(self.output, "tries")
        notes = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
        return [note for note in notes if number in (None, note["shard"])]


WATCHED = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "HOME")


def shards(*acts):
    return [Shard(number, act) if act else Shard(number) for number, act in enumerate(acts)]


def raises(error, times=99):
    def act(tries):
        if tries < times:
            raise error

    return act


def sleeps(seconds):
    return lambda tries: time.sleep(seconds)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return found


def alive(processes):
    import psutil

    def lives(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    return [process for process in processes if lives(process)]
