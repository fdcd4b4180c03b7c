"""Encoding a matrix, once for each fit: every value becomes its rank in its column."""

from typing import NamedTuple

import numpy as np

from weald.encoding.bins import bin_ends, midpoints
from weald.kernels.ranks import group_twins, rank_columns
from weald.kernels.state import Table
from weald.threads import Crew, spans

MOST_ROWS = 2**30 - 1
MOST_COLUMNS = 2**28
_BLOCK_CELLS = 2**17
_COST_OF_A_CELL = 15
_CACHED_BYTES = 2**19  # a node whose rows take no more than this reads them row by row
_SPARE_BYTES = 4
_WIDEST_TWINS = 128  # longer rows are rarely equal, and slow to compare


class _Block(NamedTuple):
    codes: np.ndarray  # [column, row]
    n_values: np.ndarray
    values: np.ndarray  # of one column after another
    edges: np.ndarray


def encode(X: np.ndarray, is_categorical: np.ndarray, max_bins: int | None, crew: Crew) -> Table:
    n_rows, n_columns = X.shape
    if n_rows > MOST_ROWS or n_columns > MOST_COLUMNS:
        raise ValueError(
            f"X has shape {X.shape}; the limits are {MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns."
        )

    def encode_block(columns: slice) -> _Block:
        block = _rank(np.ascontiguousarray(X[:, columns].T, np.float64))
        if max_bins is not None:
            block = _bin(block, np.where(is_categorical[columns], n_rows, max_bins))
        return block._replace(codes=block.codes.astype(np.min_scalar_type(block.n_values.max())))

    cost = X.size * _COST_OF_A_CELL
    block_width = max(_BLOCK_CELLS // n_rows, min(n_columns // 16, 8), 1)
    blocks = crew.map(encode_block, spans(n_columns, block_width), cost)
    n_values = np.concatenate([block.n_values for block in blocks])
    dtype = np.min_scalar_type(n_values.max())

    by_column, by_row = (np.empty(X.size * dtype.itemsize + _SPARE_BYTES, np.uint8) for _ in "ab")
    columns = by_column[:-_SPARE_BYTES].view(dtype).reshape(n_columns, n_rows)
    rows = by_row[:-_SPARE_BYTES].view(dtype).reshape(n_rows, n_columns)
    np.concatenate([block.codes for block in blocks], out=columns)
    tiles = spans(n_rows, max(_BLOCK_CELLS // n_columns, 64))
    crew.map(lambda tile: np.copyto(rows[tile], columns[:, tile].T), tiles, X.size)

    # Codes count from 1, so each column starts at its predecessor's last value.
    lead = [np.full(1, np.nan)]
    return Table(
        n_rows=n_rows,
        n_columns=n_columns,
        width=dtype.itemsize,
        by_row=by_row,
        by_column=by_column,
        by_column_from=_CACHED_BYTES // rows[0].nbytes,
        values=np.concatenate(lead + [block.values for block in blocks]),
        value_starts=np.concatenate([[0], np.cumsum(n_values)]),
        edges=np.concatenate(lead + [b.edges for b in blocks]) if max_bins else np.empty(0),
        is_categorical=is_categorical.astype(np.uint8),
    )


def _rank(columns: np.ndarray) -> _Block:
    ordered, codes = np.sort(columns), np.empty(columns.shape, np.int32)
    n_values = np.empty(len(columns), np.int64)
    slots = np.empty(max(2 << columns.shape[1].bit_length(), 2**12), np.int32)
    total = rank_columns(columns, ordered, slots, codes, n_values)
    return _Block(codes, n_values, ordered.ravel()[:total].copy(), np.empty(0))


def _bin(block: _Block, max_bins: np.ndarray) -> _Block:
    """Merge ranks into bins. A bin stands for its middle value."""
    middles, edges = [], []
    each_column = np.split(block.values, np.cumsum(block.n_values)[:-1])
    for codes, values, most in zip(block.codes, each_column, max_bins, strict=True):
        ends = bin_ends(values, np.bincount(codes)[1:], most)
        bounds = np.concatenate([[-1], ends, [len(values) - 1]])[: len(values) + 1]
        middles.append(values[(bounds[:-1] + 1 + bounds[1:]) // 2])
        edges.append(np.append(midpoints(values[ends], values[ends + 1]), np.inf)[: len(values)])
        codes[:] = np.searchsorted(bounds + 1, np.arange(len(values) + 1))[codes]
    n_bins = np.array([len(middle) for middle in middles])
    return _Block(block.codes, n_bins, np.concatenate(middles), np.concatenate(edges))


def twin_groups(table: Table, targets: np.ndarray) -> np.ndarray:
    """A number for each row, shared by equal rows; empty if merging them would save little."""
    n_rows = int(table.n_rows)
    groups, slots = np.empty(n_rows, np.int32), np.zeros(2 << n_rows.bit_length(), np.int32)
    has_unique_column = np.diff(table.value_starts).max() > (most := n_rows * 9 // 10)
    row_size = int(table.n_columns * table.width)
    is_hopeless = has_unique_column or row_size > _WIDEST_TWINS
    if is_hopeless or not group_twins(table.by_row, row_size, targets, slots, groups, most):
        return groups[:0]
    return groups
