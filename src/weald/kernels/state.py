"""What the grower is given, and the scratch memory in which it works.

Rows, buckets and cuts are all described by the same *channels*, which add up:

    COUNT    rows, for `min_samples_leaf`
    WEIGHT   their weight
    SPREAD   with the sums, the length of their residuals, which bounds what a bucket can hide;
             where two classes are left, the weight of the first
    SUMS...  a weighted sum for each output, or for each class present in the node

Where rows have no weights, a class's rows and their copies are added up as one integer, a *tally*.
With more than two classes, a cut's SPREAD and padding are stale, though finite.
"""

from typing import TYPE_CHECKING

import numpy as np

from weald.kernels.fitted import Trees
from weald.kernels.native.compiler import also_inlined
from weald.kernels.native.memory import Buffer, Int32, Shared, Struct, UInt8, UInt32
from weald.kernels.native.vectors import LANES

if TYPE_CHECKING:
    from weald.kernels.histograms.state import Histograms
    from weald.kernels.panel import Panel

COUNT, WEIGHT, SPREAD, SUMS = range(4)
MISSING = 0  # the code of a missing value; present values have codes from 1 up
UNSEEN, LEFT, RIGHT = range(3)  # where a split sends missing values
SQUARES, ENTROPY, POISSON, ABSOLUTE = range(4)  # criteria; Gini is SQUARES
NO_CLASS = NO_LANE = -1
SLOT_BITS = 6
MOST_SORTED = 1 << SLOT_BITS  # rows in the largest node that goes through a sorting network
MOST_BUCKETS = 1024
LISTED_STEPS = 64  # capacity of `Grower.listed`


@also_inlined
def channel_count(n_sums: int) -> int:
    """Rounded up to whole vectors."""
    return (SUMS + n_sums + LANES - 1) & -LANES


class Table(Struct):
    """Encoded columns."""

    n_rows: int
    n_columns: int
    is_sparse: bool
    # If dense: codes of `width` bytes each, in two layouts that end in four spare bytes.
    width: int
    by_row: Buffer[np.uint8]
    by_column: Buffer[np.uint8]
    by_column_from: int  # rows in the smallest node that reads `by_column`
    # If sparse: the stored cells in rising order, column by column and row by row.
    column_starts: Buffer[np.int64]
    column_rows: Buffer[np.int32]
    column_codes: Buffer[np.int32]
    row_starts: Buffer[np.int64]
    row_columns: Buffer[np.int32]
    row_codes: Buffer[np.int32]
    zero_codes: Buffer[np.int32]
    # values[value_starts[column] + code] is the value that a code stands for.
    values: Buffer[np.float64]
    value_starts: Buffer[np.int64]
    # If columns are binned: laid out as `values`, the threshold above each code.
    edges: Buffer[np.float64]
    is_categorical: Buffer[np.uint8]


class Sampling(Struct):
    """How a tree's bag is drawn."""

    n_rows: int
    n_draws: int  # 0 takes every row once
    replace: bool
    weights: Buffer[np.float64]  # of each copy of a row; empty for ones
    cumulative: Buffer[np.float64]  # shares of the total weight, for drawing by weight
    guide: Buffer[np.int64]  # where to start looking in `cumulative`


class Limits(Struct):
    criterion: int
    random_cuts: bool
    max_features: int
    max_depth: int
    max_leaves: int  # 0 grows depth first, without a limit
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_share: float  # of the root's weight
    min_decrease: float  # in impurity, for a node of the root's weight
    prune_below: float  # in the same units, what a branch must gain for each split


class Entry(Struct):
    """One row of the bag, standing also for its duplicates."""

    # Its rows in the low half, and their copies in the high half, so that one addition sums both.
    tally: int
    label: Int32  # unset without classes. As a vector, an entry is rows, copies, label, row.
    row: Int32


class Draft(Struct):
    """A node of the tree being grown."""

    number: Int32  # its place among the drafts; once packed as a leaf, among the tree's nodes
    parent: Int32
    start: UInt32  # its first entry
    size: Int32
    left_size: Int32
    left: Int32  # the left child, followed by the right one; 0 for a leaf
    depth: Int32
    count: Int32
    column: Int32
    below: Int32  # the codes on either side of the cut, if the threshold is left to them
    above: Int32
    missing_side: UInt8
    by_level: UInt8
    leaf_kind: UInt8
    # Once only two classes are left: those that the SPREAD and SUMS channels stand for.
    first_class: Int32
    second_class: Int32
    stream: int
    constant: int  # bit j: column j is known to be constant here
    threshold: float  # NaN unless the search chose it; if `by_level`, where its set starts
    gain: float
    weight: float
    value: float
    impurity: float


