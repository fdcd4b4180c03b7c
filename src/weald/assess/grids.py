"""The grids that a search tries unless it is given one. Most of their cells cost no fit."""

import math
from typing import Any

from sklearn.base import is_classifier

from weald.estimators.adaboost import AdaBoost
from weald.estimators.bagging import Bagging
from weald.estimators.forest import Forest
from weald.estimators.gradient_boosting import GradientBoosting
from weald.estimators.histogram_boosting import HistGradientBoosting
from weald.estimators.tree import SingleTree

_DEPTHS, _SPLITS, _ROUNDS = [4, 8, 16, None], [2, 10, 40], range(1, 301)


def default_grid(model: Any, n_columns: int) -> dict[str, Any]:
    if isinstance(model, Forest):
        middle = 2 * math.sqrt(n_columns) if is_classifier(model) else n_columns / 2
        counts = sorted({min(max(int(middle * step), 1), n_columns) for step in (0.25, 0.5, 1, 2)})
        return {"max_features": counts, "max_depth": _DEPTHS, "min_samples_split": _SPLITS}
    if isinstance(model, Bagging):
        shapes = {"estimator__max_depth": _DEPTHS, "estimator__min_samples_split": _SPLITS}
        others = {"max_samples": [0.25, 0.5, 1.0]}
        return {"max_features": [0.5, 0.75, 1.0]} | (
            shapes if model._engine_tree() is not None else others
        )
    if isinstance(model, SingleTree):
        return {"max_depth": [2, 3, 4, 6, 8, 12, 16, None], "min_samples_split": [2, 10, 40, 160]}
    if isinstance(model, HistGradientBoosting):
        return {"learning_rate": [0.03, 0.1], "max_leaf_nodes": [6, 31, 127], "max_iter": _ROUNDS}
    if isinstance(model, GradientBoosting):
        return {"learning_rate": [0.03, 0.1], "max_depth": [2, 4, 6], "n_estimators": _ROUNDS}
    if isinstance(model, AdaBoost):
        return {"learning_rate": [0.1, 0.3, 1.0], "n_estimators": _ROUNDS}
    raise ValueError(f"There is no default grid for {type(model).__name__}; pass one.")
