import contextlib
import random
import re
from pathlib import Path

import pytest
import yaml

from rsweep.errors import SpecError
from rsweep.spec import limits, load
from rsweep.spec.reading import parse
from tests.spec.examples import RAITAP, SHORT

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: re.sub(r"(?m)^(?:  )+", lambda indent: "\t" * (len(indent[0]) // 2), text),
    "curly quotes": lambda text: re.sub(r'"(.*?)"', r"“\1”", text),
    "no-break spaces": lambda text: text.replace("  ", "\xa0\xa0").replace(": ", ":\xa0"),
    "minus sign": lambda text: text.replace("-0.", "−0."),
    "code fence": lambda text: f"```yaml\n{text}```\n",
    "capitals": lambda text: re.sub(
        r"\b(model|source|algorithm|eps|wilson|true)\b(?!/)", lambda w: w[0].title(), text
    ),
    "algorithm in lower case": lambda text: text.replace("PGD", "pgd"),
    "hyphens": lambda text: text.replace("max_drop", "max-drop"),
    "backslashes": lambda text: text.replace("weights/", ".\\weights\\"),
    "quoted numbers": lambda text: text.replace("1000", '"1000"').replace("0.485", '"0.485"'),
    "decimal comma": lambda text: text.replace("{gpus_per_task: 0.5}", "\n  gpus_per_task: 0,5"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_spec_means_the_same_however_it_was_saved(write, way):
    path = Path(write(SHORT))
    plain, saved = load(path), SAVED[way](SHORT)
    path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert load(path) == plain


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nname: a\nseed: 2", ":3: seed: given twice, first on line 1"),
        ("seed: 1\nSeed: 2", "given twice"),
        ("robustness: {a: {algorithm: image.rotation, level: [0,5, 1,5]}}", "decimal commas"),
        ("robustness: {a: {algorithm: image.rotation, level: [0,05]}}", "decimal commas"),
        ("robustness: {a: {algorithm: image.rotation, level: [0,1,0,2]}}", "decimal commas"),
        ("robustness: {a: {algorithm: image.rotation, level: 5, constructor: {fill: 0,5}}}", "decimal comma"),
        ("robustness:\n  a:\n    algorithm: image.rotation\n    level: 1,5", "decimals with a point"),
        ('data: "data\\test.npz"', "Use / in paths"),
        ('data: "data\\cifar.npz"', "forward slashes"),
        ("data: C:\\data\\x.npz", "Windows drive"),
        ("data: ${paths.root}/x", "not filled in"),
        ("data:\n  source:x.npz", "space after the colon"),
        ("slices: [a, b\nseed: 1", ":1: not valid YAML"),
        ("seed: !!python/object/apply:builtins.int [1]", "is not read"),
        ("seed: 1\n---\nseed: 2", "second document"),
        ("name: \x00", "not plain text"),
    ],
)
def test_what_could_be_misread_is_refused(refusal, text, message):
    assert message in refusal(text)


def test_words_and_ids_are_not_turned_into_numbers_or_switches(read):
    model = read(
        "model: {source: a.pt, class_names: [no, yes, 007, 1, 2024-01-01], args: {bias: no}}"
    ).models["a"]
    assert (model.class_names, model.args) == (["no", "yes", "007", "1", "2024-01-01"], {"bias": False})
    assert parse("[1,2,3]", "x")[0] == [1, 2, 3]


def _doubling(seed, times):
    return f"x-0: &0 {seed}\n" + "".join(f"x-{i + 1}: &{i + 1} [*{i}, *{i}]\n" for i in range(times))


def _assessors(count):
    ladder = f"x-a: &a {{algorithm: image.rotation, level: {[i / 10 for i in range(900)]}}}\nrobustness:\n"
    return ladder + "".join(f"  a{i}: *a\n" for i in range(count))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "#" * limits.FILE_BYTES, "2 MiB at most"),
        (lambda: "name: " + "[" * 100_000, "nested 32 deep"),
        (lambda: _doubling("a", 30), "200,000 values"),
        (lambda: _doubling("a" * 100_000, 10), "8 MiB of text"),
        (
            lambda: "x-0: &0 a\n" + "".join(f"x-{i + 1}: &{i + 1} [*{i}]\n" for i in range(40)),
            "nested 32 deep",
        ),
        (lambda: "x-a: &a a\nslices: [" + "*a, " * 1001 + "]", "1,000 aliases"),
        (lambda: "slices: &a [*a]", "needs a finished &a"),
        (
            lambda: f"robustness: {{a: {{algorithm: image.rotation, level: {list(range(1001))}}}}}",
            "1,000 entries",
        ),
        (lambda: _assessors(30), "20,000 conditions"),
    ],
)
def test_a_spec_past_a_limit_is_refused(refusal, make, message):
    assert message in refusal(make())


def test_a_dict_that_holds_itself_is_refused():
    loop = {}
    loop["loop"] = loop
    with pytest.raises(SpecError, match="nested"):
        load({"model": "timm:x", "data": "d", "robustness": {"a": {"algorithm": "a:f", "constructor": loop}}})


def test_the_reader_agrees_with_the_library_on_what_that_writes():
    rng = random.Random(0)
    leaves = [None, True, 0, -12, 1.5, 1e-7, "", "word", "a: b", "1", "null", "é\n", "# no", "it's", "0.5"]

    def tree(depth):
        below = [tree(depth - 1) for _ in range(rng.randint(0, 3))] if depth else None
        return (
            rng.choice(leaves)
            if below is None
            else rng.choice([below, dict(zip("abc", below, strict=False))])
        )

    for _ in range(200):
        value = {"root": tree(rng.randint(0, 3))}
        assert parse(yaml.safe_dump(value, default_flow_style=rng.choice([True, False])), "x")[0] == value


def test_a_damaged_file_loads_or_gives_a_spec_error(tmp_path):
    rng, path = random.Random(0), tmp_path / "sweep.yaml"
    for _ in range(600):
        content = bytearray(rng.choice([SHORT, RAITAP]).encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content))
            content[start : start + rng.randint(0, 4)] = bytes(
                rng.choices(b"\t\n :,-[]{}&*!|>?'\"%0\\\x93\xff\x7f")
            )
        path.write_bytes(content)
        with contextlib.suppress(SpecError):
            load(path)
