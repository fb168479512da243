"""The long form of an assessor and whole RAITAP files, from the spec to the pictures."""

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import rsweep
from rsweep.spec import load
from tests import newcomer
from tests.newcomer import INLINE

LONG = """robustness:
  quick:
    _target_: TorchattacksAssessor
    algorithm: BIM
    constructor: {eps: 0.1, alpha: 0.03, steps: 5}
    raitap: {batch_size: 16, progress_desc: quick attack, ci_method: clopper_pearson, ci_level: 0.99}
  round:
    _target_: raitap.robustness.FoolboxAssessor
    algorithm: L2PGD
    constructor: {steps: 10}
    call: {epsilons: [1.0]}
    visualisers:
      - _target_: PerturbationHeatmapVisualiser
        constructor: {aggregate_channels: max_abs, max_samples: 2}
  mist:
    _target_: ImageCorruptionsAssessor
    algorithm: fog
    constructor: {severity: 2}
    visualisers:
      - _target_: CorruptionAccuracyVisualiser
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return newcomer.project(tmp_path_factory.mktemp("project"), 30)


def test_three_libraries_run_with_their_intervals_and_pictures(folder, tmp_path):
    done = newcomer.rsweep("run", newcomer.spec(folder, LONG), "--out", tmp_path, *INLINE)
    assert "quick attack" in done.stderr
    found = {row["algorithm"]: row for row in newcomer.rows("report", tmp_path)}
    assert found.keys() == {"torchattacks.BIM", "foolbox.L2PGD", "imagecorruptions.fog"}
    quick = found["torchattacks.BIM"]
    exact = stats.binomtest(round(quick["value"] * 30), 30).proportion_ci(0.99, "exact")
    assert (quick["value_low"], quick["value_high"]) == pytest.approx(tuple(exact))
    for name in ("quick*image_pair", "round*perturbation_heatmap", "mist*corruption_accuracy"):
        (picture,) = tmp_path.glob(f"figures/{name}.png")
        assert np.asarray(Image.open(picture)).std() > 5


def test_targets_from_a_file_follow_their_samples_through_a_limit(folder, tmp_path):
    np.save(folder / "targets.npy", (np.arange(30) + 1) % 3)
    call = "{target_labels: {source: targets.npy}}"
    text = f"robustness: {{aim: {{algorithm: torchattacks.BIM, eps: 0.4, call: {call}, visualisers: []}}}}"
    done = rsweep.run(newcomer.spec(folder, text), tmp_path, overrides=["data.limit=12"], executor="inline")
    hit = done.outcomes.filter(assessor="aim").collect()
    assert [int(one) for one in hit["prediction"]] == [(int(one) + 1) % 3 for one in hit["sample_id"]]


def test_too_few_sample_names_are_refused_before_any_work(folder, tmp_path):
    names = "robustness.quick.raitap.sample_names=[a, b]"
    with pytest.raises(rsweep.SampleNamesLengthError):
        rsweep.run(newcomer.spec(folder, LONG), tmp_path, overrides=[names], executor="inline")
    assert not (tmp_path / "outcomes").exists()


@pytest.mark.parametrize(
    ("algorithm", "constructor", "norm"),
    [
        ("HopSkipJumpAttack", "{constraint: linf}", "Linf"),
        ("GaussianBlurAttack", "{distance: foolbox.distances.l1}", "L1"),
    ],
)
def test_foolboxs_own_word_for_the_norm_sets_it(folder, tmp_path, algorithm, constructor, norm):
    file = newcomer.spec(
        folder, f"robustness: {{a: {{algorithm: foolbox.{algorithm}, constructor: {constructor}}}}}"
    )
    assert load(file).robustness["a"].norm == norm
    quick = [
        "robustness.a.constructor.steps=2",
        "data.limit=3",
        "checks=false",
        "robustness.a.visualisers=[]",
    ]
    done = rsweep.run(file, tmp_path, overrides=quick, executor="inline")
    assert done.results["failures"].sum() == 0
    with pytest.raises(rsweep.SpecError, match="Keep one"):
        load(file, ["robustness.a.norm=L2"])


def test_the_reference_example_runs(shared, tmp_path):
    example = shared.parent / "examples" / "long-form.yaml"
    if not example.exists():
        pytest.skip("the reference data has no examples beside it")
    newcomer.rsweep(
        "run", example, "tracking=false", "data.limit=3", "checks=false", "--out", tmp_path, *INLINE
    )
    assert len(newcomer.rows("report", tmp_path)) == 4
    assert len(list(tmp_path.glob("figures/round*.png"))) == 4
