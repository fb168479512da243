"""Metrics of a whole set of samples, which are no mean of a score for each. None: it is undefined there."""

from collections.abc import Callable

import numpy as np

from rsweep.analysis.bootstrap import Statistic, Tally

CALIBRATION_BINS = 15

Ranked = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A ranking metric from the actives and the decoys at each score, best first, as [score, resample]."""


def balanced_accuracy(label: np.ndarray, right: np.ndarray) -> Statistic:
    _, own, sizes = np.unique(label, return_inverse=True, return_counts=True)

    def compute(tally: Tally) -> np.ndarray:
        return _mean_of_present(tally(own, len(sizes), right), tally(own, len(sizes), None))

    return Statistic(compute, _worth(sizes), 1 / _worth(sizes))


def macro_f1(label: np.ndarray, prediction: np.ndarray) -> Statistic:
    """Over the classes that occur as a label or a prediction. A prediction of -1 is no answer."""
    answered = prediction >= 0
    both = np.concatenate([label, np.where(answered, prediction, label)])
    classes, places = np.unique(both, return_inverse=True)
    own, guess = np.split(places, 2)

    def compute(tally: Tally) -> np.ndarray:
        involved = tally(own, len(classes), None) + tally(guess, len(classes), answered)
        return _mean_of_present(2 * tally(own, len(classes), label == prediction), involved)

    worth = _worth(np.unique(label, return_counts=True)[1])
    return Statistic(compute, worth, 1 / worth)


def calibration_error(confidence: np.ndarray, right: np.ndarray, failed: np.ndarray) -> Statistic:
    """Naeini, Cooper and Hauskrecht (2015). Failures have a bin of their own, so that they cancel nothing."""
    bins = np.clip(np.ceil(confidence * CALIBRATION_BINS) - 1, 0, CALIBRATION_BINS - 1).astype(np.intp)
    bins[failed] = CALIBRATION_BINS

    def compute(tally: Tally) -> np.ndarray:
        gaps = tally(bins, CALIBRATION_BINS + 1, right - confidence)
        return np.asarray(np.abs(gaps).sum(axis=0) / tally(np.zeros_like(bins), 1, None)[0])

    # What a perfectly calibrated model would score on this many samples.
    noise = np.sqrt(2 / np.pi * np.bincount(bins, np.abs(confidence * (1 - confidence)))).sum() / len(bins)
    return Statistic(compute, len(bins), 1 / len(bins), float(noise))


def spearman(label: np.ndarray, prediction: np.ndarray) -> Statistic | None:
    places = [np.unique(values, return_inverse=True)[1] for values in (label, prediction)]
    if not places[0].any():
        return None

    def compute(tally: Tally) -> np.ndarray:
        ranks, spreads = [], []
        for place in places:
            ties = tally(place, place.max() + 1, None)
            rank = np.cumsum(ties, axis=0) - ties / 2 - ties.sum(axis=0) / 2
            ranks.append(rank[place])
            spreads.append((ties * rank**2).sum(axis=0))
        together = (tally(np.arange(len(label)), len(label), None) * ranks[0] * ranks[1]).sum(axis=0)
        return np.asarray(together / np.sqrt(spreads[0] * spreads[1]))

    return Statistic(compute, len(label), 1 / len(label))


def ranking(
    metric: Ranked, active: np.ndarray, score: np.ndarray, top: float | None = None
) -> Statistic | None:
    """`top` is the share of the list that the metric mostly looks at. One active weighs more there."""
    sizes = np.bincount(active, minlength=2)
    if not sizes.all():
        return None
    place = np.unique(-score, return_inverse=True)[1]
    # Neighbouring scores that only decoys have act as one, which shrinks a screening library many times.
    has_active = np.bincount(place, active) > 0
    place = np.concatenate([[0], np.cumsum(has_active[1:] | has_active[:-1])])[place]

    def compute(tally: Tally) -> np.ndarray:
        return metric(tally(place, place.max() + 1, active), tally(place, place.max() + 1, ~active))

    return Statistic(compute, _worth(sizes), 1 / (top * sizes[1] if top else _worth(sizes)))


def one_against_rest(label: np.ndarray, scores: np.ndarray) -> Statistic | None:
    """The mean AUROC of the classes that occur."""
    classes, sizes = np.unique(label, return_counts=True)
    parts = [part for own in classes if (part := ranking(auroc, label == own, scores[:, own]))]

    def compute(tally: Tally) -> np.ndarray:
        areas = np.stack([part.compute(tally) for part in parts])
        return _mean_of_present(np.nan_to_num(areas), np.isfinite(areas))

    return Statistic(compute, _worth(sizes), 1 / _worth(sizes)) if parts else None


def auroc(actives: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    ahead = np.cumsum(actives, axis=0) - actives / 2
    return np.asarray((ahead * decoys).sum(axis=0) / (actives.sum(axis=0) * decoys.sum(axis=0)))


def average_precision(actives: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    precision = np.cumsum(actives, axis=0) / np.maximum(np.cumsum(actives + decoys, axis=0), 1)
    return np.asarray((precision * actives).sum(axis=0) / actives.sum(axis=0))


def enrichment(share: float, actives: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    """Samples that tie across the cut count in proportion."""
    tied = actives + decoys
    end = np.cumsum(tied, axis=0)
    top = np.ceil(end[-1] * share - 1e-9)
    found = (np.clip(top - (end - tied), 0, tied) * actives / np.maximum(tied, 1)).sum(axis=0)
    return np.asarray(found / top / (actives.sum(axis=0) / end[-1]))


def bedroc(alpha: float, actives: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    """Truchon and Bayly (2007). Samples that tie share their ranks."""
    tied = actives + decoys
    end = np.cumsum(tied, axis=0)
    weight = np.exp(-alpha * (end - tied) / end[-1]) - np.exp(-alpha * end / end[-1])
    found = (weight * actives / np.maximum(tied, 1)).sum(axis=0)
    share = actives.sum(axis=0) / end[-1]
    best, worst = 1 - np.exp(-alpha * share), np.exp(-alpha * (1 - share)) - np.exp(-alpha)
    return np.asarray((found - worst) / (best - worst))


def _mean_of_present(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray((top / np.maximum(bottom, 1)).sum(axis=0) / (bottom > 0).sum(axis=0))


def _worth(sizes: np.ndarray) -> float:
    """One over a typical sample's weight in a mean over classes: n if they are equal, far less if not."""
    return float(len(sizes) * (1 / sizes).sum() / (1 / sizes**2).sum())
