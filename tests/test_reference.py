"""Published results, against scikit-learn's mean over 30 seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import train_test_split

import weald

SEEDS = range(30)
COUNTS = [1, 3, 5, 11, 21, 31, 41]


@pytest.fixture(scope="module")
def subscribers():
    """Training, validation and test rows, with at most 24 thresholds a column."""
    table = pd.read_csv(Path(__file__).parent.parent / "examples" / "subscribers.csv")
    y, part = table.pop("suspicious").to_numpy(), table.pop("split").to_numpy()
    for name in table:
        values = np.unique(table[name][part == "train"])
        cuts = values[np.arange(1, 25) * len(values) // 25] if len(values) > 24 else values[1:]
        table[name] = np.searchsorted(cuts, table[name], side="right")
    return [(table.to_numpy()[part == name], y[part == name]) for name in pd.unique(part)]


@pytest.fixture(scope="module")
def moons():
    return train_test_split(*make_moons(500, noise=0.30, random_state=42), random_state=42)


def test_subscribers_baseline_and_single_tree(subscribers):
    results = []
    for seed in SEEDS:
        tree = weald.DecisionTreeClassifier(max_depth=6, min_samples_leaf=2, random_state=seed)
        with pytest.warns(UserWarning, match="was fitted on these rows"):
            results.append([weald.evaluate(tree.fit(*subscribers[0]), *p) for p in subscribers])
    assert [round(result.baseline, 4) for result in results[0][1:]] == [0.8135, 0.7579]
    scores = [[result.score for result in each] for each in results]
    assert np.mean(scores, axis=0) == pytest.approx([0.8426, 0.8056, 0.7778], abs=0.02)


def voters(n_columns, depth, seed):
    tree = weald.DecisionTreeClassifier(max_depth=depth, min_samples_leaf=2)
    return weald.BaggingClassifier(
        tree, 41, max_features=n_columns, voting="hard", random_state=seed
    )


def bagged_subscribers(subscribers, n_columns, depth):
    return [voters(n_columns, depth, seed).fit(*subscribers[0]) for seed in SEEDS]


def mean_scores(models, parts):
    return np.mean([[weald.evaluate(model, *part).score for part in parts] for model in models], 0)


def test_subscribers_bagging_narrows_the_spread(subscribers):
    models, (_, validation, test) = bagged_subscribers(subscribers, 11, 6), subscribers
    singles = np.array([weald.stability(model, *test).tree_scores for model in models])
    assert singles.mean() == pytest.approx(0.748, abs=0.01)
    assert singles.std(axis=1).mean() == pytest.approx(0.023, abs=0.005)
    found = [weald.stability(model, *validation, n_trees=COUNTS) for model in models]
    assert np.mean([each.disagreement.mean for each in found]) == pytest.approx(47.6, abs=4)
    assert np.mean([len(each.root_splits) for each in found]) == pytest.approx(9, abs=4)
    assert mean_scores(models, [validation, test]) == pytest.approx([0.821, 0.773], abs=0.012)
    spreads = np.mean([each.curve.seed_spread for each in found], axis=0)
    assert spreads[0] >= 1.5 * spreads[-1]


def test_subscribers_two_columns_a_tree_learn_nothing(subscribers):
    scores = mean_scores(bagged_subscribers(subscribers, 2, 4), subscribers[1:])
    assert scores == pytest.approx([0.8135, 0.7579], abs=0.002)


def test_subscribers_six_columns_a_tree(subscribers):
    models = bagged_subscribers(subscribers, 6, 4)
    out_of_bag = np.mean([weald.evaluate(m, *subscribers[0], oob=True).score for m in models])
    scores = [*mean_scores(models, subscribers[1:]), out_of_bag]
    assert scores == pytest.approx([0.823, 0.786, 0.794], abs=0.012)


def test_subscribers_the_best_of_31_flatters_itself(subscribers):
    grid = [
        {"max_features": [2, 3, 4, 6, 8, 11], "estimator__max_depth": [3, 4, 6, 8]},
        {"n_estimators": COUNTS},
    ]
    (X, y), (X_val, y_val), _ = subscribers
    found = []
    for seed in SEEDS:
        search = weald.EnsembleSearch(voters(11, 6, seed), grid, scoring="accuracy")
        search.fit(X, y, X_val=X_val, y_val=y_val)
        reseeded = search.best_estimator_.set_params(random_state=seed + 100).fit(X, y)
        found.append([search.best_score_, reseeded.score(X_val, y_val), search.corrected_score_])
    best, under_another_seed, corrected = np.mean(found, axis=0)
    assert (search.n_candidates_, search.n_fits_) == (31, 7)
    assert best == pytest.approx(0.8413, abs=0.012)
    assert best - 0.01 > under_another_seed == pytest.approx(corrected, abs=0.012)


def test_moons_bagging(moons):
    X, X_test, y, y_test = moons
    models = [weald.BaggingClassifier(None, 500, oob_score=True, random_state=s) for s in SEEDS]
    assert np.mean([m.fit(X, y).oob_score_ for m in models]) == pytest.approx(0.898, abs=0.006)
    assert mean_scores(models, [(X_test, y_test)]) == pytest.approx([0.906], abs=0.015)
    first_rows = np.mean([model.oob_decision_function_[:3, 1] for model in models], axis=0)
    assert first_rows == pytest.approx([0.60, 0.66, 0], abs=0.04)


def test_moons_forest_of_small_trees(moons):
    X, X_test, y, y_test = moons
    forests = [weald.RandomForestClassifier(500, max_leaf_nodes=16, random_state=s) for s in SEEDS]
    scores = [forest.fit(X, y).score(X_test, y_test) for forest in forests]
    assert np.mean(scores) == pytest.approx(0.91, abs=0.015)
    tree = weald.DecisionTreeClassifier(max_features="sqrt", max_leaf_nodes=16)
    bagged = [weald.BaggingClassifier(tree, 500, random_state=seed).fit(X, y) for seed in SEEDS]
    assert mean_scores(bagged, [(X_test, y_test)]) == pytest.approx([np.mean(scores)], abs=0.015)


def test_iris_importances():
    X, y = load_iris(return_X_y=True)
    forests = [weald.RandomForestClassifier(500, random_state=seed) for seed in SEEDS]
    importances = np.mean([forest.fit(X, y).feature_importances_ for forest in forests], axis=0)
    assert importances == pytest.approx([0.11, 0.02, 0.44, 0.42], abs=0.03)


def test_moons_adaboost(moons):
    X, X_test, y, y_test = moons
    model = weald.AdaBoostClassifier(n_estimators=30, learning_rate=0.5).fit(X, y)
    assert model.score(X_test, y_test) == 0.88


def test_parabola_three_trees_on_residuals_are_gradient_boosting():
    rng = np.random.default_rng(0)
    X, grid = rng.uniform(-0.5, 0.5, (100, 1)), np.linspace(-0.5, 0.5, 99)[:, None]
    y, trees = 3 * X[:, 0] ** 2 + 0.05 * rng.normal(size=100), []
    for _ in range(3):
        residuals = y - sum(tree.predict(X) for tree in trees)
        trees.append(weald.DecisionTreeRegressor(max_depth=2).fit(X, residuals))
    boosted = weald.GradientBoostingRegressor(max_depth=2, n_estimators=3, learning_rate=1).fit(
        X, y
    )
    assert boosted.predict(grid) == pytest.approx(sum(tree.predict(grid) for tree in trees))
