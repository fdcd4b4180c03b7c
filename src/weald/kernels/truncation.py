"""Cutting fitted trees back to those that tighter limits would have grown."""

import numpy as np

from weald.kernels.fitted import NUMBER_LEAF, VECTOR_LEAF, Extent, Node, Trees, add_leaf
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Struct, size_of, tail


class Truncation(Struct):
    max_depth: int
    min_split_rows: int
    # Whether outputs times weights are whole numbers. Adding those up gives the grower's very bits,
    # so that tied votes stay tied.
    has_whole_sums: bool
    leaf_counts: Buffer[np.int64]
    leaf_weights: Buffer[np.float64]
    node_values: Buffer[np.float64]  # empty where they follow from the leaves'
    # Scratch for one tree: the rows in the leaves before each node, and the right children to come.
    rows_before: Buffer[np.int64]
    stack: Buffer[np.int64]
    sums: Buffer[np.float64]


@kernel
def truncate(trees: Trees, cut: Truncation, out: Trees) -> None:
    """Write the nodes and vectors of `out`, which shares the level sets of `trees`."""
    for tree in range(size_of(trees.starts) - 1):
        start, stack, rows_before = trees.starts[tree], cut.stack, cut.rows_before
        nodes, end = tail(trees.nodes, start.node), trees.starts[tree + 1].node - start.node
        leaf = start.leaf
        for at in range(end if cut.min_split_rows else 0):
            is_leaf = nodes[at].right == 0
            rows_before[at + 1] = rows_before[at] + cut.leaf_counts[leaf] * is_leaf
            leaf += is_leaf
        first, last = out.starts[tree], out.starts[tree + 1]
        last.node, last.vector = first.node, first.vector
        last.level_set = trees.starts[tree + 1].level_set
        at, depth, top, leaf = 0, 0, 0, start.leaf
        while True:  # the subtree in hand is the nodes from `at` to `end`
            out.nodes[last.node] = nodes[at]
            is_small = rows_before[end] - rows_before[at] < cut.min_split_rows
            if nodes[at].right and depth < cut.max_depth and not is_small:
                stack[top], stack[top + 1], stack[top + 2] = end, depth + 1, last.node
                at, end, depth, top = at + 1, at + nodes[at].right, depth + 1, top + 3
                last.node += 1
                continue
            _merge_leaves(trees, cut, tree, at, end, leaf)
            _write_leaf(cut, out, out.nodes[last.node], nodes[at], first, last)
            last.node, leaf = last.node + 1, leaf + (end - at + 1) // 2
            if top == 0:
                break
            top -= 3
            at, end, depth = end, stack[top], stack[top + 1]
            out.nodes[stack[top + 2]].right = last.node - stack[top + 2]


@inlined
def _merge_leaves(trees: Trees, cut: Truncation, tree: int, root: int, end: int, leaf: int) -> None:
    """Put the outputs of a subtree, whose first leaf is `leaf`, in `cut.sums`."""
    start, sums, n_outputs, total = trees.starts[tree], cut.sums, trees.n_outputs, 0.0
    if size_of(cut.node_values):
        for output in range(n_outputs):
            sums[output] = cut.node_values[start.node_value + root * n_outputs + output]
        return
    for output in range(n_outputs):
        sums[output] = 0.0
    for at in range(start.node + root, start.node + end):
        node = trees.nodes[at]
        if node.right:
            continue
        weight = cut.leaf_weights[leaf] if end - root > 1 else 1.0
        leaf, total = leaf + 1, total + weight
        add_leaf(trees, tree, node, sums, weight)
    for output in range(n_outputs if end - root > 1 else 0):
        sums[output] = (np.rint(sums[output]) if cut.has_whole_sums else sums[output]) / total


@inlined
def _write_leaf(
    cut: Truncation, out: Trees, leaf: Node, old: Node, first: Extent, last: Extent
) -> None:
    if out.n_outputs == 1:
        leaf.value, leaf.test, leaf.right = cut.sums[0], NUMBER_LEAF, 0
    elif old.right or old.test == VECTOR_LEAF:
        leaf.value, leaf.test, leaf.right = last.vector - first.vector, VECTOR_LEAF, 0
        for output in range(out.n_outputs):
            out.vectors[last.vector + output] = cut.sums[output]
        last.vector += out.n_outputs
