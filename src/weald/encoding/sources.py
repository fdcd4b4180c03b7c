"""The tables that users bring, and what their columns hold."""

import datetime
from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from weald.encoding.labels import as_array, is_missing
from weald.encoding.memo import table_of

Source: TypeAlias = Any  # a Narwhals frame, a two-dimensional array or a CSR matrix
Column: TypeAlias = nw.Series | np.ndarray
_TEXT = (nw.String, nw.Categorical, nw.Enum)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_DURATIONS = np.timedelta64, datetime.timedelta, datetime.time


def as_source(X: Any) -> Source:
    """X with at least one row and column."""
    X = table_of(X)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    if issparse(X):
        X = check_array(X.tocsr(), accept_sparse=True, ensure_all_finite=False, input_name="X")
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return X
    if isinstance(X, (list, tuple)):
        X = as_array(X)
    elif not isinstance(X, np.ndarray):
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(f"X is a lazy {type(X).__name__}; collect it, or use weald.dask.")
        if frame is X and hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
            frame = nw.from_arrow(X, backend="polars")  # a batch, or a stream of them
        if isinstance(frame, nw.DataFrame):
            if 0 in frame.shape:
                raise ValueError(f"X has shape {frame.shape}; it needs a row and a column.")
            return frame
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def columns_of(source: Source) -> Sequence[Column]:
    return list(source.T if isinstance(source, np.ndarray) else source.iter_columns())


def as_one_block(source: Source) -> Any:
    """The table as one matrix in its own dtype if it holds nothing but numbers, else None."""
    whole: Any
    if not isinstance(source, nw.DataFrame):
        whole = source
    elif source.implementation.is_pandas():  # the portable schema is slow on thousands of columns
        native = source.to_native()
        is_plain = all(isinstance(d, np.dtype) and d.kind in "iuf" for d in set(native.dtypes))
        whole = native.to_numpy() if is_plain else None
    elif all(dtype.is_integer() or dtype.is_float() for dtype in source.schema.values()):
        whole = source.to_numpy()
    else:
        whole = None
    return whole if whole is not None and whole.dtype.kind in "biuf" else None


def holds_text(column: Column) -> bool:
    """By the dtype, or where that does not tell, by whether the cells are words and blanks."""
    if isinstance(column, nw.Series) and column.dtype != nw.Object:
        return isinstance(column.dtype, _TEXT)
    cells = column.to_numpy() if isinstance(column, nw.Series) else column
    try:
        cells.astype(float)
    except (TypeError, ValueError):
        present = [cell for cell in cells.tolist() if not is_missing(cell)]
        return bool(present) and all(isinstance(cell, (str, bytes)) for cell in present)
    return False


def plain_numbers(column: Column) -> np.ndarray | None:
    """Its cells, if they are numbers as they stand. This is far quicker than asking its dtype."""
    cells = np.asarray(column.to_native()) if isinstance(column, nw.Series) else column
    return cells if cells.ndim == 1 and cells.dtype.kind in "biuf" else None


def as_numbers(column: Column, name: Any) -> np.ndarray:
    """Dates and durations count microseconds, whatever their unit."""
    if isinstance(column, nw.Series):
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            cells = column.to_numpy()
            return cells if cells.dtype.kind in "biuf" else column.cast(nw.Float64).to_numpy()
        if column.dtype in (nw.Datetime, nw.Date):
            return column.dt.timestamp("us").cast(nw.Float64).to_numpy()
        if column.dtype.is_nested():
            raise ValueError(f"Column {name!r} holds a {column.dtype} in each row; flatten it.")
        column = column.to_numpy()
    if column.dtype.kind in "mM":
        start = np.datetime64(0, "us") if column.dtype.kind == "M" else np.timedelta64(0, "us")
        return (column - start) / np.timedelta64(1, "us")
    try:
        if column.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if column.dtype.kind == "O":
            return np.array([_as_number(cell) for cell in column])
        return column.astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {name!r} is read as numbers, but: {error}. "
            "If it holds categories, list it in categorical_features when fitting."
        ) from None


def _as_number(cell: Any) -> float:
    if is_missing(cell):
        return np.nan
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_EPOCH, cell)
    elif type(cell) is datetime.date:
        cell = datetime.datetime.combine(cell, datetime.time())
    if isinstance(cell, datetime.datetime):
        cell = cell.replace(tzinfo=cell.tzinfo or datetime.UTC) - _EPOCH
    return cell / _MICROSECOND if isinstance(cell, datetime.timedelta) else float(cell)


def holds_times(column: Column) -> bool:
    """Dates or durations."""
    if isinstance(column, nw.Series) and column.dtype != nw.Object:
        return column.dtype.is_temporal()
    return isinstance(_first_cell(column), (np.datetime64, datetime.date, *_DURATIONS))


def holds_durations(column: Column) -> bool:
    """A time of day counts as one."""
    if isinstance(column, nw.Series) and column.dtype != nw.Object:
        return column.dtype in (nw.Duration, nw.Time)
    return isinstance(_first_cell(column), _DURATIONS)


def _first_cell(column: Column) -> Any:
    """Of objects, the first that is not missing."""
    cells = column.to_numpy() if isinstance(column, nw.Series) else column
    if cells.dtype.kind != "O":
        return cells[0]
    return next((cell for cell in cells if not is_missing(cell)), None)
