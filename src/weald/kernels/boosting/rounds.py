"""A tree for each output: grow it, give its leaves their steps, and add those to the scores."""

import numpy as np

from weald.kernels.boosting.losses import Scores
from weald.kernels.boosting.state import CURVATURES, RESIDUALS, Learner, Round
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import LANES, add_to, load, splat, store, vector
from weald.kernels.routing import Rows, block_start, first_block, latest_tree, shard_start
from weald.kernels.team import MOST_TASKS, share

_FLAT = 1e-150  # a curvature that cannot be divided by


@kernel
def add_trees(r: Round, first_place: int, streams: Buffer[np.int64]) -> int:
    """Returns the number of outputs that are not done, for lack of room or because of a stop."""
    r.first_place, r.streams, n_outputs = first_place, streams, size_of(r.is_done)
    cost = 10 * n_outputs * r.training.stride * (size_of(r.learners) > 1)
    share(r.team, r.steps.fit_output, r, min(n_outputs, MOST_TASKS), cost)
    n_left = n_outputs
    for output in range(n_outputs):
        n_left -= r.is_done[output]
    for output in range(0 if n_left else n_outputs):
        r.is_done[output] = 0
    return n_left


@kernel
def fit_output(r: Round, task: int, worker: int) -> None:
    for output in range(task, size_of(r.is_done), MOST_TASKS):
        learner = r.learners[worker]
        learner.round = r  # set here, so that Python holds no cycle of large arrays
        if not r.is_done[output] and _grow(r, learner, output):
            _choose_steps(r, learner)
            if r.has_validation:
                invoke(r.steps.route, learner.validation, learner.grower)
            rows = learner.training
            share(rows.team, r.steps.update_shard, learner, rows.n_shards, rows.table.n_rows // 2)
            learner.places[learner.n_grown], r.is_done[output] = r.first_place + output, 1
            learner.n_grown += 1


@inlined
def of_output(learner: Learner, scores: Scores, array: Buffer[np.float64]) -> Buffer[np.float64]:
    return tail(array, learner.output * scores.stride)


@inlined
def _grow(r: Round, learner: Learner, output: int) -> bool:
    """Grow the tree, and find each training row's leaf."""
    g, rows, scores, learner.output = learner.grower, learner.training, r.training, output
    g.targets = of_output(learner, scores, scores.residuals)
    if r.has_histograms:
        g.histograms.residuals = g.targets
        g.histograms.curvatures = of_output(learner, scores, scores.curvatures)
    invoke(r.steps.grow_trees, g, tail(r.streams, output), 1)
    if g.is_full or g.stop[0]:
        return False
    if r.has_histograms:
        share(
            rows.team,
            g.histograms.tasks.mark_leaves,
            g.histograms,
            rows.n_shards,
            rows.table.n_rows // 2,
        )
    if r.is_subsampled or not r.has_histograms:
        invoke(r.steps.route, rows, g)
    return True


@kernel
def sum_shard(learner: Learner, shard: int, _: int) -> None:
    """Even and odd rows have sums of their own, so that fewer additions wait on each other."""
    r, rows, n_nodes = learner.round, learner.training, latest_tree(learner.grower)[1]
    weights, leaves, residuals = r.bag_weights, rows.leaves, learner.grower.targets
    curvatures = of_output(learner, r.training, r.training.curvatures)
    for block in range(first_block(rows, shard), first_block(rows, shard + 1)):
        sums = tail(learner.sums, block * 2 * n_nodes * LANES)
        for at in range(2 * n_nodes * LANES):
            sums[at] = 0.0
        for row in range(block_start(rows, block), block_start(rows, block + 1)):
            own = vector(1.0, curvatures[row], residuals[row], 0.0) * weights[row]
            add_to(sums, (2 * leaves[row] + (row & 1)) * LANES, own + vector(0.0, 0.0, 0.0, 1.0))


@inlined
def _choose_steps(r: Round, learner: Learner) -> None:
    """Newton steps from sums that were never rounded, unless the loss has its own rule."""
    rows, totals, steps = learner.training, learner.totals, learner.steps
    nodes, n_nodes = latest_tree(learner.grower)
    size = 2 * n_nodes * LANES
    share(rows.team, r.steps.sum_shard, learner, rows.n_shards, rows.table.n_rows)
    if rows.team.pool_floats:
        invoke(rows.team.pool_floats, learner.sums, rows.n_blocks, size, size)
    unit, longest = r.training.formula.unit, 0.0
    for node in range(n_nodes):
        total = splat(0.0)
        for block in range(0 if nodes[node].right else rows.n_blocks):
            at = 2 * (block * n_nodes + node) * LANES
            total += load(learner.sums, at) + load(learner.sums, at + LANES)
        store(totals, node * LANES, total)
        curvature, step = totals[node * LANES + CURVATURES] + r.l2, 0.0
        if curvature > _FLAT or r.longest_step < np.inf:
            step = totals[node * LANES + RESIDUALS] * r.step_factor / max(curvature, _FLAT)
        steps[node] = min(max(step, -r.longest_step), r.longest_step) * unit
        longest = max(longest, abs(steps[node]))
    if r.steps.shorten_steps and longest * r.rate > 1 + 1e-9:
        invoke(r.steps.shorten_steps, learner)
    if r.steps.fit_quantiles:
        invoke(r.steps.fit_quantiles, learner)
    if r.steps.keep_order:
        invoke(r.steps.keep_order, learner)
    for node in range(n_nodes):
        if nodes[node].right == 0:
            nodes[node].value = steps[node]
        steps[node] *= r.rate


@inlined
def _update(learner: Learner, rows: Rows, scores: Scores, shard: int) -> None:
    raw, leaves, steps = of_output(learner, scores, scores.raw), rows.leaves, learner.steps
    for row in range(shard_start(rows, shard), shard_start(rows, shard + 1)):
        raw[row] += steps[leaves[row]]


@kernel
def update_shard(learner: Learner, shard: int, _: int) -> None:
    _update(learner, learner.training, learner.round.training, shard)
    if learner.round.has_validation:
        _update(learner, learner.validation, learner.round.validation, shard)
