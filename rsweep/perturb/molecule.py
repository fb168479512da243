"""Perturbations of how a molecule is written and prepared."""

import functools
from typing import Any

from numpy.random import Generator

from rsweep.errors import SpecError
from rsweep.perturb.conformers import embed
from rsweep.perturb.notation import Chem, Mol, identity, is_3d, is_mol_block, parse, rdBase, rdkit, write
from rsweep.perturb.positions import one_of

_standardize = rdkit("Chem.MolStandardize.rdMolStandardize")
_queries = rdkit("Chem.rdqueries")

_SPELLING_TRIES = 20
_MOST_TAUTOMERS = 200

# Typical pKa values in water. The first atom of a pattern loses or gains the proton.
_ACIDS = (
    ("[OX2H1]S(=O)=O", -2.0),  # sulfonic acid, sulfate
    ("[OX2H1]P=O", 2.0),  # phosphate, phosphonate; the second proton of one phosphorus goes at 6.8
    ("[OX2H1][CX3]=O", 4.2),  # carboxylic acid
    ("[nH1;$(n1nnnc1),$(n1nncn1)]", 4.9),  # tetrazole
    ("[NX3H1](C=O)S(=O)=O", 5.0),  # acyl sulfonamide
    ("[SX2H1]c", 6.6),  # thiophenol
    ("[NX3H1](C=O)C=O", 9.0),  # imide
    ("[OX2H1]c", 10.0),  # phenol
    ("[NX3;H1,H2]S(=O)=O", 10.1),  # sulfonamide
    ("[SX2H1][CX4]", 10.3),  # thiol
)
_SECOND_PHOSPHATE_PKA = 6.8
_BASES = (
    (
        "[NX2;+0;!$(N-[!#6]);!$(N-[a,$(C=O),$(C#N)]);$(N=C[NX3]);!$(N=CN[$(C=O),$(C#N),#7,#8,#16])]",
        12.0,
    ),  # amidine
    ("[NX3;+0;!$(N-[!$([CX4])])]", 9.8),  # aliphatic amine
    ("[nX2;+0;$(n1c[nX3]cc1)]", 6.9),  # imidazole
    ("[nX2;+0;$(n1ccccc1)]", 5.2),  # pyridine
    ("[NX3;+0;$(Nc);!$(N-[!#6,$([CX3]),$([CX2])]);!$(N(c)c);!$(Nc:n)]", 4.6),  # aniline
)
# A charge within three bonds makes the next proton harder to bind, as in piperazine (9.7, then 5.4).
_NEIGHBOUR_BONDS, _NEIGHBOUR_SHIFT = 3, 4.3


def randomised_smiles(sample: str, level: None, rng: Generator) -> str:
    """The same molecule with its atoms in a random order."""
    molecule = parse(sample, keep_hydrogens=True)
    same, unchanged = identity(parse(sample)), False
    for _ in range(_SPELLING_TRIES):
        shuffled = Chem.RenumberAtoms(molecule, rng.permutation(molecule.GetNumAtoms()).tolist())
        if is_mol_block(sample):
            shuffled.SetProp("_Name", molecule.GetProp("_Name"))
            spelling = Chem.MolToMolBlock(shuffled)
        else:
            spelling = Chem.MolToSmiles(shuffled, canonical=False)
        if spelling == sample.strip():
            unchanged = True
        elif identity(parse(spelling)) == same:
            return spelling
    if unchanged:
        return sample
    raise ValueError("RDKit reads no other spelling back as the same molecule")


def tautomer(sample: str, level: None, rng: Generator, *, best: int = 3) -> str:
    """One of the `best` other tautomers by RDKit's score, which favours aromatic rings and keto forms."""
    if not isinstance(best, int) or best < 1:
        raise SpecError(f"constructor.best: {best!r} is not a whole number of tautomers, from 1.")
    molecule, enumerator = parse(sample), _tautomers()
    with rdBase.BlockLogs():
        forms = [form for form in enumerator.Enumerate(molecule) if _flat(form) != _flat(molecule)]
    forms.sort(key=lambda form: (-enumerator.ScoreTautomer(form), Chem.MolToSmiles(form)))
    return write(one_of(forms[:best], rng), sample) if forms else sample


