"""Scores with the uncertainty that comes from having only these rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from weald.assess.metrics import R2, Metric
from weald.assess.truth import Truth
from weald.threads import matrix_products_alone

Interval = tuple[float, float]
NO_INTERVAL = math.nan, math.nan
_POOLS = 20  # for a metric that must be computed anew without each
_RESAMPLES = 500


class Estimates(NamedTuple):
    """Counting each unit u `c[u]` times would move a score by `c @ influences / (c @ shares)`."""

    scores: np.ndarray  # [candidate]
    influences: np.ndarray  # [unit, candidate]; each candidate's add up to 0
    shares: np.ndarray  # [unit], of the weight

    def ranked(self, metric: Metric) -> list[int]:
        """The candidates, from the best down."""
        if np.isnan(self.scores).all():
            raise ValueError(
                f"{metric.name} is NaN for every candidate. Has a fold one row, or one class?"
            )
        return np.argsort(-self.scores, kind="stable").tolist()

    def one(self, candidate: int, less: int | None = None) -> "Estimate":
        """A candidate's score, or its paired difference from another's."""
        score, influences = self.scores[candidate], self.influences[:, candidate]
        if less is not None:
            score, influences = score - self.scores[less], influences - self.influences[:, less]
        return Estimate(float(score), influences[self.shares > 0])


def pooled_for(metric: Metric, truth: Truth, most: int) -> Truth:
    return truth.pooled(_POOLS if metric.of_all else most)


def scores_of(metric: Metric, answers: np.ndarray, truth: Truth) -> np.ndarray:
    if metric.of_all is not None:
        return np.array([metric.of_all(one, truth) for one in answers.transpose(1, 0, 2)])
    assert metric.terms is not None
    sums = np.einsum("r,rc->c", truth.weights, metric.terms(answers, truth.y))
    return metric.from_sums(sums, truth.moments.sum(axis=0))


def constant_answers(metric: Metric, baseline: np.ndarray, truth: Truth) -> np.ndarray:
    """The baseline's. Under F1 and its kin any guess beats the majority, so it may be the other."""
    choices = [baseline]
    if metric.of_all is not None and truth.is_binary:
        choices += list(np.eye(2))
    each = [np.broadcast_to(choice, (len(truth), 1, len(choice))) for choice in choices]
    return max(each, key=lambda one: scores_of(metric, one, truth)[0]) if each[1:] else each[0]


def estimate(metric: Metric, answers: np.ndarray, truth: Truth) -> Estimates:
    """By the jackknife: each unit is left out in turn."""
    if metric.terms is not None:
        return estimate_from_sums(metric, truth.membership @ metric.terms(answers, truth.y), truth)
    scores, present = scores_of(metric, answers, truth), np.flatnonzero(truth.unit_moments[0])
    without = np.full((truth.n_units, len(scores)), np.nan)
    for unit in present if len(present) > 1 else ():
        others = truth.units != unit
        without[unit] = scores_of(metric, answers[others], truth[others])
    return _jackknife(scores, without, truth)


def estimate_from_sums(metric: Metric, sums: np.ndarray, truth: Truth) -> Estimates:
    """Of the metric's weighted terms, by `[unit, candidate]`."""
    total, moments = np.einsum("uc->c", sums), truth.unit_moments.sum(axis=1, keepdims=True)
    scores = metric.from_sums(total, moments)[0] * (
        np.nan if metric is R2 and len(truth) < 2 else 1
    )
    return _jackknife(scores, metric.from_sums(total - sums, moments - truth.unit_moments), truth)


def _jackknife(scores: np.ndarray, without: np.ndarray, truth: Truth) -> Estimates:
    weights = truth.unit_moments[0]
    if not (n_units := np.count_nonzero(weights)):
        raise ValueError("None of the rows to score has any weight.")
    moves = np.where((weights > 0) & np.isfinite(without), scores - without, 0.0)
    moves -= (weights > 0) * (np.einsum("uc->c", moves) / n_units)
    return Estimates(scores, moves * (1 - 1 / n_units), weights[:, 0] / weights.sum())


