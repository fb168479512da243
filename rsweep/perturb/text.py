"""Perturbations of text. A word is a run of characters between spaces that holds a letter or a digit."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal

from numpy.random import Generator

from rsweep.errors import SpecError
from rsweep.perturb.positions import check_choice, kept_span, one_of, pick, replace_letters

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_TYPOS = ("swap", "delete", "insert", "replace")
_SPACES = ("  ", "\t", "\n", "\u00a0")
_CASES: dict[str, Callable[[str], str]] = {
    "swap": str.swapcase,
    "upper": str.upper,
    "lower": str.lower,
    "title": str.capitalize,
}
# Cyrillic and Greek letters that common fonts draw like the Latin one.
_LOOKALIKES = {
    "a": "\u0430", "c": "\u0441", "d": "\u0501", "e": "\u0435", "h": "\u04bb", "i": "\u0456", "j": "\u0458",
    "o": "\u043e\u03bf", "p": "\u0440", "s": "\u0455", "x": "\u0445", "y": "\u0443",
    "A": "\u0410\u0391", "B": "\u0412\u0392", "C": "\u0421", "E": "\u0415\u0395", "H": "\u041d\u0397",
    "I": "\u0406\u0399", "J": "\u0408", "K": "\u041a\u039a", "M": "\u041c\u039c", "N": "\u039d",
    "O": "\u041e\u039f", "P": "\u0420\u03a1", "S": "\u0405", "T": "\u0422\u03a4", "X": "\u0425\u03a7",
    "Y": "\u03a5", "Z": "\u0396",
}  # fmt: skip


def _keyboard_neighbours() -> dict[str, str]:
    # Each row of a QWERTY keyboard starts half a key to the right of the one above.
    places = {key: (row, at + row / 2) for row, keys in enumerate(_KEYBOARD) for at, key in enumerate(keys)}
    return {
        key: "".join(k for k, (r, x) in places.items() if k != key and abs(r - row) <= 1 and abs(x - at) <= 1)
        for key, (row, at) in places.items()
    }


_NEIGHBOURS = _keyboard_neighbours()


def typos(sample: str, level: float, rng: Generator, *, kinds: Sequence[str] = _TYPOS) -> str:
    """One typo in a share of the words: letters swapped, one left out, or a neighbouring key hit."""
    kinds = [kinds] if isinstance(kinds, str) else kinds
    for kind in kinds or [""]:
        check_choice("kinds", kind, _TYPOS)
    words = [word for word in _words(sample) if any(_typo_places(word[0], kind) for kind in kinds)]
    return _rewrite(sample, pick(words, level, rng), lambda word: _typo(word, kinds, rng))


def case(sample: str, level: float, rng: Generator, *, style: str = "swap") -> str:
    """Change the case of a share of the words that `style` would change."""
    check_choice("style", style, tuple(_CASES))
    change = _CASES[style]
    words = [word for word in _words(sample) if change(word[0]) != word[0]]
    return _rewrite(sample, pick(words, level, rng), change)


def whitespace(sample: str, level: float, rng: Generator) -> str:
    return _rewrite(sample, pick(list(re.finditer(" ", sample)), level, rng), lambda _: one_of(_SPACES, rng))


def punctuation(sample: str, level: float, rng: Generator, *, action: str = "remove") -> str:
    """Remove a share of the marks, or with `action: insert` put a stray mark after a share of the words."""
    check_choice("action", action, ("remove", "insert"))
    if action == "insert":
        return _rewrite(sample, pick(_words(sample), level, rng), lambda word: word + one_of(".,;:!?", rng))
    marks = [mark for mark in re.finditer(r"[^\w\s]", sample) if unicodedata.category(mark[0])[0] == "P"]
    return _rewrite(sample, pick(marks, level, rng), lambda _: "")


def lookalikes(sample: str, level: float, rng: Generator) -> str:
    return replace_letters(sample, level, rng, lambda letter: _LOOKALIKES.get(letter, ""))


def normal_form(sample: str, level: Literal["NFC", "NFD", "NFKC", "NFKD"], rng: Generator) -> str:
    return unicodedata.normalize(level, sample)


def word_drop(sample: str, level: float, rng: Generator) -> str:
    """Remove a share of the words, each with the space after it."""
    words = [word for word in re.finditer(r"\S+\s*", sample) if _is_word(word[0])]
    dropped = pick(words, level, rng)
    rest = _rewrite(sample, dropped, lambda _: "")
    return rest.rstrip() if dropped and dropped[-1].end() == len(sample) else rest


def word_masking(sample: str, level: float, rng: Generator, *, mask: str = "[MASK]") -> str:
    if not isinstance(mask, str):
        raise SpecError(f'constructor.mask: {mask!r} is not text. Put it in quotes, as in "[MASK]".')
    return _rewrite(sample, pick(_words(sample), level, rng), lambda _: mask)


def truncation(sample: str, level: float, rng: Generator, *, side: str = "end") -> str:
    words = _words(sample)
    kept = words[kept_span(len(words), level, side)]
    if len(kept) == len(words):
        return sample
    if not kept:
        return ""
    start = 0 if kept[0] is words[0] else kept[0].start()
    end = len(sample) if kept[-1] is words[-1] else kept[-1].end()
    return sample[start:end]


def template(sample: str, level: str, rng: Generator) -> str:
    """Put the sample where the level has {text}, or as a JSON string where it has {json}."""
    fields = {"{text}": sample, "{json}": json.dumps(sample, ensure_ascii=False)}
    # Not str.format: other braces, as in a JSON template, stay as they are.
    filled, places = re.subn(r"\{text\}|\{json\}", lambda field: fields[field[0]], str(level))
    if not places:
        raise SpecError(
            f'text.template: "{level}" has no place for the sample. Write {{text}} where it goes.'
        )
    return filled


def _is_word(text: str) -> bool:
    return any(character.isalnum() for character in text)


def _words(sample: str) -> list[re.Match[str]]:
    return [word for word in re.finditer(r"\S+", sample) if _is_word(word[0])]


def _rewrite(sample: str, parts: Sequence[re.Match[str]], change: Callable[[str], str]) -> str:
    pieces, done = [], 0
    for part in parts:
        pieces += [sample[done : part.start()], change(part[0])]
        done = part.end()
    return "".join(pieces) + sample[done:]


def _typo_places(word: str, kind: str) -> list[int]:
    """The letters at which this kind of typo changes the word, and leaves a word."""
    letters = [at for at, letter in enumerate(word) if letter.isalpha()]
    if kind == "swap":
        return [at for at in letters if word[at + 1 : at + 2].isalpha() and word[at] != word[at + 1]]
    if kind == "delete":
        return letters if len(letters) > 1 else []
    if kind == "replace":
        return [at for at in letters if word[at].lower() in _NEIGHBOURS]
    return letters


def _typo(word: str, kinds: Sequence[str], rng: Generator) -> str:
    kind = one_of([kind for kind in kinds if _typo_places(word, kind)], rng)
    at = one_of(_typo_places(word, kind), rng)
    before, letter, after = word[:at], word[at], word[at + 1 :]
    if kind == "swap":
        return before + after[0] + letter + after[1:]
    if kind == "delete":
        return before + after
    # A letter of another script has no known neighbours, so its own key is hit twice.
    key = one_of(_NEIGHBOURS.get(letter.lower(), letter), rng)
    key = key.upper() if letter.isupper() else key
    return before + (letter + key if kind == "insert" else key) + after
