import ctypes
import errno
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from rsweep.errors import DataError, RunError, SpecError
from rsweep.execute import faults, machine, ray_session
from rsweep.execute.executors import open_executor
from rsweep.execute.work import Options, Place, Receipt
from rsweep.spec.types import Resources
from rsweep.store.manifest import SetAside
from tests.execute.fakes import Job, alive, raises, shards, sleeps, until

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(faults, "STORAGE_WAITS", (0.05, 0.3))
    monkeypatch.setattr(faults, "DRIVER_WAITS", (0.01, 0.02))


def on_ray(resources, gpus=0, workers=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_session, "PRELOAD", ())
        patch.setattr(machine, "gpus", lambda: gpus)
        patch.setattr(machine, "memory", lambda: 2**40)
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        with open_executor(Options(workers=workers), resources) as executor:
            yield executor


def split(results):
    results = list(results)
    done = sorted(result.shard for result in results if isinstance(result, Receipt))
    return done, {result.what: result for result in results if isinstance(result, SetAside)}


class EveryExecutor:
    def test_each_shard_runs_once(self, executor, tmp_path):
        job = Job(str(tmp_path))
        assert split(executor.run(job, shards(*[None] * 50))) == (list(range(50)), {})
        assert len(job.tries()) == 50
        assert {tuple(note["place"]) for note in job.tries()} == {("cpu", 1)}
        assert executor.place == Place("cpu", 1)
        assert list(executor.run(job, [])) == []

    def test_bad_input_ends_the_run_with_its_own_error(self, executor, tmp_path):
        job = Job(str(tmp_path))
        with pytest.raises(DataError, match=r"^a\.png changed$"):
            list(executor.run(job, shards(raises(DataError("a.png changed")))))
        assert len(job.tries()) == 1

    def test_storage_that_comes_back_is_waited_for(self, executor, tmp_path):
        job = Job(str(tmp_path))
        assert split(executor.run(job, shards(raises(OSError("away"), times=2), None))) == ([0, 1], {})
        first, second, third = (note["at"] for note in job.tries(0))
        assert second - first >= 0.05
        assert third - second >= 0.3

    def test_storage_that_stays_away_uses_up_the_retries(self, executor, tmp_path):
        job = Job(str(tmp_path), Resources(retries=1))
        done, aside = split(executor.run(job, shards(raises(OSError("s3://u:hunter2@b/c is away")), None)))
        assert (done, len(job.tries(0))) == ([1], 2)
        assert "2 tries" in aside["shard 0"].error
        assert "hunter2" not in aside["shard 0"].model_dump_json()

    @pytest.mark.parametrize("error", [KeyError("bug"), SystemExit("bug")])
    def test_a_bug_is_set_aside_at_once_with_its_traceback(self, executor, tmp_path, error):
        job = Job(str(tmp_path))
        done, aside = split(executor.run(job, shards(None, raises(error), None)))
        assert (done, len(job.tries(1))) == ([0, 2], 1)
        assert "raise error" in aside["shard 1"].traceback

    @pytest.mark.parametrize(
        "error",
        [
            MemoryError(),
            type("OutOfMemoryError", (RuntimeError,), {})("Tried to allocate 2 GiB"),
            RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 1 bytes"),
        ],
    )
    def test_out_of_memory_names_half_the_batch_size(self, executor, tmp_path, error):
        job = Job(str(tmp_path))
        _, aside = split(executor.run(job, shards(raises(error))))
        assert "data.batch_size=32" in aside["shard 0"].error
        assert len(job.tries()) == 1

    def test_a_full_disk_ends_the_run(self, executor, tmp_path):
        with pytest.raises(RunError, match="disk is full"):
            list(executor.run(Job(str(tmp_path)), shards(raises(OSError(errno.ENOSPC, "No space")))))

    def test_a_hang_is_set_aside_with_where_it_hung(self, executor, tmp_path):
        job = Job(str(tmp_path), Resources(shard_timeout=1))
        done, aside = split(executor.run(job, shards(sleeps(600), None)))
        assert (done, len(job.tries(0))) == ([1], 1)
        assert "resources.shard_timeout" in aside["shard 0"].error
        assert "fakes.py" in aside["shard 0"].traceback


