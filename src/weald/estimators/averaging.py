"""What forests and bagging share: seeds and bags, warm starts, votes and out-of-bag results."""

import copy
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from weald.estimators.base import HasMembers, Model, TrainingSet
from weald.estimators.growth import pose_problem
from weald.estimators.out_of_bag import rows_to_score
from weald.estimators.parameters import as_count, described, estimator, whole, words
from weald.estimators.tree import SingleTree, new_view
from weald.threads import Crew
from weald.training.averaging import count_votes, grow_independently, in_bag_bits
from weald.training.problem import AveragedProblem, Problem
from weald.training.sampling import Bags, member_seeds
from weald.training.tree_count import FIRST_COUNT, MOST_MEMBERS, TURNS, members_needed, next_count
from weald.trees.edit import on_columns, voting
from weald.trees.ensemble import Ensemble, join
from weald.trees.predict import add_leaves

# With this many draws for each row a bag is the weights themselves, and more only cost time.
_MOST_DRAWS_A_ROW = 100
_PILOT_SHARE, _JUDGED_CELLS = 0.75, 2**22  # for n_estimators="auto"


class Draw(NamedTuple):
    """What one member was given."""

    bags: Bags
    seed: int
    columns: np.ndarray | None  # None for all
    checksum: int  # of the target, to tell whether a later fit has the same rows


Grow = Callable[[Any, list[Draw]], None]  # adds to a model a member for each draw


class Origin(NamedTuple):
    """What lets a member join another ensemble."""

    draw: Draw
    tree: Ensemble  # on the ensemble's columns
    labels: list[list[Any]]


