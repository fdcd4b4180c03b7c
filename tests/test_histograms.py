"""Trees grown on histograms, against naive references."""

import naive
import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from tables import awkward_table, awkward_weights

import weald
from weald.encoding import planes
from weald.training import histograms
from weald.trees.view import Tree

pytestmark = pytest.mark.kernels


def regressor(**parameters):
    return weald.HistGradientBoostingRegressor(**{"early_stopping": False} | parameters)


def trees(model):
    packed = model._ensemble
    return [Tree(packed.part(at, at + 1), model.n_features_in_, 1, []) for at in range(len(packed))]


def few_values(seed, n_rows, n_columns=7, n_classes=0):
    """No column has more values than there are bins."""
    X, y, _ = awkward_table(seed, n_rows, n_columns, n_classes)
    return X.clip(-9, 9).round(1), y


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([3, 60, 700, 3000]),
    leaf_rows=st.sampled_from([1, 5]),
    l2=st.sampled_from([0, 3.0]),
    weighting=st.sampled_from(["equal", "whole", "skewed"]),
    holder=st.sampled_from([np.asarray, csr_array]),
)
def test_every_split_is_the_best_and_every_leaf_its_newton_step(
    seed, n_rows, leaf_rows, l2, weighting, holder
):
    (X, y), weights = few_values(seed, n_rows), awkward_weights(seed, n_rows, weighting)
    model = regressor(
        max_iter=1, max_leaf_nodes=9, min_samples_leaf=leaf_rows, l2_regularization=l2
    )
    (tree,) = trees(model.fit(holder(X), y, weights))
    residuals = weights * (y - np.average(y, weights=weights))

    def score(*sides):
        return sum(residuals[rows].sum() ** 2 / (weights[rows].sum() + l2) for rows in sides)

    for node, rows in naive.rows_by_node(tree, X):
        assert tree.n_node_samples[node] == len(rows)
        if tree.children_left[node] < 0:
            step = residuals[rows].sum() / (weights[rows].sum() + l2)
            assert tree.value[node, 0, 0] == pytest.approx(step, abs=1e-12)
            continue
        best = max(
            score(rows[is_left], rows[~is_left])
            for column in X[rows].T
            for is_left in naive.every_cut(column)
            if min(is_left.sum(), (~is_left).sum()) >= leaf_rows
        )
        is_left = tree.goes_left(node, X[rows, tree.feature[node]])
        assert score(rows[is_left], rows[~is_left]) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": None, "max_depth": 4}], ids=str)
def test_regression_gives_scikit_learns_predictions(loss, limits):
    X, y = few_values(1, 3000)
    parameters = {"loss": loss, "max_iter": 15, "early_stopping": False} | limits
    y = np.exp(np.tanh(y) + np.random.default_rng(0).random(3000))
    theirs = sklearn.ensemble.HistGradientBoostingRegressor(**parameters).fit(X, y)
    assert_allclose(regressor(**parameters).fit(X, y).predict(X), theirs.predict(X), rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classification_gives_scikit_learns_probabilities(n_classes):
    X, y = few_values(1, 2000)
    y = np.argsort(y + np.random.default_rng(0).normal(size=2000)).argsort() * n_classes // 2000
    weights = 1 + np.random.default_rng(1).random(2000)  # which leave no two splits tied
    ours, theirs = (
        library.HistGradientBoostingClassifier(max_iter=8, max_leaf_nodes=8).fit(X, y, weights)
        for library in (weald, sklearn.ensemble)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), rtol=1e-5)


def test_a_tree_is_the_same_when_no_histogram_can_be_kept(monkeypatch):
    X, y = few_values(2, 5000)
    expected = regressor(max_iter=3).fit(X, y).predict(X)
    for n_bytes in 0, 30_000:
        monkeypatch.setattr(histograms, "_POOL_BYTES", n_bytes)
        assert_array_equal(regressor(max_iter=3).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(400, 150), (30_000, 14)])
