"""Setting rows aside for early stopping."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import sklearn

from weald.estimators.base import TrainingSet

Split = tuple[np.ndarray, np.ndarray]  # the rows to fit, and those to score


def hold_out(data: TrainingSet, size: float, seed: int, cv: Any) -> list[TrainingSet]:
    """The rows to fit and those to watch."""
    y, rows = data.target.values, data.kept(np.arange(len(data.target.values)))
    parts = None
    if cv is not None:
        splitter = sklearn.model_selection.check_cv(cv, y, classifier=bool(data.target.classes))
        parts = split_like(splits_of(splitter, data.X, y, data.groups), rows, size)
    if parts is None and data.groups is not None:
        parts = _split_groups(rows, data.groups[rows], size, seed)
    fitted, watched = parts or _split_classes(rows, y if data.target.classes else None, size, seed)
    if data.target.classes and parts is None and not np.isin(y[watched], y[fitted]).all():
        raise ValueError(
            "The training data after the early stopping split would lack a class. Lower "
            "validation_fraction, or do not stop early."
        )
    return [data._replace(rows=np.sort(part)) for part in (fitted, watched)]


def splits_of(splitter: Any, X: Any, y: np.ndarray, groups: np.ndarray | None) -> list[Split]:
    """Only a splitter that runs forward in time may part a group."""
    takes_groups = not hasattr(splitter, "get_metadata_routing") or (
        groups is not None and splitter.get_metadata_routing().consumes("split", ["groups"])
    )
    every = np.arange(len(y))
    splits = [
        (every[a], every[b]) for a, b in splitter.split(X, y, groups if takes_groups else None)
    ]
    if not splits or not all(len(fitted) and len(scored) for fitted, scored in splits):
        raise ValueError("cv must give at least one split, each with rows to fit and to score.")
    parts_groups = groups is not None and any(
        np.isin(groups[b], groups[a]).any() for a, b in splits
    )
    if parts_groups and not _run_forward(splits):
        raise ValueError(
            "cv puts rows of one group on both sides of a split. Use a splitter that takes groups, "
            "such as GroupKFold, or leave cv out."
        )
    return splits


def _run_forward(splits: Sequence[Split]) -> bool:
    return all(fitted.max() < scored.min() for fitted, scored in splits)


def split_like(splits: Sequence[Split], rows: np.ndarray, size: float) -> Split | None:
    """Part `rows` in the way of `splits`, or None if they tell nothing about these rows.

    A lone split of these rows stands. If the splits run forward, the last rows are watched.
    Otherwise whole folds are, from the last.
    """
    fitted, watched = (rows[np.isin(rows, part)] for part in splits[0])
    if len(splits) == 1 and len(fitted) and len(watched):
        return fitted, watched
    n_watched = count_watched(size, len(rows))
    if _run_forward(splits):
        fitted, watched = np.split(np.sort(rows), [-n_watched])
        gap = min(scored.min() - earlier.max() for earlier, scored in splits)
        apart = fitted[fitted <= watched[0] - gap]
        return apart if len(apart) else fitted, watched
    is_watched = np.zeros(len(rows), bool)
    for _, scored in reversed(splits):
        with_fold = is_watched | np.isin(rows, scored)
        if is_watched.sum() >= n_watched or with_fold.all():
            break
        is_watched = with_fold
    return (rows[~is_watched], rows[is_watched]) if is_watched.any() else None


def count_watched(size: float, n_rows: int) -> int:
    n_watched = int(size) if isinstance(size, Integral) else int(np.ceil(size * n_rows))
    if not 0 < n_watched < n_rows:
        raise ValueError(f"validation_fraction={size} cannot be taken from {n_rows} rows.")
    return n_watched


def _split_groups(rows: np.ndarray, groups: np.ndarray, size: float, seed: int) -> Split:
    """Groups are drawn until they have enough rows. One that has most of all rows is fitted."""
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    if len(order) < 2:
        raise ValueError("Early stopping needs at least two groups.")
    order = order[np.argsort(2 * sizes[order] > len(rows), kind="stable")][:-1]
    n_drawn = np.searchsorted(np.cumsum(sizes[order]), count_watched(size, len(rows))) + 1
    is_watched = np.isin(groups, order[:n_drawn])
    return rows[~is_watched], rows[is_watched]


def _split_classes(rows: np.ndarray, y: np.ndarray | None, size: float, seed: int) -> Split:
    """scikit-learn's split, wherever it can split by class."""
    alone, strata = rows[:0], None
    if y is not None:
        is_alone = (np.bincount(labels := y[rows].astype(np.intp)) == 1)[labels]
        alone, rows, strata = rows[is_alone], rows[~is_alone], labels[~is_alone]
    n_fewer = min(n_watched := count_watched(size, len(rows)), len(rows) - n_watched)
    if strata is not None and n_fewer < np.count_nonzero(np.bincount(strata)):
        strata = None
    fitted, watched = sklearn.model_selection.train_test_split(
        rows, test_size=size, stratify=strata, random_state=seed
    )
    return np.append(fitted, alone), watched
