import numpy as np
import polars as pl
import pytest
import torch
import torchattacks

import rsweep
from rsweep import catalog
from rsweep.data import Framing
from rsweep.models.built import Built
from rsweep.models.model import Facts, Model
from rsweep.models.network import Network
from rsweep.perturb.attacks import launch
from rsweep.perturb.attacks.attacker import Attacker
from tests.attacking import PGD, convolutional, distances_to_boundary, effort, linear, outcomes, right, sweep

LADDER = [0.005, 0.01, 0.02, 0.03, 0.05]
REFEREED = {
    row.target: row
    for row in catalog.algorithms().values()
    if row.attack and row.attack.referee and not row.unavailable
}


@pytest.mark.parametrize("shortcuts", [False, True, "bisect"])
def test_a_linear_model_gives_the_closed_form(tmp_path, shortcuts):
    case = linear()
    round_ = {
        "algorithm": "foolbox.L2PGD",
        "eps": [0.05, 0.1, 0.2],
        "constructor": {"steps": 10, "rel_stepsize": 0.25, "random_start": False},
    }
    run = sweep(tmp_path, case, {"square": PGD | {"eps": LADDER}, "round": round_}, shortcuts=shortcuts)
    for name, dual, ladder in (("square", 1, LADDER), ("round", 2, round_["eps"])):
        expected = distances_to_boundary(*case, dual) > np.array(ladder)[:, None]
        assert 0 < expected[-1].mean() < expected[0].mean() < 1
        assert (right(run, name) == expected).all()
        assert run.results.filter(assessor=name)["value"].to_list() == pytest.approx(expected.mean(1))
        assert outcomes(run, name).filter(pl.col("distance") > pl.col("level") * 1.0001).is_empty()


def test_a_minimum_norm_attack_runs_once_and_gives_the_closed_form(tmp_path):
    case = linear()
    attack = {"algorithm": "foolbox.L2DeepFoolAttack", "eps": [0.05, 0.1], "constructor": {"overshoot": 1e-4}}
    exact = distances_to_boundary(*case, 2)
    run = sweep(tmp_path, case, {"least": attack})
    median = run.results.filter(metric="median_distance")["value"].item()
    assert median == pytest.approx(np.median(exact[exact > 0]), rel=0.01) or median == pytest.approx(
        np.median(exact.clip(0)), rel=0.01
    )
    run = sweep(tmp_path, case, {"least": attack | {"eps": [0.05, 0.1, 0.2]}})
    assert effort(run).forward_passes == 0
    for found, eps in zip(right(run, "least"), (0.05, 0.1, 0.2), strict=True):
        assert ((found == (exact > eps)) | (np.abs(exact - eps) < 1e-3)).all()


def test_without_shortcuts_the_outcomes_are_the_plain_loop_s(tmp_path):
    model, images, labels = case = convolutional()
    run = sweep(tmp_path, case, {"pgd": PGD | {"eps": LADDER}}, shortcuts=False)
    loop = [
        model(torchattacks.PGD(model, eps, eps / 4, 10, False)(images, labels)).argmax(1) for eps in LADDER
    ]
    assert outcomes(run, "pgd")["prediction"].to_list() == torch.cat(loop).tolist()
    assert set(outcomes(run, "pgd")["how"]) == {"direct"}


def test_shortcuts_save_passes_and_say_how_each_outcome_came(tmp_path):
    case, attack = convolutional(), {"pgd": PGD | {"eps": [4 * eps for eps in LADDER]}}
    full, quick, quickest = (
        sweep(tmp_path, case, attack, shortcuts=mode) for mode in (False, True, "bisect")
    )
    assert (right(quick, "pgd") <= right(full, "pgd")).all()
    assert (right(quickest, "pgd") == right(quick, "pgd")).all()
    assert effort(quickest).forward_passes < effort(quick).forward_passes < effort(full).forward_passes / 2
    assert set(outcomes(quick, "pgd")["how"]) >= {"direct", "wrong_when_clean", "stopped_early", "carried_up"}
    assert outcomes(quickest, "pgd").filter(how="inferred")["correct"].all()


@pytest.fixture(scope="module")
def attackers():
    net, images, labels = convolutional(32)
    model = Model(
        Network(Built(net), None),
        Facts("classification", Framing(), "logits", 5, (3, 8, 8), True),
        torch.device("cpu"),
    )
    clean = model.answer(images, 32)
    return lambda norm, shortcuts: Attacker(model, images, labels.numpy(), clean, norm, 32, 0, shortcuts)


