"""Summarising a node: its totals, its prediction, and the channels of each entry."""

import math

import numpy as np

from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer
from weald.kernels.native.vectors import LANES, add_to, load, splat, store, vector, where
from weald.kernels.state import MOST_SORTED, SUMS, WEIGHT, Draft, Grower, Summary


@inlined
def add_entry(node: Summary, entry: int, target: Buffer[np.float64], at: int) -> None:
    """Add an entry's channels to those that start at `target[at]`."""
    stats = node.stats
    if node.by_class:
        add_to(target, at, load(stats, entry * LANES) * vector(1.0, 1.0, 1.0, 0.0))
        target[at + int(stats[entry * LANES + SUMS])] += stats[entry * LANES + WEIGHT]
    else:
        width, channel = node.n_channels, 0
        while channel < width:
            add_to(target, at + channel, load(stats, entry * width + channel))
            channel += LANES


@inlined
def _centre(node: Summary, mean: float, label: float) -> float:
    """Write one sum for each entry, and return the weighted sum of squares.

    The sum is of the target, or of being class `label` unless that is NaN. It is taken around
    the mean, so that a large offset costs no precision.
    """
    entries, stats, is_number = node.entries, node.stats, math.isnan(label)
    total = squares = reach = 0.0
    for i in range(node.size):
        entry = entries[i]
        residual = (entry.target if is_number else where(entry.target == label, 1.0, 0.0)) - mean
        weighted = entry.weight * residual
        store(stats, i * LANES, vector(float(entry.count), entry.weight, abs(weighted), weighted))
        total += weighted
        squares += weighted * residual
        reach = where(abs(residual) > reach, abs(residual), reach)
    node.n_sums, node.n_channels, node.by_class = 1, LANES, False
    node.drift[0], node.reach = total / node.weight, reach
    return max(squares - total * node.drift[0], 0.0)


@kernel
def summarise_numbers(g: Grower, draft: Draft) -> None:
    """For one numeric target. Two classes are the numbers 0 and 1."""
    node = g.node
    entries, first = node.entries, node.entries[0].target
    count, weight, total, mixed = 0, 0.0, 0.0, False
    for i in range(node.size):
        entry = entries[i]
        count += entry.count
        weight += entry.weight
        total += entry.weight * entry.target
        mixed |= entry.target != first
    node.count, node.weight, node.is_pure, node.gain_scale = count, weight, not mixed, 1.0
    draft.output, draft.value, node.deviance = 0, first, 0.0
    if mixed:
        draft.value = total / weight
        node.deviance = _centre(node, draft.value, math.nan)


@routine
def _spell_out_classes(g: Grower, n_present: int) -> None:
    """Give each class present its own sum."""
    node, weights, present = g.node, g.class_weights, g.classes_present
    entries, stats, slots, lengths = node.entries, node.stats, g.class_slots, g.running
    concentration = 0.0
    for slot in range(n_present):
        slots[present[slot]] = slot
        node.drift[slot] = share = weights[present[slot]] / node.weight
        concentration += share * share
    node.reach = node.deviance = 0.0
    for slot in range(n_present):
        # The distance from the class's corner of the simplex to the node's class shares.
        lengths[slot] = math.sqrt(max(1 - 2 * node.drift[slot] + concentration, 0.0))
        node.reach = max(node.reach, lengths[slot])
        node.deviance += weights[present[slot]] * (1 - node.drift[slot])
    node.n_sums, node.n_channels = n_present, (SUMS + n_present + LANES - 1) & -LANES
    node.by_class = node.size > MOST_SORTED
    width = LANES if node.by_class else node.n_channels
    for i in range(node.size):
        entry = entries[i]
        slot, weight = slots[int(entry.target)], entry.weight
        channel = float(SUMS + slot) if node.by_class else 0.0
        store(stats, i * width, vector(float(entry.count), weight, weight * lengths[slot], channel))
        if not node.by_class:
            at = LANES
            while at < width:
                store(stats, i * width + at, splat(0.0))
                at += LANES
            stats[i * width + SUMS + slot] = weight


@kernel
def summarise_classes(g: Grower, draft: Draft) -> None:
    """For three or more classes. Only those present in the node cost anything."""
    node, weights, present = g.node, g.class_weights, g.classes_present
    entries = node.entries
    count, weight, n_present = 0, 0.0, 0
    for i in range(node.size):
        entry = entries[i]
        label = int(entry.target)
        present[n_present] = label
        n_present += weights[label] == 0
        weights[label] += entry.weight
        count += entry.count
        weight += entry.weight
    node.count, node.weight, node.is_pure, node.gain_scale = count, weight, n_present == 1, 1.0
    draft.output, draft.value, node.deviance = (present[0] if n_present == 1 else -1), 1.0, 0.0
    if n_present == 2:
        node.gain_scale = 2.0  # the second class's sum mirrors the first
        node.deviance = _centre(node, weights[present[0]] / weight, float(present[0]))
    elif n_present > 2:
        _spell_out_classes(g, n_present)
    for slot in range(n_present):
        weights[present[slot]] = 0.0


@routine
def write_vector(g: Grower, draft: Draft, target: Buffer[np.float64]) -> None:
    """Write the outputs of a leaf that has more than one."""
    for output in range(g.out.n_outputs):
        target[output] = 0.0
    for i in range(draft.start, draft.end):
        target[int(g.entries[i].target)] += g.entries[i].weight
    for output in range(g.out.n_outputs):
        target[output] /= draft.weight
