import re
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.stats import binomtest

from rsweep import results
from rsweep.catalog import Kind, Levels
from rsweep.outputs import curves
from rsweep.outputs.drawing import Dot, Line
from rsweep.outputs.heatmap import heatmaps
from rsweep.spec.types import Interval
from rsweep.store.manifest import Effort, Finding, SetAside
from tests.synthetic import Sweep, first

SCRIPT = '"><script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.sections, self.text = set(), set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links |= {value[:5] for name, value in attrs if name in ("src", "href") and value[0] != "#"}
        self.sections += [dict(attrs)["id"]] if tag == "section" else []

    def handle_data(self, data):
        self.text += data


def published(stored, caplog):
    results.publish(results.Run(stored), own_code=False, tracking=None)
    assert not caplog.text
    return stored.folder.get("report.html").decode()


def test_the_report_is_self_contained_and_begins_with_the_verdicts(stored, caplog):
    page = Page(published(stored, caplog))
    assert page.links == {"data:"}
    expected = "verdicts curves slices comparison contracts failures examples numbers provenance"
    assert page.sections == expected.split()
    assert results.Run(stored).verdicts.filter(slice="all")["claim"][0] in page.text


def test_users_text_stays_text_wherever_it_appears(tmp_path, caplog):
    sweep = Sweep(tmp_path, np.arange(40) % 2, columns={SCRIPT: [SCRIPT] * 40})
    texts = np.array([f"a {SCRIPT}"]), np.array([f"b {SCRIPT}"])
    for model in (SCRIPT, "other"):
        sweep.clean(model, correct=first(40, 40))
        about = {"summary": SCRIPT, "label_note": SCRIPT, "levels": Levels(SCRIPT, (), free=True)}
        found = {"correct": first(9, 40), "status": {1: "model_error"}, "detail": SCRIPT}
        sweep.add(SCRIPT, SCRIPT, SCRIPT, model=model, pictures=texts, **about, **found)
    stored = sweep.finish(
        name=SCRIPT,
        modality="text",
        class_names=[SCRIPT, "b"],
        slices=["label", SCRIPT],
        requirements=[{"assessor": SCRIPT, "max_drop": 0.1, "slice": "label"}],
        findings=[Finding(model=SCRIPT, check=SCRIPT, message=SCRIPT)],
        set_aside=[SetAside(what=SCRIPT, error=SCRIPT, traceback=SCRIPT)],
        spec={SCRIPT: SCRIPT},
        hardware={SCRIPT: SCRIPT},
        effort=Effort(seconds=2, workers=1, outcomes=80),
    )
    for html in (published(stored, caplog), results.Run(stored)._repr_html_()):
        assert "script" not in Page(html).tags
        assert SCRIPT in Page(html).text
    assert "<mark>b</mark>" in stored.folder.get("report.html").decode()


def test_a_thousand_classes_and_a_hundred_conditions_stay_readable(tmp_path, caplog, cli):
    labels = np.arange(5000) % 1000
    sweep = Sweep(tmp_path / "run", labels, columns={"camera": np.arange(5000) % 2}, block=5000)
    sweep.clean(correct=first(5000, 5000))
    for algorithm in range(20):
        for level in range(1, 6):
            sweep.add("field", f"image.a{algorithm}", float(level), correct=(labels != 777) | (level < 5))
    asked = [{"assessor": "field", "level": 5, "max_drop": 0.1, "slice": "label", "algorithm": "image.a3"}]
    stored = sweep.finish(slices=["label", "camera"], requirements=asked)
    assert len(published(stored, caplog)) < 400_000
    (heatmap,) = heatmaps(results.overview(results.Run(stored)))
    assert (len(heatmap.rows), len(heatmap.columns)) == (25, 20)
    assert {"label = 777", "camera = 0", "camera = 1"} <= {name for name, _, _ in heatmap.rows}
    shown = cli("report", "run").stdout
    assert len(shown.splitlines()) < 160
    assert "label = 777" in shown


@pytest.mark.parametrize(
    ("rule", "drawn_at"), [({"max_drop": 0.2}, 0.6), ({"min_retention": 0.5}, 0.4), ({"min_value": 0.7}, 0.7)]
)
def test_a_requirement_is_drawn_where_the_curve_would_just_meet_it(tmp_path, rule, drawn_at):
    sweep = Sweep(tmp_path, np.arange(100) % 2)
    sweep.clean(correct=first(80, 100))
    sweep.add("dark", "image.gamma", 2.0, correct=first(round(drawn_at * 100), 100))
    run = results.Run(sweep.finish(requirements=[{"assessor": "dark", **rule}]))
    shapes = curves.curves(results.overview(run))[0].drawing().shapes
    (limit,) = (shape for shape in shapes if isinstance(shape, Line) and shape.dashed)
    assert limit.points[0][1] == pytest.approx([s for s in shapes if isinstance(s, Dot)][-1].at[1])


