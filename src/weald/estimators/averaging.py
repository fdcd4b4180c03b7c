"""What forests and bagging share: seeds and bags, warm starts, votes and out-of-bag results."""

import warnings
import zlib
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from weald.estimators.base import HasMembers, Model, TrainingSet
from weald.estimators.growth import pose_problem
from weald.estimators.out_of_bag import rows_to_score
from weald.estimators.parameters import as_count, estimator
from weald.estimators.tree import SingleTree, new_view
from weald.training.averaging import grow_independently, out_of_bag_sums
from weald.training.sampling import Bags, member_seeds
from weald.trees.edit import on_columns, voting
from weald.trees.ensemble import Ensemble, join

# With this many draws for each row a bag is the weights themselves, and more only cost time.
_MOST_DRAWS_A_ROW = 100


class Draw(NamedTuple):
    """What one member was given."""

    bags: Bags
    seed: int
    columns: np.ndarray | None  # None for all
    checksum: int  # of the target, to tell whether a later fit has the same rows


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
    estimators_samples_ : list of ndarray
        The rows that each member drew, made again on each use.
    oob_score_ : float
        With `oob_score`: the score of the training rows that some member left out.
    oob_decision_function_, oob_prediction_ : ndarray
        With `oob_score`: each training row's probabilities, or for a regressor its prediction, by
        the members that left it out; NaN if none did.
    """
    _is_ensemble = True
    _caches = "_members", "_packed_members", "_hard_votes"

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
            self._seed, self._n_seeds = self._draw_seed(), 0
            self._draws: list[Draw] = []
            return False
        if self.n_estimators < len(self):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(self)} when warm_start==True"
            )
        if self.n_estimators == len(self):
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, UserWarning, stacklevel=5)
        return True

    def _bags(self, data: TrainingSet, weights: np.ndarray | None) -> Bags:
        n_rows = n_draws = data.n_rows
        if self.max_samples is not None:
            total = n_rows if weights is None or not self.bootstrap else round(weights.sum(), 6)
            total = min(max(total, n_rows), _MOST_DRAWS_A_ROW * n_rows)
            n_draws = as_count(self.max_samples, total)
        if not self.bootstrap and n_draws > len(data.target.values):
            raise ValueError(
                f"max_samples={n_draws} must be <= n_samples={len(data.target.values)} to be able "
                "to sample without replacement."
            )
        if n_draws >= 2**31:
            raise ValueError(f"max_samples comes to {n_draws:,} draws; the limit is 2**31 - 1.")
        n_draws = n_draws if self.bootstrap else min(n_draws, n_rows)
        return Bags(n_rows, n_draws, bool(self.bootstrap), weights, data.rows)

    def _new_draws(self, data: TrainingSet, bags: Bags) -> list[Draw]:
        used = self._n_seeds  # more than the members, if some were removed
        self._n_seeds += self.n_estimators - len(self._draws)
        seeds = member_seeds(self._seed, self._n_seeds)[used:].tolist()
        checksum = zlib.crc32(data.target.values.data)
        return [Draw(bags, seed, self._draw_columns(seed), checksum) for seed in seeds]

    def _draw_columns(self, seed: int) -> np.ndarray | None:
        return None

    def _add_trees(
        self,
        tree: SingleTree,
        data: TrainingSet,
        draws: list[Draw],
        copy_weights: np.ndarray | None,
        reweigh: Any = None,
    ) -> None:
        """Grow a tree like `tree` for each of `draws`, which all have the same bags."""
        if not draws:
            return
        crew, seeds = self._crew(), np.array([draw.seed for draw in draws])
        columns = None if draws[0].columns is None else np.array([d.columns for d in draws])
        n_usable = self.n_features_in_ if columns is None else columns.shape[1]
        problem = pose_problem(tree, data, copy_weights, self._schema, n_usable, crew)
        grown = grow_independently(problem, draws[0].bags, seeds, crew, columns, reweigh)
        self._ensemble: Ensemble = join([self._fitted_trees(), grown]) if self._draws else grown
        self._tree, self._draws = tree, self._draws + draws
        self._forget(*self._caches)

    def _score_out_of_bag(self, data: TrainingSet) -> None:
        self._forget("oob_score_", self._out_of_bag_name)
        if not self.oob_score:
            return
        if {draw.checksum for draw in self._draws} != {zlib.crc32(data.target.values.data)}:
            raise ValueError("oob_score needs the rows that the earlier members were fitted on.")
        classes = data.target.classes
        if len(classes) > 1 and max(map(len, classes)) > 2 and not callable(self.oob_score):
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: accuracy has no "
                "meaning for several columns of many classes. Pass a function as oob_score."
            )
        sums, votes = self._out_of_bag_sums(data.X)
        answers = self._answers(sums / np.where(votes > 0, votes, np.nan)[:, None])
        setattr(
            self, self._out_of_bag_name, _stacked(answers) if type(answers) is list else answers
        )
        scored = rows_to_score(data, self._draws[-1].bags.weights, votes > 0)
        self.oob_score_ = np.nan
        if scored is not None:
            metric = self.oob_score if callable(self.oob_score) else self._default_score
            self.oob_score_ = metric(
                self._truth(data.target)[scored], self._decide(answers)[scored]
            )

    def _out_of_bag_sums(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        draws = [(draw.bags, draw.seed) for draw in self._draws]
        return out_of_bag_sums(self._predicting_trees(), X, draws, self._crew())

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
            self._forget("_hard_votes")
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
        if "_ensemble" in self.__dict__:
            self._fitted_trees()
        return self._draws

    def __getstate__(self) -> dict[str, Any]:
        if "_ensemble" in self.__dict__:
            self._fitted_trees()
        return super().__getstate__()

    def __len__(self) -> int:
        return len(self._fitted_draws())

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

    @property
    def feature_importances_(self) -> np.ndarray:
        trees = self._fitted_trees()

        def of_tree(index: int) -> np.ndarray:
            return new_view(self, trees.part(index, index + 1)).compute_feature_importances()

        total = np.sum(self._crew().map(of_tree, range(len(trees)), len(trees.nodes) * 50), axis=0)
        return total / (total.sum() or 1.0)


def _trees_of(members: list[Any]) -> list[Any]:
    return [getattr(member, "_ensemble", None) for member in members]


def _stacked(answers: list[np.ndarray]) -> np.ndarray:
    """`[row, class, output]`, with zeros for the classes that an output lacks."""
    stacked = np.zeros((len(answers[0]), max(a.shape[1] for a in answers), len(answers)))
    for output, shares in enumerate(answers):
        stacked[:, : shares.shape[1], output] = shares
    return stacked
