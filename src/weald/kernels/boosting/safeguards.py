"""Corrections to the leaves' steps."""

import math

from weald.kernels.boosting.state import CURVATURES, Learner
from weald.kernels.fitted import SPARE_COLUMNS
from weald.kernels.native.compiler import invoke, kernel
from weald.kernels.native.memory import tail
from weald.kernels.native.vectors import LANES
from weald.kernels.routing import block_start, latest_tree


@kernel
def shorten_steps(learner: Learner) -> None:
    """Under log loss, cut to 1 each longer step that passes its leaf's optimum.

    A step of 1 always lowers the loss, because the curvature grows at most e-fold along it.
    Newton's own step often passes the optimum a little, so at most half of it is tested.
    """
    r, steps, rows, residuals = (
        learner.round,
        learner.steps,
        learner.training,
        learner.grower.targets,
    )
    n_nodes, leaves = latest_tree(learner.grower)[1], rows.leaves
    for block in range(rows.n_blocks):
        slopes = tail(learner.sums, block * n_nodes)
        for node in range(n_nodes):
            slopes[node] = 0.0
        for row in range(block_start(rows, block), block_start(rows, block + 1)):
            step = steps[leaves[row]]
            if abs(step) * r.rate > 1 and residuals[row] != 0:
                # A residual is the chance of the wrong answer, signed towards the right one.
                miss, direction = abs(residuals[row]), math.copysign(1.0, residuals[row])
                move = min(max(-direction * step * min(r.rate, 0.5), -700.0), 700.0)
                odds = miss * math.exp(move)
                slopes[leaves[row]] += r.bag_weights[row] * direction * odds / (1 - miss + odds)
    if rows.team.pool_floats:
        invoke(rows.team.pool_floats, learner.sums, rows.n_blocks, n_nodes, n_nodes)
    for node in range(n_nodes):
        slope = 0.0
        for block in range(rows.n_blocks):
            slope += learner.sums[block * n_nodes + node]
        if slope * steps[node] < 0:
            steps[node] = math.copysign(1 / r.rate, steps[node])


@kernel
def keep_order(learner: Learner) -> None:
    """Clip the steps so that they obey the monotonic constraints, however they were chosen.

    As in growing, the point halfway between two children parts the ranges of their subtrees.
    """
    g, steps, totals = learner.grower, learner.steps, learner.totals
    nodes, n_nodes = latest_tree(g)
    for node in range(n_nodes - 1, -1, -1):
        if nodes[node].right:
            left, right = node + 1, node + nodes[node].right
            on_left, on_right = (
                totals[left * LANES + CURVATURES],
                totals[right * LANES + CURVATURES],
            )
            totals[node * LANES + CURVATURES] = both = on_left + on_right
            steps[node] = (steps[left] * on_left + steps[right] * on_right) / both if both else 0.0
    g.ranges[0].lowest, g.ranges[0].highest = -math.inf, math.inf
    for node in range(n_nodes):
        own, test = g.ranges[node], nodes[node].test
        if nodes[node].right == 0:
            continue
        left, right = node + 1, node + nodes[node].right
        sign = g.signs[(test >> 1) - SPARE_COLUMNS] if test >= 0 else 0.0
        halfway = 0.0
        for child in left, right:
            halfway += min(max(steps[child], own.lowest), own.highest) / 2
        for child in left, right:
            direction, below = sign if child == right else -sign, g.ranges[child]
            below.lowest = halfway if direction > 0 else own.lowest
            below.highest = halfway if direction < 0 else own.highest
            steps[child] = min(max(steps[child], below.lowest), below.highest)
