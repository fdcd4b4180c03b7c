"""Checking and encoding `y` and the weights."""

import warnings
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from weald.encoding.labels import as_array, factorize, is_missing
from weald.estimators.parameters import BadArgument
from weald.training.problem import Target
from weald.training.sampling import balancing_factors

_TO_THE_CALLER = 9  # frames from a warning here to the program's call of `fit`


def _as_columns(y: Any, n_rows: int, warn_of_2d: bool) -> list[Any]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if issparse(y):
        raise BadArgument("sparse multilabel-indicator for y is not supported.")
    held = (
        y if isinstance(y, np.ndarray) else nw.from_native(y, allow_series=True, pass_through=True)
    )
    columns: list[Any]
    if isinstance(held, (nw.Series, nw.DataFrame)):
        shape, columns = (
            held.shape,
            [held] if isinstance(held, nw.Series) else [*held.iter_columns()],
        )
    else:
        array = np.atleast_1d(as_array(y))
        if (
            isinstance(y, (list, tuple))
            and array.dtype == object
            and not any(map(is_missing, array.flat))
        ):
            array = np.asarray(y)  # as in scikit-learn, numbers listed among text become text
        shape, columns = array.shape, [array] if array.ndim == 1 else list(array.T)
    if len(shape) > 2 or not columns:
        raise ValueError(f"y should be a 1d or 2d array with a column, not of shape {shape}.")
    if shape[0] != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples. "
            f"Number of labels={shape[0]} does not match number of samples={n_rows}"
        )
    if shape[1:] == (1,) and warn_of_2d:
        message = (  # the wording is scikit-learn's, which programs filter on
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples, ), for example using ravel()."
        )
        warnings.warn(message, DataConversionWarning, stacklevel=_TO_THE_CALLER)
    return columns


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _finite(cells: Any, name: str) -> np.ndarray:
    cells = cells.to_numpy() if isinstance(cells, nw.Series) else np.asarray(cells)
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {cells.dtype}.")
    if cells.dtype.kind in "mM":
        raise ValueError(f"{name} has dtype {cells.dtype}; convert it to numbers, such as of days.")
    try:
        numbers = np.array(cells, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, but: {error}") from None
    if not np.isfinite(numbers).all():
        first = np.isfinite(numbers).argmin()
        kind = "NaN" if np.isnan(numbers.flat[first]) else "infinity"
        raise ValueError(f"Input {name} contains {kind}, first in row {first}.")
    return numbers


def read_numbers(y: Any, n_rows: int, warn_of_2d: bool) -> Target:
    return Target(_side_by_side([_finite(c, "y") for c in _as_columns(y, n_rows, warn_of_2d)]), [])


def read_classes(y: Any, n_rows: int, warn_of_2d: bool) -> Target:
    read = [_read_labels(column) for column in _as_columns(y, n_rows, warn_of_2d)]
    return Target(_side_by_side([positions for positions, _ in read]), [c for _, c in read])


def _read_labels(column: nw.Series | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
    if classes.dtype.kind in "fc" and (_finite(classes[positions], "y") % 1).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs classes, not a quantity; "
            "use a regressor, or turn the labels into text."
        )
    order = np.argsort(classes)
    return order.argsort().astype(np.float64)[positions], classes[order]


def among_classes(
    target: Target, known: list[np.ndarray], name: str = "With warm_start, y"
) -> Target:
    """The target in terms of the classes that a model already has."""
    if len(known) != len(target.classes):
        raise ValueError(f"{name} must keep its number of columns.")
    columns = list(target.values.reshape(len(target.values), -1).T)
    for index, (old, new) in enumerate(zip(known, target.classes, strict=True)):
        if added := set(new.tolist()) - set(old.tolist()):
            raise ValueError(f"{name} may gain no class, but now has {sorted(added)}.")
        columns[index] = np.searchsorted(old, new).astype(float)[columns[index].astype(np.intp)]
    return Target(_side_by_side(columns), known)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.ndim > 1:
        raise ValueError(
            f"Sample weights must be 1D array or scalar, got {weights.ndim}D array. Expected "
            f"either a scalar value or a 1D array of length {n_rows}."
        )
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    if weights.min() < 0:
        raise ValueError(
            "Negative values in data passed to `sample_weight`, "
            f"first in row {(weights < 0).argmax()}."
        )
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group, numbered in order of appearance."""
    if groups is None:
        return None
    column = nw.from_native(groups, series_only=True, pass_through=True)
    column = column if isinstance(column, nw.Series) else as_array(groups)
    if column.shape != (n_rows,):
        raise ValueError(
            f"groups needs a label for each of {n_rows} rows, not shape {column.shape}."
        )
    positions, _ = factorize(column)
    if positions.min() < 0:
        raise ValueError(f"groups has a missing label in row {positions.argmin()}.")
    return numbered(positions)


def numbered(labels: np.ndarray) -> np.ndarray:
    _, firsts, positions = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort().astype(np.int32)[positions]


def class_factors(class_weight: Any, target: Target, shares: np.ndarray | None) -> np.ndarray:
    """Each row's factor under `class_weight`. To balance, a row counts as its share."""
    if isinstance(class_weight, str):
        return balancing_factors(target.values, shares)
    if isinstance(class_weight, dict) and target.n_columns > 1:
        raise ValueError("For multi-output, class_weight should be a list of dicts, or 'balanced'.")
    each = [class_weight] if isinstance(class_weight, dict) else class_weight
    if len(each) != target.n_columns:
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs. "
            f"Got {len(each)} element(s) while having {target.n_columns} outputs."
        )
    product = np.ones(len(target.values))
    columns = target.values.reshape(len(product), -1).T.astype(np.intp)
    for given, classes, column in zip(each, target.classes, columns, strict=True):
        labels = classes.tolist()
        unknown = [label for label in given if label not in labels]
        if unknown and (lacking := [label for label in labels if label not in given]):
            raise ValueError(
                f"The classes, {lacking}, are not in class_weight, which has {unknown}."
            )
        factors = _finite([given.get(label, 1) for label in labels], "class_weight")
        if factors.min() < 0:
            raise ValueError("Negative values in class_weight.")
        product *= factors[column]
    return product


def by_position(class_weight: Any, classes: np.ndarray) -> Any:
    """A `class_weight` for members, which number the classes. Keys that are not labels stay."""
    positions = {label: position for position, label in enumerate(classes.tolist())}
    if isinstance(class_weight, dict) and (
        class_weight.keys() <= positions.keys() or positions.keys() <= class_weight.keys()
    ):
        return {at: class_weight[label] for label, at in positions.items() if label in class_weight}
    return class_weight


def by_label_or_position(class_weight: Any, target: Target) -> tuple[Any, Target]:
    """Both in terms of positions, for the estimators in which scikit-learn reads the keys so."""
    positions = [np.arange(len(labels)) for labels in target.classes]
    return by_position(class_weight, target.classes[0]), target._replace(classes=positions)
