"""Corrections to the leaves' steps."""

import math

from weald.kernels.boosting.state import CURVATURES, Learner
from weald.kernels.fitted import SPARE_COLUMNS
from weald.kernels.native.compiler import kernel
from weald.kernels.native.vectors import LANES
from weald.kernels.routing import latest_tree


@kernel
def shorten_steps(learner: Learner) -> None:
    """Under log loss, cut to 1 each longer step that passes its leaf's optimum.

    A step of 1 always lowers the loss, because the curvature grows at most e-fold along it.
    Newton's own step often passes the optimum a little, so at most half of it is tested.
    """
    r, steps, slopes, leaves = learner.round, learner.steps, learner.slopes, learner.training.leaves
    n_nodes, residuals = latest_tree(learner.grower)[1], learner.grower.targets
    for node in range(n_nodes):
        slopes[node] = 0.0
    for row in range(learner.training.table.n_rows):
        step = steps[leaves[row]]
        if abs(step) * r.rate > 1 and residuals[row] != 0:
            # A residual is the chance of the wrong answer, signed towards the right one.
            miss, direction = abs(residuals[row]), math.copysign(1.0, residuals[row])
            odds = miss * math.exp(min(max(-direction * step * min(r.rate, 0.5), -700.0), 700.0))
            slopes[leaves[row]] += r.bag_weights[row] * direction * odds / (1 - miss + odds)
    for node in range(n_nodes):
        if slopes[node] * steps[node] < 0:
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
