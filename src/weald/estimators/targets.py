"""Checking and encoding `y` and the weights."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from weald.encoding.labels import as_array, factorize


class Target(NamedTuple):
    values: np.ndarray  # float64: numbers, or positions in `classes`
    classes: np.ndarray | None = None


def _as_column(y: Any, n_rows: int, warn_of_2d: bool) -> nw.Series | np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported.")
    column = (
        y if isinstance(y, np.ndarray) else nw.from_native(y, series_only=True, pass_through=True)
    )
    if not isinstance(column, nw.Series):
        column = np.atleast_1d(as_array(y))
        if column.shape[1:] == (1,):
            column = column[:, 0]
            if warn_of_2d:
                message = "A column-vector y was passed when a 1d array was expected."
                warnings.warn(message, DataConversionWarning, stacklevel=5)
        if column.ndim != 1:
            raise ValueError(f"y should be a 1d array, not one of shape {column.shape}.")
    if len(column) != n_rows:
        raise ValueError(
            f"Number of labels={len(column)} does not match number of samples={n_rows}"
        )
    return column


def read_numbers(y: Any, n_rows: int, warn_of_2d: bool) -> Target:
    column = _as_column(y, n_rows, warn_of_2d)
    return Target(_finite(column.to_numpy() if isinstance(column, nw.Series) else column, "y"))


def _finite(cells: Any, name: str) -> np.ndarray:
    if np.iscomplexobj(cells):
        raise ValueError(f"Complex data not supported in {name}.")
    try:
        numbers = np.array(cells, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, but: {error}") from None
    if not np.isfinite(numbers).all():
        first = np.argwhere(~np.isfinite(np.atleast_1d(numbers)))[0, 0]
        kind = "NaN" if np.isnan(np.atleast_1d(numbers)[first]).any() else "infinity"
        raise ValueError(f"Input {name} contains {kind}, first in row {first}.")
    return numbers


def read_classes(y: Any, n_rows: int, warn_of_2d: bool) -> Target:
    column = _as_column(y, n_rows, warn_of_2d)
    positions, labels = factorize(column)
    if positions.min() < 0:
        raise ValueError(f"Input y contains NaN or a missing label in row {positions.argmin()}.")
    is_text = [isinstance(label, str) for label in labels]
    if any(is_text) and not all(is_text):
        raise ValueError("Unknown label type: y mixes text with other labels.")
    if isinstance(column, np.ndarray) and (column.dtype != object or all(is_text)):
        classes = np.array(labels, column.dtype)
    else:
        classes = np.array(labels, object if all(is_text) else None)
    if classes.dtype.kind in "fc" and (_finite(classes, "y") % 1).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs classes, not a quantity; "
            "use a regressor, or turn the labels into text."
        )
    classes, order = np.unique(classes, return_inverse=True)
    if n_rows > 20 and len(classes) > round(n_rows / 2):
        message = "The number of unique classes is greater than 50% of the number of samples."
        warnings.warn(f"{message} Is y a quantity?", UserWarning, stacklevel=4)
    return Target(order.astype(np.float64)[positions], classes)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = _finite(np.asarray(sample_weight), "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim > 1:
        raise ValueError("Sample weights must be 1D array or scalar.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first in row {(weights < 0).argmax()}."
        )
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def class_factors(class_weight: Any, target: Target, shares: np.ndarray | None) -> np.ndarray:
    """Each row's factor under `class_weight`. To balance, a row counts as its share."""
    assert target.classes is not None
    labels, classes = target.values.astype(np.intp), target.classes.tolist()
    if isinstance(class_weight, str):
        totals = np.bincount(labels, shares, len(classes))
        mean = totals.sum() / np.count_nonzero(totals)
        return (mean / np.where(totals > 0, totals, np.inf))[labels]
    unknown = [label for label in class_weight if label not in classes]
    if unknown and (unweighted := [label for label in classes if label not in class_weight]):
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, which has {unknown}."
        )
    factors = _finite([class_weight.get(label, 1) for label in classes], "class_weight")
    if factors.min() < 0:
        raise ValueError("Negative values in class_weight.")
    return factors[labels]


def as_count(size: Any, total: float, rounding: Any = int) -> int:
    """A parameter that is a count, or as a float a share of `total`; at least 1."""
    return max(int(size if isinstance(size, Integral) else rounding(size * total)), 1)