@estimator
class Averaging(HasMembers, Model):
    """The base of forests and bagging."""

    _attributes_text = """
    estimator_ : estimator
        What the members are copies of, unfitted.
    estimators_ : list
        The members. Trees are views made on first use. They number the classes from 0.
    n_estimators_ : int
        The number of members, which 'auto' chose.
    estimators_samples_ : list of ndarray
        The rows that each member drew, made again on each use.
    oob_score_ : float
        With `oob_score`: the score of the training rows that some member left out.
    oob_decision_function_, oob_prediction_ : ndarray
        With `oob_score`: each training row's probabilities, or for a regressor its prediction, by
        the members that left it out; NaN if none did.
    """
    _parameters: ClassVar = described(
        "n_estimators",
        "How many members to fit. 'auto' adds members, up to 1,000, until all further ones would "
        "lower the squared error or Brier score by under 1%.",
        whole(1),
        words("auto"),
    )
    _is_ensemble = True
    _caches = "_members", "_packed_members", "_hard_votes", "_samples"
    _first_member: ClassVar[int] = 0  # on a cluster, other workers grow those before

    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    # Fitting

    def _goes_on(self) -> bool:
        """Whether this fit adds to the members of an earlier one."""
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            self._forget(*self._caches, "_ensemble")
            self._seed, self._n_seeds = self._draw_seed(), self._first_member
            self._draws: list[Draw] = []
            return False
        self._fitted_draws()  # which follows edits to the members
        if self.n_estimators != "auto" and self.n_estimators < len(self):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(self)} when warm_start==True"
            )
        if self.n_estimators == len(self):
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, UserWarning, stacklevel=5)
        return True

    def _n_draws(self, n_given: int, n_rows: int, weight: float | None) -> int:
        """`n_rows` of those given have any weight. If they are drawn by it, `weight` is the sum."""
        n_draws = n_rows
        if self.max_samples is not None:
            total = n_rows if weight is None or not self.bootstrap else round(weight, 6)
            total = min(max(total, n_rows), _MOST_DRAWS_A_ROW * n_rows)
            n_draws = as_count(self.max_samples, total)
        if not self.bootstrap and n_draws > n_given:
            raise ValueError(
                f"max_samples={n_draws} must be <= n_samples={n_given} to be able "
                "to sample without replacement."
            )
        if n_draws >= 2**31:
            raise ValueError(f"max_samples comes to {n_draws:,} draws; the limit is 2**31 - 1.")
        return n_draws if self.bootstrap else min(n_draws, n_rows)

    def _bags(self, data: TrainingSet, weights: np.ndarray | None) -> Bags:
        n_rows, weight = data.n_rows, None if weights is None else weights.sum()
        n_draws = self._n_draws(len(data.target.values), n_rows, weight)
        bags = Bags(n_rows, n_draws, bool(self.bootstrap), weights, data.rows, data.kept_groups)
        if bags.leaves_rows_out and bags.groups is not None and not bags.groups.any():
            raise ValueError("All rows are in one group, so there is nothing to draw from.")
        return bags

    def _add_members(self, data: TrainingSet, bags: Bags, grow: Grow) -> None:
        """Up to `n_estimators`."""
        count = self.n_estimators
        if count == "auto" and bags.leaves_rows_out:
            count = self._grow_enough(data, bags, grow)
        elif count == "auto":  # no row is ever left out, so a pilot on most of the rows decides
            pilot = copy.copy(self)
            pilot._draws, fewer = [], max(int(_PILOT_SHARE * bags.n_rows), 1)
            pilot._grow_to(FIRST_COUNT, dataclasses.replace(bags, n_draws=fewer), grow)
            count = math.ceil(min(max(pilot._members_needed(data), FIRST_COUNT), MOST_MEMBERS))
        self._grow_to(count, bags, grow)

    def _grow_enough(self, data: TrainingSet, bags: Bags, grow: Grow) -> int:
        if self._draws and not self._has_one_table():
            raise ValueError("n_estimators='auto' needs the rows of the earlier members.")
        count = max(FIRST_COUNT, len(self._draws))
        while True:
            self._grow_to(count, bags, grow)
            if (more := next_count(count, self._members_needed(data))) <= count:
                return count
            count = more

    def _members_needed(self, data: TrainingSet) -> float:
        n_rows, width = len(data.target.values), data.target.outputs(slice(1)).size
        n_judged = min(_JUDGED_CELLS // (TURNS * width + data.X.size // n_rows) + 1000, n_rows)
        rows = np.sort(np.random.default_rng(0).choice(n_rows, n_judged, replace=False))
        in_bag = self._in_bag(n_rows, rows)
        return members_needed(
            self._turn_sums(data.X[rows], TURNS, in_bag, self._crew()),
            count_votes(in_bag, n_judged, TURNS),
            data.target.outputs(rows),
            np.ones(n_judged) if data.sample_weight is None else data.sample_weight[rows],
        )

    def _grow_to(self, count: int, bags: Bags, grow: Grow) -> None:
        if count <= len(self._draws):
            return
        used = self._n_seeds  # more than the members, if some were removed
        self._n_seeds += count - len(self._draws)
        seeds = member_seeds(self._seed, self._n_seeds)[used:].tolist()
        checksum = self._background.checksum
        draws = [Draw(bags, seed, self._draw_columns(seed), checksum) for seed in seeds]
        grow(self, draws)
        self._draws = self._draws + draws

    def _has_one_table(self) -> bool:
        return {draw.checksum for draw in self._draws} == {self._background.checksum}

    def _draw_columns(self, seed: int) -> np.ndarray | None:
        return None

    def _tree_grower(
        self,
        tree: SingleTree,
        data: TrainingSet,
        copy_weights: np.ndarray | None,
        reweigh: Any = None,
    ) -> Grow:
        """Of trees like `tree`. It encodes the table once, however often it is called."""
        crew = self._crew()

        @functools.cache
        def problem(n_usable_columns: int) -> Problem:
            return pose_problem(
                tree, data, copy_weights, self._schema, n_usable_columns, crew, AveragedProblem
            )

        def grow(model: Averaging, draws: list[Draw]) -> None:
            seeds = np.array([draw.seed for draw in draws])
            columns = None if draws[0].columns is None else np.array([d.columns for d in draws])
            posed = problem(self.n_features_in_ if columns is None else columns.shape[1])
            grown = grow_independently(posed, draws[0].bags, seeds, crew, columns, reweigh)
            model._ensemble = join([model._fitted_trees(), grown]) if model._draws else grown
            model._tree = tree
            model._forget(*self._caches)

        return grow

    def _score_out_of_bag(self, data: TrainingSet) -> None:
        self._forget("oob_score_", "_calibration", self._out_of_bag_name)
        if not self.oob_score:
            return
        if not self._has_one_table():
            raise ValueError("oob_score needs the rows that the earlier members were fitted on.")
        classes = data.target.classes
        if len(classes) > 1 and max(map(len, classes)) > 2 and not callable(self.oob_score):
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: accuracy has no "
                "meaning for several columns of many classes. Pass a function as oob_score."
            )
        in_bag = self._in_bag(n_rows := len(data.target.values))
        sums, votes = (
            self._turn_sums(data.X, 1, in_bag, self._crew())[:, 0],
            count_votes(in_bag, n_rows)[:, 0],
        )
        answers = self._answers(sums / np.where(votes > 0, votes, np.nan)[:, None])
        setattr(
            self, self._out_of_bag_name, _stacked(answers) if type(answers) is list else answers
        )
        scored = rows_to_score(data, self._draws[-1].bags, votes > 0)
        self.oob_score_ = np.nan
        if scored is not None:
            metric = self.oob_score if callable(self.oob_score) else self._default_score
            self.oob_score_ = metric(
                self._truth(data.target)[scored], self._decide(answers)[scored]
            )
            if self.n_outputs_ == 1:
                self._calibration = self._calibrate(data, np.flatnonzero(scored), in_bag)
                self._forget("_samples")

    def _in_bag(self, n_rows: int, rows: np.ndarray | None = None) -> np.ndarray:
        draws = [(draw.bags, draw.seed) for draw in self._fitted_draws()]
        return in_bag_bits(draws, n_rows, self._crew(), rows)

    def _turn_sums(self, X: Any, n_turns: int, in_bag: np.ndarray | None, crew: Crew) -> np.ndarray:
        """`[row, turn, output]` sums of the members, in rotation, less those that drew the row."""
        trees = self._predicting_trees()
        totals = np.zeros((X.shape[0], n_turns, trees.n_outputs))
        return add_leaves(trees, X, totals, crew, in_bag)

    # Members

    @property
    def estimators_(self) -> list[Any]:
        trees = self._fitted_trees()
        if "_members" not in self.__dict__:
            self._members = [self._member(trees, index) for index in range(len(trees))]
            self._packed_members: list[Any] | None = _trees_of(self._members)
        return self._members

    @estimators_.setter
    def estimators_(self, members: list[Any]) -> None:
        self._members, self._packed_members = list(members), None

    def _member(self, trees: Ensemble, index: int) -> SingleTree:
        draw, tree = self._draws[index], trees.part(index, index + 1)
        member = self._tree._holding(
            tree if draw.columns is None else on_columns(tree, draw.columns),
            self._schema.select(draw.columns),
            [np.arange(len(labels), dtype=float) for labels in self._classes()],
            draw.seed,
        )
        member.n_outputs_, member._origin = self.n_outputs_, Origin(draw, tree, self._labels())
        return member

    def _fitted_trees(self) -> Ensemble:
        """Programs trim and merge forests by editing `estimators_`, so follow such edits."""
        trees = super()._fitted_trees()
        if "_members" in self.__dict__ and _trees_of(self._members) != self._packed_members:
            if not self._members or not all(map(self._could_hold, self._members)):
                raise ValueError(
                    "estimators_ must hold trees of weald ensembles with this one's columns, "
                    "categories and classes, and none that was fitted again by itself."
                )
            self._draws = [member._origin.draw for member in self._members]
            self._ensemble = trees = join([member._origin.tree for member in self._members])
            self._packed_members = _trees_of(self._members)
            self._forget("_hard_votes", "_samples", "_calibration")
        return trees

    def _could_hold(self, member: Any) -> bool:
        if not hasattr(member, "_origin") or member.n_outputs_ != self.n_outputs_:
            return False
        columns = member._origin.draw.columns
        if columns is not None and columns.max() >= self.n_features_in_:
            return False
        has_same_columns = member._schema == self._schema.select(columns)
        return has_same_columns and member._origin.labels == self._labels()

    def _labels(self) -> list[list[Any]]:
        return [labels.tolist() for labels in self._classes()]

    def _fitted_draws(self) -> list[Draw]:
        check_is_fitted(self)
        if self._has_trees:
            self._fitted_trees()
        return self._draws

    def __getstate__(self) -> dict[str, Any]:
        if self._has_trees:
            self._fitted_trees()
        return super().__getstate__()

    def __len__(self) -> int:
        return len(self._fitted_draws())

    @property
    def n_estimators_(self) -> int:
        return len(self)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        return [draw.bags.samples(draw.seed) for draw in self._fitted_draws()]

    # Results

    def _votes_hard(self) -> bool:
        return self.__dict__.get("voting") == "hard"

    def _predicting_trees(self) -> Ensemble:
        trees = self._fitted_trees()
        if not self._votes_hard():
            return trees
        if "_hard_votes" not in self.__dict__:
            self._hard_votes = voting(trees, [len(labels) for labels in self._classes()])
        return self._hard_votes

    def _importances_by_tree(self) -> np.ndarray:
        trees = self._fitted_trees()

        def of_tree(index: int) -> np.ndarray:
            return new_view(self, trees.part(index, index + 1)).compute_feature_importances()

        return np.array(self._crew().map(of_tree, range(len(trees)), len(trees.nodes) * 50))

    @property
    def feature_importances_(self) -> np.ndarray:
        total = self._importances_by_tree().sum(axis=0)
        return total / (total.sum() or 1.0)


def _trees_of(members: list[Any]) -> list[Any]:
    return [getattr(member, "_ensemble", None) for member in members]


def _stacked(answers: list[np.ndarray]) -> np.ndarray:
    """`[row, class, output]`, with zeros for the classes that an output lacks."""
    stacked = np.zeros((len(answers[0]), max(a.shape[1] for a in answers), len(answers)))
    for output, shares in enumerate(answers):
        stacked[:, : shares.shape[1], output] = shares
    return stacked
