"""Perturbations of DNA, and of proteins as sequences, alignments and structures."""

from rsweep.catalog.entry import Algorithm, Kind, Levels, Modality


def _row(
    name: str,
    modality: Modality,
    levels: Levels | None,
    summary: str,
    label_note: str,
    concerns: tuple[str, ...],
    *,
    preserves_label: bool = False,
    random: bool = True,
) -> Algorithm:
    return Algorithm(
        name,
        Kind.TRANSFORM,
        (modality,),
        f"rsweep.perturb.{name.replace('.', ':')}",
        levels,
        summary,
        label_note,
        preserves_label=preserves_label,
        concerns=concerns,
        random=random,
        per_sample=True,
    )


ALGORITHMS: tuple[Algorithm, ...] = (
    _row(
        "dna.reverse_complement",
        "dna",
        None,
        "the other strand",
        "a label that belongs to one strand, such as a splice site, does not hold for the other",
        ("strand",),
        random=False,
    ),
    _row(
        "dna.substitution",
        "dna",
        Levels.share("share of bases replaced by another", 0.01, 0.02, 0.05, 0.1),
        "base substitutions",
        "one substitution can make or destroy a functional site",
        ("mutation", "sequencing errors"),
    ),
    _row(
        "dna.indel",
        "dna",
        Levels.share("insertions and deletions of one base, per base", 0.005, 0.01, 0.02, 0.05),
        "insertions and deletions",
        "an indel can destroy a site, move it or shift the reading frame",
        ("mutation", "sequencing errors"),
    ),
    _row(
        "dna.window_shift",
        "dna",
        Levels(
            "bases that the window moves downstream; negative is upstream", (1.0, 2.0, 4.0, 8.0), whole=True
        ),
        "a shifted window",
        "a label that belongs to a position in the window moves with it",
        ("position",),
    ),
    _row(
        "dna.n_masking",
        "dna",
        Levels.share("share of bases replaced by N", 0.02, 0.05, 0.1, 0.2),
        "unknown bases",
        "the bases that decide the label may be the ones masked",
        ("missing data", "sequencing errors"),
    ),
    _row(
        "protein.mutation",
        "protein",
        Levels.share("share of residues replaced by any other", 0.02, 0.05, 0.1, 0.2),
        "random mutations",
        "one mutation can change a protein's function",
        ("mutation",),
    ),
    _row(
        "protein.conservative_mutation",
        "protein",
        Levels.share("share of residues replaced by a similar one (BLOSUM62)", 0.02, 0.05, 0.1, 0.2),
        "conservative mutations",
        "a similar residue often keeps the function, but not at an active site",
        ("mutation",),
    ),
    _row(
        "protein.truncation",
        "protein",
        Levels.share("share of residues cut from the C terminus", 0.1, 0.25, 0.5),
        "a sequence that is cut short",
        "a fragment may lack the function of the whole",
        ("missing data", "length"),
        random=False,
    ),
    _row(
        "protein.masking",
        "protein",
        Levels.share("share of residues replaced by X", 0.05, 0.1, 0.2, 0.4),
        "unknown residues",
        "the residues that decide the label may be the ones masked",
        ("missing data",),
    ),
    _row(
        "protein.homolog_removal",
        "alignment",
        Levels.share("share of the alignment's homologs removed", 0.5, 0.9, 0.99, 1.0),
        "a shallower alignment",
        "the query, which the label describes, stays as it is",
        ("homologs", "missing data"),
        preserves_label=True,
    ),
    _row(
        "protein.coordinate_noise",
        "structure",
        Levels("root mean square displacement of the atoms, in ångströms", (0.25, 0.5, 1.0, 2.0), low=0),
        "a structure of lower quality",
        "it keeps a property of the protein, but not a label that is measured on the coordinates",
        ("structure quality", "noise"),
    ),
)
