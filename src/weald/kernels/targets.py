"""Summarising a node: its totals, its prediction, and the channels of each entry."""

import math

import numpy as np

from weald.kernels.entries import copies_of, count_and_weights, count_of, weigh_entries, weight_of
from weald.kernels.fitted import CLASS_LEAF, NUMBER_LEAF, VECTOR_LEAF
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    absolute,
    add_to,
    as_vector,
    bits,
    greater,
    lane_of,
    lane_sum,
    load,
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
    SQUARES,
    SUMS,
    WEIGHT,
    Draft,
    Grower,
    Summary,
    channel_count,
)

_MOST_ENUMERATED = 6
_ENTRIES_A_CLASS = 4


@inlined
def _use_one_sum(g: Grower) -> None:
    g.node.n_sums, g.node.n_channels, g.node.stats = 1, LANES, g.channels


@kernel
def summarise_numbers(g: Grower, draft: Draft) -> None:
    """For one numeric target. Sums are taken around the mean, so an offset costs no precision."""
    node, channels, targets = g.node, g.channels, g.targets
    entries, weights, first = node.entries, node.weights, targets[node.entries[0].row]
    totals = farthest = splat(0.0)
    for i in range(node.size):
        own, target = count_and_weights(entries[i], weights), splat(targets[entries[i].row])
        store(channels, i * LANES, where(_is_sum(), target, own))
        totals += where(_is_sum(), own * (target - first), own)
        farthest = greater(farthest, absolute(target - first))
    node.count, node.weight = lane_of(totals, COUNT), lane_of(totals, WEIGHT)
    node.is_pure, node.gain_scale, node.deviance = lane_of(farthest, 0) == 0, 1.0, 0.0
    draft.leaf_kind, draft.value = NUMBER_LEAF, first
    if node.is_pure:
        return

    mean, total, squares, reach = first + lane_of(totals, SUMS) / node.weight, 0.0, 0.0, 0.0
    for i in range(node.size):
        residual = channels[i * LANES + SUMS] - mean
        weighted = channels[i * LANES + WEIGHT] * residual
        stats = vector(0.0, 0.0, abs(weighted), weighted)
        store(channels, i * LANES, where(_is_sum(), stats, load(channels, i * LANES)))
        total += weighted
        squares += weighted * residual
        reach = where(reach > abs(residual), reach, abs(residual))
    _use_one_sum(g)
    node.drift[0], node.reach, node.lengths[0], node.lengths[1] = total / node.weight, reach, 1, 0
    draft.value = mean + node.drift[0]
    node.ceiling = node.deviance = max(squares - total * node.drift[0], 0.0)
    node.noise = node.deviance / (node.count - 1)
    if 2 < node.size <= _MOST_ENUMERATED:
        node.ceiling = _gain_of_sorted_target(node, targets)


@inlined
def _is_sum() -> Vector:
    return vector(COUNT, WEIGHT, SPREAD, SUMS) > WEIGHT


@inlined
def _gain_of_sorted_target(node: Summary, targets: Buffer[np.float64]) -> float:
    """What a column in the target's own order would gain. In a tiny node, some column often is."""
    entries, channels, best = node.entries, node.stats, 0.0
    for cut in range(node.size):
        left = splat(0.0)
        for i in range(node.size):
            left += where(
                splat(targets[entries[i].row]) <= targets[entries[cut].row],
                load(channels, i * LANES),
                0.0,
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
    entries, channels, width = node.entries, g.channels, channel_count(n_outputs)
    means, sums, n_mixed = g.running, node.means, 0
    weigh_entries(node, channels)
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
    node.n_sums, node.n_channels, node.stats = n_outputs, width, stats
    node.reach, node.lengths[0], node.noise = math.sqrt(longest), 1.0, deviance / (node.count - 1)
    node.ceiling = node.deviance = deviance


@kernel
def summarise_classes(g: Grower, draft: Draft) -> None:
    """For one column of classes. Only those present in the node cost anything."""
    node, is_whole = g.node, size_of(g.node.weights) == 0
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
        is_second = permute(as_vector(entries[i]), splat(2)) == second_class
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
    _use_one_sum(g)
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
        target[g.entries[i].label] += weight_of(g.entries[i], g.node.weights)
    for output in range(n_outputs):
        target[output] /= draft.weight
