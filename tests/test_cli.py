"""The commands, their columns and their exit codes, on real runs."""

import csv
import io
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from safetensors.torch import save_file

from rsweep import demo
from rsweep.cli import main
from tests import newcomer
from tests.newcomer import INLINE, effort, rows, rsweep

pytestmark = pytest.mark.filterwarnings("error:Pydantic serializer")

SPEC = """robustness:
  pgd: {algorithm: torchattacks.PGD, eps: [1/255, 12/255, 40/255], constructor: {steps: 10, alpha: eps/4}}
  tilt: {algorithm: image.rotation, level: [2, 20]}
slices: [camera]
requirements:
  - {assessor: pgd, level: 1/255, max_drop: 0.1}
"""
RESULTS = """model assessor algorithm level slice slice_value metric direction n failures clean value
    value_low value_high drop drop_low drop_high retention retention_low retention_high"""
OUTCOMES = "sample_id model assessor algorithm level label prediction correct confidence loss distance status"


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return newcomer.spec(newcomer.project(tmp_path_factory.mktemp("project")), SPEC)


@pytest.fixture(scope="module")
def done(spec):
    rsweep("run", spec, "--out", spec.parent / "run", *INLINE)
    return spec.parent / "run"


@pytest.fixture
def copy(done, tmp_path):
    return shutil.copytree(done, tmp_path / "run")


def require(text):
    return f"requirements=[{{{text}}}]"


