"""The models to try on a table, sized to it."""

import math
from typing import Any, NamedTuple

import weald.estimators
from weald.assess.families import with_parameters
from weald.estimators.parameters import check_parameters
from weald.tabular.model import CLASSIFICATION, COUNT

FAMILIES = {
    "tree": "DecisionTree",
    "bagging": "Bagging",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "adaboost": "AdaBoost",
    "boosting": "HistGradientBoosting",
}
_MOST_DRAWN = 100_000  # rows in a forest's tree
_HEAVY, _VERY_HEAVY = 3 * 10**6, 10**8  # cells, times a booster's trees a round


class Recipe(NamedTuple):
    family: str
    model: Any  # unfitted
    grid: list[dict[str, Any]]  # of what can be read off one fit
    stops_early: bool = False  # on the scored rows, which then settle its rounds


def named(family: str, task: str, seed: int, parameters: dict[str, Any]) -> Any:
    kind = getattr(
        weald.estimators,
        FAMILIES[family] + ("Classifier" if task == CLASSIFICATION else "Regressor"),
    )
    model = kind(random_state=seed)
    if task == COUNT and family == "boosting":
        model.set_params(loss="poisson")
    if any(name.endswith("categorical_features") for name in parameters):
        raise ValueError("Name the columns of labels with --category, not --param.")
    if unknown := [
        name for name in parameters if name.partition("__")[0] not in model.get_params()
    ]:
        raise ValueError(
            f"{kind.__name__} has no parameter {unknown[0]!r}; see help(weald.{kind.__name__})."
        )
    check_parameters(model := with_parameters(model, parameters))
    return model


def recipes(task: str, n_rows: int, n_columns: int, n_classes: int, seed: int) -> list[Recipe]:
    """The likeliest winners come first, since a time limit cuts the list short."""
    size = n_rows * n_columns * (n_classes if n_classes > 2 else 1)
    rate = 0.2 if size > _VERY_HEAVY else 0.12 if size > _HEAVY else 0.06

    def booster(n_leaves: int, leaf_rows: int, share: float) -> Recipe:
        shape = {
            "max_leaf_nodes": n_leaves,
            "min_samples_leaf": max(min(leaf_rows, n_rows // 20), 1),
        }
        pace = {
            "learning_rate": rate,
            "max_iter": round(100 / rate),
            "n_iter_no_change": round(1.8 / rate),
        }
        others = {"max_features": share, "l2_regularization": 1.0, "early_stopping": True}
        return Recipe("boosting", named("boosting", task, seed, shape | pace | others), [{}], True)

    def forest(family: str, n_candidates: float) -> Recipe:
        shape: dict[str, Any] = {"max_features": min(max(round(n_candidates), 1), n_columns)}
        shape["n_estimators"] = 300 if n_rows * n_columns < _HEAVY / 30 else 100
        if n_rows > _MOST_DRAWN:
            shape |= {"bootstrap": True, "max_samples": _MOST_DRAWN}
        splits = (
            [50, 200, 800]
            if task == COUNT
            else [2, 10, 40]
            if n_rows < _MOST_DRAWN
            else [5, 20, 80]
        )
        return Recipe(
            family, named(family, task, seed, shape), [{"min_samples_split": n} for n in splits]
        )

    root = math.sqrt(n_columns)
    few, many = (
        (root, 3 * root) if n_classes else (min(n_columns / 3, 3 * root), min(n_columns, 9 * root))
    )
    found = [booster(31, 20, 0.5), forest("forest", few), forest("extra-trees", many)]
    if size <= _VERY_HEAVY:
        found.append(booster(6, 10, 0.5))
        if n_rows >= 5000:
            found.append(booster(127, 10, 0.5))
        if size <= _HEAVY:
            found += [forest("forest", many), forest("extra-trees", few)]
    return found
