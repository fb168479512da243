"""Perturbations of DNA, and of proteins as sequences, alignments and structures."""

from functools import partial

from rsweep.catalog.entry import Algorithm, Levels, transform

_dna = partial(transform, modality="dna")
_protein = partial(transform, modality="protein")

ALGORITHMS: tuple[Algorithm, ...] = (
    _dna(
        "dna.reverse_complement",
        None,
        "the other strand",
        "a label that belongs to one strand, such as a splice site, does not hold for the other",
        ("strand",),
        random=False,
    ),
    _dna(
        "dna.substitution",
        Levels.share("share of bases replaced by another", 0.01, 0.02, 0.05, 0.1),
        "base substitutions",
        "one substitution can make or destroy a functional site",
        ("mutation", "sequencing errors"),
    ),
    _dna(
        "dna.indel",
        Levels.share("insertions and deletions of one base, per base", 0.005, 0.01, 0.02, 0.05),
        "insertions and deletions",
        "an indel can destroy a site, move it or shift the reading frame",
        ("mutation", "sequencing errors"),
    ),
    _dna(
        "dna.window_shift",
        Levels(
            "bases that the window moves downstream; negative is upstream", (1.0, 2.0, 4.0, 8.0), whole=True
        ),
        "a shifted window",
        "a label that belongs to a position in the window moves with it",
        ("position",),
    ),
    _dna(
        "dna.n_masking",
        Levels.share("share of bases replaced by N", 0.02, 0.05, 0.1, 0.2),
        "unknown bases",
        "the bases that decide the label may be the ones masked",
        ("missing data", "sequencing errors"),
    ),
    _protein(
        "protein.mutation",
        Levels.share("share of residues replaced by any other", 0.02, 0.05, 0.1, 0.2),
        "random mutations",
        "one mutation can change a protein's function",
        ("mutation",),
    ),
    _protein(
        "protein.conservative_mutation",
        Levels.share("share of residues replaced by a similar one (BLOSUM62)", 0.02, 0.05, 0.1, 0.2),
        "conservative mutations",
        "a similar residue often keeps the function, but not at an active site",
        ("mutation",),
    ),
    _protein(
        "protein.truncation",
        Levels.share("share of residues cut from the C terminus", 0.1, 0.25, 0.5),
        "a sequence that is cut short",
        "a fragment may lack the function of the whole",
        ("missing data", "length"),
        random=False,
    ),
    _protein(
        "protein.masking",
        Levels.share("share of residues replaced by X", 0.05, 0.1, 0.2, 0.4),
        "unknown residues",
        "the residues that decide the label may be the ones masked",
        ("missing data",),
    ),
    transform(
        "protein.homolog_removal",
        Levels.share("share of the alignment's homologs removed", 0.5, 0.9, 0.99, 1.0),
        "a shallower alignment",
        "the query, which the label describes, stays as it is",
        ("homologs", "missing data"),
        preserves_label=True,
        modality="alignment",
    ),
    transform(
        "protein.coordinate_noise",
        Levels("root mean square displacement of the atoms, in ångströms", (0.25, 0.5, 1.0, 2.0), low=0),
        "a structure of lower quality",
        "it keeps a property of the protein, but not a label that is measured on the coordinates",
        ("structure quality", "noise"),
        modality="structure",
    ),
)
