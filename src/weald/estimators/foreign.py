"""Fitting and asking the members of an ensemble whose base is not a tree."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from weald.estimators.averaging import Draw
from weald.training.averaging import is_left_out


def each_member(
    work: Callable[..., Any], tasks: Iterable[Any], n_jobs: int | None
) -> Iterator[Any]:
    """`work(*task)` through joblib, in order, so that no sum depends on `n_jobs`."""
    return Parallel(n_jobs, return_as="generator")(delayed(work)(*task) for task in tasks)


def _own_columns(X: Any, draw: Draw) -> Any:
    return X if draw.columns is None else X[:, draw.columns]


def seeded_copy(base: Any, seed: int) -> Any:
    member, rng = clone(base), np.random.default_rng(seed)
    for name in sorted(member.get_params()):
        if name.rpartition("__")[2] == "random_state":
            member.set_params(**{name: int(rng.integers(2**31 - 1))})
    return member


def fit_member(
    base: Any, draw: Draw, X: Any, y: np.ndarray, takes_weights: bool, params: dict[str, Any]
) -> Any:
    """A member that takes weights sees all rows, each weighing its copies; others see the draws."""
    member = seeded_copy(base, draw.seed)
    if takes_weights:
        weights = draw.bags.in_table(draw.bags.copies(draw.seed) * draw.bags.copy_weights, len(y))
        member.fit(_own_columns(X, draw), y, **params, sample_weight=weights)
    else:
        rows = draw.bags.samples(draw.seed)
        drawn = {name: _of_rows(value, rows, len(y)) for name, value in params.items()}
        member.fit(_own_columns(X[rows], draw), y[rows], **drawn)
    return member


def _of_rows(value: Any, rows: np.ndarray, n_rows: int) -> Any:
    """Metadata with an item for each row follows the draws."""
    if isinstance(value, (list, tuple)):
        return [value[row] for row in rows] if len(value) == n_rows else value
    if getattr(value, "shape", ())[:1] != (n_rows,):
        return value
    return value.tocsr()[rows] if issparse(value) else getattr(value, "iloc", value)[rows]


def answer(
    member: Any, draw: Draw, X: Any, method: str, n_classes: int, params: dict[str, Any]
) -> np.ndarray:
    """A member's answer by `method`. With classes it is `[row, class]`, whichever it has seen."""
    answers = np.asarray(getattr(member, method)(_own_columns(X, draw), **params))
    if not n_classes:
        return answers.astype(float)
    if method == "predict":
        return (answers[:, None] == np.arange(n_classes)).astype(float)
    full = np.full((len(answers), n_classes), -np.inf if method == "predict_log_proba" else 0.0)
    full[:, np.asarray(member.classes_, np.intp)] = answers
    return full


def answer_left_out(
    member: Any, draw: Draw, X: Any, method: str, n_classes: int, in_bag: np.ndarray | None
) -> tuple[np.ndarray, Any]:
    n_rows = X.shape[0]
    rows = np.arange(n_rows) if in_bag is None else np.flatnonzero(is_left_out(in_bag, n_rows))
    if len(rows) == 0:
        return rows, 0.0
    return rows, answer(member, draw, X[rows], method, n_classes, {}).reshape(len(rows), -1)
