"""The grower's steps, on histograms.

A node's rows are parted only when it leaves the frontier. Then two jobs follow:

    for each shard of the rows    part them, and perhaps fill the shard's own histograms
    for each strip of the planes  fill or merge the smaller child's cells, take them from the
                                  parent's to get the larger child's, and search both

so that `take_split` has only to pick up the result. A draft's side is the parity of its number.
"""

import numpy as np

from weald.kernels.criteria import RULED_OUT
from weald.kernels.fitted import NUMBER_LEAF
from weald.kernels.histograms.fill import clear, fill_partial, fill_strip, merge_partials, partial
from weald.kernels.histograms.rounding import SHARD_SPACING, choose_scales, round_shard
from weald.kernels.histograms.scan import residual_of, search_column, step_and_score
from weald.kernels.histograms.state import (
    CURVATURE,
    FILLED,
    NO_SLOT,
    ROWS,
    SKIPPED,
    SUBTRACTED,
    Histograms,
    Ledger,
)
from weald.kernels.native.compiler import inlined, invoke, kernel, routine
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import LANES, add_to, lane_of, load, splat, store
from weald.kernels.partition import mark_sides, note_split, store_level_set
from weald.kernels.routing import by_level, mark_leaf, part_run, runs_of
from weald.kernels.state import LEFT, Draft, Grower
from weald.kernels.team import MOST_TASKS, share


@kernel
def plant(g: Grower, _: int, root: Draft) -> None:
    h = g.histograms
    h.rows.grower = g  # set here, so that Python holds no cycle of large arrays
    n_rows, ledger = choose_scales(h), h.ledgers[0]
    h.n_free = size_of(h.free_slots)
    for slot in range(h.n_free):
        h.free_slots[slot] = h.n_free - 1 - slot
    ledger.highest = h.longest_step * h.residual_scale / h.curvature_scale
    ledger.lowest, ledger.source, ledger.slot = -ledger.highest, FILLED, _take_slot(h, n_rows)
    h.smaller = h.larger = root.start = root.size = 0
    share(
        h.rows.team, h.tasks.advance_shard, h, h.rows.n_shards, _cost_of_rows(h, 2 * n_rows, n_rows)
    )
    store(h.totals, 0, splat(0))
    if h.rows.team.pool_ints:
        invoke(h.rows.team.pool_ints, h.shard_totals, h.rows.n_shards, SHARD_SPACING, LANES)
    for shard in range(h.rows.n_shards):
        add_to(h.totals, 0, load(h.shard_totals, shard * SHARD_SPACING))
    _prepare(g, root)
    _search(h, n_rows)


@kernel
def divide(g: Grower, parent: Draft) -> None:
    h, left, right = g.histograms, parent.left, parent.left + 1
    store(h.totals, left * LANES, load(h.left_totals, parent.number * LANES))
    store(
        h.totals,
        right * LANES,
        load(h.totals, parent.number * LANES) - load(h.totals, left * LANES),
    )
    above, sign = h.ledgers[parent.number], g.signs[parent.column] if size_of(g.signs) else 0.0
    for child in range(left, right + 1):
        direction = sign if child == right else -sign
        h.ledgers[child].lowest = above.halfway if direction > 0 else above.lowest
        h.ledgers[child].highest = above.halfway if direction < 0 else above.highest
        _prepare(g, g.drafts[child])

    h.parent, h.smaller = parent, left + (_n_rows(h, right) < _n_rows(h, left))
    h.larger, n_filled = left + right - h.smaller, 0
    smaller, larger = h.ledgers[h.smaller], h.ledgers[h.larger]
    subtracts = larger.is_searched and above.slot != NO_SLOT
    for child in range(left, right + 1):
        ledger = h.ledgers[child]
        ledger.source = FILLED if ledger.is_searched or subtracts else SKIPPED
        ledger.slot = NO_SLOT
        if subtracts and child == h.larger:
            ledger.source, ledger.slot, above.slot = SUBTRACTED, above.slot, NO_SLOT
        elif ledger.source == FILLED:
            ledger.slot = _take_slot(h, _n_rows(h, child))
            n_filled += _n_rows(h, child)
    share(
        h.rows.team,
        h.tasks.advance_shard,
        h,
        h.rows.n_shards,
        _cost_of_rows(h, parent.count, n_filled),
    )
    if n_filled:
        _search(h, n_filled)
    _free_slot(h, above)
    if _n_rows(h, h.larger) < h.fewest_kept:
        _free_slot(h, larger)
    if not smaller.is_searched:
        _free_slot(h, smaller)


