"""Which words, bases or residues of a sample a level reaches."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from rsweep.errors import SpecError, suggest

Item = TypeVar("Item")


def pick(items: Sequence[Item], share: float, rng: np.random.Generator) -> list[Item]:
    """A random `share` of the items, in their order.

    The count is rounded up or down at random, so that it is right on average: rounding to the nearest would
    leave every short sample untouched at a mild level, and the model would look robust.
    """
    count = min(int(share * len(items) + rng.random()), len(items))
    return [items[position] for position in np.sort(rng.permutation(len(items))[:count])]


def one_of(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def replace_letters(
    sample: str, share: float, rng: np.random.Generator, replacements: Callable[[str], str]
) -> str:
    """Replace a share of the letters that have any replacements, each by one of its own."""
    options = {letter: replacements(letter) for letter in set(sample)}
    letters = list(sample)
    for position in pick([i for i, letter in enumerate(sample) if options[letter]], share, rng):
        letters[position] = one_of(options[letters[position]], rng)
    return "".join(letters)


def kept_span(length: int, share: float, side: str) -> slice:
    """What is left when a share is cut from the start, the end or both. At least one item is cut."""
    check_choice("side", side, ("end", "start", "both"))
    cut = min(max(int(share * length + 0.5), share > 0), length)
    start = {"end": 0, "start": cut, "both": cut // 2}[side]
    return slice(start, start + length - cut)


def check_choice(setting: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SpecError(f'constructor.{setting}: no "{value}".{suggest(str(value), choices)}')
