"""Importances, against predicting permuted tables and against a column of identifiers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import awkward_table

import weald
from benchmarks.simulations import draw_table

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(
    "family", ["RandomForest", "DecisionTree", "HistGradientBoosting", "AdaBoost"]
)
def test_rerouting_equals_predicting_the_permuted_table(family, n_classes, monkeypatch):
    X, y, _ = awkward_table(5, 360, 4, n_classes)
    X = (
        pd.DataFrame(X)
        .rename(columns=str)
        .assign(level=np.random.default_rng(0).choice([*"abcdef"], 360))
    )
    y = np.where(X["level"].isin([*"bdf"]), 1, y)
    model = getattr(weald, family + ("Classifier" if n_classes else "Regressor"))(random_state=0)
    given, groups = (model.fit(X[:300], y[:300]), X[300:], y[300:]), {"pair": ["1", 3]}
    metrics = [None, "roc_auc_ovr"] if n_classes == 2 and family == "AdaBoost" else [None]
    rerouted = [weald.importance(*given, column_groups=groups, metric=m) for m in metrics]
    monkeypatch.setattr(type(model), "_as_sum", lambda _: None)
    for metric, result in zip(metrics, rerouted, strict=True):
        predicted = weald.importance(*given, column_groups=groups, metric=metric)
        assert result.names == ["0", "pair", "2", "level"]
        assert result.values == pytest.approx(
            predicted.values, abs=1e-12 if metric is None else 2e-3
        )
        assert metric or result.spread == pytest.approx(predicted.spread, abs=1e-12)


def test_held_out_values_are_scikit_learns_and_out_of_bag_ones_are_close():
    X, y, _ = draw_table(np.random.default_rng(0), 6000, "Regressor")
    model = weald.RandomForestRegressor(60, random_state=0).fit(X[:3000], y[:3000])
    expected = permutation_importance(model, X[3000:], y[3000:], random_state=0).importances_mean
    held_out = weald.importance(model, scipy.sparse.csr_array(X[3000:]), y[3000:])
    out_of_bag = weald.importance(model, X[:3000], y[:3000])
    assert (held_out.rows, out_of_bag.rows) == ("held-out", "out-of-bag")
    assert held_out.values == pytest.approx(expected, abs=0.03)
    assert out_of_bag.values == pytest.approx(expected, abs=0.08)
    again = weald.importance(model.set_params(n_jobs=3), X[:3000], y[:3000])
    assert again.to_dict() == out_of_bag.to_dict()


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_an_identifier_averages_zero(task, as_text):
    rng, found = np.random.default_rng(0), []
    for seed in range(40):
        useful, ids = rng.integers(2, size=200), rng.permutation(200)
        X = pl.DataFrame({"useful": useful, "id": ids.astype(str) if as_text else ids})
        y = useful + rng.normal(size=200)
        y = y > 0.5 if task == "Classifier" else y
        model = getattr(weald, "RandomForest" + task)(50, random_state=seed).fit(X, y)
        methods = "permutation", "oob_impurity", "impurity"
        found.append([weald.importance(model, X, y, method).values for method in methods])
    means, errors = np.mean(found, axis=0), np.std(found, axis=0) / 40**0.5
    assert (abs(means[:2, 1]) < 3 * errors[:2, 1]).all()
    assert (means[:2, 0] > 6 * errors[:2, 0]).all()
    assert means[2, 1] > means[2, 0]


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_on_its_own_rows_a_trees_unseen_gain_is_its_gain(n_classes):
    X, y, _ = awkward_table(2, 200, 4, n_classes)
    tree = (weald.DecisionTreeClassifier if n_classes else weald.DecisionTreeRegressor)().fit(X, y)
    with pytest.warns(UserWarning, match="fitted on these rows"):
        result = weald.importance(tree, X, y, "oob_impurity")
    assert result.values == pytest.approx(tree.tree_.compute_feature_importances(normalize=False))
    assert weald.importance(tree, method="impurity").values == pytest.approx(
        tree.feature_importances_
    )


def test_the_spread_is_that_between_tables():
    rng = np.random.default_rng(0)
    model = weald.ExtraTreesRegressor(20).fit(*draw_table(rng, 500, "Regressor")[:2])
    results = [weald.importance(model, *draw_table(rng, 400, "Regressor")[:2]) for _ in range(60)]
    spreads = np.std([result.values for result in results], axis=0)
    assert np.mean([result.spread for result in results], axis=0) == pytest.approx(
        spreads, rel=0.35
    )


def test_any_model_can_be_permuted_and_misuse_names_its_cause():
    X, y, _ = draw_table(np.random.default_rng(0), 300, "Regressor")
    model = Ridge().fit(X, y)
    assert weald.importance(model, scipy.sparse.csr_array(X), y).values.argmax() == 0
    for cause, options in {
        "must be one of": {"method": "gain"},
        "no column 'z'": {"column_groups": {"g": ["z"]}},
        "another group": {"column_groups": {"g": [0, 1], "h": [1]}},
        "needs a tree": {"method": "oob_impurity"},
    }.items():
        with pytest.raises(ValueError, match=cause):
            weald.importance(model, X, y, **options)


def test_a_pipeline_keeps_its_column_names():
    X, y, _ = draw_table(np.random.default_rng(0), 100, "Regressor")
    X = pd.DataFrame(X, columns=[*"abcdef"])
    model = make_pipeline(StandardScaler(), weald.RandomForestRegressor()).fit(X, y)
    assert (
        weald.importance(model, X, y).names == weald.shap_values(model, X).feature_names == list(X)
    )
