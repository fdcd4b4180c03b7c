"""`from_sklearn`: a fitted scikit-learn model in weald's form."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import check_is_fitted

import weald.estimators
from weald.assess.truth import places_of
from weald.encoding.labels import is_missing
from weald.encoding.schema import Schema
from weald.estimators.adaboost import AdaBoost
from weald.estimators.averaging import Draw
from weald.estimators.forest import Forest
from weald.estimators.gradient_boosting import GradientBoosting
from weald.estimators.growth import shape_of
from weald.estimators.histogram_boosting import HistGradientBoosting
from weald.estimators.parameters import check_parameters
from weald.estimators.tree import DecisionTreeRegressor, SingleTree
from weald.export.kinds import their_classes
from weald.export.to_sklearn import BITSET_SPLIT
from weald.kernels.fitted import CLASS_LEAF, NUMBER_LEAF, SPARE_COLUMNS, VECTOR_LEAF
from weald.kernels.linking import preorder
from weald.training.losses import EPSILON, Loss
from weald.training.sampling import UNKNOWN_BAGS
from weald.trees.ensemble import Ensemble, join
from weald.trees.loose import COUNTED, level_set, linked

_OURS = {theirs: getattr(weald.estimators, name) for name, theirs in their_classes().items()}


class _Nodes(NamedTuple):
    """One tree in any order, with its root first."""

    left: np.ndarray  # negative at a leaf
    right: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    missing_left: np.ndarray
    bitsets: dict[int, np.ndarray]  # by node, of the levels that go left
    outputs: np.ndarray  # [node, output]
    counts: np.ndarray
    weights: np.ndarray
    impurities: np.ndarray


def from_sklearn(model: Any) -> Any:
    """The weald estimator of the same name, with the trees of a fitted scikit-learn model.

    It predicts the same on any rows. It knows nothing of the training rows or the bags, so it has
    no out-of-bag results.
    """
    if type(model) not in _OURS:
        raise TypeError(
            "from_sklearn takes scikit-learn's own trees, forests, bagging, AdaBoost and gradient "
            f"boosting, not {type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    ours = _OURS[type(model)]()
    given = {name: _parameter(value) for name, value in model.get_params(deep=False).items()}
    ours.set_params(
        **{name: given[name] for name in given.keys() & ours.get_params(deep=False).keys()}
    )
    check_parameters(ours)
    names = getattr(model, "feature_names_in_", None)
    if names is not None:
        ours.feature_names_in_ = names.copy()
    ours._set_schema(
        Schema(model.n_features_in_, None if names is None else names.tolist(), _levels(model))
    )
    classes = getattr(model, "classes_", [])
    ours._set_classes(
        [each.copy() for each in (classes if isinstance(classes, list) else [classes])]
    )
    ours.n_outputs_ = getattr(model, "n_outputs_", 1)
    if isinstance(ours, SingleTree):
        ours._ensemble, ours.max_features_ = _of_tree(ours, model), model.max_features_
    elif isinstance(ours, HistGradientBoosting):
        _take_predictors(ours, model)
    elif isinstance(ours, GradientBoosting):
        _take_rounds(ours, model)
    else:
        _take_members(ours, model)
    return ours


def _parameter(value: Any) -> Any:
    if isinstance(value, str):
        return "squared_error" if value == "friedman_mse" else value
    if type(value) in _OURS and hasattr(value, "criterion"):
        return clone(value).set_params(criterion=_parameter(value.criterion))
    return value


def _levels(model: Any) -> dict[int, list[Any]]:
    if getattr(model, "is_categorical_", None) is None:
        return {}
    encoders = model._preprocessor.named_transformers_.values()
    (encoder,) = (each for each in encoders if isinstance(each, OrdinalEncoder))
    levels = {}
    for at, labels in zip(
        np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True
    ):
        if any(label is None for label in labels):
            raise ValueError(f"Column {at} has None as a level, and weald reads that as missing.")
        levels[at] = [label for label in labels.tolist() if not is_missing(label)]
    return levels


def _float64_boundary(thresholds: np.ndarray) -> np.ndarray:
    """The greatest float64 values whose casts to float32 are still at most the thresholds."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        halfway = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(
            halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf)
        )


