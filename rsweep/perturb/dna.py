"""Perturbations of DNA. Case is kept, and so is U in an RNA sequence."""

from numpy.random import Generator

from rsweep.perturb.positions import check_choice, one_of, pick, replace_letters

_CODES = "ACGTURYSWKMBDHVN"  # IUPAC
_COMPLEMENTS = "TGCAAYRSWMKVHDBN"


def reverse_complement(sample: str, level: None, rng: Generator) -> str:
    if unknown := set(sample.upper()) - set(_CODES + "-."):
        raise ValueError(f"{', '.join(map(repr, sorted(unknown)))} is not an IUPAC nucleotide code")
    complements = _COMPLEMENTS.replace("T", _bases(sample)[-1])
    return sample.translate(str.maketrans(_CODES + _CODES.lower(), complements + complements.lower()))[::-1]


def substitution(sample: str, level: float, rng: Generator) -> str:
    """Replace a share of the unambiguous bases, each by one of the other three."""
    others = {
        base: bases.replace(base, "") for bases in (_bases(sample), _bases(sample).lower()) for base in bases
    }
    return replace_letters(sample, level, rng, lambda base: others.get(base, ""))


def indel(sample: str, level: float, rng: Generator, *, keep_length: bool = True) -> str:
    """Delete a share of the bases, or insert one before them, with equal odds.

    Most models take a window of one length, so by default the end is cut, or filled with N, to keep it.
    """
    bases = _like(sample, _bases(sample))
    pieces = list(sample)
    for position in pick(range(len(sample)), level, rng):
        pieces[position] = "" if rng.random() < 0.5 else one_of(bases, rng) + pieces[position]
    changed = "".join(pieces)
    return changed[: len(sample)].ljust(len(sample), _like(sample, "N")) if keep_length else changed


def window_shift(sample: str, level: float, rng: Generator, *, fill: str = "N") -> str:
    """Move the window along the sequence. The bases that come into view are unknown: N, or random."""
    check_choice("fill", fill, ("N", "random"))
    count = min(abs(int(level)), len(sample))
    letters = _like(sample, "N" if fill == "N" else _bases(sample))
    flank = "".join(one_of(letters, rng) for _ in range(count))
    return sample[count:] + flank if level > 0 else flank + sample[: len(sample) - count]


def n_masking(sample: str, level: float, rng: Generator) -> str:
    def mask(base: str) -> str:
        return _like(base, "N") if base.isalpha() and base not in "Nn" else ""

    return replace_letters(sample, level, rng, mask)


def _bases(sample: str) -> str:
    upper = sample.upper()
    return "ACGU" if "U" in upper and "T" not in upper else "ACGT"


def _like(sample: str, letters: str) -> str:
    return letters.lower() if sample.islower() else letters
