"""What bagging and AdaBoost share: a base estimator, which may or may not be a tree."""

import dataclasses
from typing import Any, ClassVar

import sklearn
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from weald.encoding.memo import table_of
from weald.estimators import tree as trees
from weald.estimators.base import Given, Model, TrainingSet
from weald.estimators.parameters import check_parameters, estimator
from weald.trees.ensemble import Ensemble

TREE_NAMES = (
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
)
_AS_GIVEN = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}


def is_plain_tree(model: Any) -> bool:
    """Whether it is one of weald's trees or scikit-learn's, and of no subclass."""
    kind, name = type(model), type(model).__name__
    return name in TREE_NAMES and (
        kind is getattr(trees, name) or kind is getattr(sklearn.tree, name)
    )


@estimator
class OnABase(Model):
    """The base of ensembles of any estimator. Members that are not trees are kept in `_foreign`."""

    _default_tree: ClassVar[Any]

    estimator: Any = dataclasses.field(default=None, kw_only=False)

    def _base(self) -> Any:
        return self._default_tree() if self.estimator is None else self.estimator

    def __sklearn_tags__(self) -> Any:
        tags, of_base = super().__sklearn_tags__(), get_tags(self._base()).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = of_base.sparse, of_base.allow_nan
        tags.target_tags.multi_output = False
        return tags

    def _engine_tree(self) -> trees.SingleTree | None:
        """The base as one of our trees. A subclass may do anything, so it counts as foreign."""
        base = self._base()
        if not is_plain_tree(base) or is_classifier(base) != is_classifier(self):
            return None
        parameters = base.get_params()
        if not isinstance(parameters["criterion"], str):
            return None
        if (
            not isinstance(base, trees.SingleTree)
            and parameters.get("categorical_features") is None
        ):
            parameters["categorical_features"] = "from_dtype"  # its default stands for ours
        tree = getattr(trees, type(base).__name__)(**parameters)
        check_parameters(tree)
        return tree

    def _read_as_given(self, given: Given, goes_on: bool, **options: Any) -> TrainingSet:
        """For a base that is not a tree."""
        self._forget("_schema", "_tree", "categories_", "is_categorical_")
        X = validate_data(self, table_of(given.X), reset=not goes_on, **options, **_AS_GIVEN)
        return self._remember(self._read_rows(X, given, None, goes_on), goes_on)

    def _read(self, X: Any) -> Any:
        if self._is_foreign():
            return validate_data(self, table_of(X), reset=False, allow_nd=True, **_AS_GIVEN)
        return super()._read(X)

    def _is_foreign(self) -> bool:
        return "_foreign" in self.__dict__

    def _fitted_trees(self) -> Ensemble:
        if self._is_foreign():
            raise AttributeError("This needs a tree as the base estimator.")
        return super()._fitted_trees()