def _of_tree(ours: Any, member: Any, columns: Any = None, classes: Any = None) -> Ensemble:
    """`classes` are the positions of a member's own, and `columns` those of its columns."""
    if type(member) not in _OURS or not hasattr(member, "tree_"):
        raise ValueError(f"from_sklearn needs trees as members, not {type(member).__name__}.")
    if getattr(member, "is_categorical_", None) is not None and not ours.categories_:
        raise ValueError("The members each encode their own categories, which weald cannot follow.")
    tree, bitsets = member.tree_, {}
    nodes, outputs = tree.__getstate__()["nodes"], tree.value[:, :, 0]
    if ours.categories_:
        if (nodes["split_kind"] > BITSET_SPLIT).any():
            raise ValueError("Its trees part levels by a hash, which weald's splits cannot hold.")
        bitsets = {
            at: nodes["left_cat_bitset"][at]
            for at in np.flatnonzero(nodes["split_kind"] == BITSET_SPLIT).tolist()
        }
    if is_classifier(member):
        outputs = np.hstack([tree.value[:, at, :count] for at, count in enumerate(tree.n_classes)])
        if classes is not None:
            own, outputs = outputs, np.zeros((len(outputs), ours.n_classes_))
            outputs[:, classes] = own
        if ours._n_leaf_outputs == 1:
            outputs = outputs[:, 1:].sum(axis=1, keepdims=True)
    # scikit-learn's sums leave a trace of impurity in leaves that are pure.
    is_pure = (tree.impurity <= 4 * EPSILON * np.square(outputs).sum(axis=1)) & (
        tree.children_left < 0
    )
    found = _Nodes(
        tree.children_left,
        tree.children_right,
        tree.feature if columns is None else columns[tree.feature.clip(0)],
        _float64_boundary(tree.threshold),
        tree.missing_go_to_left,
        bitsets,
        outputs,
        tree.n_node_samples,
        tree.weighted_n_node_samples,
        np.where(is_pure, 0.0, tree.impurity),
    )
    keeps_values = member.criterion == "absolute_error" or member.monotonic_cst is not None
    is_plain = member.criterion in ("gini", "squared_error") and not isinstance(
        ours, GradientBoosting
    )
    return _packed(
        found,
        ours._schema,
        keeps_values and not isinstance(ours, GradientBoosting),
        keeps_values or not is_plain,
    )


def _packed(nodes: _Nodes, schema: Schema, keeps_values: bool, keeps_impurities: bool) -> Ensemble:
    order, stack = np.empty((2, len(nodes.left) + 2), np.int64)
    if (
        size := preorder(
            nodes.left.astype(np.int64), nodes.right.astype(np.int64), order[:-2], stack
        )
    ) < 0:
        raise ValueError("The nodes of one of its trees do not form a tree.")
    order, n_outputs = order[:size], nodes.outputs.shape[1]
    is_leaf = nodes.left[order] < 0
    leaves, splits, sets = order[is_leaf], order[~is_leaf], [np.empty(0, np.int64)]
    tests = ((nodes.columns[order] + SPARE_COLUMNS) << 1 | nodes.missing_left[order]).astype(
        np.int32
    )
    for at in np.flatnonzero(np.isin(order, list(nodes.bitsets))):
        node = order[at]
        goes_left = np.unpackbits(
            nodes.bitsets[node].astype("<u4").view(np.uint8), bitorder="little"
        )
        sets.append(
            level_set(
                np.flatnonzero(
                    goes_left[: len(schema.levels[nodes.columns[node]])] != nodes.missing_left[node]
                )
            )
        )
        tests[at] = ~tests[at]
    outputs, is_vector = nodes.outputs[leaves], np.zeros(len(leaves), bool)
    values, tests[is_leaf] = outputs[:, 0], NUMBER_LEAF
    if n_outputs > 1:
        is_vector = (np.count_nonzero(outputs, axis=1) != 1) | (outputs.max(axis=1) != 1)
        values, tests[is_leaf] = (
            outputs.argmax(axis=1),
            np.where(is_vector, VECTOR_LEAF, CLASS_LEAF),
        )
    arrays = {
        "tests": tests,
        "leaf_counts": nodes.counts[leaves],
        "vectors": outputs[is_vector].ravel(),
        "level_sets": np.concatenate(sets),
        "node_values": nodes.outputs[order[: size * keeps_values]].ravel(),
        "node_impurities": nodes.impurities[order[: size * keeps_impurities]],
        "leaf_samples": np.empty(0),
    }
    others = {
        "sizes": np.array([[size, len(leaves), *(len(arrays[name]) for name in COUNTED)]]),
        "thresholds": np.where(tests[~is_leaf] < 0, 0, nodes.thresholds[splits]),
        "leaf_values": values,
        "leaf_weights": nodes.weights[leaves],
        "leaf_impurities": nodes.impurities[leaves],
    }
    return linked(arrays | others, n_outputs, schema.n_columns, schema.levels).compacted()


