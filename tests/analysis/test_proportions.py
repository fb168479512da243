import numpy as np
import pytest
from scipy import stats

from rsweep.analysis import proportions
from tests.benchmarks import interval_coverage as coverage


@pytest.mark.parametrize(("method", "theirs"), [("wilson", "wilson"), ("clopper_pearson", "exact")])
@pytest.mark.parametrize(("hits", "n"), [(0, 1), (0, 30), (1, 30), (17, 30), (30, 30), (9173, 10_000)])
def test_intervals_of_a_proportion_equal_scipys(method, theirs, hits, n):
    found = proportions.proportion(np.array([hits]), np.array([n]), 0.1, method)
    assert np.ravel(found) == pytest.approx(stats.binomtest(hits, n).proportion_ci(0.9, theirs), abs=1e-9)


@pytest.mark.parametrize("n", coverage.SIZES)
def test_a_proportion_is_covered_and_rarely_passed_wrongly(n):
    for truth in coverage.ACCURACIES:
        assert coverage.of_proportion(n, truth, "clopper_pearson")[0] >= 0.95
        covered, passed = coverage.of_proportion(n, truth, "wilson")
        # The two exceptions that the manual states. Both belong to Wilson's interval itself.
        if n == 30 and truth in (0.3, 0.7):
            assert covered == pytest.approx(0.9298, abs=1e-4)
        else:
            assert covered >= 0.93 or min(truth, 1 - truth) * n < 1.01
        assert passed <= 0.05


@pytest.mark.parametrize("n", coverage.SIZES)
def test_drop_and_retention_are_covered_and_rarely_passed_wrongly(n):
    drop, drop_passed, retention, retention_passed = coverage.of_pairs(n, accuracies=(0.01, 0.5, 0.9, 0.999))
    assert min(drop, retention) >= 0.93
    assert max(drop_passed, retention_passed) <= 0.05


def test_no_discordant_pair_does_not_collapse_the_interval():
    none, n = np.array([0.0]), np.array([100.0])
    wilson = stats.binomtest(0, 100).proportion_ci(method="wilson").high
    corrected = stats.binomtest(0, 100).proportion_ci(method="wilsoncc").high
    low, high = proportions.paired_difference(none, none, n, 0.05)
    assert wilson < high == pytest.approx(-low) and high < corrected
    low, high = proportions.paired_ratio(n, none, none, n, 0.05)
    assert wilson < 1 - low < corrected and high > 1


def test_mcnemar_is_the_exact_binomial_test():
    for gained, lost in [(0, 5), (3, 12), (7, 7), (40, 22)]:
        assert proportions.mcnemar(gained, lost) == pytest.approx(
            stats.binomtest(gained, gained + lost).pvalue
        )


def test_holm_steps_down_and_skips_what_was_not_tested():
    adjusted = proportions.holm(np.array([0.04, np.nan, 0.01, 0.03]))
    assert adjusted == pytest.approx([0.06, np.nan, 0.03, 0.06], nan_ok=True)


@pytest.mark.parametrize(
    ("metric", "group"), [("loss", 1), ("rmse", 1), ("macro_f1", 1), ("auroc", 1), ("accuracy", 10)]
)
def test_other_intervals_cover_the_truth(metric, group):
    value, drop, passed = coverage.of_metric(metric, 100, 300, group)
    assert min(value, drop) >= 0.92
    assert passed <= 0.05
