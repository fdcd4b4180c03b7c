"""Reading a node's codes from a dense table."""

import numpy as np

from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, tail, word_at
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    bits,
    greater,
    lesser,
    load,
    splat,
    store,
    vector,
    where,
)
from weald.kernels.state import MISSING, Grower, Table

NO_CODE = 2**31 - 1


@inlined
def _column(table: Table, column: int, size: int) -> tuple[Buffer[np.uint8], int]:
    """A column's bytes and the distance between its rows, in the layout that suits the node.

    A large node streams through whole columns. The rows of a small one stay in the cache for
    all of its subtree.
    """
    if size >= table.by_column_from:
        return tail(table.by_column, column * table.n_rows * table.width), table.width
    return tail(table.by_row, column * table.width), table.n_columns * table.width


@inlined
def code_mask(table: Table) -> int:
    return ((1 << 8 * table.width) - 1) & NO_CODE


@inlined
def note_ranges(g: Grower, least: Vector, high: Vector) -> None:
    """From the least and greatest of each lane's codes."""
    batch, codes, low = g.batch, g.batch.codes, least
    batch.with_missing, batch.live = bits(least == MISSING), bits(least != high)
    if batch.with_missing:
        low = high
        for i in range(g.node.size):
            code = load(codes, i * LANES)
            low = lesser(low, where(code == MISSING, high, code))
    store(batch.low, 0, low)
    store(batch.high, 0, high)


@inlined
def read_batch(g: Grower) -> None:
    batch, entries, size = g.batch, g.node.entries, g.node.size
    a, stride = _column(g.table, batch.columns[0], size)
    b, _ = _column(g.table, batch.columns[1], size)
    c, _ = _column(g.table, batch.columns[2], size)
    d, _ = _column(g.table, batch.columns[3], size)
    codes, mask, least, high = batch.codes, code_mask(g.table), splat(NO_CODE), splat(MISSING)
    for i in range(size):
        at = entries[i].row * stride
        code = vector(word_at(a, at), word_at(b, at), word_at(c, at), word_at(d, at)) & mask
        store(codes, i * LANES, code)
        least, high = lesser(least, code), greater(high, code)
    note_ranges(g, least, high)


@kernel
def read_column(g: Grower, column: int) -> None:
    """Into the first lane of `kept_codes`."""
    entries, codes, mask = g.node.entries, g.kept_codes, code_mask(g.table)
    source, stride = _column(g.table, column, g.node.size)
    for i in range(g.node.size):
        codes[i * LANES] = word_at(source, entries[i].row * stride) & mask
