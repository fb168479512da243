"""Telling what a column holds, where that is certain."""

import polars as pl

from rsweep.catalog import Modality
from rsweep.data import molecules
from rsweep.data.folders import FILE_KINDS, extensions
from rsweep.data.headers import TEXTS
from rsweep.data.names import plain
from rsweep.data.tables import Table

_MOST = 0.9


def modality_of(table: Table, column: str) -> Modality | None:
    if column in table.blobs:
        return file_modality(table.frame[column]) or "image"
    if table.frame[column].dtype != pl.String:
        return None
    cells, words = _spread(table.frame[column]), plain(column).split()
    if cells.is_empty():
        return None
    if kind := file_modality(cells):
        return None if kind == "text" else kind
    if "smiles" in words:
        return "molecule"
    if " ".join(words) in TEXTS or _share(cells.str.contains(r"\w \S+ \S")) > 0.5:
        return None if _share(cells.str.contains("\n")) > 0.5 and " ".join(words) not in TEXTS else "text"
    named = bool({"sequence", "seq", "dna", "protein", "peptide"} & set(words))
    if kind := sequence_modality(cells, named):
        return kind
    if molecules.has_rdkit() and _share(cells.str.contains(r"^\S*[Cc]\S*[(=\d]\S*$")) > 0.5:
        return (
            "molecule"
            if sum(molecules.parse(cell) is not None for cell in cells) > _MOST * len(cells)
            else None
        )
    return None


def sequence_modality(cells: pl.Series, named: bool) -> Modality | None:
    """DNA or protein. Unless the cells are `named` as sequences, short or repeated words do not count."""
    cells = _spread(cells)
    letters = cells.str.len_chars()
    if cells.is_empty() or _share(cells.str.contains(r"^[A-Za-z*.-]+$")) < _MOST:
        return None
    if not named and (_share(letters >= 12) < 0.5 or cells.n_unique() < len(cells) / 2):
        return None
    bases = cells.str.count_matches("[ACGTUNacgtun-]").sum() / letters.sum()  # type: ignore[operator]
    if bases > _MOST:
        return "dna" if named or _share(cells.str.contains("[AaTtGg]")) > _MOST else None
    upper = _share(cells == cells.str.to_uppercase()) > _MOST
    return "protein" if bases < 0.7 and (named or upper) else None


def file_modality(cells: pl.Series) -> Modality | None:
    """The kind of the files that the cells name, if they do."""
    endings = pl.select(extensions(pl.lit(_spread(cells)))).to_series()
    return next(
        (kind for kind, known in FILE_KINDS.items() if _share(endings.is_in(list(known))) > 0.5), None
    )


def _spread(cells: pl.Series) -> pl.Series:
    cells = cells.drop_nulls()
    return cells.gather_every(max(1, len(cells) // 100)).str.strip_chars()


def _share(flags: pl.Series) -> float:
    return float(flags.sum()) / max(len(flags), 1)
