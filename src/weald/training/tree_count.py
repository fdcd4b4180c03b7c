"""How many members an average needs.

With B members the squared error, or Brier score, is that of endlessly many plus V / B, where V is
the mean variance between the members' answers for a row.
"""

import math

import numpy as np

from weald.training.problem import unit_of

FIRST_COUNT, MOST_MEMBERS = 32, 1000
TURNS = 8
_EXCESS = 0.01  # of the loss, that all further members together may still gain
_MOST_GROWTH = 4  # from one look to the next, since the first estimates are rough


def next_count(n_members: int, needed: float) -> int:
    if needed <= n_members:
        return n_members
    return math.ceil(min(max(needed, 1.1 * n_members), _MOST_GROWTH * n_members, MOST_MEMBERS))


def members_needed(
    sums: np.ndarray, votes: np.ndarray, outputs: np.ndarray, weights: np.ndarray
) -> float:
    """From `[row, turn, output]` sums over `votes[row, turn]` members that left the row out."""
    n_turns = np.count_nonzero(votes, axis=1)
    rows = (n_turns > 1) & (weights > 0)
    if not rows.any():
        return math.inf
    unit, weights = unit_of(outputs), weights[rows] / weights.max()
    sums, votes, outputs = sums[rows] / unit, votes[rows], outputs[rows] / unit
    n_votes = votes.sum(axis=1)
    means = sums.sum(axis=1) / n_votes[:, None]
    sums -= votes[:, :, None] * means[:, None]
    squares = np.einsum("rto,rto->rt", sums, sums) / np.maximum(votes, 1)
    variances = squares.sum(axis=1) / (n_turns[rows] - 1)
    variance = (weights * variances).sum()
    least_loss = (weights * (((outputs - means) ** 2).sum(axis=1) - variances / n_votes)).sum()
    if variance <= (weights * (means**2).sum(axis=1)).sum() * 1e-30:  # only rounding differs
        return 0.0
    return variance / (_EXCESS * least_loss) if least_loss > 0 else math.inf
