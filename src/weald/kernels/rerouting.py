"""What trees answer when a row takes some columns from a donor row.

Only where the donor would turn the other way does the row need a detour, and only from there on.
As in prediction, many walks take their steps together, without a branch on the data.
"""

import numpy as np

from weald.kernels.fitted import MISSING_LEFT, SPARE_COLUMNS, Trees, add_leaf, column_of, goes_left
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, Int32, Struct, size_of, tail
from weald.kernels.native.vectors import (
    LANES,
    bits,
    gather,
    gather_records,
    greater,
    lane_of,
    load,
    lowest_bit,
    splat,
    store,
    where,
)

ROWS_AT_ONCE = 128
PATH_PIECE = 63  # steps, with a bit each
_STEPS_A_ROUND = 4
_NO_GROUP = -1


class Trip(Struct):
    """A row's own walk, or a detour."""

    at: Int32  # the node where it starts, and later its leaf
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

    walks: Buffer[Trip]
    detours: Buffer[Trip]
    leaves: Buffer[np.int32]  # of each row's own walk
    path: Buffer[np.int32]
    stamp: int
    stamps: Buffer[np.int64]  # by group: whether the row in hand already has that detour
    # For each trip that is under way, with room to fill the last vector:
    at: Buffer[np.int32]
    row_starts: Buffer[np.int32]
    own_groups: Buffer[np.int32]
    numbers: Buffer[np.int32]


@kernel
def reroute(trees: Trees, r: Router) -> None:
    n_outputs, walks, detours, leaves = trees.n_outputs * r.n_turns, r.walks, r.detours, r.leaves
    width = (1 + r.n_groups) * n_outputs
    for tree in range(size_of(trees.starts) - 1):
        nodes, sums, row = (
            tail(trees.nodes, trees.starts[tree].node),
            tail(r.sums, tree % r.n_turns),
            0,
        )
        while row < r.n_rows and not r.stop[0]:
            n_walks = n_detours = 0
            while n_walks < ROWS_AT_ONCE and row < r.n_rows:
                walks[n_walks].at, walks[n_walks].row, walks[n_walks].group = 0, row, _NO_GROUP
                n_walks += 1 - r.skipped[tree * r.n_rows + row] if size_of(r.skipped) else 1
                row += 1
            _travel(trees, r, tree, walks, n_walks)
            for i in range(n_walks):
                walk = walks[i]
                leaves[walk.row], n_detours = (
                    walk.at,
                    _list_detours(trees, r, tree, walk, n_detours),
                )
                add_leaf(trees, tree, nodes[walk.at], tail(sums, walk.row * width), 1.0)
            _travel(trees, r, tree, detours, n_detours)
            for i in range(n_detours):
                detour = detours[i]
                change = tail(sums, detour.row * width + (1 + detour.group) * n_outputs)
                add_leaf(trees, tree, nodes[detour.at], change, 1.0)
                add_leaf(trees, tree, nodes[leaves[detour.row]], change, -1.0)


@inlined
def _list_detours(trees: Trees, r: Router, tree: int, walk: Trip, n_listed: int) -> int:
    """For each group, from the first split on the walk's path where the donor turns away."""
    nodes, path, stamps, groups = (
        tail(trees.nodes, trees.starts[tree].node),
        r.path,
        r.stamps,
        r.groups,
    )
    donor, leaf, row, at = (
        tail(r.cells, (walk.row + r.shift) * size_of(groups)),
        walk.at,
        walk.row,
        0,
    )
    r.stamp = stamp = r.stamp + 1
    while at != leaf:
        turns = n_steps = 0
        while at != leaf and n_steps < PATH_PIECE:
            node, path[n_steps] = nodes[at], at
            is_left = leaf < at + node.right
            turns |= (is_left != goes_left(trees, tree, node, donor[column_of(node)])) << n_steps
            at, n_steps = at + where(is_left, 1, node.right), n_steps + 1
        while turns:
            split, turns = path[lowest_bit(turns)], turns & turns - 1
            right, group, detour = (
                nodes[split].right,
                groups[column_of(nodes[split])],
                r.detours[n_listed],
            )
            detour.at, detour.row, detour.group = (
                split + where(leaf < split + right, right, 1),
                row,
                group,
            )
            n_listed, stamps[group] = n_listed + (stamps[group] != stamp), stamp
    return n_listed


@routine
def _travel(trees: Trees, r: Router, tree: int, trips: Buffer[Trip], n_active: int) -> None:
    nodes, at, row_starts = tail(trees.nodes, trees.starts[tree].node), r.at, r.row_starts
    own_groups, numbers = r.own_groups, r.numbers
    for k in range(n_active):
        at[k], own_groups[k], numbers[k] = trips[k].at, trips[k].group, k
        row_starts[k] = trips[k].row * size_of(r.groups)
    while n_active:
        for spare in (at, row_starts, own_groups):  # the last vector repeats the last trip
            store(spare, n_active, splat(spare[n_active - 1]))
        for _ in range(_STEPS_A_ROUND):
            _step_all(trees, r, tree, n_active)
        for k in range(n_active):
            trips[numbers[k]].at = at[k]
        n_kept = 0
        for k in range(n_active):
            node = at[k]
            at[n_kept], row_starts[n_kept] = node, row_starts[k]
            own_groups[n_kept], numbers[n_kept] = own_groups[k], numbers[k]
            n_kept += nodes[node].right != 0
        n_active = n_kept


@inlined
def _step_all(trees: Trees, r: Router, tree: int, n_active: int) -> None:
    nodes, at, row_starts = tail(trees.nodes, trees.starts[tree].node), r.at, r.row_starts
    cells, groups, own_groups, to_donor = (
        r.cells,
        r.groups,
        r.own_groups,
        r.shift * size_of(r.groups),
    )
    for k in range(0, n_active, LANES):
        value, test, right = gather_records(nodes, at, k)
        columns = greater(((test ^ test >> 31) >> 1) - SPARE_COLUMNS, 0)
        is_given = gather(groups, columns) == load(own_groups, k)
        x, before = (
            gather(cells, load(row_starts, k) + columns + where(is_given, to_donor, 0)),
            load(at, k),
        )
        is_left = (
            where(test & MISSING_LEFT != 0, where(x > value, 0, 1), where(x <= value, 1, 0)) != 0
        )
        store(at, k, before + where(is_left & (right != 0), 1, right))
        by_level = bits(test < 0)
        while by_level:
            lane, by_level = lowest_bit(by_level), by_level & by_level - 1
            node = nodes[lane_of(before, lane)]
            step = where(goes_left(trees, tree, node, lane_of(x, lane)), 1, node.right)
            at[k + lane] = lane_of(before, lane) + step
