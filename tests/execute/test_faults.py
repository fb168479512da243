"""Each fault, through the real sweep on a real Ray: no outcome is lost, and none is doubled."""

import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import rsweep
from rsweep.cli import main
from rsweep.errors import RunError
from rsweep.store.folder import Folder
from tests.execute import project
from tests.execute.fakes import alive, until

CELLS = 8 * 5


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return project.make(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def truth(spec):
    rsweep.run(spec, spec.parent / "truth", executor="inline")
    found = project.outcomes(spec.parent / "truth")
    assert found.height == 128 * 5
    assert 0 < found["correct"].mean() < 1
    return found


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def order(tmp_path, monkeypatch):
    monkeypatch.setenv("TROUBLE", str(tmp_path / "orders"))
    return lambda *given: project.orders(tmp_path / "orders", *given)


def stored(out):
    return len(list(out.rglob("outcomes/**/*.arrow")))


def assert_resumes(spec, out, truth):
    kept = stored(out)
    assert 0 < kept < CELLS
    rsweep.run(spec, out, executor="inline")
    assert_frame_equal(project.outcomes(out), truth, check_exact=True)
    assert Folder(str(out)).manifest().effort.cells_reused >= kept - 4  # a ladder is computed as a whole
    assert stored(out) == CELLS


def test_a_killed_worker_and_absent_storage_change_nothing(spec, out, truth, order, caplog):
    orders = order("hold")

    def meddle():
        ((worker, _),) = until(lambda: project.held(orders))
        (out / "outcomes").rename(out / "away")
        (out / "outcomes").touch()
        os.kill(worker, signal.SIGKILL)
        (orders / "hold").unlink()
        until(lambda: "Not a directory" in caplog.text)
        (out / "outcomes").unlink()
        (out / "away").rename(out / "outcomes")

    with ThreadPoolExecutor() as pool, caplog.at_level(logging.WARNING, "rsweep"):
        meddling = pool.submit(meddle)
        rsweep.run(spec, out, workers=1)
        meddling.result()
    assert "worker process died" in caplog.text
    assert_frame_equal(project.outcomes(out), truth, check_exact=True)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=lambda number: number.name)
def test_a_stopped_driver_leaves_no_process_and_resumes(spec, out, truth, order, how):
    orders = order("hold")
    driver = project.command("run", spec, "--out", out, "--workers", 1)
    until(lambda: project.held(orders))
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(how)
    _, said = driver.communicate(timeout=30)
    until(lambda: not alive(family), 30)
    if how == signal.SIGINT:
        assert (driver.returncode, Folder(str(out)).manifest().state) == (1, "stopped")
        assert "resume" in said
        assert "Traceback" not in said
    assert f"{stored(out)} of {CELLS} cells" in CliRunner().invoke(main, ["status", str(out)]).output
    assert_resumes(spec, out, truth)


def test_a_full_disk_stops_the_run_with_advice(spec, out, truth, order):
    order("fill")
    with pytest.raises(RunError, match="disk is full"):
        rsweep.run(spec, out, workers=1)
    assert_resumes(spec, out, truth)


@pytest.mark.parametrize(
    ("trouble", "limit", "advice"),
    [("swell", 600, "data.batch_size=8"), ("hang", 4, "shard_timeout"), ("crash", 600, "Segmentation fault")],
)
def test_a_shard_that_keeps_failing_is_set_aside_and_the_rest_finishes(
    spec, out, truth, order, trouble, limit, advice
):
    order(trouble)
    overrides = [f"resources.shard_timeout={limit}", "resources.retries=0"]
    result = CliRunner().invoke(main, ["run", str(spec), *overrides, "--out", str(out), "--workers", "1"])
    manifest = Folder(str(out)).manifest()
    assert (result.exit_code, manifest.state) == (1, "incomplete")
    assert advice in " ".join(result.output.split())
    assert all(advice in shard.error and "trouble.py" in shard.traceback for shard in manifest.set_aside)
    assert stored(out) >= CELLS - 5
    assert_resumes(spec, out, truth)


def test_two_drivers_on_one_output_agree(spec, out, truth, order):
    orders = order("hold")
    drivers = [project.command("run", spec, "--out", out, "--workers", 1) for _ in range(2)]
    until(lambda: len(project.held(orders)) == 2)
    (orders / "hold").unlink()
    for driver in drivers:
        said = driver.communicate(timeout=120)
        assert driver.returncode == 0, said
    assert_frame_equal(project.outcomes(out), truth, check_exact=True)
    assert stored(out) == CELLS
