"""AdaBoost."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from scipy.special import softmax
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from weald.estimators.answers import Classifier, Regressor
from weald.estimators.base import Given, HasMembers, SumOfTrees, TrainingSet
from weald.estimators.foreign import seeded_copy
from weald.estimators.growth import pose_problem
from weald.estimators.meta import OnABase
from weald.estimators.parameters import described, estimator, whole, words
from weald.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor, SingleTree
from weald.threads import Crew, progress_bar, spans
from weald.training import adaboost
from weald.training.adaboost import Answers, TreeLearner
from weald.training.sampling import Bags, member_seeds
from weald.trees.edit import with_outputs
from weald.trees.ensemble import Ensemble
from weald.trees.predict import leaf_indices, leaf_sums, tree_outputs

_SORTED_AT_ONCE = 2**18  # members' predictions


@estimator
class AdaBoost(HasMembers, OnABase):
    """The base of AdaBoost."""

    _attributes_text = """
    estimator_ : estimator
        What the members are copies of, unfitted.
    estimators_ : list
        The members. Trees are views made on first use.
    estimator_weights_, estimator_errors_ : ndarray
        Each member's say and weighted error; 0 and 1 for the rounds after an early end.
    """
    _parameters: ClassVar = described(
        "n_estimators",
        "The most members. The fit ends sooner at one that is perfect, or no better than chance.",
        whole(1),
    )
    _is_ensemble, _takes_several_targets = True, False
    _caches = "_members", "_votes"
    _rounds_name = "n_estimators"

    n_estimators: int = 50
    learning_rate: float = 1.0
    n_jobs: int | None = None
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the members in turn. A row of weight zero is left out.

        No rows are held out, so `groups` have no effect.
        """
        self._fit_atomically(Given(X, y, sample_weight, groups))
        return self

    def _fit(self, given: Given) -> None:
        self._forget(*self._caches, "_ensemble", "_foreign")
        self.estimator_, tree = self._base(), self._engine_tree()
        self._seeds = member_seeds(self._draw_seed(), self.n_estimators)
        if tree is None:
            self._fit_foreign(self._read_as_given(given, False, allow_nd=True))
        else:
            self._fit_trees(tree, self._read_training_set(given, tree))

    def _fit_trees(self, tree: SingleTree, data: TrainingSet) -> None:
        crew, factors = self._crew(), data.kept(data.class_factors)
        problem = pose_problem(tree, data, None, self._schema, self.n_features_in_, crew)
        trees = TreeLearner(problem, self.n_estimators, crew)

        def learn(weights: np.ndarray, seed: int) -> Answers:
            weights = self._shown(weights, seed)
            grown, leaves = trees.grow(weights if factors is None else weights * factors, seed)
            return Answers(self._answers(grown.leaf_outputs()), leaves)

        with trees.working():
            n_kept = self._boost(learn, data)
        self._tree, self._ensemble = tree, trees.nursery.take().part(0, n_kept).compacted()

    def _fit_foreign(self, data: TrainingSet) -> None:
        X, y, members = data.kept(data.X), data.kept(self._truth(data.target)), []

        def learn(weights: np.ndarray, seed: int) -> Answers:
            members.append(seeded_copy(self.estimator_, seed))
            self._fit_member(members[-1], X, y, self._shown(weights, seed))
            return Answers(self._ask(members[-1], X), slice(None))

        n_kept = self._boost(learn, data)
        self._foreign = members[:n_kept]

    def _boost(self, learn: Callable[[np.ndarray, int], Answers], data: TrainingSet) -> int:
        """Returns the number of members to keep."""
        y, weights = data.kept(data.target.values), data.kept(data.sample_weight)
        y, weights = (
            y.astype(np.intp) if data.target.classes else y,
            np.ones(len(y)) if weights is None else weights,
        )
        says, errors, n_kept = np.zeros(self.n_estimators), np.ones(self.n_estimators), 0
        with progress_bar("Boosting" if self.verbose else None, self.n_estimators) as show:
            for verdict in adaboost.boost(
                learn, self._judge(), y, weights, self._seeds, self.learning_rate
            ):
                if verdict.say is not None:
                    says[n_kept], errors[n_kept] = verdict.say, verdict.error
                    n_kept += 1
                show(n_kept)
        if n_kept == 0 and is_classifier(self):
            raise ValueError(
                f"The first member is random or worse than random: it misses {verdict.error:.1%}."
            )
        self.estimator_weights_, self.estimator_errors_ = says, errors
        return max(n_kept, 1)

    # Members

    @property
    def estimators_(self) -> list[Any]:
        if self._is_foreign():
            return list(self._foreign)
        trees = self._fitted_trees()
        if "_members" not in self.__dict__:
            self._members = [
                self._tree._holding(trees.part(at, at + 1), self._schema, self._classes(), seed)
                for at, seed in enumerate(self._seeds[: len(trees)].tolist())
            ]
        return list(self._members)

    def __len__(self) -> int:
        return len(self._foreign if self._is_foreign() else self._fitted_trees())

    def _rounds_kept(self, most: int) -> int:
        """By a fit that was allowed no more than `most`."""
        return min(most, len(self))

    @property
    def _says(self) -> np.ndarray:
        """A lone member that was no better than chance still speaks."""
        says = self.estimator_weights_[: len(self)]
        return says if says.any() else says + 1

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        return np.average(
            [member.feature_importances_ for member in self.estimators_], 0, self._says
        )

    def _each_answer(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        if not self._is_foreign():
            return map(
                self._answers, tree_outputs(self._fitted_trees(), self._read(X), self._crew())
            )
        X = self._read(X)
        return (self._ask(member, X) for member in self._foreign)

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """`score` after each member."""
        metric = sklearn.metrics.accuracy_score if is_classifier(self) else sklearn.metrics.r2_score
        return (metric(y, stage, sample_weight=sample_weight) for stage in self.staged_predict(X))


@estimator
class AdaBoostClassifier(Classifier, AdaBoost):
    """A weighted vote of classifiers, each fitted with more weight on the rows missed before."""

    _parameters: ClassVar = described(
        "algorithm",
        "'SAMME' weighs the members' classes by their errors. 'SAMME.R' adds up the logarithms of "
        "their probabilities.",
        words("SAMME", "SAMME.R"),
    )
    _default_tree = staticmethod(functools.partial(DecisionTreeClassifier, max_depth=1))

    algorithm: str = "SAMME"

    def _judge(self) -> adaboost.Judge:
        self._is_real = self.algorithm == "SAMME.R"
        return adaboost.samme_r if self._is_real else adaboost.samme

    def _shown(self, weights: np.ndarray, seed: int) -> np.ndarray:
        return weights

    def _fit_member(self, member: Any, X: Any, y: np.ndarray, weights: np.ndarray) -> None:
        if is_regressor(member):
            raise ValueError(f"The base must be a classifier, and {type(member).__name__} is not.")
        if not has_fit_parameter(member, "sample_weight"):
            raise ValueError(f"{type(member).__name__} doesn't support sample_weight.")
        if self._is_real and not hasattr(member, "predict_proba"):
            raise ValueError(f"SAMME.R needs predict_proba, which {type(member).__name__} lacks.")
        member.fit(X, y, sample_weight=weights)

    def _ask(self, member: Any, X: Any) -> np.ndarray:
        if not self._is_real:
            return (member.predict(X)[:, None] == self.classes_).astype(float)
        shares = np.zeros((X.shape[0], self.n_classes_))
        shares[:, np.searchsorted(self.classes_, member.classes_)] = member.predict_proba(X)
        return shares

    def _vote(self, shares: np.ndarray) -> np.ndarray:
        """With two classes there is one column: the lead of the second."""
        votes = (adaboost.samme_r_votes if self._is_real else adaboost.samme_votes)(shares)
        return np.diff(votes) if self.n_classes_ == 2 else votes

    def _predicting_trees(self) -> Ensemble:
        trees = self._fitted_trees()
        if "_votes" not in self.__dict__:
            votes = self._vote(self._answers(trees.leaf_outputs()))
            self._votes = with_outputs(trees, votes * trees.by_node(self._says)[:, None])
        return self._votes

    def _as_sum(self) -> SumOfTrees | None:
        def link(votes: np.ndarray) -> np.ndarray:
            return self._shares(self._decision(votes, 1.0))

        if self._is_foreign():
            return None
        return SumOfTrees(self._predicting_trees(), self._says.cumsum()[-1], link=link)

    def _decision(self, sums: np.ndarray, total_say: float) -> np.ndarray:
        return (sums[:, 0] if self.n_classes_ == 2 else sums) / total_say

    def _shares(self, decision: np.ndarray) -> np.ndarray:
        scores = np.outer(decision, [-0.5, 0.5]) if decision.ndim == 1 else decision
        return softmax(scores / max(self.n_classes_ - 1, 1), axis=1)

    def _winners(self, decision: np.ndarray) -> np.ndarray:
        return self.classes_.take(decision > 0 if decision.ndim == 1 else decision.argmax(axis=1))

    def decision_function(self, X: Any) -> np.ndarray:
        """The weighted mean vote for each class; with two classes, the lead of the second."""
        if self._is_foreign():
            return collections.deque(self.staged_decision_function(X), maxlen=1)[0]
        sums = leaf_sums(self._predicting_trees(), self._read(X), self._crew())
        return self._decision(sums, self._says.cumsum()[-1])

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the votes, in the order of `classes_`. It ranks, but is not calibrated."""
        return self._shares(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """The class that wins the vote for each row."""
        return self._winners(self.decision_function(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each member."""
        answers, says, sums = self._each_answer(X), self._says, np.zeros(1)
        for shares, say, total_say in zip(answers, says, says.cumsum(), strict=True):
            sums = sums + self._vote(shares) * say
            yield self._decision(sums, total_say)

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each member."""
        return map(self._shares, self.staged_decision_function(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each member."""
        return map(self._winners, self.staged_decision_function(X))


@estimator
class AdaBoostRegressor(Regressor, AdaBoost):
    """The weighted median of regressors, each fitted on a draw that favours earlier misses."""

    _parameters: ClassVar = described(
        "loss",
        "How a row's error, as a share of the largest, raises its weight.",
        words("linear", "square", "exponential"),
    )
    _default_tree = staticmethod(functools.partial(DecisionTreeRegressor, max_depth=3))

    loss: str = "linear"

    def _judge(self) -> adaboost.Judge:
        return functools.partial(adaboost.r2, self.loss)

    def _shown(self, weights: np.ndarray, seed: int) -> np.ndarray:
        """How often each row is drawn."""
        return Bags(len(weights), len(weights), True, weights).copies(seed)

    def _fit_member(self, member: Any, X: Any, y: np.ndarray, copies: np.ndarray) -> None:
        rows = np.repeat(np.arange(len(y)), copies)
        member.fit(X[rows], y[rows])

    def _ask(self, member: Any, X: Any) -> np.ndarray:
        return np.asarray(member.predict(X), float).reshape(-1)

    def _as_sum(self) -> None:
        """A median is none."""

    def _median(self, answers: np.ndarray) -> np.ndarray:
        """Of `[row, member]` answers by the first members."""
        order = answers.argsort(axis=1)
        below = self._says[order].cumsum(axis=1)
        places = (below >= below[:, -1:] / 2).argmax(axis=1)
        rows = np.arange(len(answers))
        return answers[rows, order[rows, places]]

    def predict(self, X: Any) -> np.ndarray:
        """The weighted median of the members' predictions."""
        if self._is_foreign():
            return self._median(np.column_stack(list(self._each_answer(X))))
        trees, numbers, crew = self._fitted_trees(), self._read(X), self._crew()

        def of_rows(rows: slice) -> np.ndarray:
            leaves = leaf_indices(trees, numbers[rows], Crew(1)) + trees.starts["node"][:-1]
            return self._median(trees.nodes["value"][leaves])

        blocks = spans(numbers.shape[0], _SORTED_AT_ONCE // len(trees) + 1)
        return np.concatenate(crew.map(of_rows, blocks, 40 * numbers.shape[0] * len(trees)))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each member."""
        answers = np.column_stack(list(self._each_answer(X)))
        for count in range(1, len(self) + 1):
            yield self._median(answers[:, :count])
