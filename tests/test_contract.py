"""The estimators behave as scikit-learn's do, alone and inside its tools."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
import sklearn.tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import weald.estimators

X, Y = make_classification(
    300, 6, n_informative=2, n_redundant=0, class_sep=2, shuffle=False, random_state=1
)
FRAME = pd.DataFrame(X, columns=[*"abcdef"]).assign(text=["u", "v", "w"] * 100)
COUNT_ROWS = "AdaBoostRegressor", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"


def small(name):
    model = getattr(weald, name)()
    if "max_iter" in model.get_params():
        return model.set_params(max_iter=5, min_samples_leaf=5)
    return model.set_params(n_estimators=5) if "n_estimators" in model.get_params() else model


def expected_failures(model):
    """scikit-learn's own classes of these names fail the same two."""
    if not (getattr(model, "bootstrap", False) or type(model).__name__ in COUNT_ROWS):
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": "draws and leaf sizes count rows"
        for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    list(map(small, weald.estimators.__all__)), expected_failed_checks=expected_failures
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", weald.estimators.__all__)
def test_parameters_and_defaults_are_scikit_learns(name):
    theirs = getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)
    ours = inspect.signature(getattr(weald, name)).parameters
    for position, parameter in enumerate(inspect.signature(theirs).parameters.values()):
        if parameter.name != "categorical_features" and parameter.default != "deprecated":
            assert ours[parameter.name].default == parameter.default
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours)[position] == parameter.name


@pytest.mark.parametrize("name", weald.estimators.__all__)
def test_help_documents_every_parameter(name):
    kind = getattr(weald, name)
    for parameter, default in kind().get_params().items():
        (line,) = [line for line in kind.__doc__.splitlines() if line.startswith(f"{parameter} : ")]
        assert line.endswith(f"default={default!r}")


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingClassifier"])
def test_pipelines_searches_and_calibration(name):
    model = small(name).set_params(random_state=0)
    pipeline = make_pipeline(StandardScaler(), SelectFromModel(model), model).fit(X, Y)
    assert set(pipeline[1].get_support(indices=True)) <= {0, 1}
    assert pipeline.score(X, Y) > 0.9
    search = GridSearchCV(model, {"max_samples": [2, 200]}, n_jobs=-1).fit(FRAME, Y)
    assert search.best_params_ == {"max_samples": 200}
    assert CalibratedClassifierCV(model).fit(FRAME, Y).score(FRAME, Y) > 0.9


@pytest.mark.parametrize("kind", [weald.DecisionTreeRegressor, weald.ExtraTreesRegressor])
def test_inspection(kind):
    y = FRAME["c"] + (FRAME["text"] == "v")
    model = kind(random_state=0).fit(FRAME, y)
    importances = permutation_importance(model, FRAME, y, random_state=0).importances_mean
    assert importances.argsort()[-2:].tolist() == [6, 2]
    assert (np.diff(partial_dependence(model, FRAME, ["c"], grid_resolution=5).average) > 0).all()
    by_level = partial_dependence(model, FRAME, ["text"], categorical_features=["text"])
    assert by_level.average.argmax() == 1


@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "ExtraTreesClassifier", "BaggingClassifier"]
)
def test_weights_are_routed(name):
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            small(name).set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        )
        results = cross_validate(model, X, Y, params={"sample_weight": Y}, return_estimator=True)
    assert all(fitted.predict(X).all() for fitted in results["estimator"])
