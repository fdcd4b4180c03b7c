"""Sending rows down fitted trees.

Many walks, each one row in one tree, take a step in turn. No step waits for the one before or
branches on the data, so their cache misses overlap. A walk leaves the list at its leaf.
"""

import math

import numpy as np

from weald.kernels.fitted import BY_LEVEL, FLAG_BITS, MISSING_LEFT, VECTOR_LEAF, Trees, has_level
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, Struct, prefetch, size_of, tail
from weald.kernels.native.vectors import where

MOST_WALKS = 256


class Walk(Struct):
    node: int
    cells: int  # where its row starts
    tree: np.int32
    row: np.int32


class Descent(Struct):
    """One thread's scratch memory."""

    walks: Buffer[Walk]
    active: Buffer[np.int32]


@inlined
def _walk(
    trees: Trees, cells: Buffer[np.float64], descent: Descent, n_walks: int, is_plain: bool
) -> None:
    nodes, walks, active = trees.nodes, descent.walks, descent.active
    for i in range(n_walks):
        active[i] = i
    while n_walks:
        n_kept = 0
        for k in range(n_walks):
            i = active[k]
            walk = walks[i]
            at = walk.node
            node = nodes[at]
            test, right = node.test, node.right
            x = cells[walk.cells + (test >> FLAG_BITS)]
            goes_left = x <= node.value
            if not is_plain:
                missing_left = test & MISSING_LEFT != 0
                goes_left |= math.isnan(x) & missing_left
                if test & BY_LEVEL and not math.isnan(x):
                    offset = trees.starts[walk.tree].level_set + int(node.value)
                    goes_left = has_level(trees.level_sets, offset, int(x)) != missing_left
            is_split = right > 0
            walk.node = at = at + where(is_split, where(goes_left, 1, right), 0)
            prefetch(nodes, at)
            active[n_kept] = i
            n_kept += is_split
        n_walks = n_kept


@routine
def _finish_walks(
    trees: Trees,
    cells: Buffer[np.float64],
    descent: Descent,
    n_walks: int,
    is_plain: bool,
    totals: Buffer[np.float64],
    leaves: Buffer[np.int64],
) -> None:
    if is_plain:  # the constant gives this call a loop of its own
        _walk(trees, cells, descent, n_walks, True)
    else:
        _walk(trees, cells, descent, n_walks, False)
    n_outputs, n_trees = trees.n_outputs, size_of(trees.starts) - 1
    for i in range(n_walks):
        walk = descent.walks[i]
        leaf, start = trees.nodes[walk.node], trees.starts[walk.tree]
        if size_of(leaves):
            leaves[walk.row * n_trees + walk.tree] = walk.node - start.node
        elif leaf.right == VECTOR_LEAF:
            values = tail(trees.vectors, start.vector + int(leaf.value))
            for output in range(n_outputs):
                totals[walk.row * n_outputs + output] += values[output]
        else:
            totals[walk.row * n_outputs - 1 - leaf.right] += leaf.value


@kernel
def descend(
    trees: Trees,
    first_tree: int,
    end_tree: int,
    cells: Buffer[np.float64],
    n_columns: int,
    skipped: Buffer[np.uint8],
    descent: Descent,
    totals: Buffer[np.float64],
    leaves: Buffer[np.int64],
) -> None:
    """Write `leaves[row, tree]`, or if that is empty add the leaves to `totals[row, output]`.

    Each row's leaves are added in tree order. Unless `skipped[tree, row >> 3]` is empty, its bit
    `row & 7` leaves a row out of a tree.
    """
    n_rows, has_missing = size_of(cells) // n_columns, False
    for i in range(size_of(cells)):
        has_missing |= math.isnan(cells[i])
    is_plain = size_of(trees.level_sets) == 0 and not has_missing
    walks, n_walks, skips = descent.walks, 0, size_of(skipped) > 0
    for tree in range(first_tree, end_tree):
        root, skipped_here = trees.starts[tree].node, tail(skipped, tree * ((n_rows + 7) >> 3))
        for row in range(n_rows):
            walk = walks[n_walks]
            walk.node, walk.cells, walk.tree, walk.row = root, row * n_columns, tree, row
            n_walks += 1 - (skipped_here[row >> 3] >> (row & 7) & 1) if skips else 1
            if n_walks == MOST_WALKS:
                _finish_walks(trees, cells, descent, n_walks, is_plain, totals, leaves)
                n_walks = 0
    _finish_walks(trees, cells, descent, n_walks, is_plain, totals, leaves)
