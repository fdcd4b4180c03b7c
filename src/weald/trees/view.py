"""One fitted tree in the arrays that scikit-learn's `tree_` has."""

import functools
from typing import NamedTuple

import numpy as np

from weald.kernels.fitted import CLASS_LEAF, MISSING_LEFT, NUMBER_LEAF, SPARE_COLUMNS, VECTOR_LEAF
from weald.kernels.unfold import unfold
from weald.threads import Crew
from weald.trees.ensemble import Ensemble
from weald.trees.predict import leaf_indices

NO_CHILD, UNDEFINED = -1, -2


class _Statistics(NamedTuple):
    counts: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    impurities: np.ndarray
    gains: np.ndarray
    heights: np.ndarray


class Tree:
    """Arrays with an item for each node, in preorder. They are read-only copies, made on demand.

    A row goes left if its value is at most `threshold`; `missing_go_to_left` says where NaN goes.
    A categorical column's value is the position of its label in the estimator's `categories_`.
    Where `threshold` is NaN the split is by a set of them, which `goes_left` spells out.
    """

    def __init__(self, tree: Ensemble, n_features: int, n_classes: int) -> None:
        self._tree, self._nodes = tree, tree.nodes
        self._is_split = tree.nodes["right"] > 0
        self._is_binary = n_classes == 2
        self.n_features, self.n_outputs = n_features, 1
        self.max_n_classes = max(n_classes, 1)
        self.n_classes = np.array([self.max_n_classes])
        self.node_count = self.capacity = len(tree.nodes)
        self.n_leaves = len(tree.leaf_counts)

    def _at_splits(self, values: np.ndarray, at_leaves: float) -> np.ndarray:
        return _read_only(np.where(self._is_split, values, at_leaves))

    @property
    def _tests(self) -> np.ndarray:
        tests = self._nodes["test"].astype(np.intp)
        return np.maximum(tests, ~tests)

    @functools.cached_property
    def children_left(self) -> np.ndarray:
        return self._at_splits(np.arange(self.node_count) + 1, NO_CHILD)

    @functools.cached_property
    def children_right(self) -> np.ndarray:
        return self._at_splits(np.arange(self.node_count) + self._nodes["right"], NO_CHILD)

    @functools.cached_property
    def feature(self) -> np.ndarray:
        return self._at_splits((self._tests >> 1) - SPARE_COLUMNS, UNDEFINED)

    @functools.cached_property
    def threshold(self) -> np.ndarray:
        by_level = self._nodes["test"] < 0
        return self._at_splits(np.where(by_level, np.nan, self._nodes["value"]), UNDEFINED)

    @functools.cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return self._at_splits((self._tests & MISSING_LEFT).astype(np.uint8), 0)

    @property
    def n_node_samples(self) -> np.ndarray:
        return self._statistics.counts

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self._statistics.weights

    @property
    def max_depth(self) -> int:
        return int(self._statistics.heights[0])

    @property
    def value(self) -> np.ndarray:
        """`[node, output, class]`: the mean target, or the shares of the classes."""
        return self._statistics.values[:, None]

    @property
    def impurity(self) -> np.ndarray:
        return self._statistics.impurities

    def goes_left(self, node: int, values: np.ndarray) -> np.ndarray:
        """Which of these values of the node's column its split sends left."""
        values, missing_left = np.asarray(values, float), bool(self.missing_go_to_left[node])
        if not np.isnan(self.threshold[node]):
            return np.where(np.isnan(values), missing_left, values <= self.threshold[node])
        words = self._tree.level_sets[int(self._nodes["value"][node]) :]
        words = words[1 : 1 + words[0], None]
        levels = (words >> 32 << 5 | np.arange(32))[words >> np.arange(32) & 1 == 1]
        return np.isin(values, levels) != missing_left

    def apply(self, X: np.ndarray) -> np.ndarray:
        """The leaf of each row of a numeric matrix."""
        X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise ValueError(f"X has shape {X.shape}, but needs {self.n_features} columns.")
        return leaf_indices(self._tree, X, Crew(1))[:, 0]

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        gains = self._statistics.gains[self._is_split]
        importances = np.bincount(self.feature[self._is_split], gains, self.n_features)
        total = importances.sum() if normalize else self.weighted_n_node_samples[0]
        return importances / (total or 1.0)

    @functools.cached_property
    def _statistics(self) -> _Statistics:
        tree, size, leaves = self._tree, self.node_count, np.flatnonzero(~self._is_split)
        counts, heights = np.zeros((2, size), np.int64)
        weights, impurities, gains = np.zeros((3, size))
        counts[leaves], weights[leaves] = tree.leaf_counts, tree.leaf_weights
        impurities[leaves] = tree.leaf_impurities
        values, kinds, stored = (
            np.zeros((size, tree.n_outputs)),
            self._nodes["test"],
            self._nodes["value"],
        )
        values[kinds == NUMBER_LEAF, 0] = stored[kinds == NUMBER_LEAF]
        values[kinds == CLASS_LEAF, stored[kinds == CLASS_LEAF].astype(np.intp)] = 1
        values[kinds == VECTOR_LEAF] = tree.vectors.reshape(-1, tree.n_outputs)
        if self._is_binary:
            values = np.hstack([1 - values, values])
        statistics = _Statistics(counts, weights, values, impurities, gains, heights)
        unfold(self._nodes, *statistics)
        return _Statistics(*map(_read_only, statistics))


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
