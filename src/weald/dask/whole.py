"""Forests and bagging, where each worker can hold the table: each grows a share of the trees."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from weald.dask.job import Job
from weald.dask.survey import Rows, Survey, joined
from weald.estimators.base import Numbers, TrainingSet
from weald.training.problem import Target
from weald.trees.ensemble import join

PATH = "whole"
_BYTES_A_ROW = 48  # of targets and weights, in their several forms
_GROWER_BYTES_A_ROW = 250  # of one thread, with the tree that it is growing
_TREE_BYTES_A_ROW = 25
_FEWEST_AT_ONCE = 4  # trees, which pay for encoding the table


def bytes_of_table(survey: Survey, n_rows: float) -> float:
    """Its numbers in pieces and joined, its codes in two layouts, and the values behind those."""
    n_distinct = np.minimum(survey.n_distinct, n_rows)
    width = np.min_scalar_type(int(n_distinct.max())).itemsize
    of_a_cell = 2 * survey.dtype.itemsize + 3 * width
    return n_rows * (survey.schema.n_columns * of_a_cell + _BYTES_A_ROW) + 16 * n_distinct.sum()


def bytes_of_growing(job: Job, n_draws: float) -> tuple[float, float]:
    """Of a thread that grows trees, and of each finished tree."""
    tree = job.model._engine_tree()
    most_leaves = min(tree.max_leaf_nodes or np.inf, 2.0 ** min(tree.max_depth or 64, 64))
    leaf_rows = tree.min_samples_leaf if isinstance(tree.min_samples_leaf, int) else 1
    return n_draws * _GROWER_BYTES_A_ROW, _TREE_BYTES_A_ROW * min(
        n_draws / leaf_rows, 3 * most_leaves
    )


def _needs(job: Job) -> tuple[float, float, float]:
    """The bytes of the table, of a thread, and of a tree."""
    survey = job.survey
    n_draws = min(job.model._n_draws(survey.n_given, survey.n_rows, None), survey.n_rows)
    return bytes_of_table(survey, survey.n_given), *bytes_of_growing(job, n_draws)


def fits_on_a_worker(job: Job) -> bool:
    """The answer changes the model, so it must not depend on the number of workers or threads."""
    table, thread, tree = _needs(job)
    n_held = job.model.n_estimators if job.model.oob_score else _FEWEST_AT_ONCE
    return table + thread + n_held * tree <= min(worker.room for worker in job.workers())


def _next_shares(job: Job, first: int, rows: list[Any]) -> tuple[list[Any], int]:
    """As many more trees as the workers have room for, and where those end."""
    workers, (table, thread, tree) = job.workers(), _needs(job)
    threads = [
        int(np.clip((each.room - table) / 2 / thread, 1, each.n_threads)) for each in workers
    ]
    shares, n_left = [], job.model.n_estimators - first
    for worker, n_threads in zip(workers, threads, strict=True):
        most = max((worker.room - table - n_threads * thread) / tree, _FEWEST_AT_ONCE)
        count = int(
            min(-(-n_left * n_threads // sum(threads)), most, job.model.n_estimators - first)
        )
        if count:
            model = clone(job.model).set_params(n_estimators=count, n_jobs=n_threads)
            where = {"workers": [worker.address], "allow_other_workers": True}  # if it is lost
            shares.append(
                job.client.submit(_grow_share, model, first, job.survey, rows, pure=False, **where)
            )
            first += count
    return shares, first


def fit(job: Job) -> Any:
    client = job.client
    rows = client.compute([lazy for _, lazy in job.lazy_rows()])
    grown, shares, n_grown = [], [], 0
    while n_grown < job.model.n_estimators:
        latest, n_grown = _next_shares(job, n_grown, rows)
        grown += client.gather(latest)
        shares += latest if job.model.oob_score else []
    scores = None
    if job.model.oob_score:
        scores = client.submit(_score, job.model.oob_score, job.survey, rows, shares, pure=False)
    model = _merged(grown)
    if scores is not None:
        results, complaints = scores.result()
        vars(model).update(results)
        for complaint in complaints:
            warnings.warn(complaint, stacklevel=4)
    return model


def _labels(model: Any, survey: Survey, y: np.ndarray) -> np.ndarray:
    model._set_classes(survey.classes)
    return model._truth(Target(y, survey.classes))


def _grow_share(model: Any, first: int, survey: Survey, parts: list[Rows]) -> Any:
    rows, model = joined(parts), clone(model)
    model._first_member = first
    if model.bootstrap:  # or else the fit refuses it
        model.oob_score = False
    model.fit(Numbers(survey.schema, rows.numbers), _labels(model, survey, rows.y), rows.weights)
    del model._first_member
    return model


def _merged(shares: list[Any]) -> Any:
    model, bags = copy.copy(shares[0]), shares[0]._draws[0].bags
    model._ensemble = join([share._ensemble for share in shares])
    model._draws = [draw._replace(bags=bags) for share in shares for draw in share._draws]
    model._n_seeds = len(model._draws)
    splits = (share._background.fine_split for share in shares)
    model._background = model._background._replace(fine_split=next(filter(None, splits), None))
    return model


def _score(
    oob_score: Any, survey: Survey, parts: list[Rows], shares: list[Any]
) -> tuple[dict[str, Any], list[Any]]:
    """The attributes that scoring out of bag adds, and its warnings."""
    rows, model = joined(parts), _merged(shares)
    model.oob_score, known = oob_score, {*vars(model), *model._caches}
    data = TrainingSet(rows.numbers, Target(rows.y, survey.classes), rows.weights, None, None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model._score_out_of_bag(data)
    results = {name: value for name, value in vars(model).items() if name not in known}
    return results, [each.message for each in caught]
