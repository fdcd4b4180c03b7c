"""Which rows and columns each member of an ensemble sees. All of it follows from its seed."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.kernels.bags import count_copies, mark_bags
from weald.kernels.state import Sampling
from weald.training.problem import LEAST_WEIGHT

_ROW_DRAWS, _ORDER_DRAWS, _COLUMN_DRAWS = range(3)


def member_seeds(seed: int, n_members: int) -> np.ndarray:
    """The `random_state` that scikit-learn gives each member. More leave the first as they are."""
    return np.random.RandomState(seed).randint(2**31 - 1, size=n_members, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Bags:
    """Draws from the rows of a table that have any weight."""

    n_rows: int
    n_draws: int
    replace: bool
    weights: np.ndarray | None = None  # rows are drawn in proportion to these
    rows: np.ndarray | None = None  # where the `n_rows` are in the table, if it has others
    # If whole groups are drawn: each row's, numbered from 0. Groups are all equally likely, and
    # `weights` then weigh the copies.
    groups: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def is_native(self) -> bool:
        """Whether the grower can draw these bags itself."""
        is_plain = self.replace or self.weights is None or self.n_draws == self.n_rows
        return is_plain and self.groups is None

    @property
    def leaves_rows_out(self) -> bool:
        return self.replace or self.n_draws < self.n_rows

    @functools.cached_property
    def _of_groups(self) -> "Bags":
        n_groups = int(np.max(np.asarray(self.groups))) + 1
        n_draws = max(self.n_draws * n_groups // self.n_rows, 1)
        return Bags(n_groups, n_draws, self.replace)

    @property
    def copy_weights(self) -> np.ndarray | float:
        """What each copy weighs where the draws have not heeded the weights; 1 on average."""
        if self.groups is None or self.weights is None:
            return 1
        shares = np.maximum(self.weights / self.weights.max(), LEAST_WEIGHT)
        return shares / shares.mean()

    @functools.cached_property
    def _shares(self) -> dict[str, np.ndarray]:
        if self.weights is None or not self.replace or self.weights.min() == self.weights.max():
            return {}
        cumulative = np.cumsum(self.weights / self.weights.max())
        cumulative /= cumulative[-1]
        guide = np.searchsorted(cumulative, np.arange(self.n_rows + 1) / self.n_rows)
        return {"cumulative": cumulative, "guide": guide}

    def native(self, copy_weights: np.ndarray) -> Sampling:
        n_draws = self.n_draws * self.leaves_rows_out
        sizes = {"n_rows": self.n_rows, "n_draws": n_draws, "replace": self.replace}
        return Sampling(**sizes, weights=copy_weights, **self._shares)

    def copies(self, seed: int) -> np.ndarray:
        """How often each of the `n_rows` is in a member's bag."""
        if self.groups is not None:
            return self._of_groups.copies(seed)[self.groups]
        copies = np.zeros(self.n_rows, np.int32)
        if self.is_native:
            count_copies(self.native(np.empty(0)), int(seed), copies)
            return copies
        # Drawing by weight, one after another, is a race with exponential times.
        times = np.random.default_rng([seed, _ROW_DRAWS]).standard_exponential(self.n_rows)
        times = np.log(times) - np.log(np.asarray(self.weights))
        copies[np.argpartition(times, self.n_draws)[: self.n_draws]] = 1
        return copies

    def marks(self, seeds: list[int], n_rows: int) -> np.ndarray:
        """For each seed, a packed bit for each row of the table that is in the bag."""
        if self.n_rows > n_rows:
            raise ValueError(f"These bags were drawn from {self.n_rows:,} rows, not {n_rows:,}.")
        marks = np.empty((len(seeds), (n_rows + 7) // 8), np.uint8)
        if self.is_native and self.rows is None:
            copies = np.zeros(8 * marks.shape[1], np.int32)
            mark_bags(self.native(np.empty(0)), np.array(seeds), copies, marks)
        else:
            for row, seed in zip(marks, seeds, strict=True):
                row[:] = np.packbits(
                    self.in_table(self.copies(seed) > 0, n_rows), bitorder="little"
                )
        return marks

    def in_table(self, of_rows: np.ndarray, n_rows: int) -> np.ndarray:
        """With zeros for the table's other rows."""
        if self.rows is None:
            return of_rows
        spread = np.zeros(n_rows, of_rows.dtype)
        spread[self.rows] = of_rows
        return spread

    def samples(self, seed: int) -> np.ndarray:
        """The rows of the table in a member's bag, with repeats. Draws come in random order."""
        if not self.n_rows:
            raise AttributeError(
                "A model from another library, or from a partitioned table, does not "
                "know its members' rows."
            )
        rows = np.arange(self.n_rows) if self.rows is None else self.rows
        drawn = np.repeat(rows.astype(np.int32), self.copies(seed))
        if self.leaves_rows_out:
            np.random.default_rng([seed, _ORDER_DRAWS]).shuffle(drawn)
        return drawn


UNKNOWN_BAGS = Bags(0, 0, False)


def draw_columns(seed: int, n_columns: int, n_draws: int, replace: bool) -> np.ndarray:
    rng = np.random.default_rng([seed, _COLUMN_DRAWS])
    return np.sort(rng.choice(n_columns, n_draws, replace=replace))


def balancing_factors(labels: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
    """For each row, the factor that makes the classes of each column of `labels` weigh the same."""
    factors = np.ones(len(labels))
    for column in labels.reshape(len(labels), -1).T.astype(np.intp):
        totals = np.bincount(column, shares)
        mean = totals.sum() / np.count_nonzero(totals)
        factors *= (mean / np.where(totals > 0, totals, np.inf))[column]
    return factors