def over_folds(folds: Sequence[Estimates]) -> Estimates:
    """The mean of the folds' scores. Their differences count as spread between their units."""
    scores = np.mean([fold.scores for fold in folds], axis=0)
    influences = sum(f.influences + np.outer(f.shares, f.scores - scores) for f in folds)
    return Estimates(
        scores, np.divide(influences, len(folds)), np.mean([f.shares for f in folds], 0)
    )


def side_by_side(parts: Sequence[Estimates]) -> Estimates:
    scores, influences, shares = zip(*parts, strict=True)
    return Estimates(np.concatenate(scores), np.hstack(influences), np.mean(shares, axis=0))


class Estimate(NamedTuple):
    score: float
    influences: np.ndarray

    @property
    def error(self) -> float:
        """The standard error."""
        n_units, scale = len(self.influences), abs(self.influences).max() or 1.0
        variance = np.square(self.influences / scale).sum() * n_units / (n_units - 1 or math.nan)
        return float(scale * math.sqrt(variance))

    def interval(self, widening: float = 1.0, level: float = 0.95) -> Interval:
        """Student's interval, made lopsided by Hall's correction for skewness."""
        if not (error := self.error) > 0:
            return self.score - error, self.score + error
        scaled, n_units = self.influences / error, len(self.influences)
        squares = scaled * scaled
        skew = float((squares * scaled).sum())
        quantile = widening * float(stdtrit(n_units - 1, 0.5 + level / 2))

        def undone(t: float) -> float:
            root = np.cbrt(1 + skew * (t - skew / 6))
            return float(3 * (t - skew / 6) / (root * root + root + 1))

        return self.score - error * undone(quantile), self.score - error * undone(-quantile)

    def wilson(self, shares: np.ndarray, widening: float = 1.0) -> Interval:
        """For a share of the rows. Weights and groups count as the rows that they are worth."""
        n_units, p = len(self.influences), min(max(self.score, 0.0), 1.0)
        worth = 1 / float(np.square(shares).sum())
        if 0 < p < 1 and self.error > 0:
            worth = p * (1 - p) / self.error**2 * n_units / (n_units - 1)
        slack = (widening * float(stdtrit(n_units - 1, 0.975))) ** 2 / worth
        half = math.sqrt(slack * (p * (1 - p) + slack / 4))
        return min((p + slack / 2 - half) / (1 + slack), p), max(
            (p + slack / 2 + half) / (1 + slack), p
        )


def dependence_factor(n_units: int) -> float:
    """Rows that help to predict one another err together, which resampling them cannot see.

    This scales the uncertainty of out-of-bag and cross-validated scores. It was set by simulation.
    """
    return 1.1 + 4 / max(n_units, 10)


def corrected_score(estimates: Estimates, are_dependent: bool) -> float:
    """What choosing the best is worth on other rows (Tsamardinos, Greasidou and Borboudakis, 2018).

    Units are resampled, and the winner on those drawn is scored on the rest. Where they
    helped to predict one another, some of its luck follows it there.
    """
    is_scored, is_present = np.isfinite(estimates.scores), estimates.shares > 0
    scores, shares = estimates.scores[is_scored], estimates.shares[is_present]
    influences = estimates.influences[is_present][:, is_scored]
    # Only differences matter, and taking them from the best removes most of the resampling's noise.
    influences = influences - influences[:, [scores.argmax()]]
    evenly = np.full(len(shares), 1 / len(shares))
    counts = np.random.default_rng(0).multinomial(len(shares), evenly, _RESAMPLES)
    counts = counts[(counts == 0).any(axis=1)].astype(float)
    if not len(counts):
        return math.nan
    with matrix_products_alone():
        chosen = (scores + counts @ influences / (counts @ shares)[:, None]).argmax(axis=1)
        on_the_rest = ((counts == 0) * influences.T[chosen]).sum(axis=1) / ((counts == 0) @ shares)
    optimism = max(scores.max() - (scores[chosen] + on_the_rest).mean(), 0)
    return float(scores.max() - optimism * (dependence_factor(len(shares)) if are_dependent else 1))
