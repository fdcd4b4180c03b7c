"""Finding the distinct labels of a column, whichever library holds it."""

from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

NO_LABEL = -1
_FEW_ROWS = 4000  # which Python numbers sooner than a query starts


def as_array(cells: Any) -> np.ndarray:
    """`np.asarray`, except that numbers and NaN listed beside text do not turn into text."""
    array = np.asarray(cells)
    if array.dtype.kind in "US" and not isinstance(cells, np.ndarray):
        objects = np.array(cells, object)
        if not all(isinstance(cell, (str, bytes)) for cell in objects.flat):
            return objects
    return array


def factorize(column: nw.Series | np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Each row's position in a list of labels, or `NO_LABEL`; and that list, in no set order."""
    if isinstance(column, np.ndarray):
        positions, labels = _factorize_array(column)
    elif column.implementation.is_pandas_like():
        positions, found = column.to_native().factorize()  # many times the portable way's speed
        labels = found.tolist()
    elif len(column) <= _FEW_ROWS or column.dtype == nw.Object:
        positions, labels = _factorize_list(column.to_list())
    else:
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        labels = column.drop_nulls().unique().to_list()
        numbered = column.replace_strict(
            labels, range(len(labels)), default=NO_LABEL, return_dtype=nw.Int32
        )
        positions = numbered.fill_null(NO_LABEL).to_numpy()

    is_label = np.array([not is_missing(label) for label in labels], bool)
    if not is_label.all():
        positions = np.append(np.where(is_label, np.cumsum(is_label) - 1, NO_LABEL), NO_LABEL)[
            positions
        ]
        labels = [label for label, kept in zip(labels, is_label, strict=True) if kept]
    return positions, labels


def _factorize_array(column: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if column.dtype.kind in "biuf":
        found = np.unique(column)
        return np.searchsorted(found, column), found.tolist()
    return _factorize_list(column.tolist())


def _factorize_list(cells: list[Any]) -> tuple[np.ndarray, list[Any]]:
    position_of = {label: position for position, label in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(position_of.__getitem__, cells), np.intp, len(cells)), list(position_of)


def is_missing(cell: Any) -> bool:
    """None, NaN, NaT or pandas' NA, which are the values that do not equal themselves."""
    same = cell == cell
    return cell is None or (same is not True and same is not np.True_)


def in_label_order(labels: Iterable[Any]) -> list[Any]:
    """Sorted, with text after everything else."""
    return sorted(labels, key=lambda label: (isinstance(label, str), label))
