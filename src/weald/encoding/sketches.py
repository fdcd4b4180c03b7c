"""Binning a column that is never in one place.

A sketch is a column's distinct values and their counts. One that would be too long keeps the values
that bins could end at, so rare values and far outliers stay apart as they do in a whole column.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weald.kernels.bins import Binner, bin_counted, find_bins
from weald.kernels.ranks import Block

_VALUES_A_BIN, _FEWEST_VALUES = 8, 4096
_GUIDE_SLOTS = 2**13


class Sketch(NamedTuple):
    values: np.ndarray
    counts: np.ndarray  # of the cells above the last value, and up to this one


class Bins(NamedTuple):
    values: np.ndarray  # that they stand for
    edges: np.ndarray  # the threshold above each

    @classmethod
    def of_levels(cls, n_levels: int) -> "Bins":
        positions = np.arange(n_levels, dtype=float)
        return cls(positions, np.append(positions[1:] - 0.5, [np.inf] * (n_levels > 0)))

    def codes(self, cells: np.ndarray) -> np.ndarray:
        cells, codes = np.ascontiguousarray(cells, float), np.zeros(len(cells), np.int32)
        if len(cells) and len(self.edges):
            starts, slots = np.array([0, len(cells)]), np.empty(_GUIDE_SLOTS, np.int32)
            find_bins(Block(starts=starts, cells=cells, codes=codes, slots=slots), self.edges)
        return codes


def sketch(cells: np.ndarray, max_bins: int) -> Sketch:
    ordered = np.sort(np.asarray(cells, float))
    ordered = ordered[: ordered.searchsorted(np.nan)]
    return _thinned(ordered, np.arange(1, len(ordered) + 1), max_bins)


def merged(sketches: Sequence[Sketch], max_bins: int) -> Sketch:
    values, counts = map(np.concatenate, zip(*sketches, strict=True))
    order = np.argsort(values, kind="stable")
    return _thinned(values[order], np.cumsum(counts[order]), max_bins)


def _thinned(ordered: np.ndarray, below: np.ndarray, max_bins: int) -> Sketch:
    """`below` counts the cells up to each of the values, which may repeat."""
    is_last = np.append(ordered[1:] != ordered[:-1], [True] * (len(ordered) > 0)).astype(bool)
    values, below = ordered[is_last], below[is_last]
    if len(values) > (most := max(_VALUES_A_BIN * max_bins, _FEWEST_VALUES)):
        # The ends of equal shares of the cells, and both sides of wide gaps and frequent values.
        with np.errstate(over="ignore"):
            gaps = np.argpartition(np.diff(values), -(most // 16))[-(most // 16) :]
        shares = below.searchsorted(np.linspace(0, below[-1], most // 2))
        frequent = shares[1:][shares[1:] == shares[:-1]]
        kept = np.concatenate([gaps, gaps + 1, shares, frequent - 1, frequent + 1])
        kept = np.unique(kept.clip(0, len(values) - 1))
        values, below = values[kept], below[kept]
    return Sketch(values, np.diff(below, prepend=0))


def bins_of(column: Sketch, max_bins: int) -> Bins:
    values, size = column.values.copy(), len(column.values)
    binner = Binner(
        most_bins=np.array([max_bins]),
        edges=np.empty(size),
        counts=column.counts.astype(np.int32),
        is_end=np.empty(size, np.uint8),
    )
    n_bins = bin_counted(binner, values, int(column.counts.sum()))
    return Bins(values[:n_bins], binner.edges[:n_bins])
