"""Leaves, paths and sums of leaves for the rows of an array or of a CSR matrix."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from weald.kernels.descend import MOST_WALKS, WALKS_A_STEP, Descent, Walk, descend, lay_out, scatter
from weald.kernels.fitted import SPARE_COLUMNS
from weald.kernels.native.memory import aligned
from weald.kernels.sweep import ROWS_A_STEP, Sweep, sweep
from weald.kernels.unfold import trace_paths
from weald.threads import Crew, even_spans, per_thread, spans
from weald.trees.ensemble import Ensemble

_COST_OF_A_WALK = 40
_MOST_WALKS_A_CALL = 2**22  # about a fifth of a second
# A block of rows goes through one tree after another, so it should stay in the cache.
_BLOCK_CELLS = 2**18
_MOST_CELLS, _SPARSE_ROWS = 2**22, 2**12  # most cells of sparse rows are never touched
_KEPT_CELLS, _MOST_TURNS = 2**16, 24
_FEWEST_SWEPT, _MOST_SWEPT_NODES = 32, 200  # rows, and the mean size of a tree
_SWEPT_CELLS, _COST_OF_A_SWEEP = 2**15, 5 * 10**6
_NO_SKIPS, _NO_TOTALS, _NO_LEAVES = np.empty(0, np.uint8), np.empty(0), np.empty(0, np.int64)
_idle_descents: list[Descent] = []  # for a few rows; making one costs more than they do


def leaf_sums(ensemble: Ensemble, X: Any, crew: Crew) -> np.ndarray:
    """`[row, output]` sums over the trees."""
    return add_leaves(ensemble, X, np.zeros((X.shape[0], ensemble.n_outputs)), crew)


def add_leaves(
    ensemble: Ensemble, X: Any, totals: np.ndarray, crew: Crew, skipped: np.ndarray | None = None
) -> np.ndarray:
    """Add tree t to `totals[row, t % n_turns, output]`, and return that. It may be flattened.

    A row whose bit is set in `skipped[tree]` is left out of that tree.
    """
    can_be_dense = isinstance(X, np.ndarray) or X.shape[1] <= len(ensemble.nodes) // 16
    if (
        len(totals) >= _FEWEST_SWEPT
        and can_be_dense
        and skipped is None
        and _suits_a_sweep(ensemble)
    ):
        _sweep_all(ensemble, X, totals, crew)
    else:
        _descend_all(
            ensemble, X, lambda rows: (bits_of(skipped, rows), totals[rows], _NO_LEAVES), crew
        )
    return totals


def bits_of(packed: np.ndarray | None, rows: slice) -> np.ndarray:
    """Each tree's bits for some rows, which start at a multiple of 8."""
    return _NO_SKIPS if packed is None else packed[:, rows.start // 8 : (rows.stop + 7) // 8].copy()


def tree_outputs(ensemble: Ensemble, X: Any, crew: Crew) -> Iterator[np.ndarray]:
    """`[row, output]` for one tree after another."""
    for trees in spans(len(ensemble), max(min(_MOST_WALKS_A_CALL // X.shape[0], _MOST_TURNS), 1)):
        part = ensemble.part(trees.start, trees.stop)
        if part.n_outputs == 1:  # each tree takes a turn of its own
            yield from add_leaves(part, X, np.zeros((X.shape[0], len(part), 1)), crew).swapaxes(
                0, 1
            )
            continue
        outputs = part.leaf_outputs()
        for leaves in (leaf_indices(part, X, crew) + part.starts["node"][:-1]).T:
            yield outputs[leaves]


def leaf_indices(ensemble: Ensemble, X: Any, crew: Crew) -> np.ndarray:
    """`[row, tree]` node numbers of the leaves that the rows reach."""
    leaves = np.empty((X.shape[0], len(ensemble)), np.int64)
    _descend_all(ensemble, X, lambda rows: (_NO_SKIPS, _NO_TOTALS, leaves[rows]), crew)
    return leaves


def decision_paths(ensemble: Ensemble, X: Any, crew: Crew) -> Any:
    """A sparse `[row, node]` matrix with a 1 for each node of each tree that a row visits."""
    leaves, starts = leaf_indices(ensemble, X, crew), np.zeros(X.shape[0] + 1, np.int64)
    trace_paths(ensemble.native, leaves, starts[1:], _NO_LEAVES)
    path = np.empty(starts[-1], np.int64)
    trace_paths(ensemble.native, leaves, starts[1:], path)
    kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return kind((np.ones(len(path), np.intp), path, starts), (len(leaves), len(ensemble.nodes)))


def _suits_a_sweep(ensemble: Ensemble) -> bool:
    is_small = len(ensemble.nodes) <= _MOST_SWEPT_NODES * len(ensemble)
    return is_small and ensemble.n_outputs == 1 and len(ensemble.level_sets) == 0


def _sweep_all(ensemble: Ensemble, X: Any, totals: np.ndarray, crew: Crew) -> None:
    (n_rows, n_columns), columns, n_outputs = X.shape, ensemble.split_columns, totals[0].size
    places = np.zeros(n_columns, np.int64)
    places[columns] = np.arange(len(columns))
    # An odd number of steps keeps the columns from all competing for the same cache sets.
    size = (min(_SWEPT_CELLS // ROWS_A_STEP // (len(columns) + 1), 8) | 1) * ROWS_A_STEP
    n_slots = int(np.diff(ensemble.starts["node"]).max()) // 4 + 3

    def new_sweep() -> Sweep:
        lengths = {"cells": len(columns), "outputs": n_slots, "sums": n_outputs}
        scratch = {name: aligned(n * size, zeroed=True) for name, n in lengths.items()}
        return Sweep(
            n_rows=size, columns=columns, places=places, slots=np.arange(n_slots), **scratch
        )

    def sweep_block(rows: slice) -> None:
        block = X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()
        block = np.ascontiguousarray(block, np.float64)
        sweep(ensemble.native, own_sweep(), block, totals[rows], n_outputs)

    own_sweep, _ = per_thread(new_sweep), sweep.address
    cost_of_a_row = len(ensemble.nodes) // 16 + 2 * len(columns) + 1
    n_threads = crew.size(n_rows * cost_of_a_row)
    most_rows = min(_COST_OF_A_SWEEP // cost_of_a_row, _MOST_CELLS // n_columns) + 1
    crew.map(sweep_block, even_spans(n_rows, most_rows, n_threads), n_rows * cost_of_a_row)


def _descend_all(
    ensemble: Ensemble, X: Any, outputs: Callable[[slice], tuple[np.ndarray, ...]], crew: Crew
) -> None:
    """Each row is in one block, whose start is a multiple of 8: no sum depends on the threads."""
    (n_rows, n_columns), is_dense = X.shape, isinstance(X, np.ndarray)
    row_cells, n_trees = 2 * (n_columns + SPARE_COLUMNS), len(ensemble)
    if is_dense and n_rows * row_cells <= _KEPT_CELLS and n_rows * n_trees <= 2**14:
        try:
            descent = _idle_descents.pop()
        except IndexError:
            descent = _new_descent(_KEPT_CELLS)
        lay_out(descent, np.ascontiguousarray(X, np.float64), n_columns)
        descend(ensemble.native, 0, n_trees, descent, *outputs(slice(0, n_rows)))
        _idle_descents.append(descent)
        return

    cost = n_rows * n_trees * _COST_OF_A_WALK + X.size
    # Each block fetches every tree again, so large trees are worth larger blocks.
    n_threads, most_cells = crew.size(cost), max(_BLOCK_CELLS, 4 * len(ensemble.nodes) // n_trees)
    most_cells = min(max(most_cells, 0 if is_dense else _SPARSE_ROWS * n_columns), _MOST_CELLS)
    n_blocks = -(-n_rows * n_columns // (most_cells * n_threads)) * n_threads
    block_rows = -(-n_rows // (8 * n_blocks)) * 8
    if not is_dense:
        cells = (
            X.indptr.astype(np.int64),
            np.ascontiguousarray(X.indices, np.int32),
            np.ascontiguousarray(X.data, np.float64),
        )
        shift = int(not np.isnan(cells[2]).any())
        row_cells >>= shift
    own_descent = per_thread(lambda: _new_descent(block_rows * row_cells))

    def descend_block(rows: slice) -> None:
        descent, arrays = own_descent(), outputs(rows)
        if is_dense:
            lay_out(descent, np.ascontiguousarray(X[rows], np.float64), n_columns)
        else:
            block = cells[0][rows.start : rows.stop + 1], *cells[1:], block_rows, shift
            scatter(descent, *block, False)
        for trees in spans(n_trees, max(_MOST_WALKS_A_CALL // block_rows, 1)):
            if not crew.stop[0]:
                descend(ensemble.native, trees.start, trees.stop, descent, *arrays)
        if not is_dense:
            scatter(descent, *block, True)

    _ = descend.address, (lay_out if is_dense else scatter).address  # compile on this thread
    crew.map(descend_block, spans(n_rows, block_rows), cost)


def _new_descent(n_cells: int) -> Descent:
    at, row_starts, numbers, by_level = np.empty((4, MOST_WALKS + WALKS_A_STEP), np.int32)
    return Descent(
        cells=np.zeros(n_cells),
        walks=np.empty(MOST_WALKS, Walk.dtype),
        at=at,
        row_starts=row_starts,
        numbers=numbers,
        by_level=by_level,
    )