def _take_members(ours: Any, model: Any) -> None:
    members = model.estimators_
    drawn = getattr(model, "estimators_features_", [None] * len(members))
    ours.n_outputs_ = getattr(members[0], "n_outputs_", 1)

    def classes_of(member: Any) -> np.ndarray | None:
        if isinstance(ours, Forest) or not is_classifier(member):
            return None
        is_labelled = isinstance(ours, AdaBoost)
        return (
            places_of(member.classes_, ours.classes_)
            if is_labelled
            else member.classes_.astype(int)
        )

    ours._ensemble = join(
        [_of_tree(ours, m, c, classes_of(m)) for m, c in zip(members, drawn, strict=True)]
    )
    ours.estimator_ = ours.estimator if isinstance(ours, Forest) else ours._base()
    ours._tree = ours.estimator if isinstance(ours, Forest) else ours._engine_tree()
    if ours._tree is None:
        raise ValueError(
            "Its trees are of another task than it is, or have a criterion of their own."
        )
    seeds = np.array([member.random_state for member in members], np.int64)
    if isinstance(ours, AdaBoost):
        ours._seeds, ours._is_real = seeds, False
        ours.estimator_weights_, ours.estimator_errors_ = (
            model.estimator_weights_.copy(),
            model.estimator_errors_.copy(),
        )
        return
    ours._seed, ours._n_seeds = ours._draw_seed(), len(members)
    ours._draws = [
        Draw(UNKNOWN_BAGS, seed, None if columns is None else np.sort(columns), 0)
        for seed, columns in zip(seeds.tolist(), drawn, strict=True)
    ]


def _take_rounds(ours: Any, model: Any) -> None:
    init, is_zero = model.init_, isinstance(model.init_, str)
    is_constant = type(init) is DummyRegressor or (
        type(init) is DummyClassifier and init.strategy != "stratified"
    )
    if not (is_zero or is_constant):
        raise ValueError(
            f"Its init, {init!r:.60}, is not a constant, and weald's form holds only trees."
        )
    ours._loss = Loss.named(
        model.loss, getattr(ours, "n_classes_", 0), getattr(model, "alpha", 0.9)
    )
    ours._baseline = np.zeros((1, ours._loss.n_outputs))
    ours._constant = ours._loss.answers(ours._baseline)
    if is_constant:
        row = np.zeros((1, model.n_features_in_))
        ours._constant = np.asarray(
            (init.predict_proba if is_classifier(model) else init.predict)(row), float
        )
        ours._baseline = ours._loss.link(ours._constant)
    ours.init = ours._init = "zero" if is_zero else None
    ours._ensemble = join([_of_tree(ours, member) for member in model.estimators_.ravel()])
    ours._seed, ours._rates = (
        ours._draw_seed(),
        np.full(len(model.estimators_), float(model.learning_rate)),
    )
    ours._shapes, ours.max_features_ = (
        [(0, DecisionTreeRegressor(**shape_of(ours)))],
        int(model.max_features_),
    )
    ours.train_score_ = model.train_score_.copy()


def _take_predictors(ours: Any, model: Any) -> None:
    columns, trees = np.argsort(~ours._schema.is_categorical, kind="stable"), []  # those come first
    for predictor in (each for of_round in model._predictors for each in of_round):
        nodes = predictor.nodes
        is_split = nodes["is_leaf"] == 0
        gains = np.where(is_split, nodes["gain"], 0.0)
        for at in np.flatnonzero(is_split)[::-1]:  # an impurity that falls by each split's gain
            gains[at] += gains[nodes["left"][at]] + gains[nodes["right"][at]]
        by_level = np.flatnonzero(is_split & (nodes["is_categorical"] > 0))
        found = _Nodes(
            np.where(is_split, nodes["left"].astype(np.int64), -1),
            nodes["right"],
            columns[nodes["feature_idx"]],
            nodes["num_threshold"],
            nodes["missing_go_to_left"],
            {
                at: predictor.raw_left_cat_bitsets[nodes["bitset_idx"][at]]
                for at in by_level.tolist()
            },
            nodes["value"][:, None],
            nodes["count"],
            nodes["count"],
            gains / nodes["count"],
        )
        trees.append(_packed(found, ours._schema, False, True))
    ours._loss = Loss.named(
        model.loss, getattr(ours, "n_classes_", 0), getattr(model, "quantile", None) or 0.5
    )
    ours._ensemble, ours._baseline = join(trees), model._baseline_prediction.astype(float)
    # Their leaves hold the rate.
    ours._seed, ours._rates = (
        ours._draw_seed(),
        np.ones(model.n_iter_),
    )
    ours._constant, ours.do_early_stopping_ = (
        ours._loss.answers(ours._baseline),
        bool(model.do_early_stopping_),
    )
    ours.train_score_ = np.array(model.train_score_, float)
    ours.validation_score_ = np.array(model.validation_score_, float)
