"""How sure a forest or bagging is of each row: quantiles, intervals and sets of classes."""

from typing import Any

import numpy as np

from weald.estimators.base import TrainingSet
from weald.estimators.parameters import between
from weald.training import calibration
from weald.training.averaging import flags_at
from weald.trees.quantiles import Samples, leaf_quantiles

_MOST_TARGETS = 2**21  # that a calibration sorts


def checked_coverage(coverage: float) -> float:
    if not between(0, 1).accepts(coverage):
        raise ValueError(
            f"coverage must be a share between 0 and 1, such as 0.9, not {coverage!r}."
        )
    return coverage


def _calibration_of(model: Any, coverage: float) -> Any:
    model._fitted_draws()  # which follows edits to the members
    checked_coverage(coverage)
    if model.n_outputs_ > 1:
        raise ValueError(f"This needs a model of one target, and y had {model.n_outputs_}.")
    if "oob_score_" not in vars(model):
        raise ValueError(
            "Coverage is calibrated out of bag: fit with bootstrap=True, oob_score=True."
        )
    if "_calibration" not in vars(model):
        raise ValueError(
            "Nothing is calibrated: oob_score_ is NaN, or estimators_ was edited since."
        )
    return model._calibration


class PredictsSets:
    def _calibrate(self: Any, data: TrainingSet, rows: np.ndarray, _: np.ndarray) -> Any:
        y = data.target.values[rows].astype(np.intp)
        return calibration.own_shares(self.oob_decision_function_[rows], y)

    def predict_set(self: Any, X: Any, coverage: float = 0.9) -> np.ndarray:
        """`[row, class]`: whether the class is in the row's set. It needs `oob_score=True`.

        Of each class's rows, the share `coverage` have it in their set. A set may be empty.
        """
        least = calibration.least_shares(_calibration_of(self, coverage), coverage)
        return self.predict_proba(X) >= least


class PredictsQuantiles:
    def _quantiles(self: Any, X: Any, levels: np.ndarray, left_out: Any = None) -> np.ndarray:
        trees = self._fitted_trees()
        if "_samples" not in self.__dict__:
            self._samples = Samples.of(trees)
        return leaf_quantiles(self._samples, X, levels, self._crew(), left_out)

    def _calibrate(self: Any, data: TrainingSet, rows: np.ndarray, in_bag: np.ndarray) -> Any:
        if not self._has_trees:
            return None
        trees = self._fitted_trees()
        n_targets = len(trees) * max(len(trees.leaf_samples) // len(trees.leaf_counts), 1)  # a row
        most = np.clip(
            _MOST_TARGETS // n_targets, calibration.MOST_ROWS // 4, calibration.MOST_ROWS
        )
        if len(rows) > most:
            rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
        left_out = 1 - flags_at(in_bag, rows).T
        levels = calibration.band_levels(calibration.COVERAGES)
        return calibration.Margins.of(
            self._quantiles(data.X[rows], levels, left_out), data.target.values[rows]
        )

    def predict_quantiles(self: Any, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """`[row, quantile]`, of the training targets in the row's leaves; for a number, `[row]`."""
        levels = np.asarray(quantiles, float)
        if levels.ndim > 1 or not levels.size or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be shares from 0 to 1, not {quantiles!r}.")
        if self._fitted_trees().n_outputs > 1:
            raise ValueError(f"This needs a model of one target, and y had {self.n_outputs_}.")
        found = self._quantiles(self._read(X), levels.ravel())
        return found if levels.ndim else found[:, 0]

    def predict_interval(self: Any, X: Any, coverage: float = 0.9) -> np.ndarray:
        """The low and high ends between which that share of the targets fall.

        It needs `oob_score=True`.
        """
        margins = _calibration_of(self, coverage)
        band = self.predict_quantiles(X, calibration.band_levels(coverage))
        return margins.widen(band, coverage)