def protonation(sample: str, level: float | None, rng: Generator) -> str:
    """Charge each common acidic or basic group as it mostly is at this pH."""
    ph = 7.4 if level is None else level
    molecule = _neutral(parse(sample))
    acids, bases = _sites(molecule, _ACIDS), _sites(molecule, _BASES)
    phosphorus_done: set[int] = set()
    for site, pka in acids.items():
        phosphorus = {
            a.GetIdx() for a in molecule.GetAtomWithIdx(site).GetNeighbors() if a.GetSymbol() == "P"
        }
        if ph > (_SECOND_PHOSPHATE_PKA if phosphorus & phosphorus_done else pka):
            _add_protons(molecule, site, -1)
            phosphorus_done |= phosphorus
    bonds = Chem.GetDistanceMatrix(molecule)
    charged: list[int] = []
    for site, pka in bases.items():
        if ph < pka - _NEIGHBOUR_SHIFT * sum(bonds[site, other] <= _NEIGHBOUR_BONDS for other in charged):
            _add_protons(molecule, site, 1)
            charged.append(site)
    Chem.SanitizeMol(molecule)
    return write(molecule, sample)


def salt(sample: str, level: str | None, rng: Generator, *, counter_ion: str | None = None) -> str:
    """Strip all but the parent, or add a counter-ion: HCl to a base, sodium to an acid, else nothing."""
    molecule = parse(sample)
    if level == "strip":
        if len(Chem.GetMolFrags(molecule)) == 1:
            return sample
        return write(_neutral(_largest_fragment(molecule)), sample)
    if counter_ion is not None:
        try:
            ion = parse(str(counter_ion))
        except ValueError as error:
            raise SpecError(f"constructor.counter_ion: {error}.") from error
    elif charge := Chem.GetFormalCharge(molecule):
        ion = parse(".".join(["[Cl-]" if charge > 0 else "[Na+]"] * abs(charge)))
    elif _sites(molecule, _BASES):
        ion = parse("Cl")
    elif acids := _sites(molecule, _ACIDS):
        _add_protons(molecule, next(iter(acids)), -1)
        ion = parse("[Na+]")
    else:
        return sample
    return write(_beside(molecule, ion), sample)


def stereochemistry(sample: str, level: str | None, rng: Generator) -> str:
    """Remove all stereochemistry, take the mirror image, or flip one stereocentre or double bond."""
    molecule = parse(sample)
    if level == "mirror":
        _invert(molecule, _centres(molecule))
        if is_3d(molecule):
            molecule.GetConformer().SetPositions(molecule.GetConformer().GetPositions() * (-1, 1, 1))
    elif level == "flip":
        molecule = _flipped(molecule, rng)
    elif is_3d(molecule):
        raise SpecError(
            "3D coordinates fix the stereochemistry, so it cannot be removed. Use mirror or flip."
        )
    else:
        Chem.RemoveStereochemistry(molecule)
    return write(molecule, sample)


def standardisation(sample: str, level: None, rng: Generator) -> str:
    """The neutral parent, with normalised groups, as RDKit's canonical tautomer."""
    with rdBase.BlockLogs():
        parent = _neutral(_largest_fragment(_standardize.Cleanup(parse(sample))))
        return write(_tautomers().Canonicalize(parent), sample)


@functools.cache
def _tautomers() -> Any:
    enumerator = _standardize.TautomerEnumerator()
    enumerator.SetMaxTautomers(_MOST_TAUTOMERS)
    # By default it also erases the stereochemistry of every atom and bond that could take part.
    enumerator.SetRemoveSp3Stereo(False)
    enumerator.SetRemoveBondStereo(False)
    return enumerator


@functools.cache
def _pattern(smarts: str) -> Mol:
    return Chem.MolFromSmarts(smarts)


