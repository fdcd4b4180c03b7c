"""Quantiles of the training targets that share a row's leaves (Meinshausen, 2006).

A pure leaf is its own target. Any other keeps a sample of its targets, whose size is a power of 2.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from weald.kernels.leaf_samples import DOUBLINGS
from weald.kernels.leaf_targets import SIZE_BITS, TAG, count_slots, fill_slots
from weald.threads import Crew, spans
from weald.trees.ensemble import Ensemble, copied
from weald.trees.predict import add_leaves

_BLOCK_WALKS, _SORTED_AT_ONCE = 2**22, 2**16
_COST_OF_A_WALK, _COST_OF_A_SLOT = 40, 10


class Samples(NamedTuple):
    trees: Ensemble  # with tags in the impure leaves
    targets: np.ndarray

    @classmethod
    def of(cls, trees: Ensemble) -> "Samples":
        leaves, is_impure = np.flatnonzero(trees.nodes["right"] == 0), trees.leaf_impurities > 0
        sizes = 1 << np.searchsorted(DOUBLINGS, trees.leaf_counts[is_impure], "right")
        if sizes.sum() != len(trees.leaf_samples):
            raise ValueError("Some of these trees do not keep their leaves' targets.")
        if not (trees.nodes["value"][leaves] > TAG).all():
            raise ValueError("The targets are too large for quantiles.")
        if len(sizes):
            nodes, places = (
                copied(trees.nodes),
                np.cumsum(sizes) - sizes,
            )
            tags = np.array(TAG).view(np.int64) | places << SIZE_BITS | sizes
            nodes["value"][leaves[is_impure]] = tags.view(float)
            trees = dataclasses.replace(trees, nodes=nodes)
        return cls(trees, trees.leaf_samples.astype(float, copy=False))


def leaf_quantiles(
    samples: Samples, X: Any, levels: np.ndarray, crew: Crew, left_out: np.ndarray | None = None
) -> np.ndarray:
    """`[row, level]`, from all trees alike, or from those in `left_out[row, tree]`."""
    blocks = spans(X.shape[0], _BLOCK_WALKS // len(samples.trees) + 1)
    parts = ((X[rows], None if left_out is None else left_out[rows]) for rows in blocks)
    return np.vstack([_of_block(samples, block, levels, crew, used) for block, used in parts])


def _of_block(
    samples: Samples, X: Any, levels: np.ndarray, crew: Crew, left_out: np.ndarray | None
) -> np.ndarray:
    n_rows, n_trees = X.shape[0], len(samples.trees)
    quantiles, n_walks = np.empty((n_rows, len(levels))), n_rows * n_trees

    # Threads share out the trees, so that each tree is fetched from memory only once.
    def walk(some: slice) -> np.ndarray:
        values = np.zeros((n_rows, some.stop - some.start))
        return add_leaves(samples.trees.part(some.start, some.stop), X, values, Crew(1))

    def of_rows(rows: slice) -> None:
        values = np.hstack([part[rows] for part in parts])
        widths = np.empty(len(values), np.int64)
        count_slots(values, widths)
        for width in np.unique(widths).tolist():
            alike = np.flatnonzero(widths == width)
            slots, n_used = values[alike, :, None], np.full(len(alike), n_trees)
            if width:
                fill_slots(slots, samples.targets, slots := np.empty((len(alike), n_trees, width)))
            if left_out is not None:
                is_used = left_out[rows][alike] > 0
                slots[~is_used], n_used = np.inf, is_used.sum(axis=1)
            flat = slots.reshape(len(alike), -1)
            quantiles[rows][alike] = _of_slots(flat, n_used * slots.shape[2], levels)

    cost = n_walks * _COST_OF_A_WALK
    parts = crew.map(walk, spans(n_trees, -(-n_trees // crew.size(cost))), cost)
    crew.map(of_rows, spans(n_rows, _SORTED_AT_ONCE // n_trees + 1), n_walks * _COST_OF_A_SLOT)
    return quantiles


def _of_slots(slots: np.ndarray, counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """At Weibull's positions, below which a new draw falls as often whatever the count."""
    slots.sort(axis=1)
    lasts, rows = counts[:, None] - 1, np.arange(len(slots))[:, None]
    positions = (levels * (lasts + 2) - 1).clip(0, lasts)
    below = positions.astype(np.intp)
    low, high = slots[rows, below], slots[rows, np.minimum(below + 1, lasts)]
    return low + (positions - below) * (high - low)
