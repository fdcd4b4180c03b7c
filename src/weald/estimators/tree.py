"""Single trees."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from weald.encoding.schema import Schema
from weald.estimators.answers import Classifier, Regressor
from weald.estimators.base import Given
from weald.estimators.growth import TreeShape, candidate_count, pose_problem
from weald.estimators.parameters import estimator
from weald.training.averaging import grow_independently
from weald.training.sampling import Bags
from weald.trees.edit import pruning_path
from weald.trees.ensemble import Ensemble
from weald.trees.predict import decision_paths, leaf_indices
from weald.trees.view import Tree


def new_view(model: Any, tree: Ensemble) -> Tree:
    n_classes = [len(labels) for labels in model._classes()]
    return Tree(tree, model.n_features_in_, model.n_outputs_, n_classes)


@estimator
class SingleTree(TreeShape):
    """The base of single trees.

    `check_input` is accepted wherever scikit-learn has it, but input is always checked.
    """

    _attributes_text = """
    tree_ : weald.trees.view.Tree
        The nodes, as read-only arrays under scikit-learn's names.
    max_features_ : int
        The number that `max_features` came to.
    """
    _caches = ("_view",)
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    criterion: str
    splitter: str = "best"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        groups: Any = None,
    ) -> Self:
        """Grow the tree. A row of weight zero is left out. `groups` have no effect."""
        self._fit_atomically(Given(X, y, sample_weight, groups))
        return self

    def _fit(self, given: Given) -> None:
        self._forget("_view", "_origin")
        data, crew = self._read_training_set(given, self), self._crew()
        n_columns = self.n_features_in_
        problem = pose_problem(self, data, data.weights, self._schema, n_columns, crew)
        bags, seeds = Bags(data.n_rows, data.n_rows, False), np.array([self._draw_seed()])
        self._ensemble = grow_independently(problem, bags, seeds, crew)
        self.max_features_ = candidate_count(self, n_columns)

    def _holding(
        self, tree: Ensemble, schema: Schema, classes: list[np.ndarray], seed: int
    ) -> Self:
        """A copy that has been fitted as an ensemble's member."""
        member = copy.copy(self)
        member.random_state, member._ensemble, member.n_outputs_ = seed, tree, 1
        member._set_schema(schema)
        member._set_classes(classes)
        member.max_features_ = candidate_count(member, schema.n_columns)
        if schema.levels and schema.names and all(isinstance(name, str) for name in schema.names):
            member.feature_names_in_ = np.array(schema.names, object)
        return member

    @property
    def tree_(self) -> Tree:
        if "_view" not in self.__dict__:
            self._view = new_view(self, self._fitted_trees())
        return self._view

    @property
    def feature_importances_(self) -> np.ndarray:
        return new_view(self, self._fitted_trees()).compute_feature_importances()

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The most probable class, or the predicted target, of each row."""
        return self._decide(self._answers(self._mean_outputs(X)))

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node number of the leaf that each row reaches."""
        return leaf_indices(self._fitted_trees(), self._read(X), self._crew())[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix of rows by nodes, with a 1 where a row passes through a node."""
        return decision_paths(self._fitted_trees(), self._read(X), self._crew())

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """`ccp_alphas`, at each of which the tree loses a branch, and its `impurities` then."""
        alphas, impurities = pruning_path(
            clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_
        )
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def get_depth(self) -> int:
        """The most splits on a path from the root to a leaf."""
        return new_view(self, self._fitted_trees()).max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return len(self._fitted_trees().leaf_counts)


@estimator
class DecisionTreeClassifier(Classifier, SingleTree):
    """A classification tree in which every numeric split is the best there is."""

    criterion: str = "gini"
    class_weight: Any = None

    predict = SingleTree.predict

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The probability of each class, in the order of `classes_`; a list for several outputs."""
        return super().predict_proba(X)


@estimator
class DecisionTreeRegressor(Regressor, SingleTree):
    """A regression tree in which every numeric split is the best there is."""

    criterion: str = "squared_error"

    predict = SingleTree.predict


@estimator
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that takes the best of a few random cuts."""

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@estimator
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that takes the best of a few random cuts."""

    splitter: str = "random"
    max_features: float | str | None = 1.0
