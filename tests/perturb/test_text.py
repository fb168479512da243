import json
import unicodedata

import numpy as np
import pytest
from numpy.random import default_rng

from rsweep.errors import SpecError
from rsweep.perturb import text

SENTENCE = "The quick, brown fox  jumps over a lazy dog - twice!"
WORDS = 10
SHARES = [text.typos, text.case, text.whitespace, text.punctuation, text.lookalikes]
SHARES += [text.word_drop, text.word_masking, text.truncation]


def differing_words(before, after):
    return sum(ours != theirs for ours, theirs in zip(before.split(), after.split(), strict=True))


@pytest.mark.parametrize("perturb", SHARES)
def test_level_zero_changes_nothing_and_level_one_does(perturb):
    assert perturb(SENTENCE, 0, default_rng(0)) == SENTENCE
    assert perturb(SENTENCE, 1, default_rng(0)) != SENTENCE


@pytest.mark.parametrize("perturb", SHARES)
@pytest.mark.parametrize("sample", ["", " ", "?", "a", "42", "İß ǅ", "日本語 のテキスト", "a\r\nb 🙂"])
def test_any_text_is_taken_and_one_seed_gives_one_result(perturb, sample):
    for level in (0.5, 1):
        assert perturb(sample, level, default_rng(1)) == perturb(sample, level, default_rng(1))


@pytest.mark.parametrize("perturb", [text.typos, text.case, text.word_masking])
def test_the_level_is_the_share_of_words_changed(perturb):
    for seed in range(50):
        assert differing_words(SENTENCE, perturb(SENTENCE, 0.3, default_rng(seed))) == 3
        assert differing_words(SENTENCE, perturb(SENTENCE, 1, default_rng(seed))) == WORDS


def test_a_mild_level_still_reaches_short_texts():
    changed = [text.typos("good film", 0.1, default_rng(seed)) != "good film" for seed in range(2000)]
    assert np.mean(changed) == pytest.approx(0.2, abs=0.03)


def test_a_wrong_key_is_a_neighbour_in_the_same_case():
    assert {text.typos("G", 1, default_rng(seed), kinds=["replace"]) for seed in range(99)} == set("TYFHVB")


def test_each_kind_of_typo_is_one_edit():
    def seen(kind):
        return {text.typos("cat", 1, default_rng(seed), kinds=kind) for seed in range(50)}

    assert seen("swap") == {"act", "cta"}
    assert seen("delete") == {"at", "ct", "ca"}
    assert {len(word) for word in seen("insert")} == {4}


def test_whitespace_keeps_the_words():
    assert text.whitespace(SENTENCE, 1, default_rng(0)).split() == SENTENCE.split()


def test_punctuation_leaves_symbols_and_letters():
    assert text.punctuation("«Yes», it's $5 + 2.", 1, default_rng(0)) == "Yes its $5 + 2"
    assert len(text.punctuation("so it goes", 1, default_rng(0), action="insert")) == len("so it goes") + 3


def test_lookalikes_are_letters_of_another_script():
    swapped = text.lookalikes("Peace", 1, default_rng(0))
    assert [unicodedata.name(letter).split()[0] in ("CYRILLIC", "GREEK") for letter in swapped] == [True] * 5


def test_normal_forms_leave_ascii_alone():
    assert text.normal_form("café", "NFD", default_rng(0)) == "cafe\u0301"
    assert text.normal_form(SENTENCE, "NFKC", default_rng(0)) == SENTENCE


def test_dropped_words_leave_the_rest_in_order_without_stray_spaces():
    seen = {text.word_drop("a b c", 1 / 3, default_rng(seed)) for seed in range(40)}
    assert seen == {"b c", "a c", "a b"}


@pytest.mark.parametrize(("side", "kept"), [("end", "a b"), ("start", "c d ."), ("both", "b c")])
def test_truncation_cuts_the_side_asked_for(side, kept):
    assert text.truncation("a b c d .", 0.5, default_rng(0), side=side) == kept


def test_a_template_keeps_other_braces_and_does_not_expand_the_sample():
    sample = 'say "{text}" \\1'
    assert text.template(sample, "Q: {text} {other}", None) == f"Q: {sample} {{other}}"
    assert json.loads(text.template(sample, '{"q": {json}}', None)) == {"q": sample}


@pytest.mark.parametrize(
    ("perturb", "level", "settings"),
    [
        (text.template, "no place", {}),
        (text.typos, 0.1, {"kinds": ["swop"]}),
        (text.typos, 0.1, {"kinds": []}),
        (text.case, 0.1, {"style": "loud"}),
        (text.punctuation, 0.1, {"action": "add"}),
        (text.truncation, 0.1, {"side": "left"}),
        (text.word_masking, 0.1, {"mask": ["MASK"]}),
    ],
)
def test_a_bad_setting_is_a_spec_error(perturb, level, settings):
    with pytest.raises(SpecError):
        perturb(SENTENCE, level, default_rng(0), **settings)
