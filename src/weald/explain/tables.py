"""Columns of a user's table, whichever library holds it."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from weald.encoding.sources import as_source


def column_names(X: Any, model: Any = None, steps: Sequence[Any] = ()) -> list[str]:
    """Of X, which has come through a pipeline's `steps`."""
    source, names = as_source(X), getattr(model, "feature_names_in_", None)
    if isinstance(source, nw.DataFrame):
        names = source.columns
    elif names is None and steps and all(hasattr(step, "get_feature_names_out") for step in steps):
        for step in steps:
            names = step.get_feature_names_out(names)
    return [f"x{at}" for at in range(source.shape[1])] if names is None else list(map(str, names))


def position_of(column: Any, names: list[str]) -> int:
    if isinstance(column, (int, np.integer)) and 0 <= column < len(names):
        return int(column)
    if str(column) not in names:
        raise ValueError(f"There is no column {column!r}; the first are {names[:8]}.")
    return names.index(str(column))


def spliced(X: Any, rows: np.ndarray, donors: np.ndarray, columns: Any) -> Any:
    """Some rows, with these columns taken from the donor rows. No dtype changes."""
    source = as_source(X)
    if isinstance(source, nw.DataFrame):
        given = (nw.maybe_reset_index(source[:, int(at)][donors]) for at in columns)
        return nw.maybe_reset_index(source[rows]).with_columns(given).to_native()
    if issparse(source):
        own, given = source[rows], source[donors]
        own.data[np.isin(own.indices, columns)] = 0
        given.data[~np.isin(given.indices, columns)] = 0
        return own + given
    own = source[rows]
    own[:, columns] = source[:, columns][donors]
    return own
