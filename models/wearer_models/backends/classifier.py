"""The closed-set classifiers of the papers' recipes. scikit-learn and XGBoost are loaded only for fitting."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray
lazy import xgboost
lazy from sklearn.ensemble import RandomForestClassifier

from wearer_models.backends.neighbors import NearestNeighbors
from wearer_models.backends.serialization import decode_arrays, encode_arrays
from wearer_models.backends.trees import TreeEnsemble, convert_booster, convert_forest
from wearer_models.core.arrays import ArrayMap

type FeatureMatrix = NDArray[np.float32]

_BOOSTING_DEFAULTS = {"xgboost": (0.3, 6), "boosting": (0.1, 3)}
"""Learning rate and depth: the defaults of XGBoost for BehaVR, and those of scikit-learn for Moore et al."""


class Scorer(Protocol):
    def predict_probabilities(self, rows: FeatureMatrix) -> NDArray[np.float64]: ...


@dataclass(frozen=True)
class Classifier:
    """A scorer with its column selection, its imputation values and its class labels."""

    array_keys: ClassVar[Mapping[str, str]] = {"columns": "columns", "typical": "medians", "people": "person_indexes"}

    columns: NDArray[np.intp]
    medians: NDArray[np.float32]
    """The training median of each selected column, which replaces NaN."""
    person_indexes: NDArray[np.intp]
    """The person index of each class of `scorer`."""
    scorer: Scorer

    def predict_people(self, rows: FeatureMatrix) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return the index of the most probable person for each row, and that probability."""
        if not len(rows):
            return np.empty(0, np.intp), np.empty(0)
        probabilities = self.predict_probabilities(rows)
        return self.person_indexes[probabilities.argmax(axis=1)], probabilities.max(axis=1)

    def predict_probabilities(self, rows: FeatureMatrix) -> NDArray[np.float64]:
        """Return `[row, class]` for one or more `rows`. The classes are those of `person_indexes`."""
        return self.scorer.predict_probabilities(_impute_missing(rows[:, self.columns], self.medians))

    def to_arrays(self, prefix: str) -> ArrayMap:
        assert isinstance(self.scorer, TreeEnsemble | NearestNeighbors)
        return encode_arrays(prefix, self, self.scorer)

    @classmethod
    def from_arrays(cls, prefix: str, arrays: ArrayMap, kind: str) -> Classifier:
        """Restore the classifier that a `ClassifierConfig` of this `kind` fitted."""
        # A classifier of one person is a tree whatever its kind: see `ClassifierConfig.fit_classifier`.
        is_knn = kind == "knn" and len(arrays[f"{prefix}.people"]) > 1
        scorer = decode_arrays(prefix, NearestNeighbors if is_knn else TreeEnsemble, arrays)
        return decode_arrays(prefix, cls, arrays, scorer=scorer)


@dataclass(frozen=True)
class ClassifierConfig:
    """A classifier kind (`forest`, `xgboost`, `boosting` or `knn`) with its hyperparameters."""

    kind: str = "forest"
    tree_count: int = 100
    max_depth: int = 0
    """0 selects the default of `kind`, which is unlimited for a forest."""
    neighbor_count: int = 3
    max_feature_count: int = 0
    """The number of columns to keep, by importance. 0 keeps all."""
    seed: int = 0

    def fit_classifier(
        self, rows: FeatureMatrix, person_indexes: NDArray[np.intp]
    ) -> tuple[Classifier, NDArray[np.float64]]:
        """Return a classifier of `rows`, and the importance of each column (all 0 if it has no trees)."""
        columns = np.flatnonzero(~np.isnan(rows).all(axis=0))
        medians = np.nanmedian(rows[:, columns], axis=0)
        classes, labels = np.unique(person_indexes, return_inverse=True)
        imputed = _impute_missing(rows[:, columns], medians)
        if 0 < self.max_feature_count < len(columns):
            _, gains = ClassifierConfig(tree_count=30, seed=self.seed).fit_scorer(imputed, labels)
            selected = np.sort(np.argsort(-gains, kind="stable")[: self.max_feature_count])
            columns, medians, imputed = columns[selected], medians[selected], imputed[:, selected]
        # Boosting requires two classes, and with one class every scorer predicts the same.
        config = self if len(classes) > 1 else ClassifierConfig(tree_count=1, seed=self.seed)
        importances = np.zeros(rows.shape[1])
        scorer, importances[columns] = config.fit_scorer(imputed, labels)
        return Classifier(columns, medians, classes, scorer), importances

    def fit_scorer(self, rows: FeatureMatrix, labels: NDArray[np.intp]) -> tuple[Scorer, NDArray[np.float64]]:
        """Return a scorer of finite `rows` with consecutive `labels`, and each column's fraction of the total gain."""
        column_count = rows.shape[1]
        if self.kind == "knn":
            scorer = NearestNeighbors(rows, labels.astype(np.int16), np.array(self.neighbor_count))
            return scorer, np.zeros(column_count)
        if self.kind == "forest":
            forest = RandomForestClassifier(self.tree_count, max_depth=self.max_depth or None, random_state=self.seed)
            return convert_forest(forest.fit(rows, labels)), forest.feature_importances_

        learning_rate, default_depth = _BOOSTING_DEFAULTS[self.kind]
        parameters = {"objective": "multi:softprob", "num_class": labels.max() + 1, "eta": learning_rate}
        parameters |= {"max_depth": self.max_depth or default_depth, "max_bin": 64, "nthread": 1, "seed": self.seed}
        booster = xgboost.train(parameters, xgboost.DMatrix(rows, labels, nthread=1), self.tree_count)
        gain_by_name = booster.get_score(importance_type="total_gain")
        gains = np.array([gain_by_name.get(f"f{column}", 0.0) for column in range(column_count)])
        return convert_booster(booster), gains / (gains.sum() or 1)


def _impute_missing(rows: FeatureMatrix, medians: NDArray[np.float32]) -> FeatureMatrix:
    return np.ascontiguousarray(np.where(np.isnan(rows), medians, rows))
