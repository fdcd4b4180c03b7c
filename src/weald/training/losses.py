"""The losses of gradient boosting. `weald.kernels.boosting.losses` has the formulas."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy.special import softmax

from weald.kernels.boosting.losses import (
    BINOMIAL,
    CUSTOM,
    EXPONENTIAL,
    HUBER,
    MULTINOMIAL,
    QUANTILE,
    SQUARED,
    TWEEDIE,
    Formula,
)

EPSILON = float(np.finfo(float).eps)  # no weight or probability falls below it
_FARTHEST_START = 2.0**200


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """NaN without any weight. `np.dot` would go through BLAS, whose sums depend on its threads."""
    total = float(weights.sum())
    return float(np.einsum("i,i", values, weights)) / total if total else math.nan


def _two_shares(log_odds: np.ndarray) -> np.ndarray:
    """Neither is one less the other, which would lose the digits of a small one."""
    shares = np.empty((len(log_odds), 2))
    with np.errstate(over="ignore", divide="ignore"):
        odds = np.exp(log_odds)
        shares[:, 0], shares[:, 1] = 1 / (1 + odds), 1 / (1 + 1 / odds)
    return shares


@dataclass(frozen=True)
class Loss:
    """Raw scores are `[row, output]`. Two classes have one output, which favours the second."""

    kind: int
    n_outputs: int = 1
    quantile: float = 0.5
    slope: float = 1.0
    power: float = 1.0
    function: Callable[..., Any] | None = None  # a user's own, in place of the kind's formula

    @classmethod
    def named(cls, loss: Any, n_classes: int, quantile: float = 0.5, power: float = 1.0) -> "Loss":
        if callable(loss) or loss == "log_loss":
            function = loss if callable(loss) else None
            if n_classes > 2:
                return cls(MULTINOMIAL, n_classes, function=function)
            return cls(BINOMIAL if n_classes else CUSTOM, function=function)
        return {
            "exponential": cls(EXPONENTIAL),
            "squared_error": cls(SQUARED),
            "absolute_error": cls(QUANTILE, slope=2.0),
            "quantile": cls(QUANTILE, quantile=quantile),
            "huber": cls(HUBER, quantile=quantile),
            "poisson": cls(TWEEDIE, power=1.0),
            "gamma": cls(TWEEDIE, power=2.0),
            "tweedie": cls(TWEEDIE, power=power),
        }[loss]

    @property
    def is_of_classes(self) -> bool:
        return self.kind in (BINOMIAL, EXPONENTIAL, MULTINOMIAL)

    @property
    def is_logarithmic(self) -> bool:
        """Whether raw scores are logarithms, so that a step of 1 is a long one."""
        return self.is_of_classes or self.kind == TWEEDIE

    @property
    def scale(self) -> str:
        """What the raw scores are."""
        if self.is_of_classes:
            return "half the log odds" if self.kind == EXPONENTIAL else "the log odds"
        return "the logarithm of y" if self.kind == TWEEDIE else "y itself"

    @property
    def has_quantile_leaves(self) -> bool:
        return self.kind in (QUANTILE, HUBER)

    def formula(self, unit: float) -> Formula:
        return Formula(
            kind=self.kind,
            n_outputs=self.n_outputs,
            quantile=self.quantile,
            slope=self.slope,
            delta=math.inf,
            power=self.power,
            unit=unit if self.kind in (SQUARED, HUBER) else 1.0,
        )

    def link(self, answers: np.ndarray) -> np.ndarray:
        """The raw scores of `[row, class]` probabilities, or of predictions."""
        if not self.is_of_classes:
            return (np.log(answers) if self.kind == TWEEDIE else answers).reshape(-1, 1)
        shares = answers.clip(EPSILON, 1 - EPSILON)
        if self.kind == MULTINOMIAL:
            return np.log(shares) - np.log(shares).mean(axis=1, keepdims=True)
        log_odds = np.log(shares[:, 1:] / (1 - shares[:, 1:]))
        return log_odds / 2 if self.kind == EXPONENTIAL else log_odds

    def answers(self, raw: np.ndarray) -> np.ndarray:
        """The reverse of `link`."""
        if self.kind == MULTINOMIAL:
            return softmax(raw, axis=1)
        if self.is_of_classes:
            return _two_shares(raw[:, 0] * (2.0 if self.kind == EXPONENTIAL else 1.0))
        return np.exp(raw[:, 0]) if self.kind == TWEEDIE else raw[:, 0]

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The answer for one row of a model without trees."""
        if self.is_of_classes:
            totals = np.bincount(y.astype(np.intp), weights, max(self.n_outputs, 2))
            return totals[None] / totals.sum()
        if self.kind == CUSTOM:
            return np.array([self._flat_point(y, weights)])
        if not self.has_quantile_leaves:
            return np.array([y[0] + np.average(y - y[0], weights=weights)])
        share = [0.5 if self.kind == HUBER else self.quantile]
        if weights is None:
            return np.quantile(y, share)
        return np.quantile(y, share, weights=weights, method="inverted_cdf")

    def _flat_point(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        """Where the mean gradient of a user's loss is zero; 0 if it is nowhere."""

        def slope(raw: float) -> float:
            return float(
                np.average(self.derivatives(y, np.full((len(y), 1), raw))[0][:, 0], weights=weights)
            )

        near, at_zero = 0.0, np.sign(slope(0.0))
        far = -at_zero
        while far and abs(far) < _FARTHEST_START:
            if np.sign(slope(far)) != at_zero:
                return scipy.optimize.brentq(slope, near, far, disp=False)
            near, far = far, 2 * far
        return 0.0

    def derivatives(self, y: np.ndarray, raw: np.ndarray) -> list[np.ndarray]:
        """The `[row, output]` gradients and hessians of a user's loss."""
        assert self.function is not None
        given = raw.copy() if self.n_outputs > 1 else raw[:, 0].copy()
        results = self.function(y.astype(np.intp if self.is_of_classes else float), given)
        arrays = (
            [np.asarray(a, float) for a in results] if isinstance(results, (tuple, list)) else []
        )
        if len(arrays) != 2 or any(array.shape not in (given.shape, ()) for array in arrays):
            raise ValueError(
                f"loss must return a gradient and a hessian, each of shape {given.shape}."
            )
        if not all(np.isfinite(array).all() for array in arrays) or arrays[1].min() < 0:
            raise ValueError("loss returned NaN, an infinity or a negative hessian.")
        return [np.broadcast_to(array, given.shape).reshape(raw.shape) for array in arrays]
