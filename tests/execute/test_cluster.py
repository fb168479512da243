"""A head and two nodes, an S3 server and an MLflow server: all real processes, all on loopback."""

import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import urllib.request
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import rsweep
from rsweep import spec as specs
from rsweep import storage
from rsweep.cli import main
from rsweep.errors import SpecError
from rsweep.execute import bundle, preflight
from rsweep.execute.submit import Request, prepare
from tests.execute import project
from tests.execute.fakes import Job, until

ROOT = Path(__file__).resolve().parents[2]
SECRET = "s3cr3t-" + secrets.token_hex(8)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ask(url, body=None, method=None):
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), {"Content-Type": "application/json"}, method=method
    )
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20) as answer,
    ):
        return answer.read().decode() or "ok"
    return None


@contextmanager
def server(log, *arguments, **variables):
    with log.open("w") as file:
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=file,
            stderr=file,
            cwd=log.parent,
            env=os.environ | variables,
        )
    try:
        yield process
    finally:
        family = [process, *process.children(recursive=True)]
        process.terminate()
        psutil.wait_procs([process], timeout=5)
        for member in family:
            with suppress(psutil.Error):
                member.kill()


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return project.make(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    ray, s3, mlflow = (f"http://127.0.0.1:{free_port()}" for _ in range(3))
    port = lambda url: url.rpartition(":")[2]  # noqa: E731
    quick = {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "1000"}
    offline = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    tracker = ["-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port(mlflow)}", "--workers=1"]
    with (
        server(folder / "ray.log", ROOT / "cluster/local.py", "--port", port(ray), **quick) as head,
        server(folder / "s3.log", "-m", "moto.server", "-H", "127.0.0.1", "-p", port(s3)),
        server(folder / "mlflow.log", *tracker, "--backend-store-uri=sqlite:///mlflow.db", **offline),
        pytest.MonkeyPatch.context() as patch,
    ):
        until(lambda: "Ready" in (folder / "ray.log").read_text() or head.poll() is not None, 300)
        said = (folder / "ray.log").read_text()
        assert "Ready" in said, said
        until(lambda: ask(f"{s3}/runs", method="PUT") and ask(f"{mlflow}/health"), 300)
        for name in ("AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_ENDPOINT_URL_S3", "RAY_AUTH_TOKEN"):
            patch.delenv(name, raising=False)
        patch.setenv("RAY_AUTH_TOKEN_PATH", re.search(r"RAY_AUTH_TOKEN_PATH=(\S+)", said)[1])
        patch.setenv("AWS_ENDPOINT_URL", s3)
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        yield SimpleNamespace(address=ray, head=re.search(r"--address (127\S+)", said)[1], mlflow=mlflow)


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_a_wrong_token_is_refused_with_the_fix(cluster, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    result = cli("status", "--address", cluster.address)
    assert result.exit_code == 2
    assert "RAY_AUTH_TOKEN" in result.output


GUEST = """
import os, sys
import ray
from rsweep.errors import SpecError
from rsweep.execute.executors import open_executor
from rsweep.execute.work import Options
from rsweep.spec.types import Resources
from tests.execute.fakes import Job, alive, shards, until
import psutil

def attempt(job, resources=Resources(), options=Options()):
    try:
        with open_executor(options, resources) as executor:
            return len(list(executor.run(job, shards(None, None, None)))), executor.workers
    except SpecError as error:
        return str(error)

job = Job(sys.argv[2])
assert "no node has that" in attempt(job, Resources(gpus_per_task=1), Options(address=sys.argv[1]))
assert not ray.is_initialized()

ray.init(sys.argv[1])
before = ray.get_runtime_context().get_job_id(), dict(os.environ)
assert attempt(job) == (3, 2)
assert before == (ray.get_runtime_context().get_job_id(), dict(os.environ))
workers = {note["pid"] for note in job.tries()}
until(lambda: not alive(one for one in psutil.process_iter() if one.pid in workers))
assert ray.get(ray.remote(lambda: 7).remote()) == 7

# This path is another folder for each process, as a local disk is on each node.
os.chdir(sys.argv[2])
said = attempt(Job("/proc/self/cwd/out", inputs=("/proc/self/cwd/tries",)))
assert all(part in said for part in ("node 127.0.0.1", "does not see", "cannot read /proc/self")), said
"""


def test_a_callers_session_is_used_checked_and_left_as_found(cluster, tmp_path):
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "PYTHONPATH": str(ROOT),
    }
    command = [sys.executable, "-c", GUEST, cluster.head, tmp_path]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_a_submitted_sweep_survives_a_stop_and_a_lost_node(cluster, spec, tmp_path, monkeypatch):
    rsweep.run(spec, tmp_path / "local", executor="inline")
    orders = project.orders(tmp_path / "orders", "hold")
    monkeypatch.setenv("TROUBLE", str(orders))
    monkeypatch.chdir(tmp_path)
    out = "s3://runs/tiny"
    submit = ["submit", spec, "--address", cluster.address, "--out", out, "--env", "TROUBLE"]
    submit += [f"tracking={{uri: '{cluster.mlflow.replace('//', f'//user:{SECRET}@')}'}}"]
    submit += ["requirements=[{assessor: fgsm, level: 0.03, max_drop: 0.01}]"]

    submitted = cli(*submit)
    assert submitted.exit_code == 0, submitted.output
    first = submitted.stdout.strip()
    until(lambda: project.held(orders) or "exit code" in cli("status", first).output, 300)
    assert re.search(rf"{first}  running  {out}\n.*\n\d+ of 40 cells", cli("status", first).output), cli(
        "logs", first
    ).output
    assert f"{first}  stopped" in cli("stop", out).output
    assert "tiny: stopped" in cli("status", out).output

    for file in orders.glob("held-*"):
        file.unlink()
    waiting = project.command(*submit, "--wait")
    until(lambda: len(project.held(orders)) == 2 or waiting.poll() is not None, 300)
    for process in reversed(project.held(orders)[0] if waiting.poll() is None else ()):
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    # The other node waits, or so small a sweep could end before Ray has missed this one.
    until(lambda: "has left" in cli("logs", out).output or waiting.poll() is not None)
    (orders / "hold").unlink()
    second, said = waiting.communicate(timeout=300)
    assert waiting.returncode == 3, said
    assert "has left" in said

    assert_frame_equal(project.outcomes(out), project.outcomes(tmp_path / "local"), check_exact=True)
    assert "violated (exit code 3)" in cli("status", second.strip()).output
    assert cli("check", out).exit_code == 3
    experiment = json.loads(storage.read(f"{out}/tracking.json"))["experiment_id"]
    tracked = ask(f"{cluster.mlflow}/api/2.0/mlflow/runs/search", {"experiment_ids": [experiment]})
    assert len(json.loads(tracked)["runs"]) == 1
    files = b"".join(storage.read(f"{out}/{entry.path}") for entry in storage.walk(out))
    assert SECRET.encode() not in files
    assert SECRET not in tracked + said + cli("logs", first).output


def request(spec, *overrides, out="s3://runs/a", **more):
    return Request(specs.load(spec, overrides), out, spec.parent, **more)


@pytest.mark.parametrize(
    "out", ["runs/a", "./a", "~/a", "/tmp/ray/session_latest/a", "s3://key:secret@runs/a"]
)
def test_an_output_that_would_vanish_or_leak_is_refused(spec, out):
    with pytest.raises(SpecError, match="s3://bucket/path"):
        prepare(request(spec, out=out))


def test_a_tracking_store_that_would_vanish_is_refused_unless_it_is_mounted(spec, monkeypatch):
    monkeypatch.chdir(spec.parent)
    with pytest.raises(SpecError, match="vanish"):
        prepare(request(spec, "tracking={uri: 'sqlite:///mlflow.db'}"))
    assert not prepare(
        request(spec, "tracking={uri: 'sqlite:///mlflow.db'}", mounted=[spec.parent])
    ).bundle.files


def test_the_archive_holds_what_the_sweep_needs_and_no_secret(spec, tmp_path):
    prepared = prepare(request(spec, f"model.args={{token: {SECRET}}}"))
    prepared.bundle.write(tmp_path / "job.zip", prepared.arguments)
    with zipfile.ZipFile(tmp_path / "job.zip") as archive:
        names, orders = archive.namelist(), archive.read(bundle.ORDERS).decode()
    sent = {name.removeprefix(f"files{spec.parent}/") for name in names if name.startswith("files/")}
    assert sent == {"code/nets.py", "code/trouble.py", "weights.safetensors", "data.npz"}
    assert "rsweep/sweep.py" in names
    assert SECRET not in orders
    whole = bundle.with_secrets(json.loads(orders)["spec"], json.loads(prepared.variables[bundle.SECRETS]))
    (model,) = specs.load(whole).models.values()
    assert (model.args, model.weights) == (
        {"token": SECRET},
        f"{bundle.ROOT}{spec.parent}/weights.safetensors",
    )


def test_a_table_travels_with_its_images_or_not_at_all(spec, tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    for name in "ab":
        (tmp_path / f"images/{name}.png").write_bytes(bytes(50_000))
    (tmp_path / "table.csv").write_text("path,label\nimages/a.png,0\nimages/b.png,1\n")
    asked = request(spec, f"data.source={tmp_path}/table.csv")
    assert f"files{tmp_path}/images/b.png" in prepare(asked).bundle.files
    monkeypatch.setattr(bundle, "MOST_BYTES", 60_000)
    assert prepare(asked).bundle.spec["data"]["source"] == f"{tmp_path}/table.csv"


def test_a_module_of_the_users_own_travels_too(spec, tmp_path, monkeypatch):
    (tmp_path / "zoo_of_mine").mkdir()
    for name, text in {"__init__": "", "nets": "from . import layers", "layers": "", "unused": ""}.items():
        (tmp_path / f"zoo_of_mine/{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    files = prepare(request(spec, "model.source=zoo_of_mine.nets:build")).bundle.files
    assert {Path(name).stem for name in files if name.startswith("zoo_of_mine/")} == {
        "__init__",
        "nets",
        "layers",
    }


def test_a_node_with_other_versions_or_files_is_named_with_the_fix(tmp_path):
    (weights := tmp_path / "weights").write_text("new")
    probe = preflight.lay(Job(str(tmp_path / "out"), inputs=(str(weights),)))
    assert preflight.look(probe) == []
    weights.write_text("older")
    probe.versions["torch"] = "1.0"
    said = preflight.complaint({"10.0.0.7": preflight.look(probe)})
    assert re.search(r"node 10.0.0.7: has torch 2\S+, the driver 1.0. Use one image", said)
    assert f"has another {weights}" in said
