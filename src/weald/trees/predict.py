"""Leaves and sums of leaves for the rows of a matrix."""

import math
from collections.abc import Callable

import numpy as np

from weald.kernels.descend import MOST_WALKS, Descent, Walk, descend
from weald.kernels.fitted import SPARE_COLUMNS
from weald.kernels.native.vectors import LANES
from weald.threads import Crew, spans
from weald.trees.ensemble import Ensemble

_COST_OF_A_WALK = 40
_MOST_WALKS_A_CALL = 2**22  # about a fifth of a second
# A block of rows goes through one tree after another, so it should stay in the cache.
_BLOCK_CELLS = 2**18
_NO_SKIPS, _NO_TOTALS, _NO_LEAVES = np.empty(0, np.uint8), np.empty(0), np.empty(0, np.int64)
_idle_descents: list[Descent] = []  # making one costs as much as predicting a row


def leaf_sums(
    ensemble: Ensemble, X: np.ndarray, crew: Crew, skipped: np.ndarray | None = None
) -> np.ndarray:
    """`[row, output]` sums over the trees, less those set in the bits of `skipped[tree]`."""
    totals = np.zeros((len(X), ensemble.n_outputs))

    def add_up(rows: slice) -> None:
        skips = _NO_SKIPS
        if skipped is not None:
            skips = np.ascontiguousarray(skipped[:, rows.start // 8 : (rows.stop + 7) // 8])
        _descend(ensemble, X[rows], skips, totals[rows], _NO_LEAVES, crew)

    _for_blocks(add_up, X, len(ensemble), crew)
    return totals


def leaf_indices(ensemble: Ensemble, X: np.ndarray, crew: Crew) -> np.ndarray:
    """`[row, tree]` node numbers of the leaves that the rows reach."""
    leaves = np.empty((len(X), len(ensemble)), np.int64)

    def find(rows: slice) -> None:
        _descend(ensemble, X[rows], _NO_SKIPS, _NO_TOTALS, leaves[rows], crew)

    _for_blocks(find, X, len(ensemble), crew)
    return leaves


def _for_blocks(work: Callable[[slice], None], X: np.ndarray, n_trees: int, crew: Crew) -> None:
    """Each row is in one block, whose start is a multiple of 8: no sum depends on the threads."""
    if len(X) <= 8:
        return work(slice(0, len(X)))
    cost = len(X) * n_trees * _COST_OF_A_WALK + X.size
    n_threads = crew.size(cost)
    n_blocks = -(-X.size // (_BLOCK_CELLS * n_threads)) * n_threads
    crew.map(work, spans(len(X), -(-len(X) // (8 * n_blocks)) * 8), cost)
    return None


def _descend(
    ensemble: Ensemble,
    X: np.ndarray,
    skipped: np.ndarray,
    totals: np.ndarray,
    leaves: np.ndarray,
    crew: Crew,
) -> None:
    try:
        descent = _idle_descents.pop()
    except IndexError:
        descent = _new_descent()
    _lay_out(X, descent)
    for trees in spans(len(ensemble), max(_MOST_WALKS_A_CALL // len(X), 1)):
        if not crew.stop[0]:
            descend(ensemble.native, trees.start, trees.stop, descent, skipped, totals, leaves)
    del vars(descent)["cells"]
    _idle_descents.append(descent)


def _new_descent() -> Descent:
    descent = Descent(walks=np.empty(MOST_WALKS, Walk.dtype))
    for name in "at", "row_starts", "numbers", "by_level":
        setattr(descent, name, np.empty(MOST_WALKS + LANES, np.int32))
    return descent


def _lay_out(X: np.ndarray, descent: Descent) -> None:
    """Copy the rows into the cells that `weald.kernels.descend` describes."""
    has_missing = math.isnan(X.min())
    cells = np.empty((len(X), SPARE_COLUMNS + X.shape[1], 1 + has_missing))
    cells[:, :SPARE_COLUMNS] = np.nan
    cells[:, SPARE_COLUMNS:, 0] = X
    if has_missing:
        np.fmax(X, -np.inf, out=cells[:, SPARE_COLUMNS:, 1])
    descent.cells, descent.row_size, descent.shift = cells, cells[0].size, 1 - has_missing
