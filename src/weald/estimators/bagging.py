"""Bagging, pasting, random subspaces and random patches."""

import dataclasses
import functools
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from weald.estimators import tree as trees
from weald.estimators.answers import Classifier, Regressor
from weald.estimators.averaging import Averaging, Draw, Grow
from weald.estimators.base import Given, TrainingSet
from weald.estimators.foreign import answer, answer_left_out, each_member, fit_member
from weald.estimators.meta import OnABase
from weald.estimators.parameters import (
    NONE,
    as_count,
    described,
    estimator,
    share,
    whole,
    with_options,
)
from weald.estimators.targets import by_label_or_position, by_position
from weald.estimators.uncertainty import PredictsQuantiles, PredictsSets
from weald.threads import Crew, progress_bar
from weald.training.problem import Target
from weald.training.sampling import draw_columns


@estimator
class Bagging(OnABase, Averaging):
    """The base of bagging."""

    _attributes_text = """
    estimators_features_ : list of ndarray
        The columns that each member drew, and expects to be given.
    """
    _parameters: ClassVar = with_options("max_samples", whole(1), share(), NONE) | described(
        "max_features",
        "How many columns each member draws: a number, or a share.",
        whole(1),
        share(),
    )
    n_estimators: Any = dataclasses.field(default=10, kw_only=False)
    max_features: float = 1.0
    bootstrap_features: bool = False

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the members. Rows are drawn in proportion to their weights, or as whole `groups`.

        `fit_params` reach the base estimator under metadata routing.
        """
        self._fit_atomically(Given(X, y, sample_weight, groups), fit_params)
        return self

    def _fit(self, given: Given, fit_params: dict[str, Any]) -> None:
        if self.warm_start and self.oob_score:
            raise ValueError("Out of bag estimate only available if warm_start=False")
        goes_on, tree = self._goes_on(), self._engine_tree()
        if given.groups is not None and self._base_asks_for("groups"):
            fit_params = fit_params | {"groups": given.groups}
        params = self._routed("fit", "fit", fit_params)
        if goes_on and (tree is None) == self._has_trees:
            raise ValueError("With warm_start, the base cannot change between a tree and another.")
        if tree is not None:
            data = self._read_training_set(given, tree, goes_on)
        else:
            data = self._read_as_given(given, goes_on)
        if data.sample_weight is not None and data.groups is None and not self.bootstrap:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True: without it, weights only decide which rows are drawn.",
                UserWarning,
                stacklevel=4,
            )
        bags, self.estimator_ = self._bags(data, data.kept(data.sample_weight)), self._base()
        if tree is not None:
            self._forget("_foreign")
            grow = self._tree_grower(tree, data, data.kept(data.class_factors))
        else:
            grow = self._foreign_grower(data, params)
        self._add_members(data, bags, grow)
        self._score_out_of_bag(data)

    def _foreign_grower(self, data: TrainingSet, params: dict[str, Any]) -> Grow:
        y = data.target.values.astype(np.intp) if data.target.classes else data.target.values
        base, takes_weights = self._base_for_positions(), self._base_takes_weights()
        if data.groups is not None and data.sample_weight is not None and not takes_weights:
            raise ValueError(
                f"With groups the base gets the weights, and {type(base).__name__} takes none."
            )

        if data.groups is not None and getattr(base, "_takes_groups", False):
            params = params | {"groups": data.groups}

        def grow(model: Bagging, draws: list[Draw]) -> None:
            tasks = [(base, draw, data.X, y, takes_weights, params) for draw in draws]
            members = list(model._foreign) if model._draws else []
            with progress_bar("Fitting members" if self.verbose else None, len(tasks)) as show:
                for done, member in enumerate(each_member(fit_member, tasks, self.n_jobs), 1):
                    members.append(member)
                    show(done)
            model._foreign = members

        return grow

    def _draw_columns(self, seed: int) -> np.ndarray | None:
        n_columns = self.n_features_in_
        n_draws = as_count(self.max_features, n_columns)
        if n_draws > n_columns:
            raise ValueError(f"max_features must be <= n_features, which is {n_columns}.")
        if n_draws == n_columns and not self.bootstrap_features:
            return None
        return draw_columns(seed, n_columns, n_draws, self.bootstrap_features)

    def _class_factors(
        self, class_weight: Any, target: Target, sample_weight: np.ndarray | None
    ) -> np.ndarray:
        return super()._class_factors(*by_label_or_position(class_weight, target), sample_weight)

    def _base_for_positions(self) -> Any:
        base = clone(self._base())
        for name, value in base.get_params().items():
            if name.rpartition("__")[2] == "class_weight" and self._classes():
                base.set_params(**{name: by_position(value, self.classes_)})
        return base

    def _base_asks_for(self, name: str) -> bool:
        is_routed = get_config()["enable_metadata_routing"]
        return is_routed and bool(get_routing_for_object(self._base()).consumes("fit", [name]))

    def _base_takes_weights(self) -> bool:
        if get_config()["enable_metadata_routing"]:
            return self._base_asks_for("sample_weight")
        return has_fit_parameter(self._base(), "sample_weight")

    # Members

    @property
    def estimators_(self) -> list[Any]:
        return self._foreign if self._is_foreign() else super().estimators_

    @estimators_.setter
    def estimators_(self, members: list[Any]) -> None:
        raise AttributeError("A bagging's members go with their columns, and cannot be replaced.")

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        every = np.arange(self.n_features_in_)
        return [every if draw.columns is None else draw.columns for draw in self._fitted_draws()]

    # Asking foreign members

    def _member_method(self, caller: str) -> str:
        """The base's method that answers a call of ours."""
        return caller

    def _routed(self, caller: str, callee: str, params: dict[str, Any]) -> dict[str, Any]:
        if not params:
            return {}
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.{caller} is only "
                f"supported if enable_metadata_routing=True. Got {sorted(params)}."
            )
        return dict(process_routing(self, caller, **params).estimator[callee])

    def get_metadata_routing(self) -> MetadataRouter:
        """How metadata reaches the base estimator."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        for caller in self._answering_methods:
            mapping.add(caller=caller, callee=self._member_method(caller))
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._base(), method_mapping=mapping)

    def _combined(self, X: Any, caller: str, params: dict[str, Any]) -> np.ndarray:
        """The mean of the members' answers; of their exponentials, if they are logarithms."""
        check_is_fitted(self)
        method = self._member_method(caller)
        params = self._routed(caller, method, params)
        if not self._is_foreign():
            return self._answers(self._mean_outputs(X))
        X = self._read(X)
        n_classes = 0 if method == "decision_function" else getattr(self, "n_classes_", 0)
        pairs = zip(self._foreign, self._draws, strict=True)
        tasks = [(member, draw, X, method, n_classes, params) for member, draw in pairs]
        answers = each_member(answer, tasks, self.n_jobs)
        if method == "predict_log_proba":
            return functools.reduce(np.logaddexp, answers) - np.log(len(tasks))
        return functools.reduce(np.add, answers) / len(tasks)

    def _turn_sums(self, X: Any, n_turns: int, in_bag: np.ndarray | None, crew: Crew) -> np.ndarray:
        if not self._is_foreign():
            return super()._turn_sums(X, n_turns, in_bag, crew)
        n_classes, method = getattr(self, "n_classes_", 0), self._member_method("predict")
        sums = np.zeros((X.shape[0], n_turns, n_classes or self.n_outputs_))
        tasks = [
            (member, draw, X, method, n_classes, None if in_bag is None else in_bag[at])
            for at, (member, draw) in enumerate(zip(self._foreign, self._draws, strict=True))
        ]
        for at, (rows, answers) in enumerate(each_member(answer_left_out, tasks, self.n_jobs)):
            sums[rows, at % n_turns] += answers
        return sums[:, :, 1:] if n_classes == 2 else sums


