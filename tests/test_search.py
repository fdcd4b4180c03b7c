"""`EnsembleSearch` and `compare`, against refits and scikit-learn's cross-validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from tables import awkward_table, awkward_weights

import weald
import weald.estimators.growth
from benchmarks.simulations import draw_table

X, Y, _ = draw_table(np.random.default_rng(0), 600, "Classifier")
SHAPES = {"max_depth": [1, 3, None], "min_samples_split": [2, 17]}
FOREST = weald.RandomForestClassifier(30, random_state=0)


def assert_equals_refits(model, grid, X, y, scoring, n_fits, weights=None):
    half = len(y) // 2
    weights = None if weights is None else weights[:half]
    search = weald.EnsembleSearch(model, grid, scoring=scoring, refit=False)
    search.fit(X[:half], y[:half], weights, X_val=X[half:], y_val=y[half:])
    assert search.n_fits_ == n_fits
    for parameters, score in zip(
        *map(search.cv_results_.get, ["params", "mean_test_score"]), strict=True
    ):
        refit = clone(model).set_params(**parameters).fit(X[:half], y[:half], weights)
        assert score == pytest.approx(
            get_scorer(scoring)(refit, X[half:], y[half:]), rel=1e-9, abs=1e-12
        )


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore:The number of unique classes")
@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    n_classes=st.sampled_from([0, 2, 5]),
    family=st.sampled_from(["RandomForest", "ExtraTrees", "Bagging", "DecisionTree"]),
    weighing=st.sampled_from(["equal", "whole", "skewed"]),
    option=st.integers(0, 2),
)
def test_a_cut_tree_equals_its_own_refit(seed, n_classes, family, weighing, option):
    X, y, _ = awkward_table(seed, 160, 4, n_classes)
    if len(np.unique(y[:80])) < 2 or (not np.isin(y[80:], y[:80]).all() and n_classes):
        return
    X = (
        pd.DataFrame(X)
        .assign(level=np.random.default_rng(seed).choice([*"abcdef"], 160))
        .rename(columns=str)
    )
    task, grid = "Classifier" if n_classes else "Regressor", SHAPES
    criteria = (
        ["gini", "entropy", "gini"]
        if n_classes
        else ["squared_error", "absolute_error", "squared_error"]
    )
    shape = {"criterion": criteria[option], "min_samples_leaf": option + 1}
    if family == "Bagging":
        model = getattr(weald, family + task)(
            getattr(weald, "DecisionTree" + task)(**shape), max_features=3
        )
        grid = {f"estimator__{name}": values for name, values in SHAPES.items()}
    else:
        model = getattr(weald, family + task)(**shape)
    if family != "DecisionTree":
        grid = grid | {"n_estimators": [1, 4]}
        model.set_params(**{"voting": "hard"} if n_classes and option != 1 else {})
    scoring = "accuracy" if n_classes else "neg_mean_absolute_error"
    weights = awkward_weights(seed, 160, weighing)
    assert_equals_refits(model.set_params(random_state=seed), grid, X, y, scoring, 1, weights)


@pytest.mark.parametrize(
    "limit", [{"max_leaf_nodes": 9}, {"ccp_alpha": 0.01}, {"monotonic_cst": [1, 0, 0, 0, 0, 0]}]
)
def test_depths_that_cannot_be_read_off_are_fitted(limit):
    grid = {"max_depth": [2, 5], "n_estimators": [3, 6]}
    assert_equals_refits(clone(FOREST).set_params(**limit), grid, X, Y, "neg_log_loss", 2)


@pytest.mark.parametrize(
    ("model", "rounds"),
    [
        (weald.GradientBoostingClassifier(subsample=0.5), "n_estimators"),
        (weald.GradientBoostingRegressor(n_iter_no_change=2), "n_estimators"),
        (weald.HistGradientBoostingClassifier(), "max_iter"),
        (weald.HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=5), "max_iter"),
        (weald.AdaBoostClassifier(), "n_estimators"),
        (weald.AdaBoostRegressor(), "n_estimators"),
    ],
)
def test_a_boosting_round_equals_its_own_refit(model, rounds):
    grid = {rounds: [1, 2, 3, 4, 6, 9, 30], "learning_rate": [0.1, 0.9]}
    scoring = "neg_log_loss" if hasattr(model, "predict_proba") else "r2"
    assert_equals_refits(model.set_params(random_state=0), grid, X, Y, scoring, 2)


def test_each_rates_best_round_and_its_cost():
    grid = {"learning_rate": [0.02, 0.5], "max_iter": range(1, 200)}
    search = weald.EnsembleSearch(weald.HistGradientBoostingClassifier(), grid, random_state=0).fit(
        X, Y
    )
    slow, fast = search.rounds_
    assert (slow.params, search.n_candidates_) == ({"learning_rate": 0.02}, 398)
    assert slow.best_round > 10 * fast.best_round
    assert min(slow.seconds, fast.seconds) > 0
    assert max(slow.score, fast.score) == search.best_score_


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_out_of_bag_scores_equal_those_of_refits_and_the_table_is_encoded_once(monkeypatch):
    encode, calls = weald.estimators.growth.encode, []
    monkeypatch.setattr(weald.estimators.growth, "encode", lambda *a: calls.append(1) or encode(*a))
    grid = SHAPES | {"max_features": [1, 1.0], "n_estimators": [12, 30]}
    search = weald.EnsembleSearch(FOREST, grid, scoring="accuracy").fit(X, Y)
    assert (search.selected_on_, search.n_fits_, len(calls)) == ("out-of-bag", 2, 1)
    refits = [clone(FOREST).set_params(**p, oob_score=True) for p in search.cv_results_["params"]]
    scores = [refit.fit(X, Y).oob_score_ for refit in refits]
    assert search.cv_results_["mean_test_score"] == pytest.approx(scores)
    assert (search.predict_proba(X) == refits[search.best_index_].predict_proba(X)).all()
    assert "chosen on these rows" in weald.evaluate(search, X, Y, oob=True).verdict


@pytest.mark.parametrize(
    "grid",
    [{"n_estimators": [2, 30]}, {"bootstrap": [True, False]}, {"class_weight": [None, "balanced"]}],
)
def test_where_out_of_bag_rows_are_no_fair_test_it_cross_validates(grid):
    search = weald.EnsembleSearch(FOREST, grid).fit(X, X[:, 0] > 2)
    assert (search.selected_on_, search.n_splits_) == ("cross-validation", 5)


@pytest.mark.parametrize("cv", [3, KFold(4, shuffle=True, random_state=0)])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (FOREST, SHAPES),
        (
            make_pipeline(StandardScaler(), LogisticRegression()),
            {"logisticregression__fit_intercept": [False, True]},
        ),
    ],
)
def test_results_are_those_of_grid_search(model, grid, cv):
    ours = pickle.loads(pickle.dumps(weald.EnsembleSearch(model, grid, cv=cv).fit(X, Y)))
    theirs = GridSearchCV(model, grid, cv=cv, scoring="neg_log_loss").fit(X, Y)
    assert ours.best_params_ == theirs.best_params_
    for name in "mean_test_score", "std_test_score", "split2_test_score", "rank_test_score":
        assert pd.DataFrame(ours.cv_results_)[name].tolist() == pytest.approx(
            theirs.cv_results_[name]
        )
    assert ours.score(X, Y) == pytest.approx(theirs.best_estimator_.score(X, Y))
    assert ours.baseline_score_ < ours.corrected_score_ <= ours.best_score_


@pytest.mark.parametrize("name", weald.estimators.__all__)
def test_the_default_grid_beats_the_baseline(name):
    search = weald.EnsembleSearch(getattr(weald, name)(), random_state=0, cv=2)
    search.fit(X[:200, :2], X[:200, 0] > 0)
    assert search.n_candidates_ > 5 * search.n_fits_
    assert search.best_score_ > search.baseline_score_


def test_a_candidate_that_cannot_be_fitted_scores_nan():
    with pytest.warns(FitFailedWarning, match="max_depth"):
        search = weald.EnsembleSearch(FOREST, {"max_depth": [0, 2]}).fit(X, Y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    assert search.corrected_score_ == search.best_score_
    with pytest.raises(ValueError, match="max_depth"):
        weald.EnsembleSearch(FOREST, {"max_depth": [0]}).fit(X, Y)


def test_automatic_counts_are_fitted_depth_by_depth():
    model = clone(FOREST).set_params(n_estimators="auto")
    assert_equals_refits(model, {"max_depth": [1, None]}, X, Y, "neg_log_loss", 2)


def test_scores_that_mean_nothing_are_not_passed_off():
    search = weald.EnsembleSearch(weald.DecisionTreeRegressor(), {"max_depth": [1, 2]})
    with pytest.warns(UserWarning, match="X_val holds training rows"):
        search.fit(X, X[:, 0], X_val=X, y_val=X[:, 0])
    with pytest.raises(ValueError, match="r2 is NaN"):
        search.set_params(cv=KFold(20)).fit(X[:20], X[:20, 0])


def test_a_class_of_one_row_and_a_nested_search():
    search = weald.EnsembleSearch(weald.ExtraTreesClassifier(5), SHAPES, random_state=0)
    assert search.fit(X, np.append(Y[1:], 7)).classes_.tolist() == [0, 1, 7]
    assert cross_val_score(search, X, Y, cv=2, scoring="roc_auc").min() > 0.7


def test_compare_scores_shared_folds_and_tells_noise_from_difference():
    models = {
        "stump": weald.DecisionTreeClassifier(max_depth=1),
        "forest": weald.RandomForestClassifier(min_samples_leaf=3, random_state=0),
        "again": weald.RandomForestClassifier(min_samples_leaf=3, random_state=1),
    }
    result = weald.compare(models, X, Y, cv=4)
    for name, model in models.items():
        expected = cross_val_score(model, X, Y, cv=4, scoring="neg_log_loss").mean()
        assert result.scores[name] == pytest.approx(expected)
        assert result.fit_times[name] > 0
    assert [gap.within_noise for gap in result.differences.values()] == [True, False]
    assert weald.compare(models | {"svm": LinearSVC()}, X, Y).metric == "accuracy"
    with pytest.raises(ValueError, match="all be classifiers"):
        weald.compare(models | {"other": weald.DecisionTreeRegressor()}, X, Y)
