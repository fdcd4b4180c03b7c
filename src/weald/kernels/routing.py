"""Sending the rows of an encoded table through a tree, by parting lists of them.

The rows fall into blocks that depend on the table alone, so that floating sums taken block by
block do not depend on the threads. A shard is a run of blocks, and one task of a job.
"""

import functools

import numpy as np

from weald.kernels.columns import code_mask
from weald.kernels.fitted import MISSING_LEFT, SPARE_COLUMNS, Node, has_level
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, Int32, Shared, Struct, size_of, tail, word_at
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    bits,
    gather,
    load,
    permute,
    splat,
    store,
    vector,
    where,
)
from weald.kernels.state import MISSING, Grower, Table
from weald.kernels.team import Team, share

_BY_LEVEL = -1  # in place of a cut
_MOVE = 4 * LANES
STEPS_A_PASS = 256


@functools.cache
def moves() -> np.ndarray:
    """For each set of lanes: an order with those first, one with those last, and their number."""
    is_left = np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1
    orders = [np.argsort(key, kind="stable") for key in (-is_left, is_left)]
    return np.hstack([*orders, is_left.sum(axis=1, keepdims=True).repeat(2 * LANES, 1)]).astype(
        np.int32
    )


class Run(Struct):
    """A node's part of `Rows.order`, within one shard."""

    start: Int32
    size: Int32


class Rows(Struct):
    table: Table
    team: Shared[Team]
    n_blocks: int
    block_starts: Buffer[np.int64]  # multiples of LANES, and then the end
    n_shards: int
    order: Buffer[np.int32]  # rising within each run
    spare: Buffer[np.int32]
    most_nodes: int
    runs: Buffer[Run]  # [shard, node]
    most_levels: int
    goes_left: Buffer[np.int32]  # [shard, code]
    moves: Buffer[np.int32]
    chosen: Buffer[np.int32]  # [shard, step]: where its move starts
    # For a sparse table, one column's codes, each XOR that of zero; all zero between uses.
    scattered: Buffer[np.int32]
    scattered_bytes: Buffer[np.uint8]

    route_shard: int  # the kernel's address
    grower: Shared[Grower]  # whose latest tree is followed
    placed: Buffer[np.float64]  # unless it is empty, only rows that are zero here are sent
    leaves: Buffer[np.int32]  # the node that each row has reached


@inlined
def first_block(rows: Rows, shard: int) -> int:
    return shard * rows.n_blocks // rows.n_shards


@inlined
def block_start(rows: Rows, block: int) -> int:
    return rows.block_starts[block]


@inlined
def shard_start(rows: Rows, shard: int) -> int:
    return block_start(rows, first_block(rows, shard))


@inlined
def runs_of(rows: Rows, shard: int) -> Buffer[Run]:
    return tail(rows.runs, shard * rows.most_nodes)


@inlined
def latest_tree(g: Grower) -> tuple[Buffer[Node], int]:
    """Its nodes, and their number."""
    start = g.out.starts[g.n_trees - 1].node
    return tail(g.out.nodes, start), g.out.starts[g.n_trees].node - start


@inlined
def mark_leaf(rows: Rows, run: Run, node: int) -> None:
    order, leaves = tail(rows.order, run.start), rows.leaves
    for i in range(run.size):
        leaves[order[i]] = node


@kernel
def route(rows: Rows, g: Grower) -> None:
    """Set `leaves` by the grower's latest tree."""
    rows.grower = g
    share(rows.team, rows.route_shard, rows, rows.n_shards, 2 * rows.table.n_rows)


@kernel
def route_shard(rows: Rows, shard: int, _: int) -> None:
    g, runs, start = rows.grower, runs_of(rows, shard), shard_start(rows, shard)
    order, placed, size = tail(rows.order, start), rows.placed, 0
    for row in range(start, shard_start(rows, shard + 1)):
        order[size] = row
        size += placed[row] == 0 if size_of(placed) else 1
    runs[0].start, runs[0].size = start, size
    nodes, n_nodes = latest_tree(g)
    level_sets = tail(g.out.level_sets, g.out.starts[g.n_trees - 1].level_set)
    for at in range(n_nodes):
        node = nodes[at]
        if node.right == 0:
            mark_leaf(rows, runs[at], at)
            continue
        test = max(node.test, ~node.test)
        column, missing_left = (test >> 1) - SPARE_COLUMNS, test & MISSING_LEFT
        if node.test < 0:
            cut = by_level(rows, shard, column, tail(level_sets, int(node.value)), missing_left)
        else:
            cut = _last_code_within(rows.table, column, node.value)
        part_run(rows, shard, column, cut, missing_left, at, at + 1, at + node.right)


