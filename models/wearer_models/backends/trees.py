"""Random forests and boosted trees, stored as flat arrays and evaluated with numpy alone."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

_TRAVERSALS_PER_BATCH = 1 << 16
_LEVELS_PER_LEAF_CHECK = 4


@dataclass(frozen=True)
class TreeEnsemble:
    """The nodes of all trees in shared arrays. The root of tree `i` is node `roots[i]`."""

    array_keys: ClassVar[Mapping[str, str]] = {
        "roots": "roots",
        "column": "split_columns",
        "threshold": "thresholds",
        "child": "left_children",
        "entries": "weight_offsets",
        "person": "weight_classes",
        "weight": "weights",
        "offset": "base_scores",
        "boosted": "is_boosted",
    }

    roots: NDArray[np.int32]
    split_columns: NDArray[np.int16]
    thresholds: NDArray[np.float32]
    left_children: NDArray[np.int32]
    """The child for values up to the threshold. The right child is the next node. A leaf is its own child."""
    weight_offsets: NDArray[np.int32]
    """Leaf weights in compressed sparse row form: node `i` has those from `weight_offsets[i]` to `[i + 1]`."""
    weight_classes: NDArray[np.int16]
    weights: NDArray[np.float32]
    base_scores: NDArray[np.float64]
    """The initial score of each class."""
    is_boosted: NDArray[np.bool_]
    """True if the summed weights are logits, false if they are unnormalized probabilities."""

    def predict_probabilities(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return the probabilities `[row, class]`. `rows` must be finite."""
        batch_size = max(1, _TRAVERSALS_PER_BATCH // len(self.roots))
        scores = np.concatenate([self._sum_weights(rows[i : i + batch_size]) for i in range(0, len(rows), batch_size)])
        if self.is_boosted:
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))

    def _sum_weights(self, rows: NDArray[np.float32]) -> NDArray[np.float64]:
        class_count = len(self.base_scores)
        leaves = self._find_leaves(rows)
        starts = self.weight_offsets.take(leaves)
        counts = self.weight_offsets.take(leaves + 1) - starts
        entries = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        row_offsets = np.repeat(np.tile(np.arange(len(rows)) * class_count, len(self.roots)), counts)
        bins = row_offsets + self.weight_classes.take(entries)
        sums = np.bincount(bins, self.weights.take(entries), len(rows) * class_count)
        return np.asarray(sums.reshape(len(rows), class_count) + self.base_scores)

    def _find_leaves(self, rows: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return the leaf of each (tree, row) pair, tree-major. All traversals descend one level per iteration."""
        values = rows.ravel()
        leaves = np.repeat(self.roots, len(rows))
        nodes, traversals = leaves, np.arange(len(leaves))
        row_offsets = traversals % len(rows) * rows.shape[1]
        while len(nodes):
            for _ in range(_LEVELS_PER_LEAF_CHECK):
                is_right = values.take(row_offsets + self.split_columns.take(nodes)) > self.thresholds.take(nodes)
                nodes = self.left_children.take(nodes) + is_right
            leaves[traversals] = nodes
            is_internal = self.left_children.take(nodes) != nodes
            nodes, traversals, row_offsets = nodes[is_internal], traversals[is_internal], row_offsets[is_internal]
        return leaves


class _Tree(NamedTuple):
    """One tree in the layout of scikit-learn and XGBoost: node 0 is the root, and a leaf's children are -1."""

    left: NDArray[np.intp]
    right: NDArray[np.intp]
    columns: NDArray[np.intp]
    thresholds: NDArray[np.float32]
    weights: NDArray[np.float64]
    """`[node, class - first_class]`."""
    first_class: int = 0


def convert_forest(forest: Any) -> TreeEnsemble:
    """Convert a fitted scikit-learn `RandomForestClassifier`."""

    def convert_tree(tree: Any) -> _Tree:
        # Rounding down keeps every float32 value on its side of the float64 threshold.
        thresholds = tree.threshold.astype(np.float32)
        thresholds = np.where(thresholds > tree.threshold, np.nextafter(thresholds, -np.inf), thresholds)
        return _Tree(tree.children_left, tree.children_right, tree.feature, thresholds, tree.value[:, 0])

    trees = [convert_tree(estimator.tree_) for estimator in forest.estimators_]
    return _pack_trees(trees, np.zeros(forest.n_classes_), is_boosted=False)


def convert_booster(booster: Any) -> TreeEnsemble:
    """Convert an XGBoost `Booster` that has the objective `multi:softprob`."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    model, parameters = learner["gradient_booster"]["model"], learner["learner_model_param"]

    def convert_tree(tree: Any, class_index: int) -> _Tree:
        # `split_conditions` holds the weight of a leaf, or the exclusive threshold of an internal node.
        values = np.array(tree["split_conditions"], np.float32)
        left, right, columns = (np.array(tree[key]) for key in ("left_children", "right_children", "split_indices"))
        return _Tree(left, right, columns, np.nextafter(values, -np.inf), values[:, None].astype(float), class_index)

    base_scores = np.zeros(int(parameters["num_class"])) + json.loads(parameters["base_score"])
    trees = list(map(convert_tree, model["trees"], model["tree_info"], strict=True))
    return _pack_trees(trees, base_scores, is_boosted=True)


def _pack_trees(trees: Sequence[_Tree], base_scores: NDArray[np.float64], is_boosted: bool) -> TreeEnsemble:
    """Renumber the nodes of `trees` so that siblings are adjacent and one addition selects a child."""
    roots, packed, node_count = [], [], 0
    for tree in trees:
        internal = np.flatnonzero(tree.left >= 0)
        order = np.concatenate([[0], np.column_stack([tree.left[internal], tree.right[internal]]).ravel()])
        is_leaf = tree.left[order] < 0
        children = node_count + np.where(is_leaf, np.arange(len(order)), 1 + 2 * np.searchsorted(internal, order))
        weights = tree.weights[order] * is_leaf[:, None]
        nodes, classes = np.nonzero(weights)
        columns = np.where(is_leaf, 0, tree.columns[order])
        thresholds = np.where(is_leaf, np.inf, tree.thresholds[order])
        counts = np.bincount(nodes, minlength=len(order))
        packed.append((columns, thresholds, children, counts, classes + tree.first_class, weights[nodes, classes]))
        roots.append(node_count)
        node_count += len(order)
    columns, thresholds, children, counts, classes, weights = map(np.concatenate, zip(*packed, strict=True))
    return TreeEnsemble(
        np.array(roots, np.int32),
        columns.astype(np.int16),
        thresholds.astype(np.float32),
        children.astype(np.int32),
        np.concatenate([[0], np.cumsum(counts)]).astype(np.int32),
        classes.astype(np.int16),
        weights.astype(np.float32),
        base_scores,
        np.array(is_boosted),
    )
