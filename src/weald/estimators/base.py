"""What every estimator made of our trees does: read the table, and turn leaves into answers."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from weald.encoding.codes import encode
from weald.encoding.schema import Schema, as_source
from weald.estimators.parameters import check_parameters, estimator, with_options, words
from weald.estimators.targets import (
    Target,
    as_count,
    class_factors,
    read_classes,
    read_numbers,
    read_weights,
)
from weald.kernels.state import Limits, Sampling
from weald.threads import Crew
from weald.training.problem import Problem
from weald.trees.ensemble import Ensemble
from weald.trees.predict import leaf_sums

_UNLIMITED = 2**30


class TrainingSet(NamedTuple):
    X: np.ndarray
    target: Target
    sample_weight: np.ndarray | None
    rows: np.ndarray | slice  # those with any weight; the others leave no trace in the model
    weights: np.ndarray | None  # of `rows`, class weights included

    @property
    def n_rows(self) -> int:
        return len(self.X if self.weights is None else self.weights)


@estimator
class TreeModel(BaseEstimator):
    """The base of single trees and forests."""

    _attributes_text = """
    n_features_in_, feature_names_in_ : int, ndarray
        The number of columns and, if they all had text names, those.
    is_categorical_ : ndarray of bool or None
        Which columns are categorical; None if none is.
    categories_ : dict
        The sorted levels of each categorical column, by its position.
    feature_importances_ : ndarray
        Each column's share of the decrease in impurity. It favours columns with many values.
    """
    _is_ensemble: ClassVar[bool] = False

    criterion: str
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    categorical_features: Any = "from_dtype"
    max_bins: int | None = None
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_ensemble" in vars(self)

    def _fit_atomically(self, X: Any, y: Any, sample_weight: Any) -> None:
        """A fit that fails or is interrupted leaves the model as it was."""
        check_parameters(self)
        before = dict(vars(self))
        try:
            self._fit(self._read_training_set(X, y, sample_weight))
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _fit(self, data: TrainingSet) -> None:
        raise NotImplementedError

    def _read_training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        source = as_source(X)
        target = self._read_target(y, len(source))
        weights = sample_weight = read_weights(sample_weight, len(source))
        if getattr(self, "class_weight", None) is not None:
            weights = self._weigh_classes(target, sample_weight)
        rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        self._schema, numbers = Schema.learn(source, self.categorical_features, rows, self._crew())
        validate_data(self, source if isinstance(source, np.ndarray) else X, skip_check_array=True)
        self.is_categorical_ = self._schema.is_categorical if self._schema.levels else None
        self.categories_, self.n_outputs_ = self._schema.levels, 1
        kept = slice(None) if rows is None else rows
        return TrainingSet(
            numbers, target, sample_weight, kept, None if weights is None else weights[kept]
        )

    def _weigh_classes(self, target: Target, sample_weight: np.ndarray | None) -> np.ndarray:
        shares = sample_weight
        if sample_weight is not None and not self._is_ensemble:
            shares = np.sign(sample_weight)  # scikit-learn's single trees balance row counts
        weights = class_factors(self.class_weight, target, shares)
        weights = weights if sample_weight is None else weights * sample_weight
        if not weights.any():
            raise ValueError("class_weight leaves no row with a non-zero weight.")
        return weights

    def _problem(
        self, data: TrainingSet, sampling: Sampling, random_cuts: bool, crew: Crew
    ) -> Problem:
        table = encode(data.X[data.rows], self._schema.is_categorical, self.max_bins, crew)
        n_classes = 0 if data.target.classes is None else len(data.target.classes)
        limits = self._limits(data.n_rows)
        limits.random_cuts = random_cuts
        return Problem.pose(table, data.target.values[data.rows], n_classes, sampling, limits)

    def _limits(self, n_rows: int) -> Limits:
        n_columns, wanted = self.n_features_in_, self.max_features
        if isinstance(wanted, str):
            wanted = int({"sqrt": math.sqrt, "log2": math.log2}[wanted](n_columns))
        self._max_features = n_columns if wanted is None else as_count(wanted, n_columns)
        leaf_rows = min(as_count(self.min_samples_leaf, n_rows, math.ceil), _UNLIMITED)
        split_rows = min(as_count(self.min_samples_split, n_rows, math.ceil), _UNLIMITED)
        return Limits(
            max_features=min(self._max_features, n_columns),
            max_depth=min(self.max_depth or _UNLIMITED, _UNLIMITED),
            max_leaves=min(self.max_leaf_nodes or 0, _UNLIMITED),
            min_split_rows=max(split_rows, 2 * leaf_rows),
            min_leaf_rows=leaf_rows,
            min_leaf_share=self.min_weight_fraction_leaf,
            min_decrease=self.min_impurity_decrease,
        )

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, (int, np.integer)):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _fitted_trees(self) -> Ensemble:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._ensemble

    def _read(self, X: Any) -> np.ndarray:
        """The numbers of a table to predict. Call `_fitted_trees` first."""
        schema = self._schema
        is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and len(X) > 0
        if is_plain and X.shape[1] == schema.n_columns and not (schema.levels or schema.names):
            return X
        source = as_source(X)
        schema.check_order(source)
        checked = source if isinstance(source, np.ndarray) else X
        validate_data(self, checked, skip_check_array=True, reset=False)
        return schema.read(source, self._crew())

    def _crew(self) -> Crew:
        return Crew(getattr(self, "n_jobs", None), bool(getattr(self, "verbose", False)))

    def _mean_leaf(self, X: Any) -> np.ndarray:
        trees = self._fitted_trees()
        sums = leaf_sums(trees, self._read(X), self._crew())
        sums /= len(trees)
        return sums


class Classifier(ClassifierMixin):
    """Classes and their probabilities, from the mean leaf."""

    _attributes_text = """
    classes_, n_classes_ : ndarray, int
        The sorted labels, and their number.
    """
    _parameters: ClassVar = with_options("criterion", words("gini"))

    def _read_target(self, y: Any, n_rows: int) -> Target:
        target = read_classes(y, n_rows, self._is_ensemble)
        assert target.classes is not None
        self.classes_, self.n_classes_ = target.classes, len(target.classes)
        return target

    def _answers(self, means: np.ndarray) -> np.ndarray:
        """Up to two classes have one output: the share of the second."""
        if self.n_classes_ > 2:
            return means
        return np.concatenate((1 - means, means)[: self.n_classes_], axis=1)

    def _decide(self, answers: np.ndarray) -> np.ndarray:
        return self.classes_.take(answers.argmax(axis=1))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return self._answers(self._mean_leaf(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self._decide(self.predict_proba(X))


class Regressor(RegressorMixin):
    """Numbers, from the mean leaf."""

    _parameters: ClassVar = with_options("criterion", words("squared_error"))

    def _read_target(self, y: Any, n_rows: int) -> Target:
        return read_numbers(y, n_rows, self._is_ensemble)

    def _answers(self, means: np.ndarray) -> np.ndarray:
        return means[:, 0]

    def _decide(self, answers: np.ndarray) -> np.ndarray:
        return answers

    def predict(self, X: Any) -> np.ndarray:
        """The predicted target of each row."""
        return self._answers(self._mean_leaf(X))
