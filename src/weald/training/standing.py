"""How a booster stands on some rows: their raw scores, losses and derivatives."""

from typing import NamedTuple

import numpy as np

from weald.kernels.boosting import losses
from weald.kernels.boosting.losses import MULTINOMIAL
from weald.kernels.native.memory import aligned
from weald.kernels.state import Table
from weald.kernels.team import Team
from weald.training.losses import Loss, weighted_mean


class Sample(NamedTuple):
    """Rows to fit, or to watch."""

    table: Table
    y: np.ndarray
    weights: np.ndarray  # empty for ones
    raw: np.ndarray  # [row, output], before the first new round
    blocks: np.ndarray | None = None  # where they start, if not evenly


class Standing:
    """The model so far, on one sample."""

    def __init__(
        self, sample: Sample, loss: Loss, formula: losses.Formula, team: Team, keeps_losses: bool
    ) -> None:
        self._n_rows = n_rows = len(sample.y)
        stride = ((n_rows + 7) // 8 | 1) * 8  # an odd number of cache lines
        self._loss = loss
        self._last: np.ndarray | None = None
        evaluate = (
            losses.evaluate_classes if loss.kind == MULTINOMIAL else losses.evaluate_one_output
        )
        self.scores = losses.Scores(
            formula=formula, team=team, evaluate_rows=evaluate.address, stride=stride
        )
        for name, count in {"y": 1, "weights": 1, "losses": int(keeps_losses)}.items():
            setattr(self.scores, name, aligned(count * stride, zeroed=True))
        for name in "raw", "residuals", "curvatures":
            setattr(
                self.scores, name, aligned(loss.n_outputs * stride, zeroed=True).reshape(-1, stride)
            )
        self.scores.y[:n_rows], self.raw[:] = sample.y, sample.raw
        self.scores.weights[:n_rows] = sample.weights if len(sample.weights) else 1.0

    @property
    def raw(self) -> np.ndarray:
        return self.scores.raw[:, : self._n_rows].T

    def evaluate(self) -> None:
        if self._loss.function is None:
            losses.evaluate(self.scores)
            return
        scores, n_rows = self.scores, self._n_rows
        gradients, hessians = self._loss.derivatives(scores.y[:n_rows], self.raw)
        if self._last is None and gradients.any() and not hessians.any():
            raise ValueError("loss returned a hessian of all zeros; return ones if it has none.")
        if len(scores.losses) and self._last is not None:
            # A user's loss is known by its gradient, whose integral is how much it has changed.
            slopes = (gradients - scores.residuals[:, :n_rows].T) / 2
            scores.losses[:n_rows] += (slopes * (self.raw - self._last)).sum(axis=1)
        scores.residuals[:, :n_rows], scores.curvatures[:, :n_rows] = -gradients.T, hessians.T
        self._last = self.raw.copy()

    def mean_loss(self, weights: np.ndarray | None = None) -> float:
        """NaN over no rows."""
        weights = self.scores.weights if weights is None else weights
        return weighted_mean(self.scores.losses, weights)
