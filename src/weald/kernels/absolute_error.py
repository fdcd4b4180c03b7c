"""Absolute error, the one criterion that sums cannot score.

A node's entries form a list in the order of the target. Taking them out one at a time, from
either end of a column, moves the median a few links at most, so a column costs a sort and two
passes.
"""

import math

import numpy as np

from weald.kernels.criteria import TIE, is_allowed, side_limits
from weald.kernels.cuts import note_cut
from weald.kernels.entries import weigh_entries
from weald.kernels.fitted import NUMBER_LEAF, VECTOR_LEAF
from weald.kernels.monotone import obeys
from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import LANES, lane_of, where
from weald.kernels.search_random import draw_cuts, note_random_cut
from weald.kernels.sorting import sort_keys
from weald.kernels.state import COUNT, LEFT, MISSING, RIGHT, UNSEEN, WEIGHT, Draft, Grower, Link

_TAG = 0xFFFFFFFF
_HALF = 0.5 * (1 - 1e-12)  # a weight within rounding of a half counts as one


@kernel
def summarise_medians(g: Grower, draft: Draft) -> None:
    node, scan, n_outputs, size = g.node, g.medians, g.out.n_outputs, g.node.size
    weigh_entries(node, g.channels)
    node.is_pure, node.deviance, node.stats = True, 0.0, g.channels
    for output in range(n_outputs):
        for i in range(size):
            g.keys[i] = scan.ranks[node.entries[i].row * n_outputs + output] << 32 | i
        keys, links = sort_keys(g, size), tail(scan.links, output * (size + 2))
        links[0].value = links[0].weight = links[size + 1].value = links[size + 1].weight = 0.0
        lower, upper, below = 0, 0, 0.0
        for place in range(1, size + 1):
            i, link = keys[place - 1] & _TAG, links[place]
            scan.places[output * size + i] = place
            link.value = g.targets[node.entries[i].row * n_outputs + output]
            link.weight = node.stats[i * LANES + WEIGHT]
            lower = where(below < node.weight * _HALF, place, lower)
            upper = where(below <= node.weight * (1 - _HALF), place, upper)
            below += link.weight
        node.is_pure &= links[1].value == links[size].value
        draft.value = median = links[lower].value / 2 + links[upper].value / 2
        g.draft_vectors[draft.number * n_outputs + output] = median
        for place in range(1, size + 1):
            links[place].value -= median
            node.deviance += links[place].weight * abs(links[place].value)
    draft.leaf_kind = NUMBER_LEAF if n_outputs == 1 else VECTOR_LEAF
    node.gain_scale, node.ceiling = 1 / n_outputs, node.deviance


@kernel
def search_absolute(g: Grower) -> None:
    batch, size = g.batch, g.node.size
    thresholds, first, last = draw_cuts(g)
    for lane in range(LANES):
        n_sides = 2 if batch.with_missing >> lane & 1 and not g.limits.random_cuts else 1
        for attempt in range(n_sides * (batch.live >> lane & 1)):
            missing_as = batch.high[lane] + 1 if attempt == 0 else MISSING
            for i in range(size):
                code = batch.codes[i * LANES + lane]
                if g.limits.random_cuts:
                    code = 2 - ((code >= lane_of(first, lane)) & (code <= lane_of(last, lane)))
                g.keys[i] = where(code == MISSING, missing_as, code) << 32 | i
            if not _beat_split(g, sort_keys(g, size), batch.columns[lane]):
                continue
            if g.limits.random_cuts:
                note_random_cut(g, lane, thresholds, first, last)
            else:
                note_cut(g, lane, UNSEEN if n_sides == 1 else RIGHT if attempt == 0 else LEFT)
        if g.stop[0] or g.split.merit * TIE >= g.node.ceiling:
            return


@inlined
def _beat_split(g: Grower, keys: Buffer[np.int64], column: int) -> bool:
    """Try the cuts between the distinct values of sorted `keys`."""
    node, scan, split = g.node, g.medians, g.split
    for k in range(node.size):
        scan.errors[k] = 0.0
    for output in range(g.out.n_outputs):
        _add_errors(g, keys, output, node.size - 1, -1, scan.left_medians)
        _add_errors(g, keys, output, 0, 1, scan.right_medians)
    count, weight, won = 0.0, 0.0, False
    for k in range(node.size - 1):
        count += node.stats[(keys[k] & _TAG) * LANES + COUNT]
        weight += node.stats[(keys[k] & _TAG) * LANES + WEIGHT]
        code, gain = keys[k] >> 32, max(node.deviance - scan.errors[k], 0.0)
        # Many cuts tie under absolute error, and rounding must not choose among them.
        to_beat = split.merit + node.deviance * (TIE - 1) * (split.merit >= 0)
        if (gain <= to_beat) | (code == keys[k + 1] >> 32) | (code == MISSING):
            continue
        if not is_allowed(side_limits(g), count, weight):
            continue
        if size_of(g.signs):
            left, right = node.value + scan.left_medians[k], node.value + scan.right_medians[k]
            if not obeys(g, g.signs[column], left, right):
                continue
            split.halfway = left / 2 + right / 2
        split.gain, split.merit, split.code, won = gain, gain, code, True
        split.threshold, split.n_levels = math.nan, 0
    return won


@inlined
def _relink(links: Buffer[Link], size: int) -> tuple[float, float]:
    """Put every entry back on the list. Returns their weight and weighted sum."""
    weight = total = 0.0
    for place in range(size + 2):
        link = links[place]
        link.before, link.after = place - 1, place + 1
        weight += link.weight
        total += link.weight * link.value
    return weight, total


@routine
def _add_errors(
    g: Grower, keys: Buffer[np.int64], output: int, k: int, step: int, medians: Buffer[np.float64]
) -> None:
    """Take out the entries from `keys[k]` on, adding at each cut the error of those that stay."""
    size, errors, needs_medians = g.node.size, g.medians.errors, size_of(g.signs) > 0
    links, places = (
        tail(g.medians.links, output * (size + 2)),
        tail(g.medians.places, output * size),
    )
    weight, total = _relink(links, size)
    at, low_weight, low_total = 1, 0.0, 0.0  # the last two cover the entries before `at`
    for _ in range(size - 1):
        place = places[keys[k] & _TAG]
        link = links[place]
        links[link.before].after, links[link.after].before = link.after, link.before
        weight, total = weight - link.weight, total - link.weight * link.value
        lost = link.weight * (place < at)
        low_weight, low_total = low_weight - lost, low_total - lost * link.value
        at, k = where(place == at, link.after, at), k + step
        if keys[k] >> 32 == keys[k - step] >> 32:
            continue
        half = weight * _HALF
        while ((low_weight >= half) | (at > size)) & (links[at].before > 0):
            at = links[at].before
            low_weight -= links[at].weight
            low_total -= links[at].weight * links[at].value
        while (low_weight + links[at].weight < half) & (links[at].after <= size):
            low_weight += links[at].weight
            low_total += links[at].weight * links[at].value
            at = links[at].after
        median, cut = links[at].value, min(k, k - step)
        errors[cut] += total - 2 * low_total + median * (2 * low_weight - weight)
        if needs_medians:
            is_even = (low_weight + links[at].weight <= weight - half) & (links[at].after <= size)
            medians[cut] = median / 2 + links[links[at].after].value / 2 if is_even else median
