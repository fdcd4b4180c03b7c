"""Reading a table as numbers, the same way at fit and at prediction."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from weald.encoding.labels import factorize, in_label_order, is_missing

Source: TypeAlias = nw.DataFrame | np.ndarray
Column: TypeAlias = nw.Series | np.ndarray
_TEXT = (nw.String, nw.Categorical, nw.Enum)


def as_source(X: Any) -> Source:
    """X as a data frame or a two-dimensional array, with at least one row and column."""
    if isinstance(X, (list, tuple)):
        array = np.asarray(X)
        X = array if array.dtype.kind not in "US" else np.array(X, object)  # numbers stay numbers
    elif not isinstance(X, np.ndarray):
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            if 0 in frame.shape:
                raise ValueError(f"X has shape {frame.shape}; it needs a row and a column.")
            return frame
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    n_columns: int
    names: list[Any] | None
    levels: dict[int, list[Any]]  # of each categorical column; a level reads as its position

    @classmethod
    def learn(
        cls, source: Source, categorical_features: Any, rows: np.ndarray | None = None
    ) -> tuple["Schema", np.ndarray]:
        """The schema of `source`, and its numbers. Only `rows` contribute levels."""
        names = source.columns if isinstance(source, nw.DataFrame) else None
        labelled, levels = {}, {}
        for index in _categorical_columns(source, categorical_features):
            labelled[index] = positions, labels = factorize(_column(source, index))
            used = np.bincount((positions if rows is None else positions[rows]) + 1)[1:]
            levels[index] = in_label_order(labels[i] for i in np.flatnonzero(used))
        schema = cls(source.shape[1], names, levels)
        return schema, schema._numbers(source, labelled)

    @property
    def is_categorical(self) -> np.ndarray:
        mask = np.zeros(self.n_columns, bool)
        mask[list(self.levels)] = True
        return mask

    def read(self, source: Source) -> np.ndarray:
        """The numbers of a table with these columns. An unseen level is NaN."""
        is_named = isinstance(source, nw.DataFrame) and self.names is not None
        if is_named and source.columns != self.names and set(source.columns) == set(self.names):
            raise ValueError(f"X has the columns {source.columns}; at fit they were {self.names}.")
        return self._numbers(source, {i: factorize(_column(source, i)) for i in self.levels})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_positions"}

    @functools.cached_property
    def _positions(self) -> dict[int, dict[Any, int]]:
        return {i: {label: at for at, label in enumerate(found)} for i, found in self.levels.items()}

    def _numbers(
        self, source: Source, labelled: dict[int, tuple[np.ndarray, list[Any]]]
    ) -> np.ndarray:
        if not labelled and _is_all_numbers(source):
            whole = source if isinstance(source, np.ndarray) else source.to_numpy()
            if whole.dtype.kind in "biuf":
                return whole
        numbers = np.empty(source.shape, order="F")
        for index in range(self.n_columns):
            if index in labelled:
                positions, labels = labelled[index]
                self._check_kind_of_labels(index, labels)
                known = [self._positions[index].get(label, np.nan) for label in labels]
                np.array([*known, np.nan]).take(positions, out=numbers[:, index], mode="wrap")
            else:
                numbers[:, index] = _as_numbers(_column(source, index), self._name(index))
        return numbers

    def _check_kind_of_labels(self, index: int, labels: list[Any]) -> None:
        """Text where there were numbers, or the reverse, would make every level unseen."""
        levels = self.levels[index]
        if labels and levels:
            were_text = {isinstance(level, str) for level in (levels[0], levels[-1])}
            if not any(isinstance(label, str) in were_text for label in labels):
                raise ValueError(
                    f"Column {self._name(index)!r} had labels such as {levels[0]!r} at fit, "
                    f"and now has labels such as {labels[0]!r}."
                )

    def _name(self, index: int) -> Any:
        return index if self.names is None else self.names[index]


def _column(source: Source, index: int) -> Column:
    if isinstance(source, np.ndarray):
        return source[:, index]
    return source.get_column(source.columns[index])


def _dtypes(frame: nw.DataFrame) -> list[Any]:
    return frame.schema.dtypes()


def _is_all_numbers(source: Source) -> bool:
    if isinstance(source, np.ndarray):
        return source.dtype.kind in "biuf"
    return all(dtype.is_integer() or dtype.is_float() for dtype in set(_dtypes(source)))


def _categorical_columns(source: Source, categorical_features: Any) -> Sequence[int]:
    n_columns = source.shape[1]
    if categorical_features is None:
        return []
    if isinstance(categorical_features, str):
        if isinstance(source, np.ndarray):
            is_text = source.dtype.kind in "OSUT"
            return [i for i in range(n_columns) if is_text and _holds_text(source[:, i])]
        return [
            index
            for index, dtype in enumerate(_dtypes(source))
            if isinstance(dtype, _TEXT)
            or (dtype == nw.Object and _holds_text(_column(source, index).to_numpy()))
        ]

    chosen = np.asarray(categorical_features)
    if chosen.size == 0:
        return []
    if chosen.dtype.kind == "b":
        if chosen.shape != (n_columns,):
            raise ValueError(
                f"categorical_features set as a boolean mask must have shape ({n_columns},), "
                f"not {chosen.shape}."
            )
        return np.flatnonzero(chosen).tolist()
    if chosen.dtype.kind in "iu":
        if chosen.min() < 0 or chosen.max() >= n_columns:
            raise ValueError(
                f"categorical_features set as integer indices must be in [0, {n_columns - 1}]."
            )
        return np.unique(chosen).tolist()
    names = source.columns if isinstance(source, nw.DataFrame) else []
    if unknown := [name for name in chosen.tolist() if name not in names]:
        raise ValueError(f"categorical_features names {unknown}, but X has no such columns.")
    return sorted({names.index(name) for name in chosen.tolist()})


def _holds_text(cells: np.ndarray) -> bool:
    """Whether a column of an array without a numeric dtype has only words and blanks."""
    try:
        cells.astype(float)
    except (TypeError, ValueError):
        present = [cell for cell in cells.tolist() if not is_missing(cell)]
        return bool(present) and all(isinstance(cell, (str, bytes)) for cell in present)
    return False


def _as_numbers(column: Column, name: Any) -> np.ndarray:
    """Dates and durations count microseconds, whatever their unit."""
    if isinstance(column, nw.Series):
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            cells = column.to_numpy()
            return cells if cells.dtype.kind in "biuf" else column.cast(nw.Float64).to_numpy()
        if column.dtype in (nw.Datetime, nw.Date):
            return column.dt.timestamp("us").cast(nw.Float64).to_numpy()
        column = column.to_numpy()
    if column.dtype.kind in "mM":
        start = np.datetime64(0, "us") if column.dtype.kind == "M" else np.timedelta64(0, "us")
        return (column - start) / np.timedelta64(1, "us")
    try:
        if column.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if column.dtype.kind == "O":
            return np.array([np.nan if is_missing(cell) else float(cell) for cell in column])
        return column.astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {name!r} is read as numbers, but: {error}. "
            "If it holds categories, list it in categorical_features when fitting."
        ) from None
