"""Bagging, votes and warm starts."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC

import weald

X, Y = make_classification(240, 8, n_informative=5, n_classes=3, random_state=0)
SHALLOW = weald.DecisionTreeClassifier(max_depth=3)


def members(bagging):
    return zip(bagging, bagging.estimators_samples_, bagging.estimators_features_, strict=True)


@pytest.mark.kernels
@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("bootstrap_features", [True, False])
def test_a_bagged_tree_is_the_tree_of_its_own_rows_and_columns(bootstrap, bootstrap_features):
    X, y = make_friedman1(200, random_state=0)
    bagging = weald.BaggingRegressor(
        weald.ExtraTreeRegressor(splitter="best", min_samples_leaf=8),
        max_samples=0.6,
        max_features=4,
        bootstrap=bootstrap,
        bootstrap_features=bootstrap_features,
        random_state=0,
    ).fit(X, y)
    predictions = []
    for tree, rows, columns in members(bagging):
        assert (len(rows), len(columns)) == (120, 4)
        assert bootstrap or len(set(rows)) == 120
        assert bootstrap_features or len(set(columns)) == 4
        predictions.append(tree.predict(X[:, columns]))
        again = clone(tree).fit(X[:, columns], y, np.bincount(rows, minlength=200))
        assert_allclose(again.predict(X[:, columns]), predictions[-1])
    assert_allclose(bagging.predict(X), np.mean(predictions, axis=0))


def test_scikit_learns_tree_runs_on_the_engine_and_a_subclass_does_not():
    class Subclass(sklearn.tree.DecisionTreeClassifier):
        pass

    ours, theirs, other = (
        weald.BaggingClassifier(kind(max_depth=3), max_features=5, random_state=0).fit(X, Y)
        for kind in (weald.DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier, Subclass)
    )
    assert_array_equal(theirs.predict_proba(X), ours.predict_proba(X))
    assert theirs.feature_importances_.sum() == pytest.approx(1)
    assert not hasattr(other, "feature_importances_")
    assert_array_equal(other.estimators_samples_, ours.estimators_samples_)
    assert_array_equal(other.estimators_features_, ours.estimators_features_)


@pytest.mark.parametrize("base", [SHALLOW, LogisticRegression(), SVC()], ids=type)
@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_and_out_of_bag_results_follow_the_vote(base, voting, n_classes):
    y, parameters = Y % n_classes, {"voting": voting, "oob_score": True, "random_state": 0}
    bagging = weald.BaggingClassifier(base, 30, max_features=5, **parameters).fit(X, y)
    is_soft, votes, left_out = voting == "soft" and hasattr(base, "predict_proba"), [], []
    for member, rows, columns in members(bagging):
        hard = np.eye(n_classes)[member.predict(X[:, columns]).astype(int)]
        votes.append(member.predict_proba(X[:, columns]) if is_soft else hard)
        left_out.append(~np.isin(np.arange(len(X)), rows)[:, None])
    assert_allclose(bagging.predict_proba(X), np.mean(votes, axis=0), atol=1e-12)
    expected = np.sum(np.multiply(votes, left_out), axis=0) / np.sum(left_out, axis=0)
    assert_allclose(bagging.oob_decision_function_, expected, atol=1e-12)
    assert bagging.oob_score_ == np.mean(bagging.oob_decision_function_.argmax(axis=1) == y)


def test_a_forests_hard_vote_counts_each_output_apart():
    y = np.column_stack([Y, Y % 2])
    forest = weald.RandomForestClassifier(9, max_depth=3, voting="hard", random_state=0).fit(X, y)
    votes = np.array([tree.predict(X) for tree in forest])
    for output, shares in enumerate(forest.predict_proba(X)):
        expected = (votes[:, :, output, None] == np.arange(shares.shape[1])).mean(axis=0)
        assert_allclose(shares, expected)


def test_foreign_members_give_the_same_bits_on_any_number_of_jobs():
    X, y = make_friedman1(100, random_state=0)
    baggings = [
        weald.BaggingRegressor(LinearRegression(), n_jobs=n, random_state=0) for n in (1, 2)
    ]
    assert_array_equal(*(bagging.fit(X, y).predict(X) for bagging in baggings))


def test_bagged_trees_take_frames_and_hand_their_members_their_columns():
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=np.array([*"abc"])[Y])
    bagging = weald.BaggingClassifier(max_features=3, random_state=0).fit(frame, Y)
    for tree, _, columns in members(bagging):
        if 8 in columns:
            assert tree.score(frame.iloc[:, columns], Y) == 1
    assert bagging.feature_importances_.argmax() == 8


def test_a_bases_class_weight_weighs_rows_without_changing_the_draws():
    base = weald.DecisionTreeClassifier(class_weight={0: 5, 1: 1, 2: 1})
    for tree, rows, _ in members(weald.BaggingClassifier(base, random_state=0).fit(X, Y)):
        assert tree.tree_.weighted_n_node_samples[0] == len(rows) + 4 * (Y[rows] == 0).sum()


def test_balanced_subsample_balances_each_bag():
    forest = weald.RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0)
    for tree in forest.fit(X, np.minimum(Y, 1)):
        assert_allclose(tree.tree_.value[0, 0], 0.5)


@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestClassifier(oob_score=True),
        weald.ExtraTreesClassifier(ccp_alpha=0.01),
        weald.BaggingClassifier(max_features=3),
        weald.BaggingClassifier(LogisticRegression(), max_samples=0.5, bootstrap=False),
    ],
    ids=repr,
)
def test_a_warm_start_ends_where_one_fit_does(model):
    whole = clone(model).set_params(n_estimators=60, random_state=0).fit(X, Y)
    staged = clone(whole).set_params(n_estimators=35, warm_start=True)
    staged = pickle.loads(pickle.dumps(staged.fit(X, Y))).set_params(n_estimators=60).fit(X, Y)
    assert_array_equal(staged.predict_proba(X), whole.predict_proba(X))
    assert getattr(staged, "oob_score_", None) == getattr(whole, "oob_score_", None)


def test_a_warm_start_may_lack_classes_and_levels_but_not_gain_them():
    frame, y = pd.DataFrame({"t": [*"abcde"] * 20}), np.array([*"xyzyz"] * 20)
    forest = weald.RandomForestClassifier(1, warm_start=True, random_state=0).fit(frame, y)
    forest.set_params(n_estimators=9).fit(frame[y != "x"], y[y != "x"])
    assert forest.predict(frame[1:5]).tolist() == [*"yzyz"]
    forest.set_params(n_estimators=10)
    with pytest.raises(ValueError, match=r"no class, but now has \['w'\]"):
        forest.fit(frame, np.where(y == "x", "w", y))
    with pytest.raises(ValueError, match=r"no level, but now has \['f'\]"):
        forest.fit(frame.replace("a", "f"), y)
    with pytest.raises(ValueError, match="needs the rows that the earlier members"):
        forest.set_params(oob_score=True).fit(frame, y)
    assert len(forest) == 9


@pytest.mark.parametrize("kind", [weald.DecisionTreeClassifier, LogisticRegression])
@pytest.mark.parametrize(("labels", "key"), [([1, 2, 3], 2), ([*"abc"], "b"), ([*"abc"], 1)])
def test_a_bases_class_weight_names_labels_or_else_positions(kind, labels, key):
    given, plain = (
        weald.BaggingClassifier(kind(class_weight={name: 9}), 3, random_state=0).fit(X, y)
        for name, y in [(key, np.array(labels)[Y]), (1, Y)]
    )
    assert_array_equal(given.predict_proba(X), plain.predict_proba(X))


def test_a_forest_refuses_members_that_are_not_its_own():
    forest = weald.RandomForestClassifier(3).fit(X, Y)
    forest[0].fit(X, 2 - Y)
    with pytest.raises(ValueError, match="fitted again by itself"):
        forest.predict(X)
    forest.estimators_ = []
    with pytest.raises(ValueError, match="must hold trees"):
        forest.predict(X)


def test_a_trimmed_forest_grows_new_trees_and_merges_only_with_its_own_classes():
    forest = weald.RandomForestClassifier(6, warm_start=True).fit(X, Y)
    for _ in range(3):
        forest.estimators_ = np.array(forest.estimators_)[2:]
        forest.fit(X, Y)
    assert len({tree.random_state for tree in forest}) == 6
    forest.estimators_ += weald.RandomForestClassifier(1).fit(X, Y + 1).estimators_
    with pytest.raises(ValueError, match="categories and classes"):
        forest.predict(X)
