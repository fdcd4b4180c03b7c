"""Generated tables of awkward shapes, and the forms in which users bring them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

_COLUMNS, _MOST_CELLS = 20, 2 * 10**8
Shape = Callable[[np.random.Generator, int], tuple[Any, np.ndarray]]


def _signal(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    X = np.nan_to_num(X[:, :8]).astype(float)
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    return (
        X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:].sum(axis=1) / 2 + rng.normal(size=len(X))
    )


def _labelled(rng: np.random.Generator, X: Any) -> tuple[Any, np.ndarray]:
    return X, (_signal(rng, X) > 0).astype(int)


def plain(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    return _labelled(rng, rng.normal(size=(n_rows, _COLUMNS)))


def quantity(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    return (X := rng.normal(size=(n_rows, _COLUMNS))), _signal(rng, X)


def mostly_zeros(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    size = n_rows, 2 * _COLUMNS
    return _labelled(rng, rng.exponential(size=size) * (rng.random(size) < 0.1))


def all_binary(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    return _labelled(rng, 1.0 * (rng.random((n_rows, 2 * _COLUMNS)) < 0.4))


def many_classes(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    y = np.arange(n_rows) % 100
    return rng.normal(size=(100, _COLUMNS))[y] + rng.normal(size=(n_rows, _COLUMNS)), y


def many_columns(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    """10,000 of them; sparse where they would not fit."""
    if n_rows * 10_000 <= _MOST_CELLS:
        return _labelled(rng, rng.standard_normal((n_rows, 10_000), np.float32))
    columns = (10_000 * rng.random((n_rows, 10)) ** 4).astype(np.int32).ravel()
    cells = np.ones(len(columns)), (np.arange(n_rows, dtype=np.int32).repeat(10), columns)
    X = scipy.sparse.csr_matrix(cells, (n_rows, 10_000))
    return X, _labelled(rng, X[:, :8].toarray())[1]


def many_levels(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    X, level = rng.normal(size=(n_rows, 8)), (100_000 * rng.random(n_rows) ** 3).astype(int)
    y = _signal(rng, X) + rng.normal(size=100_000)[level] > 0
    frame = pd.DataFrame(X).rename(columns=str)
    return frame.assign(level="k" + pd.Series(level).astype(str)), y.astype(int)


def duplicates(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    distinct = rng.normal(size=(n_rows // 20, _COLUMNS))
    return _labelled(rng, distinct[rng.integers(len(distinct), size=n_rows)])


def half_missing(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    X, y = plain(rng, n_rows)
    return np.where(rng.random(X.shape) < 0.5, np.nan, X), y


def sorted_rows(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    X, y = plain(rng, n_rows)
    return X[order := np.lexsort([X[:, 0], y])], y[order]


def deep_trees(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    """The target spans sixty orders of magnitude, so each split peels off its largest values."""
    X = rng.random((n_rows, 5))
    return X, np.exp(140 * (X[:, 0] - 0.5))


def _with_strings(rng: np.random.Generator, n_rows: int) -> tuple[dict[str, Any], np.ndarray]:
    X, y = plain(rng, n_rows)
    words = np.array([f"level {at}" for at in range(40)])
    columns = {f"x{at}": cells for at, cells in enumerate(X.T)}
    for name in "x1", "x4", "x10", "x11", "x12":
        columns[name] = words[(4 * columns[name] + 20).clip(0, 39).astype(int)]
    return columns, y


def pandas_strings(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    columns, y = _with_strings(rng, n_rows)
    return pd.DataFrame(columns), y


def polars_strings(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    columns, y = _with_strings(rng, n_rows)
    return pl.DataFrame(columns), y


def sparse(rng: np.random.Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    X, y = mostly_zeros(rng, n_rows)
    return scipy.sparse.csr_matrix(X), y


SHAPES: dict[str, Shape] = {
    shape.__name__: shape
    for shape in (
        *(plain, quantity, mostly_zeros, all_binary, many_classes, many_columns, many_levels),
        *(
            duplicates,
            half_missing,
            sorted_rows,
            deep_trees,
            pandas_strings,
            polars_strings,
            sparse,
        ),
    )
}
