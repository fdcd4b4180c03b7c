"""ONNX, and models to and from scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
import zoo
from sklearn.linear_model import Ridge
from tables import awkward_table

import weald.estimators
from benchmarks import agreement
from weald.export.kinds import their_classes

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique")
NAMES = weald.estimators.__all__
CASES = [(name, {}, n) for name in NAMES for n in ((2, 4) if "Classifier" in name else (0,))]
CASES += [
    ("GradientBoostingClassifier", {"loss": "exponential", "init": "zero"}, 2),
    ("GradientBoostingRegressor", {"loss": "huber", "subsample": 0.5}, 0),
    ("HistGradientBoostingRegressor", {"loss": "poisson"}, 0),
    ("DecisionTreeRegressor", {"criterion": "absolute_error", "max_leaf_nodes": 9}, 0),
    ("RandomForestClassifier", {"min_samples_leaf": 500}, 4),
    ("BaggingClassifier", {"max_features": 3, "bootstrap_features": True, "max_samples": 6}, 4),
]
OURS_ONLY = [
    (
        "BaggingClassifier",
        {"voting": "hard", "estimator": weald.ExtraTreeClassifier(max_depth=2)},
        4,
    ),
    ("HistGradientBoostingRegressor", {"loss": "tweedie", "max_bins": 999}, 0),
    ("RandomForestRegressor", {"n_estimators": "auto", "max_depth": 3}, 0),
]
TAKES_CATEGORIES = "categorical_features" in sklearn.tree.DecisionTreeRegressor().get_params()
FRAME, Y, LABELS = zoo.table(400)
FRAME = FRAME.drop(columns="day").astype({"wood": "category"}).round(2)


def theirs(name):
    return their_classes()[name]


def fitted(kind, parameters, n_classes):
    X, y, _ = awkward_table(11, 300, 6, n_classes)
    model = kind(random_state=0, **parameters)
    X = X if model.__sklearn_tags__().input_tags.allow_nan else np.nan_to_num(X)
    return model.fit(X[:200], np.array([*"pqrs"])[y[:200]] if n_classes else abs(y[:200])), X


@pytest.mark.parametrize(
    ("name", "parameters", "n_classes"),
    [*CASES, *OURS_ONLY, ("AdaBoostClassifier", {"algorithm": "SAMME.R"}, 4)],
)
def test_onnx_runtime_agrees(name, parameters, n_classes):
    model, X = fitted(getattr(weald, name), parameters, n_classes)
    rows = np.vstack(
        [
            agreement.at_thresholds(model, X, (0, 1)),
            np.full((3, 6), [[np.nan], [np.inf], [-np.inf]]),
        ]
    )
    assert agreement.onnx_gap(model, rows) < 1e-12
    assert not n_classes or (agreement.served(model, X)[0] == model.predict(X)).mean() > 0.99


@pytest.mark.parametrize("name", NAMES)
def test_onnx_takes_labels(name):
    rng = np.random.default_rng(0)
    X = FRAME.assign(
        many=rng.integers(90, size=400).astype(str),
        code=pd.Categorical(rng.integers(9, size=400) / 2),
    )
    y = Y + 3 * (X["many"].astype(int) % 3 == 0) + 2 * (X["code"].astype(float) % 1 > 0)
    model = getattr(weald, name)(random_state=0).fit(X[:300], y[:300] > 4)
    assert agreement.onnx_gap(model, X) < 1e-12


@pytest.mark.parametrize(("name", "parameters", "n_classes"), CASES + OURS_ONLY)
def test_scikit_learn_agrees(name, parameters, n_classes):
    model, X = fitted(getattr(weald, name), parameters, n_classes)
    assert agreement.to_sklearn_gap(model, X) < 1e-12
    exported = pickle.loads(pickle.dumps(weald.to_sklearn(model)))
    assert type(exported) is theirs(name)
    assert agreement.from_sklearn_gap(exported, X) < 1e-12
    if hasattr(exported, "feature_importances_"):
        assert exported.feature_importances_ == pytest.approx(model.feature_importances_, abs=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize(("name", "parameters", "n_classes"), CASES)
def test_a_model_from_scikit_learn_agrees_explains_and_saves(name, parameters, n_classes, tmp_path):
    original, X = fitted(theirs(name), parameters, n_classes)
    assert agreement.from_sklearn_gap(original, X) < 1e-12
    weald.from_sklearn(original).save(tmp_path / "model")
    model = weald.load(tmp_path / "model")
    assert agreement.gap(agreement.answers(model, X), agreement.answers(original, X)) < 1e-12
    if hasattr(original, "feature_importances_"):
        assert model.feature_importances_ == pytest.approx(original.feature_importances_, abs=1e-9)
    if name != "AdaBoostRegressor":
        assert np.isfinite(weald.shap_values(model, X[:5]).values).all()


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "RandomForestRegressor"])
def test_several_targets_go_both_ways(name):
    X = FRAME[["size", "count"]].to_numpy()
    y = np.c_[Y > 3, np.digitize(Y, [1, 2, 5])]
    assert agreement.to_sklearn_gap(getattr(weald, name)(max_depth=4).fit(X, y), X) < 1e-12
    assert agreement.from_sklearn_gap(theirs(name)(max_depth=4).fit(X, y), X) < 1e-12


@pytest.mark.parametrize(
    "name", ["HistGradientBoostingClassifier", "RandomForestRegressor", "DecisionTreeRegressor"]
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature")  # in scikit-learn's own fit
def test_categories_go_both_ways_where_scikit_learn_has_them(name):
    y, X = LABELS if "Classifier" in name else Y, FRAME.assign(size=(4 * FRAME["size"]).round())
    unseen = X.assign(wood=X["wood"].cat.rename_categories({"ash": "box"}))
    model = getattr(weald, name)(random_state=0).fit(X, y)
    if not (TAKES_CATEGORIES or "Hist" in name):
        with pytest.raises(ValueError, match="takes no categories"):
            weald.to_sklearn(model)
        return
    original = theirs(name)(categorical_features="from_dtype").fit(X, y)
    for pair in (model, weald.to_sklearn(model)), (original, weald.from_sklearn(original)):
        for rows in X, unseen:
            assert agreement.gap(*(agreement.answers(each, rows) for each in pair)) < 1e-12


def test_scikit_learns_tools_take_an_export():
    tree = weald.to_sklearn(weald.DecisionTreeClassifier(max_depth=2).fit(FRAME[["count"]], LABELS))
    assert sklearn.tree.export_graphviz(tree).count("->") == 6
    assert tree.feature_names_in_.tolist() == ["count"]


@pytest.mark.parametrize(
    "column",
    [[20250312, 20250312, 20250313, 20250313], 1.75e9 + np.arange(4), [1e39, 2e39, 3e39, 4e39]],
)
def test_a_split_that_float32_cannot_separate_is_refused(column, tmp_path):
    weald.DecisionTreeRegressor().fit(np.c_[column], [0, 0, 1, 1]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="float32"):
        weald.to_sklearn(weald.load(tmp_path / "model"))


def test_a_wide_gap_among_close_values_is_no_obstacle():
    X = np.c_[[20250312, 20250313, 20260312, 20260313]]
    assert weald.to_sklearn(weald.DecisionTreeRegressor().fit(X, [0, 0, 1, 1])).predict(
        X
    ).tolist() == [0, 0, 1, 1]


def test_what_cannot_be_represented_is_refused_with_the_reason():
    X = FRAME[["count"]]
    for cause, call, model in [
        ("SAMME.R", weald.to_sklearn, weald.AdaBoostClassifier(algorithm="SAMME.R")),
        ("trees alone", weald.to_sklearn, weald.BaggingRegressor(Ridge())),
        ("trees alone", weald.to_onnx, weald.GradientBoostingRegressor(init=Ridge())),
        ("trees as members", weald.from_sklearn, sklearn.ensemble.AdaBoostRegressor(Ridge())),
        (
            "not a constant",
            weald.from_sklearn,
            sklearn.ensemble.GradientBoostingRegressor(init=Ridge()),
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            call(model.fit(X, Y > 3))
