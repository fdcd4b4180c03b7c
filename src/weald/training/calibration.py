"""Conformal calibration: how far answers must be widened to hold a given share of new rows."""

import math
from typing import NamedTuple

import numpy as np

MOST_ROWS = 10_000  # they fix a coverage of 90% to within 0.3%
# Margins are found at these coverages, and interpolated between them.
COVERAGES = np.array(
    [*np.arange(1, 18) / 20, 0.875, 0.9, 0.925, 0.95, 0.965, 0.98, 0.99, 0.995, 0.999]
)


def band_levels(coverages: np.ndarray | float) -> np.ndarray:
    """The quantiles of the low ends, and then those of the high ends."""
    return np.append((1 - coverages) / 2, (1 + coverages) / 2)


def conformal_rank(n_rows: int, coverage: float) -> int:
    """A new row's error is at most this many-th smallest of theirs, at least that often."""
    return math.ceil((n_rows + 1) * coverage - 1e-9)


class Margins(NamedTuple):
    """What to add at both ends of a band of quantiles."""

    n_rows: int
    coverages: np.ndarray
    margins: np.ndarray

    @classmethod
    def of(cls, bands: np.ndarray, y: np.ndarray) -> "Margins":
        """`bands` are `[row, level]`, at the `band_levels` of COVERAGES."""
        low, high = np.split(bands.T, 2)
        misses = np.sort(np.maximum(low - y, y - high), axis=1)
        ranks = [min(conformal_rank(len(y), coverage), len(y)) - 1 for coverage in COVERAGES]
        return cls(len(y), COVERAGES, misses[np.arange(len(COVERAGES)), ranks])

    def widen(self, band: np.ndarray, coverage: float) -> np.ndarray:
        """A negative margin narrows `[row, 2]` ends, at most to their middle."""
        if coverage > self.coverages[-1] or conformal_rank(self.n_rows, coverage) > self.n_rows:
            most = min(self.n_rows / (self.n_rows + 1), self.coverages[-1])
            raise ValueError(
                f"{self.n_rows:,} out-of-bag rows can vouch for a coverage of at most "
                f"{math.floor(1000 * most) / 1000}, not {coverage}."
            )
        margin, middles = np.interp(coverage, self.coverages, self.margins), band.mean(axis=1)
        return np.column_stack(
            [np.minimum(band[:, 0] - margin, middles), np.maximum(band[:, 1] + margin, middles)]
        )


def own_shares(shares: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """For each class, the probabilities that its rows gave it, falling."""
    order, counts = np.argsort(y, kind="stable"), np.bincount(y, minlength=shares.shape[1])
    of_classes = np.split(shares[order, y[order]], np.cumsum(counts)[:-1])
    steps = (len(own) // MOST_ROWS + 1 for own in of_classes)
    return [np.sort(own)[::-step].copy() for own, step in zip(of_classes, steps, strict=True)]


def least_shares(own: list[np.ndarray], coverage: float) -> np.ndarray:
    """The probability from which each class is in a set. A class of too few rows always is."""
    ranks = [max(conformal_rank(len(shares), coverage), 1) for shares in own]
    return np.array(
        [s[rank - 1] if rank <= len(s) else 0.0 for s, rank in zip(own, ranks, strict=True)]
    )
