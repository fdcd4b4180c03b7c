"""A small fitted model of each family, with every part that a model file can hold."""

import datetime

import numpy as np
import pandas as pd

import weald
from weald.tabular.model import CLASSIFICATION, TableModel

ATTRIBUTES = """
feature_importances_ feature_names_in_ classes_ oob_score_ oob_prediction_ train_score_
n_estimators_ n_iter_ estimator_weights_ max_features_ estimators_features_
"""


def table(n_rows=80, seed=0):
    """X, a quantity, and three classes."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "count": rng.integers(6, size=n_rows),
            "wood": rng.choice(["ash", "elm", "oak", "yew", "fir", None], n_rows),
            "day": [datetime.date(2020, 1, 1 + day) for day in rng.integers(28, size=n_rows)],
        }
    )
    y = (
        X["size"].fillna(2)
        + X["count"] / 3
        + 3 * X["wood"].isin(["elm", "oak"])
        + rng.random(n_rows)
    )
    return X, y.to_numpy(), np.array(["low", "mid", "high"])[np.digitize(y, [1.5, 4])]


def fitted():
    X, y, labels = table()
    weights, groups, small = np.arange(80) % 4, np.arange(80) // 2, {"max_depth": 3}
    forest, tree = (
        {"n_estimators": 24, "oob_score": True, "max_depth": 2},
        weald.DecisionTreeClassifier(**small),
    )
    cases = {
        "tree": (
            weald.DecisionTreeRegressor(criterion="absolute_error", **small),
            np.c_[y, -y],
            {},
        ),
        "forest": (
            weald.RandomForestRegressor(**forest),
            y,
            {"sample_weight": weights, "groups": groups},
        ),
        "extra_trees": (weald.ExtraTreesClassifier(**forest, bootstrap=True), labels, {}),
        "bagging": (weald.BaggingClassifier(tree, 3, max_features=3, voting="hard"), y > 3, {}),
        "adaboost": (weald.AdaBoostClassifier(n_estimators=4, algorithm="SAMME.R"), labels, {}),
        "adaboost_median": (weald.AdaBoostRegressor(n_estimators=3), y, {}),
        "exact_boosting": (
            weald.GradientBoostingClassifier(n_estimators=2, subsample=0.8),
            labels,
            {},
        ),
        "histogram_boosting": (
            weald.HistGradientBoostingRegressor(
                "poisson", max_iter=4, min_samples_leaf=5, early_stopping=True
            ),
            abs(y),
            {},
        ),
    }
    return {
        name: model.set_params(random_state=0).fit(X, own, **more)
        for name, (model, own, more) in cases.items()
    }


def results(model):
    """All that a fitted model offers, on fresh rows."""
    X = table(6, 1)[0]
    names = ["predict", "predict_proba", "decision_function", "apply", "predict_quantiles"]
    names += ["predict_interval", "predict_set"] * hasattr(model, "oob_score_")
    if isinstance(model, TableModel):
        names = ["predict", "predict_set" if model.task == CLASSIFICATION else "predict_interval"]
        return {name: getattr(model, name)(X).tolist() for name in names}
    found = {name: getattr(model, name)(X) for name in names if hasattr(model, name)}
    if not isinstance(model, weald.AdaBoostRegressor):
        found["shap"] = weald.shap_values(model, X).values
    for name in ATTRIBUTES.split():
        if hasattr(model, name):
            found[name] = getattr(model, name)
    if hasattr(model, "estimators_samples_"):
        found["bag"] = np.sort(model.estimators_samples_[-1])
    if hasattr(model, "estimators_"):
        found["member"] = np.ravel(model.estimators_)[-1].tree_.impurity
    return {name: np.asarray(value).tolist() for name, value in found.items()}
