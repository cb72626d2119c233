import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wearer_models.backends.classifier import Classifier, ClassifierConfig
from wearer_models.backends.trees import convert_booster, convert_forest


def generate_clusters(person_count, seed=0, count=400):
    rng = np.random.default_rng(seed)
    labels = rng.choice(person_count, count, p=np.arange(1, person_count + 1) / sum(range(person_count + 1)))
    rows = rng.normal(size=(count, 6)) + labels[:, None] * [1, 0.5, 0, 0, 0, 0]
    return (rows * [1, 100, 1, 1, 1, 0]).astype(np.float32), labels


def add_threshold_rows(trees, rows):
    """Return `rows`, plus rows with values at and just above the split thresholds, to expose rounding errors."""
    internal_nodes = np.flatnonzero(np.isfinite(trees.thresholds))[: len(rows)]
    edge_rows = rows[: len(internal_nodes)].copy()
    edge_rows[np.arange(len(internal_nodes)), trees.split_columns[internal_nodes]] = trees.thresholds[internal_nodes]
    return np.vstack([rows, edge_rows, np.nextafter(edge_rows, np.float32(np.inf))])


@pytest.mark.parametrize("depth", [None, 3])
@pytest.mark.parametrize("person_count", [1, 2, 5])
def test_forest_matches_scikit_learn(person_count, depth):
    forest = RandomForestClassifier(70, max_depth=depth, random_state=0).fit(*generate_clusters(person_count))
    trees = convert_forest(forest)
    rows = add_threshold_rows(trees, generate_clusters(person_count, 1)[0])
    np.testing.assert_allclose(trees.predict_probabilities(rows), forest.predict_proba(rows), atol=1e-6)
    np.testing.assert_array_equal(trees.predict_probabilities(rows[-1:]), trees.predict_probabilities(rows)[-1:])


@pytest.mark.parametrize("person_count", [2, 5])
def test_boosted_trees_match_xgboost(person_count):
    settings = {"objective": "multi:softprob", "num_class": person_count, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(*generate_clusters(person_count)), 20)
    trees = convert_booster(booster)
    rows = add_threshold_rows(trees, generate_clusters(person_count, 1)[0])
    np.testing.assert_allclose(trees.predict_probabilities(rows), booster.predict(xgboost.DMatrix(rows)), atol=1e-5)


def test_nearest_neighbors_match_scikit_learn():
    training_rows, labels = generate_clusters(5)
    rows = generate_clusters(5, 1, 3000)[0]
    classifier, _ = ClassifierConfig("knn").fit_classifier(training_rows, labels)
    reference = make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(training_rows.astype(float), labels)
    np.testing.assert_allclose(
        classifier.scorer.predict_probabilities(rows), reference.predict_proba(rows.astype(float))
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["forest", "xgboost", "boosting", "knn"])
def test_missing_values_and_sparse_person_indexes_survive_serialization(kind):
    rows, labels = generate_clusters(3)
    rows[:, 0] = labels
    rows[:, 2] = np.nan
    rows[::2, 3] = np.nan
    classifier, _ = ClassifierConfig(kind, tree_count=10).fit_classifier(rows, labels * 4 + 1)
    predictions, _ = Classifier.from_arrays("view", classifier.to_arrays("view"), kind).predict_people(rows)
    assert np.mean(predictions == labels * 4 + 1) > 0.95
    single, _ = ClassifierConfig(kind).fit_classifier(rows[:2], np.array([7, 7]))
    assert Classifier.from_arrays("view", single.to_arrays("view"), kind).predict_people(rows[:3])[0].tolist() == [
        7,
        7,
        7,
    ]


def test_feature_selection_keeps_informative_columns():
    classifier, importances = ClassifierConfig(max_feature_count=2).fit_classifier(*generate_clusters(5))
    assert classifier.columns.tolist() == np.flatnonzero(importances).tolist() == [0, 1]
