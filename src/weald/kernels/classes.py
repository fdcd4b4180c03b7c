"""Summarising a node of one column of classes. Only those present in it cost anything."""

import math

import numpy as np

from weald.kernels.entries import copies_of, count_and_weights, count_of
from weald.kernels.fitted import CLASS_LEAF, NUMBER_LEAF, VECTOR_LEAF
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    as_vector,
    bits,
    lane_of,
    permute,
    splat,
    store,
    to_floats,
    vector,
    where,
)
from weald.kernels.state import (
    COUNT,
    MOST_SORTED,
    NO_CLASS,
    SPREAD,
    SUMS,
    WEIGHT,
    Draft,
    Grower,
    Summary,
    channel_count,
)
from weald.kernels.targets import use_one_sum

_ENTRIES_A_CLASS = 4  # with fewer, a node looks only at the classes that it meets
_LABEL_LANE = 2  # of an entry


@kernel
def summarise_classes(g: Grower, draft: Draft) -> None:
    node, is_whole = g.node, size_of(g.node.weights) == 0
    # A small node sorts, so it needs each entry's channels. Two weighted classes always get them.
    node.by_class, n_present = is_whole and node.size > MOST_SORTED, 0
    if g.n_classes <= 2:
        draft.first_class, draft.second_class = 0, 1
    if draft.first_class == NO_CLASS:
        n_present = _weigh_classes(g)
    present = g.classes_present
    if n_present > 2:
        _spell_out_classes(g, n_present)
        draft.leaf_kind = VECTOR_LEAF
    else:
        if draft.first_class == NO_CLASS:
            draft.first_class, draft.second_class = present[0], present[n_present - 1]
        _summarise_two_classes(g, draft)
    for slot in range(n_present):
        g.class_weights[present[slot]] = 0.0
    node.n_tallies, node.noise = is_whole * max(n_present, 2), node.deviance / (node.count - 1)


@inlined
def _weigh_classes(g: Grower) -> int:
    """Add up `class_weights`, list `classes_present`, and return their number."""
    node, tallies, present = g.node, g.class_tallies, g.classes_present
    entries, weights, n_present, count, weight = node.entries, g.class_weights, 0, 0, 0.0
    if node.size > _ENTRIES_A_CLASS * g.n_classes:
        # Additions to one tally wait on each other, so each class has four.
        for i in range(0, node.size - LANES + 1, LANES):
            for lane in range(LANES):
                tallies[entries[i + lane].label * LANES + lane] += entries[i + lane].tally
        for i in range(node.size & -LANES, node.size):
            tallies[entries[i].label * LANES] += entries[i].tally
        for label in range(g.n_classes):
            own = tail(tallies, label * LANES)
            own[0], own[1], own[2], own[3] = own[0] + own[1] + own[2] + own[3], 0, 0, 0
            present[n_present] = label
            n_present += own[0] > 0
    else:
        for i in range(node.size):
            present[n_present] = label = entries[i].label
            n_present += tallies[label * LANES] == 0
            tallies[label * LANES] += entries[i].tally
    for i in range(node.size if size_of(node.weights) else 0):
        weights[entries[i].label] += node.weights[entries[i].row]
    for slot in range(n_present):
        label = present[slot]
        tally, tallies[label * LANES] = tallies[label * LANES], 0
        if size_of(node.weights) == 0:
            weights[label] = copies_of(tally)
        count, weight = count + count_of(tally), weight + weights[label]
    node.count, node.weight = count, weight
    return n_present


@inlined
def _mark_two_classes(node: Summary, second_class: int, channels: Buffer[np.float64]) -> Vector:
    """Write each entry's channels, and return their totals."""
    entries, weights, totals = node.entries, node.weights, splat(0.0)
    for i in range(node.size):
        is_second = permute(as_vector(entries[i]), splat(_LABEL_LANE)) == second_class
        kept = where(is_second, vector(-1, -1, 0, -1), vector(-1, -1, -1, 0))
        own = where(kept < 0, count_and_weights(entries[i], weights), 0.0)
        store(channels, i * LANES, own)
        totals += own
    return totals


@inlined
def _tally_two_classes(node: Summary, second_class: int) -> Vector:
    entries, both, second = node.entries, 0, 0
    for i in range(node.size):
        both += entries[i].tally
        second += where(entries[i].label == second_class, entries[i].tally, 0)
    return to_floats(
        vector(count_of(both), copies_of(both), copies_of(both - second), copies_of(second))
    )


@inlined
def _summarise_two_classes(g: Grower, draft: Draft) -> None:
    node = g.node
    node.class_channels[draft.first_class], node.class_channels[draft.second_class] = SPREAD, SUMS
    if node.by_class:
        totals = _tally_two_classes(node, draft.second_class)
    else:
        totals = _mark_two_classes(node, draft.second_class, g.channels)
    node.count, node.weight = lane_of(totals, COUNT), lane_of(totals, WEIGHT)
    first, second = lane_of(totals, SPREAD) / node.weight, lane_of(totals, SUMS) / node.weight
    node.is_pure, node.gain_scale = bits(totals == 0.0) != 0, 2.0  # one sum stands for both
    node.ceiling = node.deviance = first * second * node.weight
    use_one_sum(g)
    node.drift[0], node.reach = second, max(first, second)
    node.lengths[0], node.lengths[1] = second, first
    draft.leaf_kind, draft.value = NUMBER_LEAF, second
    if g.n_classes > 2:
        draft.leaf_kind = where(node.is_pure, CLASS_LEAF, VECTOR_LEAF)
        draft.value = where(second == 0, draft.first_class, draft.second_class)


@inlined
def _spell_out_classes(g: Grower, n_present: int) -> None:
    """Give each class present its own sum."""
    node, weights, present = g.node, g.class_weights, g.classes_present
    concentration = deviance = reach = 0.0
    for slot in range(n_present):
        node.class_channels[present[slot]] = SUMS + slot
        node.drift[slot] = share = weights[present[slot]] / node.weight
        concentration += share * share
        deviance += weights[present[slot]] * (1 - share)
    node.n_sums, node.n_channels = n_present, channel_count(n_present)
    node.is_pure, node.gain_scale = False, 1.0
    node.ceiling = node.deviance = deviance
    node.by_class = node.size > MOST_SORTED
    node.lengths[0] = 0.0
    for slot in range(n_present):
        # The distance from the class's corner of the simplex to the node's class shares.
        node.lengths[1 + slot] = math.sqrt(max(1 - 2 * node.drift[slot] + concentration, 0.0))
        reach = max(reach, node.lengths[1 + slot])
    node.reach = reach
    if node.by_class:
        return
    stats, width, channel = g.wide_stats, node.n_channels, 0
    while channel < width:
        lanes = vector(0, 1, 2, 3) + channel
        for i in range(node.size):
            own = count_and_weights(node.entries[i], node.weights)
            is_its_class = lanes == node.class_channels[node.entries[i].label]
            rest = where(lanes <= WEIGHT, own, 0.0)
            store(stats, i * width + channel, where(is_its_class, lane_of(own, WEIGHT), rest))
        channel += LANES
    node.stats = stats
