"""Adding a node's entries into buckets, and writing the cut after each bucket to `g.stepped`.

Classes without weights are counted in tallies, which cost one integer addition for each column.
Everything else is summed channel by channel.
"""

import numpy as np

from weald.kernels.cuts import four_items, store_four, store_two_classes
from weald.kernels.entries import add_entry, count_and_weights, first_class_channel
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    add_to,
    bit_length,
    lane_of,
    load,
    load_halves,
    splat,
    store,
    to_floats,
    vector,
    where,
)
from weald.kernels.state import (
    COUNT,
    MISSING,
    MOST_SORTED,
    SUMS,
    WEIGHT,
    Grower,
)

_ENTRIES_A_DOUBLED_STEP = 10


@inlined
def _find_buckets(codes: Buffer[np.int32], entry: int, origins: Vector, shifts: Vector) -> Vector:
    code = load(codes, entry * LANES)
    return where(code == MISSING, 0, (code - origins) >> shifts)


@kernel
def sum_buckets(g: Grower, n_steps: int) -> None:
    buckets, width, channel = g.buckets, g.node.n_channels, 0
    origins, shifts = load(g.batch.origins, 0), load(g.batch.shifts, 0)
    lanes, sums = vector(0, 1, 2, 3) * width, g.stepped.sums
    if width == LANES:
        _fill_with_vectors(g, n_steps, origins, shifts)
    else:
        _fill_with_channels(g, origins, shifts)
    while channel < width:
        a = b = c = d = splat(0.0)
        for step in range(n_steps):
            w, x, y, z = four_items(buckets, lanes, step * LANES * width + channel)
            a, b, c, d = a + w, b + x, c + y, d + z
            store_four(sums, (step * width + channel) * LANES, a, b, c, d)
        channel += LANES


@inlined
def _fill_with_vectors(g: Grower, n_steps: int, origins: Vector, shifts: Vector) -> None:
    """Additions to one bucket wait on each other, so the first buckets come in two sets."""
    node, codes, buckets, stats = g.node, g.batch.codes, g.buckets, g.node.stats
    n_doubled, apart = min(node.size // _ENTRIES_A_DOUBLED_STEP, n_steps), n_steps * LANES**2
    places = g.sorted_keys  # reading them back from memory beats taking a vector apart
    n_lanes = bit_length(g.batch.live)
    for start in range(0, node.size, MOST_SORTED):
        size, turn = min(MOST_SORTED, node.size - start), 0
        for i in range(size):
            at = _find_buckets(codes, start + i, origins, shifts)
            store(places, i * LANES, at * LANES**2 + where(at < n_doubled, turn, 0))
            turn ^= apart
        for i in range(size):
            channels = load(stats, (start + i) * LANES)
            for lane in range(LANES):
                if lane < n_lanes:
                    add_to(buckets, places[i * LANES + lane] + lane * LANES, channels)
    for bucket in range(n_doubled * LANES):
        add_to(buckets, bucket * LANES, load(buckets, apart + bucket * LANES))
        store(buckets, apart + bucket * LANES, splat(0.0))


@inlined
def _fill_with_channels(g: Grower, origins: Vector, shifts: Vector) -> None:
    node, codes, buckets, width = g.node, g.batch.codes, g.buckets, g.node.n_channels
    for i in range(node.size):
        at = (_find_buckets(codes, i, origins, shifts) * LANES + vector(0, 1, 2, 3)) * width
        if node.by_class:  # as `add_entry`, with one look at the entry
            own = where(
                vector(1, 1, 0, 0) != 0, count_and_weights(node.entries[i], node.weights), 0.0
            )
            sums = tail(buckets, node.class_channels[node.entries[i].label])
            for lane in range(LANES):
                add_to(buckets, lane_of(at, lane), own)
                sums[lane_of(at, lane)] += lane_of(own, WEIGHT)
        else:
            for lane in range(LANES):
                add_entry(node, i, buckets, lane_of(at, lane))


@kernel
def tally_buckets(g: Grower, n_steps: int) -> None:
    _fill_with_tallies(g)
    if g.node.n_tallies == 2:
        _add_up_two_classes(g, n_steps)
    else:
        _add_up_classes(g, n_steps)


@inlined
def _fill_with_tallies(g: Grower) -> None:
    node, codes, places, n_lanes = g.node, g.batch.codes, g.sorted_keys, bit_length(g.batch.live)
    origins, shifts = load(g.batch.origins, 0), load(g.batch.shifts, 0)
    class_channels, n_tallies = node.class_channels, node.n_tallies
    tallies = tail(g.tallies, -first_class_channel(node) * LANES)
    for start in range(0, node.size, MOST_SORTED):
        size, entries = min(MOST_SORTED, node.size - start), tail(node.entries, start)
        for i in range(size):
            at = _find_buckets(codes, start + i, origins, shifts) * n_tallies
            store(places, i * LANES, (at + class_channels[entries[i].label]) * LANES)
        for i in range(size):
            tally = entries[i].tally
            for lane in range(LANES):
                if lane < n_lanes:
                    tallies[places[i * LANES + lane] + lane] += tally


@inlined
def _add_up_two_classes(g: Grower, n_steps: int) -> None:
    tallies, sums = g.tallies, g.stepped.sums
    rows = firsts = seconds = splat(0)
    for step in range(n_steps):
        a, b = load_halves(tallies, 2 * step * LANES)
        c, d = load_halves(tallies, (2 * step + 1) * LANES)
        rows, firsts, seconds = rows + a + c, firsts + b, seconds + d
        store_two_classes(sums, step * LANES**2, rows, firsts, seconds)


@inlined
def _add_up_classes(g: Grower, n_steps: int) -> None:
    tallies, n_tallies, before = g.tallies, g.node.n_tallies, g.zeros
    count = weight = splat(0)
    for step in range(n_steps):
        sums = tail(g.stepped.sums, step * g.node.n_channels * LANES)
        for k in range(n_tallies):
            rows, copies = load_halves(tallies, (step * n_tallies + k) * LANES)
            count, weight, at = count + rows, weight + copies, (SUMS + k) * LANES
            store(sums, at, load(before, at) + to_floats(copies))
        store(sums, COUNT * LANES, to_floats(count))
        store(sums, WEIGHT * LANES, to_floats(weight))
        before = sums
