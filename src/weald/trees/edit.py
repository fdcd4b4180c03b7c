"""What follows from fitted trees: copies with other leaves or columns, and the pruning path."""

import dataclasses

import numpy as np

from weald.kernels.fitted import NUMBER_LEAF, VECTOR_LEAF, Node
from weald.kernels.pruning import Group, group_splits
from weald.kernels.truncation import Truncation, truncate
from weald.trees.ensemble import Ensemble, copied, split_fields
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
    nodes, n_outputs = copied(ensemble.nodes), outputs.shape[1]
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
    nodes, shares = copied(ensemble.nodes), ensemble.vectors.reshape(-1, ensemble.n_outputs)
    is_number = nodes["test"] == NUMBER_LEAF
    nodes["value"][is_number] = nodes["value"][is_number] > 0.5
    votes, rows = np.zeros_like(shares), np.arange(len(shares))
    for start, count in zip(np.cumsum([0, *n_classes]), n_classes, strict=False):
        if len(shares):
            votes[rows, start + shares[:, start : start + count].argmax(axis=1)] = 1
    return dataclasses.replace(ensemble, nodes=nodes, vectors=votes.ravel())


def truncated(
    ensemble: Ensemble, max_depth: int, min_split_rows: int, has_counts: bool
) -> Ensemble:
    """The trees that these limits would have grown, good only for predicting.

    `has_counts` says that the outputs are shares of classes.
    """
    n_outputs, sizes = ensemble.n_outputs, np.diff(ensemble.starts["node"])
    n_leaves = int(np.minimum((sizes + 1) // 2, 2 ** min(max_depth, 31)).sum())
    cut = Truncation(
        max_depth=max_depth,
        min_split_rows=min_split_rows if min_split_rows > 2 else 0,
        has_whole_sums=has_counts and ensemble.leaf_weights.dtype.kind == "u",
        leaf_counts=ensemble.leaf_counts[: None if min_split_rows > 2 else 0].astype(np.int64),
        leaf_weights=ensemble.leaf_weights.astype(float),
        node_values=ensemble.node_values,
        rows_before=np.zeros(sizes.max() + 1, np.int64),
        stack=np.empty(2 * sizes.max(), np.int64),
        sums=np.empty(n_outputs),
    )
    short = dataclasses.replace(
        ensemble,
        starts=np.zeros_like(ensemble.starts),
        nodes=np.empty(2 * n_leaves, Node.dtype),
        vectors=np.empty(n_leaves * n_outputs * (n_outputs > 1)),
    )
    truncate(ensemble.native, cut, short.native)
    return short.part(0, len(short))


def on_columns(tree: Ensemble, columns: np.ndarray) -> Ensemble:
    """A tree that reads `X[:, columns]` as this one reads X. The columns are sorted."""
    nodes, (own, _, by_level) = copied(tree.nodes), split_fields(tree.nodes)
    moves = 2 * (np.searchsorted(columns, own) - own) * (own >= 0)
    nodes["test"] += np.where(by_level, -moves, moves)
    return dataclasses.replace(tree, nodes=nodes)
