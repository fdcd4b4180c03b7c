"""Pictures of which columns matter, and how."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter, DateLocator
from scipy.stats import rankdata

from weald.encoding.labels import is_missing
from weald.explain import dependence
from weald.explain.importance import Importance, importance
from weald.explain.shap import ShapValues
from weald.plot.canvas import BLUE, GREY, axes_for, class_colour, label, legend

_MOST_DOTS, _SWARM_BINS, _MOST_CLASSES = 1500, 80, 10


def _as_importance(result: Any) -> Importance:
    return result if isinstance(result, Importance) else importance(result, method="impurity")


def importances(result: Any, top: int = 15, *, ax: Axes | None = None) -> Axes:
    """Bars of a `weald.importance` result, or of a model's impurity importances.

    Whiskers reach two spreads each way.
    """
    result = _as_importance(result)
    order = np.argsort(-result.values, kind="stable")[:top][::-1]
    ax = axes_for(ax, (6.4, 1 + 0.28 * len(order)))
    whiskers = 2 * np.nan_to_num(result.spread[order])
    ax.barh(range(len(order)), result.values[order], xerr=whiskers, color=BLUE, ecolor="black")
    ax.set_yticks(range(len(order)), [label(result.names[at]) for at in order])
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(
        xlabel=label(f"{result.unit} ({result.method}, {result.rows} rows)", 80),
        ylim=(-0.6, len(order) - 0.4),
    )
    return ax


def importance_image(
    result: Any, shape: tuple[int, int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Importances of columns that are the pixels of an image, row by row; by default a square."""
    result = _as_importance(result)
    shape = shape or (side := math.isqrt(len(result.values)), side)
    if math.prod(shape) != len(result.values):
        raise ValueError(f"{len(result.values)} columns are no image of {shape}; pass its shape.")
    ax = axes_for(ax, (5, 4))
    ax.figure.colorbar(
        ax.imshow(result.values.reshape(shape), cmap="magma"), ax=ax, label=label(result.unit)
    )
    ax.set_axis_off()
    return ax


def partial_dependence(model: Any, X: Any, column: Any, *, ax: Axes | None = None) -> Axes:
    """The mean prediction or probability if every row of X had one value in `column`."""
    found, ax = dependence.partial_dependence(model, X, column), axes_for(ax)
    classes = getattr(model, "classes_", None)
    outputs, n_outputs = (
        np.argsort(-np.ptp(found.means, axis=0))[:_MOST_CLASSES],
        found.means.shape[1],
    )
    answer = "mean prediction" if classes is None else "mean probability"
    if classes is not None and len(classes) == 2:
        outputs, answer = np.array([1]), f"mean probability of {label(classes[1])}"
    lines, outputs = [], np.sort(outputs)
    for at, output in enumerate(outputs):
        colour, means = class_colour(at, len(outputs)), found.means[:, output]
        if found.is_categorical:
            lines += ax.plot(means, range(len(means)), "o", color=colour)
        else:
            lines += ax.plot(
                found.values, means, color=colour, marker="." if len(means) < 15 else ""
            )
    if found.is_categorical:
        ax.set_yticks(
            range(len(found.values)),
            [label("(missing)" if is_missing(value) else value, 24) for value in found.values],
        )
        ax.set(
            xlabel=answer,
            ylabel=label(found.name)
            + f" ({found.n_omitted:,} rarer not shown)" * (found.n_omitted > 0),
            ylim=(len(found.values) - 0.5, -0.5),
        )
        ax.grid(axis="y", alpha=0.3)
    else:
        ax.set(xlabel=label(found.name), ylabel=answer)
        if isinstance(ticks := ax.xaxis.get_major_locator(), DateLocator):
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    if len(outputs) > 1:
        legend(
            ax,
            lines,
            (np.arange(n_outputs) if classes is None else classes)[outputs],
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    return ax


def shap_summary(
    result: ShapValues, top: int = 12, *, output: Any = None, ax: Axes | None = None
) -> Axes:
    """A dot for each row and column, coloured by the column's value; grey for labels and blanks.

    `output` is a class, or a target's position; by default the last.
    """
    values, title = result.values, "SHAP value"
    names = result.output_names or list(range(values[0, 0].size))
    if output is not None and output not in names:
        raise ValueError(f"output must be one of {names}, not {output!r}.")
    if len(names) > 1:
        at = len(names) - 1 if output is None else names.index(output)
        values = values[:, :, at] if values.ndim > 2 else values * (2 * at - 1)
        title = f"SHAP value for {label(names[at])}"
    width = float(np.ptp(values)) / _SWARM_BINS or 1.0
    rng, order = (
        np.random.default_rng(0),
        np.argsort(-abs(values).mean(axis=0), kind="stable")[:top][::-1],
    )
    ax, rows = axes_for(ax, (7, 1.2 + 0.38 * len(order))), rng.permutation(len(values))[:_MOST_DOTS]
    for height, column in enumerate(order):
        x, cells = values[rows, column], result.data[rows, column]
        is_number = ~np.isnan(cells) & (column not in result.categories)
        heights = height + _swarm(x, width)
        ax.scatter(x[~is_number], heights[~is_number], 9, color=GREY, linewidths=0)
        ranks = (rankdata(cells[is_number]) - 0.5) / (is_number.sum() or 1)
        dots = ax.scatter(
            x[is_number],
            heights[is_number],
            9,
            ranks,
            cmap="coolwarm",
            vmin=0,
            vmax=1,
            linewidths=0,
        )
    ax.figure.colorbar(dots, ax=ax, label="the column's value", aspect=40).set_ticks(
        [0, 1], labels=["low", "high"]
    )
    ax.set_yticks(range(len(order)), [label(result.feature_names[at]) for at in order])
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set(xlabel=title, ylim=(-0.6, len(order) - 0.4))
    return ax


def _swarm(x: np.ndarray, width: float) -> np.ndarray:
    """Offsets that pile dots up, above and below, where they would overlap."""
    bins = np.round(x / width)
    places = rankdata(bins, "ordinal") - rankdata(bins, "min")
    return np.ceil(places / 2) * (-1) ** places * 0.8 / max(places.max() + 1, 12)
