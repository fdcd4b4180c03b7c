"""What follows from fitted trees: copies with other leaves or columns, and the pruning path."""

import dataclasses

import numpy as np

from weald.kernels.fitted import MISSING_LEFT, NUMBER_LEAF, SPARE_COLUMNS, VECTOR_LEAF
from weald.kernels.pruning import Group, group_splits
from weald.trees.ensemble import Ensemble
from weald.trees.view import Tree


def pruning_path(view: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The penalties at which a tree loses its weakest branch, and its impurity after each."""
    groups, is_leaf = np.zeros(view.node_count, Group.dtype), view.children_left < 0
    weights = view.weighted_n_node_samples
    group_splits(view.packed.nodes, view.gains / weights[0], groups)
    grown = weights[is_leaf] @ view.impurity[is_leaf] / weights[0]
    steps = groups[~is_leaf & (groups["is_absorbed"] == 0)]
    steps = steps[np.argsort(steps["alpha"], kind="stable")]
    return np.append(0.0, steps["alpha"]), np.cumsum(np.append(grown, steps["gain"]))


def with_outputs(ensemble: Ensemble, outputs: np.ndarray) -> Ensemble:
    """Trees whose leaves give their rows of `outputs[node, output]`."""
    nodes, n_outputs = ensemble.nodes.copy(), outputs.shape[1]
    is_leaf, starts = nodes["right"] == 0, ensemble.starts.copy()
    starts["vector"] = starts["leaf"] * n_outputs * (n_outputs > 1)
    values, vectors = outputs[is_leaf, 0], np.empty(0)
    if n_outputs > 1:
        tree_starts = np.repeat(starts["vector"][:-1], np.diff(starts["leaf"]))
        values, vectors = np.arange(len(values)) * n_outputs - tree_starts, outputs[is_leaf].ravel()
    nodes["test"][is_leaf] = VECTOR_LEAF if n_outputs > 1 else NUMBER_LEAF
    nodes["value"][is_leaf] = values
    changed = {"n_outputs": n_outputs, "starts": starts, "nodes": nodes, "vectors": vectors}
    return dataclasses.replace(ensemble, **changed)


def scaled(ensemble: Ensemble, factors: np.ndarray) -> Ensemble:
    """Trees of one number a leaf, each times its factor."""
    return with_outputs(ensemble, ensemble.leaf_outputs() * ensemble.by_node(factors)[:, None])


def voting(ensemble: Ensemble, n_classes: list[int]) -> Ensemble:
    """Trees whose leaves give all to their likeliest class, or of several to the first."""
    nodes, shares = ensemble.nodes.copy(), ensemble.vectors.reshape(-1, ensemble.n_outputs)
    is_number = nodes["test"] == NUMBER_LEAF
    nodes["value"][is_number] = nodes["value"][is_number] > 0.5
    votes, rows = np.zeros_like(shares), np.arange(len(shares))
    for start, count in zip(np.cumsum([0, *n_classes]), n_classes, strict=False):
        if len(shares):
            votes[rows, start + shares[:, start : start + count].argmax(axis=1)] = 1
    return dataclasses.replace(ensemble, nodes=nodes, vectors=votes.ravel())


def on_columns(tree: Ensemble, columns: np.ndarray) -> Ensemble:
    """A tree that reads `X[:, columns]` as this one reads X. The columns are sorted."""
    nodes = tree.nodes.copy()
    tests = nodes["test"][nodes["right"] > 0]
    plain = np.maximum(tests, ~tests)
    positions = np.searchsorted(columns, (plain >> 1) - SPARE_COLUMNS)
    plain = (positions + SPARE_COLUMNS) << 1 | plain & MISSING_LEFT
    nodes["test"][nodes["right"] > 0] = np.where(tests < 0, ~plain, plain)
    return dataclasses.replace(tree, nodes=nodes)
