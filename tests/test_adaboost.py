"""AdaBoost."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_classification, make_friedman1
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import weald

X, Y = make_classification(1500, 8, n_informative=6, n_redundant=0, n_classes=3, random_state=0)
X, WEIGHTS = X.astype(np.float32).astype(float), 1 + np.random.default_rng(0).random(1500)


class Foreign(weald.DecisionTreeRegressor):
    """A subclass is fitted by its own `fit`."""


@pytest.mark.kernels
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "base",
    [None, sklearn.tree.DecisionTreeClassifier(max_depth=2, criterion="entropy"), GaussianNB()],
    ids=str,
)
def test_samme_gives_scikit_learns_model(base, n_classes):
    y = np.array([*"cab"])[Y % n_classes]
    ours, theirs = (
        library.AdaBoostClassifier(base, n_estimators=15, learning_rate=0.7).fit(X, y, WEIGHTS)
        for library in (weald, sklearn.ensemble)
    )
    for name in "estimator_weights_", "estimator_errors_":
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert_allclose(
        *(list(model.staged_decision_function(X)) for model in (ours, theirs)), atol=1e-12
    )
    assert_array_equal(ours[-1].predict(X), theirs[-1].predict(X))


@pytest.mark.parametrize("base", [weald.DecisionTreeClassifier(max_depth=2), GaussianNB()], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_samme_r_adds_up_centred_logarithms(base, n_classes):
    y, weights, total = Y % n_classes, np.ones(len(Y)), 0
    for _ in range(6):
        shares = base.fit(X, y, sample_weight=weights / weights.sum()).predict_proba(X)
        logarithms = np.log(shares.clip(np.finfo(float).eps))
        coding = np.where(np.eye(n_classes)[y] == 1, 1, -1 / (n_classes - 1))
        weights *= np.exp(-0.5 * (n_classes - 1) / n_classes * (coding * logarithms).sum(axis=1))
        total += (n_classes - 1) * (logarithms - logarithms.mean(axis=1, keepdims=True)) / 6
    model = weald.AdaBoostClassifier(base, n_estimators=6, learning_rate=0.5, algorithm="SAMME.R")
    expected = total if n_classes > 2 else total[:, 1] - total[:, 0]
    assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-9)


def test_an_svm_is_boosted_by_its_classes_but_needs_probabilities_for_samme_r():
    model = weald.AdaBoostClassifier(SVC(C=1e3), n_estimators=4)
    assert model.fit(X[:400], Y[:400]).score(X[:400], Y[:400]) > model[0].score(X[:400], Y[:400])
    with pytest.raises(ValueError, match="needs predict_proba, which SVC lacks"):
        model.set_params(algorithm="SAMME.R").fit(X, Y)


@pytest.mark.kernels
@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_druckers_rule_on_the_engine_and_off_it(loss):
    X, y = make_friedman1(400, random_state=0)
    model, foreign = (
        weald.AdaBoostRegressor(kind(max_depth=2), n_estimators=9, loss=loss, random_state=0).fit(
            X, y
        )
        for kind in (weald.DecisionTreeRegressor, Foreign)
    )
    weights = np.full(400, 1 / 400)
    for member, say in zip(model, model.estimator_weights_, strict=True):
        errors = abs(member.predict(X) - y) / abs(member.predict(X) - y).max()
        losses = {"linear": errors, "square": errors**2, "exponential": 1 - np.exp(-errors)}[loss]
        odds = weights @ losses / (1 - weights @ losses)
        assert say == pytest.approx(-np.log(odds))
        weights *= odds ** (1 - losses)
        weights /= weights.sum()
    answers = np.array([member.predict(X) for member in model])
    medians = np.quantile(answers, 0.5, 0, weights=model.estimator_weights_, method="inverted_cdf")
    for predicted in model.predict(X), list(model.staged_predict(X))[-1], foreign.predict(X):
        assert_allclose(predicted, medians)


@pytest.mark.parametrize("rate", [23, 1e4, 1e300])
@pytest.mark.parametrize("algorithm", ["SAMME", "SAMME.R"])
def test_weights_stay_finite_at_any_rate(rate, algorithm):
    model = weald.AdaBoostClassifier(learning_rate=rate, algorithm=algorithm).fit(X, Y)
    assert len(model) > 1
    assert np.isfinite(model.predict_proba(X)).all()
    assert np.isfinite(weald.AdaBoostRegressor(learning_rate=rate).fit(X, X[:, 0]).predict(X)).all()


@pytest.mark.kernels
@pytest.mark.parametrize("kind", [weald.AdaBoostClassifier, weald.AdaBoostRegressor])
def test_levels_missing_values_and_sparse_input(kind):
    frame = pd.DataFrame(
        {
            "x": np.where(Y == 1, np.nan, 1),
            "t": np.array([*"acbd"])[(Y == 2) * 2 + np.arange(1500) % 2],
        }
    )
    assert_array_equal(kind(random_state=0).fit(frame, Y).predict(frame), Y)
    dense, model = np.where(X < 1, 0, X), kind(n_estimators=5, random_state=0)
    assert_allclose(
        model.fit(csr_array(dense), Y).predict(dense), model.fit(dense, Y).predict(dense)
    )
