"""Finding a node's best split in its histogram.

A side with residual G and curvature H takes the step v = G / (H + l2), clipped to the node's
range, and scores v * (2G - (H + l2) * v). The best split is the one that adds most to the
score, and of equals the one in the first column, so it does not depend on who searched what.

Levels are also cut in the order of their steps, at the penalty that `search_levels` explains.
Boosting offers the same column hundreds of times, so here it is times half of log2(levels).
"""

import math

import numpy as np

from weald.kernels.columns import NO_CODE
from weald.kernels.criteria import RULED_OUT
from weald.kernels.histograms.fill import clear
from weald.kernels.histograms.state import (
    CURVATURE,
    HIGH,
    LOW,
    NO_CELL,
    ROWS,
    Column,
    Histograms,
    Scanner,
    Tally,
)
from weald.kernels.native.compiler import inlined, invoke, kernel, routine
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    add_to,
    bit_length,
    bits,
    greater,
    lane_of,
    largest,
    lesser,
    load,
    lowest_bit,
    splat,
    store,
    to_floats,
    transpose,
    vector,
    where,
)
from weald.kernels.sorting import sort_keys
from weald.kernels.state import LEFT, MISSING, RIGHT, UNSEEN

_ROUNDING = 2.0**-42  # of a score
_PRIOR_ROWS = 10  # a level's step is drawn towards the node's as if by this many rows


@inlined
def step_and_score(tally: Tally, residual: Vector, curvature: Vector) -> tuple[Vector, Vector]:
    step = lesser(greater(residual / curvature, tally.lowest), tally.highest)
    return step, step * (residual + residual - curvature * step)


@inlined
def residual_of(h: Histograms, cells: Buffer[np.int32], cell: int) -> float:
    return cells[cell * LANES + HIGH] * h.high_unit + cells[cell * LANES + LOW]


@inlined
def search_column(h: Histograms, s: Scanner, column: Column, histogram: Buffer[np.int32]) -> None:
    cells, n_codes = tail(histogram, column.first_cell * LANES), column.n_codes
    if column.first_member != NO_CELL:
        cells = _unbundle(h, s, column, cells)
    if column.zero_code != NO_CELL:
        unlisted = load(s.total, 0)
        for code in range(n_codes):
            unlisted -= load(cells, code * LANES)
        add_to(cells, column.zero_code * LANES, unlisted)
        if (
            s.total[ROWS] - cells[column.zero_code * LANES + ROWS]
            < h.rows.grower.limits.min_leaf_rows
        ):
            return
    has_missing = cells[MISSING * LANES + ROWS] > 0
    _scan(h, s, cells, n_codes, column.number, RIGHT if has_missing else UNSEEN, 0.0)
    if has_missing:
        _scan(h, s, cells, n_codes, column.number, LEFT, 0.0)
    if n_codes > 3 and h.rows.table.is_categorical[column.number]:
        invoke(h.tasks.scan_levels, h, s, cells, column)


@inlined
def _unbundle(
    h: Histograms, s: Scanner, column: Column, cells: Buffer[np.int32]
) -> Buffer[np.int32]:
    members, own = tail(h.layout.members, column.first_member), s.unbundled
    clear(own, 0, column.n_codes)
    total, code = splat(0), NO_CELL
    for i in range(column.n_cells):
        member = members[i]
        total = (total & -(member.code == code)) + load(cells, member.cell * LANES)
        code = member.code
        store(own, code * LANES, total)
    return own


