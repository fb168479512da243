"""Small models of molecules, trained when they are loaded. `train` is relative to jobs/."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from rdkit import Chem, rdBase
from rdkit.Chem import Crippen, rdFingerprintGenerator, rdMolDescriptors
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

JOBS = Path(__file__).parents[1]


def parse(smiles: str) -> Chem.Mol | None:
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(smiles)


def describe(batch: list[str], features: Callable[[Chem.Mol], object]) -> np.ndarray:
    molecules = [parse(smiles) for smiles in batch]
    if None in molecules:
        # rsweep then tries the samples apart, and counts only this one as failed.
        raise ValueError(f"not valid SMILES: {batch[molecules.index(None)]}")
    return np.array([features(molecule) for molecule in molecules], dtype=float)


def morgan_bits(batch: list[str]) -> np.ndarray:
    return describe(
        batch, rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024).GetFingerprintAsNumPy
    )


def properties(batch: list[str]) -> np.ndarray:
    measures = (
        Crippen.MolLogP,
        rdMolDescriptors.CalcExactMolWt,
        rdMolDescriptors.CalcNumRotatableBonds,
        rdMolDescriptors.CalcNumAromaticRings,
        rdMolDescriptors.CalcTPSA,
    )
    return describe(batch, lambda molecule: [measure(molecule) for measure in measures])


def fitted(model: Pipeline, train: str, label: str) -> Pipeline:
    rows = [row for row in pl.read_csv(JOBS / train).select("smiles", label).rows() if parse(row[0])]
    return model.fit([smiles for smiles, _ in rows], [value for _, value in rows])


def fingerprint(train: str, label: str) -> Pipeline:
    """Logistic regression on Morgan fingerprints, which no spelling of a molecule changes."""
    return fitted(
        make_pipeline(FunctionTransformer(morgan_bits), LogisticRegression(max_iter=500)), train, label
    )


def characters(train: str, label: str) -> Pipeline:
    """Logistic regression on runs of SMILES characters, which also learns how its data was spelled."""
    runs = CountVectorizer(analyzer="char", ngram_range=(1, 4), lowercase=False, binary=True)
    return fitted(make_pipeline(runs, LogisticRegression(max_iter=500)), train, label)


def solubility(train: str) -> Pipeline:
    """A linear model on five properties, much like Delaney's."""
    return fitted(
        make_pipeline(FunctionTransformer(properties), StandardScaler(), Ridge()), train, "solubility"
    )
