"""`evaluate` and `stability`, against scikit-learn's metrics and the members themselves."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.stats import binomtest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, get_scorer, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC

import weald
from benchmarks.simulations import draw_table

pytestmark = pytest.mark.kernels


def table(task, n_rows=400, seed=0):
    """Training X and y, then test X and y."""
    X, y, _ = draw_table(np.random.default_rng(seed), 2 * n_rows, "Regressor")
    y = {"two": np.where(y > 1, "yes", "no"), "many": np.digitize(y, [-1, 1, 3]), "number": y}[task]
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


def forest(task, **parameters):
    kind = weald.RandomForestRegressor if task == "number" else weald.RandomForestClassifier
    return kind(**{"n_estimators": 40, "random_state": 0} | parameters)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("task", "metric"),
    [
        *itertools.product(["two", "many"], ["accuracy", "neg_log_loss", "balanced_accuracy"]),
        *itertools.product(["number"], ["r2", "neg_root_mean_squared_error", "explained_variance"]),
        ("two", "roc_auc"),
        ("two", make_scorer(f1_score, pos_label="no")),
        ("many", "roc_auc_ovr"),
        ("many", "neg_brier_score"),
        ("number", "neg_mean_absolute_error"),
    ],
)
def test_scores_are_scikit_learns(task, metric, is_weighted):
    X, y, X_test, y_test = table(task)
    model, weights = forest(task).fit(X, y), np.arange(400) % 3 if is_weighted else None
    result = weald.evaluate(model, X_test, y_test, metric=metric, sample_weight=weights)
    expected = get_scorer(metric)(model, X_test, y_test, sample_weight=weights)
    assert result.score == pytest.approx(expected, rel=1e-9)
    assert result.interval[0] < result.score < result.interval[1]
    assert result.lift_interval[0] < result.score - result.baseline < result.lift_interval[1]
    assert 0 < result.seed_spread < result.interval[1] - result.interval[0]


def test_rankings_are_scikit_learns_and_ties_share_the_top():
    X, y, X_test, y_test = table("two")
    y, y_test = 1 * (y == "yes"), 1 * (y_test == "yes")
    model = weald.DecisionTreeClassifier(max_depth=2).fit(X, y)
    found = weald.evaluate(model, X_test, y_test, k=3).metrics
    for name in "roc_auc", "average_precision", "neg_brier_score":
        assert found[name] == pytest.approx(get_scorer(name)(model, X_test, y_test))
    shares = model.predict_proba(X_test)[:, 1]
    precision = y_test[shares == shares.max()].mean()
    assert found["precision_at_k"] == pytest.approx(precision)
    assert found["recall_at_k"] == pytest.approx(3 * precision / y_test.sum())
    assert weald.evaluate(model, X_test, y_test, k=400, positive=0).metrics["recall_at_k"] == 1


def test_the_interval_of_accuracy_is_wilsons():
    X, y, X_test, y_test = table("two")
    result = weald.evaluate(forest("two").fit(X, y), X_test, y_test)
    expected = binomtest(round(result.score * 400), 400).proportion_ci(method="wilson")
    assert result.interval == pytest.approx(expected, abs=3e-4)


def test_the_baseline_comes_from_the_training_rows():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y, y_test = np.arange(100) < 70, np.arange(100) < 10
    balanced = forest("two", class_weight="balanced").fit(X[:100], y)
    assert weald.evaluate(balanced, X[100:], y_test).baseline == pytest.approx(0.1)
    result = weald.evaluate(forest("number").fit(X[:100], y), X[100:], y_test)
    assert result.baseline == pytest.approx(1 - np.mean((y_test - 0.7) ** 2) / y_test.var())


@pytest.mark.parametrize("task", ["two", "many", "number"])
def test_out_of_bag_is_the_models_own_score(task):
    X, y, _, _ = table(task)
    model = forest(task, oob_score=True, min_samples_leaf=3).fit(X, y)
    result = weald.evaluate(model, X, y, oob=True)
    assert (result.score, result.rows) == (pytest.approx(model.oob_score_), "out-of-bag")
    assert result.beats_baseline


def test_out_of_bag_for_any_base_and_for_sparse_rows():
    X, y, _, _ = table("two")
    bagged = weald.BaggingClassifier(LogisticRegression(), 30, oob_score=True, random_state=0)
    for model, given in (bagged, X), (forest("two", oob_score=True), scipy.sparse.csr_array(X)):
        result = weald.evaluate(model.fit(given, y), given, y, oob=True)
        assert result.score == pytest.approx(model.oob_score_)


@pytest.mark.parametrize(
    "model",
    [
        forest("number"),
        weald.HistGradientBoostingRegressor(),
        weald.AdaBoostRegressor(Ridge()),
        make_pipeline(StandardScaler(), weald.DecisionTreeRegressor()),
    ],
)
def test_training_rows_are_never_passed_off_as_held_out(model):
    X, y, X_test, y_test = table("number", 2000)
    model.fit(X, y)
    everything = np.vstack([X_test, X]), np.append(y_test, y)
    for given in (X, y), (X[::-1], y[::-1]), (X[:300], y[:300]), everything:
        with pytest.warns(UserWarning, match="was fitted on"):
            result = weald.evaluate(model, *given)
        assert "training" in result.rows
        assert result.beats_baseline is None
        assert np.isnan(result.interval).all()


def test_training_rows_are_known_after_a_cast():
    X, y, _, _ = table("two")
    assert weald.stability(forest("two").fit(X, y), X.astype(np.float32), y).rows == "out-of-bag"


@pytest.mark.parametrize("n_values", [2, 5, 12, 40])
def test_rows_that_repeat_by_chance_are_held_out(n_values):
    rng = np.random.default_rng(0)
    for n_test in 30, 300, 5000:
        X, y = rng.integers(n_values, size=(2000 + n_test, 3)), rng.integers(2, size=2000 + n_test)
        model = weald.DecisionTreeClassifier().fit(X[:2000], y[:2000])
        assert weald.evaluate(model, X[2000:], y[2000:]).rows == "held-out"


def test_verdicts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    rare = rng.random(4000) < 0.02 + 0.3 * (X[:, 0] > 1)
    model = forest("two", min_samples_leaf=40).fit(X[:2000], rare[:2000])
    useful = weald.evaluate(model, X[2000:], rare[2000:])
    assert (useful.lift, useful.beats_baseline) == (0, True)
    assert "log loss" in useful.verdict
    assert not weald.evaluate(model, X[2000:], rare[2000:], metric="accuracy").beats_baseline
    assert not weald.evaluate(model, X[2000:], rng.permutation(rare[2000:])).beats_baseline
    assert "too few" in weald.evaluate(model, X[-5:], rare[-5:]).verdict


def test_a_class_that_the_model_never_saw_counts_as_missed():
    X, y, X_test, y_test = table("many")
    for model in forest("many"), weald.GradientBoostingClassifier(n_estimators=5):
        model.fit(X[y % 3 == 0], y[y % 3 == 0])
        assert weald.evaluate(model, X_test, y_test).score == pytest.approx(
            model.score(X_test, y_test)
        )


def test_balancing_weights_do_not_weaken_the_baseline():
    X, y = np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) % 10 == 0
    model = forest("two", max_depth=2).fit(X[:1000], y[:1000], 1 + 8 * y[:1000])
    for metric in None, "f1":
        assert not weald.evaluate(model, X[1000:], y[1000:], metric=metric).beats_baseline


def test_the_positive_class_counts_for_recall():
    X, y, X_test, y_test = table("two")
    model = forest("two").fit(X, y)
    for label in "no", "yes":
        result = weald.evaluate(model, X_test, y_test, metric="recall", positive=label)
        assert result.score == pytest.approx(
            (model.predict(X_test)[y_test == label] == label).mean()
        )


def test_a_step_that_saw_the_target_leaves_no_row_out():
    X, y, _, _ = table("two")
    model = make_pipeline(make_column_transformer((TargetEncoder(), [0, 1])), forest("two"))
    with pytest.raises(ValueError, match="TargetEncoder learned"):
        weald.evaluate(model.fit(X.round(1), y), X.round(1), y, oob=True)
    with pytest.warns(UserWarning, match="was fitted on"):
        weald.evaluate(model, X.round(1), y)


def test_a_classifier_without_probabilities_only_ranks():
    X, y, X_test, y_test = table("two")
    model = LinearSVC().fit(X, y)
    found = weald.evaluate(model, X_test, y_test).metrics
    assert found["roc_auc"] == pytest.approx(get_scorer("roc_auc")(model, X_test, y_test))
    assert "neg_log_loss" not in found
    with pytest.raises(ValueError, match="LinearSVC lacks"):
        weald.evaluate(model, X_test, y_test, metric="neg_log_loss")


def test_several_targets():
    X, y, X_test, y_test = table("number")
    model = forest("number").fit(X, np.c_[y, X[:, 0]])
    y_test = np.c_[y_test, X_test[:, 0]]
    assert weald.evaluate(model, X_test, y_test).score == pytest.approx(model.score(X_test, y_test))


def test_misuse_names_its_cause():
    X, y, X_test, y_test = table("two")
    model, extra = forest("two").fit(X, y), weald.ExtraTreesClassifier(5).fit(X, y)
    for cause, call in {
        "training rows, in their order": lambda: weald.evaluate(model, X[::-1], y[::-1], oob=True),
        "bootstrap=True": lambda: weald.evaluate(extra, X, y, oob=True),
        "same groups": lambda: weald.evaluate(model, X, y, oob=True, groups=np.arange(400) // 4),
        "labels such as": lambda: weald.evaluate(model, X_test, y_test == "yes"),
        "not a valid scoring": lambda: weald.evaluate(model, X_test, y_test, metric="acuracy"),
        "not fitted": lambda: weald.evaluate(forest("two"), X, y),
        "not independent": lambda: weald.stability(weald.AdaBoostClassifier().fit(X, y), X, y),
        "from 1 to 40": lambda: weald.stability(model, X_test, y_test, n_trees=[41]),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("is_out_of_bag", [False, True])
@pytest.mark.parametrize("task", ["two", "many", "number"])
def test_stability_is_that_of_the_members(task, is_out_of_bag):
    X, y, X_test, y_test = table(task)
    model = forest(task, n_estimators=13, max_depth=4).fit(X, y)
    masks = np.ones((13, 400), bool)
    if is_out_of_bag:
        X_test, y_test = X, y
        masks = np.array([~np.isin(np.arange(400), drawn) for drawn in model.estimators_samples_])
    result = weald.stability(model, X_test, y_test)
    positions = y_test if task == "number" else np.searchsorted(model.classes_, y_test)
    scores = [tree.score(X_test[m], positions[m]) for tree, m in zip(model, masks, strict=True)]
    assert result.tree_scores == pytest.approx(scores)

    answers, gaps = [tree.predict(X_test) for tree in model], []
    for a, b in itertools.combinations(range(13), 2):
        apart = (answers[a] - answers[b])[masks[a] & masks[b]]
        gaps.append(np.mean(apart**2) ** 0.5 if task == "number" else 400 * np.mean(apart != 0))
    assert list(result.disagreement.values()) == pytest.approx(
        [np.mean(gaps), min(gaps), max(gaps)]
    )
    roots = [(tree.tree_.feature[0], tree.tree_.threshold[0]) for tree in model]
    found = {(root.column, root.threshold): root.count for root in result.root_splits}
    assert found == {root: roots.count(root) for root in roots}
    assert result.curve.score[0] == pytest.approx(np.mean(scores))
    whole = weald.evaluate(model, X_test, y_test, oob=is_out_of_bag)
    assert result.curve.score[-1] == pytest.approx(whole.score)


def test_the_curve_is_that_of_real_refits():
    X, y, X_test, y_test = table("number")
    curves = [
        weald.stability(forest("number", random_state=seed).fit(X, y), X_test, y_test).curve
        for seed in range(10)
    ]
    for at, size in enumerate(curves[0].n_trees):
        models = (forest("number", n_estimators=size, random_state=s).fit(X, y) for s in range(60))
        scores = [model.score(X_test, y_test) for model in models]
        assert np.mean([c.score[at] for c in curves]) == pytest.approx(np.mean(scores), abs=0.02)
        assert 0.7 < np.mean([c.seed_spread[at] for c in curves]) / np.std(scores) < 1.4


def test_threads_change_no_result():
    X, y, _, _ = table("many", 9000)
    models = [forest("many", n_jobs=n_jobs, max_depth=6).fit(X, y) for n_jobs in (1, 3)]
    assert len({json.dumps(weald.stability(model, X, y).to_dict()) for model in models}) == 1


def test_results_print_users_text_as_text():
    X, y, X_test, y_test = table("two")
    label = "<b>\x1b[2J"
    X, X_test = (
        pd.DataFrame({label: part[:, 0], "c": np.where(part[:, 1] > 0, label, "z")})
        for part in (X, X_test)
    )
    y, y_test = (np.where(part == "yes", label, "0") for part in (y, y_test))
    model = forest("two").fit(X, y)
    for result in (
        weald.evaluate(model, X_test, y_test),
        weald.stability(model, X_test, y_test),
        weald.compare({label: model, "stump": weald.DecisionTreeClassifier(max_depth=1)}, X, y),
        weald.EnsembleSearch(model, {"class_weight": [{label: 1, "0": 1}]}).fit(X, y),
    ):
        assert "<b>" in str(result)
        assert "\x1b" not in str(result)
        assert "&lt;b&gt;" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
