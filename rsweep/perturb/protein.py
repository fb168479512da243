"""Perturbations of proteins: sequences, A3M alignments and PDB structures."""

import math
import re
from collections.abc import Mapping

from numpy.random import Generator

from rsweep.errors import SpecError
from rsweep.perturb.positions import kept_span, pick, replace_letters

RESIDUES = "ARNDCQEGHILKMFPSTWYV"

# Henikoff and Henikoff (1992), in half bits. Columns are in the order of the rows.
_BLOSUM62_ROWS = """
A  4 -1 -2 -2  0 -1 -1  0 -2 -1 -1 -1 -1 -2 -1  1  0 -3 -2  0
R -1  5  0 -2 -3  1  0 -2  0 -3 -2  2 -1 -3 -2 -1 -1 -3 -2 -3
N -2  0  6  1 -3  0  0  0  1 -3 -3  0 -2 -3 -2  1  0 -4 -2 -3
D -2 -2  1  6 -3  0  2 -1 -1 -3 -4 -1 -3 -3 -1  0 -1 -4 -3 -3
C  0 -3 -3 -3  9 -3 -4 -3 -3 -1 -1 -3 -1 -2 -3 -1 -1 -2 -2 -1
Q -1  1  0  0 -3  5  2 -2  0 -3 -2  1  0 -3 -1  0 -1 -2 -1 -2
E -1  0  0  2 -4  2  5 -2  0 -3 -3  1 -2 -3 -1  0 -1 -3 -2 -2
G  0 -2  0 -1 -3 -2 -2  6 -2 -4 -4 -2 -3 -3 -2  0 -2 -2 -3 -3
H -2  0  1 -1 -3  0  0 -2  8 -3 -3 -1 -2 -1 -2 -1 -2 -2  2 -3
I -1 -3 -3 -3 -1 -3 -3 -4 -3  4  2 -3  1  0 -3 -2 -1 -3 -1  3
L -1 -2 -3 -4 -1 -2 -3 -4 -3  2  4 -2  2  0 -3 -2 -1 -2 -1  1
K -1  2  0 -1 -3  1  1 -2 -1 -3 -2  5 -1 -3 -1  0 -1 -3 -2 -2
M -1 -1 -2 -3 -1  0 -2 -3 -2  1  2 -1  5  0 -2 -1 -1 -1 -1  1
F -2 -3 -3 -3 -2 -3 -3 -3 -1  0  0 -3  0  6 -4 -2 -2  1  3 -1
P -1 -2 -2 -1 -3 -1 -1 -2 -2 -3 -3 -1 -2 -4  7 -1 -1 -4 -3 -2
S  1 -1  1  0 -1  0  0  0 -1 -2 -2  0 -1 -2 -1  4  1 -3 -2 -2
T  0 -1  0 -1 -1 -1 -1 -2 -2 -1 -1 -1 -1 -2 -1  1  5 -2 -2  0
W -3 -3 -4 -4 -2 -2 -3 -2 -2 -3 -2 -3 -1  1 -4 -3 -2 11  2 -3
Y -2 -2 -2 -3 -2 -1 -2 -3  2 -1 -1 -2 -1  3 -3 -2 -2  2  7 -1
V  0 -3 -3 -3 -1 -2 -2 -3 -3  3  1 -2  1 -1 -2 -2  0 -3 -1  4
"""
BLOSUM62 = {
    row[0]: dict(zip(RESIDUES, map(int, row[1:].split()), strict=True))
    for row in _BLOSUM62_ROWS.strip().splitlines()
}


def _similar(residue: str) -> str:
    """The residues that score above zero; for C, G and P, which have none, those that score best."""
    scores = {other: score for other, score in BLOSUM62[residue].items() if other != residue}
    least = min(1, max(scores.values()))
    return "".join(other for other, score in scores.items() if score >= least)


def _in_both_cases(replacements: Mapping[str, str]) -> dict[str, str]:
    return {**replacements, **{residue.lower(): others.lower() for residue, others in replacements.items()}}


_ANY_OTHER = _in_both_cases({residue: RESIDUES.replace(residue, "") for residue in RESIDUES})
_SIMILAR = _in_both_cases({residue: _similar(residue) for residue in RESIDUES})


def mutation(sample: str, level: float, rng: Generator) -> str:
    return replace_letters(sample, level, rng, lambda residue: _ANY_OTHER.get(residue, ""))


def conservative_mutation(sample: str, level: float, rng: Generator) -> str:
    return replace_letters(sample, level, rng, lambda residue: _SIMILAR.get(residue, ""))


def truncation(sample: str, level: float, rng: Generator, *, side: str = "end") -> str:
    return sample[kept_span(len(sample), level, side)]


def masking(sample: str, level: float, rng: Generator, *, mask: str = "X") -> str:
    """Replace a share of the residues by `mask`, which may be a language model's token such as <mask>."""
    if not isinstance(mask, str):
        raise SpecError(f'constructor.mask: {mask!r} is not text. Put it in quotes, as in "[MASK]".')
    residues = list(sample)
    known = [at for at, residue in enumerate(sample) if residue.isalpha() and residue.upper() != mask]
    for position in pick(known, level, rng):
        residues[position] = mask
    return "".join(residues)


def homolog_removal(sample: str, level: float, rng: Generator, *, closest_first: bool = False) -> str:
    """Remove a share of an A3M alignment's sequences: at random, or those most like the query. It stays."""
    head, *records = re.split(r"(?m)^(?=>)", sample)
    # HH-suite keeps secondary structure and the consensus as records, which are not homologs.
    sequences = [
        at for at, record in enumerate(records) if not re.match(r">(s[sa]_|\S*_consensus\s)", record)
    ]
    if not sequences:
        raise ValueError("the alignment has no sequence; A3M text starts each with a > line")
    query, *homologs = sequences
    removed = set(pick(homologs, level, rng))
    if closest_first:
        columns = _match_columns(records[query])
        homologs.sort(key=lambda at: -_identical(columns, _match_columns(records[at])))
        removed = set(homologs[: len(removed)])
    return head + "".join(record for at, record in enumerate(records) if at not in removed)


def coordinate_noise(sample: str, level: float, rng: Generator) -> str:
    """Move each atom of PDB text by Gaussian noise. Every other column and line stays."""
    lines = sample.splitlines(keepends=True)
    atoms = [at for at, line in enumerate(lines) if line.startswith(("ATOM", "HETATM"))]
    if not atoms:
        raise ValueError("the structure has no ATOM or HETATM line in PDB format")
    if level == 0:
        return sample
    for at, shift in zip(atoms, rng.normal(0, level / math.sqrt(3), (len(atoms), 3)), strict=True):
        line = lines[at]
        moved = "".join(
            f"{float(line[x : x + 8]) + d:8.3f}" for x, d in zip((30, 38, 46), shift, strict=True)
        )
        if len(moved) != 24:
            raise ValueError(f"a coordinate on line {at + 1} no longer fits the PDB format's columns")
        lines[at] = line[:30] + moved + line[54:]
    return "".join(lines)


def _match_columns(record: str) -> str:
    """A record's sequence without its insertions, which A3M writes in lower case."""
    return re.sub(r"[^A-Z-]", "", record.partition("\n")[2])


def _identical(query: str, homolog: str) -> int:
    return sum(ours == theirs != "-" for ours, theirs in zip(query, homolog, strict=False))
