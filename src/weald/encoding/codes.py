"""Encoding a matrix, once for each fit: every value becomes its rank in its column."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from weald.encoding.bins import bin_ends, midpoints
from weald.kernels.ranks import group_twins, rank_columns
from weald.kernels.state import Table
from weald.threads import Crew, spans

MOST_ROWS = 2**29
MOST_COLUMNS = 2**25
MOST_VALUES = 2**31 - 2  # the distinct values of all columns together
_BLOCK_CELLS = 2**17
_COST_OF_A_CELL = 15
_CACHED_BYTES = 2**19  # a node whose rows take no more than this reads them row by row
_SPARE_BYTES = 4
# A wide array with few non-zero cells is quicker to search as a sparse one.
_FEWEST_SPARSE_COLUMNS, _SPARSE_SHARE = 64, 0.03
_WIDEST_TWINS = 128  # longer rows are rarely equal, and slow to compare


class _Block(NamedTuple):
    """Some columns. Each array runs through one column after another."""

    codes: np.ndarray
    n_values: np.ndarray
    values: np.ndarray
    edges: np.ndarray = np.empty(0)


def encode(X: Any, is_categorical: np.ndarray, max_bins: int | None, crew: Crew) -> Table:
    """X is an array, or a sparse matrix without duplicate cells."""
    n_rows, n_columns = X.shape
    if n_rows > MOST_ROWS or n_columns > MOST_COLUMNS:
        raise ValueError(
            f"X has shape {X.shape}; the limits are {MOST_ROWS:,} rows, {MOST_COLUMNS:,} columns."
        )
    table = Table(n_rows=n_rows, n_columns=n_columns, is_categorical=is_categorical.view(np.uint8))
    most_bins = (
        None if max_bins is None else np.where(is_categorical, n_rows, min(max_bins, n_rows + 1))
    )
    if not issparse(X) and not is_categorical.any() and _is_mostly_zeros(X):
        rows, columns = np.divmod(np.flatnonzero(X != 0), n_columns)
        X = csr_array((X[rows, columns].astype(float), (rows, columns)), X.shape)
    blocks = (_encode_sparse if issparse(X) else _encode_dense)(X, table, most_bins, crew)

    # Codes count from 1, so each column starts at its predecessor's last value.
    table.value_starts = np.cumsum(np.concatenate([[0], *(block.n_values for block in blocks)]))
    if table.value_starts[-1] > MOST_VALUES:
        raise ValueError(f"The columns of X have over {MOST_VALUES:,} values in all; set max_bins.")
    table.values = np.concatenate([[np.nan], *(block.values for block in blocks)])
    if max_bins is not None:
        table.edges = np.concatenate([[np.nan], *(block.edges for block in blocks)])
    return table


def _is_mostly_zeros(X: np.ndarray) -> bool:
    """Judged on evenly spaced rows."""
    if X.shape[1] < _FEWEST_SPARSE_COLUMNS:
        return False
    sample = X[:: len(X) // 64 + 1]
    return bool(np.count_nonzero(sample) < _SPARSE_SHARE * sample.size)


def _encode_dense(
    X: np.ndarray, table: Table, most_bins: np.ndarray | None, crew: Crew
) -> list[_Block]:
    n_rows, n_columns = X.shape

    def encode_block(columns: slice) -> _Block:
        block = _rank(np.ascontiguousarray(X[:, columns].T, np.float64))
        if most_bins is not None:
            block = _bin(block, list(block.codes), most_bins[columns], 0 * block.n_values)
        return block._replace(codes=block.codes.astype(np.min_scalar_type(block.n_values.max())))

    block_width = max(_BLOCK_CELLS // n_rows, min(n_columns // 16, 8), 1)
    blocks = crew.map(encode_block, spans(n_columns, block_width), X.size * _COST_OF_A_CELL)
    dtype = np.result_type(*{block.codes.dtype for block in blocks})
    table.width, table.by_column_from = (
        dtype.itemsize,
        _CACHED_BYTES // (n_columns * dtype.itemsize),
    )
    table.by_column, table.by_row = np.empty((2, X.size * dtype.itemsize + _SPARE_BYTES), np.uint8)
    columns = table.by_column[:-_SPARE_BYTES].view(dtype).reshape(n_columns, n_rows)
    rows = table.by_row[:-_SPARE_BYTES].view(dtype).reshape(n_rows, n_columns)
    np.concatenate([block.codes for block in blocks], out=columns)
    tiles = spans(n_rows, max(_BLOCK_CELLS // n_columns, 64))
    crew.map(lambda tile: np.copyto(rows[tile], columns[:, tile].T), tiles, X.size)
    return blocks


def _encode_sparse(X: Any, table: Table, most_bins: np.ndarray | None, _: Crew) -> list[_Block]:
    """Each column is ranked with one zero added, which stands for all that it does not store."""
    if X.nnz + X.shape[1] > MOST_VALUES or X.nnz * X.shape[1] > 2**52:
        raise ValueError(
            f"X stores {X.nnz:,} cells in {X.shape[1]:,} columns; their sum must be under 2**31, "
            "and their product under 2**52."
        )
    by_column, n_columns = X.tocsc(copy=True), X.shape[1]
    starts = by_column.indptr + np.arange(n_columns + 1)
    cells = np.insert(by_column.data.astype(np.float64), by_column.indptr[:-1], 0)
    columns = np.repeat(np.arange(n_columns), np.diff(starts))

    # Rank all values together, and then the pairs of a column and such a rank.
    overall = _rank(cells[None])
    span, ranks = len(overall.values), overall.codes[0]
    pairs = _rank(np.where(ranks > 0, columns * float(span) + (ranks - 1), np.nan)[None])
    pair_columns, pair_ranks = np.divmod(pairs.values.astype(np.int64), span)
    n_values = np.bincount(pair_columns, minlength=n_columns)
    codes = np.where(ranks > 0, pairs.codes[0] - (np.cumsum(n_values) - n_values)[columns], 0)
    block = _Block(codes.astype(np.int32), n_values, overall.values[pair_ranks])
    if most_bins is not None:
        unlisted = X.shape[0] - np.diff(starts)
        block = _bin(block, np.split(block.codes, starts[1:-1]), most_bins, unlisted)

    table.is_sparse, table.zero_codes = True, block.codes[starts[:-1]]
    by_column.data = np.delete(block.codes, starts[:-1])
    by_row = by_column.tocsr()
    table.column_starts, table.row_starts = (m.indptr.astype(np.int64) for m in (by_column, by_row))
    table.column_rows, table.row_columns = (m.indices.astype(np.int32) for m in (by_column, by_row))
    table.column_codes, table.row_codes = by_column.data, by_row.data
    return [block]


def _rank(columns: np.ndarray) -> _Block:
    ordered, codes = np.sort(columns), np.empty(columns.shape, np.int32)
    n_values = np.empty(len(columns), np.int64)
    slots = np.empty(max(2 << columns.shape[1].bit_length(), 2**12), np.int32)
    total = rank_columns(columns, ordered, slots, codes, n_values)
    return _Block(codes, n_values, ordered.ravel()[:total].copy())


def _bin(
    block: _Block, columns: list[np.ndarray], most_bins: np.ndarray, unlisted: np.ndarray
) -> _Block:
    """Merge ranks into bins, rewriting the views in `columns`. A bin stands for its middle value.

    A column's first code also stands for its `unlisted` further rows.
    """
    middles, edges = [], []
    each_column = np.split(block.values, np.cumsum(block.n_values)[:-1])
    for codes, values, most, more in zip(columns, each_column, most_bins, unlisted, strict=True):
        counts = np.bincount(codes)
        counts[codes[0]] += more
        ends = bin_ends(values, counts[1:], most)
        bounds = np.concatenate([[-1], ends, [len(values) - 1]])[: len(values) + 1]
        middles.append(values[(bounds[:-1] + 1 + bounds[1:]) // 2])
        edges.append(np.append(midpoints(values[ends], values[ends + 1]), np.inf)[: len(values)])
        codes[:] = np.searchsorted(bounds + 1, np.arange(len(values) + 1))[codes]
    n_bins = np.array([len(middle) for middle in middles])
    return _Block(block.codes, n_bins, np.concatenate(middles), np.concatenate(edges))


def twin_groups(table: Table, targets: np.ndarray) -> np.ndarray:
    """A number for each row, shared by equal rows; empty if merging them would save little."""
    n_rows, row_size = table.n_rows, table.n_columns * table.width
    most, unmerged = n_rows * 9 // 10, np.empty(0, np.int32)
    if table.is_sparse or targets.ndim > 1 or row_size > _WIDEST_TWINS:
        return unmerged
    groups, slots = np.empty(n_rows, np.int32), np.zeros(2 << n_rows.bit_length(), np.int32)
    may_pay = np.diff(table.value_starts).max() <= most
    is_merged = may_pay and group_twins(table.by_row, row_size, targets, slots, groups, most)
    return groups if is_merged else unmerged
