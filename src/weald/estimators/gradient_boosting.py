"""Gradient boosting with exact splits."""

import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from weald.encoding.memo import table_of
from weald.encoding.sources import as_source
from weald.estimators.base import Given, HasMembers, TrainingSet
from weald.estimators.boosting import BoostedClassifier, BoostedRegressor, Boosting, Watcher
from weald.estimators.growth import TreeShape, candidate_count, shape_of
from weald.estimators.hold_out import hold_out
from weald.estimators.parameters import (
    BOOL,
    NONE,
    Option,
    between,
    described,
    estimator,
    fits,
    number,
    whole,
    with_options,
    words,
)
from weald.estimators.tree import DecisionTreeRegressor
from weald.kernels.boosting.losses import BINOMIAL, SQUARED
from weald.training.boosting import Booster
from weald.training.losses import Loss
from weald.trees.predict import leaf_indices

_OUT_OF_BAG = "oob_scores_", "oob_improvement_"


def _init_parameter(method: str) -> dict[str, Any]:
    return described(
        "init",
        "What the first round starts from: an estimator, zero, or by default the best constant.",
        Option("a str among {'zero'}, None", lambda v: v is None or words("zero").accepts(v)),
        fits(method, text=f"an object implementing 'fit' and {method!r}"),
    )


class _Record(Watcher):
    """Writes the losses into the model's arrays, which have room for every round."""

    keeps_losses = True

    def __init__(
        self, model: "GradientBoosting", monitor: Callable[..., Any] | None, data: TrainingSet
    ) -> None:
        self.model, self.monitor, self.data = model, monitor, data
        self.first_round, self.start = len(model._rates), time.monotonic()
        self.recent = np.full(model.n_iter_no_change or 0, np.inf)
        # scikit-learn reports these two losses as deviances.
        self.factor = 2 if model._loss.kind in (SQUARED, BINOMIAL) else 1

    def _out_of_bag(self, booster: Booster) -> float:
        return self.factor * booster.training.mean_loss(
            booster.training.scores.weights - booster.bag_weights
        )

    def _print(self, number: int) -> None:
        """scikit-learn's table: rounds 1 to 10, each tenth, and so on; from `verbose=2` all."""
        model, n_done = self.model, number + 1 - self.first_round
        seconds = (time.monotonic() - self.start) / n_done * (model.n_estimators - number - 1)
        cells = {"Train Loss": f"{model.train_score_[number]:.4f}"}
        if model.subsample < 1:
            cells["OOB Improve"] = f"{model.oob_improvement_[number]:.4f}"
        cells["Remaining Time"] = f"{seconds:.2f}s"
        if n_done == 1:
            print(f"{'Iter':>10}", *(f"{name:>16}" for name in cells))
        if model.verbose > 1 or n_done % 10 ** (len(str(n_done)) - 1) == 0:
            print(f"{number + 1:>10}", *(f"{cell:>16}" for cell in cells.values()))

    def before(self, booster: Booster, number: int) -> None:
        if self.model.subsample < 1:
            self.previous = (
                self.model.oob_scores_[number - 1] if number else self._out_of_bag(booster)
            )

    def stops_after(self, booster: Booster, number: int) -> bool:
        model = self.model
        model.train_score_[number] = self.factor * booster.training.mean_loss(booster.bag_weights)
        if model.subsample < 1:
            model.oob_scores_[number] = loss = self._out_of_bag(booster)
            model.oob_improvement_[number] = self.previous - loss
        if model.verbose:
            self._print(number)
        if self.monitor is not None:
            model._take_trees(booster)
            X, y = (self.data.kept(array) for array in (self.data.X, self.data.target.values))
            seen = {"X": X, "y": y, "sample_weight": self.data.weights, "i": number}
            if self.monitor(number, model, seen | {"raw_predictions": booster.training.raw.copy()}):
                return True
        if booster.validation is None:
            return False
        loss = self.factor * booster.validation.mean_loss()
        stops, self.recent[number % len(self.recent)] = loss + model.tol >= self.recent.max(), loss
        return stops


