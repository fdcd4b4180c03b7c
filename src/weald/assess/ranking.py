"""Scores of how well probabilities put the rows of one class first."""

import math

import numpy as np


class Ranking:
    """Rows of equal probability count as one step, in which they come in no order."""

    def __init__(self, shares: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> None:
        # Forests give most rows no share of most classes, and those rows need no sorting.
        above = np.flatnonzero(shares > shares.min())
        order, cases = above[np.argsort(-shares[above])], weights * is_case
        ends = np.flatnonzero(np.diff(shares[order], append=-1.0))
        # The weight of all rows, and of the cases, up to the end of each step.
        self.rows, self.cases = (
            np.concatenate([[0.0], np.cumsum(w[order])[ends], [w.sum()]]) for w in (weights, cases)
        )
        self._is_defined = bool(cases.any() and weights[~is_case].any())

    def auc(self) -> float:
        if not self._is_defined:
            return math.nan
        others = self.rows - self.cases
        return float(np.trapezoid(self.cases, others) / (self.cases[-1] * others[-1]))

    def average_precision(self) -> float:
        if not self._is_defined:
            return math.nan
        precisions = self.cases[1:] / np.where(self.rows[1:] > 0, self.rows[1:], 1)
        return float((np.diff(self.cases) * precisions).sum() / self.cases[-1])

    def top(self, share: float) -> tuple[float, float]:
        """The precision and recall of this share of the rows."""
        found = float(np.interp(share * self.rows[-1], self.rows, self.cases))
        return found / (share * self.rows[-1]), found / (self.cases[-1] or math.nan)
