import copy
import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest

from rsweep import catalog
from rsweep.errors import SpecError
from rsweep.spec import Spec, load
from rsweep.spec.types import Assessor, DataSpec
from tests.spec.examples import SHORT

PGD = "algorithm: torchattacks.PGD"
FOG = "algorithm: imagecorruptions.fog, severity: [1, 3]"
BOTH = f"robustness: {{pgd: {{{PGD}, eps: [2/255, 8/255]}}, fog: {{{FOG}}}}}\n"


def test_short_form_is_typed_with_ladders_mildest_first(read):
    spec = read(SHORT)
    assert spec.robustness["pgd"].levels == [1 / 255, 2 / 255, 4 / 255]
    assert spec.robustness["pgd"].constructor == {"steps": 10, "alpha": "eps/4"}
    assert spec.robustness["dark"].levels == [-0.1, -0.2, -0.4]
    assert spec.slices == ["label", ["label", "camera"], {"night": "hour >= 20"}]


@pytest.mark.parametrize(
    ("assessor", "levels"),
    [
        ("algorithm: image.jpeg, level: [10, 90, 50, 90]", [90, 50, 10]),
        ("algorithm: image.drop_channel, level: [Green, red]", ["green", "red"]),
        ("algorithm: text.template, level: ['b {text}', 'a {text}']", ["b {text}", "a {text}"]),
        ("algorithm: dna.reverse_complement", [None]),
        ("algorithm: image.luminosity, level: -30%", [-0.3]),
        ("algorithm: torchattacks.APGD, eps: 2, constructor: {norm: l2}", [2]),
        ("algorithm: stored, level: [night, 007, 2], data: 'c/{level}'", ["night", "007", 2]),
        ("algorithm: own.py:f, level: 2, constructor: {eps: 1}", [2]),
    ],
)
def test_levels_follow_the_catalog(read, assessor, levels):
    assert read(f"robustness: {{a: {{{assessor}}}}}").robustness["a"].levels == levels


def test_a_norm_in_the_constructor_is_the_norm_that_is_checked(read):
    spec = read("robustness: {a: {algorithm: torchattacks.APGD, eps: 0.5, constructor: {norm: l2}}}")
    assert spec.robustness["a"].norm == spec.robustness["a"].constructor["norm"] == "L2"


def test_chained_levels_stay_with_their_rung_when_the_ladder_is_sorted(read):
    spec = read("""
        robustness:
          night:
            algorithm: image.luminosity
            level: [-0.6, -0.2]
            then: {algorithm: image.gaussian_noise, level: [0.1, 0.02]}
    """)
    night = spec.robustness["night"]
    assert list(zip(night.levels, night.then[0].levels, strict=True)) == [(-0.2, 0.02), (-0.6, 0.1)]


def test_paths_are_relative_to_the_file_and_in_an_override_to_the_current_folder(read, tmp_path):
    spec = read(SHORT, "data.labels.source=other.csv")
    assert spec.models["cifar"].source == f"{tmp_path}/specs/nets.py:resnet20"
    assert spec.data.source == f"{tmp_path}/specs/test.npz"
    assert spec.data.labels.source == f"{tmp_path}/other.csv"
    assert spec.tracking.uri == f"sqlite:///{tmp_path}/specs/mlflow.db"


@pytest.mark.parametrize(
    ("written", "name", "source"),
    [
        ("timm:resnet18.a1_in1k", "resnet18.a1_in1k", "timm:resnet18.a1_in1k"),
        ("hf:google/vit-b.16", "vit-b.16", "hf:google/vit-b.16"),
        ("resnet50", "resnet50", "torchvision:resnet50"),
        ("pkg.nets:small", "small", "pkg.nets:small"),
        ("s3://bucket/v2.onnx", "v2", "s3://bucket/v2.onnx"),
        ("/nets/v2.pt", "v2", "/nets/v2.pt"),
    ],
)
def test_a_single_model_is_named_after_its_source(read, written, name, source):
    assert read(f"model: {written}").models[name].source == source


def test_live_objects_pass_through_and_the_dict_is_left_alone():
    texts, labels, vocabulary = ["a", "b"], np.array([0, 1]), {"a": 0}
    given = {
        "model": {"source": len, "args": {"vocabulary": vocabulary}},
        "data": {"source": texts, "labels": labels},
        "robustness": {"pgd": {"algorithm": "torchattacks.PGD", "constructor": {"eps": np.array([0.1])}}},
    }
    before = repr(given)
    spec = load(given, ["robustness.pgd.constructor.steps=3", "data.limit=1"])
    assert spec.data.source is texts and spec.data.labels.source is labels
    assert spec.models["len"].source is len and spec.models["len"].args["vocabulary"] is vocabulary
    assert repr(given) == before