def test_clean_has_the_assessors_own_interval_and_stands_between_darker_and_brighter(tmp_path):
    sweep = Sweep(tmp_path, np.arange(100) % 2)
    sweep.clean(correct=first(80, 100))
    own = {"levels": Levels("change", ()), "ci": Interval(method="clopper_pearson", level=0.99)}
    for level in (-0.1, 0.2, -0.4):
        sweep.add("light", "image.luminosity", level, correct=first(50, 100), **own)
    svg = curves.curves(results.overview(results.Run(sweep.finish())))[0].drawing(bars=True).svg("")
    assert re.findall(r">(-?0\.\d|clean)</text>", svg) == ["-0.4", "-0.1", "clean", "0.2"]
    low, high = binomtest(80, 100).proportion_ci(0.99)
    assert f"80.0 [{low * 100:.1f}, {high * 100:.1f}]" in svg


def clean_only(sweep):
    sweep.clean(correct=first(30, 40))
    return {}


def nothing_stored(sweep):
    sweep.conditions = [
        c.model_copy(update={"key": "absent"}) for c in (sweep.clean(), sweep.attack("pgd", 0.1))
    ]
    return {"state": "stopped", "requirements": [{"assessor": "pgd", "max_drop": 0.1}]}


def all_failed(sweep):
    sweep.clean(correct=first(30, 40))
    sweep.attack("pgd", 0.1, correct=first(0, 40), status="attack_failed")
    return {
        "failure_policy": "exclude",
        "slices": ["label"],
        "requirements": [{"assessor": "pgd", "max_drop": 0.1}],
    }


def many_attacks(sweep):
    sweep.clean(correct=first(40, 40))
    sweep.attack("pgd", 0.5, "torchattacks.PGDL2", norm="L2", correct=first(20, 40), how={0: "inferred"})
    sweep.minimum_norm("fool", [0.5, 1.0], np.linspace(0.1, 2, 40))
    return {"slices": ["label"], "requirements": [{"assessor": "worst_case", "min_value": 0.1}]}


def named_levels(sweep):
    logits = np.random.default_rng(0).normal(size=(40, 2))
    sweep.clean(logits=logits)
    levels = Levels("precision", (), choices=("bf16", "int8"))
    for level in levels.choices:
        sweep.add(
            "p",
            "inference.precision",
            level,
            kind=Kind.INFERENCE,
            levels=levels,
            logits=logits,
            output_change=0,
        )
    sweep.add("flip", "image.flip", logits=-logits)
    asked = [
        {"assessor": "p", "level": "bf16", "max_drop": 0.5},
        {"assessor": "flip", "metric": "loss", "max_value": 1},
    ]
    return {"metrics": ["accuracy", "loss"], "requirements": asked}


def regression(sweep):
    sweep.clean(prediction=np.arange(40) * 1e6)
    sweep.add("noise", "tabular.noise", 0.1, prediction=np.arange(40) * 2e6)
    return {"modality": "tabular"}


@pytest.mark.parametrize(
    "build", [clean_only, nothing_stored, all_failed, many_attacks, named_levels, regression]
)
def test_every_shape_of_run_is_printed_reported_and_logged(tmp_path, caplog, cli, build):
    is_regression = build is regression
    labels = np.arange(40.0) if is_regression else np.arange(40) % 2
    sweep = Sweep(tmp_path / "run", labels, task="regression" if is_regression else "classification")
    stored = sweep.finish(**build(sweep))
    assert not re.search(r"\b(None|nan)\b", Page(published(stored, caplog)).text)
    shown = cli("report", "run").stdout
    assert max(map(len, shown.splitlines())) <= 80
    assert not re.search(r"\b(None|nan)\b|\d…", shown)
    assert cli("log", "run").exit_code == 0


@pytest.mark.parametrize(("ladder", "neutral"), [((1.0, 2.0, 3.0), 0), ((90.0, 50.0, 10.0), 100)])
def test_the_tolerated_level_shown_is_that_of_the_weakest_slice(tmp_path, ladder, neutral):
    camera = np.arange(1000) % 2
    sweep = Sweep(tmp_path, camera, columns={"camera": camera})
    sweep.clean(correct=first(1000, 1000))
    for level in ladder:
        correct = (camera == 0) | (level == ladder[0])
        sweep.add("a", "image.a", level, levels=Levels("", (), neutral=neutral), correct=correct)
    asked = [{"assessor": "a", "level": ladder[0], "max_drop": 0.1, "slice": "camera"}]
    (decision,) = results.overview(results.Run(sweep.finish(requirements=asked))).decisions
    assert decision.tolerated == f"{ladder[0]:g}"
