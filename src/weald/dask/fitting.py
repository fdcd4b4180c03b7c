"""Choosing how an estimator is fitted on a cluster."""

import copy
from typing import Any

import distributed
import numpy as np
from sklearn.base import clone, is_classifier

from weald.dask import boosting, drawn, whole
from weald.dask.job import Job
from weald.dask.partitions import partitions_of
from weald.dask.survey import take_survey
from weald.estimators.averaging import Averaging
from weald.estimators.histogram_boosting import HistGradientBoosting
from weald.estimators.parameters import check_parameters


def fit(estimator: Any, X: Any, y: Any, client: Any = None, *, sample_weight: Any = None) -> Any:
    """Fit a forest, bagged trees or histogram boosting on a cluster, and return that estimator.

    Parameters
    ----------
    estimator : estimator
        It ends as after its own `fit`, and stays as it was if this one fails.
    X, y, sample_weight : table and columns
        Dask arrays or data frames, or ones in memory. Rows are matched by position.
    client : distributed.Client
        By default the current one.
    """
    check_estimator(estimator)
    client = client or distributed.get_client()
    fit_partitions(estimator, partitions_of(X, y, sample_weight, client), client)
    return estimator


def check_estimator(estimator: Any) -> None:
    if not isinstance(estimator, (Averaging, HistGradientBoosting)):
        kind = f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__name__}"
        raise TypeError(
            f"A cluster fits weald's forests, bagged trees and histogram boosting, not {kind}."
        )
    check_parameters(estimator)
    if estimator.warm_start:
        raise ValueError("A cluster takes no warm_start; raise the number of trees and fit again.")
    if isinstance(estimator, HistGradientBoosting):
        boosting.check(estimator)
    elif estimator._engine_tree() is None:
        raise TypeError("On a cluster, bagging needs a tree as its base estimator.")
    elif estimator.n_estimators == "auto":
        raise ValueError("A cluster needs a number as n_estimators, to share the trees out.")


def fit_partitions(estimator: Any, parts: list[Any], client: Any) -> int:
    """Each of `parts` computes to a `Partition`. Returns their rows."""
    model, is_boosted = clone(estimator), isinstance(estimator, HistGradientBoosting)
    model.set_params(random_state=estimator._draw_seed(), verbose=0)
    tree = model if is_boosted else model._engine_tree()
    max_bins = model.max_bins if is_boosted else None
    survey, sizes = take_survey(
        parts, is_classifier(model), tree.categorical_features, max_bins, client
    )
    job = Job(model, survey, parts, sizes, client)
    family = boosting if is_boosted else whole if whole.fits_on_a_worker(job) else drawn
    fitted = family.fit(job)
    job.log(path=family.PATH)

    state = copy.copy(vars(fitted)) | estimator.get_params(deep=False)
    if survey.schema.names and all(isinstance(name, str) for name in survey.schema.names):
        state["feature_names_in_"] = np.array(survey.schema.names, object)
    vars(estimator).clear()
    vars(estimator).update(state)
    estimator._predicting_trees()  # so that predicting changes nothing
    return survey.n_given
