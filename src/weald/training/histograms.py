"""The grower's parts and memory for histogram boosting."""

from typing import NamedTuple

import numpy as np

from weald.encoding.planes import MOST_BUNDLED
from weald.kernels import pack
from weald.kernels.histograms import choice, growth, rounding, scan, state
from weald.kernels.native.compiler import Kernel
from weald.kernels.native.memory import Addresses, aligned
from weald.kernels.native.vectors import LANES
from weald.kernels.routing import Rows
from weald.kernels.sorting import DIGIT_BITS
from weald.kernels.state import Split
from weald.training.problem import ResidualProblem

_POOL_BYTES = 2**29
_CELL_BYTES = 16
_OVERREAD = 4  # cells past a column's last that a scan may load


class Restraints(NamedTuple):
    l2: float
    column_share: float
    most_columns: int  # distinct ones on a path
    groups: list[list[int]]  # if any, a path keeps to one of them


class HistogramProblem(ResidualProblem):
    reads_rows = False
    is_pooled = False  # whether other machines hold more of the rows

    def cost_of_a_tree(self, n_entries: int) -> int:
        return n_entries * (20 + self.table.n_columns) + 20 * len(self.table.values)

    def _kernels(self) -> dict[str, Kernel]:
        chosen = {
            "fill_bag": growth.plant,
            "summarise": growth.summarise_ledger,
            "find_split": growth.take_split,
            "apply_split": growth.keep_split,
            "divide": growth.divide,
            "pack": pack.pack_tree,
        }
        return chosen | ({"split_levels": growth.keep_levels} if self.most_levels else {})


def _cells(count: int) -> np.ndarray:
    return aligned((count + _OVERREAD) * LANES, np.int32)


def new_histograms(
    problem: HistogramProblem, layout: state.Layout, rows: Rows, restraints: Restraints
) -> state.Histograms:
    (n_rows, n_columns), n_nodes = (problem.table.n_rows, problem.table.n_columns), rows.most_nodes
    n_slots = min(n_nodes // 2, _POOL_BYTES // (_CELL_BYTES * layout.n_cells))
    is_choosy = (
        restraints.groups or restraints.column_share < 1 or restraints.most_columns < n_columns
    )
    interactions = state.Interactions(most_columns=restraints.most_columns)
    if restraints.groups:
        interactions.group_starts = np.cumsum([0, *map(len, restraints.groups)])
        interactions.group_columns = np.concatenate(restraints.groups).astype(np.int32)
    n_held = len(layout.codes) + len(layout.listed_cells)  # cells of the table
    tasks = state.Tasks(
        measure_shard=rounding.measure_shard.address,
        advance_shard=growth.advance_shard.address,
        search_strips=growth.search_strips.address,
        scan_levels=problem.most_levels and scan.scan_levels.address,
        choose_columns=choice.choose_columns.address if is_choosy else 0,
        mark_leaves=growth.mark_leaves.address,
    )
    return state.Histograms(
        layout=layout,
        rows=rows,
        tasks=tasks,
        column_share=restraints.column_share,
        interactions=interactions,
        block_sums=np.empty(rows.n_blocks * LANES),
        row_cells=_cells(n_rows),
        shard_totals=aligned(rows.n_shards * rounding.SHARD_SPACING, np.int32),
        ledgers=np.empty(n_nodes, state.Ledger.dtype),
        totals=_cells(n_nodes),
        left_totals=_cells(n_nodes),
        is_allowed=np.ones(2 * n_columns, np.uint8),
        on_path=np.zeros(n_columns, np.uint8),
        scanners=Addresses(
            _scanner(layout, problem.most_levels) for _ in range(2 * rows.team.n_workers)
        ),
        partials=_cells(2 * rows.n_shards * layout.n_cells * layout.by_shard),
        pool=_cells(n_slots * layout.n_cells),
        free_slots=np.empty(n_slots, np.int32),
        fewest_kept=0 if problem.is_pooled else 3 * layout.n_cells * n_rows // (2 * n_held + 1),
    )


def _scanner(layout: state.Layout, most_levels: int) -> state.Scanner:
    keys, spare_keys, levels = np.empty((3, most_levels + 1), np.int64)
    most_codes = int(layout.columns["n_codes"].max())
    return state.Scanner(
        split=Split(levels=levels),
        left=_cells(1),
        cells=_cells(int(np.diff(layout.tasks["cell"]).max())),
        unbundled=_cells(MOST_BUNDLED),
        packed=_cells(most_codes),
        packed_codes=np.zeros(most_codes, np.int32),
        ordered=_cells(most_levels + 1),
        means=np.empty(most_levels + 1),
        keys=keys,
        spare_keys=spare_keys,
        digit_counts=np.empty(1 << DIGIT_BITS, np.int32),
    )
