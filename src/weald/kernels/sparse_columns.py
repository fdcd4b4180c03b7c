"""Reading a node's codes from a sparse table.

The entries that are zero in all of a batch's columns cannot be told apart by it, so they are
merged into one. The searches then see a small node that has the same cuts as the real one.
"""

import numpy as np

from weald.kernels.candidates import MEETING_DRAW
from weald.kernels.columns import NO_CODE, note_ranges
from weald.kernels.entries import add_entry
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, prefetch, size_of, tail
from weald.kernels.native.vectors import LANES, gather, greater, lesser, load, splat, store, where
from weald.kernels.randomness import below, draw
from weald.kernels.state import ABSOLUTE, COUNT, MISSING, SPREAD, SUMS, WEIGHT, Grower, Summary

_COST_OF_A_SEARCH = 12  # of one row for a column, in cells scanned
_AHEAD = 6
_STAMPS = 2**16  # narrow ones stay in the cache
_MOST_SHUFFLED = 1024  # beyond this many columns, a node draws among those that it has


@kernel
def enter_sparse_node(g: Grower) -> None:
    """Note where the node's rows are and, if that is quicker than trying, its non-zero columns."""
    node, sparse, table = g.node, g.sparse, g.table
    sparse.whole, sparse.has_totals, sparse.stamp = node, False, sparse.stamp + 1
    if sparse.stamp == _STAMPS:
        for stamps in sparse.row_stamps, sparse.column_stamps:
            for i in range(size_of(stamps)):
                stamps[i] = 0
        sparse.stamp = 1
    entries, positions, stamps, stamp = (
        node.entries,
        sparse.positions,
        sparse.row_stamps,
        sparse.stamp,
    )
    for i in range(node.size):
        row = entries[i].row
        positions[row], stamps[row] = i, stamp
    sparse.knows_columns = node.size * table.n_columns <= g.draws.wanted * table.n_rows
    if not sparse.knows_columns:
        return
    stamps, present, n_present = sparse.column_stamps, sparse.present, 0
    starts, columns = table.row_starts, table.row_columns
    for i in range(node.size):
        prefetch(starts, entries[min(i + 2 * _AHEAD, node.size - 1)].row)
        ahead = starts[entries[min(i + _AHEAD, node.size - 1)].row]
        for line in range(4):
            prefetch(columns, ahead + 16 * line)
        for cell in range(starts[entries[i].row], starts[entries[i].row + 1]):
            present[n_present] = column = columns[cell]
            n_present += stamps[column] != stamp
            stamps[column] = stamp
    if g.n_columns_in_use > _MOST_SHUFFLED:
        _draw_among_present(g, n_present)


@inlined
def _draw_among_present(g: Grower, n_present: int) -> None:
    """Shuffle only the node's own columns, and take as many as a full shuffle would have met."""
    draws, present = g.draws, g.sparse.present
    if size_of(g.tree_columns) or draws.size < g.table.n_columns:
        n_present = 0
        for place in range(draws.size):
            present[n_present] = column = draws.pool[place]
            n_present += g.sparse.column_stamps[column] == g.sparse.stamp
    n_met, stream = n_present, draw(g.batch.stream, MEETING_DRAW)
    if draws.wanted < draws.size:
        n_met = 0
        for i in range(draws.wanted):
            n_met += below(draw(stream, i), draws.size - i) < n_present - n_met
    draws.pool, draws.size, draws.wanted = present, n_present, n_met


@routine
def _find_cells(g: Grower, column: int, found: Buffer[np.int64]) -> int:
    """List the column's stored cells in the node, each as code << 32 | entry."""
    table, node, n_found = g.table, g.node, 0
    rows, codes = table.column_rows, table.column_codes
    start, end = table.column_starts[column], table.column_starts[column + 1]
    if node.size * _COST_OF_A_SEARCH >= end - start:
        positions, stamps, stamp = g.sparse.positions, g.sparse.row_stamps, g.sparse.stamp
        for cell in range(start, end):
            found[n_found] = cell
            n_found += stamps[rows[cell]] == stamp
        for k in range(n_found):
            found[k] = codes[found[k]] << 32 | positions[rows[found[k]]]
        return n_found
    starts, columns = table.row_starts, table.row_columns
    for entry in range(node.size):
        row = node.entries[entry].row
        cell, remaining = starts[row], starts[row + 1] - starts[row]
        while remaining > 1:
            half = remaining >> 1
            cell += where(columns[cell + half] <= column, half, 0)
            remaining -= half
        if remaining and columns[cell] == column:
            found[n_found] = table.row_codes[cell] << 32 | entry
            n_found += 1
    return n_found


