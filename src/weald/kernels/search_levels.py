"""Splitting a categorical column into any two sets of levels.

The levels are ordered by their mean in the node and cut like numbers. An order chosen to fit
the target gains something even on noise, and more the more levels there are, so such a split
pays a penalty when it competes: the node's variance for each level after the second. The column
has also been cut in the order of its labels, which pays none.
"""

from weald.kernels.candidates import column_draw
from weald.kernels.criteria import TIE
from weald.kernels.cuts import ALL_LANES, beat_split, close_list, list_cut
from weald.kernels.entries import add_entry
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    add_to,
    gather,
    load,
    lowest_bit,
    splat,
    store,
    vector,
)
from weald.kernels.randomness import below, draw, fraction
from weald.kernels.sorting import sort_keys
from weald.kernels.state import COUNT, LISTED_STEPS, MISSING, SQUARES, SUMS, WEIGHT, Grower

MOST_ORDERINGS = 4
# Extra-trees try a random cut along the means for this share of their categorical candidates.
# More costs time and, by making the trees alike, gains no accuracy.
_RANDOM_SHARE = 0.25


@kernel
def search_levels(g: Grower, bucketed: int) -> None:
    """Search the batch's categorical lanes. Those in `bucketed` have a bucket for each level."""
    batch, node = g.batch, g.node
    lanes = batch.live & batch.categorical
    while lanes and g.split.merit * TIE < node.ceiling:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        # The cuts in label order are all there are for two levels, with or without missing.
        if batch.high[lane] - batch.low[lane] < 2:
            continue
        if g.limits.random_cuts and fraction(draw(column_draw(batch, lane), 0)) >= _RANDOM_SHARE:
            continue
        has_buckets = bucketed >> lane & 1
        affordable = 2 + (node.ceiling - g.split.merit) / node.noise  # levels
        if affordable <= 3:
            continue
        n_levels = _copy_buckets(g, lane) if has_buckets else _list_levels(g, lane, affordable)
        penalty = (n_levels - 2) * node.noise
        if n_levels < 3 or n_levels >= affordable:
            continue
        if not has_buckets:
            _add_up_levels(g, lane, n_levels)
        scatter = _measure_scatter(g, n_levels)
        if scatter - penalty > g.split.merit or g.limits.criterion != SQUARES:
            for _ in range(min(node.n_sums, MOST_ORDERINGS)):
                _try_ordering(g, lane, n_levels, _most_scattered_sum(g), penalty)


@inlined
def _copy_buckets(g: Grower, lane: int) -> int:
    low, width, n_levels = g.batch.low[lane], g.node.n_channels, 0
    buckets, sums = g.buckets, g.level_sums
    for bucket in range(g.batch.high[lane] - low + 2):
        at, channel = (bucket * LANES + lane) * width, 0
        while channel < width:
            own = (
                _between_cuts(g, bucket, lane, channel)
                if g.node.n_tallies
                else load(buckets, at + channel)
            )
            store(sums, n_levels * width + channel, own)
            channel += LANES
        g.level_codes[n_levels] = low + bucket - 1 if bucket else MISSING
        n_levels += sums[n_levels * width + COUNT] > 0
    return n_levels


@inlined
def _between_cuts(g: Grower, bucket: int, lane: int, channel: int) -> Vector:
    """Four channels of a bucket. Sums of tallies are whole, so their differences are exact."""
    stride, at = g.node.n_channels * LANES, (vector(0, 1, 2, 3) + channel) * LANES + lane
    before = tail(g.stepped.sums, (bucket - 1) * stride) if bucket else g.zeros
    return gather(tail(g.stepped.sums, bucket * stride), at) - gather(before, at)


@inlined
def _list_levels(g: Grower, lane: int, too_many: float) -> int:
    codes, slots, level_codes, n_levels = g.batch.codes, g.level_slots, g.level_codes, 0
    for i in range(g.node.size):
        level_codes[n_levels] = code = codes[i * LANES + lane]
        n_levels += slots[code] == 0
        slots[code] = 1
        if n_levels >= too_many:
            break
    for level in range(n_levels):
        slots[level_codes[level]] = 0
    return n_levels


@inlined
def _add_up_levels(g: Grower, lane: int, n_levels: int) -> None:
    node, codes, slots, level_codes = g.node, g.batch.codes, g.level_slots, g.level_codes
    sums, width = g.level_sums, node.n_channels
    for level in range(n_levels):
        slots[level_codes[level]] = level
    for at in range(n_levels * width // LANES):
        store(sums, at * LANES, splat(0.0))
    for i in range(node.size):
        add_entry(node, i, sums, slots[codes[i * LANES + lane]] * width)
    for level in range(n_levels):
        slots[level_codes[level]] = 0


@inlined
def _measure_scatter(g: Grower, n_levels: int) -> float:
    """What parting all levels would gain in each sum. Under SQUARES no split gains more."""
    node, sums, total = g.node, g.level_sums, 0.0
    for k in range(node.n_sums):
        scatter = 0.0
        for level in range(n_levels):
            weight = sums[level * node.n_channels + WEIGHT]
            excess = sums[level * node.n_channels + SUMS + k] - weight * node.drift[k]
            scatter += excess * excess / weight
        g.level_scatter[k] = scatter
        total += scatter
    return total


@inlined
def _most_scattered_sum(g: Grower) -> int:
    """Take the sum, of those not yet tried, in which the levels differ most."""
    best = 0
    for k in range(g.node.n_sums):
        if g.level_scatter[k] > g.level_scatter[best]:
            best = k
    g.level_scatter[best] = -1.0
    return best


@routine
def _try_ordering(g: Grower, lane: int, n_levels: int, k: int, penalty: float) -> None:
    node, sums, split, width = g.node, g.level_sums, g.split, g.node.n_channels
    scale = 2.0**29 / max(node.reach, 1e-300)
    for level in range(n_levels):
        weight = sums[level * width + WEIGHT]
        mean = sums[level * width + SUMS + k] / weight - node.drift[k]
        g.keys[level] = int(min(max(mean * scale + 2.0**30, 0.0), 2.0**31 - 1)) << 32 | level
    keys, won = sort_keys(g, n_levels), False

    only_place = 1 + below(draw(column_draw(g.batch, lane), 1), n_levels - 1)
    store(g.listed.lanes, 0, splat(lane))
    for channel in range(width):
        g.running[channel] = 0.0
    for place in range(1, n_levels):
        at, channel = (keys[place - 1] & 0xFFFFFFFF) * width, 0
        while channel < width:
            add_to(g.running, channel, load(sums, at + channel))
            channel += LANES
        if place == only_place or not g.limits.random_cuts:
            list_cut(g, place)
        if g.listed.size == LISTED_STEPS * LANES or (place == n_levels - 1 and g.listed.size):
            won |= beat_split(g, g.listed, close_list(g), g.zeros, ALL_LANES, penalty) >= 0
    if won:
        split.column, split.n_levels = g.batch.columns[lane], n_levels
        for place in range(n_levels):
            split.levels[place] = g.level_codes[keys[place] & 0xFFFFFFFF]
