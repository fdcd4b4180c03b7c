"""Pictures of what a model of one or two columns predicts."""

import itertools
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.base import is_classifier

from weald.assess.truth import places_of
from weald.encoding.sources import as_one_block, as_source
from weald.explain.tables import column_names
from weald.plot.canvas import BLUE, GREY, ORANGE, axes_for, class_colour, label, legend

_RESOLUTION, _MARGIN = 300, 0.06


def _grid(X: Any, n_columns: int) -> tuple[np.ndarray, list[np.ndarray], Any]:
    """X's numbers, steps along each column, and a table like X of all their combinations."""
    source = as_source(X)
    if (numbers := as_one_block(source)) is None or numbers.shape[1] != n_columns:
        raise ValueError(f"This picture needs an X of just {n_columns} numeric columns.")
    finite = np.where(np.isfinite(numbers), numbers, np.nan)
    low, high = np.nanmin(finite, axis=0), np.nanmax(finite, axis=0)
    margins = np.where(high > low, _MARGIN * (high - low), 1)
    steps = list(np.linspace(low - margins, high + margins, _RESOLUTION).T)
    table: Any = np.column_stack([each.ravel() for each in np.meshgrid(*steps)])
    if isinstance(source, nw.DataFrame):
        table = nw.from_dict(
            dict(zip(source.columns, table.T, strict=True)), backend=source.implementation
        ).to_native()
    return numbers, steps, table


def _after(model: Any, X: Any, n_rounds: int | None) -> np.ndarray:
    if n_rounds is None:
        return model.predict(X)
    if not hasattr(model, "staged_predict"):
        raise TypeError(f"Only a booster has rounds, and {type(model).__name__} is none.")
    stage = (
        next(itertools.islice(model.staged_predict(X), n_rounds - 1, None), None)
        if n_rounds > 0
        else None
    )
    if stage is None:
        raise ValueError(f"The model has no round {n_rounds}; they count from 1.")
    return stage


def decision_boundary(
    model: Any, X: Any, y: Any = None, *, n_rounds: int | None = None, ax: Axes | None = None
) -> Axes:
    """The predictions of a model of two columns, under its rows; a booster's after `n_rounds`."""
    (numbers, (across, up), table), ax = _grid(X, 2), axes_for(ax, (5.4, 4.2))
    answers = _after(model, table, n_rounds)
    area: dict[str, Any] = {
        "origin": "lower",
        "extent": (*across[[0, -1]], *up[[0, -1]]),
        "aspect": "auto",
    }
    dots: dict[str, Any] = {"s": 14, "edgecolors": "white", "linewidths": 0.4}
    if is_classifier(model):
        colours = [class_colour(at, len(model.classes_)) for at in range(len(model.classes_))]
        regions = places_of(answers, model.classes_).reshape(len(up), -1)
        palette: dict[str, Any] = {
            "cmap": ListedColormap(colours),
            "vmin": -0.5,
            "vmax": len(colours) - 0.5,
        }
        ax.imshow(regions, alpha=0.3, interpolation="nearest", **palette, **area)
        if y is not None:
            pairs = zip(model.classes_, colours, strict=True)
            legend(
                ax,
                [ax.scatter(*numbers[np.asarray(y) == c].T, color=k, **dots) for c, k in pairs],
                model.classes_,
            )
    else:
        image = ax.imshow(answers.reshape(len(up), -1), **area)
        ax.figure.colorbar(image, ax=ax, label="prediction")
        if y is not None:
            ax.scatter(numbers[:, 0], numbers[:, 1], c=image.to_rgba(np.asarray(y, float)), **dots)
    names = column_names(X, model)
    ax.set(xlabel=label(names[0]), ylabel=label(names[1]))
    if n_rounds is not None:
        ax.set_title(f"after round {n_rounds}", size="medium")
    return ax


def residual_stages(
    model: Any, X: Any, y: Any, n_rounds: int = 1, *, total: bool = False, ax: Axes | None = None
) -> Axes:
    """For a booster of one column: what was left before a round, and what that round added.

    With `total`, the targets and the sum of all rounds so far.
    """
    (numbers, (steps,), table), ax = _grid(X, 1), axes_for(ax, (5.4, 3.6))
    if is_classifier(model):
        raise TypeError("Residuals need a regressor.")
    left, added = np.asarray(y, float), _after(model, table, n_rounds)
    names = ["targets", f"model after round {n_rounds}"]
    if n_rounds > 1 and not total:
        left, added = (
            left - _after(model, X, n_rounds - 1),
            added - _after(model, table, n_rounds - 1),
        )
        names = [f"residuals after round {n_rounds - 1}", f"round {n_rounds}"]
        ax.axhline(0, color=GREY, linewidth=0.8)
    dots = ax.scatter(numbers[:, 0], left, 10, color=BLUE)
    legend(ax, [dots, *ax.plot(steps, added, color=ORANGE, linewidth=2)], names)
    ax.set_xlabel(label(column_names(X, model)[0]))
    return ax
