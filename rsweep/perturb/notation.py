"""Reading a molecule from SMILES or a mol block, and writing it back the way it came."""

from typing import Any

from rsweep.errors import import_extra

Mol = Any


def rdkit(module: str) -> Any:
    return import_extra(f"rdkit.{module}", "chem", "Perturbing a molecule")


Chem = rdkit("Chem")
rdBase = rdkit("rdBase")


def is_mol_block(sample: str) -> bool:
    return "M  END" in sample


def parse(sample: str, *, keep_hydrogens: bool = False) -> Mol:
    with rdBase.BlockLogs():
        if is_mol_block(sample):
            molecule = Chem.MolFromMolBlock(sample, removeHs=not keep_hydrogens)
        else:
            molecule = Chem.MolFromSmiles(sample)
    if molecule is None or not molecule.GetNumAtoms():
        raise ValueError("not a valid mol block" if is_mol_block(sample) else f"not valid SMILES: {sample!r}")
    return molecule


def has_hydrogen_atoms(sample: str) -> bool:
    return parse(sample, keep_hydrogens=True).GetNumAtoms() > parse(sample).GetNumAtoms()


def is_3d(molecule: Mol) -> bool:
    return bool(molecule.GetNumConformers()) and molecule.GetConformer().Is3D()


def identity(molecule: Mol) -> str:
    """Canonical SMILES, read back once so that it does not depend on how the molecule was edited."""
    return Chem.MolToSmiles(parse(Chem.MolToSmiles(molecule)))


def write(molecule: Mol, sample: str) -> str:
    """The edited molecule in the sample's notation, or the sample itself if it is still the same molecule.

    Atoms keep their order. Canonical SMILES would add a new spelling to the change under test.
    """
    if identity(molecule) == identity(parse(sample)):
        return sample
    if not is_mol_block(sample):
        return Chem.MolToSmiles(molecule, canonical=False)
    return Chem.MolToMolBlock(
        Chem.AddHs(molecule, addCoords=True) if has_hydrogen_atoms(sample) else molecule
    )
