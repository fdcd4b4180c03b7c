"""Gradient boosting on histograms."""

import copy
import dataclasses
from numbers import Integral
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from sklearn.utils.validation import check_is_fitted

from weald.encoding.sources import as_source
from weald.estimators.base import Given, TrainingSet
from weald.estimators.boosting import BoostedClassifier, BoostedRegressor, Boosting, Watcher
from weald.estimators.hold_out import hold_out
from weald.estimators.parameters import (
    BOOL,
    FUNCTION,
    NONE,
    between,
    described,
    estimator,
    instance,
    number,
    share,
    whole,
    words,
)
from weald.estimators.targets import (
    among_classes,
    by_label_or_position,
    read_classes,
    read_numbers,
    read_weights,
)
from weald.estimators.tree import DecisionTreeRegressor
from weald.training.boosting import Booster
from weald.training.histograms import Restraints
from weald.training.losses import Loss
from weald.training.problem import Target

_MOST_ROWS_UNWATCHED = 10_000  # by early_stopping="auto"
_MOST_SCORED = 10_000  # training rows that a scorer is given
_OWN_LOSS = (
    " A function of `(y_true, raw)` returns the gradient and the hessian of your own loss, each "
    "shaped like `raw`."
)
_TREE_NAMES = (
    "max_depth max_leaf_nodes min_samples_leaf monotonic_cst categorical_features max_bins"
)


