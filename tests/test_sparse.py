"""Sparse input gives the dense result without becoming dense."""

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array, csc_array, csr_matrix, random_array
from tables import awkward_table, awkward_weights

import weald

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:The number of unique")]


def mostly_zeros(seed, n_rows, n_columns, n_classes):
    X, y, outputs = awkward_table(seed, n_rows, n_columns, n_classes)
    rng = np.random.default_rng(seed)
    return np.where(rng.random(X.shape) < rng.choice([0.01, 0.1, 1], n_columns), X, 0), y, outputs


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([5, 80, 1500]),
    n_classes=st.sampled_from([0, 2, 6]),
    weighting=st.sampled_from(["equal", "skewed"]),
)
def test_every_split_of_a_sparse_table_is_the_best(seed, n_rows, n_classes, weighting):
    X, y, outputs = mostly_zeros(seed, n_rows, 9, n_classes)
    kind = weald.DecisionTreeClassifier if n_classes else weald.DecisionTreeRegressor
    weights = awkward_weights(seed, n_rows, weighting)
    model = kind(max_depth=7, random_state=0).fit(csc_array(X), y, weights)
    assert_array_equal(model.apply(csr_matrix(X)), naive.leaves(model.tree_, X))
    for node, rows in naive.rows_by_node(tree := model.tree_, X):
        if tree.children_left[node] >= 0:
            here, is_left = (
                (outputs[rows], weights[rows]),
                tree.goes_left(node, X[rows, tree.feature[node]]),
            )
            best, total = (
                naive.best_squares_gain_by_sorting(X[rows], *here),
                naive.weighted_impurity(*here),
            )
            assert naive.gain(*here, is_left) == pytest.approx(best, abs=1e-10 * total)


@pytest.mark.parametrize("kind", [weald.RandomForestRegressor, weald.ExtraTreesRegressor])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_bins": 6}, {"criterion": "absolute_error"}, {"criterion": "poisson"}],
    ids=str,
)
def test_a_forest_is_the_same_on_sparse_and_dense_input(kind, parameters):
    X, y, _ = mostly_zeros(4, 700, 30, 0)
    y = abs(y + np.random.default_rng(0).normal(size=700))
    forest = kind(30, max_features=8, max_depth=5, min_samples_leaf=4, random_state=0, **parameters)
    forest.set_params(bootstrap=True, oob_score=True)
    dense = forest.fit(X, y).oob_prediction_
    assert_allclose(forest.fit(csr_matrix(X), y).oob_prediction_, dense)


def test_repeated_and_unsorted_cells_are_added_up_and_the_input_is_left_alone():
    X = csr_matrix(([1.0, 5, 2, 0, 1], [1, 0, 1, 0, 1], [0, 3, 4, 5]), (3, 2))
    tree = weald.DecisionTreeRegressor().fit(X, [1, 2, 3])
    assert_array_equal(tree.predict([[5, 3], [0, 0], [0, 1]]), [1, 2, 3])
    assert_array_equal(tree.predict(coo_array(X)), [1, 2, 3])
    assert X.nnz == 5


@pytest.mark.parametrize("max_features", ["sqrt", None])
def test_a_table_far_too_large_to_be_dense(max_features):
    X = random_array((100_000, 2_000_000), density=1e-9, format="csr", rng=0)  # 1.6 TB if dense
    y = (np.diff(X.indptr) > 0) & (np.arange(100_000) % 2 == 0)
    tree = weald.DecisionTreeClassifier(max_features=max_features, random_state=0).fit(X, y)
    assert_array_equal(tree.predict(X), y)


def test_a_wide_table_offers_a_column_as_often_as_max_features_says():
    """Column 0 decides y. Forty others hold noise, and the rest nothing."""
    X = np.zeros((200, 2000))
    X[:, :41] = np.random.default_rng(0).integers(2, size=(200, 41))
    stumps = weald.RandomForestClassifier(2000, max_features=0.25, max_depth=1, random_state=0)
    share = stumps.fit(csr_matrix(X), X[:, 0]).feature_importances_[0]
    assert share == pytest.approx(0.25, abs=0.03)


def test_bagged_trees_on_a_wide_table_keep_to_their_columns():
    X = random_array((300, 3000), density=0.01, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=300)
    bagging = weald.BaggingRegressor(max_features=0.5, bootstrap=False, random_state=0).fit(X, y)
    for tree, columns in zip(bagging, bagging.estimators_features_, strict=True):
        assert_allclose(tree.predict(X[:, columns]), y)


def test_one_thread_may_search_more_nodes_than_there_are_stamps():
    X = random_array((900, 12), density=0.7, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=900)
    forest = weald.RandomForestRegressor(80, bootstrap=False, n_jobs=1, random_state=0).fit(X, y)
    assert_allclose(forest.predict(X), y)
