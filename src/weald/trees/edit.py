"""New trees from fitted ones: pruned, voting, or on renumbered columns."""

import dataclasses

import numpy as np

from weald.kernels.fitted import MISSING_LEFT, NUMBER_LEAF, SPARE_COLUMNS, VECTOR_LEAF
from weald.kernels.pruning import Group, group_splits
from weald.trees.ensemble import Ensemble, one_tree
from weald.trees.view import Tree


def _split_groups(view: Tree) -> np.ndarray:
    groups = np.zeros(view.node_count, Group.dtype)
    group_splits(view.packed.nodes, view.gains / view.weighted_n_node_samples[0], groups)
    return groups


def pruning_path(view: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The penalties at which a tree loses its weakest branch, and its impurity after each."""
    groups, is_leaf = _split_groups(view), view.children_left < 0
    weights = view.weighted_n_node_samples
    grown = weights[is_leaf] @ view.impurity[is_leaf] / weights[0]
    steps = groups[~is_leaf & (groups["is_absorbed"] == 0)]
    steps = steps[np.argsort(steps["alpha"], kind="stable")]
    return np.append(0.0, steps["alpha"]), np.cumsum(np.append(grown, steps["gain"]))


def pruned(view: Tree, alpha: float) -> Ensemble:
    """The tree without the branches that gain no more than `alpha` for each split."""
    tree, size = view.packed, view.node_count
    goes_on = (view.children_left >= 0) & (_split_groups(view)["alpha"] > alpha)
    # A subtree is a run of nodes. Drop those that a run below a new leaf covers.
    tops = np.flatnonzero(~goes_on)
    covers = np.bincount(tops + 1, minlength=size + 1)
    covers -= np.bincount(tops + view.subtree_sizes[tops], minlength=size + 1)
    is_kept = np.cumsum(covers)[:size] == 0
    kept, numbers = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1

    nodes, is_leaf = tree.nodes[kept], ~goes_on[kept]
    nodes["right"] = np.where(is_leaf, 0, numbers[view.children_right[kept]] - numbers[kept])
    leaves = kept[is_leaf]
    is_new = is_leaf & (view.children_left[kept] >= 0)
    nodes["test"][is_new] = VECTOR_LEAF if tree.n_outputs > 1 else NUMBER_LEAF
    nodes["value"][is_new] = view.outputs[kept[is_new], 0]
    has_vector = nodes["test"] == VECTOR_LEAF
    nodes["value"][has_vector] = np.arange(has_vector.sum()) * tree.n_outputs
    return one_tree(
        tree.n_outputs,
        nodes=nodes,
        vectors=view.outputs[kept[has_vector]].ravel(),
        level_sets=tree.level_sets,
        leaf_counts=view.n_node_samples[leaves],
        leaf_weights=view.weighted_n_node_samples[leaves],
        leaf_impurities=view.impurity[leaves],
        node_values=view.outputs[kept].ravel() if len(tree.node_values) else tree.node_values,
        node_impurities=view.impurity[kept] if len(tree.node_impurities) else tree.node_impurities,
    )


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
