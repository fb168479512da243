"""Numbers written as text: `8/255`, `eps/4`, `10%`. A small parser works them out; nothing is evaluated."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from numbers import Real
from typing import Any

from rsweep.catalog import Level
from rsweep.errors import SpecError
from rsweep.spec import limits
from rsweep.spec.places import shown

LEVEL_NAMES = ("eps", "epsilon", "severity", "level")

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TOKEN = re.compile(rf"{_NUMBER}|[a-z_]\w*|\S", re.ASCII)
_SIGNS = frozenset("+-*/()")
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "×": "*", "÷": "/", "⁄": "/", "\xa0": " ", "\u202f": " "})


def calculate(text: str, level: Level = None) -> float:
    """The value of numbers and the level's names joined by `+ - * /` and brackets."""
    if len(text) > limits.ARITHMETIC_CHARACTERS:
        raise SpecError(f"arithmetic may be {limits.ARITHMETIC_CHARACTERS} characters long at most.")
    parser = _Parser(text, _tokens(text)[::-1], level)
    try:
        value = parser.sum()
    except ZeroDivisionError:
        raise SpecError(f"{shown(text)} divides by zero.") from None
    if parser.rest:
        raise parser.confusion()
    if not math.isfinite(value):
        raise SpecError(f"{shown(text)} is not a finite number.")
    return value


def number(value: object) -> float:
    """A finite number from a number, arithmetic or a percentage."""
    if isinstance(value, str):
        text = value.strip()
        if text.endswith("%"):
            percent = calculate(re.sub(r"^(\d+),(\d\d?)\b", r"\1.\2", text[:-1]))
            return float(Fraction(repr(percent)) / 100)  # so that 7% is exactly what 0.07 is
        return calculate(text)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise SpecError(f"needs a number, not {shown(value)}.")
    with suppress(OverflowError):
        if math.isfinite(value):
            return float(value)
    raise SpecError(f"needs a finite number, not {shown(value)}.")


def is_arithmetic(text: str) -> bool:
    """Whether free text is meant as a number. Dates, ranges such as "3-5" and ids such as "007" are not."""
    if len(text) > limits.ARITHMETIC_CHARACTERS:
        return False
    tokens = _tokens(text)
    if not all(token in _SIGNS or token in LEVEL_NAMES or re.fullmatch(_NUMBER, token) for token in tokens):
        return False
    if any(token in LEVEL_NAMES for token in tokens):
        return True
    plain = rf"(?!0\d){_NUMBER}"
    return bool(re.fullmatch(rf"[-+]? ?{plain}(?: [*/] {plain}){{0,1}}(?: \* {plain})*", " ".join(tokens)))


def names_level(value: object) -> bool:
    """Whether a setting depends on the level."""
    return isinstance(value, str) and is_arithmetic(value) and any(t in LEVEL_NAMES for t in _tokens(value))


def settings_at(constructor: Mapping[str, Any], level: Level) -> dict[str, Any]:
    """Settings with text such as "eps/4" worked out at a level. A whole result is an `int`."""
    return {name: _setting(value, level) for name, value in constructor.items()}


def as_written(level: Level) -> str:
    """A level as a person would type it: 0.0313725… is 8/255."""
    if not isinstance(level, int | float):
        return str(level)
    if level != round(level, 6) and abs(level) < 1 and round(level * 255, 4) / 255 == level:
        return f"{level * 255:g}/255"
    return f"{level:.10g}"


def _setting(value: Any, level: Level) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_setting(item, level) for item in value)
    if type(value) is dict:
        return value if "source" in value else settings_at(value, level)
    if not isinstance(value, str) or not is_arithmetic(value):
        return value
    if isinstance(level, str) and value.strip().lower() in LEVEL_NAMES:
        return level
    result = calculate(value, level)
    return int(result) if result.is_integer() and abs(result) < 2**53 else result


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.translate(_TYPOGRAPHY).lower())


class _Parser:
    """Recursive descent. The limit on length also bounds its depth."""

    def __init__(self, text: str, rest: list[str], level: Level) -> None:
        self.text, self.rest, self.level = text, rest, level

    def sum(self) -> float:
        value = self.product()
        while sign := self.take("+", "-"):
            value = value + self.product() if sign == "+" else value - self.product()
        return value

    def product(self) -> float:
        value = self.factor()
        while sign := self.take("*", "/"):
            value = value * self.factor() if sign == "*" else value / self.factor()
        return value

    def factor(self) -> float:
        if sign := self.take("+", "-"):
            return self.factor() if sign == "+" else -self.factor()
        if self.take("("):
            value = self.sum()
            if not self.take(")"):
                raise self.confusion()
            return value
        if self.take(*LEVEL_NAMES):
            if not isinstance(self.level, int | float):
                raise SpecError(f"{shown(self.text)} needs a level that is a number, and there is none here.")
            return float(self.level)
        if self.rest and re.fullmatch(_NUMBER, self.rest[-1], re.ASCII):
            return float(self.rest.pop())
        raise self.confusion()

    def take(self, *wanted: str) -> str | None:
        return self.rest.pop() if self.rest and self.rest[-1] in wanted else None

    def confusion(self) -> SpecError:
        advice = (
            "Write decimals with a point (1.5), and a list in brackets ([1, 5])."
            if "," in self.text
            else "Write it like 0.03, 8/255 or eps/4."
        )
        return SpecError(f"{shown(self.text)} is not a number. {advice}")
