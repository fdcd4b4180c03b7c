"""Rows that belong together, and rows in time order."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import weald
import weald.estimators.histogram_boosting

# Each patient has their own place and their own target, so only a leak can predict it.
RNG = np.random.default_rng(0)
GROUPS = RNG.integers(60, size=600)
X = RNG.normal(size=(60, 3))[GROUPS] + 0.01 * RNG.normal(size=(600, 3))
Y = RNG.normal(size=60)[GROUPS]
NAMES = pd.Series(GROUPS).map("patient {}".format)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestRegressor(40),
        weald.RandomForestRegressor(40, max_samples=0.1),
        weald.BaggingRegressor(KNeighborsRegressor(), 40),
    ],
)
def test_bags_draw_whole_groups(model):
    model.set_params(oob_score=True, random_state=0)
    assert model.fit(X, Y).oob_score_ > 0.6
    assert model.fit(X, Y, groups=NAMES).oob_score_ < 0.1
    copies = np.bincount(model.estimators_samples_[0], minlength=600)
    assert pd.Series(copies).groupby(GROUPS).nunique().max() == 1
    result = weald.evaluate(model, X, Y, oob=True)
    assert (result.score, result.n_groups) == (pytest.approx(model.oob_score_), 60)


def test_weights_count_within_groups():
    y, weights = np.arange(600) % 2, np.arange(600) % 2 * 2 + 1.0
    weights[:20] = 0
    model = weald.RandomForestRegressor(10).fit(0 * X, y, weights, groups=np.arange(600) // 2)
    assert model.predict(X[:1]) == pytest.approx(0.75)


@pytest.mark.parametrize(
    "model",
    [
        weald.HistGradientBoostingRegressor(early_stopping=True, min_samples_leaf=2),
        weald.GradientBoostingRegressor(n_iter_no_change=3),
    ],
)
def test_early_stopping_watches_whole_groups(model):
    model.set_params(random_state=0)
    n_rounds = [len(list(model.fit(X, Y, groups=g).staged_predict(X))) for g in (None, NAMES)]
    assert n_rounds[0] > 3 * n_rounds[1]


def test_a_boosters_subsample_draws_whole_groups():
    model = weald.GradientBoostingRegressor(
        subsample=0.5, n_estimators=1, max_depth=None, random_state=0
    )
    model.set_params(learning_rate=1)
    assert model.fit(X, Y).oob_score_ < Y.var() / 2 < model.fit(X, Y, groups=GROUPS).oob_score_


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(4)])
def test_searches_and_comparisons_keep_groups_whole(cv):
    for model in weald.RandomForestRegressor(30), weald.ExtraTreesRegressor(5):
        search = weald.EnsembleSearch(model, {"max_depth": [9, None]}, cv=cv, random_state=0)
        assert search.fit(X, Y, groups=NAMES).best_score_ < 0.1
    assert weald.compare({"forest": model}, X, Y, cv=cv, groups=NAMES).scores["forest"] < 0.1


def test_groups_widen_the_interval():
    model = weald.DecisionTreeRegressor(max_depth=2).fit(X[GROUPS < 20], Y[GROUPS < 20])
    rows = GROUPS >= 20
    results = [weald.evaluate(model, X[rows], Y[rows], groups=g) for g in (None, GROUPS[rows])]
    assert np.ptp(results[1].interval) > 2 * np.ptp(results[0].interval)


def test_misused_groups_name_their_cause():
    forest = weald.RandomForestRegressor(5)
    for cause, groups in {
        "each of 600": GROUPS[1:],
        "row 0": [None, *GROUPS[1:]],
        "one group": 0 * GROUPS,
    }.items():
        with pytest.raises(ValueError, match=cause):
            forest.fit(X, Y, groups=groups)
    with pytest.raises(ValueError, match="both sides"):
        weald.compare({"forest": forest}, X, Y, cv=KFold(3), groups=GROUPS)


def test_routed_groups_reach_the_fit_only_on_request():
    model, options = weald.RandomForestRegressor(5, random_state=0), {"cv": GroupKFold(2)}
    plain = cross_val_score(model, X, Y, groups=GROUPS, **options)
    with sklearn.config_context(enable_metadata_routing=True):
        options["params"] = {"groups": GROUPS}
        assert (cross_val_score(model, X, Y, **options) == plain).all()
        assert (cross_val_score(model.set_fit_request(groups=True), X, Y, **options) != plain).all()


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3, gap=5), KFold(4)])
def test_a_splitter_governs_early_stopping(cv, monkeypatch):
    module, seen = weald.estimators.histogram_boosting, []

    def noting(*arguments, hold_out=module.hold_out):
        parts = hold_out(*arguments)
        seen.append([part.kept(part.X)[:, 0] for part in parts])
        return parts

    monkeypatch.setattr(module, "hold_out", noting)
    model = weald.HistGradientBoostingRegressor(early_stopping=True)
    weald.EnsembleSearch(model, {"max_iter": [5, 9]}, cv=cv).fit(np.arange(600)[:, None], Y)
    assert len(seen) == cv.n_splits + 1
    for fitted, watched in seen:
        if isinstance(cv, KFold):
            assert (len(watched), np.ptp(watched)) == (150, 149)  # a whole fold
        else:
            assert watched.min() - fitted.max() == cv.gap + 1
