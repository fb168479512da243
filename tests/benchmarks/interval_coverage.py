"""How often the 95% intervals cover the truth.

python -m tests.benchmarks.interval_coverage [--proportions]

Proportions are enumerated exactly; everything else is a seeded simulation. "Wrongly passed" is how often a
model exactly at its limit has the whole interval on the good side.
"""

import itertools
import sys

import numpy as np
import polars as pl
from scipy import stats

from rsweep.analysis import measures, proportions
from rsweep.analysis.bands import Precision
from rsweep.analysis.figures import figures
from rsweep.analysis.pairs import Pair, Side
from rsweep.analysis.slices import Slicing
from rsweep.catalog.metrics import find_metric

SIZES = (30, 100, 1000)
ACCURACIES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
LOST = (0.0, 0.001, 0.005, 0.01, 0.03, 0.05, 0.1, 0.3, 0.5, 0.9, 0.99, 0.995)
GAINED = (0.0, 0.05, 0.5)


def of_proportion(n, truth, method):
    """Coverage, and the chance that a verdict's interval lies wholly above the truth."""
    hits = np.arange(n + 1)
    low, high = proportions.proportion(hits, np.full(n + 1, n), 0.05, method)
    chance = stats.binom.pmf(hits, n, truth)
    deciding = proportions.guarded((low, high), hits, n, 0.05)[0] if method == "wilson" else low
    return chance[(low <= truth) & (truth <= high)].sum(), chance[deciding > truth].sum()


def of_pairs(n, trials=4000, accuracies=ACCURACIES):
    """The worst coverage and wrong passing of drop and retention over the grid of models."""
    rng, found = np.random.default_rng(0), []
    for clean, lose, gain in itertools.product(accuracies, LOST, GAINED):
        chances = np.array([clean * (1 - lose), min(clean, 1 - clean) * gain, clean * lose])
        drawn = rng.multinomial(n, [*chances, max(0, 1 - chances.sum())], trials)
        packed, times = np.unique(drawn[:, :3] @ [(n + 1) ** 2, n + 1, 1], return_counts=True)
        kept, gained, lost = np.array(np.unravel_index(packed, (n + 1,) * 3), float)
        with np.errstate(all="ignore"):
            change = proportions.paired_difference(gained, lost, np.full(len(kept), n), 0.05)
            ratio = proportions.paired_ratio(kept, gained, lost, np.full(len(kept), n), 0.05)
        row = []
        for (low, high), truth, shown in (
            (change, chances[1] - chances[2], True),
            (ratio, chances[:2].sum() / clean, kept + lost > 0),
        ):
            above, below = (low > truth + 1e-9) & shown, (high < truth - 1e-9) & shown
            row += [1 - times[above | below].sum() / trials, times[above].sum() / trials]
        found.append(row)
    found = np.array(found)
    return found[:, 0].min(), found[:, 1].max(), found[:, 2].min(), found[:, 3].max()


def _pair(rng, size, task, group):
    """Two classes with 30% actives, or a regression. Members of a group share most of their difficulty."""
    label = (rng.random(size) < 0.3).astype(int)
    noise = rng.normal(size=size)
    if group > 1:
        noise = 0.5 * noise + np.repeat(rng.normal(size=size // group), group) * 0.75**0.5
    sides, flags = [], {"failed": np.zeros(size, bool), "abstained": np.zeros(size, bool)}
    truth = rng.normal(size=size)
    for margin in (1.3 + noise, 0.9 + noise + 0.4 * rng.normal(size=size)):
        if task == "regression":
            columns = {"label": truth, "prediction": truth + (margin - 1.3) / 2}
        else:
            score = 3 * margin * (2 * label - 1)
            columns = {"label": label, "score": score, "prediction": (score > 0).astype(int)}
            columns |= {"right": margin > 0, "correct": margin > 0, "loss": np.logaddexp(0, -3 * margin)}
            columns |= {
                "confidence": 1 / (1 + np.exp(-np.abs(score))),
                "brier": (1 + np.exp(3 * margin)) ** -2,
            }
        sides.append(Side(pl.DataFrame(columns | flags)))
    return Pair(None, *sides)


def of_metric(name, n, trials=400, group=1):
    """Coverage of the value and of the drop, and how often a verdict on either would wrongly pass."""
    metric, rng, scoring = find_metric(name), np.random.default_rng(1), measures.Scoring(2)
    clean, perturbed = measures.measure(metric, _pair(rng, 400_000, metric.tasks[0], group), scoring)
    truths = [_exactly(side) for side in (clean, perturbed)]
    sign = 1 if metric.direction == "higher" else -1
    value, drop = truths[1], sign * (truths[0] - truths[1])
    # The more rows a slice has, the fewer resamples each value gets: keep to as many as one data set would.
    batch = trials if clean.scores is not None else max(1, 10_000 // n)
    groups = np.arange(n * batch) // group if group > 1 else None
    slicing, rows = (
        Slicing("trial", tuple(map(str, range(batch))), np.repeat(np.arange(batch), n), groups),
        [],
    )
    for _ in range(-(-trials // batch)):
        measured = measures.measure(metric, _pair(rng, n * batch, metric.tasks[0], group), scoring)
        found = figures(metric, *measured, slicing, Precision())
        flattered = found.value.low > value if sign > 0 else found.value.high < value
        usable = found.shortfall <= 1
        rows.append(
            [
                ~((found.value.low > value) | (found.value.high < value)),
                ~((found.drop.low > drop) | (found.drop.high < drop)),
                flattered & usable & ~found.value.degenerate,
                (found.drop.high < drop) & usable & ~found.drop.degenerate,
            ]
        )
    shares = np.concatenate(rows, axis=1).mean(axis=1)
    return shares[0], shares[1], shares[2:].max()


def _exactly(measured):
    if measured.scores is not None:
        return measured.scores.mean() ** (0.5 if measured.summary == "root_mean" else 1)
    statistic = measured.statistic(np.arange(len(measured.failed)))
    return statistic.compute(lambda groups, size, values: np.bincount(groups, values, size)[:, None])[0]


def main():
    for n in SIZES:
        for method in ("wilson", "clopper_pearson"):
            found = {p: of_proportion(n, p, method) for p in ACCURACIES}
            usual = [figure for p, figure in found.items() if min(p, 1 - p) * n > 1.01]
            print(
                f"n={n} {method}: coverage {min(c for c, _ in usual):.2%}; at the edges "
                f"{min(c for c, _ in found.values()):.1%}; wrongly passed "
                f"{max(w for _, w in found.values()):.1%}"
            )
        print("n={} drop {:.1%}, wrongly passed {:.1%}; retention {:.1%}, {:.1%}".format(n, *of_pairs(n)))
    if "--proportions" in sys.argv:
        return
    names = "loss brier mae rmse balanced_accuracy macro_f1 ece auroc average_precision bedroc"
    names += " enrichment_10 spearman"
    for name, group in [*((name, 1) for name in names.split()), ("accuracy", 10), ("loss", 10)]:
        cells = (
            "{:.0%} / {:.0%} / {:.1%}".format(*of_metric(name, n, 200 if n > 100 else 400, group))
            for n in SIZES
        )
        print(f"| `{name}`{', groups of 10' if group > 1 else ''} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
