import contextlib
import json
import random

import pytest

from rsweep.errors import SpecError
from rsweep.spec import describe, dump, load, revise
from rsweep.spec.descriptions import DESCRIPTIONS
from rsweep.spec.reading import parse
from tests.spec.examples import RAITAP, SHORT


def test_overrides_set_append_and_remove(read):
    spec = read(
        SHORT,
        "robustness.pgd.constructor.steps=40",
        "robustness.pgd.constructor.random_start=no",
        "requirements[0].max_drop=5%",
        "+requirements={assessor: clean, min_value: 0.9}",
        "+slices=camera",
        "~robustness.dark",
        "data.limit=null",
        "tracking=false",
    )
    assert spec.robustness["pgd"].constructor == {"steps": 40, "alpha": "eps/4", "random_start": False}
    assert [r.max_drop for r in spec.requirements] == [0.05, None]
    assert (spec.slices[-1], list(spec.robustness)) == ("camera", ["pgd", "weather"])
    assert spec.data.limit is None and spec.tracking is None


def test_an_override_replaces_the_ladder_under_any_of_its_names(read):
    assert read(RAITAP, "robustness.quick.eps=[1/255]").robustness["quick"].levels == [1 / 255]
    assert read(SHORT, "robustness.pgd.constructor.eps=0.5").robustness["pgd"].levels == [0.5]


def test_plus_robustness_adds_an_assessor_of_that_library(read, refusal):
    added = [
        "+robustness=foolbox",
        "robustness.foolbox.algorithm=LinfPGD",
        "+robustness.foolbox.call.eps=0.1",
    ]
    spec = read(SHORT, *added)
    assert (spec.robustness["foolbox"].algorithm, len(spec.robustness)) == (["foolbox.LinfPGD"], 4)
    assert "needs an `algorithm`" in refusal(SHORT, added[0])


def test_an_override_below_a_bare_source_keeps_that_source(read, tmp_path):
    model = read("model: nets.py:net", "model.weights=w #2.pt").models["w_2"]
    assert (model.source, model.weights) == (f"{tmp_path}/specs/nets.py:net", f"{tmp_path}/w #2.pt")


def test_an_override_does_not_leak_through_an_alias(read):
    text = "robustness: {a: &a {algorithm: image.jpeg, level: 50}, b: *a, c: {<<: *a, level: 20}}"
    assert [a.levels for a in read(text, "robustness.a.level=9").robustness.values()] == [[9], [50], [20]]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.limit", "key=value"),
        ("data.limt=3", 'override: data.limt: unknown key. Did you mean "limit"?'),
        ("requirements.4.level=1", "a list of 1"),
        ("name.x=1", "has no keys"),
        ("slices=[a", "override: slices: not valid YAML"),
        ("~robustness.pdg", 'Did you mean "pgd"?'),
        ("+robustness=foolbx", 'Did you mean "foolbox"?'),
        ("robustness.pgd.eps=0.1,0.2", "a list in brackets"),
    ],
)
def test_bad_overrides_are_refused(refusal, override, message):
    assert message in refusal(SHORT, override)


def test_a_stored_run_takes_new_questions_but_no_new_work(read):
    spec = read(SHORT)
    stored, described = spec.questions(), json.loads(json.dumps(describe(spec)))
    revised = revise(
        stored, described, ["+requirements={assessor: pgd, level: 3/255, max_drop: 5%}", "ci=0.9"]
    )
    assert revised.requirements[0] == stored.requirements[0]
    assert (revised.requirements[1].level, revised.ci.level) == (3 / 255, 0.9)
    for override, message in {
        "data.limit=3": "rsweep run",
        "slice=[a]": 'Did you mean "slices"',
        "requirements=[{assessor: rain, max_drop: 0.1}]": 'no assessor "rain"',
        "+metrics={name: mine, source: m.py:f, direction: higher}": "rsweep run",
    }.items():
        with pytest.raises(SpecError, match=message):
            revise(stored, described, [override])


def test_other_metrics_do_not_change_what_a_stored_requirement_means(read):
    spec = read(SHORT, "~requirements.0.metric", "+metrics={name: mine, source: m.py:f, direction: higher}")
    revised = revise(spec.questions(), describe(spec), ["metrics=[loss, mine]"])
    assert (revised.requirements[0].metric, revised.metrics) == ("accuracy", ["loss", spec.metrics[1]])


VALUES = [
    *(
        "",
        "null",
        "0",
        "-1",
        "3",
        "0.5",
        "1e999",
        "9" * 400,
        ".nan",
        "true",
        "no",
        "x",
        "é",
        "a.py:f",
        "8/255",
        "eps/0",
    ),
    *(
        "[]",
        "{}",
        "[[]]",
        "[null]",
        "[1, x]",
        "[{}]",
        "[[1, 2], {a: 1}]",
        "{a: {b: []}}",
        "{source: 3}",
        "{source: x}",
    ),
    *(
        "[",
        "'",
        "*a",
        "!!set {}",
        "stored",
        "image.jpeg",
        "~x/y",
        '"\\0"',
        "http://[",
        "10%",
        "? [a]",
        "\udc80",
    ),
]


def _keys(node, above=()):
    yield above
    if isinstance(node, dict | list):
        for name, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _keys(value, (*above, str(name)))


@pytest.mark.parametrize("text", [SHORT, RAITAP], ids=["short", "raitap"])
def test_any_override_gives_a_sound_spec_or_a_spec_error(text):
    rng, tree = random.Random(0), parse(text, "spec")[0]
    keys, names = list(_keys(tree)), sorted({name for section in DESCRIPTIONS.values() for name in section})
    base = load(tree)
    for _ in range(1500):
        key = rng.choice(keys) + tuple(rng.choices([*names, "0", "-1"], k=rng.choice([0, 0, 1])))
        override = f"{rng.choice(['', '', '+', '~'])}{'.'.join(key)}={rng.choice(VALUES)}"
        with contextlib.suppress(SpecError):
            revise(base.questions(), describe(base), [override])
        try:
            spec = load(tree, [override])
        except SpecError:
            continue
        json.dumps(describe(spec), allow_nan=False)
        assert "nan" in override or load(dump(spec)) == spec, override
