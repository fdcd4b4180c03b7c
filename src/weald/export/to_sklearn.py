"""`to_sklearn`: real scikit-learn objects that hold weald's trees.

Each is first fitted to a few made-up rows, so that scikit-learn sets up its own private parts,
whatever its release. Then its trees are replaced.
"""

import copy
import warnings
from typing import Any

import numpy as np
import polars as pl
import sklearn
from sklearn.base import is_classifier
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.tree._tree import NODE_DTYPE

from weald.estimators.adaboost import AdaBoost
from weald.estimators.bagging import Bagging
from weald.estimators.gradient_boosting import GradientBoosting
from weald.estimators.histogram_boosting import HistGradientBoosting
from weald.estimators.tree import SingleTree, new_view
from weald.export.kinds import check_own_trees, their_classes
from weald.kernels.boosting.losses import EXPONENTIAL, TWEEDIE
from weald.training.losses import Loss
from weald.trees.edit import scaled
from weald.trees.ensemble import Ensemble
from weald.trees.view import Tree

MOST_LEVELS = 256  # the bits of a set
LEAF, NUMERIC_SPLIT, BITSET_SPLIT = -1, 0, 1
_DUMMY_PARTS = "_n_samples", "_n_samples_bootstrap", "_seeds", "_max_samples", "_sample_weight"


def to_sklearn(model: Any) -> Any:
    """The scikit-learn estimator of the same name, fitted with this model's trees.

    It predicts the same on rows that float32 can hold. What scikit-learn cannot represent raises a
    ValueError with the reason. It does not know the bags, and is not for warm starts.
    """
    _check_representable(model)
    name = next(kind.__name__ for kind in type(model).__mro__ if kind.__name__ in their_classes())
    target = their_classes()[name]()
    kept = _fit_to_made_up_rows(target, model)
    given = model.get_params(deep=False)
    shared = target.get_params(deep=False).keys() & given.keys() - {
        "estimator",
        "warm_start",
        *kept,
    }
    target.set_params(**{name: given[name] for name in shared})
    if isinstance(model, SingleTree):
        target.tree_ = _tree(model.tree_, target.tree_)
    elif isinstance(model, HistGradientBoosting):
        _give_predictors(target, model)
    elif isinstance(model, GradientBoosting):
        _give_rounds(target, model)
    else:
        _give_members(target, model)
    return target


def _check_representable(model: Any) -> None:
    check_own_trees(model, "to_sklearn")
    schema, split = model._schema, getattr(getattr(model, "_background", None), "fine_split", None)
    if vars(model).get("_is_real"):
        raise ValueError("scikit-learn's AdaBoost has no SAMME.R.")
    if schema.times:
        raise ValueError(
            f"scikit-learn cannot read the times in column {schema.name(min(schema.times))!r}."
        )
    if split and not isinstance(model, HistGradientBoosting):
        raise ValueError(
            f"scikit-learn casts X to float32, which cannot separate the values of column "
            f"{schema.name(split[0])!r} around {split[1]!r}. Subtract an offset before fitting."
        )
    if [len(labels) for labels in model._classes()] == [1] and isinstance(
        model, HistGradientBoosting
    ):
        raise ValueError("scikit-learn's histogram booster would give one class two probabilities.")
    for at, levels in schema.levels.items():
        if not 0 < len(levels) < MOST_LEVELS:
            raise ValueError(
                f"Column {schema.name(at)!r} has {len(levels):,} levels, and scikit-learn's splits "
                f"take 1 to {MOST_LEVELS - 1}."
            )


