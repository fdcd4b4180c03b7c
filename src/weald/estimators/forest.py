"""Random forests and extra-trees."""

import dataclasses
import functools
import warnings
from typing import Any, ClassVar, Self

import numpy as np

from weald.estimators.answers import Classifier, Regressor
from weald.estimators.averaging import Averaging
from weald.estimators.base import Given
from weald.estimators.growth import TreeShape, shape_of
from weald.estimators.parameters import NONE, estimator, instance, with_options, words
from weald.estimators.targets import class_factors
from weald.estimators.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    SingleTree,
)
from weald.estimators.uncertainty import PredictsQuantiles, PredictsSets
from weald.training.problem import Target
from weald.training.sampling import balancing_factors
from weald.trees.predict import decision_paths, leaf_indices


@estimator
class Forest(Averaging, TreeShape):
    """The base of forests."""

    _tree_type: ClassVar[type[SingleTree]]

    n_estimators: Any = dataclasses.field(default=100, kw_only=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the trees. A row of weight zero is left out. Bags draw whole `groups`, if given."""
        self._fit_atomically(Given(X, y, sample_weight, groups))
        return self

    def _engine_tree(self) -> SingleTree:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        return self.estimator

    def _fit(self, given: Given) -> None:
        tree, goes_on = self._engine_tree(), self._goes_on()
        class_weight = self.__dict__.get("class_weight")
        if self.warm_start and isinstance(class_weight, str):
            message = "With warm_start, balanced class weights follow each fit's own rows."
            warnings.warn(message, UserWarning, stacklevel=4)
        if goes_on and self.n_estimators == len(self) and not self.oob_score:
            return
        balances_bags = class_weight == "balanced_subsample" and self.bootstrap
        reading = self.estimator
        reading.class_weight = None if balances_bags else class_weight
        data = self._read_training_set(given, reading, goes_on)

        weights, reweigh = data.weights, None
        if balances_bags:
            reweigh = functools.partial(balancing_factors, data.kept(data.target.values))
        bags = self._bags(data, weights if self.bootstrap else None)
        grow = self._tree_grower(tree, data, None if self.bootstrap else weights, reweigh)
        self._add_members(data, bags, grow)
        self.estimator_ = tree
        self._score_out_of_bag(data)

    def _class_factors(
        self, class_weight: Any, target: Target, sample_weight: np.ndarray | None
    ) -> np.ndarray:
        return class_factors(class_weight, target, sample_weight)

    @property
    def estimator(self) -> SingleTree:
        """An unfitted tree with the forest's parameters."""
        return self._tree_type(criterion=self.criterion, **shape_of(self))

    def apply(self, X: Any) -> np.ndarray:
        """The node number of the leaf that each row reaches in each tree."""
        return leaf_indices(self._fitted_trees(), self._read(X), self._crew())

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse matrix of rows by the nodes that they visit, and where each tree starts."""
        trees = self._fitted_trees()
        return decision_paths(trees, self._read(X), self._crew()), trees.starts["node"].copy()


@estimator
class ForestClassifier(PredictsSets, Classifier, Forest):
    """The base of classification forests."""

    _parameters: ClassVar = with_options(
        "class_weight",
        instance("dict or list of dicts", dict, list),
        words("balanced", "balanced_subsample"),
        NONE,
    )

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"


@estimator
class ForestRegressor(PredictsQuantiles, Regressor, Forest):
    """The base of regression forests."""

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0


@estimator
class RandomForestClassifier(ForestClassifier):
    """The mean of classification trees, each grown on a bootstrap sample with exact splits."""

    _tree_type = DecisionTreeClassifier


@estimator
class RandomForestRegressor(ForestRegressor):
    """The mean of regression trees, each grown on a bootstrap sample with exact splits."""

    _tree_type = DecisionTreeRegressor


@estimator
class ExtraTreesClassifier(ForestClassifier):
    """The mean of classification trees whose cuts are drawn at random."""

    _tree_type = ExtraTreeClassifier

    bootstrap: bool = False


@estimator
class ExtraTreesRegressor(ForestRegressor):
    """The mean of regression trees whose cuts are drawn at random."""

    _tree_type = ExtraTreeRegressor

    bootstrap: bool = False
