"""Finding each sample's breaking point on a ladder without attacking every level."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from rsweep.perturb.attacks.attacker import Attacker, Attempt

AUDITED_SHARE = 0.02
"""Of the samples with inferred outcomes, this share is attacked at one inferred level."""

# The linear guess is too high on plain models and too low on hardened ones, so a few samples go first and
# show which of these factors suits. They use the first.
_SCALES = (1.0, 1e9, 2.5, 1.5, 1.0, 0.7, 0.5, 0.35)


@dataclass(frozen=True)
class Audit:
    attacked: int
    contradicted: int  # an inferred survival that did not hold, or an attack that failed


def bisect(
    attacker: Attacker,
    ladder: Sequence[float],
    direct: Collection[int],
    attack: Callable[[np.ndarray, int], Attempt],
) -> Audit:
    """Call `attack(rows, rung)` until each row is known to survive one rung and to break at the next.

    The rungs in `direct` are then attacked for every row that survived a higher one, and a seeded few of the
    other inferred outcomes are too.
    """
    rows, top = attacker.right, len(ladder) - 1
    survives, breaks = np.full(len(rows), -1), np.full(len(rows), top + 1)
    tried = np.zeros((len(rows), top + 1), bool)
    guess = attacker.breaking_guess(rows)
    starts = np.minimum(np.searchsorted(ladder, np.outer(_SCALES, guess)), top)
    start, failures = starts[0], 0
    # A single batch goes without, and starts from the top: a second call would cost more than it saves.
    pilot = np.arange(len(rows)) < (len(rows) > attacker.batch) * min(32, max(4, len(rows) // 10))
    for part in (pilot, ~pilot):
        wanted = start.copy()
        while (open_ := part & (breaks - survives > 1)).any():
            rung = int(np.bincount(wanted[open_]).argmax())  # the fullest batches first
            chosen = np.flatnonzero(open_ & (wanted == rung))
            attempt = attack(rows[chosen], rung)
            failures += len(attempt.faults)
            tried[chosen, rung] = True
            breaks[chosen[attempt.broken]], survives[chosen[~attempt.broken]] = rung, rung
            wanted[chosen] = _next_rung(survives[chosen], breaks[chosen], start[chosen], top)
        start = starts[1 + _waste(starts[1:, pilot], breaks[pilot]).argmin()]  # a tie goes to the higher

    inferred = (np.arange(top + 1) < survives[:, None]) & ~tried
    checked = np.zeros_like(inferred)
    checked[:, list(direct)] = inferred[:, list(direct)]
    rng = np.random.default_rng(attacker.seed)
    others = inferred & ~checked
    auditable = np.flatnonzero(others.any(1))
    for row in rng.choice(auditable, math.ceil(AUDITED_SHARE * len(auditable)), replace=False):
        checked[row, rng.choice(np.flatnonzero(others[row]))] = True
    if len(auditable):  # and the one outcome that the guess doubts most
        doubt = np.where(others, np.asarray(ladder) / np.maximum(guess, 1e-30)[:, None], -1)
        checked[np.unravel_index(doubt.argmax(), doubt.shape)] = True
    for rung in np.flatnonzero(checked.any(0)).tolist():
        failures += int((~attack(rows[checked[:, rung]], rung).survived).sum())
    return Audit(int(checked.sum()), failures)


def _waste(starts: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The needless attacks that each row of starts leads to. A break ends early, so it counts less."""
    return np.asarray((np.maximum(breaks - 1 - starts, 0) + 0.3 * np.maximum(starts - breaks, 0)).sum(1))


def _next_rung(survives: np.ndarray, breaks: np.ndarray, start: np.ndarray, top: int) -> np.ndarray:
    """Move away from the guess in growing strides, and halve once the point is between two tried rungs."""
    down = np.maximum(breaks - 1 - (start - breaks) // 2, 0)
    up = np.minimum(survives + 1 + 3 * (survives - start), top)
    return np.where(survives < 0, down, np.where(breaks > top, up, (survives + breaks + 1) // 2))
