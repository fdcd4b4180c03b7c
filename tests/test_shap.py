"""SHAP values, against Shapley's definition."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from tables import awkward_table, awkward_weights

import weald.estimators

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:The number of unique")]


def expectation(tree, row, known, node=0):
    if tree.children_left[node] < 0:
        return tree.value[node].ravel()
    children = tree.children_left[node], tree.children_right[node]
    if tree.feature[node] in known:
        is_left = tree.goes_left(node, row[[tree.feature[node]]])[0]
        return expectation(tree, row, known, children[1 - is_left])
    weights = tree.weighted_n_node_samples
    return sum(weights[at] / weights[node] * expectation(tree, row, known, at) for at in children)


def brute_force(tree, row):
    n, values = len(row), []
    for column in range(n):
        others = [other for other in range(n) if other != column]
        values.append(
            sum(
                (expectation(tree, row, {*known, column}) - expectation(tree, row, known))
                / (n * math.comb(n - 1, size))
                for size in range(n)
                for known in itertools.combinations(others, size)
            )
        )
    return np.array(values)


def with_levels(X, seed):
    levels = np.random.default_rng(seed).choice([*"abcdefg", None], len(X))
    return pd.DataFrame(X).rename(columns=str).assign(level=levels)


@settings(max_examples=30)
@given(seed=st.integers(0, 10**6), n_classes=st.sampled_from([0, 2, 4]))
def test_values_are_shapleys(seed, n_classes):
    X, y, _ = awkward_table(seed, 60, 3, n_classes)
    X = with_levels(X, seed)
    y = np.where(X["level"].isin([*"bdf"]), y.max(), y)
    kind = weald.DecisionTreeClassifier if n_classes else weald.DecisionTreeRegressor
    model = kind(max_depth=6, random_state=0).fit(X, y, awkward_weights(seed, 60, "skewed"))
    result = weald.shap_values(model, X[:4])
    for row, values in zip(result.data, result.values, strict=True):
        assert values.reshape(4, -1) == pytest.approx(brute_force(model.tree_, row), abs=1e-10)


def output_of(model, X):
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", sorted(set(weald.estimators.__all__) - {"AdaBoostRegressor"}))
def test_values_add_up_to_the_output(name, n_classes):
    X, y, _ = awkward_table(3, 300, 5, n_classes)
    X = with_levels(X, 0)
    model = getattr(weald, name)(random_state=0).fit(X, np.where(X["level"].isin([*"bdf"]), 0, y))
    result, expected = weald.shap_values(model, X[:70]), output_of(model, X[:70])
    assert result.base_values.shape == expected.shape
    assert result.base_values + result.values.sum(axis=1) == pytest.approx(expected, abs=1e-12)
    assert result.feature_names == list(X)


def test_a_forest_is_the_mean_of_its_trees_whatever_the_threads_or_layout():
    X, y, _ = awkward_table(1, 400, 4)
    model = weald.BaggingRegressor(max_features=3, n_jobs=1, random_state=0).fit(X, np.c_[y, -y])
    values, expected = weald.shap_values(model, X).values, np.zeros((400, 4, 2))
    for tree, columns in zip(model, model.estimators_features_, strict=True):
        expected[:, columns] += weald.shap_values(tree, X[:, columns]).values / 10
    assert values == pytest.approx(expected)
    assert (
        weald.shap_values(model.set_params(n_jobs=3), scipy.sparse.csr_array(X)).values == values
    ).all()


@pytest.mark.parametrize("depth", [100, 400])
def test_deep_paths_lose_no_precision(depth):
    X, y = np.vstack([np.eye(depth), np.zeros(depth)]), np.append(np.ones(depth), 0)
    model = weald.DecisionTreeRegressor().fit(X, y)
    result = weald.shap_values(model, X[-9:])
    assert model.get_depth() == depth
    assert result.base_values + result.values.sum(axis=1) == pytest.approx(y[-9:], abs=1e-11)


def test_categories_are_one_column():
    X = pd.DataFrame({"level": [*"abc"] * 5})
    model = weald.DecisionTreeRegressor().fit(X, [0, 9, 0] * 5)
    assert weald.shap_values(model, X[:3]).values[:, 0] == pytest.approx([-3, 6, -3])


def test_a_model_that_is_no_sum_of_trees_is_refused():
    X, y = np.arange(20.0)[:, None], np.arange(20.0)
    for model in (
        weald.AdaBoostRegressor(),
        weald.BaggingRegressor(Ridge()),
        weald.GradientBoostingRegressor(init=Ridge()),
        Ridge(),
    ):
        with pytest.raises(ValueError, match="sum of weald's trees"):
            weald.shap_values(model.fit(X, y), X)
