"""SHAP values of a sum of trees."""

import functools
from typing import Any

import numpy as np
from scipy.sparse import issparse

from weald.kernels.native.memory import aligned
from weald.kernels.shapley import ROWS_A_STEP, Edge, Explainer, explain
from weald.kernels.unfold import weigh_nodes
from weald.threads import Crew, per_thread, spans
from weald.trees.ensemble import Ensemble

_MOST_STEPS = 4  # of rows, in a block
_CACHED_CELLS = 2**15
_COST_OF_A_NODE = 5


def shapley_values(
    trees: Ensemble, n_turns: int, X: Any, crew: Crew
) -> tuple[np.ndarray, np.ndarray]:
    """`[row, column, output]` contributions, and the `[output]` sums that they start from."""
    (n_rows, n_columns), n_outputs = X.shape, trees.n_outputs * n_turns
    weights, heights = np.empty(len(trees.nodes)), np.empty(len(trees.nodes), np.int32)
    means = np.zeros((len(trees), trees.n_outputs))
    weigh_nodes(trees.native, trees.leaf_weights.astype(float), weights, heights, means)
    heights = heights[trees.starts["node"][:-1]]
    rules, n_levels = _rules(np.minimum(heights, n_columns)), int(heights.max()) + 1
    most_points = int((rules["rule_ends"] - rules["rule_starts"]).max())

    cost = n_rows * len(trees.nodes) * _COST_OF_A_NODE
    n_steps = _CACHED_CELLS // (ROWS_A_STEP * n_levels * most_points)
    size = ROWS_A_STEP * max(min(n_steps, _MOST_STEPS, n_rows // ROWS_A_STEP // crew.size(cost)), 1)

    def new_explainer() -> Explainer:
        edges, passes = np.zeros(n_levels, Edge.dtype), aligned(n_levels * size)
        edges["share"][0], passes[:size] = 1.0, 1.0
        return Explainer(
            n_rows=size,
            n_turns=n_turns,
            node_weights=weights,
            stop=crew.stop,
            cells=aligned(n_columns * size, zeroed=True).reshape(n_columns, size),
            values=aligned(n_columns * n_outputs * size).reshape(n_columns, n_outputs, size),
            edges=edges,
            last_edges=np.zeros(n_columns, np.int64),
            sides=aligned(n_levels * size),
            passes=passes,
            products=aligned(n_levels * most_points * size),
            slopes=np.empty(n_levels * most_points),
            outputs=np.empty(n_outputs, np.int64),
            amounts=np.empty(n_outputs),
            **rules,
        )

    def explain_rows(rows: slice) -> None:
        e, n_given = explainer(), rows.stop - rows.start
        e.cells[:, :n_given], e.values[:] = (X[rows].toarray() if issparse(X) else X[rows]).T, 0.0
        explain(trees.native, e)
        values[rows] = e.values[:, :, :n_given].transpose(2, 0, 1)

    values, explainer = np.empty((n_rows, n_columns, n_outputs)), per_thread(new_explainer)
    _ = explain.address  # compile here, where Ctrl-C is heard
    crew.map(explain_rows, spans(n_rows, size), cost, "Explaining")
    return values, means.reshape(-1, n_outputs).sum(axis=0)


def _rules(degrees: np.ndarray) -> dict[str, np.ndarray]:
    """Gauss-Legendre rules for products of this many factors.

    Half as many points are exact. Beyond 40 factors, 3.2 times the root leaves less than rounding.
    """
    counts = np.ceil(np.minimum(degrees / 2, 3.2 * np.sqrt(degrees))).astype(np.int64).clip(1)
    sizes, places = np.unique(counts, return_inverse=True)
    points, weights = np.hstack([_gauss_legendre(size) for size in sizes.tolist()])
    ends = np.cumsum(sizes)[places]
    return {
        "rule_starts": ends - counts,
        "rule_ends": ends,
        "points": (points + 1) / 2,
        "point_weights": weights / 2,
    }


_gauss_legendre = functools.cache(np.polynomial.legendre.leggauss)
