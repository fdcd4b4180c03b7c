"""What the two gradient boosters do alike, and the exact one beside scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_pinball_loss, mean_tweedie_deviance
from tables import awkward_table, awkward_weights

import weald
from weald.training import nursery

X, Y = make_friedman1(1500, 7, noise=1, random_state=0)
X = (X * 2**16).round() / 2**16  # which scikit-learn neither rounds nor merges
WEIGHTS = 1 + np.random.default_rng(0).random(1500)
Exact, Histogram = weald.GradientBoostingRegressor, weald.HistGradientBoostingRegressor


def classes(count):
    return Y.argsort().argsort() * count // len(Y)


def with_rounds(model, count, **parameters):
    name = "max_iter" if "max_iter" in model.get_params() else "n_estimators"
    return model.set_params(**{name: count}, **parameters)


def raw(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


@pytest.mark.kernels
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "huber", "alpha": 0.8},
        {"loss": "absolute_error", "max_depth": 1},
        {"loss": "quantile", "alpha": 0.3, "max_depth": 1},
        {"max_leaf_nodes": 6, "max_depth": None, "min_impurity_decrease": 0.05},
        {"ccp_alpha": 0.2, "init": LinearRegression()},
        {"n_iter_no_change": 2, "tol": 1.0, "init": "zero"},
    ],
    ids=str,
)
def test_exact_regression_gives_scikit_learns_model(parameters, weights):
    ours, theirs = (
        library.GradientBoostingRegressor(
            n_estimators=30, min_samples_leaf=15, random_state=0, **parameters
        ).fit(X, Y, weights)
        for library in (weald, sklearn.ensemble)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    assert_allclose(ours[-1][0].predict(X), theirs[-1][0].predict(X), atol=1e-4)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 3), ("exponential", 2)]
)
def test_exact_classification_gives_scikit_learns_model(loss, n_classes):
    ours, theirs = (
        library.GradientBoostingClassifier(loss=loss, n_estimators=20, min_samples_leaf=15).fit(
            X, classes(n_classes), WEIGHTS
        )
        for library in (weald, sklearn.ensemble)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), rtol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-9)
    assert_allclose(ours.init_.class_prior_, theirs.init_.class_prior_)


@pytest.mark.kernels
@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([1, 7, 400]),
    quantile=st.sampled_from([0.01, 0.37, 0.85]),
    weighting=st.sampled_from(["whole", "skewed"]),
)
def test_a_leaf_is_the_weighted_quantile_of_its_rows(seed, n_rows, quantile, weighting):
    (X, y, _), weights = awkward_table(seed, n_rows, 3), awkward_weights(seed, n_rows, weighting)
    model = Exact(loss="quantile", alpha=quantile, n_estimators=1, learning_rate=1, init="zero")
    leaves, predicted = model.fit(X, y, weights).apply(X)[:, 0], model.predict(X)
    for rows in (leaves == leaf for leaf in np.unique(leaves)):
        expected = np.quantile(y[rows], quantile, weights=weights[rows], method="inverted_cdf")
        assert_array_equal(predicted[rows], expected)


MODELS = {
    "exact": Exact(subsample=0.6, max_features=5),
    "exact, huber": Exact(loss="huber"),
    "exact, classes": weald.GradientBoostingClassifier(),
    "histogram": Histogram(subsample=0.6, max_features=0.7),
    "histogram, quantile": Histogram("quantile", quantile=0.2),
    "histogram, classes": weald.HistGradientBoostingClassifier(),
}


@pytest.fixture(params=MODELS)
def case(request):
    """A model, a table with NaN and levels, and a target."""
    model = with_rounds(clone(MODELS[request.param]), 8, random_state=0)
    frame = pd.DataFrame(np.where(X < 0.1, np.nan, X)).add_prefix("x")
    frame["kind"] = np.array([*"hbfadgce"])[classes(8) ^ (X[:, 6] < 0.3)]
    return model, frame, classes(3) if is_classifier(model) else Y


@pytest.mark.kernels
def test_stages_warm_starts_and_single_rows_give_the_same_bits(case):
    model, frame, y = case
    whole = clone(model).fit(frame, y, WEIGHTS)
    early = with_rounds(model, 3, warm_start=True).fit(frame, y, WEIGHTS)
    stages = list(getattr(whole, "staged_decision_function", whole.staged_predict)(frame))
    assert_array_equal(stages[2], raw(early, frame))
    resumed = with_rounds(pickle.loads(pickle.dumps(early)), 8).fit(frame, y, WEIGHTS)
    for predicted in stages[-1], raw(resumed, frame):
        assert_array_equal(predicted, raw(whole, frame))
    assert whole.feature_importances_.argmax() == 7


@pytest.mark.kernels
def test_many_rows_few_rows_and_sparse_rows_give_the_same_bits(case):
    model, frame, y = case
    numbers = frame.to_numpy()[:, :7].astype(float)
    expected = raw(model.fit(numbers, y), numbers)
    assert_array_equal(raw(model, numbers[:5]), expected[:5])
    assert_array_equal(raw(model, csr_array(numbers)), expected)


@pytest.mark.kernels
def test_a_fit_goes_on_when_its_trees_run_out_of_room(case, monkeypatch):
    model, frame, y = case
    expected = raw(model.fit(frame, y), frame)
    allot = nursery.Nursery._allot

    def start_small(self, vector_room, set_room):
        allot(self, vector_room, set_room if "vectors" in self._arrays else 1)

    monkeypatch.setattr(nursery, "_MOST_WAITING_NODES", 130)
    monkeypatch.setattr(nursery.Nursery, "_allot", start_small)
    assert_array_equal(raw(model.fit(frame, y), frame), expected)


@pytest.mark.kernels
@pytest.mark.parametrize("kind", [Exact, Histogram])
def test_sparse_input_gives_the_dense_model(kind):
    dense = np.where(X < 0.7, 0, X - 0.8)
    model = with_rounds(kind(min_samples_leaf=20, subsample=0.8, random_state=0), 10)
    assert_allclose(
        model.fit(csr_array(dense), Y).predict(dense), model.fit(dense, Y).predict(dense)
    )


@pytest.mark.kernels
@pytest.mark.parametrize("kind", [Exact, Histogram])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_predictions_obey_monotonic_constraints(kind, loss):
    frame = pd.DataFrame(X).add_prefix("x")
    model = with_rounds(kind(loss=loss, monotonic_cst={"x0": 1, "x2": -1}), 30).fit(frame, Y)
    for name, sign in model.monotonic_cst.items():
        curves = [model.predict(frame[:50].assign(**{name: x})) for x in np.linspace(0, 1, 30)]
        assert (sign * np.diff(curves, axis=0) >= 0).all()
    assert model.score(frame, Y) > 0.7


def test_the_out_of_bag_record_is_the_loss_on_the_rows_left_out():
    seen = []

    def monitor(number, model, variables):
        seen.append(np.mean((Y - model.predict(X)) ** 2))
        assert_array_equal(variables["raw_predictions"][:, 0], model.predict(X))
        return number == 5

    model = Exact(subsample=0.8).fit(X, Y, monitor=monitor)
    assert_allclose(0.8 * model.train_score_ + 0.2 * model.oob_scores_, seen)
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert {tree.tree_.n_node_samples[0] for (tree,) in model} == {1200}


@pytest.mark.parametrize(
    "scoring", ["loss", "neg_mean_absolute_error", lambda m, X, y: m.score(X[:], y)]
)
def test_early_stopping_keeps_the_best_round(scoring):
    noisy = Y + 5 * np.random.default_rng(0).normal(size=1500)
    watched = {"X_val": X[1000:], "y_val": noisy[1000:]}
    model = Histogram(scoring=scoring, learning_rate=0.3).fit(X[:1000], noisy[:1000], **watched)
    longer = Histogram(learning_rate=0.3, max_iter=model.n_iter_ + 10).fit(X[:1000], noisy[:1000])
    power = 1 if "absolute" in str(scoring) else 2
    errors = [
        np.mean(abs(stage - noisy[1000:]) ** power) for stage in longer.staged_predict(X[1000:])
    ]
    assert model.n_iter_ == np.argmin(errors) + 1 == model.validation_score_.argmax() < 30
    assert_array_equal(model.predict(X), list(longer.staged_predict(X))[model.n_iter_ - 1])


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("parameters", "metric"),
    [
        ({"loss": "quantile", "quantile": 0.8}, lambda y, p: mean_pinball_loss(y, p, alpha=0.8)),
        ({"loss": "poisson"}, lambda y, p: mean_tweedie_deviance(y, p, power=1) / 2),
        ({"loss": "gamma"}, lambda y, p: mean_tweedie_deviance(y, p, power=2) / 2),
        (
            {"loss": "tweedie", "power": 1.3},
            lambda y, p: mean_tweedie_deviance(y, p, power=1.3) / 2,
        ),
    ],
)
def test_the_scores_change_as_the_named_loss_does(parameters, metric):
    y = abs(Y) + 0.1
    model = Histogram(**parameters, max_iter=10).fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:])
    for scores, rows in (
        (model.train_score_, slice(900)),
        (model.validation_score_, slice(900, None)),
    ):
        losses = [metric(y[rows], stage) for stage in model.staged_predict(X[rows])]
        assert_allclose(np.diff(scores[1:]), -np.diff(losses))
        assert losses[-1] < 0.7 * losses[0]


def test_huber_loss_shrugs_off_wild_targets():
    wild = np.where(np.arange(1500) % 30 == 0, 1e4, Y)
    assert Histogram("huber").fit(X, wild).score(X, Y) > 0.85


def own_log_loss(y, raw):
    shares = softmax(raw, axis=1) if raw.ndim == 2 else expit(raw)
    return shares - (np.eye(raw.shape[1])[y] if raw.ndim == 2 else y), shares * (1 - shares)


@pytest.mark.parametrize(
    ("kind", "name", "function", "y"),
    [
        (Histogram, "squared_error", lambda y, raw: (raw - y, 1), Y),
        (weald.HistGradientBoostingClassifier, "log_loss", own_log_loss, classes(2)),
        (weald.HistGradientBoostingClassifier, "log_loss", own_log_loss, classes(3)),
    ],
)
def test_a_users_own_loss_gives_the_model_and_the_scores_of_the_named_one(kind, name, function, y):
    own, named = (
        kind(loss, max_iter=12, early_stopping=True, random_state=0).fit(X, y, WEIGHTS)
        for loss in (function, name)
    )
    assert_allclose(raw(own, X), raw(named, X), atol=1e-7)
    assert_allclose(np.diff(own.validation_score_), np.diff(named.validation_score_), rtol=0.02)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, raw: raw - y, "a gradient and a hessian"),
        (lambda y, raw: (raw[:5], raw[:5]), r"of shape \(1500,\)"),
        (lambda y, raw: (raw - y, -np.ones(len(y))), "negative hessian"),
        (lambda y, raw: (raw + np.nan, 1), "NaN"),
        (lambda y, raw: (np.sign(raw - y), 0), "all zeros"),
    ],
)
def test_a_faulty_loss_is_named(function, cause):
    with pytest.raises(ValueError, match=cause):
        Histogram(function).fit(X, Y)


@pytest.mark.parametrize(
    "kind", [weald.GradientBoostingClassifier, weald.HistGradientBoostingClassifier]
)
def test_rare_classes_do_not_make_the_fit_diverge(kind):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(6), [4600, 900, 400, 30, 8, 6]))
    X = (rng.normal(size=(6, 6))[y] * 4 + rng.normal(size=(len(y), 6))).round(1)
    model = with_rounds(kind(random_state=0), 40).fit(X, y)
    losses = [log_loss(y, stage) for stage in model.staged_predict_proba(X)]
    assert (np.diff(losses) < 1e-9).all()
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize("kind", [Exact, Histogram])
def test_huber_stops_early_on_noise_and_learns_where_most_errors_are_zero(kind):
    model = with_rounds(kind(loss="huber", max_depth=6, n_iter_no_change=10, random_state=0), 900)
    model.set_params(**{"early_stopping": True} if kind is Histogram else {})
    assert (
        len(
            list(model.fit(X, Y + 9 * np.random.default_rng(0).normal(size=1500)).staged_predict(X))
        )
        < 80
    )
    rare = 100.0 * (X[:, 0] > 0.93)
    assert kind(loss="huber").fit(X, rare).score(X, rare) > 0.95


def test_a_users_loss_whose_hessian_vanishes_does_not_diverge():
    def pseudo_huber(y, raw):
        return (raw - y) / np.hypot(1, raw - y), np.hypot(1, raw - y) ** -3

    assert Histogram(pseudo_huber).fit(X, Y).score(X, Y) > 0.9


def test_a_warm_start_refuses_a_loss_on_another_scale():
    model = weald.GradientBoostingClassifier(n_estimators=2, warm_start=True).fit(X, classes(2))
    with pytest.raises(ValueError, match="half the log odds"):
        model.set_params(loss="exponential").fit(X, classes(2))
