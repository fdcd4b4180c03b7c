"""Sending rows down fitted trees.

A walk is one row in one tree. Several take their steps together, and no step branches on the
data, so their cache misses overlap. Finished walks are dropped every few steps. Each step also
fetches a little of the next tree, which comes far faster in order than walks would bring it.

A row's cells are laid out so that a step needs no test for missing values or for leaves:

    without NaN    NaN NaN | x0 | x1 | ...                   a node reads cell test >> 1
    with NaN       NaN NaN NaN NaN | x0 x0' | x1 x1' | ...   a node reads cell test

where x' is -inf for NaN, and so goes left. A leaf reads NaN, goes right, and stays where it is.
Dense rows lie one after another. Sparse ones mostly take the same path, so they lie side by side.
"""

import math

import numpy as np
from numba import uint32

from weald.kernels.fitted import (
    MISSING_LEFT,
    SPARE_COLUMNS,
    Node,
    Trees,
    add_leaf,
    goes_left,
)
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Int32, Struct, prefetch, size_of, tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    bit_length,
    bits,
    gather,
    gather_records,
    greater,
    load,
    lowest_bit,
    store,
    where,
)

MOST_WALKS, WALKS_A_STEP = 256, 2 * LANES
_STEPS_A_ROUND = 4
_FARTHEST_ROOT = 2**29  # node numbers within a group of walks have 31 bits


class Walk(Struct):
    tree: Int32
    row: Int32
    leaf: int


class Descent(Struct):
    """One thread's block of rows, and its scratch memory."""

    cells: Buffer[np.float64]
    n_rows: int
    row_step: int  # from a cell to the same cell of the next row
    cell_step: int  # and to the row's next cell
    shift: int  # 1 without NaN, else 0
    walks: Buffer[Walk]
    unfetched: int  # the next tree's first node that is yet to be fetched, and its end
    end_fetched: int
    # For each walk that is under way, with room to fill the last step:
    at: Buffer[np.int32]
    row_starts: Buffer[np.int32]
    numbers: Buffer[np.int32]
    by_level: Buffer[np.int32]  # the steps, and their lanes, that have met a level split


@inlined
def _start_row(descent: Descent, row: int) -> Buffer[np.float64]:
    cells = tail(descent.cells, row * descent.row_step)
    for cell in range(SPARE_COLUMNS * (2 - descent.shift)):
        cells[cell * descent.cell_step] = math.nan
    return cells


@inlined
def _set_cell(cells: Buffer[np.float64], step: int, shift: int, column: int, x: float) -> None:
    if shift:
        cells[(SPARE_COLUMNS + column) * step] = x
    else:
        cells[2 * (SPARE_COLUMNS + column) * step] = x
        cells[(2 * (SPARE_COLUMNS + column) + 1) * step] = where(math.isnan(x), -math.inf, x)


@kernel
def lay_out(descent: Descent, X: Buffer[np.float64], n_columns: int) -> None:
    """Copy dense rows into the cells."""
    shift = 1
    for i in range(size_of(X)):
        shift &= X[i] == X[i]
    descent.n_rows, descent.shift = size_of(X) // n_columns, shift
    descent.row_step, descent.cell_step = (SPARE_COLUMNS + n_columns) * (2 - shift), 1
    for row in range(descent.n_rows):
        cells, values = _start_row(descent, row), tail(X, row * n_columns)
        for column in range(n_columns):
            _set_cell(cells, 1, shift, column, values[column])


@kernel
def scatter(
    descent: Descent,
    starts: Buffer[np.int64],
    columns: Buffer[np.int32],
    values: Buffer[np.float64],
    most_rows: int,
    shift: int,
    clears: bool,
) -> None:
    """Write sparse rows into cells that are zero, or make those cells zero again."""
    descent.n_rows, descent.shift = size_of(starts) - 1, shift
    descent.row_step, descent.cell_step = 1, most_rows
    for row in range(descent.n_rows):
        cells = _start_row(descent, row)
        for i in range(starts[row], starts[row + 1]):
            _set_cell(cells, most_rows, shift, columns[i], 0.0 if clears else values[i])


@inlined
def _level_step(trees: Trees, descent: Descent, k: int, node: Node) -> int:
    cell = (~node.test & ~MISSING_LEFT) >> descent.shift
    x = descent.cells[descent.row_starts[k] + cell * descent.cell_step]
    tree = descent.walks[descent.numbers[k]].tree
    return where(goes_left(trees, tree, node, x), 1, node.right)


@inlined
def _step_four(
    nodes: Buffer[Node],
    at: Buffer[np.int32],
    k: int,
    cells: Buffer[np.float64],
    row_starts: Buffer[np.int32],
    shift: int,
    step: int,
    has_levels: bool,
) -> tuple[Vector, int]:
    """The next nodes of the walks from k on, and the lanes that stay at a level split."""
    value, test, right = gather_records(nodes, at, k)
    lanes = bits(test < 0)
    if has_levels:
        test, right = greater(test, 0), where(test < 0, 0, right)
    x = gather(cells, load(row_starts, k) + (test >> shift) * step)
    return load(at, k) + where(x <= value, 1, right), lanes


