"""Perturbations of text."""

from functools import partial

from rsweep.catalog.entry import Algorithm, Levels, transform

_row = partial(transform, modality="text")

ALGORITHMS: tuple[Algorithm, ...] = (
    _row(
        "text.typos",
        Levels.share("share of words with one typo", 0.05, 0.1, 0.2, 0.4),
        "typing errors",
        "a typo can make another word, such as 'now' from 'not'",
        ("typos", "user input"),
    ),
    _row(
        "text.case",
        Levels.share("share of words whose case is changed", 0.1, 0.5, 1.0),
        "a change of upper and lower case",
        "case can carry meaning, as in names, acronyms and shouting",
        ("formatting", "user input"),
    ),
    _row(
        "text.whitespace",
        Levels.share("share of spaces made a double space, tab, line break or no-break space", 0.1, 0.5, 1.0),
        "other whitespace between words",
        "the words and their order stay, so prose means the same; code and tables may not",
        ("formatting",),
        preserves_label=True,
    ),
    _row(
        "text.punctuation",
        Levels.share("share of punctuation marks removed", 0.25, 0.5, 1.0),
        "changed punctuation",
        "a comma or a question mark can change the meaning",
        ("formatting", "user input"),
    ),
    _row(
        "text.lookalikes",
        Levels.share("share swapped, of the letters that have a Unicode look-alike", 0.05, 0.1, 0.3),
        "look-alike Unicode letters",
        "a reader sees the same text",
        ("unicode", "evasion"),
        preserves_label=True,
    ),
    _row(
        "text.normal_form",
        Levels("the Unicode normal form", ("NFD", "NFKC"), None, choices=("NFC", "NFD", "NFKC", "NFKD")),
        "another Unicode normal form",
        "NFC and NFD keep the text; NFKC and NFKD drop distinctions, such as that between x² and x2",
        ("unicode",),
        random=False,
    ),
    _row(
        "text.word_drop",
        Levels.share("share of words removed", 0.05, 0.1, 0.2, 0.4),
        "missing words",
        "the word that decides the label may be the one removed",
        ("missing data",),
    ),
    _row(
        "text.word_masking",
        Levels.share("share of words replaced by a mask", 0.05, 0.1, 0.2, 0.4),
        "masked words",
        "the word that decides the label may be the one masked",
        ("missing data",),
    ),
    _row(
        "text.truncation",
        Levels.share("share of words cut from the end", 0.1, 0.25, 0.5),
        "a text that is cut short",
        "the part that decides the label may be the one cut",
        ("missing data", "length"),
        random=False,
    ),
    _row(
        "text.template",
        Levels("a template, where {text} is the sample", ("Input: {text}", '"{text}"'), None, free=True),
        "another prompt or format",
        "a template can ask a different question",
        ("prompt", "formatting"),
        random=False,
    ),
)
