"""What the data room asks of RDKit. Without it, SMILES are plain strings."""

import functools
import importlib.util
from collections.abc import Sequence
from typing import Any

from rsweep.data.source import Unreadable
from rsweep.errors import import_extra


@functools.cache
def has_rdkit() -> bool:
    return importlib.util.find_spec("rdkit") is not None


def parse(text: str, purpose: str = "Reading molecules") -> Any:
    """The molecule of a SMILES or a mol block; None if it is invalid."""
    chem = import_extra("rdkit.Chem", "chem", purpose)
    with chem.rdBase.BlockLogs():
        molecule = chem.MolFromMolBlock(text) if "M  END" in text else chem.MolFromSmiles(text)
    return molecule if molecule is not None and molecule.GetNumAtoms() else None


def checked(cells: Sequence[str | Unreadable]) -> list[str | Unreadable]:
    if not has_rdkit():
        return list(cells)
    return [
        Unreadable("invalid SMILES") if isinstance(cell, str) and parse(cell) is None else cell
        for cell in cells
    ]


def smiles(molecule: Any) -> str:
    return str(import_extra("rdkit.Chem", "chem", "Reading molecules").MolToSmiles(molecule))


def scaffold(text: str) -> str | None:
    """The ring systems and their linkers, without stereochemistry (Bemis and Murcko, 1996)."""
    if (molecule := parse(text, "The scaffold slice")) is None:
        return None
    murcko = import_extra("rdkit.Chem.Scaffolds.MurckoScaffold", "chem", "The scaffold slice")
    try:
        return str(murcko.MurckoScaffoldSmiles(mol=molecule, includeChirality=False)) or "acyclic"
    except (ValueError, RuntimeError):
        return None


def version(purpose: str) -> str:
    return str(import_extra("rdkit", "chem", purpose).__version__)
