"""The mean answer as one column runs through its values."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from weald.assess.models import check_task, unwrapped
from weald.encoding.labels import factorize
from weald.encoding.sources import as_numbers, as_source, holds_text
from weald.explain.tables import column_names, position_of, spliced

_MOST_ROWS, _MOST_CELLS, _MOST_POINTS, _MOST_LEVELS = 500, 2**18, 40, 15
_TRIMMED = 0.01  # of the rows at either end


class Dependence(NamedTuple):
    name: str
    values: Any  # of the column: numbers, dates, or the commonest labels
    is_categorical: bool
    n_omitted: int  # rarer labels
    means: np.ndarray  # [value, output]: predictions, or each class's probability


def partial_dependence(model: Any, X: Any, column: Any) -> Dependence:
    """Each value is given to a sample of the rows. It comes from a real row, so any dtype works."""
    source, names, (last, _, steps, _) = (
        as_source(X),
        column_names(X, model),
        unwrapped(model, None),
    )
    if isinstance(getattr(last, "classes_", None), list):
        raise ValueError("partial_dependence takes a classifier of one target.")
    at, n_rows = position_of(column, names), source.shape[0]
    cells = source[:, [at]].toarray()[:, 0] if issparse(source) else source[:, at]
    is_categorical = holds_text(cells) or (not steps and at in getattr(last, "categories_", ()))
    is_categorical |= str(cells.dtype).lower().startswith("bool")
    n_omitted = 0
    if is_categorical:
        positions, _ = factorize(cells)
        _, donors, counts = np.unique(positions, return_index=True, return_counts=True)
        donors, n_omitted = (
            donors[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]],
            max(len(donors) - _MOST_LEVELS, 0),
        )
    else:
        numbers = as_numbers(cells, names[at]).astype(float)
        donors = np.argsort(numbers)
        donors = donors[np.isfinite(numbers[donors])]
        firsts = np.unique(numbers[donors], return_index=True)[1]
        if len(firsts) > _MOST_POINTS:  # half go by the rows, and half by the distinct values
            shares = np.linspace(_TRIMMED, 1 - _TRIMMED, _MOST_POINTS // 2)
            by_rows = firsts.searchsorted(shares * len(donors), "right") - 1
            firsts = firsts[np.union1d(by_rows, (shares * len(firsts)).astype(int))]
        donors = donors[firsts]
    if not len(donors):
        raise ValueError(f"Column {names[at]!r} has no values.")
    rows = np.random.default_rng(0).permutation(n_rows)[
        : min(_MOST_ROWS, _MOST_CELLS // len(names) + 10)
    ]
    table = spliced(X, np.tile(rows, len(donors)), donors.repeat(len(rows)), [at])
    answers = model.predict_proba(table) if check_task(model) else model.predict(table)
    values = cells[donors].to_numpy() if isinstance(cells, nw.Series) else cells[donors]
    return Dependence(
        names[at],
        values,
        is_categorical,
        n_omitted,
        np.reshape(answers, (len(donors), len(rows), -1)).mean(axis=1),
    )
