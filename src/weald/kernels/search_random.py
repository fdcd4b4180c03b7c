"""One random cut in each of four columns, for extra-trees."""

import numpy as np

from weald.kernels.candidates import column_draw
from weald.kernels.cuts import beat_split, note_cut, store_two_classes
from weald.kernels.entries import copies_of, count_of, in_all_lanes
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import Buffer, tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    add_to,
    bits,
    gather,
    greater,
    lane_of,
    largest,
    lesser,
    load,
    splat,
    store,
    to_floats,
    vector,
    where,
)
from weald.kernels.randomness import fraction
from weald.kernels.state import COUNT, LEFT, MISSING, RIGHT, SPREAD, SUMS, UNSEEN, WEIGHT, Grower

_MOST_COMPARED = 24  # up to here, comparing each row's value beats a binary search


@kernel
def search_random(g: Grower) -> None:
    batch = g.batch
    thresholds, first, last = draw_cuts(g)
    if not g.node.by_class:
        _add_up_left_sides(g, first, last)
    elif g.node.n_tallies == 2:
        _count_two_classes(g, first, last)
    elif g.node.n_tallies:
        _count_classes(g, first, last)
    else:
        _sum_classes(g, first, last)
    store(g.stepped.codes, 0, last)
    lane = beat_split(g, g.stepped, 1, g.zeros, batch.live, 0.0)
    if lane >= 0:
        note_random_cut(g, lane, thresholds, first, last)
    if batch.categorical:
        invoke(g.parts.search_levels, g, 0)


@inlined
def draw_cuts(g: Grower) -> tuple[Vector, Vector, Vector]:
    """Each lane's threshold, and the first and last code that it sends left.

    A threshold is uniform between the node's least value and its greatest, which is left out.
    """
    batch, values, starts, columns = g.batch, g.table.values, g.table.value_starts, g.batch.columns
    a, b = column_draw(batch, 0), column_draw(batch, 1)
    c, d = column_draw(batch, 2), column_draw(batch, 3)
    share = vector(fraction(a), fraction(b), fraction(c), fraction(d))
    origins = vector(starts[columns[0]], starts[columns[1]], starts[columns[2]], starts[columns[3]])
    low, high = origins + load(batch.low, 0), origins + load(batch.high, 0)
    least, greatest = gather(values, low), gather(values, high)
    thresholds = greater(least * (1.0 - share) + greatest * share, least)
    if bits(thresholds >= greatest) & batch.live:  # by rounding or infinity: cut just below it
        lower = gather(values, greater(high - 1, low))
        thresholds = where(thresholds < greatest, thresholds, lower)
    missing_right = (vector(a >> 63, b >> 63, c >> 63, d >> 63) != 0) | (low == high)
    first = where(missing_right, MISSING + 1, MISSING)
    return thresholds, first, _last_code_within(g, origins, thresholds)


@inlined
def note_random_cut(g: Grower, lane: int, thresholds: Vector, first: Vector, last: Vector) -> None:
    side = LEFT if lane_of(first, lane) == MISSING else RIGHT
    g.split.code, g.split.threshold = lane_of(last, lane), lane_of(thresholds, lane)
    note_cut(g, lane, side if g.batch.with_missing >> lane & 1 else UNSEEN)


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
    stats, width = node.stats, node.n_channels
    count = weight = total = splat(0.0)
    for i in range(node.size):
        is_left, channels = _is_left(codes, i, first, last), tail(stats, i * width)
        count += where(is_left, channels[COUNT], 0.0)
        weight += where(is_left, channels[WEIGHT], 0.0)
        total += where(is_left, channels[SUMS], 0.0)
    store(sums, COUNT * LANES, count)
    store(sums, WEIGHT * LANES, weight)
    store(sums, SPREAD * LANES, weight - total)  # of two classes, the first
    store(sums, SUMS * LANES, total)
    for channel in range(SUMS + 1, SUMS + node.n_sums):
        total = splat(0.0)
        for i in range(node.size):
            total += where(_is_left(codes, i, first, last), stats[i * width + channel], 0.0)
        store(sums, channel * LANES, total)


@inlined
def _count_two_classes(g: Grower, first: Vector, last: Vector) -> None:
    entries, codes, class_channels = g.node.entries, g.batch.codes, g.node.class_channels
    rows = copies = seconds = splat(0)
    for i in range(g.node.size):
        is_left, (own_rows, own_copies) = _is_left(codes, i, first, last), in_all_lanes(entries[i])
        left = where(is_left, own_copies, 0)
        rows, copies = rows + where(is_left, own_rows, 0), copies + left
        seconds += where(splat(class_channels[entries[i].label]) == SUMS, left, 0)
    store_two_classes(g.stepped.sums, 0, rows, copies - seconds, seconds)


@inlined
def _count_classes(g: Grower, first: Vector, last: Vector) -> None:
    """Each class has a tally for each set of lanes in which an entry can go left."""
    node, codes, sums, tallies = g.node, g.batch.codes, g.stepped.sums, g.tallies
    entries, class_channels, count, weight = node.entries, node.class_channels, splat(0), splat(0)
    for i in range(node.size):
        lanes = bits(_is_left(codes, i, first, last))
        tallies[class_channels[entries[i].label] << LANES | lanes] += entries[i].tally
    for channel in range(SUMS, SUMS + node.n_tallies):
        own, a, b, c, d = tail(tallies, channel << LANES), 0, 0, 0, 0
        for lanes in range(1 << LANES):
            tally, own[lanes] = own[lanes], 0
            a, b = a + tally * (lanes & 1), b + tally * (lanes >> 1 & 1)
            c, d = c + tally * (lanes >> 2 & 1), d + tally * (lanes >> 3)
        copies = vector(copies_of(a), copies_of(b), copies_of(c), copies_of(d))
        count += vector(count_of(a), count_of(b), count_of(c), count_of(d))
        weight += copies
        store(sums, channel * LANES, to_floats(copies))
    store(sums, COUNT * LANES, to_floats(count))
    store(sums, WEIGHT * LANES, to_floats(weight))


@inlined
def _sum_classes(g: Grower, first: Vector, last: Vector) -> None:
    node, codes, sums, count, weight = g.node, g.batch.codes, g.stepped.sums, splat(0), splat(0.0)
    for channel in range(SUMS, SUMS + node.n_sums):
        store(sums, channel * LANES, splat(0.0))
    for i in range(node.size):
        is_left, entry = _is_left(codes, i, first, last), node.entries[i]
        own = where(is_left, node.weights[entry.row], 0.0)
        count, weight = count + where(is_left, count_of(entry.tally), 0), weight + own
        add_to(sums, node.class_channels[entry.label] * LANES, own)
    store(sums, COUNT * LANES, to_floats(count))
    store(sums, WEIGHT * LANES, weight)


@inlined
def _is_left(codes: Buffer[np.int32], entry: int, first: Vector, last: Vector) -> Vector:
    code = load(codes, entry * LANES)
    return (code >= first) & (code <= last)
