import contextlib
import math
import operator
import random

import pytest

from rsweep.errors import SpecError
from rsweep.spec import settings_at
from rsweep.spec.arithmetic import as_written, calculate, number

SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def test_settings_are_worked_out_at_a_level_and_other_text_is_left_alone():
    given = {"alpha": "eps/4", "step": "2/255", "lr": "1e-3", "size": ["level", "2*level"], "n": 3}
    assert settings_at(given, 0.5) == {"alpha": 0.125, "step": 2 / 255, "lr": 0.001, "size": [0.5, 1], "n": 3}
    text = {
        str(i): word for i, word in enumerate(["L2", "a/b", "2024-01-01", "3-5", "007", "1/2/2024", "", "-"])
    }
    assert settings_at(text, 0.5) == text
    assert settings_at({"mode": "level"}, "bf16") == {"mode": "bf16"}
    assert type(settings_at({"steps": "level"}, 10.0)["steps"]) is int


@pytest.mark.parametrize(
    "text", ["1/0", "2**9", "1e999", "(1", "1 2", "len('a')", "eps", "(" * 300, "", "1,5", "٣"]
)
def test_what_is_no_number_is_refused(text):
    with pytest.raises(SpecError):
        calculate(text)


def test_precedence_and_signs_are_the_usual_ones():
    assert [calculate(text) for text in ("1+2*3", "8/4/2", "1-2-3", "-2*-3", "−1 × 2")] == [7, 1, -4, 6, -2]
    assert [number(text) for text in ("7%", "2,5 %", "8/255")] == [0.07, 0.025, 8 / 255]


def _expression(rng, depth):
    if depth == 0:
        value = rng.choice([rng.randint(1, 255), round(rng.uniform(0.1, 9), 3), 0.25])
        return ("eps" if value == 0.25 else repr(value)), value
    (left, a), (right, b) = _expression(rng, depth - 1), _expression(rng, rng.randrange(depth))
    sign = rng.choice(list(SIGNS) if b else "+-*")
    return f"({left}{rng.choice(['', ' '])}{sign}{right})", SIGNS[sign](a, b)


def test_random_expressions_have_the_value_of_their_tree():
    rng = random.Random(0)
    for _ in range(1000):
        text, value = _expression(rng, rng.randint(0, 4))
        assert calculate(text, 0.25) == value, text


def test_random_text_gives_a_finite_number_or_a_spec_error():
    rng = random.Random(1)
    pieces = [*"0123456789..++--**//(()) ,%e_²\n", "eps", "level", "inf", "nan", "1e308"]
    for _ in range(5000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 8)))
        with contextlib.suppress(SpecError):
            assert math.isfinite(number(text))
        with contextlib.suppress(SpecError):
            settings_at({"a": text}, rng.choice([None, 0.0, 0.1, "word"]))


def test_a_level_as_written_reads_back():
    for level in [*(k / 255 for k in range(256)), 0.25 / 255, 0.1, -0.3, 90.0]:
        assert number(as_written(level)) == level
