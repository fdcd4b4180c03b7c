"""What an entry of the bag counts, weighs, and adds to the channels."""

import numpy as np

from weald.kernels.native.compiler import inlined
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    add_to,
    as_vector,
    lane_of,
    load,
    permute,
    splat,
    store,
    to_floats,
    vector,
    where,
)
from weald.kernels.state import COUNT, SPREAD, SUMS, WEIGHT, Entry, Summary


@inlined
def count_of(tally: int) -> int:
    return tally & 0xFFFFFFFF


@inlined
def copies_of(tally: int) -> int:
    return tally >> 32


@inlined
def in_all_lanes(entry: Entry) -> tuple[Vector, Vector]:
    """Its rows, and their copies."""
    return permute(as_vector(entry), splat(0)), permute(as_vector(entry), splat(1))


@inlined
def weight_of(entry: Entry, weights: Buffer[np.float64]) -> float:
    return weights[entry.row] if size_of(weights) else float(copies_of(entry.tally))


@inlined
def count_and_weights(entry: Entry, weights: Buffer[np.float64]) -> Vector:
    """Its COUNT, and its weight in the other lanes."""
    own = to_floats(permute(as_vector(entry), vector(0, 1, 1, 1)))
    return where(vector(0, 1, 1, 1) != 0, weights[entry.row], own) if size_of(weights) else own


@inlined
def weigh_entries(node: Summary, channels: Buffer[np.float64]) -> None:
    """Write each entry's COUNT and WEIGHT, and the node's."""
    entries, weights, totals = node.entries, node.weights, splat(0.0)
    for i in range(node.size):
        own = count_and_weights(entries[i], weights)
        store(channels, i * LANES, own)
        totals += own
    node.count, node.weight = lane_of(totals, COUNT), lane_of(totals, WEIGHT)


@inlined
def first_class_channel(node: Summary) -> int:
    return SPREAD if node.n_sums == 1 else SUMS


@inlined
def add_entry(node: Summary, entry: int, target: Buffer[np.float64], at: int) -> None:
    """Add an entry's channels to those that start at `target[at]`."""
    if node.by_class:
        own = node.entries[entry]
        weight = weight_of(own, node.weights)
        target[at + COUNT] += count_of(own.tally)
        target[at + WEIGHT] += weight
        target[at + node.class_channels[own.label]] += weight
    else:
        stats, width, channel = node.stats, node.n_channels, 0
        while channel < width:
            add_to(target, at + channel, load(stats, entry * width + channel))
            channel += LANES
