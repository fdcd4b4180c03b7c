"""Lazy predictions, a partition at a time."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from weald.dask.partitions import by_rows, is_frame


def predict(model: Any, X: Any) -> Any:
    """`model.predict`: a Dask array for an array, and a series for a data frame."""
    check_is_fitted(model)
    if model.n_outputs_ > 1:
        kind = np.result_type(*model._classes()) if model._classes() else float
        return _lazily(model, "predict", X, kind, list(range(model.n_outputs_)))
    return _lazily(model, "predict", X, getattr(model, "classes_", np.empty(0)).dtype, None)


def predict_proba(model: Any, X: Any) -> Any:
    """`model.predict_proba`: a Dask array for an array, or a data frame with a column a class."""
    check_is_fitted(model)
    if not hasattr(model, "predict_proba") or model.n_outputs_ > 1:
        raise TypeError("predict_proba needs a classifier of one column of classes.")
    return _lazily(model, "predict_proba", X, float, model.classes_.tolist())


def _lazily(model: Any, method: str, X: Any, dtype: Any, columns: list[Any] | None) -> Any:
    if not dask.is_dask_collection(X):
        raise TypeError(f"X must be a Dask array or data frame; model.{method} takes any other.")
    alone = copy.copy(model)
    alone.n_jobs = 1  # Dask has a thread for each core already
    # As one node of the graph, it goes to each worker once.
    shared = dask.delayed(alone, traverse=False)
    none = np.empty((0, len(columns)) if columns else 0, dtype)
    if is_frame(X):
        meta = _labelled(X._meta, alone, method, none, columns)
        return X.map_partitions(_labelled, shared, method, none, columns, meta=meta)
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, not the shape {X.shape}.")
    chunks = (X.chunks[0], *((size,) for size in none.shape[1:]))
    dropped = [] if columns else [1]
    return da.map_blocks(
        _answers, by_rows(X), shared, method, none, chunks=chunks, drop_axis=dropped, meta=none
    )


def _answers(rows: Any, model: Any, method: str, none: np.ndarray) -> np.ndarray:
    return getattr(model, method)(rows) if len(rows) else none


def _labelled(rows: Any, model: Any, method: str, none: np.ndarray, columns: Any) -> Any:
    import pandas as pd

    answers = _answers(rows, model, method, none)
    if columns:
        return pd.DataFrame(answers, rows.index, columns)
    return pd.Series(answers, rows.index, answers.dtype, "prediction")
