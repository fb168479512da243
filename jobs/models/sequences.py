"""Small DNA and peptide models, trained when they are loaded. `train` is relative to jobs/."""

from pathlib import Path

import polars as pl
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

JOBS = Path(__file__).parents[1]


def bases_by_position(sequence: str) -> list[str]:
    return [f"{base}{position}" for position, base in enumerate(sequence)]


def splice_sites(train: str) -> Pipeline:
    """Logistic regression on which base stands at which position of the window."""
    table = pl.read_csv(JOBS / train)
    model = make_pipeline(
        CountVectorizer(analyzer=bases_by_position), LogisticRegression(C=0.3, max_iter=500)
    )
    return model.fit(table["sequence"].to_list(), table["junction"].to_list())


def antimicrobial(train: str) -> Pipeline:
    """Logistic regression on the shares of residues and of residue pairs."""
    table = pl.read_csv(JOBS / train)
    model = make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(1, 2)), LogisticRegression(C=10, max_iter=500)
    )
    return model.fit(table["sequence"].to_list(), table["antimicrobial"].to_list())
