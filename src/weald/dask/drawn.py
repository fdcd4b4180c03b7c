"""Forests and bagging on a table that stays partitioned.

A tree's draws are first dealt among all partitions, by their weights, and then made within each.
So each row is as likely to be drawn as in a whole table, however the rows are sorted.
"""

import bisect
import copy
from typing import Any

import distributed
import numpy as np

from weald.dask.job import Job
from weald.dask.survey import Rows, joined
from weald.dask.whole import bytes_of_growing, bytes_of_table
from weald.estimators.averaging import Draw
from weald.estimators.base import TrainingSet
from weald.estimators.forest import Forest
from weald.estimators.growth import limits_of
from weald.training.problem import Target
from weald.training.sampling import UNKNOWN_BAGS, Bags, balancing_factors, member_seeds
from weald.trees.ensemble import Ensemble, join

PATH = "partitioned"
_SAMPLE_SHARE = 0.5  # of a worker's room; the partitions that it holds take the rest


def fit(job: Job) -> Any:
    model, survey, client, tree = job.model, job.survey, job.client, job.model._engine_tree()
    class_weight = getattr(model if isinstance(model, Forest) else tree, "class_weight", None)
    balances_bags = class_weight == "balanced_subsample"
    factors = job.class_factors(None if balances_bags else class_weight)
    # A forest's bootstrap draws by class weights. Otherwise they weigh what was drawn.
    ones = np.ones_like(factors)
    is_drawn = isinstance(model, Forest) and model.bootstrap
    drawing, weighing = (factors, ones) if is_drawn else (ones, factors)
    n_rows, weight = int(survey.counts[drawing > 0].sum()), float((survey.weights * drawing).sum())
    n_draws = model._n_draws(survey.n_given, n_rows, weight)
    _check(job, n_draws)

    lazy = [rows for _, rows in job.lazy_rows()]
    parts = client.compute(lazy)
    known = client.gather(client.compute([job.lazy_known_rows(rows) for rows in parts]))
    totals = np.array(client.gather(client.map(_total_weight, parts, factors=drawing, pure=False)))
    model, limits = job.empty_model(known), limits_of(tree, n_rows, survey.schema.n_columns)
    model._tree, model.estimator_ = tree, tree if isinstance(model, Forest) else model._base()
    # Shares of the rows are shares of the whole table.
    counted = {
        "min_samples_leaf": limits.min_leaf_rows,
        "min_samples_split": max(limits.min_split_rows, 2),
    }
    sized = copy.copy(tree).set_params(**counted)
    seeds = member_seeds(model._seed, model.n_estimators).tolist()
    draws = [Draw(UNKNOWN_BAGS, seed, model._draw_columns(seed), 0) for seed in seeds]

    def begin(draw: Draw) -> Any:
        rng = np.random.default_rng(draw.seed)
        if model.bootstrap:
            counts = rng.multinomial(n_draws, totals / totals.sum())
        else:
            counts = rng.multivariate_hypergeometric(totals.astype(np.int64), n_draws)
        pieces = [
            client.submit(_draw_from, rows, drawing, count, model.bootstrap, seed, pure=False)
            for rows, count, seed in zip(
                parts, counts.tolist(), rng.integers(2**31, size=len(parts)).tolist(), strict=True
            )
            if count
        ]
        return client.submit(_grow, model, sized, draw, pieces, weighing, balances_bags, pure=False)

    # Only so many samples exist at a time.
    waiting, trees = list(enumerate(draws))[::-1], {}
    under_way: dict[Any, int] = {}
    most = sum(worker.n_threads for worker in job.workers())
    while waiting or under_way:
        while waiting and len(under_way) < most:
            number, draw = waiting.pop()
            under_way[begin(draw)] = number
        for done in distributed.wait(list(under_way), return_when="FIRST_COMPLETED").done:
            trees[under_way.pop(done)] = done.result()
    model._ensemble = join([trees[number] for number in range(len(draws))])
    model._draws, model._n_seeds = draws, len(draws)
    return model


def _check(job: Job, n_draws: int) -> None:
    model, survey, workers = job.model, job.survey, job.workers()

    def is_too_many(n_rows: int) -> bool:
        size = bytes_of_table(survey, n_rows) + sum(bytes_of_growing(job, n_rows))
        return any(size * each.n_threads > _SAMPLE_SHARE * each.room for each in workers)

    start = f"The table's {survey.n_given:,} rows do not fit on a worker"
    if is_too_many(min(n_draws, survey.n_rows)):
        most = bisect.bisect(range(1, survey.n_rows + 1), False, key=is_too_many)
        unit = 10 ** max(len(str(most)) - 2, 0)
        remedy = f"max_samples={max(most // unit * unit, 1)}"
        remedy += ", bootstrap=True" * (isinstance(model, Forest) and not model.bootstrap)
        raise ValueError(f"{start}, and nor would a tree's {n_draws:,}. Pass {remedy} or fewer.")
    if model.oob_score:
        raise ValueError(f"{start}, which oob_score needs. Score held-out rows.")
    if survey.has_weights and not model.bootstrap:
        raise ValueError(f"{start}, so sample_weight needs bootstrap=True.")
    job.check_one_target()


def _total_weight(rows: Rows, factors: np.ndarray) -> float:
    return float(rows.weighed(factors).sum())


def _draw_from(rows: Rows, factors: np.ndarray, count: int, replace: bool, seed: int) -> Rows:
    """The rows that were drawn, each weighing its number of copies."""
    weights = rows.weighed(factors)
    kept = np.flatnonzero(weights)
    copies = Bags(len(kept), count, replace, weights[kept] if replace else None).copies(seed)
    drawn = kept[copies > 0]
    return Rows(rows.numbers[drawn], rows.y[drawn], copies[copies > 0].astype(float))


def _grow(
    model: Any, tree: Any, draw: Draw, pieces: list[Rows], factors: np.ndarray, balances: bool
) -> Ensemble:
    rows, model = joined(pieces), copy.copy(model)
    weights, model.n_jobs = rows.weighed(factors), 1
    if balances:
        weights *= balancing_factors(rows.y, rows.weights)
    data = TrainingSet(rows.numbers, Target(rows.y, model._classes()), None, None, None)
    every = Bags(len(weights), len(weights), False)
    model._tree_grower(tree, data, weights)(model, [draw._replace(bags=every)])
    return model._ensemble
