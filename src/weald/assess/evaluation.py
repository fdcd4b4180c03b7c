"""`evaluate`: one model's score, with its baseline and its spread."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.assess import metrics
from weald.assess.committees import Halved, halve
from weald.assess.estimates import (
    NO_INTERVAL,
    Estimates,
    Interval,
    constant_answers,
    dependence_factor,
    estimate,
    estimate_from_sums,
    pooled_for,
    scores_of,
)
from weald.assess.metrics import Metric, find_metric
from weald.assess.printing import Result, Section, cell
from weald.assess.trial import HELD_OUT, MIXED, OUT_OF_BAG, TRAINING, Trial, voted
from weald.assess.truth import Truth
from weald.assess.zeros import allowing_for_a_zero, with_fewer_zeros
from weald.estimators.averaging import Averaging
from weald.estimators.parameters import BOOL, whole

_MOST_UNITS = 2**14
FEWEST_UNITS = 10  # for a verdict


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """Scores follow scikit-learn's signs: higher is better. Intervals are at 95%."""

    metric: str
    score: float
    interval: Interval  # for the score on endlessly many such rows
    baseline: float  # the score of always answering the training rows' class shares, or their mean
    lift: float
    lift_interval: Interval
    seed_spread: float | None  # the standard deviation between seeds; only for forests and bagging
    metrics: dict[str, float]  # the task's other usual ones
    k: int | None  # the rows behind `precision_at_k` and `recall_at_k`
    positive: Any  # of two classes, the one that they look for
    beats_baseline: bool | None  # None where these rows cannot be a test
    verdict: str
    rows: str  # 'held-out', 'out-of-bag', 'training' or 'partly training'
    n_rows: int
    n_groups: int | None
    n_candidates: int

    def _sections(self) -> list[Section]:
        groups = "" if self.n_groups is None else f" in {self.n_groups:,} groups"
        tried = "" if self.n_candidates == 1 else f", the best of {self.n_candidates:,} candidates"
        top = f" in the top {self.k}"
        sought = "" if self.positive is None else f"; the positive class is {self.positive!r}"
        return [
            f"{self.n_rows:,} {self.rows} rows{groups}{tried}{sought}",
            [
                ["", "score", "95% interval"],
                [self.metric, self.score, self.interval],
                ["baseline", self.baseline, ""],
                ["lift", self.lift, self.lift_interval],
                ["seed spread", self.seed_spread, ""],
                *([name.replace("_at_k", top), score, ""] for name, score in self.metrics.items()),
            ],
            self.verdict,
        ]


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    oob: bool = False,
    metric: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    k: int | None = None,
    positive: Any = None,
) -> Evaluation:
    """Score a fitted model beside the baseline, and say whether it beats that.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor, pipeline or search.
    X, y : table and targets
        Rows that the model has not seen or, with `oob`, its training rows.
    oob : bool
        Answer each training row by the members that left it out.
    metric : str or scorer
        By default the score is accuracy or R², and a classifier's verdict rests on log loss.
    sample_weight, groups : array-like
        The rows' weights; and labels that tie together rows which are not independent.
    k : int
        How many of the likeliest rows to look at; by default a tenth.
    positive : label
        Which of two classes rankings, recall and the like look for;
        by default 1, or else the second.
    """
    if not BOOL.accepts(oob):
        raise TypeError(f"oob must be True or False, not {oob!r}. Did you mean metric={oob!r}?")
    trial = Trial(model, X, y, sample_weight, groups)
    trial.truth = trial.truth.seeking(positive)
    if k is not None and not (whole(1).accepts(k) and k <= len(trial.truth)):
        raise ValueError(f"k must be a whole number from 1 to {len(trial.truth)}, not {k!r}.")
    if oob:
        trial.go_out_of_bag()
    return evaluate_trial(trial, metric, k)


def evaluate_trial(trial: Trial, metric: Any, k: int | None = None) -> Evaluation:
    oob = trial.rows == OUT_OF_BAG
    chosen = find_metric(metric, trial.truth, trial.model)
    halved = None
    if isinstance(trial.model, Averaging) and len(trial.model) > 1:
        halved = halve(trial, chosen)
        answers, truth = voted(halved.sums, trial.votes, trial.truth)
        answers = truth.widened(answers, trial.known)
    else:
        answers, truth = trial.answers()
    baseline = constant_answers(chosen, trial.baseline, truth)[:, :, -answers.shape[2] :]
    both, pooled = (
        np.concatenate([answers, baseline], axis=1),
        pooled_for(chosen, truth, _MOST_UNITS),
    )
    estimates = expected = estimate(chosen, both, pooled)
    if oob and halved is not None:
        expected = _with_all_members(trial, chosen, both, pooled, estimates, halved)
    score, lift = estimates.one(0).score, estimates.one(0, less=1).score

    interval = lift_interval = NO_INTERVAL
    if trial.rows in (HELD_OUT, OUT_OF_BAG):
        own, n_units = expected.one(0), int(np.count_nonzero(expected.shares))
        widening = dependence_factor(n_units) if oob else 1.0
        is_share = chosen is metrics.ACCURACY
        low, high = own.wilson(expected.shares, widening) if is_share else own.interval(widening)
        if chosen is metrics.LOG_LOSS:
            low = allowing_for_a_zero(own.score, low, answers)
        interval = _around(score, (low, high), chosen.best)
        low, high = expected.one(0, less=1).interval(widening)
        lift_interval = _around(
            lift, (max(low, -1.0), min(high, 1.0)) if is_share else (low, high), math.inf
        )
        judged = {chosen.name: lift_interval}
        if metric is None and truth.classes is not None and hasattr(trial.model, "predict_proba"):
            by_loss = estimate(metrics.guarded_log_loss(trial.baseline), both, pooled)
            judged = {"log loss": by_loss.one(0, less=1).interval(widening)} | judged
        beats, verdict = _verdict(judged, n_units)
        if trial.n_candidates > 1 and (oob or _was_chosen_on(trial.given, truth)):
            verdict += " It was chosen on these rows, which flatters it: see corrected_score_."
    else:
        beats, verdict = None, _refusal(trial)
        warnings.warn(verdict, UserWarning, stacklevel=3)

    k = min(k or math.ceil(len(truth) / 10), len(truth)) if truth.is_binary else None
    return Evaluation(
        metric=chosen.name,
        score=score,
        interval=interval,
        baseline=float(estimates.scores[1]),
        lift=lift,
        lift_interval=lift_interval,
        seed_spread=None if halved is None else halved.seed_spread,
        metrics=_other_metrics(chosen, trial.model, answers, truth, k),
        k=k,
        positive=np.asarray(truth.classes).tolist()[truth.positive] if truth.is_binary else None,
        beats_baseline=beats,
        verdict=verdict,
        rows=trial.rows,
        n_rows=len(truth),
        n_groups=len(np.unique(truth.units)) if trial.has_groups else None,
        n_candidates=trial.n_candidates,
    )


