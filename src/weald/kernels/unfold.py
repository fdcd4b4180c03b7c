"""What follows from a tree's leaves: the statistics of its inner nodes, and the paths to them."""

import numpy as np

from weald.kernels.fitted import Node, Trees, add_leaf
from weald.kernels.native.compiler import kernel
from weald.kernels.native.memory import Buffer, size_of, tail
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


@kernel
def add_up(nodes: Buffer[Node], sums: Buffer[np.float64]) -> None:
    """Give each split in `sums[node, any]` the total of its leaves."""
    width = size_of(sums) // size_of(nodes)
    for at in range(size_of(nodes) - 1, -1, -1):
        for i in range(at * width, (at + 1) * width if nodes[at].right else 0):
            sums[i] = sums[i + width] + sums[i + nodes[at].right * width]


@kernel
def weigh_nodes(
    trees: Trees,
    leaf_weights: Buffer[np.float64],
    weights: Buffer[np.float64],
    heights: Buffer[np.int32],
    means: Buffer[np.float64],
) -> None:
    """Write each node's weight and height, and add each mean leaf to `means[tree, output]`."""
    for tree in range(size_of(trees.starts) - 1):
        root, leaf = trees.starts[tree].node, trees.starts[tree + 1].leaf
        for at in range(trees.starts[tree + 1].node - 1, root - 1, -1):
            right = trees.nodes[at].right
            if right:
                weights[at] = weights[at + 1] + weights[at + right]
                heights[at] = max(heights[at + 1], heights[at + right]) + 1
            else:
                leaf -= 1
                weights[at], heights[at] = leaf_weights[leaf], 0
        for at in range(root, trees.starts[tree + 1].node):
            if trees.nodes[at].right == 0:
                share = weights[at] / weights[root]
                add_leaf(trees, tree, trees.nodes[at], tail(means, tree * trees.n_outputs), share)
