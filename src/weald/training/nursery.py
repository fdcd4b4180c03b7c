"""One thread's grower: its scratch memory, and room for its trees.

Memory that is never touched costs nothing, so sizes here are worst cases.
"""

from typing import Any

import numpy as np

from weald.kernels import state
from weald.kernels.fitted import Extent, Node, Trees
from weald.kernels.grow import grow_trees
from weald.kernels.native.vectors import LANES
from weald.kernels.sorting import DIGIT_BITS, sorting_networks
from weald.kernels.state import Grower, Sampling
from weald.training.problem import Problem
from weald.trees.ensemble import STATISTICS, Ensemble

_FIRST_VECTOR_ROOM = 2**24
_MOST_MERGED_CHANNELS = 2**22
_ALIGNMENT = 64


class Nursery:
    def __init__(
        self, problem: Problem, most_entries: int, n_columns: int, most_trees: int, stop: np.ndarray
    ) -> None:
        """For bags of up to `most_entries` distinct rows, and trees that use `n_columns`."""
        limits, n_outputs = problem.limits, problem.n_outputs
        most_leaves = min(most_entries, limits.max_leaves or most_entries)
        most_nodes = 2 * min(most_leaves, 2 ** min(limits.max_depth, 31))
        self._grower = g = _new_grower(problem, most_entries + 1, most_nodes, n_columns)
        g.stop, self._n_outputs = stop, n_outputs

        nodes = most_nodes * most_trees
        g.leaf_counts = np.empty(nodes // 2, np.int32)
        g.leaf_weights, g.leaf_impurities = np.empty((2, nodes // 2))
        if problem.keeps_node_impurities:
            g.node_impurities = np.empty(nodes)
            g.node_values = np.empty(nodes * n_outputs * problem.keeps_node_values)
        self._nodes = np.empty(nodes, Node.dtype)
        self._vector_room = min(nodes // 2 * n_outputs, _FIRST_VECTOR_ROOM)
        self._set_room = 2 * nodes if problem.parts.search_levels else 0
        self._make_room()

    def _make_room(self) -> None:
        self._vectors = np.empty(self._vector_room)
        self._level_sets, self._grower.draft_sets = np.empty((2, self._set_room), np.int64)

    def grow(self, seeds: np.ndarray, sampling: Sampling, columns: np.ndarray | None) -> Ensemble:
        """One tree for each seed, on that row of `columns` or on all."""
        g = self._grower
        g.sampling = sampling
        if columns is not None:
            g.tree_columns = columns.astype(np.int32)
        while True:
            starts = np.zeros(len(seeds) + 1, Extent.dtype)
            arrays = {
                "nodes": self._nodes,
                "vectors": self._vectors,
                "level_sets": self._level_sets,
            }
            g.out = Trees(n_outputs=self._n_outputs, starts=starts, **arrays)
            grow_trees(g, seeds)
            if g.stop[0]:
                raise KeyboardInterrupt
            if not g.is_full:
                arrays |= {name: getattr(g, name) for name in STATISTICS}
                return Ensemble(self._n_outputs, starts, **arrays).compacted()
            self._vector_room, self._set_room = 2 * self._vector_room, 2 * self._set_room
            self._make_room()


def _aligned(size: int, dtype: Any = np.float64, zeroed: bool = False) -> np.ndarray:
    """An array whose vectors never straddle two cache lines."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(n_bytes + _ALIGNMENT, np.uint8)
    return np.ndarray(size, dtype, raw, -raw.ctypes.data % _ALIGNMENT)


def _cuts(n_steps: int, width: int) -> state.Cuts:
    return state.Cuts(
        sums=_aligned(n_steps * width * LANES, zeroed=True),
        codes=np.zeros(n_steps * LANES, np.int32),
        missing=np.zeros(width * LANES),
        lanes=np.arange(LANES, dtype=np.int32),
    )


def _new_grower(problem: Problem, size: int, most_nodes: int, n_columns: int) -> Grower:
    table, n_classes = problem.table, problem.n_classes
    width = state.channel_count(problem.n_outputs)
    n_codes = np.diff(table.value_starts) + 1
    most_codes = int(n_codes.max())
    n_steps = max(min(most_codes + 2, state.MOST_BUCKETS), state.MOST_SORTED, state.LISTED_STEPS)
    half = max(size, len(problem.twin_groups) // 2 + 1)  # all groups are first listed in both
    network, network_starts = sorting_networks()
    low, high, columns = np.zeros((3, LANES), np.int32)
    drift, lengths, means, running = np.zeros((4, width))
    keys, spare_keys = np.empty((2, size), np.int64)
    gains, halfways = np.zeros((2, n_steps * LANES))
    classes_present, class_channels = np.empty((2, n_classes + 1), np.int32)
    order, swaps, every_column = np.arange(n_columns, dtype=np.int32) + np.zeros((3, 1), np.int32)
    g = Grower(
        table=table,
        limits=problem.limits,
        parts=problem.parts,
        targets=problem.targets,
        n_targets=problem.n_targets,
        n_classes=n_classes,
        row_logarithms=problem.row_logarithms,
        target_unit=problem.target_unit,
        weight_unit=problem.weight_unit,
        twin_groups=problem.twin_groups,
        node=state.Summary(
            drift=drift, lengths=lengths, means=means, class_channels=class_channels
        ),
        draws=state.Draws(order=order, swaps=swaps),
        batch=state.Batch(
            columns=columns, codes=_aligned(size * LANES, np.int32), low=low, high=high
        ),
        columns_in_use=every_column,
        n_columns_in_use=n_columns,
        entries=np.empty(2 * half, state.Entry.dtype),
        channels=_aligned(2 * half * LANES),
        wide_stats=_aligned((size if problem.has_wide_stats else state.MOST_SORTED) * width),
        copies=np.zeros(table.n_rows, np.int32),
        drafts=np.empty(most_nodes, state.Draft.dtype),
        frontier=np.empty(most_nodes, np.int32),
        class_weights=np.zeros(n_classes),
        classes_present=classes_present,
        stepped=_cuts(n_steps, width),
        listed=_cuts(state.LISTED_STEPS, width),
        gains=gains,
        halfways=halfways,
        lane_gains=np.empty(LANES),
        zeros=np.zeros(width * LANES),
        running=running,
        # A sorted key is a code and a slot in 31 bits.
        most_sorted=state.MOST_SORTED if most_codes < 2 ** (31 - state.SLOT_BITS) else 0,
        network=network,
        network_starts=network_starts,
        sorted_keys=_aligned(state.MOST_SORTED * LANES, np.int32),
        buckets=_aligned(n_steps * LANES * width, zeroed=True),
        open_lanes=np.empty(n_steps, np.uint8),
        keys=keys,
        spare_keys=spare_keys,
        digit_counts=np.empty(1 << DIGIT_BITS, np.int32),
    )
    if problem.has_wide_stats or len(problem.target_ranks):
        g.draft_vectors = np.empty(most_nodes * problem.n_outputs)
    if problem.has_wide_stats:
        g.padded_targets = problem.padded_targets
    if len(problem.target_ranks):
        g.medians = _medians(problem, size)
    if len(problem.signs):
        g.signs, g.ranges = problem.signs, np.empty(most_nodes, state.Range.dtype)
    if table.is_sparse:
        g.sparse = _sparse(table, size, width)
    if problem.parts.search_levels:
        n_levels = int(n_codes[table.is_categorical != 0].max())
        g.split = state.Split(levels=np.empty(n_levels, np.int64))
        g.level_slots, g.level_codes = np.zeros((2, n_levels + 1), np.int32)
        g.level_sums, g.level_scatter = _aligned((min(n_levels, size) + 1) * width), np.empty(width)
    return g


def _medians(problem: Problem, size: int) -> state.Medians:
    errors, left_medians, right_medians = np.empty((3, size))
    return state.Medians(
        ranks=problem.target_ranks,
        links=np.empty((size + 2) * problem.n_outputs, state.Link.dtype),
        places=np.empty(size * problem.n_outputs, np.int32),
        errors=errors,
        left_medians=left_medians,
        right_medians=right_medians,
    )


def _sparse(table: state.Table, size: int, width: int) -> state.Sparse:
    return state.Sparse(
        row_stamps=np.zeros(table.n_rows, np.uint16),
        column_stamps=np.zeros(table.n_columns, np.uint16),
        positions=np.empty(table.n_rows, np.int32),
        present=np.empty(table.n_columns + 1, np.int32),
        found=np.empty(size * LANES, np.int64),
        found_ends=np.empty(LANES, np.int64),
        slots=np.zeros(size, np.int32),
        slot_entries=np.empty(size, np.int32),
        stats=_aligned(min(size * width, _MOST_MERGED_CHANNELS)),
        totals=np.empty(width),
    )
