"""Published results, against scikit-learn's mean over 30 seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.model_selection import train_test_split

import weald

SEEDS = range(30)


@pytest.fixture(scope="module")
def subscribers():
    """Training, validation and test rows, with at most 24 thresholds a column."""
    table = pd.read_csv(Path(__file__).parent / "data" / "subscribers.csv")
    y, part = table.pop("suspicious").to_numpy(), table.pop("split").to_numpy()
    for name in table:
        values = np.unique(table[name][part == "train"])
        cuts = values[np.arange(1, 25) * len(values) // 25] if len(values) > 24 else values[1:]
        table[name] = np.searchsorted(cuts, table[name], side="right")
    return [(table.to_numpy()[part == name], y[part == name]) for name in pd.unique(part)]


@pytest.fixture(scope="module")
def moons():
    return train_test_split(*make_moons(500, noise=0.30, random_state=42), random_state=42)


def test_subscribers_baseline(subscribers):
    stump = weald.DecisionTreeClassifier(min_samples_split=10**6).fit(*subscribers[0])
    assert [round(stump.score(*part), 4) for part in subscribers[1:]] == [0.8135, 0.7579]


def test_subscribers_single_tree(subscribers):
    trees = [
        weald.DecisionTreeClassifier(max_depth=6, min_samples_leaf=2, random_state=seed)
        for seed in SEEDS
    ]
    scores = [[tree.fit(*subscribers[0]).score(*part) for part in subscribers] for tree in trees]
    assert np.mean(scores, axis=0) == pytest.approx([0.8426, 0.8056, 0.7778], abs=0.02)


def test_moons_forest_of_small_trees(moons):
    X, X_test, y, y_test = moons
    forests = [weald.RandomForestClassifier(500, max_leaf_nodes=16, random_state=s) for s in SEEDS]
    scores = [forest.fit(X, y).score(X_test, y_test) for forest in forests]
    assert np.mean(scores) == pytest.approx(0.91, abs=0.015)


def test_iris_importances():
    X, y = load_iris(return_X_y=True)
    forests = [weald.RandomForestClassifier(500, random_state=seed) for seed in SEEDS]
    importances = np.mean([forest.fit(X, y).feature_importances_ for forest in forests], axis=0)
    assert importances == pytest.approx([0.11, 0.02, 0.44, 0.42], abs=0.03)
