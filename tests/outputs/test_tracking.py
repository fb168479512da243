import os
import re
import socket
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow import MlflowClient
from mlflow.utils.validation import _validate_metric_name

from rsweep import results
from rsweep.catalog import Levels
from rsweep.outputs import points, tracking
from rsweep.spec.types import Tracking
from rsweep.store.manifest import Finding
from tests.synthetic import Sweep, first

ACCURACY = "pgd/torchattacks.PGD/accuracy"


@pytest.fixture
def store(tmp_path):
    return Tracking(uri=f"sqlite:///{tmp_path}/store/mlflow.db")


def sweep(folder, right, **given):
    """A run of 100 samples, with the number that stay right at each eps."""
    made = Sweep(folder, np.arange(100) % 2)
    made.clean(correct=first(90, 100))
    for eps, count in right.items():
        made.attack("pgd", eps, correct=first(count, 100))
    spec = {"robustness": {"pgd": {"levels": list(right), "constructor": {"steps": 10}}}}
    return results.Run(made.finish(spec=spec, **given))


def logged(run, store):
    assert results.publish(run, own_code=False, tracking=store).link
    client = MlflowClient(store.uri)
    return client, client.search_runs([client.get_experiment_by_name("rsweep").experiment_id])


def curve(client, run, name=ACCURACY):
    return sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, name))


def test_each_model_gets_a_run_with_its_verdicts_and_artifacts(stored, store):
    client, runs = logged(results.Run(stored), store)
    by_name = {run.info.run_name: run for run in runs}
    assert by_name.keys() == {"synthetic: plain", "synthetic: hardened"}
    plain = by_name["synthetic: plain"]
    assert (plain.info.status, plain.data.tags["verdict"]) == ("FINISHED", "violated")
    assert [step for step, _ in curve(client, plain, "weather/imagecorruptions.fog/accuracy")] == [0, 1, 2, 3]
    files = {file.path for file in client.list_artifacts(plain.info.run_id)}
    assert files == {"report.html", "results.csv", "verdicts.json", "spec.json", "figures"}
    pictures = [file.path for file in client.list_artifacts(plain.info.run_id, "figures")]
    assert "figures/curves.png" in pictures
    assert not any("hardened" in path for path in pictures)


def test_an_extended_sweep_updates_its_run_and_doubles_no_point(tmp_path, store):
    _, (before,) = logged(sweep(tmp_path / "a", {0.1: 80, 0.3: 40}), store)
    for _ in range(2):
        client, (after,) = logged(sweep(tmp_path / "a", {0.1: 80, 0.2: 60, 0.3: 40}), store)
    assert after.info.run_id == before.info.run_id
    assert curve(client, after) == [(0, 0.9), (100_000, 0.8), (200_000, 0.6), (300_000, 0.4)]
    assert after.data.params["robustness.pgd.constructor.steps"] == "10"


@pytest.mark.parametrize("changed", [{0.1: 80, 0.3: 10}, {0.1: 80}])
def test_no_stale_point_outlives_a_changed_sweep(tmp_path, store, changed):
    logged(sweep(tmp_path / "a", {0.1: 80, 0.3: 40}), store)
    client, (run,) = logged(sweep(tmp_path / "a", changed), store)
    assert curve(client, run)[1:] == [(round(eps * 1e6), count / 100) for eps, count in changed.items()]


def test_findings_are_tags_and_go_when_they_no_longer_hold(tmp_path, store):
    finding = Finding(model="net", check="zero_gradients", message="The gradients are zero.")
    _, (run,) = logged(sweep(tmp_path / "a", {0.1: 80}, findings=[finding]), store)
    assert run.data.tags["finding.zero_gradients"] == finding.message
    _, (run,) = logged(sweep(tmp_path / "a", {0.1: 80}), store)
    assert "finding.zero_gradients" not in run.data.tags


def test_an_incomplete_run_is_never_tagged_satisfied(tmp_path, store):
    easy = [{"assessor": "pgd", "min_value": 0.1}]
    _, (run,) = logged(sweep(tmp_path / "a", {0.1: 80}, requirements=easy, state="stopped"), store)
    assert (run.info.status, run.data.tags["verdict"]) == ("FAILED", "incomplete")


def test_steps_depend_on_the_level_alone_and_keep_levels_apart():
    signed, quality = Levels("change", ()), Levels("quality", (), neutral=100, whole=True)
    assert points.place(1 / 8 / 255, signed) == ((), 490)
    assert points.place(-0.2, signed) == (("below",), 200_000)
    assert points.place(70.0, quality) == (("below",), 30)
    assert points.place("bf16", None) == (("bf16",), 1)
    assert points.place(1e-9, signed) != points.place(2e-9, signed)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(max_size=300), st.text(max_size=8) | st.sampled_from(["", ".", "..", "a/b", "a_b"]))
def test_any_text_gives_a_name_of_its_own_that_mlflow_accepts(one, other):
    _validate_metric_name(points.name(other, one, "below", one))
    assert (points.name(one) == points.name(other)) == (one == other)


def test_ten_thousand_rows_do_not_flood_the_ui(tmp_path, store):
    made = Sweep(tmp_path / "a", np.arange(1000))
    made.clean(correct=first(900, 1000))
    for level in range(1, 11):
        made.add("dark", "image.gamma", float(level), correct=first(900 - level, 1000))
    run = results.Run(made.finish(slices=["label"]))
    _, (found,) = logged(run, store)
    assert len(run.results) > 10_000
    assert len(found.data.metrics) < 10


def test_a_dead_server_is_a_warning_and_the_run_can_be_logged_later(tmp_path, store, caplog, cli):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        dead = Tracking(uri=f"http://user:hunter2@127.0.0.1:{unheard.getsockname()[1]}")
        published = results.publish(sweep(tmp_path / "a", {0.1: 80}), own_code=False, tracking=dead)
    assert published.link is None
    assert f"rsweep log {tmp_path}/a" in caplog.text
    assert "hunter2" not in caplog.text
    assert cli("log", "a", "--uri", store.uri).stdout == f"rsweep ui {tmp_path}/a\n"
    assert tracking.where_logged(results.overview(results.open("a")).stored.folder).uri == store.uri


def test_a_server_that_never_answers_is_given_up(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        results.publish(sweep(tmp_path, {0.1: 80}), own_code=False, tracking=Tracking(uri=uri))
    assert f"it did not answer. To try again: rsweep log {tmp_path} --uri {uri}" in caplog.text


def test_logging_leaves_the_callers_mlflow_and_standard_output_alone(tmp_path, store, capsys):
    import mlflow

    before = mlflow.get_tracking_uri(), dict(os.environ)
    logged(sweep(tmp_path / "a", {0.1: 80}), store)
    assert (mlflow.get_tracking_uri(), dict(os.environ)) == before
    assert mlflow.active_run() is None
    assert capsys.readouterr().out == ""


def test_the_default_store_is_the_variable_or_else_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tracking.warm_up(Tracking())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///other.db")
    tracking.warm_up(Tracking())
    assert {file.name for file in tmp_path.iterdir()} == {"mlflow.db", "other.db"}
    with closing(sqlite3.connect("other.db")) as connection:
        ((location,),) = connection.execute("SELECT artifact_location FROM experiments")
    assert re.search(re.escape(str(tmp_path)), location)  # not the folder in which the empty store was made


@pytest.mark.parametrize("uri", ["nonsense://x", "./mlruns", "sqlite:////dev/null/mlflow.db"])
def test_warming_up_never_raises(uri):
    tracking.warm_up(Tracking(uri=uri))
