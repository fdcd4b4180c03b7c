"""Quantiles of the training targets that share a row's leaves (Meinshausen, 2006).

A pure leaf is its own target. Any other keeps a sample of its targets, whose size is a power of 2.
"""

from typing import Any

import numpy as np

from weald.kernels.leaf_samples import DOUBLINGS
from weald.threads import Crew, spans
from weald.trees.ensemble import Ensemble
from weald.trees.predict import leaf_indices

_BLOCK_WALKS, _SORTED_AT_ONCE = 2**20, 2**17
_COST_OF_A_WALK = 50


def sample_starts(trees: Ensemble) -> np.ndarray:
    """Where each node's samples start, and then their end. Empty if there are none."""
    if not len(trees.leaf_samples):
        return np.empty(0, np.uint8)
    sizes = np.zeros(len(trees.nodes) + 1, np.min_scalar_type(len(trees.leaf_samples)))
    doublings = np.searchsorted(DOUBLINGS, trees.leaf_counts, "right")
    sizes[1:][trees.nodes["right"] == 0] = (trees.leaf_impurities > 0) << doublings
    return np.cumsum(sizes, out=sizes)


def leaf_quantiles(
    trees: Ensemble,
    starts: np.ndarray,
    X: Any,
    levels: np.ndarray,
    crew: Crew,
    left_out: np.ndarray | None = None,
) -> np.ndarray:
    """`[row, level]`, from all trees alike, or from those in `left_out[row, tree]`."""
    n_rows, n_trees = X.shape[0], len(trees)
    quantiles = np.empty((n_rows, len(levels)))

    def of_rows(rows: slice) -> None:
        leaves = leaf_indices(trees, X[rows], Crew(1))
        leaves += trees.starts["node"][:-1]
        values, widths = trees.nodes["value"][leaves], np.ones(len(leaves), int)
        if len(starts):
            firsts = starts[leaves]
            sizes = (starts[1:][leaves] - firsts).astype(np.uint8)
            widths = sizes.max(axis=1).clip(1).astype(int)
        for width in np.unique(widths).tolist():
            alike = np.flatnonzero(widths == width)
            for some in (
                alike[part] for part in spans(len(alike), _SORTED_AT_ONCE // (width * n_trees) + 1)
            ):
                # Each tree fills as many slots, so all weigh the same.
                slots, n_used = (
                    np.repeat(values[some, :, None], width, axis=2),
                    np.full(len(some), n_trees),
                )
                if len(starts):
                    is_sampled = sizes[some] > 0
                    places = np.arange(width) & sizes[some][is_sampled, None] - 1
                    slots[is_sampled] = trees.leaf_samples[firsts[some][is_sampled, None] + places]
                if left_out is not None:
                    is_used = left_out[rows][some] > 0
                    slots[~is_used], n_used = np.inf, is_used.sum(axis=1)
                quantiles[rows][some] = _of_slots(
                    slots.reshape(len(some), -1), n_used * width, levels
                )

    cost = n_rows * n_trees * _COST_OF_A_WALK
    n_blocks = -(-n_rows * n_trees // (_BLOCK_WALKS * crew.size(cost))) * crew.size(cost)
    crew.map(of_rows, spans(n_rows, -(-n_rows // n_blocks)), cost)
    return quantiles


def _of_slots(slots: np.ndarray, counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """At Weibull's positions, below which a new draw falls as often whatever the count."""
    slots.sort(axis=1)
    lasts, rows = counts[:, None] - 1, np.arange(len(slots))[:, None]
    positions = (levels * (lasts + 2) - 1).clip(0, lasts)
    below = positions.astype(np.intp)
    low, high = slots[rows, below], slots[rows, np.minimum(below + 1, lasts)]
    return low + (positions - below) * (high - low)
