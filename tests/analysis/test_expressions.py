import datetime
import random

import polars as pl
import pytest

from rsweep.analysis.expressions import parse
from rsweep.errors import SpecError

SAMPLES = pl.DataFrame(
    {
        "hour": [3, 12, 21, None],
        "camera": pl.Series(["front", "rear", "front", "o'clock"], dtype=pl.Categorical),
        "wet road": [True, False, False, True],
        "gain": pl.Series([0.1, float("nan"), 2.0, 0.0], dtype=pl.Float32),
        "label": [0, 1, 1, 0],
        "day": [datetime.date(2024, month, 1) for month in (1, 2, 3, 4)],
    }
)


def inside(text):
    return SAMPLES.with_columns(_in=parse(text, SAMPLES.schema, ["cat", "dog"]))["_in"].to_list()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hour >= 20", [False, False, True, None]),
        ("6 <= hour < 20", [False, True, False, None]),
        ("hour < 6 OR hour > 20 and camera = 'rear'", [True, False, False, None]),
        ('camera not in ["front", "o\'clock"]', [False, True, False, False]),
        ("`wet road` & not hour is null", [True, False, False, False]),
        ("gain > 0.1", [False, None, True, False]),
        ("abs(-hour + 2 * 6) % 5 == 4", [True, False, True, None]),
        ("label == 'dog'", [False, True, True, False]),
        ("day >= '2024-03-01'", [False, False, True, True]),
    ],
)
def test_an_expression_means_what_it_says(text, expected):
    assert inside(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("huor > 3", 'Did you mean "hour"'),
        ("camera > 3", "where text is needed"),
        ("hour", "true or false is needed"),
        ("label == 'dgo'", "no single class"),
        ("__import__('os').getcwd()", "cannot read"),
        ("(" * 1000 + "true" + ")" * 1000, "nested"),
        ("hour" + " + 1" * 1000 + " > 0", "operators"),
        ("", "ends too early"),
    ],
)
def test_a_bad_expression_is_refused_with_the_reason(text, message):
    with pytest.raises(SpecError, match=message):
        inside(text)


def test_any_text_is_evaluated_or_refused():
    vocabulary = "hour camera gain label day `wet` 'dog' 1 .5 1e999 and or not in is null true abs"
    words = [*vocabulary.split(), *"é²'`.;\\\0"]
    words += [*"()[],+-*/%<>=&|", "<=", "!=", "hour > 3", "`wet road`"]
    rng, accepted = random.Random(0), 0
    for _ in range(6000):
        try:
            found = inside(rng.choice([" ", " ", ""]).join(rng.choices(words, k=rng.randint(1, 6))))
        except SpecError:
            continue
        accepted += 1
        assert set(found) <= {True, False, None}
    assert accepted > 30


def test_random_expressions_agree_with_python():
    rng = random.Random(1)

    def number(depth):
        if depth == 0:
            return rng.choice(["hour", "label", "2", "7", "-3"])
        return rng.choice(["{} {} {}", "({} {} {})"]).format(number(depth - 1), rng.choice("+-*"), number(0))

    def truth(depth):
        if depth == 0:
            return f"{number(2)} {rng.choice(['<', '>=', '==', '!='])} {number(1)}"
        form = rng.choice(["{} and {}", "{} or {}", "not {} and ({})"])
        return form.format(truth(depth - 1), truth(depth - 1))

    for text in (truth(2) for _ in range(150)):
        assert inside(text)[:3] == [eval(text, row) for row in SAMPLES.head(3).to_dicts()]
