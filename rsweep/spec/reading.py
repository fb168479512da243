"""YAML to plain values with their lines. It works on the parser's events, so no tag can build an object and
every limit is met before the memory is spent."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import yaml

from rsweep.errors import SpecError
from rsweep.spec import limits
from rsweep.spec.places import Key, shown
from rsweep.spec.secrets import redact
from rsweep.spec.text import untypeset

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_CONSTANTS_OF_FLOAT = {".inf": "inf", "+.inf": "inf", "-.inf": "-inf", ".nan": "nan"}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_ARGUMENTS = ("constructor", "call", "args")
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30}|[1-9][0-9]{0,2}(?:_[0-9]{3}){1,9})")
_FLOAT = re.compile(r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|[0-9]+e[-+]?[0-9]+|0,[0-9]+)")
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_COMMA_ADVICE = "Write decimals with a point (0.5), and put a space after each comma between values."


def parse(text: str, name: str, key: Key = ()) -> tuple[Any, dict[Key, int]]:
    """The value in some YAML, and the line of each key. An override gives the `key` that it sets."""
    text = untypeset(text)
    try:
        return _Reader(text, name, key).document()
    except yaml.YAMLError as error:
        failure = error
    # YAML has no tabs. They are taken where every usual width that can be read means the same.
    readings = list(_with_tabs_expanded(text, name, key)) if "\t" in text else []
    if readings and all(reading[0] == readings[0][0] for reading in readings):
        return readings[0]
    raise _syntax_error(failure, text, name, key)


def _with_tabs_expanded(text: str, name: str, key: Key) -> Iterator[tuple[Any, dict[Key, int]]]:
    for width in (2, 4, 8):
        lines = (re.match(r"([ \t]*(?:-\t)?)(.*)", line) for line in text.split("\n"))
        spaced = "\n".join(line[1].expandtabs(width) + line[2] for line in lines if line)
        try:
            yield _Reader(spaced, name, key).document()
        except yaml.YAMLError:
            continue


def _syntax_error(error: yaml.YAMLError, text: str, name: str, key: Key) -> SpecError:
    mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
    context = getattr(error, "context", None) or ""
    if "simple key" in context or "flow" in context or "end of stream" in (problem or ""):
        mark = getattr(error, "context_mark", None) or mark  # where the unfinished thing began
    lines = text.split("\n")
    number = min(mark.line, len(lines) - 1) if mark else 0
    if "nesting depth" in (problem or ""):  # the parser reads ahead, and may meet its own limit first
        advice = f"A spec may be nested {limits.NESTING} deep at most."
    elif "escape" in (problem or "") or "hexdecimal" in (problem or ""):
        advice = "Write a path with forward slashes, or in single quotes."
    elif re.match(r" *\t", lines[number]):
        advice = "Indent with spaces, not tabs."
    elif "flow" in context:
        advice = "Close every [ and {, and put text that holds brackets, braces or commas in quotes."
    else:
        advice = 'Check the indentation and the space after each colon, and quote text that holds ": ".'
    place = f"{name}: {'.'.join(map(str, key))}" if key else f"{name}:{number + 1}"
    return SpecError(
        f"{place}: not valid YAML: {problem or getattr(error, 'reason', 'unreadable')}. {advice}"
    )


def _scalar(event: yaml.ScalarEvent, key: Key) -> Any:
    """YAML 1.2's reading, in which `no` is a word and `007` is an id."""
    tag = (event.tag or "").rpartition(":")[2]
    if tag == "str" or (event.style and not tag):
        return event.value
    word = event.value.lower().replace("−", "-")
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    # As text, `random_start: no` would be true to the library.
    if word in _SWITCHES and any(str(part).lower() in _ARGUMENTS for part in key):
        return _SWITCHES[word]
    if _INTEGER.fullmatch(word):
        return float(word) if tag == "float" else int(word)
    if word in _CONSTANTS_OF_FLOAT or (len(word) < 100 and _FLOAT.fullmatch(word)):
        return float(_CONSTANTS_OF_FLOAT.get(word, word.replace(",", ".")))
    return event.value


@dataclass(frozen=True)
class _Anchored:
    value: Any
    values: int
    characters: int
    height: int


