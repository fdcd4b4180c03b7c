"""Random forests and extra-trees."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from weald.estimators.base import Classifier, Regressor, TrainingSet, TreeModel
from weald.estimators.out_of_bag import score_out_of_bag
from weald.estimators.parameters import estimator
from weald.estimators.targets import as_count
from weald.estimators.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    SingleTree,
)
from weald.kernels.state import Sampling
from weald.threads import Crew
from weald.training.averaging import grow_independently, out_of_bag_sums
from weald.training.sampling import bootstrap, every_row, tree_streams
from weald.trees.ensemble import Ensemble, join
from weald.trees.predict import leaf_indices

# With this many draws for each row a bag is the weights themselves, and more only cost time.
_MOST_DRAWS_A_ROW = 100


@estimator
class Forest(TreeModel):
    """The base of forests."""

    _attributes_text = """
    estimators_ : list
        The trees, as views made on first use. They number the classes from 0.
    oob_score_ : float
        With `oob_score`: the score of the training rows that some tree left out.
    """
    _is_ensemble = True
    _tree_type: ClassVar[type[SingleTree]]
    _out_of_bag_name: ClassVar[str]
    _default_metric: ClassVar[Any]

    n_estimators: int = dataclasses.field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    n_jobs: int | None = None
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. A row of weight zero is left out."""
        self._fit_atomically(X, y, sample_weight)
        return self

    def _fit(self, data: TrainingSet) -> None:
        for stale in "_members", "oob_score_", self._out_of_bag_name:
            self.__dict__.pop(stale, None)
        crew, sampling = self._crew(), self._sampling(data)
        problem = self._problem(data, sampling, self._tree_type.splitter == "random", crew)
        streams = tree_streams(self._draw_seed(), self.n_estimators)
        self._ensemble = grow_independently(problem, streams, crew)
        if self.oob_score:
            self._score_out_of_bag(data, sampling, streams, crew)

    def _sampling(self, data: TrainingSet) -> Sampling:
        n_rows = data.n_rows
        if not self.bootstrap:
            if self.max_samples is not None:
                raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
            if self.oob_score:
                raise ValueError("Out of bag estimation only available if bootstrap=True")
            return every_row(n_rows, data.weights)
        total = n_rows if data.weights is None else data.weights.sum()
        total = np.clip(round(total, 6), n_rows, _MOST_DRAWS_A_ROW * n_rows)
        n_draws = n_rows if self.max_samples is None else as_count(self.max_samples, total)
        return bootstrap(n_rows, n_draws, data.weights)

    def _score_out_of_bag(
        self, data: TrainingSet, sampling: Sampling, streams: np.ndarray, crew: Crew
    ) -> None:
        sums, votes = out_of_bag_sums(self._ensemble, data.X, sampling, data.rows, streams, crew)
        answers = self._answers(sums / np.where(votes > 0, votes, np.nan)[:, None])
        setattr(self, self._out_of_bag_name, answers)
        metric = self.oob_score if callable(self.oob_score) else type(self)._default_metric
        self.oob_score_ = score_out_of_bag(data, self._decide(answers), votes > 0, metric)

    @property
    def estimator_(self) -> SingleTree:
        """An unfitted tree with the forest's parameters."""
        self._fitted_trees()
        shared = {field.name for field in dataclasses.fields(TreeModel)} - {"random_state"}
        return self._tree_type(**{name: getattr(self, name) for name in shared})

    @property
    def estimators_(self) -> list[SingleTree]:
        trees = self._fitted_trees()
        if "_members" not in vars(self):
            self._packed_members = [self._member(trees.part(i, i + 1)) for i in range(len(trees))]
            self._members = list(self._packed_members)
        return self._members

    @estimators_.setter
    def estimators_(self, members: list[SingleTree]) -> None:
        self._members, self._packed_members = members, []

    def _member(self, tree: Ensemble) -> SingleTree:
        member = self.estimator_
        for name in "n_features_in_", "n_outputs_", "is_categorical_", "categories_", "_schema":
            setattr(member, name, getattr(self, name))
        member._ensemble, member.max_features_ = tree, self._max_features
        if self.categories_ and hasattr(self, "feature_names_in_"):
            member.feature_names_in_ = self.feature_names_in_
        if isinstance(self, Classifier):
            member.classes_ = np.arange(self.n_classes_, dtype=float)
            member.n_classes_ = self.n_classes_
        return member

    def _fitted_trees(self) -> Ensemble:
        """Programs trim and merge forests by editing `estimators_`, so follow such edits."""
        trees = super()._fitted_trees()
        if "_members" in vars(self) and self._members != self._packed_members:
            if not self._members or not all(self._could_hold(m) for m in self._members):
                raise ValueError(
                    "estimators_ must hold weald trees with the forest's columns, categories and "
                    "classes."
                )
            self._ensemble = join([member._ensemble for member in self._members])
            self._packed_members, trees = list(self._members), self._ensemble
        return trees

    def _could_hold(self, member: Any) -> bool:
        same_classes = getattr(member, "n_classes_", 0) == getattr(self, "n_classes_", 0)
        return isinstance(member, SingleTree) and member._schema == self._schema and same_classes

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._fitted_trees()
        views = "_members", "_packed_members"
        return {name: value for name, value in super().__getstate__().items() if name not in views}

    def __len__(self) -> int:
        return len(self._fitted_trees())

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    @property
    def feature_importances_(self) -> np.ndarray:
        members = self.estimators_
        cost = len(self._ensemble.nodes) * 50
        total = np.sum(self._crew().map(lambda tree: tree.feature_importances_, members, cost), 0)
        return total / (total.sum() or 1.0)

    def apply(self, X: Any) -> np.ndarray:
        """The node number of the leaf that each row reaches in each tree."""
        return leaf_indices(self._fitted_trees(), self._read(X), self._crew())


@estimator
class ForestClassifier(Classifier, Forest):
    """The base of classification forests."""

    _attributes_text = """
    oob_decision_function_ : ndarray
        With `oob_score`: each training row's probabilities by the trees that left it out, or NaN.
    """
    _out_of_bag_name = "oob_decision_function_"
    _default_metric = accuracy_score

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Any = None


@estimator
class ForestRegressor(Regressor, Forest):
    """The base of regression forests."""

    _attributes_text = """
    oob_prediction_ : ndarray
        With `oob_score`: each training row's prediction by the trees that left it out, or NaN.
    """
    _out_of_bag_name = "oob_prediction_"
    _default_metric = r2_score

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