class Summary(Struct):
    """The node being split, as the searches need it."""

    entries: Buffer[Entry]
    weights: Buffer[np.float64]  # of each entry, by its row; empty if they weigh their copies
    size: int
    count: float
    weight: float
    is_pure: bool
    n_sums: int
    n_channels: int  # SUMS + n_sums, rounded up to whole vectors
    # Each entry's channels. If `by_class` they are stale: use `add_entry`, or the entries.
    stats: Buffer[np.float64]
    by_class: bool
    class_channels: Buffer[np.int32]
    n_tallies: int  # if tallies can stand for the channels, the number of classes; else 0
    drift: Buffer[np.float64]  # for each sum, its total over the node's weight
    # The weighted length of some rows' residuals is their channels from SPREAD on, times these.
    # Of two classes, each one's length is the share of the other.
    lengths: Buffer[np.float64]
    reach: float  # the longest residual
    gain_scale: float  # turns a gain over the sums into a gain in weighted impurity
    deviance: float  # the gain of a split into pure children
    ceiling: float  # no split gains more
    noise: float  # what parting one more level gains by chance, about
    # For the logarithmic criteria: the means of the channels from `first_mean` on.
    first_mean: int
    n_means: int
    means: Buffer[np.float64]
    # Under monotonic constraints: the node's value, and the range that it must keep to.
    value: float
    lowest: float
    highest: float


class Draws(Struct):
    """A shuffle of the first `size` columns in `pool`, under way."""

    pool: Buffer[np.int32]
    size: int
    wanted: int
    n_drawn: int
    order: Buffer[np.int32]  # 0, 1, 2, ... between nodes
    swaps: Buffer[np.int32]  # kept, so that the node can undo them


class Batch(Struct):
    """Up to four candidate columns, one to a lane."""

    columns: Buffer[np.int32]
    codes: Buffer[np.int32]  # [entry, lane]
    low: Buffer[np.int32]  # the least and greatest code present, leaving out MISSING
    high: Buffer[np.int32]
    origins: Buffer[np.int32]  # a code's bucket is (code - origin) >> shift
    shifts: Buffer[np.int32]
    live: int  # bit i: lane i is to be searched
    with_missing: int  # bit i: lane i has missing values
    categorical: int
    stream: int


class Cuts(Struct):
    """Candidate cuts, four to a step: the channels of each left side, missing values included."""

    sums: Buffer[np.float64]  # [step, channel, lane]; a COUNT of 0 rules a cut out
    codes: Buffer[np.int32]  # [step, lane]: the greatest code on the left
    missing: Buffer[np.float64]  # [channel, lane]
    lanes: Buffer[np.int32]  # the batch's lane that each lane belongs to
    size: int  # cuts listed so far, where they come one at a time


class Split(Struct):
    """The best split so far."""

    merit: float  # the gain, less any penalty; negative until a split is found
    gain: float
    column: int
    code: int  # the greatest code on the left
    missing_side: int
    threshold: float  # NaN unless the search chose it
    halfway: float  # between the children's values, under monotonic constraints
    n_levels: int  # if positive, the first `code` of this many `levels` go left
    levels: Buffer[np.int64]


class Range(Struct):
    """What monotonic constraints allow a draft, and where its split parts that."""

    lowest: float
    highest: float
    halfway: float


class Link(Struct):
    """An entry in the order of one target, which is taken around the node's median."""

    value: float
    weight: float
    before: Int32
    after: Int32


class Medians(Struct):
    """What absolute error needs."""

    ranks: Buffer[np.int32]  # [row, output]
    links: Buffer[Link]  # [output, place], with an empty link at either end
    places: Buffer[np.int32]  # [output, entry]
    errors: Buffer[np.float64]  # for each cut
    left_medians: Buffer[np.float64]
    right_medians: Buffer[np.float64]


class Sparse(Struct):
    """What reading a sparse table needs."""

    whole: Summary  # the node, before a batch merged its zeros
    stamp: int  # marks the node's rows, and if it `knows_columns`, those that have a cell in it
    row_stamps: Buffer[np.uint16]
    column_stamps: Buffer[np.uint16]
    knows_columns: bool
    positions: Buffer[np.int32]  # each marked row's entry
    present: Buffer[np.int32]
    found: Buffer[np.int64]
    found_ends: Buffer[np.int64]
    slots: Buffer[np.int32]  # all zero between batches
    slot_entries: Buffer[np.int32]
    stats: Buffer[np.float64]
    has_totals: bool
    totals: Buffer[np.float64]


