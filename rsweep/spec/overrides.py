"""`key.below=value` from the command line, applied to the spec as it was written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rsweep.errors import SpecError, suggest
from rsweep.spec import limits
from rsweep.spec.long_form import LIBRARIES
from rsweep.spec.places import At, Key, Places, shown
from rsweep.spec.reading import parse
from rsweep.spec.shapes import fold, is_section, listed, mapping

_LISTS = ("slices", "metrics", "requirements", "visualisers", "then", "trained_with")
_SHORT_FOR = {"model": "source", "data": "source", "labels": "source", "tracking": "uri"}
_SYNONYMS = {"raitap": "runtime", "runtime": "raitap"}


@dataclass(frozen=True)
class Override:
    action: str  # "" sets, "+" also appends to a list, "~" removes
    key: tuple[str, ...]
    value: Any


def read_override(text: str) -> Override:
    name, equals, value = text.partition("=")
    name = name.strip()
    action = "" if name.startswith("++") else name[:1] if name[:1] in ("+", "~") else ""
    key = tuple(re.sub(r"\[(-?\d+)\]", r".\1", name.lstrip("+~")).split("."))
    if not all(key) or (not equals and action != "~"):
        raise SpecError(f"override {shown(text)}: write it as key=value, such as data.limit=200.")
    if len(key) > limits.NESTING or len(text) > limits.FILE_BYTES:
        raise SpecError(f"override {shown(text)}: too long, or nested more than {limits.NESTING} deep.")
    # A path may start with {level}, and free text may hold " #" or ": ", without being quoted twice.
    is_text = key[-1] in ("source", "weights", "label_preserving") and not {*key} & {"args", "constructor"}
    if is_text and value[:1] not in "\"'[" and value.strip() not in ("null", "~"):
        return Override(action, key, value)
    return Override(action, key, parse(value, "override", key)[0])


def apply(tree: dict[str, Any], overrides: Sequence[str], places: Places) -> dict[str, Any]:
    """The spec after its overrides. What they pass through is copied, as an alias may share it."""
    for number, text in enumerate([overrides] if isinstance(overrides, str) else overrides, 1):
        for override in _expand(read_override(text), tree):
            tree = _Edit(override, number, places).of(tree, (), override.key)
    return tree


def _expand(override: Override, tree: dict[str, Any]) -> list[Override]:
    action, key, value = override.action, override.key, override.value
    models = tree.get("models")
    if key[0] == "model" and len(key) > 1 and isinstance(models, dict) and len(models) == 1:
        return [Override(action, ("models", *models, *key[1:]), value)]
    if key != ("robustness",) or action == "~" or value is None:
        return [override]
    if isinstance(value, dict):
        return [Override("", (*key, name), item) for name, item in value.items()] if action else [override]
    targets = {library: target for target, library in LIBRARIES.items()}
    names = [fold(name) for name in (value if isinstance(value, list) else [value])]
    for name in names:
        if name not in targets:
            raise SpecError(f"override: robustness: no library {shown(name)}.{suggest(name, targets)}")
    return [Override("", (*key, name, "_target_"), targets[name]) for name in names]


@dataclass(frozen=True)
class _Edit:
    override: Override
    number: int
    places: Places

    def of(self, node: Any, above: Key, rest: tuple[str, ...]) -> Any:
        if not rest:
            return self.leaf(node, above)
        if node is None and above:
            self.places.overrides[above] = self.number
        is_index = re.fullmatch(r"-?[0-9]{1,9}", rest[0])
        short_for = _short_for(above)
        if (isinstance(node, list | tuple) and not short_for) or (is_index and above and above[-1] in _LISTS):
            return self.in_list(listed(node, At(self.places, above)), above, rest)
        if node is not None and not is_section(node):
            if short_for is None:
                raise self.error((*above, rest[0]), f"{above[-1]} is {shown(node)}, which has no keys.")
            node = {} if isinstance(node, bool) else {short_for: node}
        return self.in_mapping(mapping(node, At(self.places, above)), above, rest)

    def leaf(self, node: Any, key: Key) -> Any:
        value = self.override.value
        if self.override.action != "+" or node is None or not (isinstance(node, list) or key[-1] in _LISTS):
            self.places.overrides[key] = self.number
            return value
        old, added = listed(node, At(self.places, key)), value if isinstance(value, list) else [value]
        self.places.overrides |= {(*key, len(old) + i): self.number for i in range(len(added))}
        return [*old, *added]

    def in_mapping(self, node: dict[str, Any], above: Key, rest: tuple[str, ...]) -> dict[str, Any]:
        name, rest = _existing(node, rest)
        if self.override.action == "~" and name not in node:
            raise self.error((*above, name), f"there is no such key to remove.{suggest(name, node)}")
        if self.override.action == "~" and not rest:
            del node[name]
        else:
            node[name] = self.of(node.get(name), (*above, name), rest)
        return node

    def in_list(self, node: list[Any], above: Key, rest: tuple[str, ...]) -> list[Any]:
        removing = self.override.action == "~"
        index = int(rest[0]) if re.fullmatch(r"-?[0-9]{1,9}", rest[0]) else None
        if index is None or not -len(node) <= index < len(node) + (not removing):
            raise self.error((*above, rest[0]), f"this is a list of {len(node)}. Give a position, from 0.")
        index = index + len(node) if index < 0 else index
        if removing and len(rest) == 1:
            return node[:index] + node[index + 1 :]
        item = self.of(node[index] if index < len(node) else None, (*above, index), rest[1:])
        return [*node[:index], item, *node[index + 1 :]]

    def error(self, key: Key, message: str) -> SpecError:
        return SpecError(f"override: {'.'.join(map(str, key))}: {message}")


def _short_for(key: Key) -> str | None:
    """The key that a bare value stands for: `model: net.pt` is `model: {source: net.pt}`."""
    if len(key) == 2 and key[0] in ("models", "robustness"):
        return "source" if key[0] == "models" else "algorithm"
    return _SHORT_FOR.get(fold(key[-1])) if key else None


def _existing(node: dict[str, Any], rest: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """The key that an override means. A name may hold dots, or be written in another case."""
    for length in range(len(rest), 0, -1):
        if (name := ".".join(rest[:length])) in node:
            return name, rest[length:]
    spellings = (fold(rest[0]), _SYNONYMS.get(rest[0]))
    return next((name for name in node if fold(name) in spellings), rest[0]), rest[1:]