class TestInline(EveryExecutor):
    @pytest.fixture
    def executor(self):
        with open_executor(Options("inline"), Resources(gpus_per_task=0)) as executor:
            yield executor

    def test_shards_run_here_and_in_order(self, executor, tmp_path):
        job = Job(str(tmp_path))
        list(executor.run(job, shards(*[None] * 5)))
        assert [(note["shard"], note["pid"]) for note in job.tries()] == [(n, os.getpid()) for n in range(5)]


class TestRay(EveryExecutor):
    @pytest.fixture(scope="class")
    @classmethod
    def executor(cls):
        yield from on_ray(Resources(), workers=2)

    def test_a_warm_worker_unpickles_the_job_once(self, executor, tmp_path):
        job = Job(str(tmp_path), cargo=lambda: "a notebook's model")
        for _ in range(2):
            list(executor.run(job, shards(*[sleeps(0.02)] * 20)))
        assert len({(note["pid"], note["copy"]) for note in job.tries()}) <= 2

    def test_shards_start_in_the_order_given(self, executor, tmp_path):
        job = Job(str(tmp_path))
        list(executor.run(job, shards(*[sleeps(0.02)] * 30)))
        for pid in {note["pid"] for note in job.tries()}:
            started = [note["shard"] for note in job.tries() if note["pid"] == pid]
            assert started == sorted(started)

    def test_a_task_keeps_to_its_core_and_has_the_users_home(self, executor, tmp_path):
        job = Job(str(tmp_path))
        list(executor.run(job, shards(None)))
        found = job.tries()[0]["environment"]
        assert found["OMP_NUM_THREADS"] == found["POLARS_MAX_THREADS"] == found["OPENBLAS_NUM_THREADS"] == "1"
        assert found["HOME"] == os.environ["HOME"]

    def test_a_killed_worker_loses_no_shard(self, executor, tmp_path, capfd):
        job = Job(str(tmp_path))
        work = shards(lambda tries: tries or os.kill(os.getpid(), signal.SIGKILL), None, None)
        assert split(executor.run(job, work)) == ([0, 1, 2], {})
        assert [len(job.tries(number)) for number in range(3)] == [2, 1, 1]
        assert "raylet" not in "".join(capfd.readouterr())

    def test_a_crash_every_time_is_set_aside_with_its_stack(self, executor, tmp_path):
        job = Job(str(tmp_path), Resources(retries=1))
        done, aside = split(executor.run(job, shards(lambda tries: ctypes.string_at(0), None, None)))
        assert (done, len(job.tries(0))) == ([1, 2], 2)
        assert "Segmentation fault" in aside["shard 0"].error
        assert "string_at" in aside["shard 0"].traceback

    def test_a_worker_with_a_broken_cuda_context_is_replaced(self, executor, tmp_path):
        job = Job(str(tmp_path))
        work = shards(raises(RuntimeError("CUDA error: an illegal memory access"), times=1))
        assert split(executor.run(job, work)) == ([0], {})
        assert len({note["pid"] for note in job.tries()}) == 2

    def test_waiting_in_line_is_not_counted_towards_the_time_limit(self, executor, tmp_path):
        job = Job(str(tmp_path), Resources(shard_timeout=1.5))
        assert split(executor.run(job, shards(*[sleeps(0.8)] * 4))) == ([0, 1, 2, 3], {})

    def test_a_workers_warning_reaches_the_driver_once(self, executor, tmp_path, caplog):
        work = shards(*[lambda tries: logging.getLogger("rsweep").warning("grey images")] * 4)
        logging.getLogger("rsweep").addHandler(caplog.handler)
        list(executor.run(Job(str(tmp_path)), work))
        logging.getLogger("rsweep").removeHandler(caplog.handler)
        assert len({id(record) for record in caplog.records if record.message == "grey images"}) == 1

    def test_what_cannot_be_pickled_is_refused_with_a_way_out(self, executor, tmp_path):
        with pytest.raises(SpecError, match="inline"):
            list(executor.run(Job(str(tmp_path), cargo=threading.Lock()), shards(None)))

    def test_an_interrupt_cancels_the_running_tasks(self, executor, tmp_path):
        job = Job(str(tmp_path))
        main = threading.main_thread().ident
        threading.Thread(target=lambda: until(job.tries) and signal.pthread_kill(main, signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            list(executor.run(job, shards(*[sleeps(600)] * 8)))
        family = psutil.Process().children(recursive=True)
        until(lambda: not {one.pid for one in alive(family)} & {note["pid"] for note in job.tries()})
        assert split(executor.run(Job(str(tmp_path)), shards(None))) == ([0], {})


@pytest.mark.parametrize(("share", "expected"), [(None, ["0", "1"]), (0.5, ["0", "0", "1", "1"])])
def test_tasks_are_pinned_to_declared_gpus(tmp_path, share, expected):
    for executor in on_ray(Resources(gpus_per_task=share), gpus=2):
        assert (executor.place, executor.workers) == (Place("cuda", 1), len(expected))
        job = Job(str(tmp_path))
        list(
            executor.run(
                job, shards(*[lambda _, job=job: until(lambda: job.tries()[len(expected) - 1 :])] * 4)
            )
        )
        together = job.tries()[: len(expected)]
        assert sorted(note["environment"]["CUDA_VISIBLE_DEVICES"] for note in together) == expected
        assert split(executor.run(job, shards(*[sleeps(0.05)] * 16))) == (list(range(16)), {})
        # CUDA stays with the first GPU that a process saw, so no process may be given a second.
        pairs = {(note["pid"], note["environment"]["CUDA_VISIBLE_DEVICES"]) for note in job.tries()}
        assert len(pairs) == len({pid for pid, _ in pairs}) < 12


@pytest.mark.parametrize("kind", ["ray", "inline"])
def test_a_gpu_that_cannot_come_is_an_error(monkeypatch, kind):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with (
        pytest.raises(SpecError, match="gpus_per_task=0"),
        open_executor(Options(kind), Resources(gpus_per_task=1)) as executor,
    ):
        executor.start()


@pytest.mark.parametrize(
    ("options", "share"),
    [
        (Options(workers=0), 0),
        (Options("inline", address="auto"), 0),
        (Options(), 1.5),
        (Options(address="http://a:1"), 0),
    ],
)
def test_options_that_make_no_sense_are_refused(options, share):
    with pytest.raises(SpecError), open_executor(options, Resources(gpus_per_task=share)) as executor:
        executor.start()


@pytest.mark.parametrize(
    ("cpu_max", "memory_max", "cpus_per_task", "workers"),
    [
        ("max 100000", "max", 1, 16),
        ("400000 100000", "max", 1, 4),
        ("max 100000", str(7 * 2**30), 1, 3),
        ("max 100000", "max", 5, 3),
    ],
)
def test_the_default_workers_fit_a_container(
    tmp_path, monkeypatch, cpu_max, memory_max, cpus_per_task, workers
):
    (tmp_path / "cpu.max").write_text(cpu_max)
    (tmp_path / "memory.max").write_text(memory_max)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"total": 2**40}))
    with open_executor(Options(), Resources(gpus_per_task=0, cpus_per_task=cpus_per_task)) as executor:
        assert (executor.workers, executor.place.threads) == (workers, cpus_per_task)


