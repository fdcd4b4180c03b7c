"""The rows on which candidates are fitted and scored, shared by all of them."""

import time
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.utils import _safe_indexing, indexable

from weald.assess.estimates import constant_answers, scores_of
from weald.assess.metrics import Metric
from weald.assess.models import row_count
from weald.assess.trial import baseline_answer
from weald.assess.truth import Truth
from weald.encoding.memo import Memo
from weald.estimators.base import Model
from weald.estimators.boosting import Boosting
from weald.estimators.hold_out import Split, split_like, splits_of
from weald.estimators.targets import read_groups, read_weights

N_FOLDS = 5


class Rows(NamedTuple):
    """What a fit is given."""

    table: Memo
    y: Any
    sample_weight: np.ndarray | None
    groups: np.ndarray | None
    splits: list[Split] | None = None  # of the whole table, if the user chose them
    places: np.ndarray | None = None  # of these rows in the whole table

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, groups: Any) -> "Rows":
        (X,), n_rows = indexable(X), row_count(X)
        return cls(Memo(X), y, read_weights(sample_weight, n_rows), read_groups(groups, n_rows))

    def take(self, rows: np.ndarray) -> "Rows":
        parts = self.table.table, self.y, self.sample_weight, self.groups
        X, y, weights, groups = (None if a is None else _safe_indexing(a, rows) for a in parts)
        return Rows(Memo(X), y, weights, groups, self.splits, rows)

    def unshared(self) -> "Rows":
        """For a fit that is timed, encoding included."""
        return self._replace(table=Memo(self.table.table))

    def fit(self, model: Any) -> float:
        """Returns the seconds that it took."""
        last, prefix = model, ""
        while hasattr(last, "steps") and isinstance(last, sklearn.pipeline.Pipeline):
            last, prefix = last[-1], f"{prefix}{last.steps[-1][0]}__"
        options: dict[str, Any] = {"sample_weight": self.sample_weight}
        if getattr(last, "_takes_groups", False):
            options["groups"] = self.groups
        if isinstance(last, Boosting):
            options["cv"] = self._early_stopping(last)
        options = {prefix + name: value for name, value in options.items() if value is not None}
        start = time.perf_counter()
        model.fit(self.table if isinstance(model, Model) else self.table.table, self.y, **options)
        return time.perf_counter() - start

    def _early_stopping(self, booster: Any) -> list[Split] | None:
        if self.splits is None or self.places is None:
            return self.splits
        size = booster.validation_fraction
        if not isinstance(size, (int, float)) or not 0 < size < len(self.places) - 1:
            return None
        parts = split_like(self.splits, self.places, size)
        if parts is None:
            return None
        fitted, watched = (np.flatnonzero(np.isin(self.places, part)) for part in parts)
        return [(fitted, watched)]


class Fold(NamedTuple):
    training: Rows
    table: Memo | None  # to score; None for the training rows, out of bag
    truth: Truth
    baseline: np.ndarray

    def baseline_score(self, metric: Metric) -> float:
        answers = constant_answers(metric, self.baseline, self.truth)
        return float(scores_of(metric, answers, self.truth)[0])


def choose_splits(cv: Any, rows: Rows, truth: Truth, seed: int) -> tuple[Rows, list[Split]]:
    """A splitter that the user chose also governs the early stopping of fits to `rows`."""
    groups = rows.groups
    if cv is None and groups is None:
        return rows, _dealt(truth, seed)
    is_own = cv is not None and not isinstance(cv, Integral)
    if groups is not None and not is_own:
        if (n_groups := int(groups.max()) + 1) < (cv or 2):
            raise ValueError(f"Cross-validation needs {cv or 2} groups, and there are {n_groups}.")
        cv = sklearn.model_selection.GroupKFold(
            cv or min(N_FOLDS, n_groups), shuffle=True, random_state=seed
        )
    splitter = sklearn.model_selection.check_cv(cv, truth.y, classifier=truth.classes is not None)
    splits = splits_of(splitter, rows.table.table, truth.y, groups)
    return rows._replace(splits=splits if is_own else None), splits


def deal(rng: np.random.Generator, n_units: int, classes: Any, n_hands: int) -> np.ndarray:
    """Each unit's hand. Shuffled units are dealt in turn, class by class if they have any."""
    order = rng.permutation(n_units)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    return order.argsort() % n_hands


def _dealt(truth: Truth, seed: int) -> list[Split]:
    """Shuffled folds, with each class dealt evenly however rare it is."""
    if len(truth) < 2 * N_FOLDS:
        raise ValueError(f"Cross-validation needs {2 * N_FOLDS} rows, and there are {len(truth)}.")
    classes = None if truth.classes is None else truth.y
    folds = deal(np.random.default_rng(seed), len(truth), classes, N_FOLDS)
    return [(np.flatnonzero(folds != at), np.flatnonzero(folds == at)) for at in range(N_FOLDS)]


def folds_of(rows: Rows, truth: Truth, splits: list[Split]) -> Iterator[Fold]:
    """One at a time, so that only one copy of the table is held."""
    for fitted, scored in splits:
        table = Memo(_safe_indexing(rows.table.table, scored))
        yield Fold(rows.take(fitted), table, truth[scored], baseline_answer(truth[fitted]))
