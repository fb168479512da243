"""Column names: what they are usually called, and which row of a sheet holds them."""

import re
from collections.abc import Collection, Sequence

from rsweep.data.names import plain

IDS = (
    *("sample id", "file", "filename", "file name", "path", "filepath", "file path", "image", "image id"),
    *("image path", "image name", "image file", "img", "id", "name"),
)
LABELS = ("label", "labels", "class", "target")
RARER_LABELS = ("y", "category", "class id", "class name", "class index", "ground truth", "wnid", "synset")
TEXTS = ("text", "sentence", "review", "prompt", "question", "document", "comment", "tweet")
_USUAL = frozenset({*IDS, *LABELS, *RARER_LABELS, *TEXTS, "smiles", "sequence", "seq"}) - {"y"}
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_FILE = re.compile(r".\.(jpe?g|png|bmp|gif|tiff?|webp|pdb|a3m)$", re.IGNORECASE)

Rows = Sequence[Sequence[str]]


def is_column_name(cell: str, wanted: Collection[str]) -> bool:
    return plain(cell) in _USUAL or plain(cell) in map(plain, wanted)


def find_header(rows: Rows, wanted: Collection[str]) -> tuple[int, bool]:
    """The first row of the table below any titles, and whether it names the columns."""
    asked = {plain(name) for name in wanted}
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return 0, False
    usual = max(filter(None, set(filled)), key=lambda count: (filled.count(count), count))
    # A header may leave its first cell empty, as pandas and R do above the row names.
    full = [
        place
        for place, row in enumerate(rows[:50])
        if filled[place] >= usual or (filled[place] == usual - 1 > 0 and (not row[0] or filled[place] > 2))
    ]
    for place, row in enumerate(rows[:50]):
        if asked and asked <= set(map(plain, row)) and (place in full or filled[place] > 1):
            return place, True
    named = {place: sum(is_column_name(cell, wanted) for cell in rows[place]) for place in full[:10]}
    first = full[0] if full else filled.index(usual)
    for place, count in named.items():
        if count >= 2 or (count and (place == first or usual == 1 or rows[first][0].endswith(":"))):
            return place, True
    return first, not _looks_like_data(rows[first], rows[first + 1 :])


def unique_names(cells: Sequence[str]) -> list[str]:
    names: list[str] = []
    for place, cell in enumerate(cells, 1):
        name = " ".join(cell.split()) or f"column_{place}"
        while name in names:
            name = f"{name} (column {place})"
        names.append(name)
    return names


def _looks_like_data(row: Sequence[str], below: Rows) -> bool:
    if not row[0] or list(row) == [str(place) for place in range(max(len(row), 2))]:  # as pandas numbers them
        return False
    if any(_FILE.search(cell) or re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in row):
        return True
    if any(re.fullmatch(r"[A-Z]{15,}", cell) for cell in row) or (len(row) == 1 and row[0].count(" ") > 2):
        return True  # a sequence or a sentence
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in row if cell]
    repeats = any(
        cell and cell == other and not _NUMBER.fullmatch(cell) and list(later) != list(row)
        for later in below
        for cell, other in zip(row, later, strict=False)
    )
    return repeats or all(numbers) or (any(numbers) and len(numbers) <= 3)
