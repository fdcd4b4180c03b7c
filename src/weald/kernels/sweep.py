"""Adding up small trees for many rows.

Every split is tried on every row, from the leaves up: it picks, lane by lane, one of its
children's outputs. For a few dozen splits that beats following each row's own path.
"""

import numpy as np

from weald.kernels.fitted import MISSING_LEFT, SPARE_COLUMNS, Node, Trees
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Struct, size_of, tail
from weald.kernels.native.vectors import LANES, Vector, add_to, load, splat, store, where

ROWS_A_STEP = 4 * LANES


class Sweep(Struct):
    """One thread's scratch memory, for `n_rows` rows at a time."""

    n_rows: int  # a multiple of ROWS_A_STEP
    columns: Buffer[np.int64]  # those that some split reads
    places: Buffer[np.int64]  # of each column in `columns`
    cells: Buffer[np.float64]  # [place, row]
    outputs: Buffer[np.float64]  # [slot, row]
    # A stack: the slots of subtrees whose parents are to come, then free ones.
    slots: Buffer[np.int64]
    sums: Buffer[np.float64]  # [output, row]


@kernel
def sweep(
    trees: Trees, s: Sweep, X: Buffer[np.float64], totals: Buffer[np.float64], n_outputs: int
) -> None:
    """Add tree t to `totals[row, t % n_outputs]`, in tree order. No split may be by level."""
    n_rows, n_columns = size_of(totals) // n_outputs, size_of(s.places)
    columns, cells, sums, stride = s.columns, s.cells, s.sums, s.n_rows
    for first in range(0, n_rows, stride):
        size = min(stride, n_rows - first)
        for row in range(size):
            values = tail(X, (first + row) * n_columns)
            for place in range(size_of(columns)):
                cells[place * stride + row] = values[columns[place]]
            for output in range(n_outputs):
                sums[output * stride + row] = totals[(first + row) * n_outputs + output]
        for tree in range(size_of(trees.starts) - 1):
            start, end = trees.starts[tree].node, trees.starts[tree + 1].node
            _add_tree(s, tail(trees.nodes, start), end - start, size, tree % n_outputs)
        for row in range(size):
            for output in range(n_outputs):
                totals[(first + row) * n_outputs + output] = sums[output * stride + row]


@inlined
def _add_tree(s: Sweep, nodes: Buffer[Node], n_nodes: int, size: int, output: int) -> None:
    outputs, slots, stride, top = s.outputs, s.slots, s.n_rows, 0
    for at in range(n_nodes - 1, -1, -1):
        node = nodes[at]
        if node.right == 0:
            continue
        left, right = nodes[at + 1], nodes[at + node.right]
        left_splits, right_splits = left.right != 0, right.right != 0
        # Writing over a child's outputs would compile to masked stores, which are slow.
        out, lowest = tail(outputs, slots[top] * stride), top - left_splits - right_splits
        sides = (
            tail(outputs, slots[lowest + right_splits] * stride),
            tail(outputs, slots[lowest] * stride),
        )
        x = tail(s.cells, s.places[(node.test >> 1) - SPARE_COLUMNS] * stride)
        if left_splits and right_splits:
            _pick(node, x, size, out, sides, True, True, 0.0, 0.0)
        elif left_splits:
            _pick(node, x, size, out, sides, True, False, 0.0, right.value)
        elif right_splits:
            _pick(node, x, size, out, sides, False, True, left.value, 0.0)
        else:
            _pick(node, x, size, out, sides, False, False, left.value, right.value)
        slots[top], slots[lowest], top = slots[lowest], slots[top], lowest + 1
    sums, root = tail(s.sums, output * stride), tail(outputs, slots[0] * stride)
    for row in range(0, size, LANES):
        add_to(sums, row, _outputs(root, row, top != 0, nodes[0].value))


@inlined
def _outputs(of_rows: Buffer[np.float64], row: int, splits: bool, of_leaf: float) -> Vector:
    return load(of_rows, row) if splits else splat(of_leaf)


@inlined
def _pick(
    node: Node,
    x: Buffer[np.float64],
    size: int,
    out: Buffer[np.float64],
    sides: tuple[Buffer[np.float64], Buffer[np.float64]],
    left_splits: bool,
    right_splits: bool,
    left_leaf: float,
    right_leaf: float,
) -> None:
    threshold, missing_left, start = node.value, node.test & MISSING_LEFT, 0
    while start < size:
        for step in range(ROWS_A_STEP // LANES):
            row = start + step * LANES
            left = _outputs(sides[0], row, left_splits, left_leaf)
            right = _outputs(sides[1], row, right_splits, right_leaf)
            if missing_left:
                store(out, row, where(load(x, row) > threshold, right, left))
            else:
                store(out, row, where(load(x, row) <= threshold, left, right))
        start += ROWS_A_STEP