@kernel
def read_sparse_column(g: Grower, column: int) -> None:
    codes, found, zero = g.kept_codes, g.sparse.found, g.table.zero_codes[column]
    for i in range(g.node.size):
        codes[i * LANES] = zero
    for k in range(_find_cells(g, column, found)):
        codes[(found[k] & 0xFFFFFFFF) * LANES] = found[k] >> 32


@kernel
def read_sparse_batch(g: Grower, n_lanes: int) -> None:
    batch, sparse, node = g.batch, g.sparse, g.node
    found, ends, n_found = sparse.found, sparse.found_ends, 0
    for lane in range(n_lanes):
        n_found += _find_cells(g, batch.columns[lane], tail(found, n_found))
        ends[lane] = n_found
    batch.live = 0
    if n_found == 0:
        return
    has_room = (n_found + 1) * node.n_channels <= size_of(sparse.stats)
    if 2 * n_found < node.size and has_room and g.limits.criterion != ABSOLUTE:
        _merge_zeros(g, n_found)

    codes, zeros, lane = batch.codes, gather(g.table.zero_codes, load(batch.columns, 0)), 0
    for i in range(node.size):
        store(codes, i * LANES, zeros)
    for k in range(n_found):
        while k == ends[lane]:
            lane += 1
        codes[(found[k] & 0xFFFFFFFF) * LANES + lane] = found[k] >> 32
    least, high = splat(NO_CODE), splat(MISSING)
    for i in range(node.size):
        least, high = lesser(least, load(codes, i * LANES)), greater(high, load(codes, i * LANES))
    note_ranges(g, least, high)


@inlined
def _merge_zeros(g: Grower, n_found: int) -> None:
    """Shrink `g.node` to the entries found and, first, one for all the others."""
    node, sparse = g.node, g.sparse
    found, slots, stats, width = sparse.found, sparse.slots, sparse.stats, node.n_channels
    if not sparse.has_totals:
        _add_up_node(node, sparse.totals)
        sparse.has_totals = True
    size = 1
    for k in range(n_found):
        entry = found[k] & 0xFFFFFFFF
        is_new, sparse.slot_entries[size] = slots[entry] == 0, entry
        slots[entry] = slot = where(is_new, size, slots[entry])
        found[k] += slot - entry
        size += is_new
    for at in range(size * width // LANES):
        store(stats, at * LANES, splat(0.0))
    for slot in range(1, size):
        add_entry(node, sparse.slot_entries[slot], stats, slot * width)
        slots[sparse.slot_entries[slot]] = 0
    for channel in range(0, width, LANES):
        taken = splat(0.0)
        for slot in range(1, size):
            taken += load(stats, slot * width + channel)
        store(stats, channel, load(sparse.totals, channel) - taken)
    node.size, node.stats, node.by_class, node.n_tallies = size, stats, False, 0


@inlined
def _add_up_node(node: Summary, totals: Buffer[np.float64]) -> None:
    stats, width = node.stats, node.n_channels
    for channel in range(0, width, LANES):
        total = splat(0.0)
        for i in range(0 if node.by_class else node.size):
            total += load(stats, i * width + channel)
        store(totals, channel, total)
    if node.by_class:
        totals[COUNT], totals[WEIGHT] = node.count, node.weight
        for k in range(node.n_sums):
            weight = node.drift[k] * node.weight
            totals[SUMS + k] = np.rint(weight) if node.n_tallies else weight
        totals[SPREAD] = (node.weight - totals[SUMS]) * (node.n_sums == 1)