@pytest.mark.parametrize("row", REFEREED.values(), ids=lambda row: row.name)
def test_the_referee_never_leaves_more_survivors(attackers, row):
    """Both runs get the same rows and seed, so even random starts are the same."""
    norm = row.attack.norm
    eps = {"Linf": 0.012, "L2": 0.15, "L1": 1.2}[norm]
    try:
        launch.check(row, {}, {}, norm, False, lambda *key: row.name)  # some need a later torchattacks
        stages = launch.stages(row, {row.attack.steps: 6} if row.attack.steps else {}, eps, norm, 5, 0)
    except rsweep.SpecError as error:
        pytest.skip(str(error))
    plain, refereed = attackers(norm, False), attackers(norm, True)
    without, with_ = (attacker.attack(plain.right, stages, eps) for attacker in (plain, refereed))
    assert not without.faults and not with_.faults
    assert (with_.broken >= without.broken).all()
    assert (with_.distance <= eps * 1.0001).all()


CHEATS = """
import torch

def greedy(model, images, labels, eps):
    return (images + 3 * eps).clamp(0, 1)

def not_finite(model, images, labels, eps):
    return images * torch.nan

def crashing(model, images, labels, eps):
    if (labels == 1).any():
        raise RuntimeError("no")
    return images

def dip(model, images, labels, eps):
    images.requires_grad_()
    (gradient,) = torch.autograd.grad(torch.nn.functional.cross_entropy(model(images), labels), images)
    return images + (eps if eps < 0.04 else 0) * gradient.sign()
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "cheats.py").write_text(CHEATS)
    return lambda name, eps: {
        "own": {"algorithm": f"{tmp_path}/cheats.py:{name}", "norm": "Linf", "eps": eps}
    }


@pytest.mark.parametrize("name", ["greedy", "not_finite", "crashing"])
def test_a_broken_attack_never_looks_like_a_robust_model(tmp_path, own, name):
    case = linear(60)
    run = sweep(
        tmp_path / "out",
        case,
        own(name, [0.01]),
        checks=True,
        requirements=[{"assessor": "own", "level": 0.01, "max_drop": 0.99}],
    )
    attacked = outcomes(run, "own").filter(pl.col("how") != "wrong_when_clean")
    failed = attacked.filter(status="attack_failed")
    assert failed.height == (attacked.filter(label=1) if name == "crashing" else attacked).height > 0
    assert not failed["correct"].any()
    assert run.verdicts["verdict"].to_list() == ["inconclusive"]


def test_a_good_guess_infers_nothing_false_from_an_attack_that_fails_at_the_top(tmp_path, own):
    case = linear(600)
    run = sweep(tmp_path / "out", case, own("dip", [0.02, 0.03, 0.05]), shortcuts="bisect")
    assert (right(run, "own") == (distances_to_boundary(*case, 1) > np.array([[0.02], [0.03], [0.03]]))).all()


@pytest.mark.parametrize("too_high", [3, np.inf])
def test_a_refuted_audit_falls_back_to_the_full_ladder(tmp_path, own, monkeypatch, too_high):
    case, guess = linear(600), Attacker.breaking_guess
    monkeypatch.setattr(Attacker, "breaking_guess", lambda self, rows: too_high * guess(self, rows))
    run = sweep(tmp_path / "out", case, own("dip", [0.02, 0.03, 0.05]), shortcuts="bisect")
    assert "inferred" not in outcomes(run, "own")["how"]
    assert (right(run, "own")[1:] == (distances_to_boundary(*case, 1) > 0.03)).all()
    assert "full ladder" in run.findings.filter(check="bisect_audit")["message"].item()


def test_bisect_attacks_a_required_level_and_a_later_requirement_waits_for_run(tmp_path):
    case, attack = linear(), {"pgd": PGD | {"eps": LADDER}}
    asked = {"assessor": "pgd", "level": 0.01, "max_drop": 0.6}
    run = sweep(tmp_path, case, attack, shortcuts="bisect", checks=True, requirements=[asked])
    assert run.verdicts["verdict"].to_list() == ["satisfied"]
    assert set(outcomes(run, "pgd").filter(how="inferred")["level"]) == {0.005, 0.02, 0.03}
    later = rsweep.open(tmp_path, ["requirements=[{assessor: pgd, level: 0.005, max_drop: 0.6}]"])
    assert later.verdicts["verdict"].to_list() == ["inconclusive"]


def test_a_metric_that_shortcuts_would_falsify_switches_them_off(tmp_path):
    case, attack = linear(60), {"pgd": PGD | {"eps": [0.01, 0.05]}}
    sweep(tmp_path, case, attack)
    with pytest.raises(rsweep.SpecError, match="shortcuts"):
        rsweep.open(tmp_path, ["metrics=[loss]"]).results  # noqa: B018
    run = sweep(tmp_path, case, attack, metrics=["loss"])
    margin = (torch.tensor(distances_to_boundary(*case, 1)) - 0.05) * (
        case[0][1].weight.diff(dim=0)
    ).abs().sum()
    assert run.results["value"][-1] == pytest.approx(
        float(torch.nn.functional.softplus(-margin).mean()), rel=1e-4
    )


@pytest.mark.parametrize("target", [3, "random", "least_likely", [2, 4] * 20])
def test_a_targeted_attack_reports_its_success_beside_accuracy(tmp_path, target):
    model, images, labels = case = convolutional(40)
    run = sweep(tmp_path, case, {"aim": PGD | {"eps": [0.8], "target": target}})
    found = outcomes(run, "aim")
    if target == "random":
        assert (found["target"] != found["label"]).all() and found["target"].n_unique() == 5
    else:
        least = model(images).scatter(1, labels[:, None], torch.inf).argmin(1).tolist()
        assert found["target"].to_list() == (
            least if target == "least_likely" else np.broadcast_to(target, 40).tolist()
        )
    aims, plain = torch.tensor(found["target"]), torchattacks.PGD(model, 0.8, 0.2, 10, False)
    plain.set_mode_targeted_by_function(lambda *_: aims)
    hit = (model(plain(images, labels)).argmax(1) == aims)[aims != labels].float().mean()
    assert run.results.filter(metric="targeted_success_rate")["value"].item() == pytest.approx(float(hit))
    assert hit > 0.3
    assert "accuracy" in run.results["metric"]


def test_attacks_that_share_their_broken_samples_give_the_worst_case_for_less(tmp_path):
    case = convolutional()
    both = {"algorithm": ["torchattacks.FGSM", "torchattacks.BIM"], "eps": [0.01, 0.02]}
    apart = sweep(tmp_path / "apart", case, {"both": both})
    shared = sweep(tmp_path / "shared", case, {"both": both | {"worst_case_only": True}})
    survived = right(apart, "both").reshape(2, 2, -1).all(0)
    for run in (apart, shared):
        assert run.results.filter(assessor="worst_case")["value"].to_list() == pytest.approx(survived.mean(1))
    assert effort(shared).forward_passes < effort(apart).forward_passes


@pytest.mark.parametrize(
    "case", [linear(20), convolutional(20, 3), convolutional(20, 8)], ids=["2", "3", "8"]
)
def test_autoattack_runs_with_any_number_of_classes_and_beats_pgd(tmp_path, case):
    auto = {"algorithm": "torchattacks.AutoAttack", "eps": [0.01, 0.3], "constructor": {"n_queries": 20}}
    run = sweep(tmp_path, case, {"auto": auto, "pgd": PGD | {"eps": [0.01, 0.3]}})
    assert set(outcomes(run)["status"]) == {"ok"}
    assert right(run, "auto").sum() <= right(run, "pgd").sum()
    assert not right(run, "auto")[-1].any()


def test_the_kept_examples_are_the_ones_that_were_scored(tmp_path):
    model, *_ = case = convolutional()
    stored = sweep(tmp_path, case, {"pgd": PGD | {"eps": LADDER}})._stored
    for condition in stored.manifest.conditions[1:]:
        kept, scored = stored.examples(condition), stored.read(condition).head(4)
        assert kept.sample_ids == scored["sample_id"].to_list()
        assert model(torch.tensor(kept.perturbed)).argmax(1).tolist() == scored["prediction"].to_list()
        assert np.abs(kept.perturbed - kept.clean).max((1, 2, 3)) == pytest.approx(
            scored["distance"].to_numpy(), abs=1e-6
        )
