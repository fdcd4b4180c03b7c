"""Predictions and out-of-bag results, against walking each tree by hand."""

import pickle

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_friedman1
from tables import awkward_table

import weald

pytestmark = pytest.mark.kernels


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n_classes=st.sampled_from([0, 2, 6]),
    family=st.sampled_from(["RandomForest", "ExtraTrees"]),
    leaf_rows=st.sampled_from([1, 5]),
    n_queries=st.sampled_from([1, 3, 100, 700]),
)
def test_a_forest_averages_the_leaves_that_its_trees_reach(
    seed, n_classes, family, leaf_rows, n_queries
):
    X, y, _ = awkward_table(seed, 700, 4, n_classes)
    X[:, 0] = np.where(np.isnan(X[:, 0]), np.nan, np.arange(700) % 70)
    y = np.where(X[:, 0] % 3 == 0, y[0], y)
    kind = getattr(weald, family + ("Classifier" if n_classes else "Regressor"))
    forest = kind(5, min_samples_leaf=leaf_rows, categorical_features=[0], random_state=seed)
    queries = X[-n_queries:]
    numbered = queries.copy()
    positions = {level: at for at, level in enumerate(forest.fit(X[:500], y[:500]).categories_[0])}
    numbered[:, 0] = [positions.get(level, np.nan) for level in queries[:, 0]]
    leaves = [naive.leaves(tree.tree_, numbered) for tree in forest.estimators_]
    assert_array_equal(forest.apply(queries).T, leaves)
    values = [tree.tree_.value[at, 0] for tree, at in zip(forest.estimators_, leaves, strict=True)]
    predicted = forest.predict_proba(queries) if n_classes else forest.predict(queries)[:, None]
    assert_allclose(predicted, np.mean(values, axis=0), atol=1e-12)


@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_sparse_rows_in_blocks_of_unequal_size_reach_their_own_leaves(missing_share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5003, 1000)) * (rng.random((5003, 1000)) < 0.02)
    X[rng.random(len(X)) < missing_share, :3] = np.nan
    forest = weald.RandomForestRegressor(3, random_state=0).fit(X[:300], rng.normal(size=300))
    leaves = [naive.leaves(tree.tree_, X) for tree in forest.estimators_]
    assert_array_equal(forest.set_params(n_jobs=1).apply(csr_array(X)).T, leaves)


@pytest.mark.parametrize("weighted", [False, True])
def test_out_of_bag_predictions_use_just_the_trees_that_left_a_row_out(weighted):
    X, y = make_friedman1(301, random_state=0)
    weights = np.arange(301) % 3 if weighted else None
    forest = weald.RandomForestRegressor(120, oob_score=True, random_state=0).fit(X, y, weights)
    each = np.array([tree.predict(X) for tree in forest.estimators_])
    left_out = each != y  # a full tree reproduces just the rows that it saw
    assert_allclose(forest.oob_prediction_, (each * left_out).sum(0) / left_out.sum(0))


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([1, 0, 3, 0.5, 5.5])
    forest = weald.RandomForestClassifier(400, max_samples=50, random_state=0)
    forest.fit(np.zeros((5, 1)), np.arange(5), weights)
    assert_allclose(forest.predict_proba([[0]])[0], weights / 10, atol=0.012)


def test_equal_rows_count_one_by_one_though_they_are_merged():
    X, y = np.repeat([[0.0], [1], [2]], [30, 4, 30], axis=0), np.repeat([0, 9, 1], [30, 4, 30])
    assert weald.DecisionTreeRegressor(min_samples_leaf=4).fit(X, y).get_n_leaves() == 3
    assert weald.DecisionTreeRegressor(min_samples_leaf=5).fit(X, y).get_n_leaves() == 2
    roots = [tree.tree_ for tree in weald.RandomForestRegressor(random_state=0).fit(X, y)]
    assert {root.weighted_n_node_samples[0] for root in roots} == {64}
    assert np.mean([root.n_node_samples[0] for root in roots]) == pytest.approx(40.6, abs=1)


def test_a_pickle_predicts_the_same_bits_and_holds_no_views():
    X, y, _ = awkward_table(1, 300, 4, 5)
    forest = weald.RandomForestClassifier(10, random_state=0).fit(X, y)
    saved = pickle.dumps(forest)
    assert forest.estimators_[3].tree_.node_count > 1
    assert len(pickle.dumps(forest)) == len(saved)
    assert_array_equal(pickle.loads(saved).predict_proba(X), forest.predict_proba(X))


def test_editing_the_list_of_trees_changes_the_forest():
    X, y = make_friedman1(100, random_state=0)
    first, second = (weald.RandomForestRegressor(4, random_state=s).fit(X, y) for s in (0, 1))
    both = (first.predict(X) + second.predict(X)) / 2
    first.estimators_ += second.estimators_
    assert_allclose(first.predict(X), both)
    del first.estimators_[:4]
    assert_array_equal(pickle.loads(pickle.dumps(first)).predict(X), second.predict(X))
    first.estimators_.append(weald.DecisionTreeRegressor().fit(X[:, :2], y))
    with pytest.raises(ValueError, match="this one's columns"):
        first.predict(X)
