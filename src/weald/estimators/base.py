"""What every estimator does: read a table, and fit all or nothing."""

import os
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from weald.encoding.memo import recall
from weald.encoding.schema import Schema
from weald.encoding.sources import Source, as_source
from weald.estimators.background import Background
from weald.estimators.fine_splits import fine_split
from weald.estimators.parameters import check_parameters, estimator
from weald.estimators.targets import class_factors, numbered, read_groups, read_weights
from weald.threads import Crew
from weald.training.problem import Target
from weald.trees.ensemble import Ensemble
from weald.trees.predict import leaf_sums


class Given(NamedTuple):
    """The arguments that every `fit` takes."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any


class Numbers(NamedTuple):
    """Stands for X in a fit, once it has been read under a schema."""

    schema: Schema
    numbers: np.ndarray


class TrainingSet(NamedTuple):
    X: Any
    target: Target
    sample_weight: np.ndarray | None
    class_factors: np.ndarray | None
    rows: np.ndarray | None  # those with any weight, if not all; the others leave no trace
    groups: np.ndarray | None = None
    memo: Any = None  # X as it was given

    @property
    def n_rows(self) -> int:
        return len(self.target.values if self.rows is None else self.rows)

    def kept(self, array: Any) -> Any:
        return array if array is None or self.rows is None else array[self.rows]

    @property
    def kept_groups(self) -> np.ndarray | None:
        if self.groups is None or self.rows is None:
            return self.groups
        return numbered(self.groups[self.rows])

    @property
    def weights(self) -> np.ndarray | None:
        """Of the kept rows, class weights included."""
        if self.sample_weight is None or self.class_factors is None:
            return self.kept(
                self.class_factors if self.sample_weight is None else self.sample_weight
            )
        return self.kept(self.sample_weight * self.class_factors)


class SumOfTrees(NamedTuple):
    """A model whose answers are `link(offset + sums of leaves / divisor)`."""

    trees: Ensemble
    divisor: float
    offset: np.ndarray | float = 0.0
    n_turns: int = 1  # trees of one output take turns among this many
    link: Callable[[np.ndarray], np.ndarray] = np.asarray
    is_mean: bool = False  # of trees that each answer for themselves


class HasMembers:
    """An ensemble that is a sequence of its `estimators_`. It is true even before a fit."""

    def __bool__(self) -> bool:
        return True

    def __getitem__(self: Any, index: Any) -> Any:
        return self.estimators_[index]


@estimator
class Model(BaseEstimator):
    """The base of all estimators."""

    _attributes_text = """
    n_features_in_, feature_names_in_ : int, ndarray
        The number of columns and, if they all had text names, those.
    is_categorical_ : ndarray of bool or None
        Which columns are categorical; None if none is.
    categories_ : dict
        The sorted levels of each categorical column, by its position.
    n_outputs_ : int
        The number of columns of y.
    feature_importances_ : ndarray
        Each column's share of the decrease in impurity. It favours columns with many values.
    """
    _is_ensemble: ClassVar[bool] = False
    _takes_several_targets: ClassVar[bool] = True
    _takes_groups: ClassVar[bool] = True
    # Attributes that are made on demand from the others, and are not pickled.
    _caches: ClassVar[tuple[str, ...]] = ()
    # Under metadata routing, a splitter's groups come here only if asked for.
    __metadata_request__fit: ClassVar = {"groups": False}

    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several_targets
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_outputs_" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return {k: value for k, value in super().__getstate__().items() if k not in self._caches}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `weald.load` opens. It holds no code.

        The file at `path`, if there is one, stays whole until the new one is.
        """
        from weald.export.file import save

        save(self, path)

    def _fit_atomically(self, *args: Any) -> None:
        """A fit that fails or is interrupted leaves the model as it was."""
        check_parameters(self)
        before = dict(self.__dict__)
        try:
            self._fit(*args)
            sample = self.__dict__.pop("_sample", None)
            if self._has_trees:
                self._predicting_trees()  # so that predicting changes nothing
                self._note_fine_split(sample)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _read_rows(self, X: Any, given: Given, class_weight: Any, goes_on: bool) -> TrainingSet:
        n_rows, factors = X.shape[0], None
        target = self._read_target(given.y, n_rows, goes_on)
        weights = read_weights(given.sample_weight, n_rows)
        if target.n_columns > 1 and not self._takes_several_targets:
            raise ValueError(f"y should be a 1d array, not one of shape {target.values.shape}.")
        if goes_on and target.n_columns != self.n_outputs_:
            raise ValueError("With warm_start, y must keep its number of columns.")
        self.n_outputs_: int = target.n_columns
        has_weight = np.full(n_rows, True) if weights is None else weights > 0
        if class_weight is not None:
            factors = self._class_factors(class_weight, target, weights)
            has_weight &= factors > 0
            if not has_weight.any():
                raise ValueError("class_weight leaves no row with a non-zero weight.")
        rows = None if has_weight.all() else np.flatnonzero(has_weight)
        groups = read_groups(given.groups, n_rows)
        return TrainingSet(X, target, weights, factors, rows, groups, given.X)

    def _remember(self, data: TrainingSet, goes_on: bool) -> TrainingSet:
        new = Background.of(data.X, data.target, data.sample_weight, data.rows)
        earlier = self.__dict__.get("_background") if goes_on else None
        self._background: Background = new if earlier is None else new.after(earlier)
        self._sample = data.X[new.rows] if isinstance(data.X, np.ndarray) else None
        return data

    def _note_fine_split(self, sample: np.ndarray | None) -> None:
        if sample is not None and (split := fine_split(sample, self._ensemble)):
            self._background = self._background._replace(fine_split=split)

    def _class_factors(
        self, class_weight: Any, target: Target, sample_weight: np.ndarray | None
    ) -> np.ndarray:
        """As in scikit-learn, a single tree balances the numbers of rows."""
        shares = None if sample_weight is None else np.sign(sample_weight)
        return class_factors(class_weight, target, shares)

    def _read_training_set(self, given: Given, tree: Any, goes_on: bool = False) -> TrainingSet:
        """All as numbers, under the `categorical_features` and `class_weight` of `tree`.

        A fit that `goes_on` adds trees.
        """
        class_weight = getattr(tree, "class_weight", None)
        if type(given.X) is Numbers:
            self._set_schema(given.X.schema)
            return self._remember(
                self._read_rows(given.X.numbers, given, class_weight, False), False
            )
        source, chosen = as_source(given.X), tree.categorical_features
        self._check_columns(source, reset=not goes_on)
        data = self._read_rows(source, given, class_weight, goes_on)
        schema, numbers = recall(
            given.X,
            ("schema", chosen, data.rows),
            lambda: Schema.learn(source, chosen, data.rows, self._crew()),
        )
        if goes_on:
            self._schema.check_covers(schema)
            if schema.levels or schema.times or self._schema.times:
                numbers = self._schema.read(source, self._crew())
        else:
            self._set_schema(schema)
        return self._remember(data._replace(X=numbers), goes_on)

    def _set_schema(self, schema: Schema) -> None:
        self._schema, self.categories_, self.n_features_in_ = (
            schema,
            schema.levels,
            schema.n_columns,
        )
        self.is_categorical_ = schema.is_categorical if schema.levels else None

    def _check_columns(self, source: Source, reset: bool) -> None:
        if not reset:
            self._schema.check_order(source)
        if reset and isinstance(source, np.ndarray):
            self._forget("feature_names_in_")
        else:
            table = nw.to_native(source, pass_through=True)
            validate_data(self, table, skip_check_array=True, reset=reset)

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, (int, np.integer)):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    @property
    def _has_trees(self) -> bool:
        """False before a fit, and around a base that is not a tree."""
        return "_ensemble" in self.__dict__

    def _fitted_trees(self) -> Ensemble:
        if not self._has_trees:
            check_is_fitted(self)
        return self._ensemble

    def _read(self, X: Any) -> Any:
        """The numbers of a table to predict. Call `_fitted_trees` first."""
        schema = self._schema
        is_plain = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and len(X) > 0
        if is_plain and X.shape[1] == schema.n_columns and schema.is_plain:
            return X
        source = as_source(X)
        self._check_columns(source, reset=False)
        return recall(X, schema, lambda: schema.read(source, self._crew()))

    def _crew(self) -> Crew:
        return Crew(self.__dict__.get("n_jobs"), bool(self.__dict__.get("verbose")))

    def _predicting_trees(self) -> Ensemble:
        return self._fitted_trees()

    @property
    def _n_leaf_outputs(self) -> int:
        """Of a tree that answers for itself."""
        counts = [len(labels) for labels in self._classes()]
        return 1 if counts in ([1], [2]) else sum(counts) or self.n_outputs_

    def _as_sum(self) -> SumOfTrees | None:
        """None if the model is no such sum."""
        if not self._has_trees:
            return None
        trees = self._predicting_trees()
        return SumOfTrees(trees, len(trees), is_mean=True)

    def _mean_outputs(self, X: Any) -> np.ndarray:
        trees = self._predicting_trees()
        sums = leaf_sums(trees, self._read(X), self._crew())
        sums /= len(trees)
        return sums
