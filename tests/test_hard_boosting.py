"""Small inputs on which boosters are known to go wrong. `test_hard_cases` has the general ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

import weald

CLASSIFIERS = [weald.GradientBoostingClassifier, weald.HistGradientBoostingClassifier]
REGRESSORS = [weald.GradientBoostingRegressor, weald.HistGradientBoostingRegressor]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("rate", [0.1, 1])
def test_a_newton_step_never_raises_the_loss(kind, rate):
    X, y = np.array([[0]] * 999 + [[1]] * 2), [0] * 1000 + [1]
    stages = list(kind(learning_rate=rate, min_samples_leaf=1).fit(X, y).staged_predict_proba(X))
    distances = abs(np.array([1 / 1001] + [stage[-1, 1] for stage in stages]) - 0.5)
    assert (np.diff(distances) <= 1e-3).all()  # rows that are sure enough no longer get a leaf
    assert distances[-1] < 1e-3
    assert (np.diff([log_loss(y, stage) for stage in stages]) <= 1e-12).all()


def test_a_rare_large_count_does_not_make_poisson_overshoot():
    X, y = np.array([[0]] * 999 + [[1]]), [0.001] * 999 + [50]
    model = weald.HistGradientBoostingRegressor("poisson", min_samples_leaf=1).fit(X, y)
    assert max(stage[-1] for stage in model.staged_predict(X)) == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_constraint_holds_after_the_leaves_are_refitted(kind):
    model = kind(loss="quantile", monotonic_cst=[1], min_samples_leaf=1)
    model.set_params(**{"alpha" if kind is REGRESSORS[0] else "quantile": 0.85})
    model.fit([[0]] * 5 + [[1]] * 5, [0, 0, 0, 0, 100, 5, 5, 5, 6, 6])
    assert all(low <= high for low, high in model.staged_predict([[0], [1]]))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_class_of_one_row_survives_early_stopping(kind):
    y = np.append(np.arange(10_000) % 2, 2)
    model = kind(n_iter_no_change=3, validation_fraction=0.9, min_samples_leaf=1, random_state=0)
    assert_array_equal(model.fit(y[:, None], y).predict([[0], [1], [2]]), [0, 1, 2])


@pytest.mark.parametrize("max_bins", [3, 255])
def test_a_stump_cuts_off_a_heavy_tail(max_bins):
    x = np.append(np.arange(1997), [1e6, 2e6, 3e6])
    stump = weald.HistGradientBoostingRegressor(
        max_iter=1, max_depth=1, learning_rate=1, min_samples_leaf=1, max_bins=max_bins
    )
    stump.fit(x[:, None], 1000 * (x > 1996))
    assert_allclose(stump.predict([[1996], [2e6]]), [0, 1000], atol=1e-9)


def test_one_wild_target_does_not_round_the_others_away():
    X = np.arange(2000.0)[:, None] // 10
    y = np.where(X[:, 0] == 0, 1e9, X[:, 0] > 99)
    model = weald.HistGradientBoostingRegressor(learning_rate=1, max_iter=3, min_samples_leaf=1)
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-6)


@pytest.mark.parametrize("kind", [*CLASSIFIERS, weald.AdaBoostClassifier])
@pytest.mark.parametrize("scale", [2.0**-10, 2.0**-900])
def test_the_scale_of_small_weights_does_not_matter(kind, scale):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y, model = X.prod(axis=1) > 0, kind(random_state=0)
    assert_allclose(
        model.fit(X, y, np.full(300, scale)).predict_proba(X), model.fit(X, y).predict_proba(X)
    )
