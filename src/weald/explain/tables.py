"""Columns of a user's table, whichever library holds it."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from weald.encoding.sources import as_source


def column_names(X: Any, model: Any = None) -> list[str]:
    source = as_source(X)
    names = (
        source.columns
        if isinstance(source, nw.DataFrame)
        else getattr(model, "feature_names_in_", None)
    )
    return [f"x{at}" for at in range(source.shape[1])] if names is None else list(map(str, names))


def position_of(column: Any, names: list[str]) -> int:
    if isinstance(column, (int, np.integer)) and 0 <= column < len(names):
        return int(column)
    if column not in names:
        raise ValueError(f"There is no column {column!r}; the first are {names[:8]}.")
    return names.index(column)


def spliced(X: Any, rows: np.ndarray, donors: np.ndarray, columns: Any) -> Any:
    """Some rows, with these columns taken from the donor rows. No dtype changes."""
    source = as_source(X)
    if isinstance(source, nw.DataFrame):
        own, given = (nw.maybe_reset_index(source[each]) for each in (rows, donors))
        return own.with_columns(given[:, int(at)] for at in columns).to_native()
    if issparse(source):
        is_given = np.isin(np.arange(source.shape[1]), columns)
        return (source[rows].multiply(~is_given) + source[donors].multiply(is_given)).tocsr()
    own = source[rows]
    own[:, columns] = source[:, columns][donors]
    return own