def test_help_imports_nothing_heavy():
    code = (
        "import sys, rsweep.cli; print(sorted({'torch', 'polars', 'numpy', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_report_has_the_promised_columns_in_csv_and_json(done):
    listed = rows("report", done)
    table = list(csv.DictReader(io.StringIO(rsweep("report", done, "--format", "csv").stdout)))
    assert set(RESULTS.split()) <= listed[0].keys() == table[0].keys()
    assert len(listed) == len(table) == 5 * 3
    assert {(row["slice"], row["slice_value"]) for row in listed} == {
        ("all", "all"),
        ("camera", "0"),
        ("camera", "1"),
    }


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_exported_outcomes_add_up_to_the_report(done, tmp_path, ending):
    rsweep("export", done, file := tmp_path / f"outcomes.{ending}")
    outcomes = pl.read_csv(file, infer_schema_length=None) if ending == "csv" else pl.read_parquet(file)
    assert set(OUTCOMES.split()) <= set(outcomes.columns)
    assert len(outcomes) == 6 * 200 and len(outcomes.filter(assessor="clean")) == 200
    for row in (row for row in rows("report", done) if row["slice"] == "all"):
        same = outcomes.filter(pl.col("level").is_close(row["level"]), assessor=row["assessor"])
        assert same["correct"].mean() == pytest.approx(row["value"])


@pytest.mark.parametrize(
    ("requirement", "verdict", "code"),
    [
        ("assessor: pgd, level: 1/255, max_drop: 0.1", "satisfied", 0),
        ("assessor: pgd, level: 40/255, min_retention: 0.9", "violated", 3),
        ("assessor: pgd, level: 1/255, max_drop: 0.001", "inconclusive", 4),
        ("assessor: pgd, level: 1/255, max_drop: 0.001, decide_on: estimate", "satisfied", 0),
        ("assessor: pgd, level: 2/255, max_drop: 0.5", "inconclusive", 4),
        ("assessor: clean, min_value: 0.9", "satisfied", 0),
        ("assessor: clean, min_value: 0.999", "inconclusive", 4),
        ("assessor: worst_case, level: 40/255, max_drop: 0.1", "violated", 3),
    ],
)
def test_check_exits_by_its_verdict(done, tmp_path, requirement, verdict, code):
    (row,) = rows("check", done, require(requirement), code=code)
    assert row["verdict"] == verdict and {"tolerated_level", "samples_needed"} <= row.keys()
    assert ("robust" in row["claim"]) == (verdict == "satisfied" and "clean" not in requirement)
    assert verdict.upper() in rsweep("check", done, require(requirement), code=code).stdout


def test_a_requirement_on_the_clean_pass_is_judged_and_reported(spec, copy):
    done = rsweep(
        "run", spec, require("assessor: clean, min_value: 0.9, slice: camera"), "--out", copy, *INLINE
    )
    assert "SATISFIED" in done.stdout and "Warning" not in done.stderr
    assert "on clean data" in (copy / "report.html").read_text()


@pytest.mark.parametrize("command", ["report", "check"])
def test_a_metric_that_shortcuts_falsify_is_refused(done, command):
    asked = "metrics=[loss]" if command == "report" else require("assessor: pgd, metric: loss, max_drop: 9")
    refused = rsweep(command, done, asked, code=2)
    assert "shortcuts=false" in refused.stderr and not refused.stdout


def test_a_lost_cell_never_passes_and_only_it_is_computed_again(spec, done, copy):
    sorted(copy.glob("outcomes/*/*/*.arrow"))[-1].write_bytes(b"torn")
    rsweep("check", copy, code=1)
    rsweep("report", copy, "--format", "csv", code=1)
    rsweep("run", spec, "--out", copy, *INLINE)
    assert effort(copy)["cells_computed"] == 1
    assert rows("report", copy) == rows("report", done)


def test_extending_computes_what_plan_announces_and_equals_a_fresh_run(spec, copy, tmp_path):
    more = "robustness.tilt.level=[2,10,20]"
    assert "12 already done, 2 to compute" in rsweep("plan", spec, more, "--out", copy).stdout
    rsweep("run", spec, more, "--out", copy, *INLINE)
    assert (effort(copy)["cells_computed"], effort(copy)["cells_reused"]) == (2, 12)
    rsweep("run", spec, more, "--out", tmp_path / "fresh", *INLINE)
    assert rows("report", copy) == rows("report", tmp_path / "fresh")


def test_an_interrupted_run_leaves_no_verdict_of_the_run_before(spec, copy, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("rsweep.execute.job.SweepJob.run", interrupt)
    stopped = rsweep("run", spec, "robustness.pgd.constructor.steps=11", "--out", copy, *INLINE, code=1)
    assert "same command" in stopped.stderr
    assert "satisfied" not in (copy / "verdicts.json").read_text()
    assert "Meets every requirement" not in (copy / "report.html").read_text()
    assert rows("check", copy, code=1)[0]["verdict"] == "inconclusive"


def test_a_worse_model_fails_run_and_compare(spec, done, tmp_path):
    save_file(newcomer.linear(noise=30).state_dict(), tmp_path / "worse.safetensors")
    rsweep(
        "run",
        spec,
        f"model.weights={tmp_path}/worse.safetensors",
        "requirements.0.max_drop=0.02",
        "--out",
        tmp_path / "b",
        *INLINE,
        code=3,
    )
    assert any(row["regression"] for row in rows("compare", done, tmp_path / "b"))
    table = rsweep("compare", done, tmp_path / "b", "--fail-on-regression", code=3).stdout
    assert max(map(len, table.splitlines())) <= 80
    rsweep("compare", done, done, "--fail-on-regression")


def test_a_gate_on_regressions_does_not_pass_what_it_could_not_compare(spec, done, copy):
    rsweep("run", spec, "robustness.tilt=null", "--out", copy, *INLINE)
    assert "Not comparable" in rsweep("compare", done, copy).stdout
    rsweep("compare", done, copy, "--fail-on-regression", code=4)
    rsweep("compare", copy, done, "--fail-on-regression")


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("robustness.pgd.algorithm=torchattacks.PDG", '"torchattacks.PGD"'),
        ("robustness.pgd.constructor.stpes=3", '"steps"'),
        ("robustness.pgd.eps=8", "8/255"),
        ("robustness.pgd.runtime.input_metadata={kind: tabular}", "the data is image"),
        ("slices=[camrea]", '"camera"'),
        ("data.source=absent.npz", "absent.npz"),
        ("data.source=package:absent/data", "absent"),
        ("data.source=absent_*.png", "no file matches"),
        ("model.source=nets.py:absent", "absent"),
        (require("assessor: worst_case, level: 2, max_drop: 0.1"), "level"),
        (require("assessor: tilt, metric: median_distance, min_value: 0.1"), "minimum-norm"),
    ],
)
def test_a_bad_spec_exits_with_2_before_any_work(spec, tmp_path, monkeypatch, override, said):
    monkeypatch.chdir(spec.parent)
    assert said in rsweep("run", spec, override, "--out", tmp_path / "run", *INLINE, code=2).stderr
    assert not (tmp_path / "run" / "outcomes").exists()


@pytest.mark.parametrize("command", ["report", "check", "compare", "plan", "run"])
def test_a_path_that_is_not_there_exits_with_2(command, tmp_path):
    assert "absent" in rsweep(command, tmp_path / "absent", code=2).stderr


