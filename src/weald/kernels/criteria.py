"""Scoring cuts, and bounding the cuts that a bucket hides.

Gini and squared error are one score. With t the left side's sums less its share of the node's,

    gain = |t|^2 * weight / (left weight * right weight).

Both kernels subtract `removed` from every left side, which sends missing values right.
"""

from typing import Any

import numpy as np

from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    absolute,
    bits,
    greater,
    lesser,
    load,
    splat,
    square_root,
    store,
    where,
)
from weald.kernels.state import COUNT, SPREAD, SQUARES, SUMS, WEIGHT, Cuts, Grower

RULED_OUT = -1.0
# Gains closer than this factor differ by rounding alone, and the earlier candidate wins.
TIE = 1 + 2.0**-42
# A side's weight is known no better than this share of the node's.
WEIGHT_RESOLUTION = 2.0**-53


@inlined
def second_unit(g: Grower) -> float:
    """An impurity is in units of `target_unit` times this, a product that might overflow."""
    return g.target_unit if g.limits.criterion == SQUARES else 1.0


@inlined
def left_side(
    sums: Buffer[np.float64], at: int, channel: int, removed: Buffer[np.float64]
) -> Vector:
    return load(sums, at + channel * LANES) - load(removed, channel * LANES)


@inlined
def _imbalance(
    sums: Buffer[np.float64],
    at: int,
    removed: Buffer[np.float64],
    weight: Vector,
    drift: Buffer[np.float64],
    n_sums: int,
) -> Vector:
    """|t|^2 for the cuts of one step."""
    t = left_side(sums, at, SUMS, removed) - weight * drift[0]
    squares, k = t * t, 1
    while k < n_sums:
        t = left_side(sums, at, SUMS + k, removed) - weight * drift[k]
        squares += t * t
        k += 1
    return squares


@inlined
def _balance(left: Vector, total: float) -> Vector:
    """The product of both sides' weights."""
    floor = total * WEIGHT_RESOLUTION
    return greater(left, floor) * greater(total - left, floor)


@inlined
def side_limits(g: Grower) -> tuple[float, float, float, float]:
    """The range of counts, and of weights, of a left side that leaves both large enough."""
    fewest, lightest = float(g.limits.min_leaf_rows), g.min_leaf_weight
    return fewest, g.node.count - fewest, lightest, g.node.weight - lightest


@inlined
def is_allowed(limits: tuple[float, float, float, float], count: Any, weight: Any) -> Any:
    """It takes numbers or vectors."""
    fewest, most, lightest, heaviest = limits
    return (count >= fewest) & (count <= most) & (weight >= lightest) & (weight <= heaviest)


@kernel
def score_squares(g: Grower, cuts: Cuts, n_steps: int, removed: Buffer[np.float64]) -> None:
    node, sums, gains = g.node, cuts.sums, g.gains
    total, drift, n_sums, stride = node.weight, node.drift, node.n_sums, node.n_channels * LANES
    limits, best = side_limits(g), splat(RULED_OUT)
    for step in range(n_steps):
        at = step * stride
        count, weight = left_side(sums, at, COUNT, removed), left_side(sums, at, WEIGHT, removed)
        allowed = is_allowed(limits, count, weight)
        squares = _imbalance(sums, at, removed, weight, drift, n_sums)
        gain = where(allowed, squares * total / _balance(weight, total), RULED_OUT)
        store(gains, step * LANES, gain)
        best = greater(gain, best)
    store(g.lane_gains, 0, best)


@kernel
def bound_squares(g: Grower, n_steps: int, removed: Buffer[np.float64], lanes: int) -> None:
    """Mark in `open_lanes` the buckets inside which a cut might beat the best split.

    Across a bucket |t| changes by at most `spread` in all, and by at most `reach` for each unit
    of weight. So its path stays under a roof that climbs from one end to `peak`, and falls to the
    other. The gain is convex, so it is greatest at one of the roof's four corners.
    """
    node, sums, open_lanes = g.node, g.stepped.sums, g.open_lanes
    total, drift, n_sums, stride = node.weight, node.drift, node.n_sums, node.n_channels * LANES
    to_beat, per_length, lengths = g.split.merit * TIE / total, 1 / node.reach, node.lengths
    count0 = weight0 = spread0 = length0 = excess0 = splat(0.0)
    for step in range(n_steps):
        at = step * stride
        count, weight = left_side(sums, at, COUNT, removed), left_side(sums, at, WEIGHT, removed)
        spread, k = left_side(sums, at, SPREAD, removed) * lengths[0], 1
        while k <= n_sums:
            spread += left_side(sums, at, SPREAD + k, removed) * lengths[k]
            k += 1
        if n_sums == 1:
            length = absolute(left_side(sums, at, SUMS, removed) - weight * drift[0])
        else:
            length = square_root(_imbalance(sums, at, removed, weight, drift, n_sums))
        excess = length * length - to_beat * _balance(weight, total)
        peak = (length0 + length + (spread - spread0)) * 0.5
        climbed = _balance(weight0 + (peak - length0) * per_length, total)
        falling = _balance(weight - (peak - length) * per_length, total)
        at_roof = peak * peak - to_beat * lesser(climbed, falling)
        may_win = (greater(at_roof, greater(excess0, excess)) > 0.0) & (count - count0 > 1.0)
        open_lanes[step] |= bits(may_win) & lanes
        count0, weight0, spread0, length0, excess0 = count, weight, spread, length, excess