def _base_has_decision_function(bagging: Bagging) -> bool:
    return hasattr(
        bagging._foreign[0] if bagging._is_foreign() else bagging._base(), "decision_function"
    )


@estimator
class BaggingClassifier(PredictsSets, Classifier, Bagging):
    """The vote of copies of a classifier, each fitted on its own draw of rows and columns."""

    _default_tree = trees.DecisionTreeClassifier
    _takes_several_targets = False
    _answering_methods = "predict", "predict_proba", "predict_log_proba", "decision_function"

    voting: str = "soft"

    def _member_method(self, caller: str) -> str:
        if caller == "decision_function":
            return caller
        base = self._base()
        if self._votes_hard() or not hasattr(base, "predict_proba"):
            return "predict"
        return (
            caller if caller == "predict_log_proba" and hasattr(base, caller) else "predict_proba"
        )

    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The mean probability of each class, or under a hard vote its share of the members."""
        return self._combined(X, "predict_proba", params)

    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        combined = self._combined(X, "predict_log_proba", params)
        if self._is_foreign() and self._member_method("predict_log_proba") == "predict_log_proba":
            return combined
        with np.errstate(divide="ignore"):
            return np.log(combined)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The class that wins the vote for each row."""
        return self._decide(self._combined(X, "predict", params))

    @available_if(_base_has_decision_function)
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' decision functions."""
        return self._combined(X, "decision_function", params)


@estimator
class BaggingRegressor(PredictsQuantiles, Regressor, Bagging):
    """The mean of copies of a regressor, each fitted on its own draw of rows and columns."""

    _default_tree = trees.DecisionTreeRegressor
    _answering_methods = ("predict",)

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' predictions."""
        return self._combined(X, "predict", params)