@inlined
def _n_rows(h: Histograms, node: int) -> int:
    return h.totals[node * LANES + ROWS]


@inlined
def _cost_of_rows(h: Histograms, n_passed: int, n_filled: int) -> int:
    return n_passed + h.layout.by_shard * (n_filled * h.layout.n_planes + h.layout.n_cells) // 2


@inlined
def _take_slot(h: Histograms, n_rows: int) -> int:
    if n_rows < h.fewest_kept or h.n_free == 0:
        return NO_SLOT
    h.n_free -= 1
    return h.free_slots[h.n_free]


@inlined
def _free_slot(h: Histograms, ledger: Ledger) -> None:
    if ledger.slot != NO_SLOT:
        h.free_slots[h.n_free], ledger.slot, h.n_free = ledger.slot, NO_SLOT, h.n_free + 1


@routine
def _prepare(g: Grower, draft: Draft) -> None:
    """Complete the ledger of a draft whose total and range are known, and reset its scanners."""
    h, limits, number = g.histograms, g.limits, draft.number
    ledger, curvature = h.ledgers[number], h.totals[number * LANES + CURVATURE]
    ledger.residual, ledger.curvature = residual_of(h, h.totals, number), curvature + h.scaled_l2
    ledger.score = lane_of(
        step_and_score(ledger, splat(ledger.residual), splat(ledger.curvature))[1], 0
    )
    has_room = draft.depth < limits.max_depth and g.n_drafts != 2 * limits.max_leaves - 1
    is_large = _n_rows(h, number) >= limits.min_split_rows and curvature >= 2 * h.fewest_units
    ledger.is_searched = has_room and is_large
    if ledger.is_searched and h.tasks.choose_columns:
        invoke(h.tasks.choose_columns, g, draft)
    for at in range(number & 1, size_of(h.scanners), 2):
        scanner = h.scanners[at]
        scanner.split.merit, scanner.ledger = RULED_OUT, ledger
        scanner.total = tail(h.totals, number * LANES)


@kernel
def advance_shard(h: Histograms, shard: int, _: int) -> None:
    rows, parent = h.rows, h.parent
    if h.smaller == 0:
        round_shard(h, shard)
    else:
        cut, missing_left = parent.below, int(parent.missing_side == LEFT)
        if parent.by_level:
            level_set = tail(rows.grower.draft_sets, int(parent.threshold))
            cut = by_level(rows, shard, parent.column, level_set, missing_left)
        part_run(
            rows,
            shard,
            parent.column,
            cut,
            missing_left,
            parent.number,
            parent.left,
            parent.left + 1,
        )
    for node in range(min(h.smaller, h.larger), max(h.smaller, h.larger) + 1):
        if h.layout.by_shard and h.ledgers[node].source == FILLED:
            fill_partial(h, shard, node)


@inlined
def _n_tasks(h: Histograms) -> int:
    return min(size_of(h.layout.tasks) - 1, MOST_TASKS)


