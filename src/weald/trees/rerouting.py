"""The sums of leaves when rows take some of their columns from other rows."""

from collections.abc import Iterator

import numpy as np

from weald.kernels.native.vectors import LANES
from weald.kernels.rerouting import PATH_PIECE, ROWS_AT_ONCE, Router, Trip, reroute
from weald.trees.ensemble import Ensemble


def rerouted_sums(
    trees: Ensemble,
    n_turns: int,
    block: np.ndarray,
    groups: np.ndarray,
    shifts: list[int],
    in_bag: np.ndarray | None,
    stop: np.ndarray,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For donors so many rows on: `[row, 1 + group, output]` sums, and the trees in each row's.

    The first sum has the row's own columns. A tree is skipped if `in_bag[tree, row]` holds for the
    row or for its donor: then the two are alike to the tree, and a useless column changes nothing.
    """
    n_rows, n_groups = len(block), int(groups.max()) + 1
    most_trips = ROWS_AT_ONCE * n_groups + LANES
    at, row_starts, own_groups, numbers = np.empty((4, most_trips), np.int32)
    router = Router(
        n_rows=n_rows,
        n_turns=n_turns,
        n_groups=n_groups,
        groups=groups.astype(np.int32),
        cells=np.ascontiguousarray(np.vstack([block, block[: max(shifts)]]), float),
        stop=stop,
        walks=np.empty(ROWS_AT_ONCE, Trip.dtype),
        detours=np.empty(most_trips, Trip.dtype),
        leaves=np.empty(n_rows, np.int32),
        path=np.empty(PATH_PIECE, np.int32),
        stamps=np.zeros(n_groups, np.int64),
        at=at,
        row_starts=row_starts,
        own_groups=own_groups,
        numbers=numbers,
    )
    for shift in shifts:
        votes = np.full(n_rows, len(trees))
        if in_bag is not None:
            router.skipped = in_bag | np.roll(in_bag, -shift, axis=1)
            votes -= router.skipped.sum(axis=0, dtype=int)
        router.shift, router.sums = (
            shift,
            np.zeros((n_rows, 1 + n_groups, trees.n_outputs * n_turns)),
        )
        reroute(trees.native, router)
        router.sums[:, 1:] += router.sums[:, :1]
        yield router.sums, votes
