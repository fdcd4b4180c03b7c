"""Every criterion, with one output or several, against a naive splitter."""

import naive
import numpy as np
import pytest
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from tables import awkward_table, awkward_weights

import weald

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:The number of unique")]
IMPURITIES = {
    "gini": naive.weighted_impurity,
    "entropy": naive.entropy,
    "squared_error": naive.weighted_impurity,
    "poisson": naive.poisson_deviance,
    "absolute_error": naive.absolute_error,
}


def table_for(criterion, seed, n_rows, n_targets):
    """An unfitted tree's class, X, y, and y as `[row, output]`."""
    X, is_classes = awkward_table(seed, n_rows, 3)[0], criterion in ("gini", "entropy")
    drawn = [
        awkward_table(seed + t, n_rows, 3, is_classes * (2, 3, 9)[(seed + t) % 3])[1:]
        for t in range(n_targets)
    ]
    y, outputs = np.column_stack([y for y, _ in drawn]), np.hstack([o for _, o in drawn])
    if criterion == "poisson":
        y = outputs = np.maximum(y, 0) + (np.arange(n_rows) == 0)[:, None]
    kind = weald.DecisionTreeClassifier if is_classes else weald.DecisionTreeRegressor
    return kind, X, y, outputs


@pytest.mark.parametrize("criterion", IMPURITIES)
@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([3, 20, 90, 260]),
    n_targets=st.sampled_from([1, 1, 3]),
    weighting=st.sampled_from(["equal", "whole", "skewed"]),
    leaf_rows=st.sampled_from([1, 1, 6]),
    splitter=st.sampled_from(["best", "best", "random"]),
)
def test_every_node_takes_the_best_split(
    criterion, seed, n_rows, n_targets, weighting, leaf_rows, splitter
):
    kind, X, y, outputs = table_for(criterion, seed, n_rows, n_targets)
    if splitter == "random":
        X = (X > 0).astype(float)  # each column has one cut to draw
    weights, impurity = awkward_weights(seed, n_rows, weighting), IMPURITIES[criterion]
    model = kind(criterion=criterion, splitter=splitter, min_samples_leaf=leaf_rows, max_depth=3)
    tree = model.set_params(random_state=0).fit(X, y, weights).tree_
    for node, rows in naive.rows_by_node(tree, X):
        here = outputs[rows], weights[rows]
        total = impurity(*here)
        assert tree.impurity[node] * here[1].sum() * n_targets == pytest.approx(total, abs=1e-9)
        if tree.children_left[node] >= 0:
            best = naive.best_gain(X[rows], *here, leaf_rows, impurity=impurity)
            is_left = tree.goes_left(node, X[rows, tree.feature[node]])
            assert naive.gain(*here, is_left, impurity) == pytest.approx(best, abs=1e-9 * total)


@pytest.mark.parametrize("criterion", IMPURITIES)
@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize("ccp_alpha", [0, 0.004])
def test_trees_and_their_pruning_equal_scikit_learns(criterion, n_targets, ccp_alpha):
    X, y = make_friedman1(3000, noise=2, random_state=0)
    X, y = X.astype(np.float32), np.column_stack([y, y[::-1] / 2][:n_targets]).clip(0.1) / 5
    name = "DecisionTreeClassifier" if criterion in ("gini", "entropy") else "DecisionTreeRegressor"
    y = y.astype(int) if name.endswith("Classifier") else y
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours, theirs = (
        getattr(library, name)(
            criterion=criterion, max_depth=4, min_samples_leaf=30, ccp_alpha=ccp_alpha
        ).fit(X, y, weights)
        for library in (weald, sklearn.tree)
    )
    for array in "children_right", "feature", "value", "impurity", "weighted_n_node_samples":
        assert_allclose(getattr(ours.tree_, array), getattr(theirs.tree_, array), atol=1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    paths = [model.cost_complexity_pruning_path(X, y, weights) for model in (ours, theirs)]
    for array in "ccp_alphas", "impurities":
        assert_allclose(paths[0][array], paths[1][array], atol=1e-10)


def test_each_alpha_of_the_path_prunes_to_its_impurity():
    X, y, _ = awkward_table(2, 150, 4)
    X[:, 0] = np.arange(150) % 7
    tree = weald.DecisionTreeRegressor(categorical_features=[0], random_state=0)
    path = tree.cost_complexity_pruning_path(X, y)
    last_of_equals = np.append(np.diff(path.ccp_alphas) > 1e-12, True)
    for alpha, impurity in np.column_stack([path.ccp_alphas, path.impurities])[last_of_equals]:
        errors = tree.set_params(ccp_alpha=alpha).fit(X, y).predict(X) - y
        assert np.mean(errors**2) == pytest.approx(impurity, abs=1e-9)


@pytest.mark.parametrize("criterion", IMPURITIES)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), splitter=st.sampled_from(["best", "random"]))
def test_predictions_obey_monotonic_constraints(criterion, seed, splitter):
    kind, X, y, _ = table_for(criterion, 3 * seed, 400, 1)
    tree = kind(criterion=criterion, splitter=splitter, monotonic_cst=[1, -1, 0], random_state=0)
    predict = getattr(tree.fit(X, y), "predict_proba", tree.predict)
    for column, sign in (0, 1), (1, -1):
        grids = np.repeat(X[None, :40], 60, axis=0)
        grids[:, :, column] = np.sort(np.nan_to_num(X[:60, column]))[:, None]
        predicted = predict(grids.reshape(-1, 3)).reshape(60, 40, -1)[:, :, -1]
        assert (sign * np.diff(predicted, axis=0) >= 0).all()


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
def test_constrained_trees_equal_scikit_learns(criterion):
    X, y = make_friedman1(1500, 5, noise=2, random_state=1)
    X, y, weights = X.astype(np.float32), y.clip(0.1), np.random.default_rng(0).uniform(1, 2, 1500)
    ours, theirs = (
        library.DecisionTreeRegressor(
            criterion=criterion, max_depth=4, min_samples_leaf=25, monotonic_cst=[1, 0, -1, 1, 1]
        ).fit(X, y, weights)
        for library in (weald, sklearn.tree)
    )
    assert_allclose(ours.tree_.value, theirs.tree_.value)


@pytest.mark.parametrize("ccp_alpha", [0.002, 0.01, 0.05])
def test_a_pruned_leaf_holds_the_class_shares_of_its_rows(ccp_alpha):
    X, y, outputs = awkward_table(3, 400, 4, 5)
    tree = weald.ExtraTreeClassifier(ccp_alpha=ccp_alpha, random_state=0).fit(X, y).tree_
    for node, rows in naive.rows_by_node(tree, X):
        assert_allclose(tree.value[node, 0], outputs[rows].mean(axis=0), atol=1e-12)
