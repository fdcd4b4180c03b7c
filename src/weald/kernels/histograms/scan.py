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
    Ledger,
    Scanner,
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
    lane_sum,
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

_MOST_UNPACKED = 256  # codes; with more, a small node scans only those that it has
_ROUNDING = 2.0**-42  # of a score
_PRIOR_ROWS = 10  # a level's step is drawn towards the node's as if by this many rows


@inlined
def step_and_score(ledger: Ledger, residual: Vector, curvature: Vector) -> tuple[Vector, Vector]:
    step = lesser(greater(residual / curvature, ledger.lowest), ledger.highest)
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
    is_packed = n_codes > max(_MOST_UNPACKED, s.total[ROWS] // 2)
    if is_packed:
        cells, n_codes = s.packed, _pack(s, cells, n_codes)
    has_missing = cells[MISSING * LANES + ROWS] > 0
    _scan(h, s, cells, n_codes, column.number, RIGHT if has_missing else UNSEEN, 0.0)
    if has_missing:
        _scan(h, s, cells, n_codes, column.number, LEFT, 0.0)
    if n_codes > 3 and h.rows.table.is_categorical[column.number]:
        invoke(h.tasks.scan_levels, h, s, cells, n_codes, column.number)
    if is_packed and s.split.merit >= 0 and s.split.column == column.number:
        _unpack_split(s)


@inlined
def _pack(s: Scanner, cells: Buffer[np.int32], n_codes: int) -> int:
    """Copy the cell of MISSING and those that have rows, and return their number."""
    packed, codes, size = s.packed, s.packed_codes, 1
    store(packed, MISSING * LANES, load(cells, MISSING * LANES))
    for code in range(1, n_codes):
        store(packed, size * LANES, load(cells, code * LANES))
        codes[size] = code
        size += cells[code * LANES + ROWS] != 0
    return size


@inlined
def _unpack_split(s: Scanner) -> None:
    split, codes = s.split, s.packed_codes
    for place in range(split.n_levels):
        split.levels[place] = codes[split.levels[place]]
    if split.n_levels == 0:
        split.code = codes[split.code]
        s.above = NO_CODE if s.above == NO_CODE else codes[s.above]


@inlined
def _unbundle(
    h: Histograms, s: Scanner, column: Column, cells: Buffer[np.int32]
) -> Buffer[np.int32]:
    members, own = tail(h.layout.members, column.first_member), s.unbundled
    clear(own, 0, column.n_codes)
    total = splat(0)
    for i in range(column.n_cells):
        total += load(cells, members[i].cell * LANES)
        if members[i].code != NO_CELL:
            store(own, members[i].code * LANES, total)
            total = splat(0)
    return own


@inlined
def _left_sides(cells: Buffer[np.int32], code: int, before: Vector) -> tuple[Vector, ...]:
    """Of the cuts after four codes."""
    a = before + load(cells, code * LANES)
    b = a + load(cells, (code + 1) * LANES)
    c = b + load(cells, (code + 2) * LANES)
    return a, b, c, c + load(cells, (code + 3) * LANES)


@inlined
def _skip_hopeless(
    h: Histograms,
    ledger: Ledger,
    cells: Buffer[np.int32],
    code: int,
    n_codes: int,
    before: Vector,
    most_rows: int,
    to_beat: float,
) -> tuple[int, Vector]:
    """The next four cuts of which one might score `to_beat`, and the sum of the cells before them.

    Unclipped, sides of curvature L and R score G^2 / (L + R) + t^2 * (L + R) / (L * R), where t is
    the left residual less its share of G. That can be compared without a division.
    """
    high_unit, l2, both = h.high_unit, h.scaled_l2, ledger.curvature + h.scaled_l2
    mean = ledger.residual / both
    bar = (to_beat - mean * ledger.residual) / both
    while code < n_codes and lane_of(before, ROWS) <= most_rows:
        a, b, c, d = _left_sides(cells, code, before)
        _, units, low, high = transpose(a, b, c, d)
        left = to_floats(units) + l2
        t = to_floats(high) * high_unit + to_floats(low) - left * mean
        if bits(t * t > left * (both - left) * bar):
            return code, before
        before, code = d, code + LANES
    return n_codes, before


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
    """Try the cut after each code from 1 on. Returns whether one is the best yet."""
    ledger, split, g = s.ledger, s.split, h.rows.grower
    fewest, most = g.limits.min_leaf_rows, s.total[ROWS] - g.limits.min_leaf_rows
    least_gain = ledger.score * _ROUNDING
    to_beat = (ledger.score + max(split.merit, 0.0) + penalty) * (1 - _ROUNDING)
    to_beat += 2 * least_gain * (split.merit < 0)
    before, code, won = load(cells, MISSING * LANES) & -(missing_side == LEFT), 1, False
    while code + LANES <= n_codes and lane_of(_left_sides(cells, code, before)[3], ROWS) < fewest:
        before, code = _left_sides(cells, code, before)[3], code + LANES
    while True:
        code, before = _skip_hopeless(h, ledger, cells, code, n_codes, before, most, to_beat)
        if code >= n_codes:
            break
        a, b, c, before = _left_sides(cells, code, before)
        counts, units, low, high = transpose(a, b, c, before)
        residual, curvature = (
            to_floats(high) * h.high_unit + to_floats(low),
            to_floats(units) + h.scaled_l2,
        )
        left_step, left_score = step_and_score(ledger, residual, curvature)
        right_step, right_score = step_and_score(
            ledger, ledger.residual - residual, ledger.curvature + h.scaled_l2 - curvature
        )
        sign = g.signs[column] if size_of(g.signs) else 0.0
        is_allowed = (counts >= fewest) & (counts <= most) & (vector(0, 1, 2, 3) + code < n_codes)
        is_allowed &= (units >= h.fewest_units) & (s.total[CURVATURE] - units >= h.fewest_units)
        is_allowed &= (right_step - left_step) * sign >= 0.0
        merits = where(is_allowed, left_score + right_score - ledger.score - penalty, RULED_OUT)
        merit = largest(merits)
        is_better = (merit > split.merit) | (merit == split.merit) & (column < split.column)
        if is_better and merit > least_gain:
            lane = lowest_bit(bits(merits == merit))
            split.merit, split.code, split.column, won = merit, code + lane, column, True
            split.halfway = lane_of(left_step + right_step, lane) / 2
            first, second = where(splat(lane) == 0, a, b), where(splat(lane) == 2, c, before)
            store(s.left, 0, where(splat(lane) < 2, first, second))
            to_beat = (ledger.score + merit + penalty) * (1 - _ROUNDING)
        code += LANES
    if won:
        above = split.code + 1
        while above < n_codes and cells[above * LANES + ROWS] == 0:
            above += 1
        s.above = above if above < n_codes else NO_CODE
        split.missing_side, split.n_levels, split.threshold = missing_side, 0, math.nan
    return won


@inlined
def _count_levels(h: Histograms, cells: Buffer[np.int32], n_codes: int) -> tuple[int, float]:
    """Those in the node, and the score of giving each its own step."""
    n_levels, scores = splat(0), splat(0.0)
    for code in range(0, n_codes, LANES):
        a, b = load(cells, code * LANES), load(cells, (code + 1) * LANES)
        _, units, low, high = transpose(
            a, b, load(cells, (code + 2) * LANES), load(cells, (code + 3) * LANES)
        )
        is_present = (vector(0, 1, 2, 3) + code < n_codes) & (units > 0)
        residuals = to_floats(high) * h.high_unit + to_floats(low)
        scores += where(is_present, residuals * residuals / to_floats(units), 0.0)
        n_levels += where(is_present, 1, 0)
    return lane_sum(n_levels), lane_sum(scores)


@kernel
def scan_levels(
    h: Histograms, s: Scanner, cells: Buffer[np.int32], n_codes: int, column: int
) -> None:
    ledger, keys, means, prior = (
        s.ledger,
        s.keys,
        s.means,
        _PRIOR_ROWS * h.mean_curvature + h.scaled_l2,
    )
    n_levels, ceiling = _count_levels(h, cells, n_codes)
    penalty = (n_levels - 2) * h.noise * max((bit_length(n_levels) - 1) / 2, 1.0)
    if n_levels < 3 or ceiling * (1 + _ROUNDING) < ledger.score + penalty + max(s.split.merit, 0.0):
        return
    mean, level, reach = ledger.residual / ledger.curvature, 0, 1e-300
    for code in range(n_codes):
        residual, curvature = residual_of(h, cells, code), cells[code * LANES + CURVATURE]
        means[level] = drawn = (residual - mean * curvature) / (curvature + prior)
        keys[level], reach = code, max(reach, abs(drawn))
        level += curvature > 0
    for level in range(n_levels):
        keys[level] |= int((means[level] / reach + 1) * (2.0**30 - 1)) << 32
    keys = sort_keys(s, n_levels)
    for place in range(n_levels):
        store(s.ordered, (place + 1) * LANES, load(cells, (keys[place] & 0xFFFFFFFF) * LANES))
    if _scan(h, s, s.ordered, n_levels + 1, column, UNSEEN, penalty):
        s.split.n_levels = n_levels
        for place in range(n_levels):
            s.split.levels[place] = keys[place] & 0xFFFFFFFF
