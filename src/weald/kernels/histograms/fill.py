"""Adding a node's rows into a histogram."""

import numpy as np

from weald.kernels.histograms.state import NO_CELL, Histograms
from weald.kernels.native.compiler import inlined, routine
from weald.kernels.native.memory import Buffer, prefetch, size_of, tail
from weald.kernels.native.vectors import LANES, add_to, load
from weald.kernels.routing import runs_of

_AHEAD, _CLOSE = 32, 2  # rows
_CACHED = 2**19  # codes


@inlined
def clear(cells: Buffer[np.int32], first_cell: int, end_cell: int) -> None:
    for at in range(first_cell * LANES, end_cell * LANES):
        cells[at] = 0


@inlined
def _fill_listed(
    h: Histograms,
    starts: Buffer[np.int64],
    order: Buffer[np.int32],
    size: int,
    cells: Buffer[np.int32],
) -> None:
    listed, row_cells = h.layout.listed_cells, h.row_cells
    for i in range(size):
        far, near = order[min(i + _AHEAD, size - 1)], order[min(i + _AHEAD // 2, size - 1)]
        prefetch(starts, far)
        prefetch(row_cells, far * LANES)
        prefetch(listed, starts[near])
        prefetch(listed, starts[near + 1])
        of_row, at, end = load(row_cells, order[i] * LANES), starts[order[i]], starts[order[i] + 1]
        while at < end:  # a `for` would be unrolled, with more branches to mispredict
            add_to(cells, listed[at] * LANES, of_row)
            at += 1


@routine
def fill_strip(h: Histograms, strip: int, shard: int, node: int, cells: Buffer[np.int32]) -> None:
    layout, run, row_cells = h.layout, runs_of(h.rows, shard)[node], h.row_cells
    order, size = tail(h.rows.order, run.start), run.size
    first, end, i = layout.strips[strip], layout.strips[strip + 1], 0
    if first.first_row != NO_CELL:
        _fill_listed(h, tail(layout.row_starts, first.first_row), order, size, cells)
        return
    codes, n_planes = tail(layout.codes, first.plane * h.rows.table.n_rows), end.plane - first.plane
    cells = tail(cells, first.cell * LANES)
    # The processor fetches ahead by itself where the rows lie close together.
    is_scattered = size and order[size - 1] - order[0] > _CLOSE * size
    last_fetching = size - _AHEAD - 4 if is_scattered and size_of(layout.codes) > _CACHED else -1
    while i + 4 <= size:
        for k in range(4 if i <= last_fetching else 0):
            row = order[i + _AHEAD + k]
            prefetch(codes, row * n_planes)
            prefetch(codes, (row + 1) * n_planes - 1)
            prefetch(row_cells, row * LANES)
        r, s, t, u = order[i], order[i + 1], order[i + 2], order[i + 3]
        of_r, of_s = load(row_cells, r * LANES), load(row_cells, s * LANES)
        of_t, of_u = load(row_cells, t * LANES), load(row_cells, u * LANES)
        for plane in range(n_planes):
            add_to(cells, 2 * codes[r * n_planes + plane], of_r)
            add_to(cells, 2 * codes[s * n_planes + plane], of_s)
            add_to(cells, 2 * codes[t * n_planes + plane], of_t)
            add_to(cells, 2 * codes[u * n_planes + plane], of_u)
        i += 4
    for rest in range(i, size):
        of_row = load(row_cells, order[rest] * LANES)
        for plane in range(n_planes):
            add_to(cells, 2 * codes[order[rest] * n_planes + plane], of_row)


@inlined
def partial(h: Histograms, shard: int, node: int) -> Buffer[np.int32]:
    return tail(h.partials, (2 * shard + (node & 1)) * h.layout.n_cells * LANES)


@inlined
def fill_partial(h: Histograms, shard: int, node: int) -> None:
    layout, cells = h.layout, partial(h, shard, node)
    clear(cells, 0, layout.n_cells)
    for strip in range(size_of(layout.strips) - 1):
        fill_strip(h, strip, shard, node, cells)


@inlined
def merge_partials(h: Histograms, node: int, cells: Buffer[np.int32], first: int, end: int) -> None:
    for shard in range(h.rows.n_shards):
        part = partial(h, shard, node)
        for at in range(first * LANES, end * LANES):
            cells[at] = part[at] + (cells[at] if shard else 0)
