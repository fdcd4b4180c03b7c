"""What the grower keeps when it works on histograms.

A cell is four int32, so one vector addition puts a row into it, and no sum depends on its order:

    ROWS        their number
    CURVATURE   their weighted second derivatives, rounded
    LOW, HIGH   their weighted residuals, rounded, in two parts: HIGH * `high_unit` + LOW

A histogram has a run of cells for each *plane*. That is a column, with a cell for each code, or a
bundle of columns that take few combinations of codes, with a cell for each combination.
"""

import numpy as np

from weald.kernels.native.memory import Buffer, Int32, Shared, Struct
from weald.kernels.routing import Rows
from weald.kernels.state import Draft, Split

ROWS, CURVATURE, LOW, HIGH = range(4)
SKIPPED, FILLED, SUBTRACTED = range(3)  # how a node gets its histogram
NO_SLOT = NO_CELL = -1


class Strip(Struct):
    """Where a run of planes starts in each list. The next strip says where it ends."""

    plane: int
    cell: int
    column: int
    first_row: int  # if its cells are listed, its place in `row_starts`; else NO_CELL


class Column(Struct):
    number: Int32
    n_codes: Int32
    first_cell: int  # of its plane
    n_cells: Int32
    zero_code: Int32  # the one that is not listed, and is what the others leave; or NO_CELL
    first_member: int  # if bundled, the start of its `members`; else NO_CELL


class Member(Struct):
    """A cell of a bundle, and one column's code in it."""

    cell: Int32
    code: Int32  # NO_CELL if the next member has the same


class Layout(Struct):
    n_cells: int
    # A strip's codes lie row by row. Each is twice its cell's distance from the strip's first.
    codes: Buffer[np.uint16]
    strips: Buffer[Strip]
    # Or a strip lists each row's cells: of columns that are mostly one code, or have very many.
    row_starts: Buffer[np.int64]
    listed_cells: Buffer[np.int32]
    # If so, each shard fills histograms of its own. Otherwise each task fills a strip.
    by_shard: bool
    tasks: Buffer[Strip]
    columns: Buffer[Column]
    members: Buffer[Member]  # sorted by code
    n_planes: int


class Ledger(Struct):
    """A draft's histogram and sums. All numbers are in the units of the cells."""

    source: int
    is_searched: bool
    slot: int
    residual: float
    curvature: float
    score: float  # twice the loss that its own step would save
    lowest: float  # the range of its step
    highest: float
    halfway: float


class Scanner(Struct):
    """One worker's search of one of two siblings."""

    split: Split
    left: Buffer[np.int32]  # the cell of the split's left side
    above: int
    ledger: Ledger
    total: Buffer[np.int32]
    cells: Buffer[np.int32]  # a task's part of a histogram that is not kept
    unbundled: Buffer[np.int32]
    packed: Buffer[np.int32]
    packed_codes: Buffer[np.int32]
    ordered: Buffer[np.int32]
    means: Buffer[np.float64]
    keys: Buffer[np.int64]
    spare_keys: Buffer[np.int64]
    digit_counts: Buffer[np.int32]


class Interactions(Struct):
    """Which columns may meet on a path."""

    most_columns: int  # distinct ones
    group_starts: Buffer[np.int64]  # may be empty
    group_columns: Buffer[np.int32]


class Tasks(Struct):
    """Addresses of the kernels that the team runs."""

    measure_shard: int
    advance_shard: int
    search_strips: int
    scan_levels: int
    choose_columns: int
    mark_leaves: int


class Histograms(Struct):
    layout: Shared[Layout]
    rows: Shared[Rows]
    tasks: Tasks
    l2: float
    least_curvature: float  # of a leaf
    longest_step: float
    column_share: float
    interactions: Interactions

    # The tree under way
    weights: Buffer[np.float64]  # 0 outside the bag
    residuals: Buffer[np.float64]
    curvatures: Buffer[np.float64]
    block_sums: Buffer[np.float64]
    row_cells: Buffer[np.int32]
    shard_totals: Buffer[np.int32]
    residual_scale: float
    curvature_scale: float
    high_unit: float
    scaled_l2: float
    fewest_units: int  # of curvature in a leaf
    noise: float  # what parting one more level gains by chance, about
    mean_curvature: float
    ledgers: Buffer[Ledger]
    totals: Buffer[np.int32]  # a cell for each draft
    left_totals: Buffer[np.int32]

    # The split under way
    parent: Draft
    smaller: int  # of the children; 0 for the root, which has no sibling
    larger: int
    is_allowed: Buffer[np.uint8]  # [side, column]
    on_path: Buffer[np.uint8]  # all zero between uses
    scanners: Buffer[Shared[Scanner]]  # [worker, side]
    partials: Buffer[np.int32]  # [shard, side, cell]

    pool: Buffer[np.int32]  # [slot, cell]
    free_slots: Buffer[np.int32]
    n_free: int
    fewest_kept: int  # rows in a node whose histogram is worth subtracting from
