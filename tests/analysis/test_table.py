import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics as sk

from rsweep import analysis
from rsweep.analysis.mce import ALEXNET
from rsweep.catalog import Kind
from rsweep.errors import RunError, SpecError
from rsweep.spec.types import Questions
from rsweep.store.folder import Folder
from tests.synthetic import Sweep, example_run, first


def results(sweep, **questions):
    run = sweep.finish(**questions)
    return analysis.results(run, run.manifest.questions)


def values(table, column="value"):
    return dict(table.filter(slice="all").select("metric", column).iter_rows())


def plain(folder, n=100, right=90, **given):
    sweep = Sweep(folder, np.arange(n) % 2, **given)
    sweep.clean(correct=first(right, n))
    return sweep


@pytest.mark.parametrize("classes", [2, 5])
def test_classification_metrics_equal_scikit_learns(tmp_path, classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, 400)
    before, after = (rng.normal(size=(400, classes)) + m * np.eye(classes)[labels] for m in (2, 1))
    sweep = Sweep(tmp_path, labels, block=64)
    sweep.clean(logits=before)
    sweep.add("fog", "fog", 1, logits=after)

    def expected(logits):
        p, guess = special.softmax(logits, axis=1), logits.argmax(1)
        scores, bins = p if classes > 2 else p[:, 1], np.ceil(p.max(1) * 15)
        return {
            "accuracy": sk.accuracy_score(labels, guess),
            "top_2": sk.top_k_accuracy_score(labels, p, k=2) if classes > 2 else 1,
            "balanced_accuracy": sk.balanced_accuracy_score(labels, guess),
            "macro_f1": sk.f1_score(labels, guess, average="macro"),
            "loss": sk.log_loss(labels, p),
            "brier": sk.brier_score_loss(labels, scores),
            "auroc": sk.roc_auc_score(labels, scores, multi_class="ovr"),
            "ece": sum(abs(((guess == labels) - p.max(1))[bins == b].sum()) for b in range(16)) / 400,
            "flip_rate": np.mean(guess != before.argmax(1)),
            "attack_success_rate": np.mean((guess != labels)[before.argmax(1) == labels]),
            "confident_error_rate": np.mean((guess != labels) & (p.max(1) >= 0.9)),
        }

    table = results(sweep, metrics=list(expected(after)))
    assert values(table) == pytest.approx(expected(after), abs=1e-6)
    assert values(table, "clean") == pytest.approx(expected(before), abs=1e-6)
    assert values(table, "drop")["loss"] == pytest.approx(expected(after)["loss"] - expected(before)["loss"])
    for name in ("value", "drop"):
        assert table[name].is_between(table[f"{name}_low"], table[f"{name}_high"]).all()


def test_regression_metrics_equal_scikit_learns_and_scipys(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=300).round(1)
    before, after = (truth + rng.normal(size=300) * spread for spread in (0.2, 0.6))
    sweep = Sweep(tmp_path, truth, task="regression")
    sweep.clean(prediction=before)
    sweep.add("noise", "noise", 1, prediction=after)
    table = results(sweep, metrics=["mae", "rmse", "spearman", "within_0.5"])
    rmse = sk.root_mean_squared_error
    assert list(values(table).values()) == pytest.approx(
        [
            sk.mean_absolute_error(truth, after),
            rmse(truth, after),
            stats.spearmanr(truth, after).statistic,
            np.mean(abs(truth - after) <= 0.5),
        ]
    )
    assert values(table, "drop")["rmse"] == pytest.approx(rmse(truth, after) - rmse(truth, before))


def screen(folder, decimals=12, **given):
    rng = np.random.default_rng(0)
    active = (rng.random(500) < 0.1).astype(int)
    score = (rng.normal(size=500) + 1.5 * active).round(decimals)
    sweep = Sweep(folder, active, task="ranking", columns={"source": rng.choice(["dude", "zinc"], 500)})
    sweep.clean(score=score, **given)
    return sweep, active, score


def test_ranking_metrics_equal_scikit_learns_with_ties(tmp_path):
    sweep, active, score = screen(tmp_path, decimals=1)
    expected = [sk.roc_auc_score(active, score), sk.average_precision_score(active, score), active.mean()]
    assert list(values(results(sweep)).values()) == pytest.approx(expected)


def test_bedroc_and_enrichment_equal_rdkits(tmp_path):
    scoring = pytest.importorskip("rdkit.ML.Scoring.Scoring")
    sweep, active, score = screen(tmp_path)
    ranked = active[np.argsort(-score), None].tolist()
    found = values(results(sweep, metrics=["bedroc_20", "enrichment_5"]))
    assert found["bedroc_20"] == pytest.approx(scoring.CalcBEDROC(ranked, 0, 20))
    assert found["enrichment_5"] == pytest.approx(scoring.CalcEnrichment(ranked, 0, [0.05])[0])


