"""Pictures of a model's errors, for the report."""

import numpy as np
from matplotlib.axes import Axes

from weald.plot.canvas import BLUE, GREY, axes_for, label

_MOST_DOTS, _BINS, _MOST_CLASSES, _MOST_WRITTEN = 1500, 10, 30, 10


def residuals(predictions: np.ndarray, y: np.ndarray, *, ax: Axes | None = None) -> Axes:
    ax, rows = axes_for(ax), np.random.default_rng(0).permutation(len(y))[:_MOST_DOTS]
    ax.scatter(predictions[rows], (y - predictions)[rows], 8, color=BLUE, alpha=0.5, linewidths=0)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="prediction", ylabel="outcome less prediction")
    return ax


def calibration(predictions: np.ndarray, y: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Whiskers reach two standard errors each way."""
    ax, bins = axes_for(ax), np.array_split(np.argsort(predictions), min(_BINS, len(y) // 10 + 1))
    expected, found = (np.array([each[rows].mean() for rows in bins]) for each in (predictions, y))
    whiskers = [2 * y[rows].std() / len(rows) ** 0.5 for rows in bins]
    ax.errorbar(expected, found, whiskers, fmt="o", color=BLUE)
    ax.plot(*[[expected.min(), expected.max()]] * 2, "--", color=GREY)
    ax.set(xlabel="predicted", ylabel="found")
    return ax


def confusion(y: np.ndarray, predicted: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Of the commonest classes."""
    classes, places, sizes = np.unique(
        np.append(y, predicted), return_inverse=True, return_counts=True
    )
    np.add.at(counts := np.zeros((len(classes),) * 2, int), tuple(places.reshape(2, -1)), 1)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    ax, counts, names = (
        axes_for(ax),
        counts[shown][:, shown],
        [label(name, 14) for name in classes[shown]],
    )
    ax.imshow(counts, cmap="Blues", aspect="auto", vmin=0, interpolation="nearest")
    for (row, column), count in np.ndenumerate(counts) if len(shown) <= _MOST_WRITTEN else ():
        colour = "white" if count > 0.6 * counts.max() else "black"
        ax.text(column, row, f"{count:,}", ha="center", va="center", size="small", color=colour)
    size = "medium" if len(shown) <= _MOST_WRITTEN else "x-small"
    ax.set_xticks(range(len(shown)), names, size=size, rotation=90 * (sum(map(len, names)) > 45))
    ax.set_yticks(range(len(shown)), names, size=size)
    ax.set(xlabel="predicted", ylabel="actual")
    return ax
