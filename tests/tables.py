"""Seeded tables with the awkward kinds of column."""

import numpy as np


def awkward_column(rng, n_rows):
    column = rng.normal(size=n_rows)
    match rng.integers(7):
        case 0:
            column = rng.integers(rng.integers(1, 5), size=n_rows).astype(float)
        case 1:
            column = column.round(1)
        case 2:
            column[rng.random(n_rows) < 0.8] = 0
        case 3:
            column = np.exp(4 * column)
    if rng.random() < 0.35:
        column[rng.random(n_rows) < rng.choice([0.02, 0.3, 0.9])] = np.nan
    return column


def awkward_table(seed, n_rows, n_columns, n_classes=0):
    """X, y and y as `[row, output]`. With classes, the outputs are one-hot."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([awkward_column(rng, n_rows) for _ in range(n_columns)])
    signal = np.tanh(np.nan_to_num(X, nan=rng.normal())) @ rng.normal(size=n_columns)
    y = signal * rng.choice([0, 0.3, 3]) + rng.standard_t(rng.choice([2, 30]), n_rows)
    if not n_classes:
        y = y.round(rng.choice([0, 9]))
        return X, y, y[:, None]
    y = np.searchsorted(np.quantile(y, np.sort(rng.random(n_classes - 1))), y)
    return X, y, (y[:, None] == np.unique(y)).astype(float)


def awkward_weights(seed, n_rows, kind):
    rng = np.random.default_rng([seed, 1])
    return {
        "equal": np.ones(n_rows),
        "whole": rng.integers(1, 5, n_rows).astype(float),
        "skewed": np.exp(2 * rng.normal(size=n_rows)),
    }[kind]
