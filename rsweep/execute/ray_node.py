"""A program: a one-machine Ray that lives exactly as long as the driver which started it.

Ray also runs this file to start each worker. It is run by its path and imports nothing of rsweep itself.
"""

import ctypes
import gc
import importlib
import json
import os
import runpy
import select
import shutil
import sys
import threading
from contextlib import suppress
from typing import Any
from unittest import mock

import psutil

_SET_CHILD_SUBREAPER = 36
_IDLE = 'sh -c "exec sleep 2147483647" agent'  # the shell swallows the flags that the scheduler appends
_SYSTEM = {
    "enable_metrics_collection": False,
    "enable_core_worker_ray_event_to_aggregator": False,
    "task_events_report_interval_ms": 0,
    "event_stats": False,
    "event_log_reporter_enabled": False,
    "worker_niceness": 0,  # at Ray's 15, any other busy process would all but stop the sweep
    "enable_worker_prestart": True,
    "prestart_worker_first_driver": False,
    "idle_worker_killing_time_threshold_ms": 24 * 3600 * 1000,  # a worker holds the model between rounds
    "worker_register_timeout_seconds": 600,  # torch can take minutes to import from a network disk
    "health_check_failure_threshold": 10_000,  # a busy or suspended machine is not a lost node
}


def serve(folder: str, cpus: int, gpus: int, driver: int) -> None:
    """Start Ray, write its address to standard output, and clean up when standard input closes."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphaned workers stay in reach
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    watcher = threading.Thread(target=_outlive_nobody, args=(folder, driver), daemon=True)
    watcher.start()
    try:
        node = _lean_node(folder, cpus, gpus)
        address = node.gcs_address
    except Exception as error:  # the lean start leans on Ray's internals; the plain one only costs seconds
        print(f"The lean start failed: {error!r}", file=sys.stderr)
        _end_children()
        address = _plain_node(folder, cpus, gpus)
    with answer:
        print(address, file=answer)
    watcher.join()


def work(arguments: list[str]) -> None:
    """Become a worker. Ray's own launcher would import Ray once more, only to start another Python."""
    settings = json.loads(os.environ["RSWEEP_WORKER"])
    for name, value in settings["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    sys.path[:] = settings["path"]
    gc.disable()  # imports make millions of objects and next to no garbage
    for module in settings["preload"]:
        with suppress(Exception):  # the task that needs it will say what is wrong
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    sys.argv = [word for word in arguments if word not in ("-s", "-S") and not word.startswith("--language")]
    runpy.run_path(sys.argv[0], run_name="__main__")


def _lean_node(folder: str, cpus: int, gpus: int) -> Any:
    """The control store, the scheduler and the workers: no dashboard, agents, autoscaler or log monitor."""
    from ray import _raylet
    from ray._private import services
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    start_process = services.start_ray_process

    def without_agents(command: list[str], *rest: Any, **named: Any) -> Any:
        flags = dict(word.partition("=")[::2] for word in command)
        for agent in ("--dashboard_agent_command", "--runtime_env_agent_command"):
            if agent in flags:  # the scheduler insists on two processes and on hearing their ports
                command[command.index(f"{agent}={flags[agent]}")] = f"{agent}={_IDLE}"
        if "--dashboard_agent_command" in flags:
            for port in ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT"):
                name = getattr(_raylet, f"{port}_PORT_NAME")
                _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)
        return start_process(command, *rest, **named)

    settings = RayParams(
        num_cpus=cpus,
        num_gpus=gpus,
        temp_dir=folder,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        setup_worker_path=__file__,
        _system_config=dict(_SYSTEM),
    )
    with (
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(services, "start_ray_process", without_agents),
    ):
        return Node(settings, head=True, shutdown_at_exit=False)


def _plain_node(folder: str, cpus: int, gpus: int) -> str:
    import ray

    context = ray.init("local", num_cpus=cpus, num_gpus=gpus, include_dashboard=False, _temp_dir=folder)
    return str(context.address_info["gcs_address"])


def _outlive_nobody(folder: str, driver: int) -> None:
    # A fork of the driver may hold the pipe open, so the parent is watched too.
    while os.getppid() == driver and not select.select([0], [], [], 0.5)[0]:
        pass
    _end_children()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _end_children() -> None:
    """Every write of a worker is atomic, so there is nothing to wait for."""
    for _ in range(10):
        if not (children := psutil.Process().children(recursive=True)):
            return
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs(children, timeout=1)


if __name__ == "__main__":
    del sys.path[0]  # this folder's modules must not hide others
    if sys.argv[1] == "serve":
        serve(sys.argv[2], *map(int, sys.argv[3:]))
    else:
        work(sys.argv[1:])
