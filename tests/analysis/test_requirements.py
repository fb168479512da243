import numpy as np
import pytest

from rsweep import analysis
from rsweep.catalog import Levels
from rsweep.errors import SpecError
from rsweep.spec.types import Questions
from rsweep.store.manifest import Finding
from tests.synthetic import Sweep, first

N = 1000
SEVERITY = Levels("severity", (), low=1, high=5, whole=True)


@pytest.fixture
def sweep(tmp_path):
    sweep = Sweep(tmp_path, np.arange(N) % 2, columns={"site": np.arange(N) % 20})
    sweep.clean(correct=first(N, N))
    return sweep


def losing(count):
    return ~first(count, N)


def check(sweep, requirement=None, **given):
    run = sweep.finish(requirements=[{"assessor": "a", **(requirement or {"max_drop": 0.1})}], **given)
    found = analysis.verdicts(run, run.manifest.questions)
    for row in found.iter_rows(named=True):
        assert "robust" not in row["claim"].lower() or row["verdict"] == "satisfied"
        assert (row["reason"] is not None) == (row["verdict"] == "inconclusive")
    return found, analysis.exit_code(run, found)


def verdict(sweep, requirement=None, **given):
    [row] = check(sweep, requirement, **given)[0].to_dicts()
    return row


@pytest.mark.parametrize("rule", [{"max_drop": 0.1}, {"min_retention": 0.9}, {"min_value": 0.9}])
@pytest.mark.parametrize(
    ("lost", "expected", "code"), [(50, "satisfied", 0), (95, "inconclusive", 4), (150, "violated", 3)]
)
def test_the_whole_interval_decides(sweep, rule, lost, expected, code):
    sweep.add("a", "fog", 1, correct=losing(lost))
    found, exit_code = check(sweep, rule)
    assert (found["verdict"].item(), exit_code) == (expected, code)
    assert verdict(sweep, rule, decide_on="estimate")["verdict"] == (
        "violated" if lost > 100 else "satisfied"
    )


def test_samples_needed_would_settle_the_verdict(sweep, tmp_path):
    sweep.add("a", "fog", 1, correct=losing(90))
    needed = verdict(sweep)["samples_needed"]
    larger = Sweep(tmp_path / "larger", np.arange(needed) % 2)
    larger.clean(correct=first(needed, needed))
    larger.add("a", "fog", 1, correct=~first(round(0.09 * needed), needed))
    assert N < needed < 10 * N and verdict(larger)["verdict"] == "satisfied"


@pytest.mark.parametrize("decide_on", ["interval", "estimate"])
@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"checked": False}, "not checked"),
        ({"how": {7: "inferred"}}, "inferred"),
        ({"status": {7: "attack_failed"}}, "attack failed"),
        ({"status": "attack_failed"}, "itself failed"),
    ],
)
def test_a_doubtful_attack_never_passes(sweep, given, reason, decide_on):
    sweep.attack("a", 0.1, correct=losing(0), **given)
    for assessor in ("a", "worst_case"):
        row = verdict(sweep, {"assessor": assessor, "max_drop": 0.1}, decide_on=decide_on)
        assert row["verdict"] == "inconclusive" and reason in row["reason"]
        assert row["tolerated_level"] is None


def test_a_suspect_attack_cannot_pass_but_can_violate(sweep):
    sweep.attack("a", 0.1, correct=losing(0))
    sweep.attack("a", 0.2, correct=losing(500))
    finding = Finding(model="net", check="zero_gradients", message="It only looks robust.", suspect=True)
    for assessor in ("a", "worst_case"):
        found, _ = check(sweep, {"assessor": assessor, "max_drop": 0.1}, findings=[finding])
        assert found["verdict"].to_list() == ["inconclusive", "violated"]
    found, _ = check(sweep, findings=[finding.model_copy(update={"assessor": "other"})])
    assert found["verdict"][0] == "satisfied" and "no proof" in found["claim"][0]


def test_the_worst_case_needs_every_attack_at_its_eps(sweep):
    sweep.attack("strong", 0.1, correct=losing(0))
    sweep.attack("weak", 0.2, "torchattacks.FGSM", correct=losing(0))
    assert (
        "not every attack"
        in verdict(sweep, {"assessor": "worst_case", "level": 0.2, "max_drop": 0.1})["reason"]
    )


@pytest.mark.parametrize(
    ("changed", "expected"), [(0, "inconclusive"), (80, "inconclusive"), (300, "satisfied")]
)
def test_a_transform_that_hardly_changes_anything_cannot_pass(sweep, changed, expected):
    sweep.add("a", "stereo", 1, correct=losing(0), changed=first(changed, N))
    assert verdict(sweep)["verdict"] == expected


def test_unreadable_samples_do_not_dilute_a_drop(tmp_path):
    sweep, status = Sweep(tmp_path, np.arange(N) % 2), dict.fromkeys(range(500, N), "unreadable")
    sweep.clean(correct=first(N, N), status=status)
    sweep.add("a", "fog", 1, correct=losing(70), status=status)
    assert "counted as right when clean" in verdict(sweep)["reason"]
    excluded = verdict(sweep, failure_policy="exclude")
    assert excluded["verdict"] == "violated" and "50.0% of the samples" in excluded["claim"]


