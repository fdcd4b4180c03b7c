"""What follows from a tree's leaves: the statistics of its inner nodes, and the paths to them."""

import numpy as np

from weald.kernels.fitted import Node, Trees
from weald.kernels.native.compiler import kernel
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.native.vectors import where


@kernel
def unfold(
    nodes: Buffer[Node],
    n_targets: int,
    counts: Buffer[np.int64],
    weights: Buffer[np.float64],
    values: Buffer[np.float64],
    impurities: Buffer[np.float64],
    gains: Buffer[np.float64],
    heights: Buffer[np.int64],
) -> None:
    """Fill in the inner nodes of arrays that are set at the leaves. `values` is [node, output].

    Impurities and gains are those of Gini and squared error.
    """
    n_outputs = size_of(values) // size_of(nodes)
    for at in range(size_of(nodes) - 1, -1, -1):
        if nodes[at].right <= 0:
            continue
        left, right = at + 1, at + nodes[at].right
        counts[at] = counts[left] + counts[right]
        weights[at] = weights[left] + weights[right]
        heights[at] = max(heights[left], heights[right]) + 1
        left_share, right_share = weights[left] / weights[at], weights[right] / weights[at]
        between = 0.0
        for output in range(n_outputs):
            a, b = values[left * n_outputs + output], values[right * n_outputs + output]
            values[at * n_outputs + output] = a * left_share + b * right_share
            between += (a - b) * (a - b) * left_share * right_share / n_targets
        gains[at] = between * weights[at]
        impurities[at] = impurities[left] * left_share + impurities[right] * right_share + between


@kernel
def trace_paths(
    trees: Trees, leaves: Buffer[np.int64], ends: Buffer[np.int64], path: Buffer[np.int64]
) -> None:
    """List the nodes above `leaves[row, tree]` row by row, and where each row's list ends.

    An empty `path` only counts them.
    """
    n_trees, size = size_of(trees.starts) - 1, 0
    for row in range(size_of(ends)):
        for tree in range(n_trees):
            at = trees.starts[tree].node
            leaf = at + leaves[row * n_trees + tree]
            while True:
                if size_of(path):
                    path[size] = at
                size, right = size + 1, trees.nodes[at].right
                if right == 0:
                    break
                at += where(leaf >= at + right, right, 1)
        ends[row] = size
