"""Quick runs of the benchmark's simulations, with bounds that allow for their fewer repeats."""

import functools

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import weald
from benchmarks import simulations

TASKS = list(simulations.METRICS)


def tables(task, n_rows):
    rng = np.random.default_rng(0)
    return [
        *simulations.draw_table(rng, n_rows, task)[:2],
        *simulations.draw_table(rng, 1000, task)[:2],
    ]


@pytest.mark.parametrize("task", TASKS)
def test_seed_spread_is_that_of_refits(task):
    ratios = simulations.seed_spread_ratios(
        task, tables(task, 300), 50, n_fits=120
    )  # 40 err by 11%
    assert all(1 / 1.3 < ratio < 1.3 for ratio in ratios.values()), ratios


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_intervals_cover_the_true_score(task, has_groups):
    metric = simulations.METRICS[task][:1]
    shares = simulations.coverage(task, 200, has_groups, 100, metric, n_estimators=40, max_depth=6)
    assert all(0.89 <= share < 1 for share in shares.values()), shares


def test_the_corrected_score_of_noise_is_chance():
    best, corrected = simulations.search_on_noise("out-of-bag", 300, 50)
    assert best > 0.53
    assert corrected == pytest.approx(0.5, abs=0.015)


def test_equal_models_are_rarely_told_apart():
    assert simulations.false_differences("Regressor", 200, 30) <= 0.1


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "Bagging"])
@pytest.mark.parametrize("task", TASKS)
def test_auto_leaves_about_one_percent_to_gain(task, family):
    _, excess = simulations.excess_under_auto(getattr(weald, family + task), tables(task, 500), 4)
    assert 0.004 < excess < 0.013


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("base", [None, Ridge()])
def test_auto_is_the_fit_of_the_count_it_chose(base, bootstrap):
    X, y, X_test, _ = tables("Regressor", 200)
    make = functools.partial(
        weald.BaggingRegressor, base, max_features=4, bootstrap=bootstrap, random_state=0
    )
    model = make("auto").fit(X, y)
    assert (model.n_estimators, len(model.estimators_)) == ("auto", model.n_estimators_)
    assert (model.predict(X_test) == make(model.n_estimators_).fit(X, y).predict(X_test)).all()


def test_auto_ends_on_a_constant_and_on_a_table_without_noise():
    X = np.arange(400.0)[:, None]
    forest = weald.RandomForestRegressor("auto", random_state=0)
    assert forest.fit(X, 0 * X[:, 0] + 0.1).n_estimators_ == 32
    assert 32 < forest.fit(X, X[:, 0]).n_estimators_ <= 1000
