"""Setting up the grower: its parts, its scratch memory and room for its trees."""

import numpy as np

from weald.kernels import state
from weald.kernels.fitted import Extent, Node, Trees
from weald.kernels.grow import grow_trees
from weald.kernels.native.vectors import LANES
from weald.kernels.sorting import DIGIT_BITS, sorting_networks
from weald.kernels.state import Cuts, Draft, Entry, Grower, Parts
from weald.training.problem import Problem
from weald.trees.ensemble import LEAF_STATISTICS, Ensemble

_FIRST_VECTOR_ROOM = 2**24


class Nursery:
    """One thread's grower. Memory that it never touches costs nothing, so sizes are worst cases."""

    def __init__(self, problem: Problem, parts: Parts, most_trees: int, stop: np.ndarray) -> None:
        self._problem, limits = problem, problem.limits
        tree_leaves = min(
            problem.most_entries, limits.max_leaves or np.inf, 2 ** min(int(limits.max_depth), 31)
        )
        self._grower = g = _new_grower(problem, int(tree_leaves))
        g.parts, g.stop = parts, stop
        leaves = int(tree_leaves) * most_trees
        g.leaf_counts = np.empty(leaves, np.int32)
        g.leaf_weights, g.leaf_impurities = np.empty((2, leaves))
        self._nodes = np.empty(2 * leaves, Node.dtype)
        self._vector_room = min(leaves * problem.n_outputs, _FIRST_VECTOR_ROOM)
        self._set_room = 4 * leaves if parts.search_levels else 0
        self._make_room()

    def _make_room(self) -> None:
        self._vectors = np.empty(self._vector_room)
        self._level_sets, self._grower.draft_sets = np.empty((2, self._set_room), np.int64)

    def grow(self, streams: np.ndarray) -> Ensemble:
        g, n_outputs = self._grower, self._problem.n_outputs
        while True:
            starts = np.zeros(len(streams) + 1, Extent.dtype)
            packed = {
                "nodes": self._nodes,
                "vectors": self._vectors,
                "level_sets": self._level_sets,
            }
            g.out = Trees(n_outputs=n_outputs, starts=starts, **packed)
            grow_trees(g, streams)
            if g.stop[0]:
                raise KeyboardInterrupt
            if not g.is_full:
                break
            self._vector_room, self._set_room = 2 * self._vector_room, 2 * self._set_room
            self._make_room()
        leaves = {name: getattr(g, name) for name in LEAF_STATISTICS}
        return Ensemble(n_outputs, starts, **packed, **leaves).compacted()


def _aligned(size: int, dtype: type = np.float64, zeroed: bool = False) -> np.ndarray:
    """An array whose vectors never straddle two cache lines."""
    raw = (np.zeros if zeroed else np.empty)(size * np.dtype(dtype).itemsize + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: len(raw) - 64].view(dtype)


def _cuts(n_steps: int, width: int) -> Cuts:
    return Cuts(
        sums=_aligned(n_steps * width * LANES, zeroed=True),
        codes=_aligned(n_steps * LANES, np.int32),
        missing=_aligned(width * LANES, zeroed=True),
    )


def _new_grower(problem: Problem, most_leaves: int) -> Grower:
    table, size = problem.table, problem.most_entries + 1
    width = -(-(state.SUMS + problem.n_outputs) // LANES) * LANES
    n_codes = np.diff(table.value_starts) + 1
    n_levels = int(n_codes[table.is_categorical != 0].max(initial=0))
    n_steps = max(min(int(n_codes.max()) + 2, state.MOST_BUCKETS), state.MOST_SORTED)
    half = max(size, len(problem.twin_groups) // 2 + 1)
    network, network_starts = sorting_networks()
    low, high, columns = np.zeros((3, LANES), np.int32)
    keys, spare_keys = np.empty((2, size), np.int64)
    return Grower(
        table=table,
        sampling=problem.sampling,
        limits=problem.limits,
        targets=problem.targets,
        target_unit=problem.target_unit,
        weight_unit=problem.weight_unit,
        n_classes=problem.n_classes,
        twin_groups=problem.twin_groups,
        node=state.Summary(
            drift=np.empty(width),
            lengths=np.empty(width),
            class_channels=np.empty(problem.n_classes, np.int32),
        ),
        batch=state.Batch(
            columns=columns, codes=_aligned(size * LANES, np.int32), low=low, high=high
        ),
        split=state.Split(levels=np.empty(n_levels, np.int64)),
        entries=np.empty(2 * half, Entry.dtype),
        channels=_aligned(2 * half * LANES),
        wide_stats=_aligned(state.MOST_SORTED * width),
        copies=np.zeros(problem.sampling.n_rows, np.int32),
        drafts=np.empty(2 * most_leaves, Draft.dtype),
        frontier=np.empty(2 * most_leaves, np.int32),
        class_weights=np.zeros(problem.n_classes),
        classes_present=np.empty(problem.n_classes + 1, np.int32),
        column_order=np.arange(table.n_columns, dtype=np.int32),
        column_swaps=np.empty(table.n_columns, np.int32),
        stepped=_cuts(n_steps, width),
        listed=_cuts(state.LISTED_STEPS, width),
        gains=_aligned(max(n_steps, state.LISTED_STEPS) * LANES),
        lane_gains=_aligned(LANES),
        zeros=_aligned(width * LANES, zeroed=True),
        running=_aligned(width),
        # A sorted key is a code and a slot in 31 bits.
        most_sorted=state.MOST_SORTED if n_codes.max() < 2 ** (31 - state.SLOT_BITS) else 0,
        network=network,
        network_starts=network_starts,
        sorted_keys=_aligned(state.MOST_SORTED * LANES, np.int32),
        buckets=_aligned(n_steps * LANES * width, zeroed=True),
        open_lanes=np.empty(n_steps, np.uint8),
        keys=keys,
        spare_keys=spare_keys,
        digit_counts=np.empty(1 << DIGIT_BITS, np.int32),
        level_slots=np.zeros(n_levels, np.int32),
        level_codes=np.empty(n_levels + 1, np.int32),
        level_sums=_aligned((min(n_levels, size) + 1) * width),
        level_scatter=np.empty(width),
    )
