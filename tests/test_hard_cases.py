"""Small inputs on which tree libraries are known to go wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_matrix, csr_array
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import weald
import weald.plot

pytestmark = pytest.mark.filterwarnings("ignore:When fitting Bagging")
S = np.array([0, 0, 1, 1])
REGRESSORS = {
    "tree": weald.DecisionTreeRegressor,
    "extra-tree": weald.ExtraTreeRegressor,
    "forest": lambda **kw: weald.RandomForestRegressor(4, bootstrap=False, **kw),
    "bagging": lambda **kw: weald.BaggingRegressor(
        weald.DecisionTreeRegressor(**kw), 4, bootstrap=False
    ),
    "median tree": lambda **kw: weald.DecisionTreeRegressor(criterion="absolute_error", **kw),
    "extra-trees": lambda **kw: weald.ExtraTreesRegressor(4, **kw),
}
CLASSIFIERS = [weald.DecisionTreeClassifier, weald.ExtraTreeClassifier, weald.ExtraTreesClassifier]


@pytest.fixture(params=REGRESSORS)
def regressor(request):
    return lambda **parameters: REGRESSORS[request.param](random_state=0, **parameters)


# One round at rate 1 is a tree. Its sum with the baseline is exact only to rounding.
BOOSTERS = {
    "exact": lambda **kw: weald.GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, **{"max_depth": None} | kw
    ),
    "histogram": lambda **kw: weald.HistGradientBoostingRegressor(
        max_iter=1, learning_rate=1, max_leaf_nodes=None, **{"min_samples_leaf": 1} | kw
    ),
}
NAN = np.nan


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize(
    ("X", "y", "weights", "asked", "expected"),
    [
        ([20250312, 20250312, 20250313, 20250313], S, None, None, S),
        (1.75e9 + np.arange(4), S, None, None, S),
        *((range(4), y, None, None, y) for y in (1e-10 * S, 1e9 + S, 1e-300 * S, 1e300 * S)),
        ([0.1, 0.3], [0, 1], None, [0.2, np.nextafter(0.2, 1)], [0, 1]),
        ([-np.inf, 2, np.inf, NAN], [1, 2, 3, 4], None, None, [1, 2, 3, 4]),
        *((range(3), [0, 1, 2], np.roll([1e18, 1, 1], at), None, [0, 1, 2]) for at in range(3)),
        ([0] * 1001, [0] + [1] * 1000, [2**24] + [1] * 1000, [0], [1000 / (2**24 + 1000)]),
        (range(255), np.arange(255), None, None, np.arange(255)),
        (
            [[0, 0], [0, 100], *([1, k] for k in range(1, 100))],
            [0, 1] + [50] * 99,
            None,
            [[0, 40], [0, 60]],
            [0, 1],
        ),
        ([0, 5, 6, 7], [1, 9, 9, 9], None, [NAN], [9]),
        ([0, -5, -6, -7], [1, 9, 9, 9], None, [NAN], [9]),
        ([[4, NAN], [4, NAN], [NAN, NAN], [NAN, NAN]], S, None, None, S),
        ([0, 10, 1], [0, 1, 99], [1, 1, 0], [1, 4.9, 5.1], [0, 0, 1]),
    ],
)
def test_a_boosters_tree_is_as_right_as_any(name, X, y, weights, asked, expected):
    X, asked = (np.reshape(rows, (len(rows), -1)) for rows in (X, X if asked is None else asked))
    predicted = BOOSTERS[name]().fit(X, y, weights).predict(asked)
    assert_allclose(predicted, expected, rtol=1e-13, atol=1e-13 * np.ptp(y))


@pytest.mark.parametrize("name", BOOSTERS)
def test_a_boosters_leaf_size_counts_rows_and_its_levels_match_by_label(name):
    stump = BOOSTERS[name](min_samples_leaf=3, max_depth=1)
    stump.fit(column(range(10)), [102] + [0] * 9, [100] + [1] * 9)
    assert_allclose(stump.predict(column([0, 2, 3])), [100, 100, 0], atol=1e-12)
    model = BOOSTERS[name]().fit(pd.DataFrame({"t": ["ash", "elm", "oak"]}), [1, 2, 3])
    oak, ash, unseen, missing = model.predict(pd.DataFrame({"t": ["oak", "ash", "yew", None]}))
    assert (oak, ash, unseen) == (3, 1, missing)


def column(values):
    return np.asarray(values)[:, None]


def own_predictions(model, X, y, weights=None):
    return model.fit(X, y, weights).predict(X)


@pytest.mark.parametrize("x", [[20250312, 20250312, 20250313, 20250313], 1.75e9 + np.arange(4)])
def test_values_that_float32_would_merge_are_kept_apart(regressor, x):
    assert_array_equal(own_predictions(regressor(), column(x), S), S)


@pytest.mark.parametrize("low", [1.0, 0.0, -1e308, 1e308, 5e-324])
def test_neighbouring_floats_are_kept_apart(regressor, low):
    X = column([low, np.nextafter(low, np.inf)])
    assert_array_equal(own_predictions(regressor(), X, [0, 1]), [0, 1])


@pytest.mark.parametrize("y", [1e-10 * S, 1e9 + S, 1e-300 * S, 1e300 * S])
def test_the_scale_of_y_does_not_matter(regressor, y):
    assert_array_equal(own_predictions(regressor(), column(range(4)), y), y)
    stump = weald.DecisionTreeRegressor(max_depth=1)
    assert_array_equal(own_predictions(stump, column(range(4)), y), y)


@pytest.mark.parametrize("kind", [weald.DecisionTreeRegressor, weald.ExtraTreeRegressor])
def test_a_value_on_the_threshold_goes_left(kind):
    tree = kind().fit(column([0.1, 0.3]), [0, 1])
    threshold = tree.tree_.threshold[0]
    assert_array_equal(tree.predict(column([threshold, np.nextafter(threshold, 1)])), [0, 1])


@pytest.mark.parametrize("max_bins", [None, 4])
def test_infinities_are_ordinary_values(regressor, max_bins):
    X, y = column([-np.inf, 2, np.inf, np.nan]), [1, 2, 3, 4]
    assert_array_equal(own_predictions(regressor(max_bins=max_bins), X, y), y)


@pytest.mark.parametrize("heavy", range(3))
@pytest.mark.parametrize("weight", [1e18, 1e300])
def test_one_extreme_weight_hides_no_row(regressor, heavy, weight):
    X, y, weights = column(range(3)), np.arange(3), np.where(np.arange(3) == heavy, weight, 1)
    assert_array_equal(own_predictions(regressor(), X, y, weights), y)
    for kind in CLASSIFIERS:
        assert_array_equal(own_predictions(kind(), X, y, weights), y)
        assert_array_equal(own_predictions(kind(), X, y % 2, weights), y % 2)


@pytest.mark.parametrize("name", ["tree", "extra-tree", "forest", "extra-trees"])
def test_long_sums_keep_small_weights(name):
    X, y, weights = np.zeros((1001, 1)), [0] + [1] * 1000, [2**24] + [1] * 1000
    share = 1000 / (2**24 + 1000)
    assert_allclose(own_predictions(REGRESSORS[name](), X, y, weights), share, rtol=1e-14)
    classifier = weald.DecisionTreeClassifier().fit(X, y, weights)
    assert_allclose(classifier.predict_proba(X)[:, 1], share, rtol=1e-14)


@pytest.mark.parametrize("sparse", [csr_array, csc_matrix])
def test_sparse_zeros_are_zeros(regressor, sparse):
    X, y = column([-2, 0, 3]), [1, 5, 9]
    assert_array_equal(regressor().fit(X, y).predict(sparse(X)), y)
    assert_array_equal(regressor().fit(sparse(X), y).predict(X), y)


@pytest.mark.parametrize("max_bins", [None, 3, 16, 255])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_stump_cuts_off_a_heavy_tail(max_bins, sign):
    x = np.append(np.arange(1997), [1e6, 2e6, 3e6])
    stump = weald.DecisionTreeRegressor(max_depth=1, max_bins=max_bins)
    stump.fit(column(sign * x), 1000 * (x > 1996))
    assert_array_equal(stump.predict(sign * column([1996, 2e6])), [0, 1000])


def test_a_full_tree_resolves_every_value(regressor):
    y = np.arange(1000)
    assert_array_equal(own_predictions(regressor(), column(y), y), y)


def test_the_threshold_is_halfway_across_the_nodes_own_gap():
    X = [[0, 0], [0, 100]] + [[1, k] for k in range(1, 100)]
    tree = weald.DecisionTreeRegressor().fit(X, [0, 1] + [50] * 99)
    assert_array_equal(tree.predict([[0, 40], [0, 60]]), [0, 1])


def test_leaf_size_counts_rows_not_weight():
    stump = weald.DecisionTreeRegressor(min_samples_leaf=3, max_depth=1)
    stump.fit(column(range(10)), [102] + [0] * 9, [100] + [1] * 9)
    assert_allclose(stump.predict(column([0, 2, 3])), [100, 100, 0])


@pytest.mark.parametrize("sign", [1, -1])
def test_nan_first_seen_at_prediction_follows_the_larger_child(sign):
    tree = weald.DecisionTreeRegressor().fit(sign * column([0, 5, 6, 7]), [1, 9, 9, 9])
    assert tree.predict([[np.nan]]) == 9


def test_missing_or_not_is_a_split(regressor):
    X = np.column_stack([[4, 4, np.nan, np.nan], [np.nan] * 4])
    model = regressor().fit(X, S)
    assert_array_equal(model.predict(X), S)
    assert_array_equal(model.predict([[-9, 0], [99, 0]]), [0, 0])


def test_levels_are_matched_by_label(regressor):
    model = regressor().fit(pd.DataFrame({"t": pd.Categorical(["ash", "elm", "oak"])}), [1, 2, 3])
    X = pd.DataFrame({"t": pd.Categorical(["oak", "ash"], categories=["oak", "ash"])})
    assert_array_equal(model.predict(X), [3, 1])
    assert [model.predict(pd.DataFrame({"t": [label]}))[0] for label in X["t"]] == [3, 1]
    unseen, missing = model.predict(pd.DataFrame({"t": ["yew", None]}))
    assert unseen == missing


@pytest.mark.parametrize("names", [["a", "b"], [0, 1]])
def test_swapped_columns_are_refused(regressor, names):
    X = pd.DataFrame(np.column_stack([S, 1 - S]), columns=names)
    model = regressor().fit(X, S)
    with pytest.raises(ValueError, match=rf"{names[1]!r}, {names[0]!r}"):
        model.predict(X[names[::-1]])


def test_a_row_of_weight_zero_leaves_no_trace(regressor):
    grid = column(np.linspace(-1, 11, 50))
    with_row = regressor().fit(column([0, 10, 1]), [0, 1, 99], [1, 1, 0])
    assert_array_equal(with_row.predict(grid), regressor().fit([[0], [10]], [0, 1]).predict(grid))


AVERAGES = {
    "forest": weald.RandomForestRegressor,
    "bagged trees": lambda **kw: weald.BaggingRegressor(**{"n_estimators": 100} | kw),
    "bagged others": lambda **kw: weald.BaggingRegressor(KNeighborsRegressor(1), **kw),
}


@pytest.mark.parametrize("name", AVERAGES)
def test_rows_of_weight_zero_are_never_drawn(name):
    y = np.arange(20)
    assert_array_equal(own_predictions(AVERAGES[name](), column(y), y, y == 7), 7)


@pytest.mark.parametrize("name", ["bagged trees", "bagged others"])
@pytest.mark.parametrize("max_samples", [None, 1.0, 20, 0.5])
def test_pasting_fits_with_a_weight_of_zero(name, max_samples):
    y = np.arange(20)
    pasting = AVERAGES[name](bootstrap=False, max_samples=max_samples).fit(column(y), y, y != 7)
    assert not any(7 in rows or len(set(rows)) < len(rows) for rows in pasting.estimators_samples_)


@pytest.mark.parametrize("name", AVERAGES)
def test_small_weights_do_not_shrink_the_sample(name):
    y, model = np.arange(20), AVERAGES[name](max_samples=0.5, random_state=0)
    plain = own_predictions(model, column(y), y)
    assert_array_equal(own_predictions(model, column(y), y, np.full(20, 1 / 20)), plain)


@pytest.mark.parametrize("name", AVERAGES)
def test_a_row_without_an_out_of_bag_vote_is_nan_and_unscored(name):
    y = 100.0 + (np.arange(20) > 9)
    model = AVERAGES[name](n_estimators=1, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model.fit(column(range(20)), y)
    voted = ~np.isnan(model.oob_prediction_)
    assert set(np.flatnonzero(~voted)) == set(model.estimators_samples_[0])
    assert model.oob_score_ == model.score(column(range(20))[voted], y[voted])


@pytest.mark.parametrize("base", [None, KNeighborsClassifier()])
def test_heavy_rows_that_bagging_never_leaves_out_make_the_score_nan(base):
    y = np.arange(1000) >= 970
    bagging = weald.BaggingClassifier(base, 50, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match=r"classes \[True\] are never out of bag"):
        bagging.fit(column(range(1000)), y, np.where(y, 32, 1))
    assert np.isnan(bagging.oob_score_)


def test_a_class_that_is_never_out_of_bag_makes_the_score_nan():
    forest = weald.RandomForestClassifier(class_weight="balanced", oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match=r"classes \[True\] are never out of bag"):
        forest.fit(column(range(1000)), np.arange(1000) >= 970)
    assert np.isnan(forest.oob_score_)
    assert np.isnan(forest.oob_decision_function_[970:]).all()


def test_a_class_missing_from_a_bag_keeps_its_column():
    X, y = column(range(20)), [-1] * 10 + [4] + [9] * 9
    forest = weald.RandomForestClassifier(max_samples=5, random_state=0).fit(X, y)
    assert_array_equal(forest.classes_, [-1, 4, 9])
    assert_array_equal(forest.predict_proba(X).argmax(axis=1)[[0, 19]], [0, 2])
    assert all(tree.predict_proba(X).shape == (20, 3) for tree in forest.estimators_)


@pytest.mark.parametrize("base", [None, KNeighborsClassifier(1)])
@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_class_missing_from_a_members_rows_keeps_its_column(base, voting):
    X, y = column(range(20)), [-1] * 10 + [4] + [9] * 9
    bagging = weald.BaggingClassifier(
        base, 60, max_samples=5, voting=voting, oob_score=True, random_state=0
    ).fit(X, y)
    assert_array_equal(bagging.predict_proba(X).argmax(axis=1)[[0, 19]], [0, 2])
    assert_array_equal(bagging.oob_decision_function_.argmax(axis=1)[[0, 19]], [0, 2])
    assert_allclose(np.exp(bagging.predict_log_proba(X)), bagging.predict_proba(X))


def test_a_fraction_that_rounds_to_zero_is_one():
    X = np.random.default_rng(0).normal(size=(20, 10))
    tree = weald.RandomForestRegressor(max_features=0.01, max_samples=0.001).fit(X, X[:, 0])[0]
    assert (tree.max_features_, tree.tree_.n_node_samples[0]) == (1, 1)
    bagging = weald.BaggingRegressor(max_features=0.01, max_samples=0.001).fit(X, X[:, 0])
    assert len(bagging.estimators_features_[0]) == len(bagging.estimators_samples_[0]) == 1


def test_prediction_reaches_past_two_billion_cells():
    X = np.zeros((2**21 + 1, 1024), np.uint8)  # untouched pages take no memory
    X[-1, -1] = 1
    stump = weald.DecisionTreeRegressor(max_depth=1).fit(X[-2:], [0, 1])
    assert_array_equal(np.flatnonzero(stump.predict(X)), [2**21])


@pytest.mark.parametrize("weights", [[1e18, 1], [1, 1e18]])
def test_extreme_weights_under_a_constraint(weights):
    tree = weald.DecisionTreeRegressor(monotonic_cst=[1]).fit([[0], [1]], [0, 1], weights)
    assert tree.predict([[0], [1]]).tolist() == [0, 1]


@pytest.mark.parametrize("labels", [[0, 2], ["a", "c"]])
def test_class_weights_stay_with_their_labels_when_a_class_is_absent(labels):
    factors = {labels[0]: 1, {0: 1, "a": "b"}[labels[0]]: 5, labels[1]: 9}
    model = weald.HistGradientBoostingClassifier(class_weight=factors, max_iter=1)
    shares = model.fit(np.zeros((40, 1)), labels * 20).predict_proba([[0]])
    assert_allclose(shares, [[0.1, 0.9]])


def test_a_warm_start_refuses_numbers_where_there_were_dates():
    model = weald.RandomForestRegressor(2, warm_start=True)
    model.fit(pd.DataFrame({"day": pd.date_range("2020", periods=4)}), S)
    with pytest.raises(ValueError, match="had dates at fit"):
        model.set_params(n_estimators=3).fit(pd.DataFrame({"day": range(4)}), S)


@pytest.mark.parametrize(
    "kind", [weald.RandomForestRegressor, weald.BaggingClassifier, weald.GradientBoostingRegressor]
)
def test_the_warning_of_a_column_vector_points_at_the_callers_line(kind):
    with pytest.warns(UserWarning, match="column-vector") as caught:
        kind(n_estimators=2).fit(S[:, None], S[:, None])
    assert caught[0].filename == __file__


def test_arguments_that_could_have_no_meaning_are_refused():
    X = S[:, None]
    with pytest.raises(ValueError, match="learning_rate"):
        weald.GradientBoostingRegressor(learning_rate=np.inf).fit(X, S)
    with pytest.raises(ValueError, match="sample_weight_val"):
        weald.HistGradientBoostingRegressor().fit(X, S, sample_weight_val=S)
    with pytest.raises(ValueError, match="one target"):
        weald.plot.partial_dependence(weald.DecisionTreeClassifier().fit(X, np.c_[S, S]), X, 0)
