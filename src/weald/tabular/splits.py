"""Which rows are tested, and on which the candidates are chosen."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from weald.assess.folds import deal
from weald.estimators.hold_out import Split
from weald.estimators.targets import numbered
from weald.tabular.dataset import Dataset
from weald.tabular.model import CLASSIFICATION

TEST_SHARE, _MOST_SCORED = 0.2, 100_000
_FEW_UNITS, _OFTEN = 200, 5  # so few distinct rows, each so often, are no copies
_DIFFERING = 0.2  # nor are rows whose targets differ this share as often as any two
_FOLDS = {5000: 5, 15_000: 3}  # up to so many rows; beyond, one split
_DRIFT_BLOCKS, _DRIFT_CHANCE, _DRIFT_SHARE = 10, 1e-3, 0.01


class Plan(NamedTuple):
    training: np.ndarray
    test: np.ndarray
    folds: list[Split]  # within the training rows, by their numbers in the dataset
    units: np.ndarray | None  # groups, or else sets of equal rows
    how: str


def plan_of(data: Dataset, seed: int) -> Plan:
    rng, every = np.random.default_rng(seed), np.arange(len(data.y))
    units = data.groups if data.groups is not None else _equal_rows(data)
    if data.is_test is not None:
        training, test, how = every[~data.is_test], every[data.is_test], "as given"
    elif data.times is not None:
        (training, test), how = forward(every, data.times, TEST_SHARE), "the latest"
    else:
        training, test = _drawn(data, every, units, rng, 1)[0]
        how = "drawn by group" if data.groups is not None else "drawn at random"
    if len(training) < 3 or not len(test):
        raise ValueError(f"That leaves {len(training)} rows to train on and {len(test)} to test.")
    if data.task == CLASSIFICATION and len(set(data.y[training])) < 2:
        raise ValueError("The training rows have only one class.")

    n_folds = next((count for most, count in _FOLDS.items() if len(training) <= most), 1)
    if data.is_validation is not None:
        folds = [(every[~(data.is_validation | np.isin(every, test))], every[data.is_validation])]
    elif data.times is not None:
        folds = [forward(training, data.times, TEST_SHARE)]
        while len(folds) < min(n_folds, 3) and len(np.unique(data.times[folds[-1][0]])) > 10:
            folds.append(forward(folds[-1][0], data.times, TEST_SHARE))
    else:
        folds = _drawn(data, training, units, rng, n_folds)
    folds = [(fitted, scored) for fitted, scored in folds if len(fitted) and len(scored)]
    if not folds:
        raise ValueError("There are too few rows or groups to set some aside for choosing a model.")
    return Plan(training, test, folds, units, how)


def _equal_rows(data: Dataset) -> np.ndarray | None:
    units = numbered(data.X.hash_rows().to_numpy())
    return units if units.max() + 1 < len(units) and are_copies(units, data.y) else None


def are_copies(units: np.ndarray, y: np.ndarray) -> bool:
    """Rather than rows that meet by chance, as they do in columns of few values.

    Those would meet new rows too, so keeping them together would understate the score.
    """
    firsts = np.unique(units, return_index=True)[1]
    if len(firsts) < _FEW_UNITS and len(units) > _OFTEN * len(firsts):
        return False
    at_random = np.mean(y != np.random.default_rng(0).permutation(y))
    n_differing = np.count_nonzero(y != y[firsts[units]])
    return bool(n_differing <= _DIFFERING * at_random * (len(units) - len(firsts)))


def forward(rows: np.ndarray, times: np.ndarray, share: float) -> Split:
    """Rows of one moment stay together."""
    moments = np.unique(times[rows])
    if len(moments) < 2:
        raise ValueError("Testing forward in time needs at least three different times.")
    is_late = times[rows] >= max(np.quantile(times[rows], 1 - share, method="higher"), moments[1])
    return rows[~is_late], rows[is_late]


def _drawn(
    data: Dataset,
    rows: np.ndarray,
    units: np.ndarray | None,
    rng: np.random.Generator,
    n_folds: int,
) -> list[Split]:
    own = np.arange(len(rows)) if units is None else numbered(units[rows])
    n_units, classes = int(own.max()) + 1, None
    if data.task == CLASSIFICATION:
        classes = np.zeros(n_units, int)
        classes[own] = numbered(data.y[rows])
    n_hands = n_folds if n_folds > 1 else max(round(1 / TEST_SHARE), -(-len(rows) // _MOST_SCORED))
    hands = deal(rng, n_units, classes, n_hands)[own]
    return [(rows[hands != hand], rows[hands == hand]) for hand in range(n_folds)]


def drifts(data: Dataset, rows: np.ndarray) -> bool:
    """Whether the target changes along the rows by more than chance, and is not simply sorted."""
    y, n_rows = data.y[rows], len(rows)
    if data.task == CLASSIFICATION:
        codes = numbered(y)
        is_sorted = np.count_nonzero(np.diff(codes)) <= 3 * (codes.max() + 1)
        y = 1.0 * (codes == np.bincount(codes).argmax())
    else:
        is_sorted = bool((np.diff(y) >= 0).all() or (np.diff(y) <= 0).all())
    if is_sorted or n_rows < 10 * _DRIFT_BLOCKS:
        return False
    between = sum(
        len(part) * (part.mean() - y.mean()) ** 2 for part in np.array_split(y, _DRIFT_BLOCKS)
    )
    share, freedoms = (
        min(between / (n_rows * y.var()), 1 - 1e-12),
        (_DRIFT_BLOCKS - 1, n_rows - _DRIFT_BLOCKS),
    )
    chance = fdtrc(*freedoms, share / freedoms[0] / ((1 - share) / freedoms[1]))
    return bool(share > _DRIFT_SHARE and chance < _DRIFT_CHANCE)