def test_screening_chooses_among_the_clean_outcomes(tmp_path):
    sweep, active, score = screen(tmp_path, status=dict.fromkeys(range(40), "model_error"))
    sweep.screening("half", "screening.subset", 0.5)
    sweep.screening("ratio", "screening.decoy_ratio", 3.0)
    sweep.screening("zinc", "screening.decoy_source", "zinc", settings={"column": "source"})
    for level in ("last", "dropped"):
        sweep.screening("failed", "screening.failed_scores", level)
    table = results(sweep, metrics=["auroc"])
    auroc, zinc = table.filter(metric="auroc"), sweep.frames[sweep.samples]["source"].to_numpy() == "zinc"
    assert auroc["n"].to_list() == [250, 4 * active.sum(), (zinc | (active == 1)).sum(), 500, 460]
    assert values(table.filter(assessor="ratio"))["active_share"] == 0.25
    last = sk.roc_auc_score(active, np.where(first(40, 500), -99, score))
    assert auroc["value"][3:].to_list() == pytest.approx([last, sk.roc_auc_score(active[40:], score[40:])])
    assert auroc["clean"][0] < last


def test_slices_are_group_bys_with_names(tmp_path):
    sweep = plain(tmp_path, 4, 4, columns={"site": ["a", None, "a", "b"], "hour": [1, 22, 23, 2]})
    sweep.add("fog", "fog", 4 / 255, correct=np.array([True, False, False, True]))
    table = results(sweep, slices=[["label", "site"], {"night": "hour >= 20"}], class_names=["cat", "dog"])
    assert table.select("slice", "slice_value", "n", "value").rows() == [
        ("all", "all", 4, 0.5),
        ("label × site", "cat × a", 2, 0.5),
        ("label × site", "dog × b", 1, 1.0),
        ("label × site", "dog × (missing)", 1, 0.0),
        ("night", "true", 2, 0.0),
        ("night", "false", 2, 1.0),
    ]
    assert table["level_name"][0] == "4/255"


def test_the_failure_policy_decides_what_a_failure_counts_as(tmp_path):
    sweep = plain(tmp_path, right=100)
    sweep.add("fog", "fog", 1, correct=first(90, 100), status=dict.fromkeys(range(10), "invalid_output"))
    assert results(sweep).select("n", "failures", "value").row(0) == (100, 10, 0.8)
    assert results(sweep, failure_policy="exclude").select("n", "failures", "value").row(0) == (
        90,
        10,
        80 / 90,
    )
    with pytest.raises(RunError, match="s0, s1"):
        results(sweep, failure_policy="abort")


def test_a_failure_never_improves_a_figure(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 200)
    logits = rng.normal(size=(200, 2)) + np.eye(2)[labels]
    sweep = Sweep(tmp_path, labels)
    sweep.clean(logits=logits)
    worst = np.argsort(logits[np.arange(200), labels] - logits[np.arange(200), 1 - labels])[:30]
    sweep.add("fog", "fog", 1, logits=logits, status=dict.fromkeys(worst.tolist(), "model_error"))
    names = "accuracy balanced_accuracy loss brier ece auroc average_precision bedroc confident_error_rate"
    assert (results(sweep, metrics=names.split())["drop"] >= 0).all()


def test_an_abstention_is_not_a_right_answer(tmp_path):
    sweep = plain(tmp_path)
    sweep.add("fog", "fog", 1, correct=first(100, 100), confidence=np.where(first(30, 100), 0.55, 0.95))
    found = values(results(sweep, metrics=["accuracy", "abstention_rate"], abstain_below=0.6))
    assert found == {"accuracy": 0.7, "abstention_rate": 0.3}


def test_what_shortcuts_would_falsify_is_refused(tmp_path):
    sweep = plain(tmp_path)
    sweep.attack("pgd", 0.1, correct=first(50, 100), shortcuts="survivors")
    for questions in ({"metrics": ["loss"]}, {"abstain_below": 0.5}):
        with pytest.raises(SpecError, match="shortcuts"):
            results(sweep, **questions)
        assert analysis.needs_full_attack(Questions(**questions), "pgd")
    assert analysis.needs_full_attack(Questions(metrics=["balanced_accuracy"]), "pgd") is None


def test_an_own_metric_is_read_from_its_column(tmp_path):
    sweep = Sweep(tmp_path, ["a"] * 10, task="generation")
    sweep.clean(prediction=["a"] * 10, **{"metric.valid": 1.0})
    sweep.add("typos", "typos", 1, prediction=["b"] * 10, **{"metric.valid": first(7, 10) * 1.0})
    own = {"name": "valid", "source": "m.py:valid", "direction": "higher"}
    assert values(results(sweep, metrics=["exact_match", own])) == {"exact_match": 0, "valid": 0.7}
    with pytest.raises(SpecError, match="did not store"):
        results(sweep, metrics=[own | {"name": "other"}])


