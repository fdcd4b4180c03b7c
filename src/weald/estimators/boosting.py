"""What both gradient boosters share: the loop over rounds, and the sum of the trees."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from weald.estimators.answers import Classifier, Regressor
from weald.estimators.base import Model, SumOfTrees, TrainingSet
from weald.estimators.growth import encoded, pose_problem
from weald.estimators.parameters import estimator
from weald.estimators.tree import DecisionTreeRegressor
from weald.threads import progress_bar
from weald.training.boosting import Booster, Schedule
from weald.training.histograms import HistogramProblem, Restraints
from weald.training.losses import Loss
from weald.training.problem import ResidualProblem, unit_of
from weald.training.standing import Sample
from weald.trees.edit import scaled
from weald.trees.ensemble import Ensemble, join
from weald.trees.predict import add_leaves, tree_outputs
from weald.trees.view import Tree


class Watcher:
    """Keeps a fit's record, and decides when it ends."""

    keeps_losses: bool

    def before(self, booster: Booster, number: int) -> None:
        """The round is prepared, but not yet grown."""

    def stops_after(self, booster: Booster, number: int) -> bool:
        raise NotImplementedError


@estimator
class Boosting(Model):
    """The base of gradient boosting."""

    _attributes_text = """
    n_trees_per_iteration_ : int
        One for each of three or more classes, else 1.
    """
    _is_ensemble, _takes_several_targets = True, False
    _caches: ClassVar[tuple[str, ...]] = ("_shrunk", "_members", "_known")
    _rounds_name: ClassVar[str]
    __metadata_request__fit: ClassVar = {"cv": False}

    learning_rate: float = 0.1
    subsample: float = 1.0
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    # Fitting

    def _goes_on(self) -> bool:
        """Whether this fit adds to the trees of an earlier one."""
        self._forget(*self._caches)
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            self._forget("_ensemble")
            self._seed, self._rates = self._draw_seed(), np.empty(0)
            return False
        if (wanted := getattr(self, self._rounds_name)) < len(self._rates):
            raise ValueError(
                f"{self._rounds_name}={wanted} must be larger than or equal to the "
                f"{len(self._rates)} rounds already fitted when warm_start==True"
            )
        return True

    def _set_loss(self, loss: Loss, training: TrainingSet, goes_on: bool) -> None:
        if goes_on:
            if loss.scale != self._loss.scale:
                raise ValueError(
                    f"With warm_start, loss={self.loss!r} cannot follow the earlier loss: it fits "
                    f"{loss.scale}, and the trees so far fit {self._loss.scale}."
                )
            self._loss: Loss = loss
        else:
            self._start_from(loss, training.kept(training.target.values), _scaled(training.weights))

    def _start_from(self, loss: Loss, y: np.ndarray, weights: np.ndarray | None) -> None:
        self._loss, self._constant = loss, loss.best_constant(y, weights)
        self._baseline = loss.link(self._constant)

    def _boost(
        self,
        tree: DecisionTreeRegressor,
        restraints: Restraints | None,
        parts: list[tuple[TrainingSet, np.ndarray]],
        watcher: Watcher,
    ) -> None:
        """`parts` are the rows to fit and any to watch, each with their scores without trees."""
        crew, training = self._crew(), parts[0][0]
        if not self._rounds_left:
            return
        kind = HistogramProblem if restraints else ResidualProblem
        problem = pose_problem(
            tree, training, training.weights, self._schema, self.n_features_in_, crew, kind
        )
        samples = []
        for data, raw in parts:
            table, weights = problem.table, problem.weights
            if data is not training:
                table = encoded(data, self._schema, None, crew, by_row=False)
                weights = np.empty(0) if data.weights is None else _scaled(data.weights)
            if len(self._rates):
                raw = add_leaves(self._predicting_trees(), data.kept(data.X), raw, crew)
            samples.append(Sample(table, data.kept(data.target.values), weights, raw))

        schedule = self._schedule(watcher, training.kept_groups)
        self._run_rounds(Booster(problem, self._loss, samples, schedule, restraints, crew), watcher)

    @property
    def _rounds_left(self) -> range:
        return range(len(self._rates), getattr(self, self._rounds_name))

    def _schedule(self, watcher: Watcher, groups: np.ndarray | None) -> Schedule:
        pace = self._rounds_left, self.learning_rate, self.subsample
        return Schedule(self._seed, *pace, watcher.keeps_losses, groups)

    def _run_rounds(self, booster: Booster, watcher: Watcher) -> None:
        rounds = self._rounds_left
        self._earlier = [self._ensemble] if rounds.start else []
        with (
            booster.working(),
            progress_bar("Boosting" if self.verbose else None, len(rounds)) as show,
        ):
            for number in rounds:
                booster.prepare_round(number)
                watcher.before(booster, number)
                booster.add_round(number)
                show(number + 1 - rounds.start)
                if watcher.stops_after(booster, number):
                    break
        self._take_trees(booster)
        del self._earlier

    def _take_trees(self, booster: Booster) -> None:
        """Become the model of all rounds so far."""
        self._ensemble: Ensemble = join([*self._earlier, *booster.trees()])
        n_new = len(self._ensemble) // self.n_trees_per_iteration_ - len(self._rates)
        self._rates = np.append(self._rates, [self.learning_rate] * n_new)
        self._forget(*self._caches)

    def _rounds_kept(self, most: int) -> int:
        """By a fit that was allowed no more than `most`."""
        return min(most, len(self._rates))

    # Results

    @property
    def n_trees_per_iteration_(self) -> int:
        return self._loss.n_outputs

    def _predicting_trees(self) -> Ensemble:
        trees = self._fitted_trees()
        if "_shrunk" not in self.__dict__:
            self._shrunk = scaled(trees, self._rates.repeat(self.n_trees_per_iteration_))
        return self._shrunk

    def _first_scores(self, X: Any, n_rows: int) -> np.ndarray:
        """`[row, output]` before any tree."""
        return self._baseline.repeat(n_rows, axis=0)

    def _as_sum(self) -> SumOfTrees | None:
        if self.__dict__.get("_init") not in (None, "zero"):
            return None
        trees, offset = self._predicting_trees(), self._first_scores(None, 1)[0]
        return SumOfTrees(trees, 1.0, offset, self.n_trees_per_iteration_, self._loss.answers)

    def _raw_predict(self, X: Any) -> np.ndarray:
        for known, raw in self.__dict__.get("_known", ()):  # what a scorer asks during a fit
            if known is X:
                return raw.copy()
        if "_known" in self.__dict__ and not len(self._rates):
            return self._first_scores(X, self._read(X).shape[0])
        trees, numbers = self._predicting_trees(), self._read(X)
        return add_leaves(trees, numbers, self._first_scores(X, numbers.shape[0]), self._crew())

    def _staged_raw_predict(self, X: Any) -> Iterator[np.ndarray]:
        trees, numbers = self._predicting_trees(), self._read(X)
        raw, n_outputs = self._first_scores(X, numbers.shape[0]), self.n_trees_per_iteration_
        for tree, steps in enumerate(tree_outputs(trees, numbers, self._crew())):
            raw[:, tree % n_outputs] += steps[:, 0]
            if (tree + 1) % n_outputs == 0:
                yield raw.copy()

    @property
    def feature_importances_(self) -> np.ndarray:
        trees = self._fitted_trees()
        views = (
            Tree(trees.part(at, at + 1), self.n_features_in_, 1, []) for at in range(len(trees))
        )
        total = np.sum(
            [view.compute_feature_importances(normalize=False) for view in views], axis=0
        )
        return total / (total.sum() or 1.0)


def _scaled(weights: Any) -> Any:
    return None if weights is None else weights / unit_of(weights)


class BoostedClassifier(Classifier):
    def _shares(self, raw: np.ndarray) -> np.ndarray:
        return self._loss.answers(raw) if self.n_classes_ > 1 else np.ones_like(raw)

    def _winners(self, raw: np.ndarray) -> np.ndarray:
        return self.classes_.take(raw.argmax(axis=1) if raw.shape[1] > 1 else raw[:, 0] > 0)

    def decision_function(self, X: Any) -> np.ndarray:
        """The raw score of each class; with two classes, that of the second."""
        raw = self._raw_predict(X)
        return raw if raw.shape[1] > 1 else raw[:, 0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return self._shares(self._raw_predict(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self._winners(self._raw_predict(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return (raw if raw.shape[1] > 1 else raw[:, 0] for raw in self._staged_raw_predict(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        return map(self._shares, self._staged_raw_predict(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return map(self._winners, self._staged_raw_predict(X))


class BoostedRegressor(Regressor):
    def predict(self, X: Any) -> np.ndarray:
        """The predicted target of each row."""
        raw = self._raw_predict(X)
        return self._loss.answers(raw)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (self._loss.answers(raw) for raw in self._staged_raw_predict(X))