def test_spec_takes_the_files_keys_or_typed_sections_from_python():
    short = Spec(model="timm:x", data="/d", robustness={"a": {"algorithm": "image.jpeg", "level": 50}})
    typed = Spec(
        models={"x": {"source": "timm:x"}},
        data=DataSpec(source="/d"),
        robustness={"a": Assessor(algorithm=["image.jpeg"], levels=[50])},
    )
    assert short == typed == load(short)
    assert load(short, ["model.weights=/w.pt"]).models["x"].weights == "/w.pt"


def test_where_names_keys_as_written_and_survives_copies(read):
    spec = read(SHORT, "data.limit=5")
    for same in (
        spec,
        spec.model_copy(update={"seed": 1}),
        copy.deepcopy(spec),
        pickle.loads(pickle.dumps(spec)),
    ):
        assert same.where("models", "cifar", "weights") == "specs/sweep.yaml:4: model.weights"
        assert same.where("robustness", "pgd", "levels") == "specs/sweep.yaml:15: robustness.pgd.eps"
        assert same.where("robustness", "pgd", "call", "x") == "specs/sweep.yaml:13: robustness.pgd.call.x"
        assert same.where("data", "limit") == "override: data.limit"


def test_an_error_has_file_line_key_and_suggestion(refusal):
    assert refusal(SHORT.replace("PGD", "PDG")) == (
        'specs/sweep.yaml:14: robustness.pgd.algorithm: no "torchattacks.PDG". '
        'Did you mean "torchattacks.PGD"?'
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("robustnes: {}", ':1: robustnes: unknown key. Did you mean "robustness"?'),
        ("data: {source: a, limit: 0}", "data.limit: needs at least 1, not 0."),
        ("data: {source: a, limit: true}", "data.limit: needs a whole number"),
        ("data: {source: a, limit: '1.000'}", "data.limit: needs a whole number"),
        ("data: {limit: 3}", "data: needs a `source`"),
        ("data: {source: a, bounds: [1, 0]}", "needs [lowest, highest]"),
        ("data: [a.npz, b.npz]", "needs one path, not a list"),
        ("model: nets.py", "nets.py:NAME"),
        ("model: {source: a.pt, std: [1, 0, 1]}", "model.std.1: needs more than 0"),
        ("model: {source: a.pt, trained_with: image.crp}", 'Did you mean "image.crop"?'),
        ("model: a.pt\nmodels: {b: b.pt}", "not both"),
        ("shortcuts: fast", 'needs true or false or bisect, not "fast"'),
        ("ci: {level: 95}", "ci.level: needs less than 1"),
        ("metrics: [acuracy]", 'Did you mean "accuracy"?'),
        ("task: regression\nmetrics: [accuracy]", "the task is regression"),
        ("metrics: [{name: valid, source: m.py:f}]", "metrics.0: needs `direction`"),
        ("metrics: [{name: loss, source: m.py:f, direction: lower}]", "built-in"),
        ("robustness: {algorithm: image.jpeg}", "under a name"),
        ("robustness: {clean: dna.reverse_complement}", "Choose another"),
    ],
)
def test_bad_keys_are_refused(refusal, text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    ("assessor", "message"),
    [
        (
            f"{PGD}, eps: [0.01, 8]",
            "eps.1: an Linf eps of 8 is above the input range, 0 to 1. Did you mean 8/255?",
        ),
        (PGD, "Add `eps: [1/255, "),
        (f"{PGD}, eps: []", "is empty"),
        (f"{PGD}, eps: -0.1", "at least 0"),
        (f"{PGD}, eps: .nan", "finite"),
        (f"{PGD}, eps: 0.1, constructor: {{eps: 0.2}}", "never crossed"),
        (f"{PGD}, eps: 0.1, constructor: {{alpha: eps/}}", "constructor.alpha"),
        (f"{PGD}, eps: 0.1, repeats: 3", "repeats: does not fit"),
        (f"{PGD}, eps: 0.1, then: image.flip", "then: does not fit"),
        (f"{PGD}, eps: 0.1, backend: library", "backend: does not fit"),
        (f"{FOG}, target: 3", "target: does not fit"),
        (f"{FOG}, worst_case_only: true", "worst_case_only: does not fit"),
        (f"{FOG}, data: night", "data: does not fit"),
        (f"{FOG}, label_preserving: false", "reason in words"),
        (f"{FOG}, then: {{algorithm: image.jpeg, level: [9, 8, 7]}}", "one for each"),
        ("algorithm: imagecorruptions.fog, severity: 6", "at most 5"),
        ("algorithm: imagecorruptions.fog, severity: 1.5", "whole number"),
        ("algorithm: dna.reverse_complement, level: 1", "has no levels"),
        ("algorithm: [torchattacks.PGD, image.gaussian_noise], eps: 0.1", "cannot share a ladder"),
        ("algorithm: [image.jpeg, image.rotation], level: [10, 20]", "which level is harsher"),
        (
            "algorithm: [torchattacks.PGD, torchattacks.PGDL2], eps: 1, worst_case_only: true",
            "differ in norm",
        ),
        ("algorithm: stored", "needs `data`"),
        ("algorithm: stored, data: 'c/{level}'", "needs `level"),
    ],
)
def test_bad_assessors_are_refused(refusal, assessor, message):
    assert message in refusal(f"robustness: {{a: {{{assessor}}}}}")


