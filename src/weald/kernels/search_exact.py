"""The best cut in each of four columns.

A small node sorts its rows. A large one adds them into buckets over its own range of codes,
scores the cuts between buckets, and sorts only the buckets that could hide a better cut.
"""

import math

from weald.kernels.cuts import (
    ALL_LANES,
    close_list,
    four_items,
    in_lanes,
    list_cut,
    offer,
    store_four,
)
from weald.kernels.entries import add_entry
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    bit_length,
    bits,
    lane_of,
    largest,
    load,
    lowest_bit,
    splat,
    store,
    vector,
    where,
)
from weald.kernels.sorting import sort_keys, sort_lanes
from weald.kernels.state import (
    LISTED_STEPS,
    MISSING,
    MOST_BUCKETS,
    MOST_SORTED,
    SLOT_BITS,
    Grower,
)

_ALWAYS_SORTED = 24  # larger nodes sort only if their columns span many codes


@kernel
def search_exact(g: Grower) -> None:
    size, spans = g.node.size, _spans(g)
    if size <= g.most_sorted and size <= _ALWAYS_SORTED + largest(spans):
        _search_sorted(g)
        if g.batch.categorical:
            invoke(g.parts.search_levels, g, 0)
    else:
        invoke(g.parts.search_buckets, g)


@inlined
def _spans(g: Grower) -> Vector:
    """The range of codes in each live lane."""
    return where(in_lanes(g.batch.live), load(g.batch.high, 0) - load(g.batch.low, 0), 0)


@inlined
def _search_sorted(g: Grower) -> None:
    node, cuts, keys, codes = g.node, g.stepped, g.sorted_keys, g.batch.codes
    size, width, stats, sums, cut_codes = (
        node.size,
        node.n_channels,
        node.stats,
        cuts.sums,
        cuts.codes,
    )
    for i in range(size):
        store(keys, i * LANES, load(codes, i * LANES) << SLOT_BITS | i)
    sort_lanes(keys, size)

    channel = 0
    while channel < width:
        a = b = c = d = splat(0.0)
        for step in range(size - 1):
            key = load(keys, step * LANES)
            w, x, y, z = four_items(stats, (key & MOST_SORTED - 1) * width, channel)
            a, b, c, d = a + w, b + x, c + y, d + z
            code, next_code = key >> SLOT_BITS, load(keys, (step + 1) * LANES) >> SLOT_BITS
            counted = where(code != next_code, a, 0.0)  # no cut falls between equal values
            store_four(sums, (step * width + channel) * LANES, a if channel else counted, b, c, d)
            store(cut_codes, step * LANES, code)
        channel += LANES

    if g.batch.with_missing & g.batch.live:
        for channel in range(width):
            missing, step = splat(0.0), 0
            while step < size - 1 and bits(load(cut_codes, step * LANES) == MISSING):
                so_far = load(sums, (step * width + channel) * LANES)
                missing = where(load(cut_codes, step * LANES) == MISSING, so_far, missing)
                step += 1
            store(cuts.missing, channel * LANES, missing)
    offer(g, cuts, size - 1, g.batch.live, g.batch.with_missing)


@inlined
def _bucket_shift(span: int, size: int, width: int) -> int:
    """Each bucket covers 2**shift codes. More buckets cost a longer scan, fewer a longer sort."""
    if span < min(4 * size // width + 16, MOST_BUCKETS - 2):
        return 0
    wanted = min(int(4 * math.sqrt(size)) + 2, MOST_BUCKETS - 3)
    return bit_length(span // wanted)


@kernel
def search_buckets(g: Grower) -> None:
    node, batch, cuts, spans = g.node, g.batch, g.stepped, _spans(g)
    size, width = node.size, node.n_channels
    shifts = vector(
        _bucket_shift(lane_of(spans, 0), size, width),
        _bucket_shift(lane_of(spans, 1), size, width),
        _bucket_shift(lane_of(spans, 2), size, width),
        _bucket_shift(lane_of(spans, 3), size, width),
    )
    # Bucket 0 takes the missing values. Bucket 1 takes the least code alone, as it is often most
    # of a column. A lane that is not live is shifted into bucket 0.
    n_steps = largest((spans - 1 + (splat(2) << shifts)) >> shifts) + 1
    coarse, is_live = bits(shifts > 0), in_lanes(batch.live)
    origins = where(is_live, load(batch.low, 0) + 1 - (splat(2) << shifts), 0)
    shifts = where(is_live, shifts, 31)
    store(batch.origins, 0, origins)
    store(batch.shifts, 0, shifts)
    invoke(g.parts.tally_buckets if node.n_tallies else g.parts.sum_buckets, g, n_steps)
    for step in range(n_steps):
        store(cuts.codes, step * LANES, origins - 1 + (splat(step + 1) << shifts))
    for channel in range(width):
        store(cuts.missing, channel * LANES, load(cuts.sums, channel * LANES))
    offer(g, cuts, n_steps - 1, batch.live, batch.with_missing)

    if batch.categorical:
        invoke(g.parts.search_levels, g, batch.live & ~coarse)
    for at in range(n_steps * (node.n_tallies or width)):
        store(g.buckets, at * LANES, splat(0.0))
    if coarse:
        for step in range(n_steps):
            g.open_lanes[step] = 0
        invoke(g.parts.bound, g, n_steps, g.zeros, coarse)
        if coarse & batch.with_missing:
            invoke(g.parts.bound, g, n_steps, cuts.missing, coarse & batch.with_missing)
        g.open_lanes[0] = g.open_lanes[1] = lanes = 0
        for step in range(n_steps):
            lanes |= g.open_lanes[step]
        while lanes:
            lane = lowest_bit(lanes)
            invoke(g.parts.refine, g, lane, lane_of(shifts, lane))
            lanes &= lanes - 1


@kernel
def refine_buckets(g: Grower, lane: int, shift: int) -> None:
    """Try every cut inside the lane's open buckets."""
    node, codes, keys, open_lanes = g.node, g.batch.codes, g.keys, g.open_lanes
    size, width, origin = 0, node.n_channels, g.batch.low[lane] + 1 - (2 << shift)
    for i in range(node.size):
        code = codes[i * LANES + lane]
        offset = where(code == MISSING, 0, code - origin)
        keys[size] = offset << 32 | i
        size += open_lanes[offset >> shift] >> lane & 1
    keys = sort_keys(g, size)

    for channel in range(width):
        store(g.listed.missing, channel * LANES, splat(g.stepped.missing[channel * LANES + lane]))
    store(g.listed.lanes, 0, splat(lane))
    bucket, with_missing = -1, ALL_LANES * (g.batch.with_missing >> lane & 1)
    for k in range(size - 1):
        offset = keys[k] >> 32
        if offset >> shift != bucket:
            bucket = offset >> shift
            for channel in range(width):
                g.running[channel] = g.stepped.sums[((bucket - 1) * width + channel) * LANES + lane]
        add_entry(node, keys[k] & 0xFFFFFFFF, g.running, 0)
        if keys[k + 1] >> 32 != offset:
            list_cut(g, origin + offset)
        if g.listed.size == LISTED_STEPS * LANES or (k == size - 2 and g.listed.size):
            offer(g, g.listed, close_list(g), ALL_LANES, with_missing)