def _fit_to_made_up_rows(target: Any, model: Any) -> dict[str, Any]:
    """Returns the parameters that it had to set for good."""
    schema, classes, own = model._schema, model._classes(), target.get_params(deep=False)
    rows = np.arange(2 * max(2, *map(len, classes), *map(len, schema.levels.values()), 0))
    X: Any = np.repeat(
        1.0 * (rows % len(classes[0]) if classes else rows)[:, None], schema.n_columns, axis=1
    )
    columns = [labels[rows % len(labels)] for labels in classes] or [rows + 1.0] * model.n_outputs_
    kept: dict[str, Any] = {"categorical_features": None} if "categorical_features" in own else {}
    if schema.levels:
        if not kept:
            raise ValueError(
                f"In scikit-learn {sklearn.__version__}, {type(target).__name__} takes no "
                f"categories. Encode column {schema.name(min(schema.levels))!r} before fitting."
            )
        X, kept["categorical_features"] = X.astype(object), schema.is_categorical
        for at, levels in schema.levels.items():
            X[:, at] = np.fromiter(levels, object)[rows % len(levels)]
        if hasattr(model, "feature_names_in_"):  # which its encoder must learn too
            X = pl.DataFrame(dict(zip(schema.names, X.T.tolist(), strict=True)), strict=False)
    if isinstance(model, (HistGradientBoosting, GradientBoosting)):
        kept |= {"loss": _loss_name(model)} | ({"max_bins": 255} if "max_bins" in own else {})
    rounds = {name: 1 for name in ("n_estimators", "max_iter") if name in own}
    level = {"quantile": 0.5} if "quantile" in own else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        y = np.column_stack(columns) if columns[1:] else columns[0]
        try:
            target.set_params(**kept, **rounds, **level).fit(X, y)
        except ValueError as error:
            remedy = " Encode the categorical columns before fitting." * bool(schema.levels)
            raise ValueError(f"scikit-learn refuses such a model: {error}{remedy}") from None
    if hasattr(model, "feature_names_in_"):
        target.feature_names_in_ = model.feature_names_in_.copy()
    for name in _DUMMY_PARTS:
        vars(target).pop(name, None)
    return kept


def _loss_name(model: Any) -> str:
    """Where scikit-learn lacks the loss, one with the same link predicts the same."""
    loss = model._loss
    if is_classifier(model):
        return "exponential" if loss.kind == EXPONENTIAL else "log_loss"
    if loss.kind == TWEEDIE:
        return "gamma" if loss.power == 2 else "poisson"
    is_lacked = callable(model.loss) or (
        model.loss == "huber" and isinstance(model, HistGradientBoosting)
    )
    return "squared_error" if is_lacked or Loss.named(model.loss, 0).kind == TWEEDIE else model.loss


def _views(model: Any, trees: Ensemble, is_numeric: bool = False) -> list[Tree]:
    parts = (trees.part(at, at + 1) for at in range(len(trees)))
    return [
        Tree(p, model.n_features_in_, 1, []) if is_numeric else new_view(model, p) for p in parts
    ]


