"""What a model keeps of its training rows: the baseline, and enough to know them again."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from weald.encoding.digests import row_digests
from weald.training.problem import Target

_FEWEST_SAMPLED, _MOST_SAMPLED, _MOST_CELLS = 16, 512, 2**17
_DEVIATIONS = 4  # by which more rows must recur than chance explains


class Background(NamedTuple):
    # The shares of the first target's classes, or the targets' means: without, and with weights.
    baselines: np.ndarray
    checksum: int  # of the target
    rows: np.ndarray  # a sample of those with any weight
    digests: np.ndarray  # of those rows, and then of some from before a warm start
    fine_split: tuple[int, float] | None = None  # a column and threshold that float32 would undo

    @classmethod
    def of(
        cls, X: Any, target: Target, weights: np.ndarray | None, kept: np.ndarray | None
    ) -> "Background":
        n_rows, rows = len(target.values if kept is None else kept), np.empty(0, np.int32)
        digests = np.empty(0, np.uint32)
        if _is_matrix(X):
            most = min(
                max(_MOST_CELLS * X.shape[0] // (X.size + 1), _FEWEST_SAMPLED), _MOST_SAMPLED
            )
            rows = np.linspace(0, n_rows - 1, min(n_rows, most)).astype(np.int32)
            rows = rows if kept is None else kept[rows].astype(np.int32)
            digests = row_digests(X[rows], target.values[rows])
        is_kept = None if kept is None or weights is None else np.sign(weights)
        baselines = np.array([baseline_of(target, each) for each in (is_kept, weights)])
        return cls(baselines, checksum_of(target.values), rows, digests)

    def after(self, earlier: "Background") -> "Background":
        others = np.setdiff1d(earlier.digests, self.digests)[:_MOST_SAMPLED]
        return self._replace(digests=np.append(self.digests, others), fine_split=earlier.fine_split)

    def is_table(self, X: Any, y: np.ndarray) -> bool:
        """Whether these are the training rows in their order; without X, by y alone."""
        if checksum_of(y) != self.checksum:
            return False
        if X is None or not len(self.rows):
            return True
        found = row_digests(X[self.rows], y[self.rows])
        return np.array_equal(found, self.digests[: len(self.rows)])

    def overlaps(self, X: Any, y: np.ndarray) -> bool:
        """Whether more training rows are among these than fresh rows would repeat by chance.

        A fresh row is in a table as often as one of the table's own is in the rest of it.
        """
        if not len(self.digests) or not _is_matrix(X):
            return False
        given, counts = np.unique(row_digests(X, y), return_counts=True)
        n_found = np.count_nonzero(
            given.take(given.searchsorted(self.digests), mode="clip") == self.digests
        )
        n_sampled, chance = len(self.digests), counts[counts > 1].sum() / len(y)
        pooled = (n_found + chance * len(y)) / (n_sampled + len(y))
        variance = pooled * (1 - pooled) * (1 / n_sampled + 2 / len(y))
        return bool(n_found / n_sampled - chance > _DEVIATIONS * np.sqrt(variance))


def _is_matrix(X: Any) -> bool:
    """A base that is not a tree may take any array."""
    return issparse(X) or (X.ndim == 2 and X.dtype.kind in "biuf")


def checksum_of(y: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(y, float).data)


def baseline_of(target: Target, weights: np.ndarray | None) -> np.ndarray:
    y = target.values.reshape(len(target.values), -1)
    shares = None if weights is None else weights / weights.max()
    if not target.classes:
        with np.errstate(over="ignore"):
            return np.average(y, axis=0, weights=shares)
    totals = np.bincount(y[:, 0].astype(np.intp), shares, len(target.classes[0]))
    return totals / totals.sum()
