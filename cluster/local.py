#!/usr/bin/env python
"""A small Ray cluster on this machine, for trying `rsweep submit`. It listens on loopback only.

It is a Python script because `ray start` lets no second node join while Ray keeps to loopback.
"""

import argparse
import os
import secrets
import signal
import site
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

READY = """\
In another terminal:

    export RAY_AUTH_TOKEN_PATH={token}
    rsweep submit SPEC --address http://{dashboard} --out "$PWD/runs/cluster" --wait

or, without the Jobs API: rsweep run SPEC --address {head} --out runs/cluster
Ready. Ctrl-C ends the cluster."""


def keep_to_this_machine(folder: Path) -> None:
    """Ray would look for its address on the network, send statistics and ask the clouds where it runs."""
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_AUTH_TOKEN"):
        os.environ.pop(name, None)
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    (folder / "ray_bootstrap_config.yaml").write_text("{}")  # only this file in its home stops the last
    (folder / "token").write_text(secrets.token_hex(32))
    os.environ.update(
        HOME=str(folder),
        RAY_TMPDIR=str(folder),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="nowhere",  # the dashboard would still report that they are off
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=str(folder / "token"),
    )


def serve(folder: Path, options: argparse.Namespace) -> None:
    from ray.cluster_utils import Cluster

    cluster = Cluster(shutdown_at_exit=False)
    common = {"object_store_memory": 500 * 2**20, "include_log_monitor": False}
    head = cluster.add_node(num_cpus=0, include_dashboard=True, dashboard_port=options.port, **common)
    for number in range(1, options.nodes + 1):
        node = cluster.add_node(num_cpus=options.cpus, num_gpus=options.gpus, **common)
        print(f"Node {number} is up. To lose it: kill -KILL {node.all_processes['raylet'][0].process.pid}")
    print(READY.format(token=folder / "token", dashboard=head.webui_url, head=head.gcs_address), flush=True)
    head.all_processes["gcs_server"][0].process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2, help="worker nodes beside the head")
    parser.add_argument("--cpus", type=int, default=1, help="of each worker node")
    parser.add_argument("--gpus", type=int, default=0, help="of each worker node")
    parser.add_argument("--port", type=int, default=8265, help="of the dashboard")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="rsweep-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        keep_to_this_machine(Path(folder))
        try:
            serve(Path(folder), options)
        except KeyboardInterrupt:
            pass
        finally:
            for child in (children := psutil.Process().children(recursive=True)):
                with suppress(psutil.Error):
                    child.kill()
            psutil.wait_procs(children, timeout=2)


if __name__ == "__main__":
    main()
