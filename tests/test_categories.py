"""Categorical columns."""

import itertools

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import weald

pytestmark = pytest.mark.kernels


def labelled(codes):
    return pd.DataFrame({"level": [f"level {code}" for code in codes]})


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), n_rows=st.sampled_from([20, 60, 400]))
def test_a_clear_split_of_the_levels_is_the_best_subset(seed, n_rows):
    rng = np.random.default_rng(seed)
    codes = np.arange(n_rows) % 6
    y = rng.permutation([0, 0, 0, 5, 5, 6])[codes] + rng.normal(size=n_rows) / 3
    stump = weald.DecisionTreeRegressor(max_depth=1).fit(labelled(codes), y)
    gains = [
        naive.gain(y[:, None], np.ones(n_rows), np.isin(codes, subset))
        for size in (1, 2, 3)
        for subset in itertools.combinations(range(6), size)
    ]
    is_left = stump.apply(labelled(codes)) == 1
    assert naive.gain(y[:, None], np.ones(n_rows), is_left) == pytest.approx(max(gains))


@pytest.mark.parametrize("n_levels", [12, 300, 70_000])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_one_split_a_class_is_enough_for_any_number_of_levels(n_levels, n_classes):
    codes = np.tile(np.arange(n_levels), 12)[:, None]
    y = (np.random.default_rng(0).permutation(n_levels) % n_classes)[codes[:, 0]]
    tree = weald.DecisionTreeClassifier(categorical_features=[0]).fit(codes, y)
    assert tree.get_n_leaves() == n_classes
    assert tree.score(codes, y) == 1


def test_missing_is_learned_as_a_level_and_an_unseen_level_follows_it():
    X = pd.DataFrame({"t": ["a", "b", "c", "d", None] * 10})
    stump = weald.DecisionTreeRegressor(max_depth=1).fit(X, [0, 1, 0, 0, 1] * 10)
    assert_array_equal(stump.predict(pd.DataFrame({"t": [*"abcd", None, "z"]})), [0, 1, 0, 0, 1, 1])


@pytest.mark.parametrize("kind", [weald.RandomForestClassifier, weald.ExtraTreesClassifier])
def test_levels_leak_nothing_into_the_out_of_bag_score(kind):
    rng = np.random.default_rng(0)
    X, y = labelled(rng.integers(1000, size=3000)), rng.integers(2, size=3000)
    forest = kind(bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.035)


def test_a_noise_column_of_many_levels_does_not_crowd_out_a_weak_signal():
    rng = np.random.default_rng(0)
    X = labelled(rng.integers(500, size=4000)).assign(signal=rng.normal(size=4000))
    y = 0.2 * X["signal"] + rng.normal(size=4000)
    assert weald.DecisionTreeRegressor(max_depth=1).fit(X, y).tree_.feature[0] == 1


def test_a_level_seen_only_at_weight_zero_is_unseen():
    tree = weald.DecisionTreeRegressor().fit(labelled([0, 1, 2, 2]), [0, 5, 9, 9], [1, 0, 1, 1])
    assert tree.categories_ == {0: ["level 0", "level 2"]}


def test_many_level_splits_outgrow_their_first_room():
    rng = np.random.default_rng(0)
    codes = np.tile(np.arange(2000), 10)[:, None]
    y = rng.integers(4, size=2000)[codes[:, 0]]
    tree = weald.DecisionTreeRegressor(max_depth=2, categorical_features=[0]).fit(codes, y)
    assert_array_equal(tree.predict(codes), y)
