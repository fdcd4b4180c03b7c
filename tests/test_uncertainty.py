"""Quantiles, intervals and sets of classes."""

import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import weald

pytestmark = pytest.mark.kernels
LEVELS = [0.1, 0.5, 0.9]


def table(n_rows, seed=0):
    """The noise grows with the second column."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 5 * X[:, 0] + (0.1 + 2 * X[:, 1]) * rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"min_samples_leaf": 8},
        {"max_depth": 2},
        {"ccp_alpha": 0.01},
        {"criterion": "absolute_error", "max_depth": 4},
    ],
)
def test_quantiles_are_meinshausens(shape):
    (X, y), (X_test, _) = table(500), table(40, 1)
    X = X.round(1) if not shape else X  # so that some leaves are pure, and some are not
    model = weald.RandomForestRegressor(400, random_state=0, **shape).fit(X, y)
    copies = np.array([np.bincount(drawn, minlength=500) for drawn in model.estimators_samples_]).T
    leaves, found = model.apply(X), model.predict_quantiles(X_test, LEVELS)
    for own, quantiles in zip(model.apply(X_test), found, strict=True):
        shared = copies * (leaves == own)
        weights = (shared / shared.sum(axis=0)).mean(axis=1)
        for level, quantile in zip(LEVELS, quantiles, strict=True):
            assert (
                weights[y < quantile].sum() - 0.045 < level < weights[y <= quantile].sum() + 0.045
            )


def test_quantiles_survive_pickles_threads_warm_starts_and_edits():
    X, y = table(3000)
    whole = weald.RandomForestRegressor(30, min_samples_leaf=3, n_jobs=1, random_state=0).fit(X, y)
    grown = weald.RandomForestRegressor(
        10, min_samples_leaf=3, n_jobs=3, random_state=0, warm_start=True
    )
    first = grown.fit(X, y).predict_quantiles(X)
    grown = pickle.loads(pickle.dumps(grown.set_params(n_estimators=30).fit(X, y)))
    assert (grown.predict_quantiles(X) == whole.predict_quantiles(X)).all()
    whole.estimators_ = whole.estimators_[:10]
    assert (whole.predict_quantiles(X, 0.5) == first[:, 1]).all()


@pytest.mark.parametrize("coverage", [0.5, 0.83, 0.9])
@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestRegressor(),
        weald.BaggingRegressor(weald.ExtraTreeRegressor(max_depth=7), 60),
    ],
)
def test_intervals_cover_and_widen_with_the_noise(model, coverage):
    X_test, y_test = table(8000, 1)
    model.set_params(oob_score=True, random_state=0).fit(*table(4000))
    low, high = model.predict_interval(X_test, coverage).T
    assert ((low <= y_test) & (y_test <= high)).mean() == pytest.approx(coverage, abs=0.025)
    assert (high - low)[X_test[:, 1] > 0.8].mean() > 1.3 * (high - low)[X_test[:, 1] < 0.2].mean()


@pytest.mark.parametrize(
    "model", [weald.RandomForestClassifier(), weald.BaggingClassifier(LogisticRegression(), 30)]
)
def test_sets_cover_each_class_however_rare(model):
    (X, y), (X_test, y_test) = table(6000), table(20_000, 1)
    y, y_test = (np.digitize(part, [2.5, 6]) for part in (y, y_test))
    sets = model.set_params(oob_score=True, random_state=0).fit(X, y).predict_set(X_test, 0.8)
    assert (sets.dtype, sets.shape) == (bool, (20_000, 3))
    assert (y == 2).mean() < 0.04
    assert [sets[y_test == at, at].mean() for at in range(3)] == pytest.approx([0.8] * 3, abs=0.05)


def test_a_class_of_too_few_rows_is_in_every_set():
    X, y = table(200)
    model = weald.RandomForestClassifier(oob_score=True).fit(X, np.append([2] * 3, y[3:] > 2))
    assert model.predict_set(X)[:, 2].all()


def test_a_trimmed_forest_is_no_longer_calibrated():
    X, y = table(100)
    model = weald.RandomForestRegressor(oob_score=True).fit(X, y)
    del model.estimators_[5:]
    with pytest.raises(ValueError, match="was edited"):
        model.predict_interval(X)


def test_misuse_names_its_cause():
    X, y = table(15)
    plain, scored = (weald.RandomForestRegressor(oob_score=on).fit(X, y) for on in (False, True))
    for cause, call in {
        "oob_score=True": lambda: plain.predict_interval(X),
        "out of bag": lambda: weald.BaggingClassifier().fit(X, y > 2).predict_set(X),
        "such as 0.9": lambda: scored.predict_interval(X, 90),
        "at most 0.937": lambda: scored.predict_interval(X, 0.95),
        "from 0 to 1": lambda: plain.predict_quantiles(X, [5, 95]),
        "one target": lambda: plain.fit(X, X).predict_quantiles(X),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
