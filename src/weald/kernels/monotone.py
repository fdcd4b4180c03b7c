"""Monotonic constraints.

A split on a constrained column must order its children's values, and keep them within the
node's range. The point halfway between them then parts the ranges of the two subtrees.
"""

import math
from typing import Any

import numpy as np

from weald.kernels.criteria import RULED_OUT, WEIGHT_RESOLUTION, left_side
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer
from weald.kernels.native.vectors import LANES, gather, greater, load, splat, store, where
from weald.kernels.state import SUMS, WEIGHT, Cuts, Draft, Grower


@inlined
def obeys(g: Grower, sign: Any, left: Any, right: Any) -> Any:
    """Whether children of these values are allowed. It takes numbers or vectors."""
    low, high = g.node.lowest, g.node.highest
    is_inside = (left >= low) & (left <= high) & (right >= low) & (right <= high)
    return (sign == 0.0) | (is_inside & ((right - left) * sign >= 0.0))


@kernel
def constrain(g: Grower, cuts: Cuts, n_steps: int, removed: Buffer[np.float64]) -> None:
    """Rule out the scored cuts that break a constraint, and note each one's halfway point."""
    node, lanes, best = g.node, load(cuts.lanes, 0), splat(RULED_OUT)
    signs, low = gather(g.signs, gather(g.batch.columns, lanes)), gather(g.batch.low, lanes)
    floor = node.weight * WEIGHT_RESOLUTION
    for step in range(n_steps):
        at = step * node.n_channels * LANES
        weight = left_side(cuts.sums, at, WEIGHT, removed)
        excess = left_side(cuts.sums, at, SUMS, removed) - weight * node.drift[0]
        left = node.value + excess / greater(weight, floor)
        right = node.value - excess / greater(node.weight - weight, floor)
        # A cut of the missing values from the rest is stored with its sides exchanged.
        sign = where(load(cuts.codes, step * LANES) < low, 0.0 - signs, signs)
        gain = where(obeys(g, sign, left, right), load(g.gains, step * LANES), RULED_OUT)
        store(g.gains, step * LANES, gain)
        store(g.halfways, step * LANES, left * 0.5 + right * 0.5)
        best = greater(gain, best)
    store(g.lane_gains, 0, best)


@kernel
def enter_range(g: Grower, draft: Draft) -> None:
    """Set the range of a node that has just been summarised, and clip its value to it."""
    node, own = g.node, g.ranges[draft.number]
    own.lowest, own.highest = -math.inf, math.inf
    if draft.depth:
        parent, around = g.drafts[draft.parent], g.ranges[draft.parent]
        own.lowest, own.highest = around.lowest, around.highest
        direction = g.signs[parent.column] * (-1 if draft.number == parent.left else 1)
        if direction > 0:
            own.lowest = around.halfway
        elif direction < 0:
            own.highest = around.halfway
    node.value, node.lowest, node.highest = draft.value, own.lowest, own.highest
    draft.value = min(max(draft.value, own.lowest), own.highest)
