"""The tables to measure on: a folder of Parquet files, or generated ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

TRAINING_SHARE = 0.8


@dataclass
class Table:
    name: str
    is_classification: bool
    frame: pd.DataFrame  # shuffled, with its strings and missing values
    y: np.ndarray

    @property
    def task(self) -> str:
        return "Classifier" if self.is_classification else "Regressor"

    @property
    def has_strings(self) -> bool:
        return not all(map(pd.api.types.is_numeric_dtype, self.frame.dtypes))

    def matrix(self) -> np.ndarray:
        """What every library can take: ordinal codes, and medians for missing numbers."""
        numbers = self.frame.copy()
        for name in numbers.select_dtypes(exclude=["number", "bool"]):
            numbers[name] = pd.factorize(numbers[name], sort=True)[0]
        matrix = numbers.to_numpy(float, copy=True)
        if np.isnan(matrix).any():
            matrix = np.where(np.isnan(matrix), np.nanmedian(matrix, axis=0), matrix)
        return np.ascontiguousarray(matrix)


def split(X: Any, y: np.ndarray) -> tuple[Any, np.ndarray, Any, np.ndarray]:
    n_training = int(len(y) * TRAINING_SHARE)
    return X[:n_training], y[:n_training], X[n_training:], y[n_training:]


def load_tables(folder: Path | None, only: list[str]) -> Iterator[Table]:
    """The label is the column `target`; `index.csv`, if there, gives each `name` its `task`."""
    if folder is None:
        yield from (table for table in _generated() if not only or table.name in only)
        return
    index = folder / "index.csv"
    tasks = dict(pd.read_csv(index)[["name", "task"]].to_numpy()) if index.exists() else {}
    for path in sorted(folder.glob("*.parquet"), key=lambda path: path.stat().st_size):
        if only and path.stem not in only:
            continue
        frame = pd.read_parquet(path).sample(frac=1, random_state=0)
        y = frame.pop("target")
        is_quantity = pd.api.types.is_numeric_dtype(y) and y.nunique() > 20
        if tasks.get(path.stem, "regression" if is_quantity else "") == "regression":
            yield Table(path.stem, False, frame, y.to_numpy(float))
        else:
            yield Table(path.stem, True, frame, pd.factorize(y, sort=True)[0])


def _generated() -> Iterator[Table]:
    for name, n_classes in ("two_classes", 2), ("ten_classes", 10):
        X, y = make_classification(
            30_000, 28, n_informative=14, n_classes=n_classes, flip_y=0.1, random_state=0
        )
        yield Table(name, True, pd.DataFrame(X), y)
    X, y = make_friedman1(30_000, 10, noise=1, random_state=0)
    yield Table("friedman", False, pd.DataFrame(X), y)


def large_tables(only: list[str]) -> Iterator[Table]:
    """Of 1,000,000 x 28 and 20,000 x 2,000 training cells."""
    for name, n_rows, n_columns in ("tall", 1_250_000, 28), ("wide", 25_000, 2_000):
        if not only or name in only:
            shape = {"n_informative": 14, "n_clusters_per_class": 4, "flip_y": 0.1}
            X, y = make_classification(n_rows, n_columns, **shape, random_state=0)
            yield Table(name, True, pd.DataFrame(X), y)