@estimator
class GradientBoosting(HasMembers, Boosting, TreeShape):
    """The base of exact gradient boosting."""

    _attributes_text = """
    estimators_ : ndarray of DecisionTreeRegressor
        By round and output: read-only views, made on first use. Their leaves lack the rate.
    n_estimators_ : int
        The number of rounds, which early stopping or a monitor may have cut short.
    train_score_ : ndarray
        The loss after each round, on its bag.
    oob_scores_, oob_improvement_, oob_score_ : ndarray, ndarray, float
        With `subsample`: the loss after each round on the rows that it left out, its fall from the
        round before, and the last of the former.
    init_ : estimator or 'zero'
        What the first round started from.
    max_features_ : int
        The number that `max_features` came to.
    """
    _parameters: ClassVar = (
        with_options("learning_rate", number(0))
        | described("n_estimators", "The most rounds.", whole(1))
        | described(
            "verbose",
            "Show a progress bar, and print the losses; from 2, for every round.",
            whole(0),
            BOOL,
        )
        | described(
            "n_iter_no_change",
            "Set rows aside, and stop once their loss is no better than in any of this many rounds "
            "before. None does not stop early.",
            whole(1),
            NONE,
        )
    )
    _rounds_name = "n_estimators"
    __metadata_request__fit: ClassVar = {"monitor": UNUSED}

    n_estimators: int = 100
    max_depth: int | None = 3
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Any = None,
        *,
        groups: Any = None,
        cv: Any = None,
    ) -> Self:
        """Grow the trees. A row of weight zero is left out.

        Subsamples and early stopping keep `groups` whole, and the latter follows a splitter `cv`.

        `monitor(round, model, variables)` is called after each round, and ends the fit by returning
        True. The variables are `i`, `X`, `y`, `sample_weight` and `raw_predictions`.
        """
        self._fit_atomically(Given(X, y, sample_weight, groups), monitor, cv)
        return self

    def _fit(self, given: Given, monitor: Any, cv: Any) -> None:
        goes_on, tree = self._goes_on(), DecisionTreeRegressor(**shape_of(self))
        X, data = given.X, self._read_training_set(given, self, goes_on)
        loss, sets = self._choose_loss(data, goes_on), [data]
        if self.n_iter_no_change is not None:
            sets = hold_out(data, self.validation_fraction, self._seed, cv)
        self._set_loss(loss, sets[0], goes_on)
        if not goes_on:
            self._forget(*_OUT_OF_BAG, "oob_score_", "train_score_")
            self._init = self.init if self.init in (None, "zero") else self._fit_init(X, sets[0])
            self._shapes: list[tuple[int, DecisionTreeRegressor]] = []
        self._shapes = [*self._shapes, (len(self._rates), tree)]
        self.max_features_ = candidate_count(tree, self.n_features_in_)

        records = [
            "train_score_",
            *(_OUT_OF_BAG if self.subsample < 1 or hasattr(self, "oob_score_") else ()),
        ]
        for name in records:
            earlier = getattr(self, name, [])
            setattr(self, name, np.append(earlier, np.zeros(self.n_estimators - len(earlier))))
        raw = self._first_scores(X, len(data.target.values))
        self._boost(
            tree, None, [(part, part.kept(raw)) for part in sets], _Record(self, monitor, sets[0])
        )
        for name in records:
            setattr(self, name, getattr(self, name)[: self.n_estimators_])
        if len(records) > 1:
            self.oob_score_ = self.oob_scores_[-1]

    def _fit_init(self, X: Any, training: TrainingSet) -> Any:
        init, y = clone(self.init), training.kept(training.target.values)
        X = nw.to_native(training.kept(as_source(X)), pass_through=True)
        try:
            init.fit(
                X, y, **({} if training.weights is None else {"sample_weight": training.weights})
            )
        except (TypeError, ValueError) as error:
            if "sample_weight" not in str(error):
                raise
            raise ValueError(
                f"The initial estimator {type(init).__name__} does not support sample weights."
            ) from error
        return init

    def _first_scores(self, X: Any, n_rows: int) -> np.ndarray:
        if self._init is None:
            return super()._first_scores(X, n_rows)
        if self._init == "zero":
            return np.zeros((n_rows, self.n_trees_per_iteration_))
        if not is_classifier(self):
            return self._loss.link(np.array(self._init.predict(table_of(X)), float))
        shares = np.zeros((n_rows, self.n_classes_))
        seen = getattr(self._init, "classes_", np.arange(self.n_classes_))
        shares[:, np.asarray(seen, np.intp)] = self._init.predict_proba(table_of(X))
        return self._loss.link(shares)

    @property
    def n_estimators_(self) -> int:
        return len(self._rates)

    @property
    def init_(self) -> Any:
        check_is_fitted(self)
        if self._init is not None:
            return self._init
        rows = np.zeros((self._constant.size, self.n_features_in_))
        if is_classifier(self):
            return sklearn.dummy.DummyClassifier().fit(
                rows, np.arange(len(rows)), self._constant[0]
            )
        return sklearn.dummy.DummyRegressor().fit(rows, self._constant)

    @property
    def estimators_(self) -> np.ndarray:
        trees, n_outputs = self._fitted_trees(), self.n_trees_per_iteration_
        if "_members" not in self.__dict__:
            members = np.empty(len(trees), object)
            for at in range(len(trees)):
                shape = [tree for first, tree in self._shapes if first <= at // n_outputs][-1]
                members[at] = shape._holding(trees.part(at, at + 1), self._schema, [], self._seed)
            members.flags.writeable = False
            self._members = members.reshape(-1, n_outputs)
        return self._members

    def __len__(self) -> int:
        return len(self._fitted_trees()) // self.n_trees_per_iteration_

    def apply(self, X: Any) -> np.ndarray:
        """The node number of each row's leaf in each round; for a classifier, and each output."""
        leaves = leaf_indices(self._fitted_trees(), self._read(X), self._crew())
        return leaves.reshape(len(leaves), len(self), -1) if is_classifier(self) else leaves


@estimator
class GradientBoostingClassifier(BoostedClassifier, GradientBoosting):
    """A sum of small trees with exact splits, each fitted to the errors of those before."""

    _parameters: ClassVar = _init_parameter("predict_proba") | described(
        "loss",
        "What to lower. 'exponential' is AdaBoost's, for two classes.",
        words("log_loss", "exponential"),
    )

    loss: str = "log_loss"
    init: Any = None

    def _choose_loss(self, data: TrainingSet, goes_on: bool) -> Loss:
        if not goes_on and np.ptp(data.kept(data.target.values)) == 0:
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while a "
                "minimum of 2 classes are required."
            )
        if self.loss == "exponential" and self.n_classes_ > 2:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification, and y has "
                f"{self.n_classes_} classes."
            )
        return Loss.named(self.loss, self.n_classes_)

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """The `[row, output]` raw scores after each round."""
        return self._staged_raw_predict(X)


@estimator
class GradientBoostingRegressor(BoostedRegressor, GradientBoosting):
    """A sum of small trees with exact splits, each fitted to the errors of those before."""

    _parameters: ClassVar = (
        _init_parameter("predict")
        | described(
            "loss",
            "What to lower. 'huber' is squared for small errors and absolute for large.",
            words("squared_error", "absolute_error", "huber", "quantile"),
        )
        | described(
            "alpha",
            "The quantile to predict; for 'huber', the share of the errors that count as small.",
            between(0, 1),
        )
    )

    loss: str = "squared_error"
    alpha: float = 0.9
    init: Any = None

    def _choose_loss(self, data: TrainingSet, goes_on: bool) -> Loss:
        return Loss.named(self.loss, 0, self.alpha)
