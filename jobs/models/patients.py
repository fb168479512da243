"""Small models of the bundled diabetes table, trained on its training half when they are loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TRAIN = Path(__file__).parents[1] / "data" / "diabetes_train.csv"
BLOOD = ["s1", "s2", "s3", "s4", "s5", "s6"]


def numbers() -> Pipeline:
    return make_pipeline(SimpleImputer(), StandardScaler())


def table() -> Pipeline:
    """Logistic regression on all ten columns. An empty cell is read as the column's mean."""
    rows, numeric = pd.read_csv(TRAIN), ["age", "bmi", "bp", *BLOOD]
    features = make_column_transformer(
        (numbers(), numeric), (OneHotEncoder(handle_unknown="ignore"), ["sex"])
    )
    return make_pipeline(features, LogisticRegression()).fit(rows[[*numeric, "sex"]], rows["progression"])


def note_and_blood() -> Callable[[dict[str, Any]], np.ndarray]:
    """A model with two inputs: it is given {"note": a list of strings, "blood": a DataFrame}."""
    rows = pd.read_csv(TRAIN)
    features = make_column_transformer((numbers(), BLOOD), (CountVectorizer(), "note"))
    model = make_pipeline(features, LogisticRegression()).fit(rows[[*BLOOD, "note"]], rows["progression"])
    return lambda inputs: model.predict_proba(inputs["blood"].assign(note=inputs["note"]))