@inlined
def _search(h: Histograms, n_filled: int) -> None:
    for node in range(min(h.smaller, h.larger), max(h.smaller, h.larger) + 1):
        if h.rows.team.pool_ints and h.ledgers[node].source == FILLED:
            size = h.layout.n_cells * LANES
            invoke(h.rows.team.pool_ints, partial(h, 0, node), h.rows.n_shards, 2 * size, size)
    cost = 2 * h.layout.n_cells + (0 if h.layout.by_shard else n_filled * h.layout.n_planes // 2)
    share(h.rows.team, h.tasks.search_strips, h, _n_tasks(h), cost)


@inlined
def _cells(h: Histograms, node: int, worker: int, first_cell: int) -> Buffer[np.int32]:
    """The node's histogram, of which perhaps only the strip that starts at `first_cell` exists."""
    if h.ledgers[node].slot == NO_SLOT:
        return tail(h.scanners[2 * worker + (node & 1)].cells, -first_cell * LANES)
    return tail(h.pool, h.ledgers[node].slot * h.layout.n_cells * LANES)


@kernel
def search_strips(h: Histograms, task: int, worker: int) -> None:
    layout, n_columns = h.layout, h.rows.table.n_columns
    for strip in range(task, size_of(layout.tasks) - 1, _n_tasks(h)):
        first, end = layout.tasks[strip], layout.tasks[strip + 1]
        for turn in range(1 + (h.smaller > 0)):
            node = h.larger if turn else h.smaller
            ledger, cells = h.ledgers[node], _cells(h, node, worker, first.cell)
            if ledger.source == SUBTRACTED:
                sibling = _cells(h, h.smaller, worker, first.cell)
                for at in range(first.cell * LANES, end.cell * LANES):
                    cells[at] -= sibling[at]
            elif ledger.source == FILLED and layout.by_shard:
                merge_partials(h, node, cells, first.cell, end.cell)
            elif ledger.source == FILLED:
                clear(cells, first.cell, end.cell)
                for shard in range(h.rows.n_shards):
                    fill_strip(h, strip, shard, node, cells)
            scanner, is_allowed = (
                h.scanners[2 * worker + (node & 1)],
                tail(h.is_allowed, (node & 1) * n_columns),
            )
            for at in range(first.column, end.column if ledger.is_searched else 0):
                if is_allowed[layout.columns[at].number]:
                    search_column(h, scanner, layout.columns[at], cells)


@kernel
def summarise_ledger(g: Grower, draft: Draft) -> None:
    """A node weighs its rows. Its impurity is minus its score, so that drops in it are gains."""
    h, node = g.histograms, g.node
    ledger = h.ledgers[draft.number]
    node.count = node.weight = _n_rows(h, draft.number)
    node.is_pure, node.deviance = not ledger.is_searched, -ledger.score
    node.gain_scale = h.curvature_scale / h.residual_scale / h.residual_scale
    draft.leaf_kind, draft.value = NUMBER_LEAF, 0.0


@kernel
def take_split(g: Grower, draft: Draft) -> None:
    h = g.histograms
    best, ledger = h.scanners[draft.number & 1], h.ledgers[draft.number]
    for at in range(draft.number & 1, size_of(h.scanners), 2):
        split = h.scanners[at].split
        if split.merit > best.split.merit or (
            split.merit == best.split.merit and split.column < best.split.column
        ):
            best = h.scanners[at]
    g.split = best.split
    g.split.gain, ledger.halfway = g.split.merit, g.split.halfway
    store(h.left_totals, draft.number * LANES, load(best.left, 0))
    draft.below, draft.above = g.split.code, best.above
    if g.split.merit < 0:
        _free_slot(h, ledger)


@kernel
def keep_split(g: Grower, draft: Draft) -> None:
    note_split(g, draft)


@kernel
def keep_levels(g: Grower, draft: Draft) -> None:
    mark_sides(g)
    store_level_set(g, draft, float(g.histograms.left_totals[draft.number * LANES + ROWS]))


@kernel
def mark_leaves(h: Histograms, shard: int, _: int) -> None:
    """Set `rows.leaves` for the rows in the bag, once the tree is packed."""
    g, runs = h.rows.grower, runs_of(h.rows, shard)
    for number in range(g.n_drafts):
        if g.drafts[number].left == 0:
            mark_leaf(h.rows, runs[number], g.drafts[number].number)
