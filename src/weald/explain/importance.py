"""`importance`: how much each column matters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from weald.assess.metrics import BRIER, find_metric
from weald.assess.models import unwrapped
from weald.assess.printing import Result, Section
from weald.assess.trial import TRAINING, Trial
from weald.estimators.averaging import Averaging
from weald.estimators.base import Model
from weald.estimators.parameters import whole
from weald.explain.impurity import unseen_gains
from weald.explain.permutation import by_predicting, by_rerouting
from weald.explain.tables import column_names, position_of

METHODS = "permutation", "oob_impurity", "impurity"
_SHOWN = 15
_ENOUGH_DRAWS, _MOST_REPEATS = 10_000, 5  # rows times repeats; beyond, the rows' own noise rules


@dataclass(frozen=True, repr=False, eq=False)
class Importance(Result):
    """In the order of the columns. A group stands where its first column does."""

    names: list[str]
    values: np.ndarray
    spread: np.ndarray  # standard errors: from the rows for permutations, else from the trees
    method: str
    unit: str
    rows: str

    def _sections(self) -> list[Section]:
        order = np.argsort(-self.values, kind="stable")
        table = [[self.names[at], self.values[at], self.spread[at]] for at in order[:_SHOWN]]
        more = f"; the first {_SHOWN} of {len(order):,}" * (len(order) > _SHOWN)
        spread = "spread by rows" if self.method == "permutation" else "spread by seed"
        return [
            f"Importance by {self.method} on {self.rows} rows{more}",
            [["column", self.unit, spread], *table],
        ]


def importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    method: str = "permutation",
    *,
    metric: Any = None,
    column_groups: Mapping[str, Any] | None = None,
    n_repeats: int | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = 0,
) -> Importance:
    """How much each column matters to a fitted model.

    Parameters
    ----------
    model : estimator
        Of a pipeline, the last step is explained, in terms of the columns that it is given.
    X, y : table and targets
        Held-out rows, or the training table of a model with bags, which is then taken out of bag.
    method : 'permutation', 'oob_impurity' or 'impurity'
        The fall in the score when a column comes from another row; the gain of its splits on rows
        that the tree did not see; or `feature_importances_`, which needs no rows.
    metric : str or scorer
        For permutations: by default R², or the Brier score.
    column_groups : dict
        Lists of columns, by a name for each, that count as one and are permuted together.
    n_repeats : int
        Donors for each row. By default 5, falling to 1 at 10,000 rows.
    sample_weight, groups : array-like
        Of the rows, as in `evaluate`.
    random_state : int, RandomState or None
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
    if method == "impurity":
        return _by_impurity(model, column_groups)
    if X is None or y is None:
        raise ValueError(f"method={method!r} needs X and y.")
    trial = Trial(model, X, y, sample_weight, groups)
    form = trial.model._as_sum() if isinstance(trial.model, Model) else None
    trial.prefer_unseen_rows(may_go_out_of_bag=form is not None)
    names, places = _grouped(column_names(trial.table, trial.model, trial.steps), column_groups)
    if method == "oob_impurity":
        if form is None or not form.is_mean:
            raise ValueError("method='oob_impurity' needs a tree, a forest or bagged trees.")
        return Importance(
            names, *_over_trees(unseen_gains(trial), places), method, "gain", trial.rows
        )

    if n_repeats is None:
        n_repeats = min(math.ceil(_ENOUGH_DRAWS / len(trial.truth)), _MOST_REPEATS)
    if not whole(1).accepts(n_repeats):
        raise ValueError(f"n_repeats must be a whole number from 1, not {n_repeats!r}.")
    if len(trial.truth) < 2:
        raise ValueError("Permuting needs at least two rows.")
    if metric is None and hasattr(trial.model, "predict_proba"):
        metric = BRIER.name
    chosen, rng = find_metric(metric, trial.truth, trial.model), check_random_state(random_state)
    if form is None:
        estimates = by_predicting(trial, chosen, places, n_repeats, rng)
    else:
        estimates = by_rerouting(trial, form, chosen, places, n_repeats, rng)
    falls = [estimates.one(0, less=at) for at in range(1, len(estimates.scores))]
    values, spread = np.array([(fall.score, fall.error) for fall in falls]).T
    return Importance(names, values, spread, method, f"fall in {chosen.name}", trial.rows)


def _by_impurity(model: Any, column_groups: Mapping[str, Any] | None) -> Importance:
    model, _, steps, _ = unwrapped(model, None)
    if isinstance(model, Averaging):
        shares = model._importances_by_tree()
        shares /= shares.sum(axis=1).mean() or 1.0
    else:
        shares = model.feature_importances_[None]
    names, places = _grouped(column_names(shares, model, steps), column_groups)
    return Importance(names, *_over_trees(shares, places), "impurity", "share", TRAINING)


def _over_trees(gains: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gains = np.array([np.bincount(places, of_tree) for of_tree in gains])
    return gains.mean(axis=0), gains.std(axis=0) / math.sqrt(len(gains) - 1 or math.nan)


def _grouped(
    names: list[str], column_groups: Mapping[str, Any] | None
) -> tuple[list[str], np.ndarray]:
    """The names of the groups and of the other columns, and each column's place among them."""
    if not isinstance(column_groups or {}, Mapping):
        raise TypeError("column_groups must be a dict of lists of columns, by a name for each.")
    leaders, titles, is_taken = np.arange(len(names)), list(names), np.zeros(len(names), bool)
    for title, listed in (column_groups or {}).items():
        columns = [position_of(c, names) for c in ([listed] if np.isscalar(listed) else listed)]
        if not columns or is_taken[columns].any():
            raise ValueError(f"The group {title!r} is empty, or has a column of another group.")
        leaders[columns], titles[min(columns)], is_taken[columns] = min(columns), str(title), True
    firsts, places = np.unique(leaders, return_inverse=True)
    return [titles[at] for at in firsts], places
