import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from rsweep.errors import ModelError
from rsweep.models.estimators import adapt

X, Y = load_iris(return_X_y=True)
ROWS = pl.DataFrame(X, schema=["a", "b", "c", "d"], orient="row")


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, SVC, DecisionTreeClassifier])
@pytest.mark.parametrize("labels", [np.array(["x", "y", "z"])[Y], Y == 2])
def test_the_best_score_is_the_estimators_own_prediction(kind, labels):
    estimator = kind().fit(X / 5, labels)
    model = adapt(estimator)
    scores = model(ROWS / 5)
    assert model.task == "classification" and np.isfinite(scores).all()
    assert [model.class_names[best] for best in scores.argmax(1)] == list(map(str, estimator.predict(X / 5)))


def test_a_text_pipeline_gives_log_probabilities():
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good", "bad"], [1.0, 0.0])
    assert np.exp(adapt(pipeline)(["good one"])) == pytest.approx(pipeline.predict_proba(["good one"]))
    assert adapt(pipeline).class_names == ("0", "1")


def test_columns_are_matched_by_name_where_it_was_fitted_with_names():
    estimator = LinearRegression().fit(ROWS.to_pandas(), Y)
    model = adapt(estimator)
    assert model.task == "regression"
    assert model(ROWS.select("d", "c", "b", "a")) == pytest.approx(estimator.predict(ROWS.to_pandas()))
    with pytest.raises(ModelError, match="lacks: d"):
        model(ROWS.drop("d"))


def test_anything_else_is_left_alone():
    assert adapt(len) is None


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LogisticRegression(), "not fitted"),
        (make_pipeline(CountVectorizer(), LogisticRegression()), "not fitted"),
        (KMeans(2, n_init=1).fit(X), "neither"),
        (DecisionTreeClassifier().fit(X, np.c_[Y, Y]), "several targets"),
        (make_pipeline(SVC(decision_function_shape="ovo")).fit(X, Y), "pairs"),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, Y == 2), "threshold"),
    ],
)
def test_an_estimator_whose_scores_would_mislead_is_refused(estimator, message):
    with pytest.raises(ModelError, match=message):
        adapt(estimator)
