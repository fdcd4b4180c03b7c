"""The model that `weald fit` saves, with all that turns a user's table into answers."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from weald.estimators.uncertainty import checked_coverage
from weald.tabular.blend import blended
from weald.tabular.columns import IGNORED, Column, features_of
from weald.tabular.sheet import Sheet
from weald.tabular.spelling import spelled_as
from weald.training.calibration import conformal_rank, least_shares

CLASSIFICATION, REGRESSION, COUNT = TASKS = "classification", "regression", "count"
_ROWS_A_BIN, _MOST_BINS, _MOST_KEPT = 300, 10, 2000


class Rule(NamedTuple):
    """A row is flagged as `positive` if its probability of that is at least `threshold`."""

    positive: Any
    threshold: float


def error_bins(predictions: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """The edges of bins of predictions, and then each bin's sorted errors."""
    n_bins = min(max(len(y) // _ROWS_A_BIN, 1), _MOST_BINS)
    edges = np.unique(np.quantile(predictions, np.arange(1, n_bins) / n_bins, method="lower"))
    edges = edges[
        np.searchsorted(np.sort(predictions), edges, "right") <= len(y) - _ROWS_A_BIN // 2
    ]
    places = edges.searchsorted(predictions)
    errors = [np.sort((y - predictions)[places == at]) for at in range(len(edges) + 1)]
    return [edges, *(each[:: len(each) // _MOST_KEPT + 1].copy() for each in errors)]


@dataclass(eq=False)
class TableModel:
    """Its methods take a pandas, Polars or Arrow table with the training file's columns.

    Columns are matched by name, others are ignored, and cells may still be text.
    """

    task: str
    target: Column
    columns: list[Column]
    exposure: Column | None  # a count is a rate times this
    members: list[Any]  # fitted estimators, whose answers are averaged
    shares: list[float]
    # From rows that were held out: `error_bins`, or each class's own probabilities.
    calibration: list[np.ndarray]
    rule: Rule | None

    @property
    def estimator(self) -> Any:
        """What answers for `features`."""
        return blended(self.members, self.shares)

    @property
    def classes_(self) -> np.ndarray:
        return self.members[0].classes_

    @property
    def column_names(self) -> list[str]:
        """Those that a prediction reads."""
        return [
            c.name for c in [*self.columns, self.exposure] if c is not None and c.kind != IGNORED
        ]

    def features(self, table: Any) -> pl.DataFrame:
        """The columns that `estimator` takes."""
        found = features_of(self.columns, Sheet.of(table)).get_columns()
        for at, levels in self.members[0]._schema.levels.items():
            found[at] = spelled_as(found[at], levels)
        return pl.DataFrame(found)

    def exposures(self, table: Any) -> np.ndarray | float:
        if self.exposure is None:
            return 1.0
        try:
            return positive_numbers(self.exposure, Sheet.of(table))
        except ValueError as error:
            raise ValueError(f"A count is predicted for each row's exposure. {error}") from None

    def predict_proba(self, table: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return self.estimator.predict_proba(self.features(table))

    def predict(self, table: Any) -> np.ndarray:
        """A quantity, a count for the row's exposure, or a class; by the rule, if there is one."""
        if self.task == CLASSIFICATION:
            return self.decide(self.predict_proba(table))
        return self.estimator.predict(self.features(table)) * self.exposures(table)

    def predict_interval(self, table: Any, coverage: float = 0.9) -> np.ndarray:
        """The low and high ends between which that share of the targets fall."""
        return self.around(self.predict(table), coverage)

    def predict_set(self, table: Any, coverage: float = 0.9) -> np.ndarray:
        """`[row, class]`: whether the class is in the row's set."""
        return self.sets(self.predict_proba(table), coverage)

    def decide(self, shares: np.ndarray) -> np.ndarray:
        if self.rule is None:
            return self.classes_[shares.argmax(axis=1)]
        at = self.classes_.tolist().index(self.rule.positive)
        return self.classes_[np.where(shares[:, at] >= self.rule.threshold, at, 1 - at)]

    def sets(self, shares: np.ndarray, coverage: float) -> np.ndarray:
        return shares >= least_shares(self.calibration, checked_coverage(coverage))

    def around(self, predictions: np.ndarray, coverage: float) -> np.ndarray:
        if self.task == CLASSIFICATION:
            raise ValueError("A classifier has sets of classes, not intervals: use predict_set.")
        (edges, *bins), ends = self.calibration, []
        for errors in bins:
            rank = conformal_rank(len(errors), (1 + checked_coverage(coverage)) / 2)
            if rank > len(errors):
                raise ValueError(f"{len(errors)} rows cannot vouch for a coverage of {coverage}.")
            ends.append((errors[-rank], errors[rank - 1]))
        band = predictions[:, None] + np.array(ends)[edges.searchsorted(predictions)]
        # A count is whole, and so are its ends.
        return band.round().clip(0) if self.task == COUNT else band

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `weald.load` opens."""
        from weald.export.file import save

        save(self, path)


def positive_numbers(column: Column, sheet: Sheet, may_be_zero: bool = False) -> np.ndarray:
    numbers = column.read(sheet).to_numpy()
    is_valid = np.isfinite(numbers) & ((numbers >= 0) if may_be_zero else (numbers > 0))
    if not is_valid.all():
        row, least = int(is_valid.argmin()), "0 or more" if may_be_zero else "above 0"
        raise ValueError(
            f"Column {column.name!r} needs numbers {least}, and {sheet.where(row)} has "
            f"{sheet[column.name][row]!r}."
        )
    return numbers
