"""Summarising a node of numbers: its totals, its prediction, and the channels of each entry."""

import math

import numpy as np

from weald.kernels.entries import count_and_weights, weigh_entries
from weald.kernels.fitted import NUMBER_LEAF, VECTOR_LEAF
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer
from weald.kernels.native.vectors import (
    LANES,
    Vector,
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
def use_one_sum(g: Grower) -> None:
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
    use_one_sum(g)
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