def test_a_lost_node_does_not_use_up_a_shards_tries():
    backlog = faults.Backlog(Job("", Resources(retries=0)), shards(None))
    lost = faults.Fault(faults.Kind.DISPLACED, "lost")
    for _ in range(faults.FREE_TRIES):
        assert backlog.failed(backlog.take(), lost) is None
    assert backlog.failed(backlog.take(), lost)


def test_the_driver_waits_for_storage_but_not_for_a_refusal():
    def flaky(*errors):
        waiting = list(errors)
        return lambda: raises(waiting.pop())(0) if waiting else "read"

    assert faults.patiently(flaky(OSError("away"), TimeoutError())) == "read"
    with pytest.raises(RunError, match="stays away"):
        faults.patiently(flaky(*[OSError("away")] * 3))
    with pytest.raises(RunError, match="refuses"):
        faults.patiently(flaky(PermissionError(errno.EACCES, "denied")))
    with pytest.raises(RunError, match="disk is full"):
        faults.patiently(flaky(OSError(errno.ENOSPC, "full")))


SCRIPT = """
import os, signal, sys
import psutil
from rsweep.execute import ray_session
from rsweep.execute.executors import open_executor
from rsweep.execute.work import Options
from rsweep.spec.types import Resources
from tests.execute.fakes import Job, shards, sleeps
ray_session.PRELOAD = ()
job, resources = Job(sys.argv[1], Resources(retries=1)), Resources(gpus_per_task=0)
"""


