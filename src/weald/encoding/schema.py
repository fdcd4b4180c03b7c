"""Reading a table as numbers, the same way at fit and at prediction."""

import functools
import itertools
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from weald.encoding.labels import as_array, factorize, in_label_order, is_missing
from weald.threads import Crew

Source: TypeAlias = Any  # a Narwhals frame, a two-dimensional array or a CSR matrix
Column: TypeAlias = nw.Series | np.ndarray
_TEXT = (nw.String, nw.Categorical, nw.Enum)
_COST_OF_A_LABEL = 30


def as_source(X: Any) -> Source:
    """X with at least one row and column."""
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
        cls, source: Source, categorical_features: Any, rows: np.ndarray | None, crew: Crew
    ) -> tuple["Schema", np.ndarray]:
        """The schema of `source`, and its numbers. Only `rows`, if given, contribute levels."""
        names = source.columns if isinstance(source, nw.DataFrame) else None
        whole = _as_one_block(source)
        chosen = _categorical_columns(source, categorical_features, whole is not None)
        schema = cls(source.shape[1], names, {index: [] for index in chosen})

        def learn_levels(index: int, positions: np.ndarray, labels: list[Any]) -> None:
            is_used = np.zeros(len(labels) + 1, bool)
            is_used[positions if rows is None else positions[rows]] = True
            schema.levels[index] = in_label_order(itertools.compress(labels, is_used))

        if whole is not None and not chosen:
            return schema, whole
        return schema, schema._read_columns(source, learn_levels, crew)

    @property
    def is_categorical(self) -> np.ndarray:
        mask = np.zeros(self.n_columns, bool)
        mask[list(self.levels)] = True
        return mask

    def select(self, columns: np.ndarray | None) -> "Schema":
        if columns is None:
            return self
        chosen = columns.tolist()
        levels = {at: self.levels[index] for at, index in enumerate(chosen) if index in self.levels}
        return Schema(len(chosen), self.names and [self.names[index] for index in chosen], levels)

    def check_covers(self, other: "Schema") -> None:
        """Trees that are added to a model must read its columns as the earlier ones do."""
        if other.levels.keys() != self.levels.keys():
            raise ValueError("With warm_start, the same columns must be categorical in each fit.")
        for index, levels in other.levels.items():
            if added := set(levels) - set(self.levels[index]):
                raise ValueError(
                    f"With warm_start, column {self._name(index)!r} may gain no level, but now "
                    f"has {reprlib.repr(in_label_order(added))}."
                )

    def check_order(self, source: Source) -> None:
        names = source.columns if isinstance(source, nw.DataFrame) else None
        if names and self.names and names != self.names and set(names) == set(self.names):
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                "Feature names must be in the same order as they were in fit.\n"
                f"X has {reprlib.repr(names)}; at fit it had {reprlib.repr(self.names)}."
            )

    def read(self, source: Source, crew: Crew) -> np.ndarray:
        """The numbers of a table with these columns. An unseen level is NaN."""
        whole = None if self.levels else _as_one_block(source)
        return (
            self._read_columns(source, self._check_kind_of_labels, crew) if whole is None else whole
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_positions"}

    @functools.cached_property
    def _positions(self) -> dict[int, dict[Any, int]]:
        return {}

    def _read_columns(
        self, source: Source, on_labels: Callable[[int, np.ndarray, list[Any]], None], crew: Crew
    ) -> np.ndarray:
        if issparse(source):
            raise NotImplementedError("Categorical features not supported with sparse inputs")
        numbers, columns = np.empty(source.shape, order="F"), _columns(source)

        def read_column(index: int) -> None:
            if index not in self.levels:
                numbers[:, index] = _as_numbers(columns[index], self._name(index))
                return
            positions, labels = factorize(columns[index])
            on_labels(index, positions, labels)
            if index not in self._positions:
                self._positions[index] = {level: at for at, level in enumerate(self.levels[index])}
            known = [self._positions[index].get(label, np.nan) for label in labels]
            np.array([*known, np.nan]).take(positions, out=numbers[:, index], mode="wrap")

        cost = len(source) * (self.n_columns + _COST_OF_A_LABEL * len(self.levels))
        crew.map(read_column, range(self.n_columns), cost)
        return numbers

    def _check_kind_of_labels(self, index: int, _: np.ndarray, labels: list[Any]) -> None:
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


def _columns(source: Source) -> Sequence[Column]:
    return list(source.T if isinstance(source, np.ndarray) else source.iter_columns())


def _as_one_block(source: Source) -> Any:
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


def _categorical_columns(source: Source, categorical_features: Any, is_numeric: bool) -> list[int]:
    n_columns = source.shape[1]
    if categorical_features is None:
        return []
    if isinstance(categorical_features, str):
        return [] if is_numeric else [i for i, c in enumerate(_columns(source)) if _holds_text(c)]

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
                "categorical_features set as integer indices must be in [0, n_features - 1], "
                f"and X has {n_columns} columns."
            )
        return np.unique(chosen).tolist()
    if chosen.dtype.kind not in "OU":
        raise ValueError("categorical_features must be an array-like of bool, int or str.")
    names = source.columns if isinstance(source, nw.DataFrame) else []
    if unknown := [name for name in chosen.tolist() if name not in names]:
        raise ValueError(f"categorical_features names {unknown}, but X has no such columns.")
    return sorted({names.index(name) for name in chosen.tolist()})


def _holds_text(column: Column) -> bool:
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