class Stopper(Watcher):
    """Scores each round, the higher the better. Item 0 of each list is the score without trees."""

    def __init__(self, model: "HistGradientBoosting", parts: list[tuple[Any, TrainingSet]]) -> None:
        """`parts` are the rows to fit and any to watch, each with the table that they are in."""
        self.model, self.is_on = model, model.do_early_stopping_
        self.scorer = (
            None
            if model.scoring == "loss" or not self.is_on
            else sklearn.metrics.check_scoring(model, model.scoring)
        )
        self.keeps_losses = self.is_on and self.scorer is None
        self.scores = [model.train_score_.tolist(), model.validation_score_.tolist()]
        self.deciding, self.first_round = self.scores[len(parts) - 1], len(model._rates)
        self.cases = [self._case(*part, at == 0) for at, part in enumerate(parts) if self.scorer]

    def _case(self, X: Any, data: TrainingSet, is_training: bool) -> tuple[Any, ...]:
        """What a scorer takes, and which of the sample's rows those are."""
        step = -(-data.n_rows // _MOST_SCORED) if is_training else 1
        places = np.sort(np.random.default_rng(0).permutation(data.n_rows)[::step])
        rows = data.kept(np.arange(len(data.target.values)))[places]
        weights = {} if data.weights is None else {"sample_weight": data.weights[places]}
        X = nw.to_native(as_source(X)[rows], pass_through=True)
        return X, self.model._truth(data.target)[rows], weights, places

    def _score(self, booster: Booster) -> list[float]:
        samples = [booster.training, *filter(None, [booster.validation])]
        if self.scorer is None:
            return [-sample.mean_loss() for sample in samples]
        if callable(self.model.scoring) and (self.first_round or booster.trees()):
            self.model._take_trees(booster)  # it may ask about other rows
        model = copy.copy(self.model)
        model._known = [
            (case[0], sample.raw[case[3]]) for case, sample in zip(self.cases, samples, strict=True)
        ]
        return [self.scorer(model, X, y, **weights) for X, y, weights, _ in self.cases]

    def _record(self, booster: Booster, n_rounds: int) -> None:
        for scores, score in zip(self.scores, self._score(booster), strict=False):
            if np.isnan(score) and scores is self.deciding:
                raise ValueError(f"Early stopping got a score of NaN from {self.model.scoring!r}.")
            scores[n_rounds:] = [*[np.nan] * (n_rounds - len(scores)), score]

    def before(self, booster: Booster, number: int) -> None:
        if self.is_on and number == self.first_round:
            self._record(booster, number)

    def stops_after(self, booster: Booster, number: int) -> bool:
        if not self.is_on:
            return False
        self._record(booster, number + 1)
        patience, recent = self.model.n_iter_no_change, self.deciding[self.first_round :]
        return (
            len(recent) > patience
            and max(recent[-patience:]) <= recent[-patience - 1] + self.model.tol
        )


def _best_round(scores: Any, first: int) -> int:
    """The last of the best, from round `first` on, and never the model without trees."""
    return len(scores) - 1 - int(np.argmax(scores[max(first, 1) :][::-1]))


@estimator
class HistGradientBoosting(Boosting):
    """The base of histogram boosting."""

    _attributes_text = """
    n_iter_ : int
        The number of rounds kept. With early stopping, the best round is the last.
    do_early_stopping_ : bool
        Whether early stopping was on.
    train_score_, validation_score_ : ndarray
        With early stopping: the score before the first round and after each one that was kept.
    """
    _parameters: ClassVar = (
        described("max_bins", "The most bins of a numeric column.", whole(2))
        | described("min_samples_leaf", "The fewest rows in a leaf, whatever they weigh.", whole(1))
        | described("max_iter", "The most rounds.", whole(1))
        | described("l2_regularization", "Added to the hessian of each leaf.", number(0))
        | described("max_features", "The share of the columns that each node draws.", share())
        | described(
            "interaction_cst",
            "Groups of column positions: the columns on a path must all be in one. Those in no "
            "group form another. 'pairwise' allows any two, and 'no_interactions' one.",
            instance("list of sets", list, tuple),
            words("pairwise", "no_interactions"),
            NONE,
        )
        | described(
            "early_stopping",
            "Stop when the score no longer rises, and keep the best round. 'auto' does so above "
            "10,000 rows, or if given `X_val`.",
            words("auto"),
            BOOL,
        )
        | described(
            "scoring",
            "What early stopping watches: the 'loss', a scorer or its name, or for None `score`.",
            instance("str", str),
            FUNCTION,
            NONE,
        )
        | described(
            "validation_fraction",
            "The share or number of rows that early stopping sets aside, class by class, unless "
            "given `X_val`. None watches the training rows.",
            between(0, 1),
            whole(1),
            NONE,
        )
    )
    _rounds_name = "max_iter"

    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0
    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    early_stopping: Any = "auto"
    scoring: Any = "loss"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        cv: Any = None,
    ) -> Self:
        """Grow the trees. A row of weight zero is left out.

        Early stopping watches `X_val`, or else sets rows aside in the way of a splitter `cv`. That
        and subsamples keep `groups` whole.
        """
        self._fit_atomically(
            Given(X, y, sample_weight, groups), X_val, y_val, sample_weight_val, cv
        )
        return self

    def _fit(self, given: Given, X_val: Any, y_val: Any, weights_val: Any, cv: Any) -> None:
        goes_on = self._goes_on()
        X, data = given.X, self._read_training_set(given, self, goes_on)
        parts = [(X, data)]
        if X_val is not None or y_val is not None:
            parts.append((X_val, self._read_validation_set(X_val, y_val, weights_val)))
        elif weights_val is not None:
            raise ValueError("sample_weight_val is provided, but X_val and y_val were not.")
        self._choose_stopping(data.n_rows, len(parts) > 1)
        if self.do_early_stopping_ and len(parts) == 1 and self.validation_fraction is not None:
            # Drawn as scikit-learn draws it, so that both watch the same rows.
            seed = np.random.RandomState(self._seed).randint(2**32 - 1, dtype=np.uint64)
            parts = [(X, part) for part in hold_out(data, self.validation_fraction, int(seed), cv)]
        self._set_loss(
            self._choose_loss([part.kept(part.target.values) for _, part in parts]),
            parts[0][1],
            goes_on,
        )
        if not goes_on:
            self.train_score_, self.validation_score_ = np.empty(0), np.empty(0)

        stopper = Stopper(self, parts)
        starts = [(part, self._first_scores(None, part.n_rows)) for _, part in parts]
        self._boost(*self._tree_rules(), starts, stopper)
        self._keep_best_rounds(stopper)

    def _choose_stopping(self, n_rows: int, has_validation: bool) -> None:
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = n_rows > _MOST_ROWS_UNWATCHED or has_validation

    def _tree_rules(self) -> tuple[DecisionTreeRegressor, Restraints]:
        tree = DecisionTreeRegressor(**{name: getattr(self, name) for name in _TREE_NAMES.split()})
        return tree, Restraints(self.l2_regularization, self.max_features, *self._interactions())

    def _keep_best_rounds(self, stopper: Stopper) -> None:
        if stopper.is_on and len(self._rates) > stopper.first_round:
            n_kept = _best_round(stopper.deciding, stopper.first_round)
            self._ensemble = self._ensemble.part(
                0, n_kept * self.n_trees_per_iteration_
            ).compacted()
            self._rates = self._rates[:n_kept]
            self.train_score_, self.validation_score_ = (
                np.array(s[: n_kept + 1]) for s in stopper.scores
            )

    def _rounds_kept(self, most: int) -> int:
        if not self.do_early_stopping_:
            return most
        scores = self.validation_score_ if len(self.validation_score_) else self.train_score_
        return _best_round(scores[: most + 1], 0)

    def _read_validation_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        if X is None or y is None:
            given, lacking = ("y_val", "X_val") if X is None else ("X_val", "y_val")
            raise ValueError(f"{given} is provided, but {lacking} was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False, "
                "so nothing would use them."
            )
        numbers = self._read(X)
        n_rows, classes = numbers.shape[0], self._classes()
        try:
            target = (read_classes if classes else read_numbers)(y, n_rows, False)
        except ValueError as error:
            raise ValueError(f"In y_val: {error}") from None
        if target.n_columns > 1:
            raise ValueError(f"y_val should be a 1d array, not one of shape {target.values.shape}.")
        target = among_classes(target, classes, "Beside y, y_val") if classes else target
        weights = read_weights(sample_weight, n_rows)
        return TrainingSet(numbers, target, weights, None, None)

    def _interactions(self) -> tuple[int, list[list[int]]]:
        """The most distinct columns on a path, and the groups that it must keep to."""
        given, n_columns = self.interaction_cst, self.n_features_in_
        if given is None or isinstance(given, str):
            return {"no_interactions": 1, "pairwise": 2}.get(str(given), n_columns + 1), []
        try:
            groups = [set(group) for group in given]
        except TypeError:
            raise ValueError(
                f"Interaction constraints must be a sequence of tuples or lists, got: {given!r}."
            ) from None
        for group in groups:
            if not all(isinstance(at, Integral) and 0 <= int(at) < n_columns for at in group):
                raise ValueError(
                    "Interaction constraints must consist of integer indices in "
                    f"[0, n_features - 1] = [0, {n_columns - 1}], specifying the position of "
                    f"features, got {group!r}."
                )
        groups.append(set(range(n_columns)).difference(*groups))
        return n_columns + 1, [sorted(group) for group in groups if group]

    @property
    def n_iter_(self) -> int:
        check_is_fitted(self)
        return len(self._rates)

    def get_metadata_routing(self) -> Any:
        """What this estimator asks for. Under automatic requests, that includes `X_val`."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):  # from scikit-learn 1.10
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests


@estimator
class HistGradientBoostingClassifier(BoostedClassifier, HistGradientBoosting):
    """A sum of trees on binned columns, each fitted to the errors of those before."""

    _parameters: ClassVar = described(
        "loss",
        f"What to lower.{_OWN_LOSS} There `y_true` holds positions in `classes_`, and `raw` log "
        "odds, or for three or more classes a column of logarithms for each.",
        words("log_loss"),
        FUNCTION,
    )

    loss: Any = dataclasses.field(default="log_loss", kw_only=False)
    class_weight: Any = None

    def _class_factors(self, class_weight: Any, target: Target, sample_weight: Any) -> np.ndarray:
        return super()._class_factors(*by_label_or_position(class_weight, target), sample_weight)

    def _choose_loss(self, _: list[np.ndarray]) -> Loss:
        return Loss.named(self.loss, self.n_classes_)


@estimator
class HistGradientBoostingRegressor(BoostedRegressor, HistGradientBoosting):
    """A sum of trees on binned columns, each fitted to the errors of those before."""

    _parameters: ClassVar = (
        described(
            "loss",
            "What to lower. 'poisson', 'gamma' and 'tweedie' fit the logarithm of the mean. "
            f"'huber' is squared for small errors and absolute for large.{_OWN_LOSS} `predict` "
            "then returns `raw`.",
            words(
                "squared_error",
                "absolute_error",
                "huber",
                "quantile",
                "poisson",
                "gamma",
                "tweedie",
            ),
            FUNCTION,
        )
        | described(
            "quantile",
            "The quantile to predict; for 'huber', the share of the errors that count as small, by "
            "default 0.9.",
            between(0, 1),
            NONE,
        )
        | described(
            "power", "For 'tweedie': the variance grows as this power of the mean.", number(1, 2)
        )
    )

    loss: Any = dataclasses.field(default="squared_error", kw_only=False)
    quantile: float | None = None
    power: float = 1.5

    def _choose_loss(self, ys: list[np.ndarray]) -> Loss:
        if self.loss == "quantile" and self.quantile is None:
            raise ValueError("loss='quantile' needs the parameter `quantile`.")
        loss, least = (
            Loss.named(self.loss, 0, self.quantile or 0.9, self.power),
            min(y.min() for y in ys),
        )
        if loss.is_logarithmic and loss.power == 2 and least <= 0:
            raise ValueError(f"loss={self.loss!r} requires strictly positive y, and y_val.")
        if loss.is_logarithmic and (least < 0 or not ys[0].any()):
            raise ValueError(
                f"loss={self.loss!r} requires non-negative y and sum(y) > 0, and no y_val below 0."
            )
        return loss