def _flat(molecule: Mol) -> str:
    return Chem.MolToSmiles(molecule, isomericSmiles=False)


def _neutral(molecule: Mol) -> Mol:
    with rdBase.BlockLogs():
        return _standardize.Uncharger().uncharge(molecule)


def _largest_fragment(molecule: Mol) -> Mol:
    with rdBase.BlockLogs():
        return _standardize.LargestFragmentChooser(preferOrganic=True).choose(molecule)


def _sites(molecule: Mol, groups: tuple[tuple[str, float], ...]) -> dict[int, float]:
    """The pKa of each ionisable atom, strongest group first, in an order that no spelling changes."""
    ranks = list(Chem.CanonicalRankAtoms(molecule))
    sites: dict[int, float] = {}
    for smarts, pka in groups:
        atoms = {match[0] for match in molecule.GetSubstructMatches(_pattern(smarts), uniquify=False)}
        for atom in sorted(atoms, key=ranks.__getitem__):
            sites.setdefault(atom, pka)
    return sites


def _add_protons(molecule: Mol, site: int, count: int) -> None:
    atom = molecule.GetAtomWithIdx(site)
    atom.SetNumExplicitHs(atom.GetTotalNumHs() + count)
    atom.SetNoImplicit(True)
    atom.SetFormalCharge(atom.GetFormalCharge() + count)
    atom.UpdatePropertyCache()


def _beside(molecule: Mol, ion: Mol) -> Mol:
    """Both as one molecule. Where there are coordinates, the ions stand in a row, clear of the rest."""
    for part in Chem.GetMolFrags(ion, asMols=True):
        if molecule.GetNumConformers():
            part = embed(part, 0) if is_3d(molecule) else _drawn(part)
            ours, theirs = molecule.GetConformer().GetPositions(), part.GetConformer().GetPositions()
            shift = ours[ours[:, 0].argmax()] - theirs[theirs[:, 0].argmin()] + (4, 0, 0)
            part.GetConformer().SetPositions(theirs + shift)
        molecule = Chem.CombineMols(molecule, part)
    Chem.SanitizeMol(molecule)
    return molecule


def _drawn(molecule: Mol) -> Mol:
    rdkit("Chem.rdDepictor").Compute2DCoords(molecule)
    return molecule


def _centres(molecule: Mol) -> list[int]:
    return [a.GetIdx() for a in molecule.GetAtoms() if a.GetChiralTag() != Chem.ChiralType.CHI_UNSPECIFIED]


def _invert(molecule: Mol, centres: list[int]) -> None:
    for centre in centres:
        molecule.GetAtomWithIdx(centre).InvertChirality()
    # Cis and trans across a ring are cached, and the cache is what would be written.
    Chem.AssignStereochemistry(molecule, cleanIt=True, force=True)


def _flipped(molecule: Mol, rng: Generator) -> Mol:
    # One end of a bridge cannot flip alone: no such molecule could exist.
    bridgeheads = {atom.GetIdx() for atom in molecule.GetAtomsMatchingQuery(_queries.IsBridgeheadQueryAtom())}
    centres = [centre for centre in _centres(molecule) if centre not in bridgeheads]
    stereo = Chem.BondStereo
    pairs = ((stereo.STEREOE, stereo.STEREOZ), (stereo.STEREOCIS, stereo.STEREOTRANS))
    opposite = dict(pairs) | {second: first for first, second in pairs}
    bonds = [bond.GetIdx() for bond in molecule.GetBonds() if bond.GetStereo() in opposite]
    if not centres and not bonds:
        return molecule
    choice = int(rng.integers(len(centres) + len(bonds)))
    if choice < len(centres):
        _invert(molecule, [centres[choice]])
    else:
        bond = molecule.GetBondWithIdx(bonds[choice - len(centres)])
        bond.SetStereo(opposite[bond.GetStereo()])
    # A mol block takes its stereochemistry from the coordinates, so they are made again.
    if is_3d(molecule):
        return embed(molecule, int(rng.integers(2**31)))
    return _drawn(molecule) if molecule.GetNumConformers() else molecule
