"""Summarising a node: its totals, its prediction, and the channels of each entry."""

import math

import numpy as np

from weald.kernels.fitted import CLASS_LEAF, NUMBER_LEAF, VECTOR_LEAF
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.native.vectors import (
    LANES,
    absolute,
    add_to,
    bits,
    greater,
    lane_of,
    lane_sum,
    load,
    splat,
    store,
    vector,
    where,
)
from weald.kernels.state import (
    COUNT,
    MOST_SORTED,
    NO_CLASS,
    SPREAD,
    SQUARES,
    SUMS,
    WEIGHT,
    Draft,
    Grower,
    Summary,
    channel_count,
)

_MOST_ENUMERATED = 6


@inlined
def add_entry(node: Summary, entry: int, target: Buffer[np.float64], at: int) -> None:
    """Add an entry's channels to those that start at `target[at]`."""
    stats = node.stats
    if node.by_class:
        add_to(target, at, load(stats, entry * LANES))
        target[at + node.class_channels[node.entries[entry].label]] += stats[entry * LANES + WEIGHT]
    else:
        width, channel = node.n_channels, 0
        while channel < width:
            add_to(target, at + channel, load(stats, entry * width + channel))
            channel += LANES


@inlined
def _use_one_sum(node: Summary) -> None:
    node.n_sums, node.n_channels, node.by_class, node.stats = 1, LANES, False, node.channels


@kernel
def summarise_numbers(g: Grower, draft: Draft) -> None:
    """For one numeric target. Sums are taken around the mean, so an offset costs no precision."""
    node = g.node
    entries, channels, first = node.entries, node.channels, node.entries[0].target
    totals, offset, farthest = splat(0.0), 0.0, 0.0
    for i in range(node.size):
        difference = entries[i].target - first
        totals += load(channels, i * LANES)
        offset += channels[i * LANES + WEIGHT] * difference
        farthest = where(farthest > abs(difference), farthest, abs(difference))
    node.count, node.weight = lane_of(totals, COUNT), lane_of(totals, WEIGHT)
    node.is_pure, node.gain_scale, node.deviance = farthest == 0, 1.0, 0.0
    draft.leaf_kind, draft.value = NUMBER_LEAF, first
    if node.is_pure:
        return

    mean, total, squares, reach = first + offset / node.weight, 0.0, 0.0, 0.0
    for i in range(node.size):
        residual = entries[i].target - mean
        weighted = channels[i * LANES + WEIGHT] * residual
        stats = vector(0.0, 0.0, abs(weighted), weighted)
        store(channels, i * LANES, where(vector(1, 1, 0, 0) != 0, load(channels, i * LANES), stats))
        total += weighted
        squares += weighted * residual
        reach = where(reach > abs(residual), reach, abs(residual))
    _use_one_sum(node)
    node.drift[0], node.reach, node.lengths[0], node.lengths[1] = total / node.weight, reach, 1, 0
    draft.value = mean + node.drift[0]
    node.ceiling = node.deviance = max(squares - total * node.drift[0], 0.0)
    node.noise = node.deviance / (node.count - 1)
    if 2 < node.size <= _MOST_ENUMERATED:
        node.ceiling = _gain_of_sorted_target(node)


@inlined
def _gain_of_sorted_target(node: Summary) -> float:
    """What a column in the target's own order would gain. In a tiny node, some column often is."""
    entries, channels, best = node.entries, node.channels, 0.0
    for cut in range(node.size):
        left = splat(0.0)
        for i in range(node.size):
            left += where(
                splat(entries[i].target) <= entries[cut].target, load(channels, i * LANES), 0.0
            )
        weight = lane_of(left, WEIGHT)
        excess = lane_of(left, SUMS) - weight * node.drift[0]
        gain = excess * excess * node.weight / (weight * (node.weight - weight))
        best = where((lane_of(left, COUNT) < node.count) & (gain > best), gain, best)
    return best


