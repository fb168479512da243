import csv
import io
import json
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import polars as pl
import pytest

from rsweep import results, storage
from rsweep.store.manifest import Finding, SetAside
from tests.synthetic import Sweep, example_run, first


def one_model(folder, right, size=400, model="net", **given):
    sweep = Sweep(folder, np.arange(size) % 2)
    sweep.clean(model, correct=first(size, size))
    sweep.add("dark", "image.luminosity", 0.5, model=model, correct=first(right, size))
    spec = {
        "models": {model: {}},
        "robustness": {"dark": {"algorithm": ["image.luminosity"], "levels": [0.5]}},
    }
    return sweep.finish(spec=spec, **given)


def lose_a_cell(stored):
    Path(stored.folder.path(stored.cell_names(stored.manifest.conditions[1])[0])).unlink()


def test_csv_and_json_hold_the_same_rows_and_nothing_else_is_written(stored, cli):
    before = stored.folder.names(".")
    as_csv = list(csv.DictReader(io.StringIO(cli("report", "run", "--format", "csv").stdout)))
    as_json = json.loads(cli("report", "run", "--format", "json").stdout)
    assert [float(row["value"]) for row in as_csv] == [row["value"] for row in as_json]
    assert [float(row["level"]) for row in as_csv] == [row["level"] for row in as_json]
    assert len(as_json) == 2 * 9 * (1 + 4 + 2 + 2)
    assert stored.folder.names(".") == before


def test_the_table_fits_80_columns_and_cuts_no_number(stored, cli):
    result = cli("report", "run", "metrics=[accuracy, loss]")
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "…" not in result.stdout
    for expected in ("count as wrong", "perturbation_failed: 6 outcomes", "VIOLATED", "Worst slices"):
        assert expected in result.stdout
    assert result.exit_code == 0  # the verdicts are for `check` to exit on


def test_only_a_report_without_overrides_replaces_the_runs_own(stored, cli):
    cli("report", "run", "slices=[]", "--html", "other.html")
    assert "changed after the run" in Path("other.html").read_text()
    assert stored.folder.get("report.html") is None
    cli("report", "run")
    assert b"changed after the run" not in stored.folder.get("report.html")


def test_a_run_that_cannot_be_written_to_is_still_reported(stored, cli):
    Path("run/report.html").mkdir()
    result = cli("report", "run")
    assert (result.exit_code, "--html FILE" in result.stderr) == (0, True)


@pytest.mark.parametrize(("right", "code"), [(400, 0), (200, 3), (360, 4)])
@pytest.mark.parametrize("form", ["table", "json"])
def test_check_exits_with_the_verdict(tmp_path, cli, right, code, form):
    one_model(tmp_path / "run", right)
    result = cli("check", "run", "requirements=[{assessor: dark, max_drop: 0.1}]", "--format", form)
    assert result.exit_code == code
    assert {0: "satisfied", 3: "violated", 4: "inconclusive"}[code] in result.stdout


def test_an_open_verdict_says_how_many_samples_would_settle_it(tmp_path, cli):
    run = results.Run(one_model(tmp_path / "run", 365, requirements=[{"assessor": "dark", "max_drop": 0.1}]))
    for shown in (cli("check", "run").stdout, results.report(run)):
        assert f"About {run.verdicts['samples_needed'].item():,} samples" in " ".join(shown.split())


def test_check_says_when_there_was_nothing_to_check(tmp_path, cli):
    one_model(tmp_path / "run", 400)
    assert "no requirements" in cli("check", "run").stderr


@pytest.mark.parametrize(
    "command", ["report run", "report run --format csv", "check run", "export run out.csv", "compare run run"]
)
def test_an_incomplete_run_exits_1_and_says_so(tmp_path, cli, command):
    lose_a_cell(one_model(tmp_path / "run", 400, requirements=[{"assessor": "dark", "max_drop": 0.5}]))
    result = cli(*command.split())
    assert (result.exit_code, "This run is incomplete" in result.output) == (1, True)
    assert "meets every" not in result.output


def test_findings_and_set_aside_shards_are_shown(tmp_path, cli):
    finding = Finding(model="net", check="zero_gradients", message="No gradient arrives.", suspect=True)
    shard = SetAside(
        what="dark, block 3", error="it crashed twice, token=hunter2", traceback="s3://me:hunter2@b"
    )
    one_model(tmp_path / "run", 400, findings=[finding], set_aside=[shard], state="incomplete")
    for shown in (cli("report", "run").stdout, Path("run/report.html").read_text()):
        assert "No gradient arrives." in shown
        assert "it crashed twice" in shown
        assert "hunter2" not in shown
    assert results.open("run").findings["check"].to_list() == ["zero_gradients"]