@inlined
def _last_code_within(table: Table, column: int, threshold: float) -> int:
    start = table.value_starts[column]
    code, remaining = MISSING, table.value_starts[column + 1] - start + 1
    while remaining > 1:
        half = remaining >> 1
        code += where(table.values[start + code + half] <= threshold, half, 0)
        remaining -= half
    return code


@inlined
def by_level(
    rows: Rows, shard: int, column: int, level_set: Buffer[np.int64], missing_left: int
) -> int:
    """Prepare `part_run` for a level split, and return what it takes as the cut."""
    table, goes_left = rows.table, tail(rows.goes_left, shard * rows.most_levels)
    start, goes_left[MISSING] = table.value_starts[column], missing_left
    for code in range(1, table.value_starts[column + 1] - start + 1):
        goes_left[code] = missing_left ^ has_level(level_set, 0, int(table.values[start + code]))
    return _BY_LEVEL


@routine
def part_run(
    rows: Rows,
    shard: int,
    column: int,
    cut: int,
    missing_left: int,
    node: int,
    left: int,
    right: int,
) -> None:
    """Part a node's run between its children. Codes up to `cut` go left."""
    table, runs = rows.table, runs_of(rows, shard)
    start, size, n_left = runs[node].start, runs[node].size, 0
    order, spare = tail(rows.order, start), tail(rows.spare, start)
    codes, width = tail(table.by_column, column * table.n_rows * table.width), table.width
    mask, zero, first_cell, end_cell = code_mask(table), 0, 0, 0
    if table.is_sparse and size:
        codes, width, mask, zero = rows.scattered_bytes, 4, -1, table.zero_codes[column]
        first_cell = _first_cell_from(table, column, order[0])
        end_cell = _first_cell_from(table, column, order[size - 1] + 1)
    for cell in range(first_cell, end_cell):
        rows.scattered[table.column_rows[cell]] = table.column_codes[cell] ^ zero

    goes_left, first = tail(rows.goes_left, shard * rows.most_levels), 1 - missing_left
    moves, chosen, i = rows.moves, tail(rows.chosen, shard * STEPS_A_PASS), 0
    while i + LANES <= size:
        # Two short loops overlap their steps better than one long one.
        n_steps, numbers = min((size - i) >> 2, STEPS_A_PASS), tail(order, i)
        if width == 1 and cut != _BY_LEVEL:  # the usual case, which then compiles apart
            _choose_moves(chosen, n_steps, numbers, codes, 1, mask, 0, first, cut, goes_left)
        else:
            _choose_moves(chosen, n_steps, numbers, codes, width, mask, zero, first, cut, goes_left)
        for step in range(n_steps):
            move, four = tail(moves, chosen[step]), load(order, i)
            store(order, n_left, permute(four, load(move, 0)))
            store(spare, i - n_left, permute(four, load(move, LANES)))
            n_left, i = n_left + move[2 * LANES], i + LANES
    for rest in range(i, size):
        order[n_left] = spare[rest - n_left] = row = order[rest]
        n_left += (
            _lefts(splat(word_at(codes, row * width) & mask ^ zero), first, cut, goes_left) & 1
        )
    for i in range(size - n_left):
        order[n_left + i] = spare[i]

    for cell in range(first_cell, end_cell):
        rows.scattered[table.column_rows[cell]] = 0
    runs[left].start, runs[left].size = start, n_left
    runs[right].start, runs[right].size = start + n_left, size - n_left


@inlined
def _choose_moves(
    chosen: Buffer[np.int32],
    n_steps: int,
    order: Buffer[np.int32],
    codes: Buffer[np.uint8],
    width: int,
    mask: int,
    zero: int,
    first: int,
    cut: int,
    goes_left: Buffer[np.int32],
) -> None:
    for step in range(n_steps):
        four = tail(order, step * LANES)
        a, b = word_at(codes, four[0] * width), word_at(codes, four[1] * width)
        c, d = word_at(codes, four[2] * width), word_at(codes, four[3] * width)
        chosen[step] = _lefts(vector(a, b, c, d) & mask ^ zero, first, cut, goes_left) * _MOVE


@inlined
def _lefts(codes: Vector, first: int, cut: int, goes_left: Buffer[np.int32]) -> int:
    """Bit i says whether lane i goes left."""
    return bits(
        gather(goes_left, codes) != 0 if cut == _BY_LEVEL else (codes >= first) & (codes <= cut)
    )


@inlined
def _first_cell_from(table: Table, column: int, row: int) -> int:
    low, high = table.column_starts[column], table.column_starts[column + 1]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if table.column_rows[middle] < row else (low, middle)
    return low
