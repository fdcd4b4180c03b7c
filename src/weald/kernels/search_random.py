"""One random cut in each of four columns, for extra-trees."""

import math

import numpy as np

from weald.kernels.cuts import beat_split, in_lanes
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import Buffer, tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    add_to,
    gather,
    greater,
    lane_of,
    largest,
    lesser,
    load,
    splat,
    store,
    vector,
    where,
)
from weald.kernels.randomness import draw, fraction
from weald.kernels.state import COUNT, LEFT, MISSING, RIGHT, SUMS, UNSEEN, WEIGHT, Grower

# Of the batches with categorical columns, this share also tries a random cut along their levels'
# means. More costs time and, by making the trees alike, gains no accuracy.
_LEVEL_SHARE = 0.25
_MOST_COMPARED = 24  # up to here, comparing each row's value beats a binary search


@kernel
def search_random(g: Grower) -> None:
    batch, split, starts = g.batch, g.split, g.table.value_starts
    columns, low, high = batch.columns, load(batch.low, 0), load(batch.high, 0)
    origins = vector(starts[columns[0]], starts[columns[1]], starts[columns[2]], starts[columns[3]])
    thresholds = _draw_thresholds(g, origins + low, origins + high)
    cut = _last_code_within(g, origins, thresholds)
    coins = in_lanes(draw(batch.stream, LANES))
    first = where(coins | (low == high), MISSING + 1, MISSING)  # the least code that goes left
    _add_up_left_sides(g, first, cut)
    store(g.stepped.codes, 0, cut)

    lane = beat_split(g, g.stepped, 1, g.zeros, batch.live, 0.0)
    if lane >= 0:
        split.column, split.missing_side = columns[lane], UNSEEN
        if batch.with_missing >> lane & 1:
            split.missing_side = LEFT if lane_of(first, lane) == MISSING else RIGHT
        one_value = batch.low[lane] == batch.high[lane]
        split.threshold = math.inf if one_value else lane_of(thresholds, lane)
    if batch.categorical and fraction(draw(batch.stream, LANES + 1)) < _LEVEL_SHARE:
        invoke(g.parts.search_levels, g, 0)


@inlined
def _draw_thresholds(g: Grower, low: Vector, high: Vector) -> Vector:
    """Uniform between each lane's least value and its greatest, which is left out."""
    values, stream = g.table.values, g.batch.stream
    least, greatest = gather(values, low), gather(values, high)
    share = vector(
        fraction(draw(stream, 0)),
        fraction(draw(stream, 1)),
        fraction(draw(stream, 2)),
        fraction(draw(stream, 3)),
    )
    drawn = greater(least * (1.0 - share) + greatest * share, least)
    # Rounding or an infinite value can reach the greatest: cut just below it.
    return where(drawn < greatest, drawn, gather(values, greater(high - 1, low)))


@inlined
def _last_code_within(g: Grower, origins: Vector, thresholds: Vector) -> Vector:
    """A code that parts the node's values where the threshold does."""
    values, codes, cut = g.table.values, g.batch.codes, load(g.batch.low, 0)
    top = greater(load(g.batch.high, 0) - 1, cut)
    stride = largest(top - cut)
    if stride > 3 and g.node.size <= _MOST_COMPARED:
        for i in range(g.node.size):
            code = load(codes, i * LANES)
            cut = greater(cut, where(gather(values, origins + code) <= thresholds, code, MISSING))
        return cut
    while stride:
        half = (stride + 1) >> 1
        tried = lesser(cut + half, top)
        cut = where(gather(values, origins + tried) <= thresholds, tried, cut)
        stride -= half
    return cut


@inlined
def _add_up_left_sides(g: Grower, first: Vector, last: Vector) -> None:
    node, codes, sums = g.node, g.batch.codes, g.stepped.sums
    stats, width, by_class = node.stats, node.n_channels, node.by_class
    stride = LANES if by_class else width
    count = weight = total = splat(0.0)
    for i in range(node.size):
        is_left, channels = _is_left(codes, i, first, last), tail(stats, i * stride)
        count += where(is_left, channels[COUNT], 0.0)
        weight += where(is_left, channels[WEIGHT], 0.0)
        total += where(is_left, channels[SUMS], 0.0)
    store(sums, COUNT * LANES, count)
    store(sums, WEIGHT * LANES, weight)
    store(sums, SUMS * LANES, total)
    for channel in range(SUMS + 1, SUMS + node.n_sums):
        total = splat(0.0)
        for i in range(0 if by_class else node.size):
            total += where(_is_left(codes, i, first, last), stats[i * width + channel], 0.0)
        store(sums, channel * LANES, total)
    if by_class:
        entries, class_channels = node.entries, node.class_channels
        for i in range(node.size):
            weight = where(_is_left(codes, i, first, last), stats[i * LANES + WEIGHT], 0.0)
            add_to(sums, class_channels[entries[i].label] * LANES, weight)


@inlined
def _is_left(codes: Buffer[np.int32], entry: int, first: Vector, last: Vector) -> Vector:
    code = load(codes, entry * LANES)
    return (code >= first) & (code <= last)
