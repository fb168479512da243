"""A fitted scikit-learn estimator or Pipeline as a model."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from rsweep.catalog.metrics import Task
from rsweep.errors import ModelError, some

# Trees and neighbours give probabilities of exactly 0, whose log would read as a broken output.
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Estimator:
    """Gives log-probabilities or decision values (one column for each class), or one number a sample."""

    estimator: Any
    task: Task
    class_names: tuple[str, ...] | None

    def __call__(self, inputs: list[str] | pl.DataFrame) -> np.ndarray:
        features = self._features(inputs)
        if self.task == "regression":
            values = np.asarray(self.estimator.predict(features), dtype=float)
            if values.size != len(inputs):
                raise ModelError("the regressor has several targets. Return one of them from a factory.")
            return values.reshape(-1)
        if hasattr(self.estimator, "predict_proba"):
            return np.log(np.maximum(self.estimator.predict_proba(features), _LEAST_PROBABILITY, dtype=float))
        values = np.asarray(self.estimator.decision_function(features), dtype=float)
        return np.column_stack([np.zeros_like(values), values]) if values.ndim == 1 else values

    def _features(self, inputs: Any) -> Any:
        if isinstance(inputs, list):
            return inputs
        if not isinstance(inputs, pl.DataFrame):
            raise ModelError(
                "a scikit-learn estimator takes one input, of strings or table rows. For images or several "
                "inputs, return a function from the factory that makes its features and calls it."
            )
        names = getattr(self.estimator, "feature_names_in_", None)
        if names is None:
            return inputs.to_numpy()
        if absent := [name for name in names if name not in inputs.columns]:
            raise ModelError(f"the estimator was fitted with columns that data.input lacks: {some(absent)}.")
        return inputs.select(pl.selectors.by_name(*names)).to_pandas()


def adapt(model: Any) -> Estimator | None:
    """The model as an `Estimator`, or None if it is not scikit-learn's."""
    # Whoever made an estimator has imported scikit-learn; nobody else pays for that.
    base = sys.modules.get("sklearn.base")
    if base is None or not isinstance(model, base.BaseEstimator):
        return None
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(model).__name__
    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise ModelError(f"the {name} is not fitted. Call its fit() before returning it.") from error
    if base.is_regressor(model):
        return Estimator(model, "regression", None)
    if not base.is_classifier(model):
        raise ModelError(f"the {name} is neither a classifier nor a regressor, so it has nothing to score.")
    _check_classifier(model, name)
    return Estimator(model, "classification", tuple(map(_class_name, model.classes_)))


def _check_classifier(model: Any, name: str) -> None:
    if isinstance(model.classes_, list) and not np.isscalar(model.classes_[0]):
        raise ModelError(f"the {name} has several targets. Return one of them from a factory.")
    if not hasattr(model, "predict_proba") and not hasattr(model, "decision_function"):
        raise ModelError(
            f"the {name} has neither predict_proba nor decision_function, so it gives no scores."
        )
    final = model
    while hasattr(final, "steps") or hasattr(final, "best_estimator_"):
        final = final.steps[-1][1] if hasattr(final, "steps") else final.best_estimator_
    # In both cases the best score is not the class that predict() gives, so another model would be judged.
    if getattr(final, "decision_function_shape", None) == "ovo" and len(model.classes_) > 2:
        raise ModelError(f'the {name} scores pairs of classes. Set decision_function_shape="ovr".')
    if "Threshold" in type(final).__name__:
        raise ModelError(
            f"the {name} decides at its own threshold, and rsweep takes the best score. Return a function "
            "from the factory that gives its score minus that threshold."
        )


def _class_name(value: Any) -> str:
    return str(int(value)) if isinstance(value, float | np.floating) and value % 1 == 0 else str(value)
