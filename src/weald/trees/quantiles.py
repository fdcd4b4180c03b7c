"""Quantiles of the training targets that share a row's leaves (Meinshausen, 2006).

A pure leaf is its own target. Any other keeps a sample of its targets, whose size is a power of 2.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from weald.kernels.leaf_samples import DOUBLINGS
from weald.kernels.leaf_targets import Reached, fill_slots, read_leaves
from weald.threads import Crew, spans
from weald.trees.ensemble import Ensemble
from weald.trees.predict import add_leaves, leaf_indices

_BLOCK_WALKS, _SORTED_AT_ONCE = 2**20, 2**17
_COST_OF_A_WALK = 50


class Samples(NamedTuple):
    starts: np.ndarray  # of each node's, and then their end; empty if there are none
    targets: np.ndarray

    @classmethod
    def of(cls, trees: Ensemble) -> "Samples":
        starts, is_impure = np.empty(0, np.int64), trees.leaf_impurities > 0
        if is_impure.any():
            starts = np.zeros(len(trees.nodes) + 1, np.int64)
            doublings = np.searchsorted(DOUBLINGS, trees.leaf_counts, "right")
            starts[1:][trees.nodes["right"] == 0] = is_impure << doublings
            if np.cumsum(starts, out=starts)[-1] != len(trees.leaf_samples):
                raise ValueError("Some of these trees do not keep their leaves' targets.")
        return cls(starts, trees.leaf_samples.astype(float, copy=False))


def leaf_quantiles(
    trees: Ensemble,
    samples: Samples,
    X: Any,
    levels: np.ndarray,
    crew: Crew,
    left_out: np.ndarray | None = None,
) -> np.ndarray:
    """`[row, level]`, from all trees alike, or from those in `left_out[row, tree]`."""
    n_rows, n_trees = X.shape[0], len(trees)
    quantiles = np.empty((n_rows, len(levels)))

    def of_rows(rows: slice) -> None:
        for some, slots in _targets(trees, samples, X[rows]):
            n_used = np.full(len(slots), n_trees)
            if left_out is not None:
                is_used = left_out[rows][some] > 0
                slots[~is_used], n_used = np.inf, is_used.sum(axis=1)
            flat = slots.reshape(len(slots), -1)
            quantiles[rows][some] = _of_slots(flat, n_used * slots.shape[2], levels)

    cost = n_rows * n_trees * _COST_OF_A_WALK
    n_blocks = -(-n_rows * n_trees // (_BLOCK_WALKS * crew.size(cost))) * crew.size(cost)
    crew.map(of_rows, spans(n_rows, -(-n_rows // n_blocks)), cost)
    return quantiles


def _targets(trees: Ensemble, samples: Samples, X: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """Some rows, and their `[row, tree, slot]` targets. All trees fill as many slots."""
    if not len(samples.starts):
        yield slice(None), add_leaves(trees, X, np.zeros((X.shape[0], len(trees), 1)), Crew(1))
        return
    leaves = leaf_indices(trees, X, Crew(1))
    reached = Reached(
        places=leaves, values=np.empty(leaves.shape), widths=np.empty(len(leaves), np.int64)
    )
    read_leaves(trees.native, samples.starts, reached)
    for width in np.unique(reached.widths).tolist():
        alike = np.flatnonzero(reached.widths == width)
        for part in spans(len(alike), _SORTED_AT_ONCE // (width * len(trees)) + 1):
            slots = np.empty((part.stop - part.start, len(trees), width))
            fill_slots(reached, samples.targets, alike[part], slots)
            yield alike[part], slots


def _of_slots(slots: np.ndarray, counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """At Weibull's positions, below which a new draw falls as often whatever the count."""
    slots.sort(axis=1)
    lasts, rows = counts[:, None] - 1, np.arange(len(slots))[:, None]
    positions = (levels * (lasts + 2) - 1).clip(0, lasts)
    below = positions.astype(np.intp)
    low, high = slots[rows, below], slots[rows, np.minimum(below + 1, lasts)]
    return low + (positions - below) * (high - low)
