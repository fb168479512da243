from dataclasses import replace

import pytest

from rsweep import catalog
from rsweep.errors import SpecError
from rsweep.robustness import (
    corruption_accuracy,
    foolbox,
    image_pair,
    imagecorruptions,
    perturbation_heatmap,
    torchattacks,
)
from rsweep.spec import load
from tests.spec.examples import RAITAP

ATTACK = "_target_: TorchattacksAssessor, algorithm: PGD, eps: 0.1"


def test_a_whole_raitap_file_loads_with_one_warning(read, tmp_path, caplog):
    spec = read(RAITAP)
    [warning] = caplog.messages
    assert "defaults, transparency, reporting, metrics" in warning
    model = spec.models["state"]
    assert (model.source, model.weights) == ("torchvision:resnet18", f"{tmp_path}/specs/state.pth")
    assert model.args == {"weights": None, "num_classes": 7}
    assert (spec.name, spec.seed, spec.resources.gpus_per_task, spec.metrics) == ("audit", 3, 0, [])
    assert (spec.data.batch_size, spec.data.layout, spec.data.labels.encoding) == (8, None, "one_hot")
    assert (spec.tracking.uri, spec.tracking.experiment) == (f"sqlite:///{tmp_path}/specs/db/m.db", "audit")


def test_the_ladder_leaves_the_librarys_arguments(read):
    quick, round_, mist = read(RAITAP).robustness.values()
    assert (quick.algorithm, quick.levels) == (["torchattacks.BIM"], [0.004])
    assert (quick.constructor, quick.call, quick.runtime.batch_size) == ({"alpha": 0.001, "steps": 5}, {}, 16)
    assert (round_.levels, round_.call) == ([0.1, 0.25], {})
    assert [v.target for v in round_.visualisers] == ["ImagePairVisualiser", "PerturbationHeatmapVisualiser"]
    assert (mist.algorithm, mist.levels, mist.runtime.ci_level) == (["imagecorruptions.fog"], [2], 0.99)


@pytest.fixture
def targeting(monkeypatch):
    """Sets whether the attack of these tests takes a target."""
    row = catalog.find("torchattacks.PGD")
    return lambda how: monkeypatch.setitem(
        catalog.algorithms(), row.name, replace(row, attack=replace(row.attack, targeting=how))
    )


def test_target_labels_are_the_target_and_must_fit_the_attack(read, refusal, targeting):
    text = f"robustness: {{a: {{{ATTACK}, call: {{target_labels: [1, 0]}}}}}}"
    targeting("either")
    assessor = read(text).robustness["a"]
    assert (assessor.target, assessor.call) == ([1, 0], {})
    targeting("untargeted")
    assert "a.call.target_labels: torchattacks.PGD takes no target" in refusal(text)
    targeting("targeted")
    assert "needs a target" in refusal(text, "~robustness.a.call")


def test_data_in_a_call_stays_there_with_an_absolute_path(read, tmp_path, targeting):
    targeting("either")
    spec = read(f"robustness: {{a: {{{ATTACK}, call: {{target_labels: {{source: t.csv, n_samples: 4}}}}}}}}")
    assert spec.robustness["a"].target is None
    assert spec.robustness["a"].call == {
        "target_labels": {"source": f"{tmp_path}/specs/t.csv", "n_samples": 4}
    }


def test_the_shared_example_loads(shared):
    example = shared.parent / "examples" / "long-form.yaml"
    if not example.exists():
        pytest.skip("the reference data has no examples beside it")
    assert load(example).data.source == str(shared / "cifar10_test.npz")


@pytest.mark.parametrize(
    ("assessor", "message"),
    [
        ("_target_: os.system, algorithm: PGD", 'no assessor "system"'),
        ("_target_: TorchattacksAssessor, algorithm: PDG", 'Did you mean "PGD"?'),
        (
            f"{ATTACK}, raitap: {{batchsize: 3}}",
            'a.raitap.batchsize: unknown key. Did you mean "batch_size"?',
        ),
        (f"{ATTACK}, visualisers: [CorruptionAccuracyVisualiser]", "not attacks"),
        ("algorithm: image.flip, visualisers: [ImagePairVisualiser]", "is for attacks"),
        (
            f"{ATTACK}, visualisers: [{{_target_: image_pair, constructor: {{max_sample: 2}}}}]",
            '"max_samples"?',
        ),
        (f"{ATTACK}, visualisers: [{{_target_: image_pair, call: {{cmap: gray}}}}]", "under `constructor`"),
        (f"{ATTACK}, visualisers: [{{_target_: image_pair, constructor: {{max_samples: 0}}}}]", "at least 1"),
        (f"{ATTACK}, target: 1, call: {{target_classes: 2}}", "given twice"),
    ],
)
def test_bad_long_forms_are_refused(refusal, assessor, message):
    assert message in refusal(f"robustness: {{a: {{{assessor}}}}}")


def test_a_preprocessing_file_is_refused_with_our_equivalent(refusal):
    assert "model.mean" in refusal("data: {source: a, model_input_transformation: norm.py}")
    assert "model.input_size" in refusal("data: {source: a, preprocessing: crop.py}")


def test_builders_give_what_the_yaml_gives(read):
    built = {
        "quick": torchattacks(
            algorithm="BIM",
            constructor={"eps": 0.004, "alpha": 0.001, "steps": 5},
            raitap={"batch_size": 16, "progress_desc": "quick attack", "show_sample_names": True},
        ),
        "round": foolbox(
            "L2PGD",
            eps=(0.1, 0.25),
            visualisers=[
                image_pair(max_samples=2, show_sample_names=True),
                perturbation_heatmap(constructor={"aggregate_channels": "max_abs"}),
            ],
        ),
        "mist": imagecorruptions(
            "fog",
            severity=2,
            runtime={"ci_method": "clopper_pearson", "ci_level": 0.99},
            visualisers=[corruption_accuracy()],
        ),
    }
    spec = load({"model": "timm:x", "data": "d", "robustness": built})
    assert spec.robustness == read(RAITAP, "~data.input_metadata").robustness


def test_a_builders_mistake_is_found_when_the_spec_is_loaded():
    with pytest.raises(SpecError, match=r"robustness\.a\.steps: unknown key"):
        load({"model": "timm:x", "data": "d", "robustness": {"a": torchattacks("PGD", eps=0.1, steps=3)}})
