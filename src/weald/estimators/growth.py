"""The parameters that shape a tree, and what the grower makes of them."""

import dataclasses
import math
from typing import Any

import numpy as np

from weald.encoding.codes import encode
from weald.encoding.memo import recall
from weald.encoding.schema import Schema
from weald.estimators.base import Model, TrainingSet
from weald.estimators.parameters import as_count, estimator
from weald.kernels.state import Limits, Table
from weald.threads import Crew
from weald.training.problem import CRITERIA, Problem, Target

UNLIMITED = 2**30


@estimator
class TreeShape(Model):
    """The base of estimators that take a tree's parameters as their own."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    max_bins: int | None = None


def shape_of(model: TreeShape) -> dict[str, Any]:
    """The parameters that a model hands on to its trees."""
    names = (field.name for field in dataclasses.fields(TreeShape))
    return {name: getattr(model, name) for name in names if name != "random_state"}


def candidate_count(tree: TreeShape, n_columns: int) -> int:
    wanted = tree.max_features
    if isinstance(wanted, str):
        wanted = int({"sqrt": math.sqrt, "log2": math.log2}[wanted](n_columns))
    return n_columns if wanted is None else as_count(wanted, n_columns)


def pose_problem(
    tree: TreeShape,
    data: TrainingSet,
    copy_weights: np.ndarray | None,
    schema: Schema,
    n_usable_columns: int,
    crew: Crew,
    kind: type[Problem] = Problem,
) -> Any:
    """`copy_weights` is what one copy of each kept row weighs in a bag."""
    target = Target(data.kept(data.target.values), data.target.classes)
    if tree.criterion == "poisson":
        _check_counts(target.values)
    signs = signs_of(tree.monotonic_cst, target, schema)
    limits = limits_of(tree, data.n_rows, n_usable_columns)
    table = encoded(data, schema, tree.max_bins, crew, kind.reads_rows)
    return kind(table, target, copy_weights, limits, signs)


def limits_of(tree: TreeShape, n_rows: int, n_usable_columns: int) -> Limits:
    leaf_rows = min(as_count(tree.min_samples_leaf, n_rows, math.ceil), UNLIMITED)
    split_rows = min(as_count(tree.min_samples_split, n_rows, math.ceil), UNLIMITED)
    return Limits(
        criterion=CRITERIA[tree.criterion],
        random_cuts=tree.splitter == "random",
        max_features=min(candidate_count(tree, n_usable_columns), n_usable_columns),
        max_depth=min(tree.max_depth or UNLIMITED, UNLIMITED),
        max_leaves=min(tree.max_leaf_nodes or 0, UNLIMITED),
        min_split_rows=max(split_rows, 2 * leaf_rows),
        min_leaf_rows=leaf_rows,
        min_leaf_share=tree.min_weight_fraction_leaf,
        min_decrease=tree.min_impurity_decrease,
        prune_below=tree.ccp_alpha,
    )


def encoded(
    data: TrainingSet, schema: Schema, max_bins: int | None, crew: Crew, by_row: bool
) -> Table:
    return recall(
        data.memo,
        (schema, data.rows, max_bins, by_row),
        lambda: encode(data.kept(data.X), schema.is_categorical, max_bins, crew, by_row),
    )


def _check_counts(y: np.ndarray) -> None:
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative which is not allowed for Poisson regression."
        )
    if not y.any():
        raise ValueError(
            "Sum of y is not strictly positive which is necessary for Poisson regression: "
            "y is not positive in any row, and a Poisson mean must be."
        )


def signs_of(monotonic_cst: Any, target: Target, schema: Schema) -> np.ndarray:
    if monotonic_cst is None:
        return np.empty(0)
    if target.n_columns > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if isinstance(monotonic_cst, dict):
        names = schema.names or []
        if unknown := [name for name in monotonic_cst if name not in names]:
            raise ValueError(f"monotonic_cst names {unknown}, but X has no such columns.")
        monotonic_cst = [monotonic_cst.get(name, 0) for name in names] or [0] * schema.n_columns
    signs, is_categorical = np.asarray(monotonic_cst), schema.is_categorical
    if signs.shape != is_categorical.shape:
        raise ValueError(
            f"monotonic_cst has shape {', '.join(map(str, signs.shape))} but the input data X has "
            f"{len(is_categorical)} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(signs)}"
        )
    if target.classes and len(target.classes[0]) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    if signs[is_categorical].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return signs.astype(float) if signs.any() else np.empty(0)
