"""Single trees."""

from typing import Any, Self

import numpy as np

from weald.estimators.base import Classifier, Regressor, TrainingSet, TreeModel
from weald.estimators.parameters import estimator
from weald.training.averaging import grow_independently
from weald.training.sampling import every_row, tree_streams
from weald.trees.predict import leaf_indices
from weald.trees.view import Tree


@estimator
class SingleTree(TreeModel):
    """The base of single trees."""

    _attributes_text = """
    tree_ : weald.trees.view.Tree
        The nodes, as read-only arrays under scikit-learn's names.
    max_features_ : int
        The number that `max_features` came to.
    """

    splitter: str = "best"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A row of weight zero is left out."""
        self._fit_atomically(X, y, sample_weight)
        return self

    def _fit(self, data: TrainingSet) -> None:
        crew, sampling = self._crew(), every_row(data.n_rows, data.weights)
        problem = self._problem(data, sampling, self.splitter == "random", crew)
        self._ensemble = grow_independently(problem, tree_streams(self._draw_seed(), 1), crew)
        self.max_features_ = self._max_features
        self.__dict__.pop("_view", None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_view"}

    def _new_view(self) -> Tree:
        return Tree(self._fitted_trees(), self.n_features_in_, getattr(self, "n_classes_", 0))

    @property
    def tree_(self) -> Tree:
        if "_view" not in vars(self):
            self._view = self._new_view()
        return self._view

    @property
    def feature_importances_(self) -> np.ndarray:
        return self._new_view().compute_feature_importances()

    def apply(self, X: Any) -> np.ndarray:
        """The node number of the leaf that each row reaches."""
        return leaf_indices(self._fitted_trees(), self._read(X), self._crew())[:, 0]

    def get_depth(self) -> int:
        """The most splits on a path from the root to a leaf."""
        return self._new_view().max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return len(self._fitted_trees().leaf_counts)


@estimator
class DecisionTreeClassifier(Classifier, SingleTree):
    """A classification tree in which every numeric split is the best there is."""

    criterion: str = "gini"
    class_weight: Any = None


@estimator
class DecisionTreeRegressor(Regressor, SingleTree):
    """A regression tree in which every numeric split is the best there is."""

    criterion: str = "squared_error"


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