def test_leaving_out_usual_codes_changes_no_tree(n_rows, n_columns, n_jobs, monkeypatch):
    rng = np.random.default_rng(0)
    usual, X = rng.choice([0, 0.4, np.nan], n_columns), rng.integers(400, size=(n_rows, n_columns))
    X = np.where(rng.random(X.shape) < np.linspace(0.3, 0.95, n_columns) ** 0.3, usual, X // 2)
    y = np.nan_to_num(X[:, -5:] % 7).sum(axis=1) + rng.random(n_rows)
    model = regressor(max_iter=4, min_samples_leaf=3, categorical_features=[n_columns - 1])
    listed = []
    monkeypatch.setattr(
        planes, "_list_cells", lambda *a, real=planes._list_cells: listed.append(real(*a))
    )
    found = model.set_params(n_jobs=n_jobs).fit(X, y)._ensemble.nodes.tobytes()
    monkeypatch.setattr(planes, "_FEWEST_SPARED", np.inf)
    assert model.fit(X, y)._ensemble.nodes.tobytes() == found
    assert len(listed) == 1


@pytest.mark.parametrize("n_levels", [12, 600, 40_000])
@pytest.mark.parametrize("subsample", [1.0, 0.7])
def test_one_split_finds_the_levels_that_go_together(n_levels, subsample):
    rng = np.random.default_rng(0)
    levels = rng.permutation(np.arange(20 * n_levels) % n_levels)
    X, y = (
        np.column_stack([rng.random(len(levels)), levels]),
        rng.integers(2, size=n_levels)[levels],
    )
    model = regressor(max_iter=2, max_depth=1, learning_rate=1, categorical_features=[1])
    assert_allclose(model.set_params(subsample=subsample).fit(X, y).predict(X), y, atol=1e-9)


def test_levels_of_noise_do_not_crowd_out_a_weak_signal():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": rng.integers(500, size=20_000).astype(str), "x": rng.random(20_000)})
    model = regressor(max_iter=20).fit(X, X["x"] + rng.normal(size=20_000))
    assert {tree.feature[0] for tree in trees(model)} == {1}
    assert np.mean([np.isnan(tree.threshold).sum() for tree in trees(model)]) < 1


def columns_on_paths(tree, node=0, above=frozenset()):
    if tree.children_left[node] < 0:
        return {above}
    children, here = (
        (tree.children_left[node], tree.children_right[node]),
        above | {tree.feature[node]},
    )
    return set().union(*(columns_on_paths(tree, child, here) for child in children))


@pytest.mark.parametrize(
    ("constraint", "is_allowed", "most"),
    [
        ("no_interactions", lambda path: True, 1),
        ("pairwise", lambda path: True, 2),
        ([{0, 1}, (1, 2)], lambda path: path <= {0, 1} or path <= {1, 2} or path <= {3, 4}, 2),
        (None, lambda path: True, 5),
    ],
)
def test_a_path_keeps_to_columns_that_may_interact(constraint, is_allowed, most):
    X = np.random.default_rng(0).normal(size=(2000, 5))
    model = regressor(max_iter=20, interaction_cst=constraint).fit(
        X, X.prod(axis=1) + X.sum(axis=1)
    )
    paths = set().union(*map(columns_on_paths, trees(model)))
    assert all(map(is_allowed, paths))
    assert (max(map(len, paths)), set().union(*paths)) == (most, set(range(5)))


def test_each_node_draws_its_share_of_the_columns():
    X = np.random.default_rng(0).normal(size=(300, 10))
    stumps = regressor(
        max_iter=500, max_depth=1, learning_rate=1e-6, max_features=0.25, random_state=0
    )
    roots = [tree.feature[0] for tree in trees(stumps.fit(X, X[:, 4]))]
    assert np.mean(np.equal(roots, 4)) == pytest.approx(0.3, abs=0.05)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    max_bins=st.sampled_from([2, 3, 17, 255]),
    holder=st.sampled_from([np.asarray, csr_array]),
)
def test_rows_reach_the_same_leaves_by_their_bins_as_by_their_values(seed, max_bins, holder):
    X, y, _ = awkward_table(seed, 900, 4)
    X[:3, 0] = np.inf, -np.inf, 1e308
    model = regressor(max_iter=2, max_bins=max_bins, min_samples_leaf=1).fit(holder(X), y)
    for tree in trees(model):
        is_leaf, reached = (
            tree.children_left < 0,
            np.bincount(tree.apply(X), minlength=tree.node_count),
        )
        assert_array_equal(reached[is_leaf], tree.n_node_samples[is_leaf])


@pytest.mark.parametrize("leftover", [-1, 2**31 - 1])
def test_what_scratch_memory_held_before_does_not_matter(monkeypatch, leftover):
    X, y = few_values(3, 2500)
    X[:, 0], y[:20] = np.where(np.arange(2500) < 20, 1, np.nan), 99
    expected, cells = regressor(max_iter=5).fit(X, y).predict(X), histograms._cells
    monkeypatch.setattr(histograms, "_cells", lambda count: np.full_like(cells(count), leftover))
    assert_array_equal(regressor(max_iter=5).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("in_label_order", [True, False])
def test_a_node_that_lacks_most_levels_splits_on_its_own(in_label_order):
    """The first split leaves ten levels, spread among a thousand, and the missing one."""
    rng = np.random.default_rng(0)
    own = np.append(np.arange(50.0, 1000, 100), np.nan).repeat(40)
    is_high = np.nan_to_num(own) > 400 if in_label_order else np.nan_to_num(own) % 200 == 150
    X = np.c_[np.append(own, rng.permutation(1000)), np.arange(1440) >= 440]
    y = np.append(is_high, np.full(1000, 3.0))
    model = regressor(max_iter=1, learning_rate=1, max_leaf_nodes=3, categorical_features=[0])
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-9)
