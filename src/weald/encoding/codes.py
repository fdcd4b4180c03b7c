"""Encoding a matrix, once for each fit: every value becomes its rank in its column."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from weald.encoding.sketches import Bins
from weald.kernels.bins import Binner, bin_columns
from weald.kernels.ranks import Block, group_twins, rank_columns
from weald.kernels.state import Table
from weald.kernels.transposing import hand_out_codes, list_by_column
from weald.threads import Crew, even_spans, in_order, spans

MOST_ROWS = 2**29
MOST_COLUMNS = 2**25
MOST_VALUES = 2**31 - 2  # the distinct values of all columns together
_BLOCK_CELLS, _FEWEST_COLUMNS, _TILE_ROWS = 2**17, 4, 2048
_COST_OF_A_CELL = 15
# A node reads row by row if its rows stay cached, or are too far apart to share a column's lines.
_CACHED_BYTES, _LINE_BYTES = 2**19, 64
_SHORT_COLUMN_BYTES = 4 * _LINE_BYTES  # any node reads these as well as it would rows
_SPARE_BYTES = 4
# A wide array with few non-zero cells is quicker to search as a sparse one.
_FEWEST_SPARSE_COLUMNS, _SPARSE_SHARE = 64, 0.03
_WIDEST_TWINS = 128  # longer rows are rarely equal, and slow to compare


class _Block(NamedTuple):
    """Some columns. Each array runs through one column after another."""

    codes: np.ndarray
    n_values: np.ndarray
    values: np.ndarray
    edges: np.ndarray


class _Values:
    """Gathers what the codes of one block after another stand for."""

    def __init__(self, most: int, is_binned: bool) -> None:
        # Codes count from 1, so each column starts at its predecessor's last value.
        size = min(most, MOST_VALUES) + 1  # untouched memory is free
        self._values, self._edges = np.empty(size), np.empty(size * is_binned)
        self._values[0] = self._edges[:1] = np.nan
        self._n_values, self._end = [np.zeros(1, np.int64)], 1

    def add(self, block: _Block) -> None:
        start, self._end = self._end, self._end + len(block.values)
        if self._end > MOST_VALUES + 1:
            raise ValueError(
                f"The columns of X have over {MOST_VALUES:,} values in all; set max_bins."
            )
        self._values[start : self._end], self._edges[start : self._end] = block.values, block.edges
        self._n_values.append(block.n_values)

    def give_to(self, table: Table) -> None:
        table.value_starts = np.cumsum(np.concatenate(self._n_values))
        for array in self._values, self._edges:
            array.resize(min(len(array), self._end), refcheck=False)
        table.values, table.edges = self._values, self._edges


def encode(
    X: Any, is_categorical: np.ndarray, max_bins: int | None, crew: Crew, by_row: bool = True
) -> Table:
    """X is an array, or a canonical sparse matrix: each row's columns rise, without repeats.

    Unless `by_row`, a dense table is laid out by column only.
    """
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
    most_values = min(X.size + n_columns, n_columns << 8 * X.dtype.itemsize)
    if most_bins is not None:
        most_values = min(most_values, int(most_bins.sum()))
    found = _Values(most_values, max_bins is not None)
    (_encode_sparse if issparse(X) else _encode_dense)(X, table, most_bins, found, crew)
    is_flat = n_rows * table.width <= _SHORT_COLUMN_BYTES and n_columns > _WIDEST_TWINS
    if by_row and not table.is_sparse and not is_flat:
        _copy_by_row(table, crew)
    found.give_to(table)
    return table


def table_of_bins(
    codes: np.ndarray, n_rows: int, bins: list[Bins], is_categorical: np.ndarray
) -> Table:
    """`codes` run through one column after another, and end in spare bytes."""
    table = Table(n_rows=n_rows, n_columns=len(bins), is_categorical=is_categorical.view(np.uint8))
    table.width, table.by_column = codes.itemsize, codes.view(np.uint8)
    found = _Values(sum(len(each.values) for each in bins), True)
    for each in bins:
        found.add(_Block(codes, np.array([len(each.values)]), each.values, each.edges))
    found.give_to(table)
    return table


def _is_mostly_zeros(X: np.ndarray) -> bool:
    """Judged on evenly spaced rows."""
    if X.shape[1] < _FEWEST_SPARSE_COLUMNS:
        return False
    sample = X[:: len(X) // 64 + 1]
    return bool(np.count_nonzero(sample) < _SPARSE_SHARE * sample.size)


def _encode_dense(
    X: np.ndarray, table: Table, most_bins: np.ndarray | None, found: _Values, crew: Crew
) -> None:
    (n_rows, n_columns), deliver = X.shape, in_order(found.add)

    def encode_block(number: int) -> np.ndarray:
        columns = tasks[number]
        cells = np.empty((columns.stop - columns.start, n_rows))
        for tile in spans(n_rows, _TILE_ROWS):  # few enough to stay cached from column to column
            cells[:, tile] = X[tile, columns].T
        starts = np.arange(len(cells) + 1) * n_rows
        most = None if most_bins is None else most_bins[columns]
        block = _encode_block(cells, np.sort(cells), starts, most, n_rows)
        deliver(number, block)
        return block.codes.astype(np.min_scalar_type(block.n_values.max()))

    cost = X.size * _COST_OF_A_CELL
    tasks = even_spans(n_columns, max(_BLOCK_CELLS // n_rows, _FEWEST_COLUMNS), crew.size(cost))
    codes = crew.map(encode_block, range(len(tasks)), cost)
    dtype = np.result_type(*{each.dtype for each in codes})
    table.width, table.by_column = (
        dtype.itemsize,
        np.empty(X.size * dtype.itemsize + _SPARE_BYTES, np.uint8),
    )
    np.concatenate(codes, out=_as_codes(table, table.by_column))


def _as_codes(table: Table, layout: np.ndarray) -> np.ndarray:
    return layout[:-_SPARE_BYTES].view(f"u{table.width}")


def codes_by_column(table: Table) -> np.ndarray:
    """`[column, row]`, of a dense table."""
    return _as_codes(table, table.by_column).reshape(table.n_columns, table.n_rows)


def most_levels(table: Table) -> int:
    """In a categorical column, with the missing one; 0 if there is no such column."""
    n_codes = np.diff(table.value_starts) + 1
    return int(n_codes[table.is_categorical != 0].max(initial=0))


def _copy_by_row(table: Table, crew: Crew) -> None:
    table.by_row, columns = np.empty_like(table.by_column), codes_by_column(table)
    table.by_column_from = max(
        _CACHED_BYTES // (table.n_columns * table.width), table.n_rows * table.width // _LINE_BYTES
    )
    rows = _as_codes(table, table.by_row).reshape(columns.shape[::-1])
    tiles = spans(table.n_rows, max(_BLOCK_CELLS // table.n_columns, 64))
    crew.map(lambda tile: np.copyto(rows[tile], columns[:, tile].T), tiles, rows.size)


def _encode_sparse(
    X: Any, table: Table, most_bins: np.ndarray | None, found: _Values, crew: Crew
) -> None:
    """Each column is encoded with one zero added, which stands for all that it does not store."""
    if X.nnz >= 2**31:
        raise ValueError(f"X stores {X.nnz:,} cells; the limit is 2**31 - 1.")
    X, (n_rows, n_columns) = X.tocsr(), X.shape
    table.is_sparse, table.row_starts = True, X.indptr.astype(np.int64)
    table.row_columns = np.ascontiguousarray(X.indices[: X.nnz], np.int32)
    table.column_starts = np.zeros(n_columns + 1, np.int64)
    table.column_rows, table.row_codes = np.empty(X.nnz, np.int32), np.empty(X.nnz, np.int32)
    cells = np.zeros(X.nnz + n_columns)
    list_by_column(table, np.ascontiguousarray(X.data, np.float64), cells)

    starts, ordered = table.column_starts + np.arange(n_columns + 1), cells.copy()
    for column in np.flatnonzero(np.diff(starts) > 1).tolist():
        ordered[starts[column] : starts[column + 1]].sort()
    block = _encode_block(cells, ordered, starts, most_bins, n_rows)
    table.zero_codes, table.column_codes = block.codes[starts[:-1]], block.codes[: X.nnz]
    hand_out_codes(table, block.codes)
    found.add(block)


def _encode_block(
    cells: np.ndarray,
    ordered: np.ndarray,
    starts: np.ndarray,
    most_bins: np.ndarray | None,
    n_rows: int,
) -> _Block:
    """A column's first cell also stands for the rows that it does not list."""
    codes, n_values = np.empty(cells.size, np.int32), np.empty(len(starts) - 1, np.int64)
    slots = np.empty(max(2 << (n_rows + 1).bit_length(), 2**13), np.int32)
    block = Block(
        starts=starts, cells=cells, codes=codes, values=ordered, n_values=n_values, slots=slots
    )
    edges = np.empty(0 if most_bins is None else cells.size + 1)
    if most_bins is None:
        rank_columns(block)
    else:
        scratch = {
            "counts": np.empty(n_rows + 1, np.int32),
            "is_end": np.empty(n_rows + 1, np.uint8),
        }
        unlisted = n_rows - np.diff(starts)
        bin_columns(block, Binner(most_bins=most_bins, unlisted=unlisted, edges=edges, **scratch))
    total = n_values.sum()
    return _Block(codes, n_values, ordered.ravel()[:total], edges[:total])


def twin_groups(table: Table, targets: np.ndarray) -> np.ndarray:
    """A number for each row, shared by equal rows; empty if merging them would save little."""
    n_rows, row_size = table.n_rows, table.n_columns * table.width
    most, unmerged = n_rows * 9 // 10, np.empty(0, np.int32)
    if len(table.by_row) == 0 or targets.ndim > 1 or row_size > _WIDEST_TWINS:
        return unmerged
    groups, slots = np.empty(n_rows, np.int32), np.zeros(2 << n_rows.bit_length(), np.int32)
    may_pay = np.diff(table.value_starts).max() <= most
    is_merged = may_pay and group_twins(table.by_row, row_size, targets, slots, groups, most)
    return groups if is_merged else unmerged