@inlined
def _step_all(
    trees: Trees, nodes: Buffer[Node], descent: Descent, n_active: int, step: int, has_levels: bool
) -> None:
    cells, shift, at, row_starts = descent.cells, descent.shift, descent.at, descent.row_starts
    by_level, n_by_level, ahead = descent.by_level, 0, tail(trees.nodes, descent.unfetched)
    descent.unfetched = min(descent.unfetched + (n_active >> 1), descent.end_fetched)
    for k in range(0, n_active, WALKS_A_STEP):
        prefetch(ahead, k >> 1)  # four nodes fill a cache line
        first, lanes = _step_four(nodes, at, k, cells, row_starts, shift, step, has_levels)
        second, more = _step_four(nodes, at, k + LANES, cells, row_starts, shift, step, has_levels)
        store(at, k, first)
        store(at, k + LANES, second)
        if has_levels:
            by_level[n_by_level] = k << WALKS_A_STEP | more << LANES | lanes
            n_by_level += lanes | more != 0
    for i in range(n_by_level):
        lanes = by_level[i] & (1 << WALKS_A_STEP) - 1
        while lanes:
            k = (by_level[i] >> WALKS_A_STEP) + lowest_bit(lanes)
            at[k] += _level_step(trees, descent, k, nodes[at[k]])
            lanes &= lanes - 1


@inlined
def _walk(trees: Trees, first_root: int, descent: Descent, n_active: int) -> None:
    nodes, walks = tail(trees.nodes, first_root), descent.walks
    at, row_starts, numbers = descent.at, descent.row_starts, descent.numbers
    # Few walks end before the depth of a balanced tree.
    n_nodes = trees.starts[walks[0].tree + 1].node - trees.starts[walks[0].tree].node
    n_steps = max(bit_length(n_nodes) - 2, _STEPS_A_ROUND)
    while n_active:
        for spare in (at, row_starts, numbers):  # the last step repeats the last walk
            for lane in range(WALKS_A_STEP):
                spare[n_active + lane] = spare[n_active - 1]
        for _ in range(n_steps):
            if size_of(trees.level_sets):  # each case compiles apart
                _step_all(trees, nodes, descent, n_active, descent.cell_step, True)
            elif descent.cell_step > 1:
                _step_all(trees, nodes, descent, n_active, descent.cell_step, False)
            else:
                _step_all(trees, nodes, descent, n_active, 1, False)
        n_kept = 0
        for k in range(n_active):
            node, number = at[k], numbers[k]
            walks[number].leaf = first_root + node
            at[n_kept], row_starts[n_kept], numbers[n_kept] = node, row_starts[k], number
            n_kept += nodes[node].right != 0
        n_active, n_steps = n_kept, _STEPS_A_ROUND


@inlined
def _add_leaf(trees: Trees, walk: Walk, totals: Buffer[np.float64], n_turns: int) -> None:
    turn = walk.row * n_turns
    if n_turns > 1:
        turn += uint32(walk.tree) % uint32(n_turns)
    add_leaf(trees, walk.tree, trees.nodes[walk.leaf], tail(totals, turn * trees.n_outputs), 1.0)


@kernel
def descend(
    trees: Trees,
    first_tree: int,
    end_tree: int,
    descent: Descent,
    skipped: Buffer[np.uint8],
    totals: Buffer[np.float64],
    leaves: Buffer[np.int64],
) -> None:
    """Write `leaves[row, tree]`, or if that is empty add to `totals[row, turn, output]`.

    Each row's leaves are added in tree order, and the trees take the turns in rotation. Unless
    `skipped[tree, row >> 3]` is empty, its bit `row & 7` leaves a row out of a tree.
    """
    walks, row_step, n_trees = descent.walks, descent.row_step, size_of(trees.starts) - 1
    at, row_starts, numbers = descent.at, descent.row_starts, descent.numbers
    n_rows, tree, row, descent.unfetched = descent.n_rows, first_tree, 0, 0
    n_turns = size_of(totals) // (n_rows * trees.n_outputs)
    while tree < end_tree:
        n_walks, first_root, root = 0, trees.starts[tree].node, 0
        while n_walks < MOST_WALKS and tree < end_tree and root < _FARTHEST_ROOT:
            skips = tail(skipped, tree * ((n_rows + 7) >> 3))
            while n_walks < MOST_WALKS and row < n_rows:
                walks[n_walks].tree, walks[n_walks].row = tree, row
                at[n_walks], row_starts[n_walks], numbers[n_walks] = root, row * row_step, n_walks
                n_walks += 1 - (skips[row >> 3] >> (row & 7) & 1) if size_of(skipped) else 1
                row += 1
            if row == n_rows:
                tree, row, root = tree + 1, 0, trees.starts[tree + 1].node - first_root
        ahead = tree + (row > 0)
        descent.unfetched = max(descent.unfetched, trees.starts[ahead].node)
        descent.end_fetched = trees.starts[min(ahead + 1, end_tree)].node
        _walk(trees, first_root, descent, n_walks)
        for i in range(n_walks):
            walk = walks[i]
            if size_of(leaves):
                leaves[walk.row * n_trees + walk.tree] = walk.leaf - trees.starts[walk.tree].node
            else:
                _add_leaf(trees, walk, totals, n_turns)
