"""Class names: finding one however it is spelled, and those of ImageNet."""

import functools
import importlib.util
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rsweep.data.types import Classes
from rsweep.errors import DataError


def plain(word: str) -> str:
    """A name without what people vary: letter case, and spaces against underscores or inner hyphens."""
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", " ", unicodedata.normalize("NFKC", word).casefold()).strip()


class NameIndex:
    """Finds a class by name, alias or synonym, the strictest reading first. A shared name finds nothing."""

    def __init__(self, classes: Classes) -> None:
        names = [(name, place) for place, name in enumerate(classes.names or ())]
        synonyms = [(part, place) for name, place in names for part in name.split(",")]
        self._exact = _grouped([*names, *classes.aliases.items()])
        self._loose = [
            _grouped((plain(word), place) for word, place in pairs)
            for pairs in (names, [*classes.aliases.items(), *synonyms])
        ]

    def find(self, word: str) -> int | None:
        wordnet = re.match(r"n\d{8}(?!\d)", word.lower())  # folders are also called "n01440764-tench"
        keys = [plain(word), *([wordnet[0]] if wordnet else [])]
        found = [self._exact.get(word), *(table.get(key) for key in keys for table in self._loose)]
        places = next(filter(None, found), set())
        return next(iter(places)) if len(places) == 1 else None


@functools.cache
def imagenet_classes() -> Classes:
    """The 1,000 ImageNet classes, with WordNet ids and unambiguous synonyms as aliases."""
    # Importing timm takes seconds and brings torch, so its tables are read as files.
    package = importlib.util.find_spec("timm")
    if package is None or package.origin is None:
        raise DataError("ImageNet's class names come with timm. Install it with: pip install timm")
    folder = Path(package.origin).parent / "data" / "_info"
    synsets = (folder / "imagenet_synsets.txt").read_text("utf-8").split()
    lines = (folder / "imagenet_synset_to_lemma.txt").read_text("utf-8").splitlines()
    lemmas = dict(line.split("\t", 1) for line in lines if line)
    words = [[word.strip() for word in lemmas[synset].split(",")] for synset in synsets]
    meanings = _grouped(
        (word, place)
        for place, synset in enumerate(synsets)
        for word in (synset, lemmas[synset], *words[place])
    )
    aliases = {word: min(places) for word, places in meanings.items() if len(places) == 1}
    return Classes(len(synsets), tuple(synonyms[0] for synonyms in words), aliases)


def is_imagenet(classes: Classes) -> bool:
    """Whether a model's own names are ImageNet's in the usual order. Lists differ in a few spellings."""
    imagenet = NameIndex(imagenet_classes())
    return sum(imagenet.find(name) == place for place, name in enumerate(classes.names or ())) >= 900


def _grouped(pairs: Iterable[tuple[str, int]]) -> dict[str, set[int]]:
    groups = defaultdict(set)
    for word, place in pairs:
        groups[word].add(place)
    return dict(groups)
