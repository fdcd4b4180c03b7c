"""scikit-learn's scorers, on answers that are already made. Higher is always better."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy.special import xlogy
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning

from weald.assess.ranking import Ranking
from weald.assess.truth import Truth, every_share, winners
from weald.training.losses import EPSILON

# Scores of predicted classes move only with the undecided rows, which thin out slowly.
_OF_CLASSES = 0.25


def needs_probabilities(name: str) -> bool:
    return any(part in name for part in ("loss", "brier", "auc", "average_precision", "top_k"))


class Metric(NamedTuple):
    """Either follows from the mean of a term for each row, or needs all rows at once."""

    name: str
    terms: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # of answers and y
    finish: Callable[[Any, Any], Any] = lambda mean, _: -mean  # of their mean, and y's variance
    of_all: Callable[[np.ndarray, Truth], float] | None = None  # of `[row, output]` answers
    best: float = 0.0
    decay: float = 0.5  # the spread between seeds falls with this power of the number of members

    def from_sums(self, terms: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Of weighted sums of the terms, and of `Truth.moments`. NaN without any weight."""
        with np.errstate(all="ignore"):
            weight = np.where(moments[0] > 0, moments[0], np.nan)
            return self.finish(terms / weight, moments[2] / weight - (moments[1] / weight) ** 2)


def share_of_truth(answers: np.ndarray, y: np.ndarray) -> np.ndarray:
    if answers.shape[2] == 1:
        return abs(answers[:, :, 0] - (1.0 - y)[:, None])
    return answers[np.arange(len(y)), :, y]


def log_shares(answers: np.ndarray, y: np.ndarray) -> np.ndarray:
    shares = share_of_truth(answers, y)
    return np.log(shares.clip(EPSILON, 1 - EPSILON, out=shares), out=shares)


def _brier(answers: np.ndarray, y: np.ndarray) -> np.ndarray:
    if answers.shape[2] <= 2:
        return (1 - share_of_truth(answers, y)) ** 2
    return np.einsum("rco,rco->rc", answers, answers) - 2 * share_of_truth(answers, y) + 1


def _squares(answers: np.ndarray, y: np.ndarray) -> np.ndarray:
    errors = answers[:, :, 0] - y[:, None]
    return np.square(errors, out=errors)


def _poisson(answers: np.ndarray, y: np.ndarray) -> np.ndarray:
    means, y = answers[:, :, 0], y[:, None]
    if y.min() < 0 or means.min() < 0:
        raise ValueError("Poisson deviance needs targets and predictions that are not negative.")
    return 2 * (
        xlogy(y, y) - y * np.log(np.maximum(means, EPSILON * y.mean() or EPSILON)) - y + means
    )


def _r2(error: Any, variance: Any) -> Any:
    """Of a constant target it is 1 without error and else 0, as in scikit-learn."""
    scores = np.where(variance > 0, 1 - error / variance, 1 - np.sign(error))
    return np.where(abs(scores) < 1e-12, 0.0, scores)  # the mean's own score, but for rounding


def rankings(answers: np.ndarray, truth: Truth) -> list[Ranking]:
    """Of the positive class, or of each of many that has a row."""
    shares = every_share(answers)
    chosen = [truth.positive] if shares.shape[1] == 2 else np.flatnonzero(np.bincount(truth.y))
    return [Ranking(shares[:, at].copy(), truth.y == at, truth.weights) for at in chosen]


def _mean_over_rankings(name: str, score: Callable[[Ranking], float]) -> Metric:
    return Metric(
        name, of_all=lambda *both: float(np.mean([*map(score, rankings(*both))])), best=1.0
    )


