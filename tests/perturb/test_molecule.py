import numpy as np
import pytest
from numpy.random import default_rng
from rdkit import Chem
from rdkit.Chem import rdMolAlign

from rsweep.errors import SpecError
from rsweep.perturb import conformers, molecule

ALANINE = "C[C@H](N)C(=O)O"
DRUG = "CC(C)NC[C@H](O)COc1ccc(/C=C/C(N)=O)cc1"
EDITS = [
    (molecule.tautomer, None),
    (molecule.protonation, 7.4),
    (molecule.salt, "add"),
    (molecule.salt, "strip"),
    (molecule.stereochemistry, "mirror"),
    (molecule.stereochemistry, "flip"),
    (molecule.standardisation, None),
]


def canonical(text):
    return Chem.MolToSmiles(Chem.MolFromMolBlock(text) if "M  END" in text else Chem.MolFromSmiles(text))


def positions(block):
    return Chem.MolFromMolBlock(block).GetConformer().GetPositions()


@pytest.fixture(scope="module")
def pose():
    """A mol block with hydrogens, far from the origin as in a binding site."""
    placed = conformers.embed(Chem.AddHs(Chem.MolFromSmiles(DRUG)), 1)
    placed.GetConformer().SetPositions(placed.GetConformer().GetPositions() + 50)
    return Chem.MolToMolBlock(placed)


@pytest.mark.parametrize("smiles", [DRUG, "C[C@H]1CC[C@@H](C)CC1", "[Na+].[13CH3]C(=O)[O-]", "[2H]OC"])
def test_randomised_smiles_spell_the_same_molecule_in_other_ways(smiles):
    spellings = {molecule.randomised_smiles(smiles, None, default_rng(seed)) for seed in range(12)}
    assert len(spellings) > 1 and smiles not in spellings
    assert {canonical(spelling) for spelling in spellings} == {canonical(smiles)}
    assert molecule.randomised_smiles(smiles, None, default_rng(0)) in spellings


@pytest.mark.parametrize(
    ("perturb", "level"), [*EDITS, (molecule.stereochemistry, "remove"), (conformers.conformer_rmsd, 1)]
)
def test_a_molecule_that_nothing_changes_comes_back_letter_for_letter(perturb, level):
    assert perturb("C1=CC=CC=C1Cl", level, default_rng(0)) == "C1=CC=CC=C1Cl"


@pytest.mark.parametrize(
    ("perturb", "level"), [*EDITS, (molecule.randomised_smiles, None), (conformers.conformer_seed, 1)]
)
@pytest.mark.parametrize("broken", ["C1CC", "", "CN(C)(C)(C)C"])
def test_invalid_smiles_fail_quietly(perturb, level, broken, capfd):
    with pytest.raises(ValueError, match="not valid SMILES"):
        perturb(broken, level, default_rng(0))
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("perturb", "level", "before", "after"),
    [
        (molecule.protonation, 1, "NCC(=O)O", "[NH3+]CC(=O)O"),
        (molecule.protonation, None, "NCC(=O)O", "[NH3+]CC(=O)[O-]"),
        (molecule.protonation, 12, "[NH3+]CC(=O)O", "NCC(=O)[O-]"),
        (molecule.protonation, 7.4, "C1CNCCN1", "C1C[NH2+]CCN1"),
        (molecule.protonation, 7.4, "CNC(N)=N", "CNC(N)=[NH2+]"),
        (molecule.protonation, 4, "COP(=O)(O)O", "COP(=O)(O)[O-]"),
        (molecule.protonation, 7.4, "CC(=O)Nc1ccc(O)cn1", "CC(=O)Nc1ccc(O)cn1"),
        (molecule.salt, "add", "CCN", "CCN.Cl"),
        (molecule.salt, "add", "CC(=O)O", "CC(=O)[O-].[Na+]"),
        (molecule.salt, "add", "C[N+](C)(C)C", "C[N+](C)(C)C.[Cl-]"),
        (molecule.salt, "strip", "[Na+].CC(=O)[O-]", "CC(=O)O"),
        (molecule.stereochemistry, "remove", DRUG, "CC(C)NCC(O)COc1ccc(C=CC(N)=O)cc1"),
        (molecule.stereochemistry, "mirror", DRUG, DRUG.replace("@", "@@")),
        (molecule.stereochemistry, "mirror", "C[C@H](O)[C@H](O)C", "C[C@@H](O)[C@@H](O)C"),
        (molecule.stereochemistry, "flip", "C/C=C/C", "C/C=C\\C"),
        (molecule.stereochemistry, "flip", "C[C@H]1CC[C@@H](C)CC1", "C[C@H]1CC[C@H](C)CC1"),
        (molecule.stereochemistry, "flip", "C1C[C@H]2C[C@@H]1CC2=O", "C1C[C@H]2C[C@@H]1CC2=O"),
        (molecule.tautomer, None, "CC(C)=O", "CC(O)=C"),
        (molecule.standardisation, None, "Oc1ccccn1.Cl", "O=c1cccc[nH]1"),
        (molecule.standardisation, None, "C[C@H]([NH3+])C(=O)[O-]", ALANINE),
    ],
)
def test_textbook_cases(perturb, level, before, after):
    assert canonical(perturb(before, level, default_rng(0))) == canonical(after)