def test_draws_and_group_members_are_not_independent_samples(tmp_path):
    sweep = plain(tmp_path, 200, 200, columns={"family": np.arange(200) // 10})
    sweep.add("once", "a", 1, correct=first(140, 200))
    sweep.add("again", "b", 1, correct=np.tile(first(140, 200), 5), repeats=5)
    width = (pl.col("value_high") - pl.col("value_low")).alias("width")
    (n, once), (repeated_n, repeated) = results(sweep).select("n", width).rows()
    assert n == repeated_n == 200 and once <= repeated < 1.05 * once
    assert results(sweep, cluster_by="family").select(width)["width"][0] > 3 * once


def test_an_unpaired_shift_gets_unpaired_intervals(tmp_path):
    sweep = plain(tmp_path, 80, 48)
    other = sweep.sample_set(np.arange(70) % 2)
    sweep.add("night", "stored", correct=first(56, 70), samples=other, kind=Kind.SHIFT)
    [row] = results(sweep, metrics=["accuracy", "flip_rate"]).to_dicts()
    # Newcombe's worked example: 56/70 - 48/80.
    assert (row["drop_low"], row["drop_high"]) == pytest.approx((-0.3339, -0.0524), abs=1e-4)
    assert "unpaired" in row["interval"] and row["retention_low"] < row["retention"] < row["retention_high"]


def test_the_worst_case_needs_a_sample_to_survive_every_attack(tmp_path):
    sweep, index = plain(tmp_path, right=100), np.arange(100)
    sweep.attack("pgd", 0.1, correct=index >= 10)
    sweep.attack("pgd", 0.2, correct=(index < 5) | (index >= 20))
    sweep.attack("aimed", 0.2, "torchattacks.BIM", correct=index != 50, targeted=True, target=1)
    sweep.minimum_norm("fmn", [0.1], np.where(index >= 97, 0.15, np.inf), norm="Linf")
    table = results(sweep)
    assert table.filter(assessor="worst_case").select("level", "value").rows() == [(0.1, 0.9), (0.2, 0.76)]
    assert "targeted_success_rate" in values(table.filter(assessor="aimed"))


def test_a_minimum_norm_attack_gives_its_curve_and_distances(tmp_path):
    sweep, distance = plain(tmp_path, right=100), np.append(np.arange(1, 100) / 100, np.inf)
    sweep.minimum_norm("deepfool", [0.255, 0.505], distance)
    table = results(sweep, metrics=["accuracy", "loss"])
    assert table["metric"].to_list() == ["accuracy", "accuracy", "median_distance", "mean_distance"]
    assert table["value"].to_list() == pytest.approx([0.75, 0.5, 0.505, 0.5])
    assert table.select("value_low", "value_high").row(2) == pytest.approx((0.4, 0.61))


def test_mce_is_the_mean_ratio_to_the_baselines_errors(tmp_path):
    sweep = Sweep(tmp_path, np.arange(100) % 2)
    for model, wrong in (("net", 5), ("base", 10)):
        sweep.clean(model, correct=first(90, 100))
        for name in ALEXNET:
            for severity in range(1, 6):
                correct = first(90 - wrong * severity, 100)
                sweep.add("c", f"imagecorruptions.{name}", severity, model=model, correct=correct)
    table = results(sweep).filter(assessor="mce", model="net")
    assert values(table)["mce"] == pytest.approx(np.mean([0.25 / error for error in ALEXNET.values()]))
    assert "approximate" in table["note"][0] and "not comparable" in table["note"][0]
    table = results(sweep, mce_baseline={"model": "base"}).filter(assessor="mce", model="net")
    assert values(table) == pytest.approx({"mce": 0.25 / 0.4, "relative_mce": 0.5})


def test_a_damaged_cell_is_never_counted(tmp_path):
    sweep = plain(tmp_path, block=30, columns={"status": np.arange(100)})
    fog = sweep.add("fog", "fog", 1, correct=first(50, 100))
    run = sweep.finish()
    (tmp_path / run.cell_names(fog)[1]).write_bytes(b"cut")
    assert analysis.results(run, Questions()).is_empty() and analysis.missing(run) == [fog]
    exported = analysis.outcomes(run).filter(assessor="fog").collect()
    assert exported["data.status"].to_list() == [*range(30), *range(60, 100)]
    assert exported["sample_id"].to_list() == [f"s{i}" for i in exported["data.status"]]


def test_a_report_reads_each_cell_once(tmp_path, monkeypatch):
    run, read, get = example_run(tmp_path), [], Folder.get
    monkeypatch.setattr(Folder, "get", lambda self, name: read.append(name) or get(self, name))
    analysis.results(run, run.manifest.questions)
    analysis.exit_code(run, analysis.verdicts(run, run.manifest.questions))
    assert len(read) == len(set(read))


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ({"slices": ["camra"]}, 'slices.0: .*Did you mean "camera"'),
        ({"slices": [{"x": "camera >"}]}, "slices.0: .*ends too early"),
        ({"cluster_by": "family"}, "cluster_by"),
        ({"metrics": ["mae"]}, "not a metric of classification"),
        ({"metrics": ["bedroc"]}, "3 classes"),
        ({"metrics": ["abstention_rate"]}, "abstain_below"),
        ({"requirements": [{"assessor": "a", "metric": "loss", "min_retention": 0.9}]}, "lower is better"),
    ],
)
def test_questions_without_an_answer_are_refused_before_any_work(questions, message):
    samples = pl.DataFrame({"sample_id": ["a"], "label": [0], "camera": ["front"]})
    with pytest.raises(SpecError, match=message):
        analysis.check_questions(Questions(**questions), samples, "classification", 3, True)
