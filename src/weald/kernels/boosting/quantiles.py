"""Leaves that are quantiles of their rows' errors."""

from weald.kernels.boosting.losses import HUBER, Scores
from weald.kernels.boosting.state import BAG_WEIGHT, N_ROWS, Learner, Point
from weald.kernels.native.compiler import kernel, routine
from weald.kernels.native.memory import Buffer, tail
from weald.kernels.native.vectors import LANES, where
from weald.kernels.randomness import below, draw
from weald.kernels.routing import latest_tree
from weald.kernels.team import share

_TASKS = 16


@routine
def _select(
    points: Buffer[Point], spare: Buffer[Point], size: int, level: float, total: float
) -> float:
    """The least value with `level` of the total weight at or below it. It writes to `spare`."""
    wanted, passed = level * total, 0.0
    while True:
        pivot, lighter, equal, n_above = points[below(draw(0, size), size)].value, 0.0, 0.0, 0
        for i in range(size):
            value, weight = points[i].value, points[i].weight
            lighter, equal = lighter + weight * (value < pivot), equal + weight * (value == pivot)
            n_above += (value > pivot) & (weight > 0)
        is_below = lighter > 0 and passed + lighter >= wanted
        if not is_below and (n_above == 0 or (equal > 0 and passed + lighter + equal >= wanted)):
            return pivot
        passed, n_kept = where(is_below, passed, passed + lighter + equal), 0
        for i in range(size):
            value, weight = points[i].value, points[i].weight
            spare[n_kept].value, spare[n_kept].weight = value, weight
            n_kept += where(is_below, value < pivot, value > pivot) & (weight > 0)
        points, size = spare, n_kept


@kernel
def fit_quantiles(learner: Learner) -> None:
    r, rows, ends, points = learner.round, learner.training, learner.ends, learner.points
    end, y, raw, leaves = 0, r.training.y, r.training.raw, rows.leaves
    for node in range(latest_tree(learner.grower)[1]):
        ends[node], end = end, end + int(learner.totals[node * LANES + N_ROWS])
    for row in range(rows.table.n_rows):
        point = points[ends[leaves[row]]]
        point.value, point.weight = y[row] - raw[row], r.bag_weights[row]
        ends[leaves[row]] += 1
    share(rows.team, r.steps.fit_leaf_quantiles, learner, _TASKS, 5 * rows.table.n_rows)


@kernel
def fit_leaf_quantiles(learner: Learner, task: int, _: int) -> None:
    """Huber's leaf is the median, moved by the mean of the clipped errors around it."""
    formula = learner.round.training.formula
    for node in range(task, latest_tree(learner.grower)[1], _TASKS):
        size, total = (
            int(learner.totals[node * LANES + N_ROWS]),
            learner.totals[node * LANES + BAG_WEIGHT],
        )
        if total == 0:
            continue
        points, spare = (
            tail(learner.points, learner.ends[node] - size),
            tail(learner.spare_points, learner.ends[node] - size),
        )
        is_huber = formula.kind == HUBER
        step, excess = (
            _select(points, spare, size, 0.5 if is_huber else formula.quantile, total),
            0.0,
        )
        for i in range(size if is_huber else 0):
            excess += points[i].weight * min(
                max(points[i].value - step, -formula.delta), formula.delta
            )
        learner.steps[node] = step + excess / total


@kernel
def choose_delta(scores: Scores, points: Buffer[Point]) -> None:
    """Huber's loss turns linear at a quantile of the absolute errors; if that is 0, of the rest."""
    formula = scores.formula
    for least in -1.0, 0.0:
        total = 0.0
        for row in range(scores.stride):
            points[row].value = error = abs(scores.y[row] - scores.raw[row])
            points[row].weight = weight = scores.weights[row] * (error > least)
            total += weight
        formula.delta = _select(points, points, scores.stride, formula.quantile, total)
        if formula.delta > 0:
            return