def test_an_edit_does_not_also_respell_the_molecule():
    assert molecule.stereochemistry("OC(=O)[C@H](C)N", "remove", None) == "OC(=O)C(C)N"


def test_a_counter_ion_can_be_named():
    assert molecule.salt("CCN", None, None, counter_ion="CS(=O)(=O)O") == "CCN.CS(=O)(=O)O"
    with pytest.raises(SpecError, match="counter_ion"):
        molecule.salt("CCN", None, None, counter_ion="mesylate")


@pytest.mark.parametrize(("perturb", "level"), [*EDITS[1:5], (molecule.randomised_smiles, None)])
def test_a_mol_block_stays_one_and_gets_the_same_edit_as_smiles(pose, perturb, level):
    edited = perturb(pose, level, default_rng(0))
    assert canonical(edited) == canonical(perturb(DRUG, level, default_rng(0)))
    assert Chem.MolFromMolBlock(edited, removeHs=False).GetNumAtoms() > 40
    assert np.abs(positions(edited)).min() > 30


def test_stereochemistry_in_3d_can_be_flipped_but_not_removed(pose):
    flipped = {canonical(molecule.stereochemistry(pose, "flip", default_rng(seed))) for seed in range(4)}
    assert flipped == {canonical(DRUG.replace("@", "@@")), canonical(DRUG.replace("=C/", "=C\\"))}
    with pytest.raises(SpecError, match="mirror"):
        molecule.stereochemistry(pose, "remove", default_rng(0))


def test_a_conformer_follows_its_seed_and_stays_in_the_site(pose):
    first, again, second = (conformers.conformer_seed(pose, seed, None) for seed in (0, 0.0, 2))
    assert first == again != second
    assert canonical(first) == canonical(DRUG)
    assert positions(first).mean(axis=0) == pytest.approx(positions(pose).mean(axis=0), abs=1e-3)


@pytest.mark.parametrize("level", [0.25, 1.0, 2.0])
def test_a_twisted_conformer_has_the_stated_rmsd_and_its_own_bonds(pose, level):
    twisted = conformers.conformer_rmsd(pose, level, default_rng(0))
    before, after = Chem.MolFromMolBlock(pose), Chem.MolFromMolBlock(twisted)
    same_atoms = [(atom, atom) for atom in range(before.GetNumAtoms())]
    assert rdMolAlign.GetAlignmentTransform(after, before, atomMap=same_atoms)[0] == pytest.approx(
        level, abs=0.01
    )
    bonds, gaps = Chem.GetDistanceMatrix(before), Chem.Get3DDistanceMatrix(after)
    assert gaps[bonds <= 2] == pytest.approx(Chem.Get3DDistanceMatrix(before)[bonds <= 2], abs=1e-3)
    assert gaps[bonds >= 4].min() > 2.49
    assert canonical(twisted) == canonical(DRUG)
