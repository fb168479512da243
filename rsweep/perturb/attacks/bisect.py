"""Finding each sample's breaking point on a ladder without attacking every level."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from rsweep.perturb.attacks.attacker import Attacker, Attempt

AUDITED_SHARE = 0.02
"""Of the samples with inferred outcomes, this share is attacked at one inferred level."""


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
    # A break ends early and a survival costs the whole attack, so it pays to start a little high.
    guess = attacker.breaking_guess(rows)
    start = np.minimum(np.searchsorted(ladder, 1.25 * guess), top)
    wanted, failures = start.copy(), 0
    while (open_ := breaks - survives > 1).any():
        rung = int(np.bincount(wanted[open_]).argmax())  # the fullest batches first
        chosen = np.flatnonzero(open_ & (wanted == rung))
        attempt = attack(rows[chosen], rung)
        failures += len(attempt.faults)
        tried[chosen, rung] = True
        breaks[chosen[attempt.broken]], survives[chosen[~attempt.broken]] = rung, rung
        wanted[chosen] = _next_rung(survives[chosen], breaks[chosen], start[chosen], top)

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


def _next_rung(survives: np.ndarray, breaks: np.ndarray, start: np.ndarray, top: int) -> np.ndarray:
    """Move away from the guess in growing strides, and halve once the point is between two tried rungs."""
    down = np.maximum(breaks - 1 - (start - breaks) // 2, 0)
    up = np.minimum(survives + 1 + 3 * (survives - start), top)
    return np.where(survives < 0, down, np.where(breaks > top, up, (survives + breaks + 1) // 2))
