"""Building the fitted form from arrays that came from outside, and so may hold anything."""

import numpy as np

from weald.kernels.fitted import (
    CLASS_LEAF,
    NUMBER_LEAF,
    VECTOR_LEAF,
    Extent,
    Node,
    Trees,
    column_of,
)
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Struct, size_of
from weald.kernels.native.vectors import bit_length, where

SOUND, BAD_SHAPE, BAD_COLUMN, BAD_LEAF, BAD_LEVELS = range(5)


class Loose(Struct):
    """Nodes in preorder, without their links and offsets."""

    tests: Buffer[np.int32]
    thresholds: Buffer[np.float64]  # one for each split
    leaf_values: Buffer[np.float64]
    n_columns: int
    n_levels: Buffer[np.int32]  # by column, up to the last categorical one
    stack: Buffer[np.int64]


@kernel
def link_nodes(loose: Loose, out: Trees) -> int:
    """Write `out.nodes`, checking every index. Returns the first fault.

    The caller has checked that `out.starts` rise to the ends of the arrays, and that a tree of n
    leaves has 2n - 1 nodes.
    """
    nodes, stack, tests = out.nodes, loose.stack, loose.tests
    for tree in range(size_of(out.starts) - 1):
        start, end, top = out.starts[tree], out.starts[tree + 1], 0
        leaf, vector, words = start.leaf, 0, 0
        for at in range(start.node, end.node):
            node = nodes[at]
            node.test, node.right = tests[at], 0
            if NUMBER_LEAF <= node.test <= VECTOR_LEAF:
                if leaf == end.leaf or (top == 0) != (at + 1 == end.node):
                    return BAD_SHAPE
                node.value, leaf = (
                    where(node.test == VECTOR_LEAF, 1.0 * vector, loose.leaf_values[leaf]),
                    leaf + 1,
                )
                vector += out.n_outputs * (node.test == VECTOR_LEAF)
                if not _is_sound_leaf(node, out.n_outputs):
                    return BAD_LEAF
                if top:
                    top -= 1
                    nodes[stack[top]].right = at + 1 - stack[top]
                continue
            if at + 1 - leaf > end.node - end.leaf:
                return BAD_SHAPE
            node.value, stack[top], top = loose.thresholds[at - leaf], at, top + 1
            if not 0 <= column_of(node) < loose.n_columns or node.value != node.value:
                return BAD_COLUMN
            if node.test < 0:
                node.value, size = (
                    words,
                    _set_size(loose, out, start.level_set + words, end, column_of(node)),
                )
                if size == 0:
                    return BAD_LEVELS
                words += size
        if top or vector != end.vector - start.vector or words != end.level_set - start.level_set:
            return BAD_SHAPE
    return SOUND


@inlined
def _is_sound_leaf(leaf: Node, n_outputs: int) -> bool:
    if leaf.test == CLASS_LEAF:
        return n_outputs > 1 and 0 <= leaf.value < n_outputs and leaf.value == int(leaf.value)
    return (leaf.test == NUMBER_LEAF) == (n_outputs == 1)


@inlined
def _set_size(loose: Loose, out: Trees, at: int, end: Extent, column: int) -> int:
    """With its length; 0 if it is not a set of the column's levels."""
    if at >= end.level_set or column >= size_of(loose.n_levels):
        return 0
    size, last = out.level_sets[at], -1
    if not 0 < size < end.level_set - at:
        return 0
    for i in range(at + 1, at + 1 + size):
        group, members = out.level_sets[i] >> 32, out.level_sets[i] & 0xFFFFFFFF
        if group <= last or 32 * group + max(bit_length(members), 1) > loose.n_levels[column]:
            return 0
        last = group
    return size + 1


@kernel
def preorder(
    left: Buffer[np.int64],
    right: Buffer[np.int64],
    order: Buffer[np.int64],
    stack: Buffer[np.int64],
) -> int:
    """List the nodes below node 0, and return how many, or -1 if they form no tree.

    A leaf's left child is negative.
    """
    n_listed, top, stack[0] = 0, 1, 0
    while top:
        top -= 1
        node = stack[top]
        if not 0 <= node < size_of(left) or n_listed == size_of(order):
            return -1
        order[n_listed], n_listed = node, n_listed + 1
        if left[node] >= 0:
            stack[top], stack[top + 1], top = right[node], left[node], top + 2
    return n_listed