def test_an_unavailable_attack_is_refused_and_a_minimum_norm_one_needs_no_ladder(read, refusal, monkeypatch):
    pgd = catalog.find("torchattacks.PGD")
    monkeypatch.setitem(catalog.algorithms(), pgd.name, dataclasses.replace(pgd, unavailable="it crashes"))
    assert "cannot run: it crashes" in refusal(BOTH)
    assert read("robustness: {a: torchattacks.CW}").robustness["a"].levels == [None]


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("assessor: fgo, max_drop: 0.1", 'Did you mean "fog"?'),
        ("assessor: fog", "exactly one"),
        ("assessor: fog, max_drop: 0.1, min_value: 0.5", "exactly one"),
        ("assessor: fog, max_drop: 10", 'Did you mean 0.1, or "10%"?'),
        ("assessor: fog, metric: flip_rate, max_value: 5", "scale of 0 to 1"),
        ("assessor: fog, max_value: 0.5", "higher is better"),
        ("assessor: fog, metric: loss, min_retention: 0.5", "lower is better"),
        ("assessor: fog, level: 2, max_drop: 0.1", "not one of the levels (1, 3)"),
        ("assessor: fog, level: 9, max_drop: 0.1, search: true", "at most 5"),
        ("assessor: worst_case, level: 4/255, max_drop: 0.1", "(2/255, 8/255)"),
        ("assessor: fog, algorithm: snow, max_drop: 0.1", "no algorithm of this assessor"),
        ("assessor: fog, model: new, max_drop: 0.1", 'no model "new"'),
        ("assessor: clean, max_drop: 0.1", "Use min_value"),
    ],
)
def test_requirements_that_cannot_decide_are_refused(refusal, requirement, message):
    assert message in refusal(f"{BOTH}requirements: [{{{requirement}}}]")


def test_requirements_are_tied_to_the_ladder(read):
    spec = read(f"""{BOTH}metrics: [Top-5, top_5, ACC]\nrequirements:
      - {{assessor: pgd, eps: 0.0313725, algorithm: PGD, max_drop: 7%}}
      - {{assessor: fog, level: 2, search: full, metric: cross entropy, max_drop: 2}}
      - {{assessor: worst_case, level: 2/255, min_retention: 90%}}
      - {{assessor: clean, min_value: 0.9}}""")
    first, second = spec.requirements[:2]
    assert (first.level, first.algorithm, first.max_drop) == (8 / 255, "torchattacks.PGD", 0.07)
    assert (second.level, second.metric, spec.metrics) == (2, "loss", ["top_5", "accuracy"])


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path, message in ((tmp_path / "no.yaml", "no such file"), (tmp_path, "is a folder")):
        with pytest.raises(SpecError, match=message):
            load(path)


def test_loading_runs_no_code_and_imports_no_torch(write, tmp_path):
    path = write("""
        model: trap.py:f
        metrics: [{name: mine, source: "trap:f", direction: higher}]
        robustness:
          a: {algorithm: trap.py:f, visualisers: [trap.py:f]}
          b: torchvision.transforms.v2.Grayscale
    """)
    for folder in (tmp_path, tmp_path / "specs"):
        (folder / "trap.py").write_text("raise SystemExit(9)")
    script = f"import sys, rsweep.spec as s; s.load({path!r}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
