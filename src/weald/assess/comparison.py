"""`compare`: several estimators on the same folds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state

from weald.assess.estimates import (
    Estimates,
    Interval,
    dependence_factor,
    estimate,
    over_folds,
    pooled_for,
    scores_of,
    side_by_side,
)
from weald.assess.folds import Rows, choose_splits, folds_of
from weald.assess.metrics import ACCURACY, find_metric
from weald.assess.models import answers_of, check_task, row_count
from weald.assess.printing import Result, Section
from weald.assess.truth import Truth

_MOST_UNITS = 4096


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Each dict is by name, from the best down. Higher scores are better."""

    metric: str
    best: Any
    scores: dict[Any, float]
    intervals: dict[Any, Interval]
    fit_times: dict[Any, float]  # median seconds
    differences: dict[Any, Bunch]  # from the best: `difference`, `interval` and `within_noise`
    accuracies: dict[Any, float] | None
    baseline: float
    n_splits: int

    def _sections(self) -> list[Section]:
        table: list[list[Any]] = [["", self.metric, "fit s", "less the best", "95% interval", ""]]
        for name, score in self.scores.items():
            gap = ["", "", "best"]
            if name != self.best:
                difference, interval, within_noise = self.differences[name].values()
                gap = [difference, interval, "within noise" if within_noise else "worse"]
            table.append([name, score, f"{self.fit_times[name]:.3g}", *gap])
        table.append(["baseline", self.baseline, "", "", "", ""])
        if self.accuracies and self.metric != ACCURACY.name:
            for row, accuracy in zip(
                table, ["accuracy", *self.accuracies.values(), ""], strict=True
            ):
                row.insert(2, accuracy)
        return [f"{len(self.scores)} candidates on {self.n_splits} shared folds", table]


def compare(
    estimators: Mapping[Any, Any],
    X: Any,
    y: Any,
    metric: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Comparison:
    """Cross-validate estimators on shared folds, and say which are within noise of the best.

    Parameters
    ----------
    estimators : dict
        Classifiers, or regressors, by name; any that follow scikit-learn. Copies are fitted.
    X, y : table and targets
    metric : str or scorer
        By default R², or log loss; accuracy if some classifier has no probabilities.
    cv : int, splitter or list of splits
        By default five shuffled folds. A splitter also decides which rows early stopping watches.
    groups, sample_weight : array-like
        Groups stay whole in folds, bags and intervals. Weights count in fits and scores.
    random_state : int, RandomState or None
        Seeds the default folds.
    """
    if not isinstance(estimators, Mapping) or not estimators:
        raise TypeError("compare takes a dict of one or more estimators by name.")
    if len(tasks := set(map(check_task, estimators.values()))) > 1:
        raise ValueError("The estimators must all be classifiers, or all regressors.")
    is_classes, rows = tasks.pop(), Rows.read(X, y, sample_weight, groups)
    truth = Truth.read(y, row_count(X), is_classes, rows.sample_weight, rows.groups)
    chosen = find_metric(metric, truth, *estimators.values(), for_choosing=True)
    truth = pooled_for(chosen, truth, _MOST_UNITS)
    rows, splits = choose_splits(
        cv, rows, truth, int(check_random_state(random_state).randint(2**31 - 1))
    )

    folds, baselines = [], []
    seconds, accuracies = np.zeros((2, len(splits), len(estimators)))
    for at, fold in enumerate(folds_of(rows, truth, splits)):
        parts = []
        for index, (name, given) in enumerate(estimators.items()):
            try:
                seconds[at, index] = fold.training.unshared().fit(model := clone(given))
            except Exception as error:
                error.add_note(f"This was in the fit of {name!r}.")
                raise
            assert fold.table is not None
            answers = answers_of(model, fold.table, fold.truth)
            parts.append(estimate(chosen, answers, fold.truth))
            accuracies[at, index] = scores_of(ACCURACY, answers, fold.truth)[0] if is_classes else 0
        folds.append(side_by_side(parts))
        baselines.append(fold.baseline_score(chosen))

    whole, names = over_folds(folds), list(estimators)
    best, *others = order = whole.ranked(chosen)
    # The best was picked after the fact, so every pair might have been the one to be tested.
    level = 1 - 0.05 / max(math.comb(len(names), 2), 1)
    differences = {}
    for at in others:
        low, high = _interval(whole, folds, at, best, level)
        gap = float(whole.scores[at] - whole.scores[best])
        differences[names[at]] = Bunch(
            difference=gap, interval=(low, high), within_noise=not high < 0
        )
    return Comparison(
        metric=chosen.name,
        best=names[best],
        scores={names[at]: float(whole.scores[at]) for at in order},
        intervals={
            names[at]: _capped(_interval(whole, folds, at, None, 0.95), chosen.best) for at in order
        },
        fit_times={names[at]: float(np.median(seconds[:, at])) for at in order},
        differences=differences,
        accuracies={names[at]: float(accuracies[:, at].mean()) for at in order}
        if is_classes
        else None,
        baseline=float(np.mean(baselines)),
        n_splits=len(splits),
    )


def _interval(
    whole: Estimates, folds: list[Estimates], at: int, less: int | None, level: float
) -> Interval:
    """From the rows; or from the folds, if they differ by clearly more, as they do under drift."""
    of_rows = whole.one(at, less)
    low, high = of_rows.interval(dependence_factor(len(of_rows.influences)), level)
    if len(folds) > 1:
        error = np.std([fold.one(at, less).score for fold in folds], ddof=1) / math.sqrt(len(folds))
        if error > 1.5 * of_rows.error:
            half = float(error * stdtrit(len(folds) - 1, 0.5 + level / 2))
            return min(low, of_rows.score - half), max(high, of_rows.score + half)
    return low, high


def _capped(interval: Interval, best: float) -> Interval:
    return interval[0], min(interval[1], best)
