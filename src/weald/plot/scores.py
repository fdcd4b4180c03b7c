"""Pictures of scores and their spread."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from weald.assess.metrics import rankings
from weald.assess.printing import cell
from weald.assess.search import EnsembleSearch
from weald.assess.stability import Stability
from weald.assess.trial import HELD_OUT, Trial
from weald.plot.canvas import BLUE, GREY, ORANGE, axes_for, label, legend

_MOST_TICKS, _MOST_WRITTEN_CELLS = 12, 80


def tree_curve(result: Stability, *, ax: Axes | None = None) -> Axes:
    """A `weald.stability` result's score against the number of trees."""
    ax, (n_trees, scores, spreads) = axes_for(ax), result.curve.values()
    band = ax.fill_between(
        n_trees, scores - 2 * spreads, scores + 2 * spreads, color=BLUE, alpha=0.2, lw=0
    )
    legend(
        ax,
        [*ax.plot(n_trees, scores, "o-", color=BLUE), band],
        ["mean", "two seed spreads each way"],
    )
    ax.set(
        xscale="log",
        xlabel="trees" if result.rows == HELD_OUT else "trees that left a row out, on average",
        ylabel=f"{label(result.metric)} on {result.rows} rows",
    )
    ax.set_xticks(n_trees, [f"{n:.2g}" if n < 10 else f"{n:.0f}" for n in n_trees])
    ax.xaxis.set_minor_locator(NullLocator())
    return ax


def tree_spread(result: Stability, *, ax: Axes | None = None) -> Axes:
    """A `weald.stability` result's single trees, beside the largest ensemble on its curve."""
    ax, scores = axes_for(ax), result.tree_scores[np.isfinite(result.tree_scores)]
    bars = ax.hist(scores, "auto", color=BLUE, edgecolor="white")[2]
    whole = ax.axvline(result.curve.score[-1], color=ORANGE, linewidth=2)
    legend(ax, [bars, whole], ["single trees", "all together"])
    ax.set(xlabel=f"{label(result.metric)} on {result.rows} rows", ylabel="trees")
    return ax


def search_grid(
    search: EnsembleSearch, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """A fitted search's best score for each pair of values; by default of the two most varied."""
    if not isinstance(search, EnsembleSearch):
        raise TypeError(f"This takes a weald.EnsembleSearch, not a {type(search).__name__}.")
    candidates, scores = search.cv_results_["params"], search.cv_results_["mean_test_score"]
    names = sorted(set().union(*candidates))
    spelled = {name: [str(each.get(name, "default")) for each in candidates] for name in names}
    if unknown := {x, y} - {None, *names}:
        raise ValueError(f"The grid has no {unknown.pop()!r}; it has {names}.")
    others = sorted(set(names) - {x, y}, key=lambda name: (-len(set(spelled[name])), name))
    x, y = (name or (others.pop(0) if others else "") for name in (x, y))
    across, down = (spelled.get(name, [""] * len(scores)) for name in (x, y))
    columns, rows = (
        {value: at for at, value in enumerate(dict.fromkeys(v))} for v in (across, down)
    )
    places = [rows[value] for value in down], [columns[value] for value in across]
    np.fmax.at(best := np.full((len(rows), len(columns)), np.nan), places, scores)

    # A few hopeless cells would take all the colours.
    ax, least = axes_for(ax), np.nanquantile(best, 0.1)
    image = ax.imshow(best, cmap="viridis", aspect="auto", vmin=least, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=label(search.metric_), extend="min")
    for (row, column), score in np.ndenumerate(best) if best.size <= _MOST_WRITTEN_CELLS else ():
        colour = "white" if score < 0.4 * least + 0.6 * search.best_score_ else "black"
        ax.text(column, row, cell(float(score)), ha="center", va="center", size=8, color=colour)
    row, column = (each[search.best_index_] for each in places)
    ax.fill(
        column + np.array([-0.5, 0.5, 0.5, -0.5]),
        row + np.array([-0.5, -0.5, 0.5, 0.5]),
        fill=False,
        color="red",
        lw=2,
        clip_on=False,
    )
    for axis, values, name in (ax.xaxis, columns, x), (ax.yaxis, rows, y):
        step = -(-len(values) // _MOST_TICKS)
        axis.set_ticks(range(0, len(values), step), [label(value, 14) for value in values][::step])
        axis.set_label_text(label(name))
    corrected = (
        f"best {cell(search.best_score_)}, corrected for choosing {cell(search.corrected_score_)}"
    )
    ax.set_title(corrected, size="medium")
    return ax


def gains(model: Any, X: Any, y: Any, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """The share of a class that is found by taking the likeliest rows first.

    X is held out, or is the training table of a model with bags, which is then taken out of bag.
    """
    trial = Trial(model, X, y, None, None)
    if not trial.truth.is_binary:
        raise ValueError("A gains curve needs a classifier of two classes.")
    trial.prefer_unseen_rows()
    answers, truth = trial.answers()
    truth = truth.seeking(positive)
    (ranking,), ax = rankings(answers[:, 0], truth), axes_for(ax, (5, 4.2))
    total, found = ranking.rows[-1], ranking.cases[-1] or np.nan
    lines = [
        *ax.plot(ranking.rows / total, ranking.cases / found, color=BLUE, linewidth=2),
        *ax.plot([0, found / total, 1], [0, 1, 1], ":", color=GREY),
        *ax.plot([0, 1], [0, 1], "--", color=GREY),
    ]
    legend(ax, lines, ["model", "perfect", "chance"], loc="lower right")
    sought = label(np.asarray(truth.classes)[truth.positive])
    ax.set(
        xlabel=f"{trial.rows} rows taken, likeliest first", ylabel=f"rows of class {sought} found"
    )
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    return ax
