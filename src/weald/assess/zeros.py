"""The log loss of an average, which jumps by about 30 when a row's class loses its last vote.

Halves of the members meet such zeros far more often than the whole does. So halves measure only
the smooth part of the loss, and the jumps are reckoned here.
"""

import math

import numpy as np

from weald.training.losses import EPSILON

LEAST_TERM = math.log(EPSILON)
FARTHEST_FALL = math.log(2)  # of a half's term below the whole's
# By the number of turns that give a row's class any share: its part in the variance of the count of
# zeros. This is Good and Toulmin's alternating series, smoothed to three terms.
_VARIANCES = np.array([0, 7 / 8, -1 / 2, 1 / 8, 0])
_LASTING = 0.3  # the share of out-of-bag zeros that outlast all members; set by simulation


def spread_from_zeros(terms: np.ndarray, n_backers: np.ndarray, weights: np.ndarray) -> float:
    jumps = weights * (terms - LEAST_TERM) / weights.sum()
    return math.sqrt(max((jumps**2 * _VARIANCES.take(n_backers, mode="clip")).sum(), 0))


def with_fewer_zeros(terms: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """What out-of-bag terms should come to once all members vote."""
    eased = _LASTING * LEAST_TERM - (1 - _LASTING) * np.log(2 * votes)
    return np.where(terms <= LEAST_TERM, eased, terms)


def allowing_for_a_zero(score: float, low: float, answers: np.ndarray) -> float:
    """An interval's low end, where the next row could be the first whose class gets nothing."""
    if answers.all() and (answers.shape[2] > 1 or answers.max() < 1):
        return low
    return score - math.hypot(score - low, LEAST_TERM / len(answers))
