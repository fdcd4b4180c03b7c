"""What trees answer when a row takes some columns from a donor row.

Only where the donor would turn the other way does the row need another walk, and only from there
on. As in prediction, many walks take their steps in turn, without a branch on the data.
"""

import numpy as np

from weald.kernels.fitted import Trees, add_leaf, column_of, goes_left
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Int32, Struct, size_of, tail
from weald.kernels.native.vectors import where

ROWS_AT_ONCE = 128


class Detour(Struct):
    at: Int32  # the node
    row: Int32
    group: Int32


class Router(Struct):
    """One thread's scratch memory, for a block of rows."""

    n_rows: int
    shift: int  # a row's donor is this many rows on, around the block
    n_turns: int  # trees of one output take turns among this many
    n_groups: int
    groups: Buffer[np.int32]  # of each column; a group's columns come from the donor together
    cells: Buffer[np.float64]  # [row, column], and then the first `shift` rows again
    skipped: Buffer[np.uint8]  # [tree, row]; may be empty
    sums: Buffer[np.float64]  # [row, 1 + group, output]: of the leaves, then of each group's change
    stop: Buffer[np.uint8]

    stamp: int
    stamps: Buffer[np.int64]  # [row at once, group]: whether the row already has that detour
    leaves: Buffer[np.int32]  # [row at once]
    active: Buffer[np.int32]
    detours: Buffer[Detour]


@kernel
def reroute(trees: Trees, r: Router) -> None:
    n_outputs = trees.n_outputs * r.n_turns
    width = (1 + r.n_groups) * n_outputs
    for tree in range(size_of(trees.starts) - 1):
        nodes, turn, row = tail(trees.nodes, trees.starts[tree].node), tree % r.n_turns, 0
        while row < r.n_rows and not r.stop[0]:
            first, row = row, min(row + ROWS_AT_ONCE, r.n_rows)
            n_detours = _walk_rows(trees, r, tree, first, row - first)
            _walk_detours(trees, r, tree, first, n_detours)
            sums, leaves, detours = tail(r.sums, first * width + turn), r.leaves, r.detours
            for own in range(row - first):
                if leaves[own] >= 0:
                    add_leaf(trees, tree, nodes[leaves[own]], tail(sums, own * width), 1.0)
            for i in range(n_detours):
                detour = detours[i]
                change = tail(sums, detour.row * width + (1 + detour.group) * n_outputs)
                add_leaf(trees, tree, nodes[detour.at], change, 1.0)
                add_leaf(trees, tree, nodes[leaves[detour.row]], change, -1.0)


@inlined
def _walk_rows(trees: Trees, r: Router, tree: int, first: int, n_rows: int) -> int:
    """Find each row's leaf, or -1 if it is skipped. Returns the number of detours listed."""
    nodes, n_columns = tail(trees.nodes, trees.starts[tree].node), size_of(r.groups)
    cells, donors = tail(r.cells, first * n_columns), tail(r.cells, (first + r.shift) * n_columns)
    leaves, active, detours, groups, stamps = r.leaves, r.active, r.detours, r.groups, r.stamps
    r.stamp += 1
    stamp, n_groups, n_active, n_detours = r.stamp, r.n_groups, 0, 0
    for row in range(n_rows):
        is_skipped = size_of(r.skipped) and r.skipped[tree * r.n_rows + first + row]
        leaves[row], active[n_active] = -1 if is_skipped else 0, row
        n_active += (leaves[row] == 0) & (nodes[0].right != 0)
    while n_active:
        n_kept = 0
        for k in range(n_active):
            row = active[k]
            at = leaves[row]
            node = nodes[at]
            cell, group = row * n_columns + column_of(node), groups[column_of(node)]
            is_left, last = (
                goes_left(trees, tree, node, cells[cell]),
                stamps[row * n_groups + group],
            )
            turns = (is_left != goes_left(trees, tree, node, donors[cell])) & (last != stamp)
            stamps[row * n_groups + group], step = (
                where(turns, stamp, last),
                where(is_left, 1, node.right),
            )
            detour, n_detours = detours[n_detours], n_detours + turns
            detour.at, detour.row, detour.group = at + 1 + node.right - step, row, group
            leaves[row], active[n_kept] = at + step, row
            n_kept += nodes[at + step].right != 0
        n_active = n_kept
    return n_detours


@inlined
def _walk_detours(trees: Trees, r: Router, tree: int, first: int, n_detours: int) -> None:
    nodes, n_columns = tail(trees.nodes, trees.starts[tree].node), size_of(r.groups)
    cells, to_donor = tail(r.cells, first * n_columns), r.shift * n_columns
    active, detours, groups, n_active = r.active, r.detours, r.groups, 0
    for number in range(n_detours):
        active[n_active] = number
        n_active += nodes[detours[number].at].right != 0
    while n_active:
        n_kept = 0
        for k in range(n_active):
            number = active[k]
            detour = detours[number]
            node = nodes[detour.at]
            cell = detour.row * n_columns + column_of(node)
            x = cells[cell + where(groups[column_of(node)] == detour.group, to_donor, 0)]
            at = detour.at + where(goes_left(trees, tree, node, x), 1, node.right)
            detour.at, active[n_kept] = at, number
            n_kept += nodes[at].right != 0
        n_active = n_kept