def test_users_text_is_neither_markup_nor_a_control_sequence(tmp_path, cli):
    name = "[/red]:smile:\x1b[2J"
    one_model(
        tmp_path / "run", 100, model=name, name=name, requirements=[{"assessor": "dark", "max_drop": 0.1}]
    )
    for command in (["report", "run"], ["compare", "run", "run"]):
        shown = cli(*command).stdout
        assert "[/red]:smile:\\x1b[2J" in shown
        assert "\x1b" not in shown


def test_a_class_named_like_a_formula_stays_text_in_csv(tmp_path, cli):
    example_run(tmp_path / "run", class_names=["=1+1", "<script>", "a", "b"])
    rows = csv.DictReader(io.StringIO(cli("report", "run", "--format", "csv").stdout))
    assert {row["slice_value"] for row in rows if row["slice"] == "label"} == {"'=1+1", "<script>", "a", "b"}


@pytest.mark.parametrize(("file", "read"), [("o.parquet", pl.read_parquet), ("deep/o.CSV", pl.read_csv)])
def test_export_has_a_row_for_each_sample_and_condition(tmp_path, cli, file, read):
    one_model(tmp_path / "run", 300)
    assert cli("export", "run", file).exit_code == 0
    counts = read(file).group_by("assessor").agg(pl.len(), pl.sum("correct"))
    assert sorted(counts.rows()) == [("clean", 400, 400), ("dark", 400, 300)]


def test_only_a_significant_regression_fails_and_only_when_asked(tmp_path, cli):
    for name, right in (("old", 300), ("new", 250), ("alike", 299)):
        one_model(tmp_path / name, right)
    assert cli("compare", "old", "new").exit_code == 0
    flag = "--fail-on-regression"
    assert [
        cli("compare", *pair.split(), flag).exit_code for pair in ("old new", "new old", "old alike")
    ] == [3, 0, 0]
    cli("compare", "old", "new", "--regressed", "lost.csv")
    assert sorted(pl.read_csv("lost.csv")["sample_id"]) == [f"s{i}" for i in range(250, 300)]


def test_runs_with_nothing_in_common_do_not_pass_the_regression_gate(tmp_path, cli):
    one_model(tmp_path / "old", 300)
    other = Sweep(tmp_path / "new", np.arange(9) % 2, ids=list("abcdefghi"))
    other.clean(correct=first(1, 9))
    other.finish()
    assert cli("compare", "old", "new", "--fail-on-regression").exit_code == 2


def test_compare_takes_models_by_name_or_a_run_of_two(stored, cli):
    alone = cli("compare", "run", "--format", "json").stdout
    assert alone == cli("compare", "run:plain", "run:hardened", "--format", "json").stdout
    assert max(map(len, cli("compare", "run", "slices=[camera]").stdout.splitlines())) <= 80
    assert 'Did you mean "plain"' in cli("compare", "run:plane", "run:hardened").stderr
    assert "run:plain" in cli("compare", "run", "run").stderr


def test_a_csv_report_imports_no_model_code_and_nothing_that_draws(stored):
    script = (
        "import sys; from rsweep.cli.read import report\n"
        "report([sys.argv[1], '--format', 'csv'], standalone_mode=False)\n"
        "heavy = {'torch', 'ray', 'mlflow', 'matplotlib', 'jinja2', 'PIL'}\n"
        "sys.exit(' '.join(heavy & set(sys.modules)) or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, stored.folder.location], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_a_run_in_an_object_store_is_published_read_and_exported(tmp_path, cli, monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        address = "http://{}:{}".format(*server.get_host_and_port())
        for name, value in (("ENDPOINT_URL", address), ("ACCESS_KEY_ID", "a"), ("SECRET_ACCESS_KEY", "b")):
            monkeypatch.setenv(f"AWS_{name}", value)
        urlopen(Request(f"{address}/bucket", method="PUT")).close()
        stored = one_model("s3://bucket/run", 300)
        one_model(tmp_path / "local", 300)
        assert results.publish(results.Run(stored), own_code=False, tracking=None).report.startswith("s3://")
        assert {"report.html", "results.csv", "figures/curves.png"} <= {
            entry.path for entry in storage.walk("s3://bucket/run")
        }
        assert cli("report", "s3://bucket/run", "--format", "csv").stdout == (
            cli("report", "local", "--format", "csv").stdout
        )
        assert cli("compare", "s3://bucket/run:net", "local", "--fail-on-regression").exit_code == 0
        assert cli("export", "s3://bucket/run", "s3://bucket/all.parquet").exit_code == 0
        assert len(pl.read_parquet(storage.read("s3://bucket/all.parquet"))) == 800
    finally:
        server.stop()