class _Reader:
    def __init__(self, text: str, name: str, root: Key) -> None:
        self.events = yaml.parse(text.encode(errors="replace"), _LOADER)
        self.name, self.root = name, root
        self.lines: dict[Key, int] = {}
        self.anchors: dict[str, _Anchored] = {}
        self.values = self.characters = self.aliases = self.deepest = 0

    def document(self) -> tuple[Any, dict[Key, int]]:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.node(event, self.root)) is not None:
                if found is not None:
                    raise self.error(event, (), "a second document starts here. Remove the `---` above it.")
                found = value
        return found, self.lines

    def node(self, event: Any, key: Key) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, key)
        if event.tag is not None and event.tag not in _CORE_TAGS:
            raise self.error(
                event, key, f"the tag {shown(event.tag)} is not read. A spec holds plain values."
            )
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = 0
        self.count(event, key, 1, len(getattr(event, "value", "")), len(key))
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event, key)
        else:
            value = self.mapping(key) if isinstance(event, yaml.MappingStartEvent) else self.sequence(key)
        if event.anchor:
            sizes = self.values - values, self.characters - characters, self.deepest - len(key)
            self.anchors[event.anchor] = _Anchored(value, *sizes)
        self.deepest = max(deepest, self.deepest)
        return value

    def alias(self, event: Any, key: Key) -> Any:
        self.aliases += 1
        if self.aliases > limits.ALIASES:
            raise self.error(event, (), f"a spec may use {limits.ALIASES:,} aliases at most.")
        if (anchored := self.anchors.get(event.anchor)) is None:
            raise self.error(event, key, f"*{event.anchor} needs a finished &{event.anchor} above it.")
        self.count(event, key, anchored.values, anchored.characters, len(key) + anchored.height)
        return anchored.value

    def count(self, event: Any, key: Key, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > limits.NESTING:
            raise self.error(event, key[:3], f"a spec may be nested {limits.NESTING} deep at most.")
        if self.values > limits.VALUES or self.characters > limits.CHARACTERS:
            most = f"{limits.VALUES:,} values and {limits.CHARACTERS // 2**20} MiB of text"
            raise self.error(event, key[:3], f"a spec may hold {most} at most, with its aliases written out.")

    def sequence(self, key: Key) -> list[Any]:
        items: list[Any] = []
        starts = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.lines[(*key, len(items))] = event.start_mark.line + 1
            items.append(self.node(event, (*key, len(items))))
            starts.append(event)
        if _has_decimal_commas(starts):
            raise self.error(starts[0], key, f"this list seems to hold decimal commas. {_COMMA_ADVICE}")
        return items

    def mapping(self, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        previous = None
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, key, "a key must be a word. Put text that holds braces in quotes.")
            name, below = event.value, (*key, event.value)
            if previous is not None and _split_number(previous, event):
                raise self.error(event, key, f"{previous.value},{name} has a decimal comma. {_COMMA_ADVICE}")
            if name in own:
                raise self.error(event, below, f"given twice, first on line {self.lines[below]}. Keep one.")
            self.count(event, key, 0, len(name), len(key))
            self.lines[below] = event.start_mark.line + 1
            value = self.node(previous := next(self.events), below)
            if name != "<<":
                own[name] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise self.error(event, key, f"`<<` merges mappings, not {shown(base)}.")
                merged = base | merged
        return merged | own

    def error(self, event: Any, key: Key, message: str) -> SpecError:
        place = self.name if self.root else f"{self.name}:{event.start_mark.line + 1}"
        return SpecError(redact(": ".join(filter(None, [place, ".".join(map(str, key)), message]))))


def _split_number(left: Any, right: Any) -> bool:
    """Whether two values are digits with nothing but a comma between them."""
    return bool(
        all(isinstance(event, yaml.ScalarEvent) and not event.style for event in (left, right))
        and right.start_mark.index - left.end_mark.index == 1
        and re.fullmatch(r"[-+]?\d+", left.value)
        and re.fullmatch(r"\d+(?: ?%|/\d+|;.*)?", right.value)
    )


def _has_decimal_commas(items: list[Any]) -> bool:
    """YAML reads [0,5, 1,5] as four numbers. [1,2,3] is left alone."""
    split = [_split_number(left, right) for left, right in pairwise(items)]
    if not any(split):
        return False
    spaced = any(right.start_mark.index - left.end_mark.index > 1 for left, right in pairwise(items))
    words = [getattr(item, "value", "") for item in items]
    padded = any(
        was_split and re.match(r"0\d", word) for was_split, word in zip(split, words[1:], strict=True)
    )
    zeros_alternate = len(words) > 2 and set(words[::2]) == {"0"} and "0" not in words[1::2]
    in_pairs = not any(a and b for a, b in pairwise(split))
    return (spaced and in_pairs) or padded or zeros_alternate or "-0" in words
