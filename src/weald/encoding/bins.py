"""The one binner behind `max_bins`."""

import numpy as np

_FAR = 0.5  # a gap is far if it is this share of its distance from the bulk of the column


def bin_ends(values: np.ndarray, counts: np.ndarray, max_bins: int) -> np.ndarray:
    """Positions in the sorted distinct `values` after which a new bin starts.

    Bins hold about equal numbers of rows, except that far outliers are cut off first and that a
    frequent value shares its bin with no rare one.
    """
    if len(values) <= max_bins:
        return np.arange(len(values) - 1)
    ends = _far_gaps(values, counts, (max_bins + 1) // 4)
    frequent = _frequent(counts, max_bins - len(ends))
    around = np.column_stack([frequent - 1, frequent]).ravel()
    around = around[(around >= 0) & (around < len(values) - 1)]
    ends = np.union1d(ends, around[: max_bins - 1 - len(ends)])

    ordinary = counts.astype(float)
    ordinary[frequent] = 0
    rows_up_to = np.cumsum(ordinary)
    shares = np.linspace(0, rows_up_to[-1], max_bins - len(ends) + 1)[1:-1]
    return np.union1d(ends, np.searchsorted(rows_up_to, shares).clip(max=len(values) - 2))


def _far_gaps(values: np.ndarray, counts: np.ndarray, most: int) -> np.ndarray:
    scaled = np.nan_to_num(values) / 8  # leaves room for the differences below
    rows_up_to = np.cumsum(counts)
    median = scaled[np.searchsorted(rows_up_to, rows_up_to[-1] / 2)]
    bulk = scaled[len(scaled) * 3 // 4] - scaled[len(scaled) // 4]
    distance = np.minimum(abs(scaled[:-1] - median), abs(scaled[1:] - median))
    with np.errstate(all="ignore"):
        farness = np.diff(scaled) / (distance + bulk)
    far = np.flatnonzero(farness > _FAR)
    return far[np.argsort(-farness[far], kind="stable")[:most]]


def _frequent(counts: np.ndarray, n_bins: int) -> np.ndarray:
    """The values that would fill a bin alone, the most frequent first."""
    frequent = np.flatnonzero(counts * n_bins >= counts.sum())
    return frequent[np.argsort(-counts[frequent], kind="stable")]


def midpoints(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Thresholds that are at least `lower` and less than `upper`."""
    with np.errstate(invalid="ignore"):
        middle = lower / 2 + upper / 2
    return np.where((lower <= middle) & (middle < upper), middle, lower)