def test_failures_without_a_worst_value_cannot_pass(tmp_path):
    truth, noise = np.random.default_rng(0).normal(size=(2, 200))
    sweep = Sweep(tmp_path, truth, task="regression")
    sweep.clean(prediction=truth + noise / 10)
    sweep.add("a", "noise", 1, prediction=truth + noise / 8, status={3: "model_error"})
    assert "no worst value" in verdict(sweep)["reason"]
    assert verdict(sweep, failure_policy="exclude")["verdict"] == "satisfied"


def test_missing_cells_levels_and_samples_never_pass(sweep, tmp_path):
    fog = sweep.add("a", "fog", 1, correct=losing(0))
    assert "not run" in verdict(sweep, {"level": 2, "max_drop": 0.1})["reason"]
    found, _ = check(sweep, {"max_drop": 0.1, "slice": "far"}, slices=[{"far": "site > 99"}])
    assert found.select("slice_value", "reason").rows() == [("true", "it has no samples"), ("false", None)]
    (tmp_path / sweep.finish().cell_names(fog)[0]).unlink()
    found, code = check(sweep)
    assert (found["verdict"].item(), code) == ("inconclusive", 1)
    with pytest.raises(SpecError, match=r'requirements\.0: .*no assessor "b"'):
        check(sweep, {"assessor": "b", "max_drop": 0.1})


def test_degenerate_and_biased_intervals_are_inconclusive(tmp_path):
    labels = np.arange(200) % 2
    sweep = Sweep(tmp_path, labels)
    sweep.clean(logits=4 * np.eye(2)[labels])
    sweep.add("a", "fog", 1, logits=3 * np.eye(2)[labels])
    assert "degenerate" in verdict(sweep, {"metric": "macro_f1", "min_value": 0.5})["reason"]
    assert "biased" in verdict(sweep, {"metric": "ece", "max_value": 0.5})["reason"]


def test_a_violated_slice_is_corrected_for_their_number(sweep):
    site, place = np.arange(N) % 20, np.arange(N) // 20
    sweep.add("a", "fog", 1, correct=~(((site == 3) & (place < 10)) | ((site == 4) & (place < 20))))
    found, _ = check(sweep, {"max_drop": 0.1, "slice": "site"})
    assert found["verdict"][2:5].to_list() == ["satisfied", "inconclusive", "violated"]
    assert found["low"][3] > 0.1 and found.filter("worst_slice")["slice_value"].item() == "4"


def test_the_tolerated_level_needs_every_milder_one(sweep):
    for severity, lost in ((2, 10), (3, 20), (4, 300), (5, 10)):
        sweep.add("a", "fog", severity, correct=losing(lost), levels=SEVERITY)
    row = verdict(sweep, {"level": 5, "max_drop": 0.1})
    assert (row["verdict"], row["tolerated_level"], row["untested_levels"]) == ("satisfied", 3, "1")


def test_darker_says_nothing_about_brighter(sweep):
    for level, lost in ((-0.1, 500), (0.2, 0), (-0.3, 0), (0.4, 0)):
        sweep.add("a", "light", level, correct=losing(lost), levels=Levels("change", ()))
    assert check(sweep)[0]["tolerated_level"].to_list() == [None, 0.4, None, 0.4]


def test_a_minimum_norm_attack_answers_for_any_eps(sweep):
    sweep.minimum_norm("a", [0.5], np.linspace(0.001, 1, N))
    assert verdict(sweep, {"level": 0.05, "max_drop": 0.1})["estimate"] == pytest.approx(0.05)
    assert verdict(sweep, {"metric": "median_distance", "min_value": 0.4})["verdict"] == "satisfied"


def test_without_a_kept_label_the_claim_is_sensitivity(sweep):
    sweep.add("a", "tautomer", correct=losing(0), preserves_label=False, label_note="This is not robustness.")
    row = verdict(sweep)
    assert row["verdict"] == "satisfied" and "sensitivity" in row["claim"] and "robust" not in row["claim"]


def test_looks_split_the_error_rate(sweep):
    sweep.add("a", "fog", 1, correct=losing(80))
    sweep.add("a", "fog", 2, correct=losing(80), looks=5)
    assert check(sweep)[0]["verdict"].to_list() == ["satisfied", "inconclusive"]


@pytest.mark.parametrize(
    ("required", "ladder", "mode", "ending", "tolerated"),
    [
        (0.2, [0.2], True, "holds", 0.2),
        (0.8, [0.8], True, "lowered", 0.35),
        (0.8, [step / 30 for step in range(1, 25)], True, "lowered", 11 / 30),
        (0.8, [0.7, 0.8], True, "none_holds", None),
        (3.0, [3.0], True, "far_over", None),
        (3.0, [0.1, 0.3, 1.0, 3.0], "full", "full", 0.3),
    ],
)
def test_a_search_spends_few_looks_on_the_tolerated_level(sweep, required, ladder, mode, ending, tolerated):
    requirement, levels = {"assessor": "a", "level": required, "max_drop": 0.1}, Levels("strength", (), low=0)
    questions, search = Questions(requirements=[requirement]), None
    looks = analysis.most_looks(questions.requirements[0], ladder, levels, mode)
    while search is None:
        wanted, search = analysis.next_levels(
            sweep.finish(), questions, 0, "net", "fog", ladder, levels, mode, 0.15
        )
        for level in wanted:
            sweep.add("a", "fog", level, correct=losing(round(200 * level)), looks=looks)
    assert search.ending == ending and len(search.looked_at) <= looks <= 6
    assert verdict(sweep, requirement)["tolerated_level"] == pytest.approx(tolerated)
