"""Perturbations of small molecules, which need RDKit."""

from functools import partial

from rsweep.catalog.entry import Algorithm, Levels, transform

_row = partial(transform, modality="molecule", extra="chem")


def _choices(meaning: str, *choices: str) -> Levels:
    return Levels(meaning, choices, None, choices=choices, optional=True)


ALGORITHMS: tuple[Algorithm, ...] = (
    _row(
        "molecule.randomised_smiles",
        None,
        "another spelling of the same molecule",
        "only the order of the atoms changes, and each result is checked to be the same molecule",
        ("notation",),
        preserves_label=True,
    ),
    _row(
        "molecule.tautomer",
        None,
        "another tautomer",
        "tautomers can differ in activity, and the one drawn may be rare in solution",
        ("preparation",),
    ),
    _row(
        "molecule.protonation",
        Levels("the pH; 7.4 if none is given", (7.4, 2.0, 12.0), None, low=0, high=14, optional=True),
        "the protonation state at a pH",
        "charge changes solubility, permeability and binding; the pKa values are typical ones for each group",
        ("preparation",),
        random=False,
    ),
    _row(
        "molecule.salt",
        _choices("add a counter-ion (the default), or strip all but the parent", "add", "strip"),
        "another salt form",
        "a salt form usually keeps the activity at a target, but changes solubility",
        ("preparation",),
        random=False,
    ),
    _row(
        "molecule.stereochemistry",
        _choices("remove it (the default), mirror it, or flip one centre", "remove", "mirror", "flip"),
        "other stereochemistry",
        "stereoisomers can differ greatly in activity",
        ("stereochemistry",),
    ),
    _row(
        "molecule.standardisation",
        None,
        "the standardised parent molecule",
        "it strips salts, neutralises charges and picks one tautomer, each of which can matter",
        ("preparation",),
        random=False,
    ),
    _row(
        "molecule.conformer_seed",
        Levels("the seed of the embedding", (1, 2, 3), None, low=0, whole=True, optional=True),
        "a newly generated conformer",
        "it keeps a property of the molecule, but not a label that belongs to one pose",
        ("conformation",),
        module="conformers",
    ),
    _row(
        "molecule.conformer_rmsd",
        Levels("heavy-atom RMSD in ångströms, as far as its rotatable bonds allow", (0.25, 0.5, 1.0), low=0),
        "a twisted conformer",
        "it keeps a property of the molecule, but not a label that belongs to one pose",
        ("conformation",),
        module="conformers",
    ),
)