class Parts(Struct):
    """Addresses of the kernels that the grower calls; 0 for those that a fit does not need."""

    fill_bag: int
    summarise: int
    summarise_sums: int
    enter_range: int
    find_split: int
    find_split_alone: int
    search_share: int
    enter_sparse_node: int
    read_sparse_batch: int
    read_column: int
    search: int
    search_buckets: int
    sum_buckets: int
    tally_buckets: int
    refine: int
    search_levels: int
    score: int
    constrain: int
    bound: int
    apply_split: int
    split_levels: int
    divide: int
    prune: int
    pack: int
    sample_leaf: int


class Grower(Struct):
    """All that one thread needs to grow trees."""

    table: Table
    sampling: Sampling
    limits: Limits
    parts: Parts
    targets: Buffer[np.float64]  # [row] or [row, output]
    padded_targets: Buffer[np.float64]  # [row, channel], for `summarise_outputs`
    n_targets: int  # columns of y, over which the impurity is averaged
    n_classes: int  # 0 unless the targets are the positions of classes
    row_logarithms: Buffer[np.float64]  # for Poisson deviance, each row's sum of y log y
    # Targets and weights are rescaled where their squares would overflow.
    target_unit: float
    weight_unit: float
    signs: Buffer[np.float64]  # each column's monotonic constraint; may be empty
    tree_columns: Buffer[np.int32]  # [tree, place]: the columns that each may use; empty for all
    twin_groups: Buffer[np.int32]  # equal rows share a number, given in row order; may be empty
    first_twins: Buffer[np.int32]  # the first row of each group
    stop: Buffer[np.uint8]  # another thread sets this to abandon the fit

    node: Summary
    draws: Draws
    batch: Batch
    split: Split
    # The codes of the batch that gave the best split, and its lane in them or NO_LANE.
    kept_codes: Buffer[np.int32]
    kept_lane: int
    min_leaf_weight: float
    min_gain: float
    columns_in_use: Buffer[np.int32]
    n_columns_in_use: int
    medians: Medians
    panel: Shared["Panel"]
    histograms: Shared["Histograms"]
    sparse: Sparse

    entries: Buffer[Entry]  # in two halves: a node's children take its place in the other
    row_weights: Buffer[np.float64]
    channels: Buffer[np.float64]  # one vector for each entry of the node
    wide_stats: Buffer[np.float64]
    copies: Buffer[np.int32]  # all zero between trees
    drafts: Buffer[Draft]
    n_drafts: int
    frontier: Buffer[np.int32]
    class_weights: Buffer[np.float64]  # all zero between nodes
    class_tallies: Buffer[np.int64]  # likewise
    classes_present: Buffer[np.int32]
    draft_vectors: Buffer[np.float64]  # [draft, output], unless they are shares of classes
    ranges: Buffer[Range]

    stepped: Cuts  # a column to a lane
    listed: Cuts  # one column, filling all lanes
    gains: Buffer[np.float64]  # [step, lane], as last scored
    halfways: Buffer[np.float64]
    lane_gains: Buffer[np.float64]  # the best of each lane
    zeros: Buffer[np.float64]
    running: Buffer[np.float64]
    most_sorted: int
    sorted_keys: Buffer[np.int32]
    buckets: Buffer[np.float64]  # [bucket, lane, channel]; all zero between batches
    # The same memory, in use instead if `node.n_tallies`: [bucket, class, lane], or for random
    # cuts [channel, set of lanes].
    tallies: Buffer[np.int64]
    open_lanes: Buffer[np.uint8]  # for each bucket, the lanes in which it may hide a better cut
    keys: Buffer[np.int64]
    spare_keys: Buffer[np.int64]
    digit_counts: Buffer[np.int32]

    level_slots: Buffer[np.int32]  # all zero between uses
    level_codes: Buffer[np.int32]
    level_sums: Buffer[np.float64]
    level_scatter: Buffer[np.float64]

    out: Trees
    n_trees: int  # in `out`
    leaf_counts: Buffer[np.int32]
    leaf_weights: Buffer[np.float64]
    leaf_impurities: Buffer[np.float64]
    leaf_samples: Buffer[np.float64]
    node_values: Buffer[np.float64]  # empty where they follow from the leaves'
    node_impurities: Buffer[np.float64]
    draft_sets: Buffer[np.int64]
    n_set_words: int
    is_full: bool  # `out` had no room for the last tree
