"""One fitted tree in the arrays that scikit-learn's `tree_` has."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from weald.kernels.unfold import unfold
from weald.threads import Crew
from weald.trees.ensemble import Ensemble, split_fields
from weald.trees.predict import decision_paths, leaf_indices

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

    def __init__(
        self, tree: Ensemble, n_features: int, n_outputs: int, n_classes: list[int]
    ) -> None:
        self.packed, self._nodes = tree, tree.nodes
        self._is_split, self._is_binary = tree.nodes["right"] > 0, n_classes in ([1], [2])
        self.n_features, self.n_outputs = n_features, n_outputs
        self.n_classes = np.array(n_classes or [1] * n_outputs)
        self.max_n_classes = int(self.n_classes.max())
        self.node_count = self.capacity = len(tree.nodes)
        self.n_leaves = len(tree.leaf_counts)

    def _at_splits(self, values: np.ndarray, at_leaves: float) -> np.ndarray:
        return _read_only(np.where(self._is_split, values, at_leaves))

    @functools.cached_property
    def children_left(self) -> np.ndarray:
        return self._at_splits(np.arange(self.node_count) + 1, NO_CHILD)

    @functools.cached_property
    def children_right(self) -> np.ndarray:
        return self._at_splits(np.arange(self.node_count) + self._nodes["right"], NO_CHILD)

    @functools.cached_property
    def feature(self) -> np.ndarray:
        return self._at_splits(split_fields(self._nodes)[0], UNDEFINED)

    @functools.cached_property
    def threshold(self) -> np.ndarray:
        by_level = self._nodes["test"] < 0
        return self._at_splits(np.where(by_level, np.nan, self._nodes["value"]), UNDEFINED)

    @functools.cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return self._at_splits(split_fields(self._nodes)[1].astype(np.uint8), 0)

    @property
    def n_node_samples(self) -> np.ndarray:
        return self._statistics.counts

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self._statistics.weights

    @property
    def max_depth(self) -> int:
        return int(self._statistics.heights[0])

    @functools.cached_property
    def value(self) -> np.ndarray:
        """`[node, output, class]`: the predicted target, or the shares of the classes."""
        values, starts = self._statistics.values, np.cumsum(self.n_classes) - self.n_classes
        padded = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        for output, (start, count) in enumerate(zip(starts, self.n_classes, strict=True)):
            padded[:, output, :count] = values[:, start : start + count]
        return _read_only(padded)

    @property
    def gains(self) -> np.ndarray:
        """By how much each split lowers the weighted impurity."""
        return self._statistics.gains

    @property
    def impurity(self) -> np.ndarray:
        return self._statistics.impurities

    def goes_left(self, node: int, values: np.ndarray) -> np.ndarray:
        """Which of these values of the node's column its split sends left."""
        values, missing_left = np.asarray(values, float), bool(self.missing_go_to_left[node])
        if not np.isnan(self.threshold[node]):
            return np.where(np.isnan(values), missing_left, values <= self.threshold[node])
        levels = self.packed.levels_in(int(self._nodes["value"][node]))
        return np.isin(values, levels) != missing_left

    def _rows(self, X: Any) -> Any:
        X = X.tocoo().tocsr() if issparse(X) else np.asarray(X)  # which adds up repeated cells
        if X.ndim != 2 or X.shape[1] != self.n_features or X.shape[0] == 0:
            raise ValueError(f"X has shape {X.shape}; it needs rows of {self.n_features} columns.")
        return X

    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row of a numeric matrix."""
        return leaf_indices(self.packed, self._rows(X), Crew(1))[:, 0]

    def decision_path(self, X: Any) -> Any:
        return decision_paths(self.packed, self._rows(X), Crew(1))

    def predict(self, X: Any) -> np.ndarray:
        """The `value` of each row's leaf."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        gains = self._statistics.gains[self._is_split]
        importances = np.bincount(self.feature[self._is_split], gains, self.n_features)
        total = importances.sum() if normalize else self.weighted_n_node_samples[0]
        return importances / (total or 1.0)

    @functools.cached_property
    def _statistics(self) -> _Statistics:
        tree, size, leaves = self.packed, self.node_count, np.flatnonzero(~self._is_split)
        counts, heights = np.zeros((2, size), np.int64)
        weights, impurities, gains = np.zeros((3, size))
        counts[leaves], weights[leaves] = tree.leaf_counts, tree.leaf_weights
        impurities[leaves] = tree.leaf_impurities
        values = self._with_first_class(tree.leaf_outputs())
        statistics = _Statistics(counts, weights, values, impurities, gains, heights)
        unfold(self._nodes, self.n_outputs, *statistics)

        if len(tree.node_values):
            values[:] = self._with_first_class(tree.node_values.reshape(size, -1))
        if len(tree.node_impurities):
            impurities[:], splits = tree.node_impurities, np.flatnonzero(self._is_split)
            totals = weights * impurities
            drops = totals[splits] - totals[splits + 1] - totals[self.children_right[splits]]
            gains[splits] = np.maximum(drops, 0)
        return _Statistics(*map(_read_only, statistics))

    def _with_first_class(self, outputs: np.ndarray) -> np.ndarray:
        return np.hstack([1 - outputs, outputs]) if self._is_binary else outputs


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
