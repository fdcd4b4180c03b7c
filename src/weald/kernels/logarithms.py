"""Entropy and Poisson deviance: other scores of the same sums, which here are never negative.

For each sum, with mean m in the node, a side that holds s of it and weighs w gains

    s * log(s / (w * m)).
"""

import math

import numpy as np

from weald.kernels.criteria import (
    RULED_OUT,
    TIE,
    WEIGHT_RESOLUTION,
    is_allowed,
    left_side,
    side_limits,
)
from weald.kernels.elementary import log
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    bits,
    greater,
    splat,
    store,
    where,
)
from weald.kernels.state import COUNT, NO_CLASS, POISSON, SPREAD, SUMS, WEIGHT, Cuts, Draft, Grower

_NOTHING = 1e-12  # a side with less than this share of a sum holds only its rounding error
_TINY = 1e-300


@kernel
def summarise_for_logarithms(g: Grower, draft: Draft) -> None:
    invoke(g.parts.summarise_sums, g, draft)
    node = g.node
    if node.is_pure:
        return
    node.first_mean, node.n_means = SUMS, node.n_sums
    for k in range(node.n_sums):
        node.means[k] = node.drift[k]
    if draft.first_class != NO_CLASS:
        node.first_mean, node.n_means = SPREAD, 2
        node.means[0], node.means[1] = node.lengths[1], node.lengths[0]

    deviance = total = 0.0
    for k in range(node.n_means):
        deviance -= node.weight * node.means[k] * math.log(max(node.means[k], _TINY))
        total += node.means[k]
    for i in range(node.size if size_of(g.row_logarithms) else 0):
        deviance += g.channels[i * LANES + WEIGHT] * g.row_logarithms[node.entries[i].row]
    if g.n_classes:
        node.noise = (node.n_means - 1) * node.weight / node.count / 2
    else:
        node.noise *= node.n_means / total / 2
    node.deviance = max(deviance, 0.0)
    node.ceiling = node.deviance if g.limits.criterion != POISSON or node.size == 2 else math.inf
    node.gain_scale = (1.0 if g.limits.criterion == POISSON else 1 / math.log(2)) / g.n_targets


@inlined
def _gain(held: Vector, weight: Vector, mean: float, total: float) -> Vector:
    """What one sum gains on both sides, given the left side's part of it and weight."""
    floor, mean = total * WEIGHT_RESOLUTION, max(mean, _TINY)
    rest = mean * total - held
    left = greater(held / greater(greater(weight, floor) * mean, _TINY), _TINY)
    right = greater(rest / greater(greater(total - weight, floor) * mean, _TINY), _TINY)
    # What rounding leaves of an empty side must not meet the logarithm of next to nothing.
    return greater(held, 0.0) * log(left) + where(rest > floor * mean, rest * log(right), 0.0)


@kernel
def score_logarithms(g: Grower, cuts: Cuts, n_steps: int, removed: Buffer[np.float64]) -> None:
    node, sums, best = g.node, cuts.sums, splat(RULED_OUT)
    for step in range(n_steps):
        at = step * node.n_channels * LANES
        weight = left_side(sums, at, WEIGHT, removed)
        allowed, gain = (
            is_allowed(side_limits(g), left_side(sums, at, COUNT, removed), weight),
            splat(0.0),
        )
        for k in range(node.n_means if bits(allowed) else 0):
            held, mean = left_side(sums, at, node.first_mean + k, removed), node.means[k]
            gain += _gain(held, weight, mean, node.weight)
            if g.limits.criterion == POISSON:  # a mean of zero would rule out every count but zero
                whole = mean * node.weight
                allowed &= (held > whole * _NOTHING) & (held < whole * (1 - _NOTHING))
        gain = where(allowed, greater(gain, 0.0), RULED_OUT)
        store(g.gains, step * LANES, gain)
        best = greater(gain, best)
    store(g.lane_gains, 0, best)


@kernel
def bound_logarithms(g: Grower, n_steps: int, removed: Buffer[np.float64], lanes: int) -> None:
    """Mark in `open_lanes` the buckets inside which a cut might beat the best split.

    A sum gains more the farther a side's mean is from the node's. Inside a bucket the left mean
    is at most that of the sum after it and the weight before it, and at least the reverse.
    """
    node, sums, stride = g.node, g.stepped.sums, g.node.n_channels * LANES
    for step in range(1, n_steps):
        before, after = (step - 1) * stride, step * stride
        count = left_side(sums, after, COUNT, removed) - left_side(sums, before, COUNT, removed)
        hiding = bits(count > 1.0) & lanes
        lightest = left_side(sums, before, WEIGHT, removed)
        heaviest, most = left_side(sums, after, WEIGHT, removed), splat(0.0)
        for k in range(node.n_means if hiding else 0):
            channel, mean = node.first_mean + k, node.means[k]
            high = _gain(left_side(sums, after, channel, removed), lightest, mean, node.weight)
            low = _gain(left_side(sums, before, channel, removed), heaviest, mean, node.weight)
            most += greater(high, low)
        g.open_lanes[step] |= bits(most > g.split.merit * TIE) & hiding
