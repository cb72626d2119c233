"""Adapts any scikit-learn classifier to `Classifier`. Such a scorer exists only in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import softmax
lazy from sklearn.base import clone, is_classifier

from wearer_models.backends.classifier import ClassifierConfig, FeatureMatrix, Scorer
from wearer_models.core.arrays import Float64Array, IndexArray
from wearer_models.core.errors import WearerError
from wearer_models.core.plugin_errors import wrap_plugin_errors


def is_estimator(value: object) -> bool:
    """Return whether `value` is an estimator or an estimator class."""
    return hasattr(value, "fit")


def create_estimator(label: str, template: Any, seed: int) -> Any:
    """Return an unfitted copy of `template`, a classifier or its factory. `seed` replaces each unset `random_state`."""
    with wrap_plugin_errors(f"the classifier {label}"):
        is_factory = isinstance(template, type) or (callable(template) and not is_estimator(template))
        estimator = clone(template() if is_factory else template, safe=False)
        if not (is_estimator(estimator) and hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)):
            raise WearerError(f"{label} is not a scikit-learn classifier; its type is {type(estimator).__name__}")
        unset_keys = [key for key, value in estimator.get_params().items() if value is None]
        return estimator.set_params(**{key: seed for key in unset_keys if key.split("__")[-1] == "random_state"})


@dataclass(frozen=True)
class EstimatorConfig(ClassifierConfig):
    """Fits copies of `template`. `kind` is its label in error messages."""

    template: Any = None

    def fit_scorer(self, rows: FeatureMatrix, labels: IndexArray) -> tuple[Scorer, Float64Array]:
        estimator = create_estimator(self.kind, self.template, self.seed)
        with wrap_plugin_errors(f"the classifier {self.kind}"):
            estimator.fit(rows, labels)
        return EstimatorScorer(self.kind, estimator, int(labels.max()) + 1), np.zeros(rows.shape[1])


@dataclass(frozen=True)
class EstimatorScorer:
    """Uses `predict_proba`, else the softmax of `decision_function`, else `predict` with probability 1."""

    label: str
    estimator: Any
    class_count: int

    def predict_probabilities(self, rows: FeatureMatrix) -> Float64Array:
        with wrap_plugin_errors(f"the classifier {self.label}"):
            if hasattr(self.estimator, "predict_proba"):
                return np.nan_to_num(np.asarray(self.estimator.predict_proba(rows), float), nan=1 / self.class_count)
            # One-versus-one margins have a column per pair of classes.
            has_pairwise_margins = "ovo" in (v for v in self.estimator.get_params().values() if isinstance(v, str))
            if has_pairwise_margins or not hasattr(self.estimator, "decision_function"):
                return np.asarray(np.eye(self.class_count)[self.estimator.predict(rows)])
            margins = np.asarray(self.estimator.decision_function(rows), float)
            return np.asarray(softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1))