def spread_between(first: Trial, second: Trial, metric: Any) -> float:
    """The seed spread of a score, from two seeds' answers to the same held-out rows.

    Their difference is one draw, but its variance is a sum over the rows, which is well measured.
    """
    chosen = find_metric(metric, first.truth, first.model)
    both = np.concatenate([first.full_answers, second.full_answers], axis=1)
    estimates = estimate(chosen, both, pooled_for(chosen, first.truth, _MOST_UNITS))
    return estimates.one(0, less=1).error / math.sqrt(2)


def _with_all_members(
    trial: Trial, metric: Metric, both: np.ndarray, truth: Truth, own: Estimates, halved: Halved
) -> Estimates:
    """What the model should score, although only some of its members answer a row out of bag.

    Part of the loss is in proportion to 1 / members, and halving the members shows how much.
    """
    share = 1 - trial.votes.mean() / len(trial.model)
    if metric.terms is None:
        gain = max(own.scores[0] - np.nanmean(halved.scores), 0)
        return own._replace(scores=own.scores + np.array([share * gain, 0]))
    terms = metric.terms(both, truth.y)
    gains = share * (terms[:, 0] - halved.row_terms[trial.votes > 0])
    if metric is metrics.LOG_LOSS:
        terms[:, 0] = with_fewer_zeros(terms[:, 0], trial.votes[trial.votes > 0])
    terms[:, 0] += gains
    return estimate_from_sums(metric, truth.membership @ terms, truth)


def _around(score: float, interval: Interval, best: float) -> Interval:
    return min(interval[0], score), min(max(interval[1], score), best)


def _was_chosen_on(search: Any, truth: Truth) -> bool:
    return np.array_equal(getattr(search, "_validation_y", None), truth.y)  # type: ignore[arg-type]


def _refusal(trial: Trial) -> str:
    which = {TRAINING: "these rows", MIXED: "some of these rows, or on copies of them"}[trial.rows]
    remedy = ", or pass the training table with oob=True" if trial.has_bags else ""
    return (
        f"The model was fitted on {which}, so this training score says nothing about new ones. "
        f"Use held-out rows{remedy}."
    )


def _verdict(lifts: dict[str, Interval], n_units: int) -> tuple[bool | None, str]:
    """The first of the lifts decides."""
    (name, (low, high)), *others = lifts.items()
    if n_units < FEWEST_UNITS or math.isnan(low):
        return None, "There are too few independent rows to tell whether it beats the baseline."
    sentence = f"By {name}, these rows do not show that the model beats the baseline"
    if low > 0 or high < 0:
        sentence = f"By {name}, the model {'beats' if low > 0 else 'is worse than'} the baseline"
    sentence += f" (lift {cell((low, high))})."
    for other, (other_low, _) in others:
        if (other_low > 0) != (low > 0):
            sentence += (
                f" Its lift in {other} is {'real' if other_low > 0 else 'not clear of noise'}."
            )
    return low > 0, sentence


def _other_metrics(
    chosen: Metric, model: Any, answers: np.ndarray, truth: Truth, k: int | None
) -> dict[str, float]:
    usual, has_shares = [metrics.R2, metrics.RMSE, metrics.MAE], hasattr(model, "predict_proba")
    if truth.classes is not None:
        usual = [metrics.ACCURACY, *[metrics.LOG_LOSS, metrics.BRIER] * has_shares]
    found = {m.name: scores_of(find_metric(m.name, truth), answers, truth)[0] for m in usual}
    if has_shares or (k is not None and hasattr(model, "decision_function")):
        rankings = metrics.rankings(answers[:, 0], truth)
        found["roc_auc"] = np.mean([ranking.auc() for ranking in rankings])
        found["average_precision"] = np.mean([ranking.average_precision() for ranking in rankings])
        if k is not None:
            found["precision_at_k"], found["recall_at_k"] = rankings[0].top(k / len(truth))
    return {name: float(score) for name, score in found.items() if name != chosen.name}
