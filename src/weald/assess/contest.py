"""Fitting and scoring every candidate on every fold."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from weald.assess.estimates import Estimates, estimate, over_folds
from weald.assess.families import Family
from weald.assess.folds import Fold
from weald.assess.metrics import Metric
from weald.assess.read_off import read_off


class Standings(NamedTuple):
    estimates: Estimates  # NaN for a candidate whose fit failed
    fold_scores: np.ndarray  # [fold, candidate]
    seconds: np.ndarray  # [fold, candidate]
    baseline: float
    errors: list[Exception]


def hold_contest(
    families: list[Family], folds: Iterable[Fold], metric: Metric, on_fit: Callable[[Any], Any]
) -> Standings:
    n_candidates = sum(len(family.readings) for family in families)
    results, seconds, baselines, errors = [], [], [], {}
    for fold in folds:
        weights = fold.truth.unit_moments[0, :, 0]
        result = Estimates(
            np.full(n_candidates, np.nan),
            np.zeros((len(weights), n_candidates)),
            weights / weights.sum(),
        )
        results.append(result)
        seconds.append(np.zeros(n_candidates))
        baselines.append(fold.baseline_score(metric))
        for number, family in enumerate(families):
            try:
                spent = fold.training.fit(model := clone(family.model))
            except (ValueError, TypeError) as error:
                errors[number] = error
                continue
            listed = [reading.candidate for reading in family.readings]
            seconds[-1][listed] = spent * family.shares_of_fit(model)
            for candidates, answers, truth in read_off(family, model, fold):
                result.scores[candidates], result.influences[:, candidates], _ = estimate(
                    metric, answers, truth
                )
            on_fit(model)
    if len(errors) == len(families):
        raise errors[0]
    scores = np.array([result.scores for result in results])
    return Standings(
        over_folds(results),
        scores,
        np.array(seconds),
        float(np.mean(baselines)),
        [*errors.values()],
    )
