"""Perturbations of a molecule's 3D shape. They return mol blocks, in the frame of the sample's own pose."""

import numpy as np
from numpy.random import Generator

from rsweep.perturb.notation import Chem, Mol, is_3d, parse, rdBase, rdkit

_embedding = rdkit("Chem.rdDistGeom")

_EMBEDDING_TRIES = 50  # a count and not a time limit, so that the result is the same on any machine
_DIRECTIONS = 30
_STEPS = 24
_CLASH = 2.5  # ångströms between heavy atoms that are at least four bonds apart
# A single bond outside rings with a heavy atom beyond each end; not an amide's or an ester's, which are flat.
_END = "[!$(*#*);$(*(~[!#1])~[!#1])]"
_ROTATABLE = Chem.MolFromSmarts(f"{_END}-&!@{_END}")
_FLAT = Chem.MolFromSmarts("[$([CX3]=[O,S,N])]-&!@[#7,#8]")


def conformer_seed(sample: str, level: float | None, rng: Generator) -> str:
    """A new ETKDG conformer (Riniker and Landrum, 2015), with the level as its seed."""
    seed = int(rng.integers(2**31)) if level is None else int(level) % 2**31
    return Chem.MolToMolBlock(embed(parse(sample, keep_hydrogens=True), seed))


def conformer_rmsd(sample: str, level: float, rng: Generator) -> str:
    """Turn the rotatable bonds until the heavy atoms are `level` from where they were, after superposition.

    Bond lengths, angles, rings and stereochemistry stay. A molecule that cannot get so far without a clash
    goes as far as was found, and a rigid one is unchanged. SMILES start from the conformer of seed 0.
    """
    molecule = parse(sample, keep_hydrogens=True)
    if level == 0 or not _rotors(molecule):
        return sample
    molecule = molecule if is_3d(molecule) else embed(molecule, 0)
    twister = _Twister(molecule)
    furthest, best = 0.0, None
    for _ in range(_DIRECTIONS):
        rmsd, positions = twister.reach(level, rng.uniform(-np.pi, np.pi, len(twister.rotors)))
        if rmsd > furthest and not twister.clashes(positions):
            furthest, best = rmsd, positions
        if furthest >= level:
            break
    if best is None:
        raise ValueError("every twist of this conformer makes its atoms clash")
    molecule.GetConformer().SetPositions(best)
    return Chem.MolToMolBlock(molecule)


def embed(molecule: Mol, seed: int) -> Mol:
    """A copy with a new conformer, laid over the old one if that was 3D."""
    complete = Chem.AddHs(molecule)
    settings = _embedding.ETKDGv3()
    # RDKit multiplies the seed, so that 0 gives one and the same poor stream.
    settings.randomSeed = seed % (2**31 - 2) + 1
    settings.maxIterations = _EMBEDDING_TRIES
    with rdBase.BlockLogs():
        if _embedding.EmbedMolecule(complete, settings) < 0:
            settings.useRandomCoords = True
            if _embedding.EmbedMolecule(complete, settings) < 0:
                raise ValueError("RDKit found no conformer")
    positions = complete.GetConformer().GetPositions()[: molecule.GetNumAtoms()]
    if is_3d(molecule):
        positions = _superposed(positions, molecule.GetConformer().GetPositions(), _heavy(molecule))
    conformer = Chem.Conformer(len(positions))
    conformer.SetPositions(np.ascontiguousarray(positions))
    copy = Chem.Mol(molecule)
    copy.RemoveAllConformers()
    copy.AddConformer(conformer)
    return copy


class _Twister:
    """One conformer, and where its atoms go when its rotatable bonds turn."""

    def __init__(self, molecule: Mol) -> None:
        self.start = molecule.GetConformer().GetPositions()
        self.heavy = _heavy(molecule)
        bonds = Chem.GetDistanceMatrix(molecule)
        # With the atoms that each bond carries: those that are nearer its far end.
        self.rotors = [(near, far, bonds[far] < bonds[near]) for near, far in _rotors(molecule)]
        # An overlap that the conformer already has is not a clash of ours.
        self.room = np.minimum(self._gaps(self.start) - 1e-6, _CLASH) * (
            bonds[self.heavy][:, self.heavy] >= 4
        )

    def reach(self, level: float, angles: np.ndarray) -> tuple[float, np.ndarray]:
        """The first point on the way to `angles` whose RMSD is `level`, or else the furthest."""
        passed = []
        for high in np.linspace(0, 1, _STEPS + 1)[1:]:
            passed.append(self._twist(angles * high))
            if passed[-1][0] >= level:
                return self._narrow(level, angles, high - 1 / _STEPS, high)
        return max(passed, key=lambda point: point[0])

    def clashes(self, positions: np.ndarray) -> bool:
        return bool((self._gaps(positions) < self.room).any())

    def _narrow(self, level: float, angles: np.ndarray, low: float, high: float) -> tuple[float, np.ndarray]:
        for _ in range(8):
            middle = (low + high) / 2
            low, high = (low, middle) if self._twist(angles * middle)[0] >= level else (middle, high)
        return self._twist(angles * high)

    def _twist(self, angles: np.ndarray) -> tuple[float, np.ndarray]:
        positions = self.start.copy()
        for (near, far, carried), angle in zip(self.rotors, angles, strict=True):
            pivot = positions[far].copy()
            positions[carried] = (positions[carried] - pivot) @ _rotation(
                pivot - positions[near], angle
            ) + pivot
        positions = _superposed(positions, self.start, self.heavy)
        return float(np.sqrt(((positions - self.start)[self.heavy] ** 2).sum(axis=1).mean())), positions

    def _gaps(self, positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions[self.heavy, None] - positions[None, self.heavy], axis=-1)


def _heavy(molecule: Mol) -> np.ndarray:
    return np.array([atom.GetAtomicNum() > 1 for atom in molecule.GetAtoms()])


def _rotors(molecule: Mol) -> list[tuple[int, int]]:
    flat = {frozenset(bond) for bond in molecule.GetSubstructMatches(_FLAT)}
    return [bond for bond in molecule.GetSubstructMatches(_ROTATABLE) if frozenset(bond) not in flat]


def _rotation(axis: np.ndarray, angle: float) -> np.ndarray:
    """Rodrigues' formula."""
    x, y, z = axis / np.linalg.norm(axis)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _superposed(positions: np.ndarray, reference: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """The positions moved, without mirroring, to fit the reference best on these atoms (Kabsch, 1976)."""
    centre, reference_centre = positions[atoms].mean(axis=0), reference[atoms].mean(axis=0)
    left, _, right = np.linalg.svd((positions[atoms] - centre).T @ (reference[atoms] - reference_centre))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return (positions - centre) @ left @ right + reference_centre