ACCURACY = Metric(
    "accuracy",
    lambda a, y: 1.0 * (winners(a) == y[:, None]),
    lambda m, _: m,
    best=1.0,
    decay=_OF_CLASSES,
)
LOG_LOSS = Metric("neg_log_loss", log_shares, lambda mean, _: mean)
R2 = Metric("r2", _squares, _r2, best=1.0)
BRIER = Metric("neg_brier_score", _brier)
RMSE = Metric("neg_root_mean_squared_error", _squares, lambda mean, _: -np.sqrt(abs(mean)))
MAE = Metric("neg_mean_absolute_error", lambda a, y: abs(a[:, :, 0] - y[:, None]))
_FOR_CLASSES = [
    ACCURACY,
    LOG_LOSS,
    BRIER,
    _mean_over_rankings("roc_auc", Ranking.auc),
    _mean_over_rankings("roc_auc_ovr", Ranking.auc),
    _mean_over_rankings("average_precision", Ranking.average_precision),
]
_FOR_NUMBERS = [
    R2,
    RMSE,
    MAE,
    Metric("neg_mean_squared_error", _squares),
    Metric("neg_mean_poisson_deviance", _poisson),
]


def guarded_log_loss(baseline: np.ndarray) -> Metric:
    """With 1% of the baseline mixed in, so that one probability of 0 cannot decide a verdict."""

    def terms(answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.log(0.99 * share_of_truth(answers, y) + (0.01 * baseline + EPSILON)[y, None])

    return LOG_LOSS._replace(terms=terms)


def find_metric(given: Any, truth: Truth, *models: Any, for_choosing: bool = False) -> Metric:
    """`given` is a scorer, its name, or None. It must suit the models."""
    is_classes = truth.classes is not None
    for model in (model for model in models if is_classes and not hasattr(model, "predict_proba")):
        for_choosing = False
        can_rank = hasattr(model, "decision_function") and truth.is_binary
        is_ranking = given in ("roc_auc", "average_precision")
        if isinstance(given, str) and needs_probabilities(given) and not (can_rank and is_ranking):
            raise ValueError(f"{given} needs predict_proba, which {type(model).__name__} lacks.")
    if given is None:
        given = ((LOG_LOSS if for_choosing else ACCURACY) if is_classes else R2).name
    if not isinstance(given, str):
        if not callable(given):
            raise ValueError(f"A metric is one scorer or its name, not {given!r}.")
        name = getattr(given, "__name__", None) or repr(given)
        return Metric(
            name,
            of_all=functools.partial(
                _ask, sklearn.metrics.check_scoring(None, given), truth.classes
            ),
            best=math.inf,
        )
    own, other = (_FOR_CLASSES, _FOR_NUMBERS) if is_classes else (_FOR_NUMBERS, _FOR_CLASSES)
    if not is_classes and any(metric.name == given for metric in other):
        raise ValueError(f"The metric {given!r} is for classifiers, and this is a regressor.")
    for metric in own:
        if metric.name == given and truth.y.ndim == 1:
            return metric
    is_smooth = not is_classes or needs_probabilities(given)
    labels = None if truth.classes is None else np.arange(len(truth.classes))
    if truth.is_binary and not is_smooth and not truth.positive:
        labels = np.array([1, 0])  # named scorers take the label 1 as positive
    ask = functools.partial(_ask, sklearn.metrics.get_scorer(given), labels)
    metric = Metric(given, of_all=ask, best=0.0 if given.startswith("neg_") else 1.0)
    return metric if is_smooth else metric._replace(decay=_OF_CLASSES)


class _KnownNumbers(RegressorMixin, BaseEstimator):
    """Stands before a scorer for a model. Its X is its answers."""

    def predict(self, answers: np.ndarray) -> np.ndarray:
        return answers[:, 0] if answers.shape[1] == 1 else answers


class _KnownClasses(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, answers: np.ndarray) -> np.ndarray:
        return every_share(answers)

    def predict(self, answers: np.ndarray) -> np.ndarray:
        return self.classes_.take(winners(answers))


def _ask(scorer: Any, labels: np.ndarray | None, answers: np.ndarray, truth: Truth) -> float:
    model, y = _KnownNumbers(), truth.y
    if labels is not None:
        model, y = _KnownClasses(labels), labels[y]
    weights = {"sample_weight": truth.weights} if truth.weights.min() < 1 else {}
    with warnings.catch_warnings():  # a baseline never predicts most classes
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        return float(scorer(model, answers, y, **weights))
