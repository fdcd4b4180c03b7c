"""AdaBoost: members fitted in turn, each weighing most the rows that those before got wrong."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from weald.kernels.grow import grow_trees
from weald.kernels.routing import route
from weald.kernels.state import Sampling
from weald.threads import Crew
from weald.training.losses import EPSILON, weighted_mean
from weald.training.problem import Problem
from weald.training.succession import Pace, at_work, exact_nursery, new_rows
from weald.trees.ensemble import Ensemble


class Answers(NamedTuple):
    """A member's `[leaf, class]` probabilities or `[leaf]` numbers, and each row's leaf."""

    of_leaves: np.ndarray
    leaves: np.ndarray | slice


class Verdict(NamedTuple):
    error: float
    say: float | None  # the member's weight; None if it is no better than chance
    log_factors: np.ndarray | None = None  # for the rows' weights; None ends the fit


Judge = Callable[[Answers, np.ndarray, np.ndarray, float], Verdict]


def _misses(answers: Answers, y: np.ndarray) -> np.ndarray:
    return (answers.of_leaves.argmax(axis=1)[answers.leaves] != y).astype(float)


def samme(answers: Answers, y: np.ndarray, weights: np.ndarray, rate: float) -> Verdict:
    misses, n_classes = _misses(answers, y), answers.of_leaves.shape[1]
    error = weighted_mean(misses, weights)
    if error <= 0:
        return Verdict(0.0, 1.0)
    if error >= 1 - 1 / n_classes:
        return Verdict(error, None)
    say = rate * (np.log((1 - error) / error) + np.log(n_classes - 1))
    return Verdict(error, say, say * misses)


def samme_votes(shares: np.ndarray) -> np.ndarray:
    """What a member adds to each class's score. They sum to zero."""
    n_classes = shares.shape[1]
    return np.where(
        shares.argmax(axis=1)[:, None] == np.arange(n_classes), 1.0, -1 / max(n_classes - 1, 1)
    )


def samme_r(answers: Answers, y: np.ndarray, weights: np.ndarray, rate: float) -> Verdict:
    error, n_classes = weighted_mean(_misses(answers, y), weights), answers.of_leaves.shape[1]
    if error <= 0:
        return Verdict(0.0, 1.0)
    leaves = np.arange(len(answers.of_leaves))[answers.leaves]
    return Verdict(
        error, 1.0, -rate / (n_classes - 1) * samme_r_votes(answers.of_leaves)[leaves, y]
    )


def samme_r_votes(shares: np.ndarray) -> np.ndarray:
    logarithms = np.log(np.maximum(shares, EPSILON))
    return (shares.shape[1] - 1) * (logarithms - logarithms.mean(axis=1, keepdims=True))


def r2(shape: str, answers: Answers, y: np.ndarray, weights: np.ndarray, rate: float) -> Verdict:
    """Drucker's rule for regression."""
    losses = abs(answers.of_leaves[answers.leaves] - y)
    losses /= losses.max() or 1.0
    if shape != "linear":
        losses = losses**2 if shape == "square" else -np.expm1(-losses)
    error = weighted_mean(losses, weights)
    if error <= 0:
        return Verdict(0.0, 1.0)
    if error >= 0.5:
        return Verdict(error, None)
    say = rate * np.log((1 - error) / error)
    return Verdict(error, say, say * losses)


def boost(
    learn: Callable[[np.ndarray, int], Answers],
    judge: Judge,
    y: np.ndarray,
    weights: np.ndarray,
    seeds: np.ndarray,
    rate: float,
) -> Iterator[Verdict]:
    """`learn(weights, seed)` fits the next member."""
    weights = weights / weights.max()
    for seed in seeds.tolist():
        weights = np.maximum(weights / weights.sum(), EPSILON)
        verdict = judge(learn(weights, seed), y, weights, rate)
        yield verdict
        if verdict.log_factors is None:
            return
        weights *= np.exp(verdict.log_factors - verdict.log_factors.max())  # so none overflows


class TreeLearner:
    """Grows a tree at a time on one encoded table, under weights that change."""

    def __init__(self, problem: Problem, n_trees: int, crew: Crew) -> None:
        n_rows, self._pace = problem.table.n_rows, Pace(problem, 1, n_trees, crew)
        self._team = self._pace.team
        self.nursery = exact_nursery(problem, n_trees, self._team)
        self._rows, self._weights = (
            new_rows(problem.table, self._team, self.nursery),
            np.empty(n_rows),
        )
        self.nursery.grower.sampling = Sampling(n_rows=n_rows, weights=self._weights)
        _ = grow_trees.address  # compile here, where Ctrl-C is heard

    def working(self) -> contextlib.AbstractContextManager[None]:
        return at_work(self._team)

    def grow(self, weights: np.ndarray, seed: int) -> tuple[Ensemble, np.ndarray]:
        """The tree, and each row's leaf."""
        self._weights[:] = weights
        self._pace.run(self.nursery.grow, np.array([seed]))
        route(self._rows, self.nursery.grower)
        return self.nursery.latest(), self._rows.leaves