@kernel
def summarise_outputs(g: Grower, draft: Draft) -> None:
    """For any number of numeric outputs. Only squared error takes its sums around their means."""
    node, n_outputs, stats, targets = g.node, g.out.n_outputs, g.wide_stats, g.padded_targets
    entries, channels, width = node.entries, node.channels, channel_count(n_outputs)
    means, sums, totals, n_mixed = g.running, node.means, splat(0.0), 0
    for i in range(node.size):
        totals += load(channels, i * LANES)
    node.count, node.weight = lane_of(totals, COUNT), lane_of(totals, WEIGHT)
    for at in range(0, width, LANES):
        first = load(targets, entries[0].row * width + at)
        offset = farthest = splat(0.0)
        for i in range(node.size):
            difference = load(targets, entries[i].row * width + at) - first
            offset += difference * channels[i * LANES + WEIGHT]
            farthest = greater(absolute(difference), farthest)
        store(means, at, first + offset / node.weight)
        store(sums, at, splat(0.0))
        n_mixed += bits(farthest > 0.0)
    for k in range(n_outputs):
        g.draft_vectors[draft.number * n_outputs + k] = means[SUMS + k]
    draft.leaf_kind, draft.value = NUMBER_LEAF if n_outputs == 1 else VECTOR_LEAF, means[SUMS]
    node.is_pure, node.gain_scale, node.deviance = n_mixed == 0, 1 / g.n_targets, 0.0
    if node.is_pure:
        return

    is_centred, deviance, longest = g.limits.criterion == SQUARES, 0.0, 0.0
    for i in range(node.size):
        row, weight, squares = entries[i].row, channels[i * LANES + WEIGHT], splat(0.0)
        at = 0
        while at < width:
            outputs = load(targets, row * width + at)
            residuals = outputs - load(means, at)
            weighted = (residuals if is_centred else outputs) * weight
            store(stats, i * width + at, weighted)
            add_to(sums, at, weighted)
            squares, at = squares + residuals * residuals, at + LANES
        square = lane_sum(squares)
        own = vector(channels[i * LANES + COUNT], weight, weight * math.sqrt(square), 0.0)
        add_to(stats, i * width, own)
        deviance, longest = deviance + weight * square, where(square > longest, square, longest)
    for k in range(n_outputs):
        node.drift[k], node.lengths[1 + k] = sums[SUMS + k] / node.weight, 0.0
    node.n_sums, node.n_channels, node.by_class, node.stats = n_outputs, width, False, stats
    node.reach, node.lengths[0], node.noise = math.sqrt(longest), 1.0, deviance / (node.count - 1)
    node.ceiling = node.deviance = deviance


@kernel
def summarise_classes(g: Grower, draft: Draft) -> None:
    """For one column of classes. Only those present in the node cost anything."""
    if draft.first_class == NO_CLASS:
        n_present, present = _weigh_classes(g), g.classes_present
        if g.n_classes > 2 and n_present > 2:
            _spell_out_classes(g, n_present)
            draft.leaf_kind = VECTOR_LEAF
        else:
            draft.first_class, draft.second_class = 0, 1
            if g.n_classes > 2:
                draft.first_class, draft.second_class = present[0], present[n_present - 1]
            _mark_two_classes(g.node, draft.second_class)
        for slot in range(n_present):
            g.class_weights[present[slot]] = 0.0
    if draft.first_class != NO_CLASS:
        _summarise_two_classes(g, draft)
    g.node.noise = g.node.deviance / (g.node.count - 1)


@inlined
def _weigh_classes(g: Grower) -> int:
    """Add up `class_weights`, list `classes_present`, and return their number."""
    node, weights, present = g.node, g.class_weights, g.classes_present
    entries, channels, totals, n_present = node.entries, node.channels, splat(0.0), 0
    lists_all = node.size > 2 * g.n_classes
    for i in range(node.size):
        label = entries[i].label
        if not lists_all:
            present[n_present] = label
            n_present += weights[label] == 0
        weights[label] += channels[i * LANES + WEIGHT]
        totals += load(channels, i * LANES)
    if lists_all:
        for label in range(g.n_classes):
            present[n_present] = label
            n_present += weights[label] > 0
    node.count, node.weight = lane_of(totals, COUNT), lane_of(totals, WEIGHT)
    return n_present


@inlined
def _mark_two_classes(node: Summary, second_class: int) -> None:
    """These channels hold for the whole subtree, which then needs no pass but to add them up."""
    entries, channels = node.entries, node.channels
    for i in range(node.size):
        count, weight = channels[i * LANES + COUNT], channels[i * LANES + WEIGHT]
        second = weight * (entries[i].label == second_class)
        store(channels, i * LANES, vector(count, weight, weight - second, second))


@inlined
def _summarise_two_classes(g: Grower, draft: Draft) -> None:
    node = g.node
    channels, totals, others = node.channels, splat(0.0), splat(0.0)
    for i in range(node.size):
        totals, others = others, totals + load(channels, i * LANES)  # two chains overlap
    totals += others
    node.count, node.weight = lane_of(totals, COUNT), lane_of(totals, WEIGHT)
    first, second = lane_of(totals, SPREAD) / node.weight, lane_of(totals, SUMS) / node.weight
    node.is_pure, node.gain_scale = (first == 0) | (second == 0), 2.0  # one sum stands for both
    node.ceiling = node.deviance = first * second * node.weight
    _use_one_sum(node)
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
    node.by_class, node.stats = node.size > MOST_SORTED, node.channels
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
            own = load(node.channels, i * LANES)
            is_its_class = lanes == node.class_channels[node.entries[i].label]
            rest = own if channel == 0 else splat(0.0)
            store(stats, i * width + channel, where(is_its_class, lane_of(own, WEIGHT), rest))
        channel += LANES
    node.stats = stats


@routine
def write_vector(g: Grower, draft: Draft, target: Buffer[np.float64]) -> None:
    """Write the outputs of a node that has more than one."""
    n_outputs = g.out.n_outputs
    if size_of(g.draft_vectors):
        for output in range(n_outputs):
            target[output] = g.draft_vectors[draft.number * n_outputs + output] * g.target_unit
        return
    for output in range(n_outputs):
        target[output] = 0.0
    for i in range(draft.start, draft.start + draft.size):
        target[g.entries[i].label] += g.channels[i * LANES + WEIGHT]
    for output in range(n_outputs):
        target[output] /= draft.weight