def _bitsets(view: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The splits by level, and for each the levels that go left."""
    splits, levels = np.flatnonzero(np.isnan(view.threshold)), np.arange(MOST_LEVELS)
    masks = np.array([view.goes_left(node, levels) for node in splits.tolist()], np.uint8).reshape(
        -1, MOST_LEVELS
    )
    return splits, np.packbits(masks, axis=1, bitorder="little").view("<u4").astype(np.uint32)


def _tree(view: Tree, like: Any) -> Any:
    nodes, (splits, bitsets) = np.zeros(view.node_count, NODE_DTYPE), _bitsets(view)
    nodes["left_child"], nodes["right_child"] = view.children_left, view.children_right
    for name in (
        "feature",
        "threshold",
        "impurity",
        "n_node_samples",
        "weighted_n_node_samples",
        "missing_go_to_left",
    ):
        nodes[name] = getattr(view, name)
    if "split_kind" in NODE_DTYPE.names:
        nodes["split_kind"] = np.where(view.children_left < 0, LEAF, NUMERIC_SPLIT)
        nodes["split_kind"][splits], nodes["left_cat_bitset"][splits] = BITSET_SPLIT, bitsets
    kind, arguments, _ = like.__reduce__()
    tree = kind(*arguments)
    tree.__setstate__(
        {
            "max_depth": view.max_depth,
            "node_count": len(nodes),
            "nodes": nodes,
            "values": view.value.copy(),
        }
    )
    return tree


def _members(like: Any, views: list[Tree]) -> list[Any]:
    members = [copy.copy(like) for _ in views]
    for member, view in zip(members, views, strict=True):
        member.tree_ = _tree(view, like.tree_)
    return members


def _give_members(target: Any, model: Any) -> None:
    """Each member reads all columns. Under a hard vote its leaves are sure of their class."""
    trees = model._fitted_trees() if isinstance(model, AdaBoost) else model._predicting_trees()
    like, shape = target.estimators_[0], model._tree.get_params()
    like.set_params(
        **{
            name: shape[name]
            for name in like.get_params().keys() & shape.keys() - {"categorical_features"}
        }
    )
    like.random_state = 0
    target.estimators_ = _members(like, _views(model, trees))
    if isinstance(model, AdaBoost):
        target.estimator_weights_, target.estimator_errors_ = (
            model._says.copy(),
            model.estimator_errors_[: len(trees)].copy(),
        )
    else:
        target.n_estimators = len(trees)
    if isinstance(model, Bagging):
        target.estimators_features_ = [np.arange(model.n_features_in_)] * len(trees)


def _give_rounds(target: Any, model: Any) -> None:
    n_turns, target.learning_rate = model.n_trees_per_iteration_, float(model._rates[-1]) or 1.0
    trees = scaled(model._fitted_trees(), (model._rates / target.learning_rate).repeat(n_turns))
    members = _members(target.estimators_[0, 0], _views(model, trees, is_numeric=True))
    target.estimators_ = np.fromiter(members, object).reshape(-1, n_turns)
    target.init_, target.n_estimators_, target.train_score_ = (
        model.init_,
        len(model),
        model.train_score_.copy(),
    )


def _give_predictors(target: Any, model: Any) -> None:
    places = np.argsort(np.argsort(~model._schema.is_categorical, kind="stable"))  # those go first
    predictors = []
    for view in _views(model, model._predicting_trees(), is_numeric=True):
        nodes, (splits, bitsets) = np.zeros(view.node_count, PREDICTOR_RECORD_DTYPE), _bitsets(view)
        is_leaf = nodes["is_leaf"] = view.children_left < 0
        nodes["left"], nodes["right"] = view.children_left.clip(0), view.children_right.clip(0)
        nodes["value"], nodes["count"], nodes["gain"] = (
            view.value[:, 0, 0],
            view.n_node_samples,
            view.gains,
        )
        nodes["feature_idx"] = np.where(is_leaf, 0, places[view.feature.clip(0)])
        nodes["num_threshold"] = np.where(is_leaf | np.isnan(view.threshold), 0, view.threshold)
        nodes["missing_go_to_left"], nodes["depth"] = view.missing_go_to_left, _depths(view)
        nodes["is_categorical"][splits], nodes["bitset_idx"][splits] = 1, np.arange(len(splits))
        predictors.append(TreePredictor(nodes, bitsets, bitsets))
    n_turns = model.n_trees_per_iteration_
    target._predictors = [
        predictors[at : at + n_turns] for at in range(0, len(predictors), n_turns)
    ]
    target._baseline_prediction, target.do_early_stopping_ = (
        model._baseline.copy(),
        model.do_early_stopping_,
    )
    target.train_score_, target.validation_score_ = (
        model.train_score_.copy(),
        model.validation_score_.copy(),
    )


def _depths(view: Tree) -> np.ndarray:
    depths, level, depth = np.zeros(view.node_count, int), np.zeros(1, int), 0
    while len(level := level[view.children_left[level] >= 0]):
        level, depth = np.append(level + 1, view.children_right[level]), depth + 1
        depths[level] = depth
    return depths