@routine
def _scan(
    h: Histograms,
    s: Scanner,
    cells: Buffer[np.int32],
    n_codes: int,
    column: int,
    missing_side: int,
    penalty: float,
) -> bool:
    """Try the cut after each code from 1 on, four at a time. Returns whether one is the best yet.

    A test without division rules out nearly all of them.
    """
    tally, split, g = s.tally, s.split, h.rows.grower
    fewest, most = g.limits.min_leaf_rows, s.total[ROWS] - g.limits.min_leaf_rows
    l2, high_unit, residual, curvature = h.scaled_l2, h.high_unit, tally.residual, tally.curvature
    least_gain = tally.score * _ROUNDING
    to_beat = (tally.score + max(split.merit, 0.0) + penalty) * (1 - _ROUNDING) + 2 * least_gain * (
        split.merit < 0
    )
    d, code, won = load(cells, MISSING * LANES) & -(missing_side == LEFT), 1, False
    while code < n_codes and lane_of(d, ROWS) <= most:
        a = d + load(cells, code * LANES)
        b = a + load(cells, (code + 1) * LANES)
        c = b + load(cells, (code + 2) * LANES)
        d = c + load(cells, (code + 3) * LANES)
        if lane_of(d, ROWS) < fewest and code + LANES <= n_codes:  # else d is not all its own
            code += LANES
            continue
        counts, units, low, high = transpose(a, b, c, d)
        left_residual, left_curvature = (
            to_floats(high) * high_unit + to_floats(low),
            to_floats(units) + l2,
        )
        right_residual, right_curvature = residual - left_residual, curvature + l2 - left_curvature
        unclipped = (
            left_residual * left_residual * right_curvature
            + right_residual * right_residual * left_curvature
        )
        is_hopeful = (
            (unclipped > left_curvature * right_curvature * to_beat)
            & (counts >= fewest)
            & (counts <= most)
        )
        if bits(is_hopeful):
            left_step, left_score = step_and_score(tally, left_residual, left_curvature)
            right_step, right_score = step_and_score(tally, right_residual, right_curvature)
            sign = g.signs[column] if size_of(g.signs) else 0.0
            is_hopeful &= (vector(0, 1, 2, 3) + code < n_codes) & (
                (right_step - left_step) * sign >= 0.0
            )
            is_hopeful &= (units >= h.fewest_units) & (s.total[CURVATURE] - units >= h.fewest_units)
            merits = where(is_hopeful, left_score + right_score - tally.score - penalty, RULED_OUT)
            merit = largest(merits)
            is_better = (merit > split.merit) | (merit == split.merit) & (column < split.column)
            lane = lowest_bit(bits(merits == merit))
            if is_better and merit > least_gain:
                split.merit, split.code, split.column, won = merit, code + lane, column, True
                split.halfway = lane_of(left_step + right_step, lane) / 2
                for_lane = where(
                    splat(lane) < 2, where(splat(lane) == 0, a, b), where(splat(lane) == 2, c, d)
                )
                store(s.left, 0, for_lane)
                to_beat = (tally.score + merit + penalty) * (1 - _ROUNDING)
        code += LANES
    if won:
        above = split.code + 1
        while above < n_codes and cells[above * LANES + ROWS] == 0:
            above += 1
        s.above = above if above < n_codes else NO_CODE
        split.missing_side, split.n_levels, split.threshold = missing_side, 0, math.nan
    return won


@kernel
def scan_levels(h: Histograms, s: Scanner, cells: Buffer[np.int32], column: Column) -> None:
    tally, keys, means, prior = (
        s.tally,
        s.keys,
        s.means,
        _PRIOR_ROWS * h.mean_curvature + h.scaled_l2,
    )
    mean, n_levels, ceiling, reach = tally.residual / tally.curvature, 0, 0.0, 1e-300
    for code in range(column.n_codes):
        residual, curvature = residual_of(h, cells, code), cells[code * LANES + CURVATURE]
        ceiling += residual * residual / max(curvature, 1)
        means[n_levels] = drawn = (residual - mean * curvature) / (curvature + prior)
        keys[n_levels], reach = code, max(reach, abs(drawn))
        n_levels += curvature > 0
    penalty = (n_levels - 2) * h.noise * max((bit_length(n_levels) - 1) / 2, 1.0)
    if n_levels < 3 or ceiling * (1 + _ROUNDING) < tally.score + penalty + max(s.split.merit, 0.0):
        return
    for level in range(n_levels):
        keys[level] |= int((means[level] / reach + 1) * (2.0**30 - 1)) << 32
    keys = sort_keys(s, n_levels)
    for place in range(n_levels):
        store(s.ordered, (place + 1) * LANES, load(cells, (keys[place] & 0xFFFFFFFF) * LANES))
    if _scan(h, s, s.ordered, n_levels + 1, column.number, UNSEEN, penalty):
        s.split.n_levels = n_levels
        for place in range(n_levels):
            s.split.levels[place] = keys[place] & 0xFFFFFFFF
