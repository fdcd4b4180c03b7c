"""Every numeric split is the best there is."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from tables import awkward_table, awkward_weights

import weald

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:The number of unique")]
SEEDS = st.integers(0, 2**32 - 1)
CLASSES = st.sampled_from([0, 0, 2, 3, 7, 30])
WEIGHTS = st.sampled_from(["equal", "whole", "skewed"])


def new_tree(n_classes, **parameters):
    kind = weald.DecisionTreeClassifier if n_classes else weald.DecisionTreeRegressor
    return kind(random_state=0, **parameters)


def gain_taken(tree, node, X, outputs, weights):
    return naive.gain(outputs, weights, tree.goes_left(node, X[:, tree.feature[node]]))


@settings(max_examples=120)
@given(
    seed=SEEDS,
    n_rows=st.sampled_from([2, 3, 5, 12, 40, 70, 130]),
    n_columns=st.integers(1, 6),
    n_classes=CLASSES,
    weighting=WEIGHTS,
    leaf_rows=st.sampled_from([1, 1, 2, 9]),
    leaf_share=st.sampled_from([0, 0, 0.0713]),
)
def test_every_node_takes_the_best_allowed_split(
    seed, n_rows, n_columns, n_classes, weighting, leaf_rows, leaf_share
):
    X, y, outputs = awkward_table(seed, n_rows, n_columns, n_classes)
    weights = awkward_weights(seed, n_rows, weighting)
    model = new_tree(n_classes, min_samples_leaf=leaf_rows, min_weight_fraction_leaf=leaf_share)
    tree = model.fit(X, y, weights).tree_
    for node, rows in naive.rows_by_node(tree, X):
        here = X[rows], outputs[rows], weights[rows]
        impurity = naive.weighted_impurity(*here[1:])
        assert tree.n_node_samples[node] == len(rows)
        assert tree.weighted_n_node_samples[node] == pytest.approx(weights[rows].sum())
        assert tree.impurity[node] * weights[rows].sum() == pytest.approx(impurity)
        assert tree.value[node, 0] == pytest.approx(np.average(here[1], 0, weights[rows]))
        best = naive.best_gain(*here, leaf_rows, leaf_share * weights.sum())
        if tree.children_left[node] < 0:
            assert best is None or len(np.unique(y[rows])) == 1
        else:
            assert gain_taken(tree, node, *here) == pytest.approx(best, abs=1e-10 * impurity)


@settings(max_examples=60)
@given(
    seed=SEEDS,
    n_rows=st.sampled_from([300, 2000, 9000]),
    n_columns=st.integers(1, 6),
    n_classes=CLASSES,
    weighting=WEIGHTS,
)
def test_buckets_hide_no_better_cut_in_large_nodes(seed, n_rows, n_columns, n_classes, weighting):
    X, y, outputs = awkward_table(seed, n_rows, n_columns, n_classes)
    weights = awkward_weights(seed, n_rows, weighting)
    tree = new_tree(n_classes, max_depth=6, min_samples_split=30).fit(X, y, weights).tree_
    for node, rows in naive.rows_by_node(tree, X):
        if tree.children_left[node] >= 0:
            here = X[rows], outputs[rows], weights[rows]
            best, impurity = (
                naive.best_squares_gain_by_sorting(*here),
                naive.weighted_impurity(*here[1:]),
            )
            assert gain_taken(tree, node, *here) == pytest.approx(best, abs=1e-11 * impurity)


@settings(max_examples=25)
@given(seed=SEEDS, leaf_rows=st.sampled_from([20, 70, 140]), n_classes=CLASSES)
def test_leaf_size_inside_a_bucket_is_honoured_exactly(seed, leaf_rows, n_classes):
    X, y, outputs = awkward_table(seed, 300, 2, n_classes)
    tree = new_tree(n_classes, max_depth=1, min_samples_leaf=leaf_rows).fit(X, y).tree_
    best = naive.best_gain(X, outputs, np.ones(300), leaf_rows)
    if tree.node_count == 1:
        assert best is None or len(np.unique(y)) == 1
    else:
        assert gain_taken(tree, 0, X, outputs, np.ones(300)) == pytest.approx(best, rel=1e-9)


def test_columns_of_more_than_65535_values_are_split_exactly():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150_000, 2))
    y = (np.sin(X[:, :1]) + rng.normal(size=(len(X), 1))).round(3)
    tree = new_tree(0, max_depth=3).fit(X, y[:, 0]).tree_
    for node, rows in naive.rows_by_node(tree, X):
        if tree.children_left[node] >= 0:
            here = X[rows], y[rows], np.ones(len(rows))
            best = naive.best_squares_gain_by_sorting(*here)
            assert gain_taken(tree, node, *here) == pytest.approx(best, rel=1e-9)


@settings(max_examples=40)
@given(seed=SEEDS, n_rows=st.sampled_from([4, 30, 400]), n_classes=CLASSES)
def test_random_cuts_fall_inside_the_node_and_grow_a_full_tree(seed, n_rows, n_classes):
    X, y, _ = awkward_table(seed, n_rows, 5, n_classes)
    tree = new_tree(n_classes, splitter="random", max_features=2).fit(X, y).tree_
    for node, rows in naive.rows_by_node(tree, X):
        assert tree.n_node_samples[node] == len(rows) > 0
        if tree.children_left[node] < 0:
            distinct_rows = np.unique(np.nan_to_num(X[rows], nan=np.inf), axis=0)
            assert len(np.unique(y[rows])) == 1 or len(distinct_rows) == 1


@settings(max_examples=30)
@given(seed=SEEDS, n_rows=st.sampled_from([10, 200]), n_classes=CLASSES, weighting=WEIGHTS)
def test_extra_trees_take_the_best_of_their_cuts(seed, n_rows, n_classes, weighting):
    _, y, outputs = awkward_table(seed, n_rows, 1, n_classes)
    X = np.random.default_rng(seed).integers(2, size=(n_rows, 7)).astype(float)  # one cut each
    weights = awkward_weights(seed, n_rows, weighting)
    tree = new_tree(n_classes, splitter="random").fit(X, y, weights).tree_
    for node, rows in naive.rows_by_node(tree, X):
        if tree.children_left[node] >= 0:
            here = X[rows], outputs[rows], weights[rows]
            assert gain_taken(tree, node, *here) == pytest.approx(naive.best_gain(*here), abs=1e-9)


@settings(max_examples=150)
@given(
    seed=SEEDS,
    n_rows=st.sampled_from([9, 50, 200, 2500]),
    n_classes=st.sampled_from([2, 2, 3, 7, 30]),
    splitter=st.sampled_from(["best", "random"]),
    criterion=st.sampled_from(["gini", "entropy"]),
    leaf_rows=st.sampled_from([1, 4]),
    form=st.sampled_from(["plain", "twins", "levels", "sparse"]),
)
def test_counting_classes_gives_the_tree_that_weighing_them_does(
    seed, n_rows, n_classes, splitter, criterion, leaf_rows, form
):
    X, y, _ = awkward_table(seed, n_rows, 6, n_classes)
    rng, parameters = np.random.default_rng(seed), {"splitter": splitter, "criterion": criterion}
    if form == "twins":
        X, y = X[rows := rng.integers(n_rows // 2, size=n_rows)], y[rows]
    if form == "levels":
        X[:, 0] = rng.permutation(40)[(3 * y + rng.integers(5, size=n_rows)) % 40]
        parameters["categorical_features"] = [0]
    if form == "sparse":
        X = csr_array(np.where(rng.random(X.shape) < 0.9, 0, X))
    counted, weighed = (
        new_tree(n_classes, min_samples_leaf=leaf_rows, **parameters).fit(X, y, weights).tree_
        for weights in (None, np.ones(n_rows))
    )
    for name in "feature", "threshold", "n_node_samples", "value":
        assert_array_equal(getattr(counted, name), getattr(weighed, name))


@pytest.mark.parametrize("n_rows", range(2, 67))
def test_a_node_of_any_small_size_is_sorted(n_rows):
    for seed in range(8):
        X, y = np.random.default_rng(seed).normal(size=(2, n_rows, 4))
        here = X, y[:, :1], np.ones(n_rows)
        tree = new_tree(0, max_depth=1).fit(X, y[:, 0]).tree_
        assert gain_taken(tree, 0, *here) == pytest.approx(
            naive.best_squares_gain_by_sorting(*here)
        )