def script(body, tmp_path, *before, **variables):
    (home := tmp_path / "home").mkdir()
    environment = os.environ | {"HOME": str(home), "PYTHONPATH": str(ROOT), **variables}
    command = [*before, sys.executable, "-c", SCRIPT + body, tmp_path]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_a_local_run_stays_on_loopback_and_leaves_no_trace(tmp_path):
    body = """
def state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT), sys.excepthook
before = state()
with open_executor(Options(workers=1), resources) as executor:
    executor.place, executor.workers, executor.start()
    assert not {"torch", "ray"} & set(sys.modules)
    list(executor.run(job, shards(None)))
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    assert [one.name() for one in family].count("sleep") == 2, "the agents' stand-ins must run"
    hosts = {c.laddr.ip for one in family for c in one.net_connections()}
    assert hosts and hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, hosts
    folder = executor._local.folder
assert state() == before
assert not folder.exists() and not sys.modules["ray"].is_initialized()
assert not [one for one in family[1:] if one.is_running()]
"""
    calls = tmp_path / "calls"
    tracer = ["strace", "-fqq", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", calls]
    can_trace = shutil.which("strace") and not subprocess.run([*tracer, "true"], check=False).returncode
    process = script(body, tmp_path, *(tracer if can_trace else []))
    assert (process.communicate()[0], process.returncode) == ("", 0)
    assert not list((tmp_path / "home").iterdir())
    if can_trace:
        hosts = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', calls.read_text()))
        assert hosts
        assert hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_killed_driver_leaves_no_process(tmp_path):
    body = """
with open_executor(Options(workers=1), resources) as executor:
    list(executor.run(job, shards(sleeps(600))))
"""
    with script(body, tmp_path) as driver:
        until(Job(str(tmp_path)).tries)
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    until(lambda: not alive(family), 30)


@pytest.mark.parametrize("daemon", ["raylet", "gcs_server"])
def test_a_local_ray_that_dies_ends_the_run_with_advice(tmp_path, daemon):
    body = """
with open_executor(Options(workers=1), resources) as executor:
    list(executor.run(job, shards(sleeps(600), None, None)))
"""
    driver = script(body, tmp_path)
    try:
        until(Job(str(tmp_path)).tries)
        family = psutil.Process(driver.pid).children(recursive=True)
        next(process for process in family if process.name() == daemon).kill()
        assert "The local Ray has died. The same command" in driver.communicate(timeout=45)[0]
    finally:
        driver.kill()
    until(lambda: not alive(family), 30)


def test_rays_memory_kill_is_not_retried_for_ever(tmp_path):
    body = """
with open_executor(Options(workers=1), resources) as executor:
    print(*executor.run(job, shards(sleeps(600))))
"""
    limits = {"RAY_memory_usage_threshold": "0.0001", "RAY_min_memory_free_bytes": "-1"}
    said = script(body, tmp_path, **limits).communicate(timeout=120)[0]
    assert "data.batch_size=32" in said
    assert "2 tries" in said


def test_closing_while_ray_boots_leaves_no_process():
    before = set(psutil.Process().children(recursive=True))
    with open_executor(Options(workers=1), Resources(gpus_per_task=0)) as executor:
        executor.start()
        time.sleep(0.7)
        family = set(psutil.Process().children(recursive=True)) - before
    assert family
    assert not alive(family)
