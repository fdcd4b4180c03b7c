"""Size limits, column sampling and bins."""

import numpy as np
import pytest
import sklearn.tree
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from tables import awkward_column, awkward_table

import weald

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4},
        {"min_samples_split": 0.1, "min_samples_leaf": 8},
        {"min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 17},
        {"max_leaf_nodes": 12, "max_depth": 4},
        {"min_impurity_decrease": 0.004, "min_samples_leaf": 8},
    ],
)
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_limits_mean_what_they_do_in_scikit_learn(limits, n_classes):
    X, y = make_friedman1(900, noise=3, random_state=0)
    X, weights = X.astype(np.float32), np.random.default_rng(0).uniform(0.5, 2, len(y))
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y / 4
    ours, theirs = (
        getattr(library, name)(**limits, random_state=0).fit(X, y, weights)
        for library in (weald, sklearn.tree)
    )
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)])
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.02)


def test_nodes_are_numbered_as_in_scikit_learn():
    X, y = make_friedman1(500, random_state=0)
    ours, theirs = (
        library.DecisionTreeRegressor(min_samples_leaf=20).fit(X.astype(np.float32), y).tree_
        for library in (weald, sklearn.tree)
    )
    arrays = "children_left children_right feature threshold impurity value n_node_samples"
    for name in [*arrays.split(), "weighted_n_node_samples", "missing_go_to_left"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name)


@pytest.mark.parametrize("kind", [weald.RandomForestRegressor, weald.ExtraTreesRegressor])
def test_a_deep_tree_cut_short_is_the_shallow_tree(kind):
    X, y, _ = awkward_table(3, 600, 8)
    shallow, deep = (kind(3, max_features=3, max_depth=d, random_state=0).fit(X, y) for d in (4, 9))
    for short, tall in zip(shallow.estimators_, deep.estimators_, strict=True):
        a, b, pending = short.tree_, tall.tree_, [(0, 0)]
        for i, j in pending:
            assert a.value[i] == pytest.approx(b.value[j])
            if a.children_left[i] >= 0:
                assert (a.feature[i], a.threshold[i]) == (b.feature[j], b.threshold[j])
                pending += [(i + 1, j + 1), (a.children_right[i], b.children_right[j])]


@pytest.mark.parametrize("max_features", [1, 3, 7])
def test_the_best_column_is_a_candidate_as_often_as_max_features_says(max_features):
    X = np.random.default_rng(0).normal(size=(100, 10))
    forest = weald.RandomForestRegressor(
        2000, max_features=max_features, max_depth=1, random_state=0
    )
    roots = [tree.tree_.feature[0] for tree in forest.fit(X, X[:, 4] > 0).estimators_]
    assert np.mean(np.equal(roots, 4)) == pytest.approx(max_features / 10, abs=0.035)


def test_ties_between_columns_are_settled_evenly():
    X = np.repeat(np.arange(50.0)[:, None], 6, axis=1)
    forest = weald.RandomForestRegressor(600, max_depth=1, random_state=0).fit(X, X[:, 0])
    assert_allclose(forest.feature_importances_, 1 / 6, atol=0.05)


def test_constant_columns_do_not_stop_a_tree():
    X = np.zeros((40, 200))
    X[:, 150] = y = np.arange(40)
    assert_array_equal(weald.DecisionTreeRegressor(max_features=1).fit(X, y).predict(X), y)


def test_random_thresholds_are_uniform_in_value_not_rank():
    X = np.append(np.linspace(0, 1, 99), 10)[:, None]
    forest = weald.ExtraTreesRegressor(1000, max_depth=1, random_state=0).fit(X, X[:, 0])
    thresholds = [tree.tree_.threshold[0] for tree in forest.estimators_]
    assert np.quantile(thresholds, [0.1, 0.5, 0.9]) == pytest.approx([1, 5, 9], abs=0.5)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    max_bins=st.sampled_from([2, 3, 5, 24, 300]),
    splitter=st.sampled_from(["best", "random"]),
)
def test_max_bins_limits_the_thresholds_of_a_column(seed, max_bins, splitter):
    rng = np.random.default_rng(seed)
    X = np.column_stack([awkward_column(rng, 500), rng.normal(size=500)])
    tree = weald.DecisionTreeRegressor(max_bins=max_bins, splitter=splitter, random_state=0)
    nodes = tree.fit(X, rng.normal(size=500)).tree_
    used = [np.unique(nodes.threshold[nodes.feature == column]) for column in (0, 1)]
    assert np.isfinite(used[0]).sum() <= max_bins - 1
    assert 1 <= len(used[1]) <= max_bins - 1
    is_leaf = nodes.children_left < 0
    assert_array_equal(np.bincount(tree.apply(X))[is_leaf], nodes.n_node_samples[is_leaf])


@pytest.mark.parametrize("max_bins", [2, 10, 250])
def test_bins_of_a_smooth_column_hold_equal_numbers_of_rows(max_bins):
    x = np.sqrt(np.arange(1000.0))
    tree = weald.DecisionTreeRegressor(max_bins=max_bins).fit(x[:, None], x)
    sizes = np.unique(tree.predict(x[:, None]), return_counts=True)[1]
    assert sizes == pytest.approx([1000 / max_bins] * max_bins, abs=1)


def test_bins_keep_a_rare_value_apart_from_a_frequent_one():
    x = np.concatenate([np.zeros(5000), [0.5], np.arange(1, 1000)])[:, None]
    tree = weald.DecisionTreeRegressor(max_bins=16).fit(x, x[:, 0] > 0)
    assert_array_equal(tree.predict([[0], [0.5]]), [0, 1])
