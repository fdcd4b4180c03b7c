"""One thread's grower: its scratch memory, and room for its trees.

Memory that is never touched costs nothing, so sizes here are worst cases.
"""

import numpy as np

from weald.kernels import state
from weald.kernels.fitted import Extent, Node, Trees
from weald.kernels.grow import grow_trees
from weald.kernels.leaf_samples import MOST_SAMPLES
from weald.kernels.native.memory import aligned
from weald.kernels.native.vectors import LANES
from weald.kernels.sorting import DIGIT_BITS
from weald.kernels.state import Grower
from weald.training.problem import Problem
from weald.trees.ensemble import STATISTICS, Ensemble, join

_MOST_WAITING_NODES = 2**20
_FIRST_VECTOR_ROOM = 2**24
_MOST_MERGED_CHANNELS = 2**22


class Nursery:
    def __init__(
        self, problem: Problem, most_entries: int, n_columns: int, most_trees: int, stop: np.ndarray
    ) -> None:
        """For bags of up to `most_entries` distinct rows, and trees that use `n_columns`."""
        self.most_nodes, self._n_outputs = problem.most_nodes(most_entries), problem.n_outputs
        self.grower = g = new_grower(problem, most_entries, n_columns, stop)
        most_trees = max(min(most_trees, _MOST_WAITING_NODES // self.most_nodes), 1)
        nodes = self.most_nodes * most_trees
        g.leaf_counts = np.empty(nodes // 2, np.int32)
        g.leaf_weights, g.leaf_impurities = np.empty((2, nodes // 2))
        if problem.parts.sample_leaf:  # no leaf keeps more targets than it has rows
            g.leaf_samples = np.empty(
                min(nodes // 2 * MOST_SAMPLES, problem.table.n_rows * most_trees)
            )
        if problem.keeps_node_impurities:
            g.node_impurities = np.empty(nodes)
            g.node_values = np.empty(nodes * self._n_outputs * problem.keeps_node_values)
        self._starts = np.zeros(most_trees + 1, Extent.dtype)
        self._arrays = {"nodes": np.empty(nodes, Node.dtype)}
        self._set_aside: list[Ensemble] = []
        vector_room = min(nodes // 2 * self._n_outputs, _FIRST_VECTOR_ROOM)
        self._allot(vector_room, 2 * nodes if problem.parts.split_levels else 0)

    def _allot(self, vector_room: int, set_room: int) -> None:
        level_sets, self.grower.draft_sets = np.empty((2, set_room), np.int64)
        self._arrays |= {"vectors": np.empty(vector_room), "level_sets": level_sets}
        self.grower.out = Trees(n_outputs=self._n_outputs, starts=self._starts, **self._arrays)

    def grow(self, seeds: np.ndarray, columns: np.ndarray | None = None) -> None:
        """Add a tree for each seed, on that row of `columns` or on all."""
        g, n_grown = self.grower, 0
        while n_grown < len(seeds):
            if columns is not None:
                g.tree_columns = columns[n_grown:].astype(np.int32)
            n_before = g.n_trees
            grow_trees(g, seeds[n_grown:], len(seeds) - n_grown)
            n_grown += g.n_trees - n_before
            if g.stop[0]:
                raise KeyboardInterrupt
            self.make_room()

    def make_room(self) -> None:
        """If the grower had none for its last tree."""
        if self.grower.is_full and self.grower.n_trees:
            self._set_aside.append(self._empty())
        elif self.grower.is_full:
            self._allot(2 * len(self._arrays["vectors"]), 2 * len(self._arrays["level_sets"]))
        self.grower.is_full = False

    def _held(self) -> Ensemble:
        statistics = {name: getattr(self.grower, name) for name in STATISTICS}
        starts = self._starts[: self.grower.n_trees + 1]
        return Ensemble(self._n_outputs, starts, **self._arrays, **statistics)

    def _empty(self) -> Ensemble:
        trees, self.grower.n_trees = self._held().compacted(), 0
        return trees

    def latest(self) -> Ensemble:
        """The tree just grown, until the next is."""
        return self._held().part(self.grower.n_trees - 1, self.grower.n_trees)

    def take(self) -> Ensemble:
        """The trees grown since the last call. There must be some."""
        parts, self._set_aside = self._set_aside, []
        return join([*parts, self._empty()] if self.grower.n_trees else parts)


def _cuts(n_steps: int, width: int) -> state.Cuts:
    return state.Cuts(
        sums=aligned(n_steps * width * LANES, zeroed=True),
        codes=np.zeros(n_steps * LANES, np.int32),
        missing=np.zeros(width * LANES),
        lanes=np.arange(LANES, dtype=np.int32),
    )


def new_grower(problem: Problem, most_entries: int, n_columns: int, stop: np.ndarray) -> Grower:
    """All but the room for its trees."""
    size, most_nodes = most_entries + 1, problem.most_nodes(most_entries)
    table, n_classes = problem.table, problem.n_classes
    width = state.channel_count(problem.n_outputs)
    n_codes = np.diff(table.value_starts) + 1
    most_codes = int(n_codes.max())
    n_steps = max(min(most_codes + 2, state.MOST_BUCKETS), state.MOST_SORTED, state.LISTED_STEPS)
    half = max(size, len(problem.first_twins) // 2 + 1)  # all groups are first listed in both
    low, high, origins, shifts, columns = np.zeros((5, LANES), np.int32)
    drift, lengths, means, running = np.zeros((4, width))
    keys, spare_keys = np.empty((2, size), np.int64)
    gains, halfways = np.zeros((2, n_steps * LANES))
    classes_present, class_channels = np.empty((2, n_classes + 1), np.int32)
    order, swaps, every_column = np.arange(n_columns, dtype=np.int32) + np.zeros((3, 1), np.int32)
    buckets = aligned(2 * n_steps * LANES * width, zeroed=True)
    g = Grower(
        stop=stop,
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
        first_twins=problem.first_twins,
        node=state.Summary(
            drift=drift, lengths=lengths, means=means, class_channels=class_channels
        ),
        draws=state.Draws(order=order, swaps=swaps),
        batch=state.Batch(
            columns=columns,
            codes=aligned(size * LANES, np.int32),
            low=low,
            high=high,
            origins=origins,
            shifts=shifts,
        ),
        kept_codes=aligned(size * LANES, np.int32),
        columns_in_use=every_column,
        n_columns_in_use=n_columns,
        entries=np.empty(2 * half, state.Entry.dtype),
        row_weights=np.empty(table.n_rows),
        channels=aligned(size * LANES),
        wide_stats=aligned((size if problem.has_wide_stats else state.MOST_SORTED) * width),
        copies=np.zeros(table.n_rows, np.int32),
        drafts=np.empty(most_nodes, state.Draft.dtype),
        frontier=np.empty(most_nodes, np.int32),
        class_weights=np.zeros(n_classes),
        class_tallies=np.zeros(n_classes * LANES, np.int64),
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
        sorted_keys=aligned(2 * state.MOST_SORTED * LANES, np.int32),
        buckets=buckets,
        tallies=buckets.view(np.int64),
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
    if problem.parts.split_levels:
        n_levels = problem.most_levels
        g.split = state.Split(levels=np.empty(n_levels, np.int64))
        g.level_slots, g.level_codes = np.zeros((2, n_levels + 1), np.int32)
        g.level_sums, g.level_scatter = aligned((min(n_levels, size) + 1) * width), np.empty(width)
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
        stats=aligned(min(size * width, _MOST_MERGED_CHANNELS)),
        totals=np.empty(width),
    )