def test_init_writes_a_spec_that_runs(spec, tmp_path, monkeypatch):
    monkeypatch.chdir(spec.parent)
    given = ["--model", "nets.py:linear", "--weights", "weights.safetensors", "--data", "test.npz"]
    rsweep("init", *given, "--concern", "lighting", "--out", file := tmp_path / "new" / "spec.yaml")
    rsweep("run", file, "tracking=false", "data.limit=30", "--out", tmp_path / "run", *INLINE, code=(0, 3, 4))
    assert "image.luminosity" in {row["algorithm"] for row in rows("report", tmp_path / "run")}


def test_class_names_stay_text_in_html_and_csv(spec, tmp_path):
    names = 'model.class_names=["<script>alert(1)</script>", "=1+1", c]'
    rsweep("run", spec, names, "slices=[label]", "robustness.tilt=null", "--out", tmp_path, *INLINE)
    html = (tmp_path / "report.html").read_text()
    assert "<script>alert" not in html and "&lt;script&gt;alert" in html
    rsweep("export", tmp_path, tmp_path / "outcomes.csv")
    assert "=1+1" in (tmp_path / "results.csv").read_text()
    for file in ("results.csv", "outcomes.csv"):
        cells = {cell for line in csv.reader((tmp_path / file).read_text().splitlines()) for cell in line}
        assert not any(cell.startswith("=") for cell in cells)


def test_a_minimum_norm_attack_needs_no_ladder(spec, tmp_path):
    attack = "robustness={near: {algorithm: foolbox.LinfDeepFoolAttack}}"
    rsweep("run", spec, attack, "requirements=[]", "--out", tmp_path, *INLINE)
    found = {row["metric"]: row for row in rows("report", tmp_path) if row["slice"] == "all"}
    assert found["accuracy"]["level"] is None and found["accuracy"]["value"] == 0

    weight, bias = (part.detach().numpy() for part in newcomer.linear()[1].parameters())
    data = np.load(spec.parent / "test.npz")
    logits = data["images"].transpose(0, 3, 1, 2).reshape(200, -1) / 255 @ weight.T + bias
    margins = logits[np.arange(200), data["labels"], None] - logits
    slopes = np.abs(weight[data["labels"], None] - weight).sum(2)
    exact = np.divide(margins, slopes, out=np.full_like(margins, np.inf), where=slopes > 0).min(1)
    assert found["median_distance"]["value"] == pytest.approx(np.median(exact), rel=0.05)

    assert "budget" in rows("check", tmp_path, require("assessor: near, max_drop: 0.9"), code=4)[0]["reason"]
    wanted = require("assessor: near, level: 1/255, max_drop: 0.1")
    assert "not checked" in rows("check", tmp_path, wanted, code=4)[0]["reason"]
    rsweep("run", spec, attack, wanted, "--out", tmp_path, *INLINE)
    assert effort(tmp_path)["cells_computed"] == 0


def test_a_minimum_norm_attack_that_finds_nothing_shows_no_distance(spec, tmp_path):
    attack = "robustness={faint: {algorithm: torchattacks.GN, constructor: {std: 0.001}, visualisers: []}}"
    wanted = require("assessor: faint, metric: median_distance, min_value: 5")
    rsweep("run", spec, attack, wanted, "--out", tmp_path, *INLINE, code=4)


def test_the_demo_shows_a_true_difference(tmp_path, monkeypatch):
    whole = demo.demo_spec
    lighter = {"tracking": None, "slices": []}
    monkeypatch.setattr(demo, "demo_spec", lambda: whole().model_copy(update=lighter))
    shown = rsweep("demo", "--out", tmp_path, *INLINE).stdout
    assert "plain: does not meet" in shown and "hardened: meets every" in shown
    assert "hardened, against A, plain" in shown and shown.endswith(f"{tmp_path}/report.html\n")


def test_list_names_each_attacks_norm_and_level():
    (line,) = rsweep("list", "torchattacks.PGDL2 ").stdout.splitlines()
    assert all(word in line for word in ("image", "attack", "L2", "eps"))
    rsweep("list", "nothing like this", code=2)


def test_the_shell_completes_commands():
    words = {"_RSWEEP_COMPLETE": "bash_complete", "COMP_WORDS": "rsweep rep", "COMP_CWORD": "1"}
    assert CliRunner().invoke(main, env=words, prog_name="rsweep").stdout.strip() == "plain,report"
