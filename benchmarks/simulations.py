"""Seeded simulations of the claims that `evaluate`, `compare` and the search make.

The tests run them with fewer repeats.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import weald

METRICS = {"Classifier": ["accuracy", "neg_log_loss"], "Regressor": ["r2"]}
GROUP_SIZE = 8  # on average
_POPULATION = 20_000


def draw_table(rng: Any, n_rows: int, task: str, has_groups: bool = False) -> tuple[Any, Any, Any]:
    """X, y and groups, whose rows share most of their columns' values and of their noise."""
    X, noise, groups = rng.normal(size=(n_rows, 6)), rng.logistic(size=n_rows), None
    if has_groups:
        groups = rng.integers(n_rows // GROUP_SIZE, size=n_rows)
        X, noise = 0.9 * X[groups] + 0.44 * rng.normal(size=X.shape), 0.8 * noise[groups]
        noise += 0.6 * rng.logistic(size=n_rows)
    y = 2 * X[:, 0] + 1.5 * X[:, 1] * X[:, 2] + 2 * np.sin(2 * X[:, 3]) + noise
    return X, (y > 1).astype(int) if task == "Classifier" else y, groups


def forest(task: str, seed: int, **parameters: Any) -> Any:
    return getattr(weald, "RandomForest" + task)(random_state=seed, **parameters)


def seed_spread_ratios(task: str, data: Any, n_trees: int, n_fits: int = 40) -> dict[str, float]:
    """The mean estimate from single fits, over the spread of those fits' scores."""
    X, y, X_test, y_test = data
    results: dict[str, list[Any]] = {metric: [] for metric in METRICS[task]}
    for seed in range(n_fits):
        model = forest(task, seed, n_estimators=n_trees).fit(X, y)
        for metric, found in results.items():
            found.append(weald.evaluate(model, X_test, y_test, metric=metric))
    return {
        metric: np.mean([r.seed_spread for r in found]) / np.std([r.score for r in found], ddof=1)
        for metric, found in results.items()
    }


def coverage(
    task: str, n_rows: int, has_groups: bool, n_repeats: int, metrics: Any = None, **parameters: Any
) -> dict[tuple[str, str], float]:
    """How often the interval holds the fitted model's score on a large fresh table."""
    rng, metrics = np.random.default_rng([n_rows, has_groups]), metrics or METRICS[task]
    size = max(_POPULATION, 20 * n_rows) * (3 if has_groups else 1)
    hits = dict.fromkeys(itertools.product(metrics, ["held-out", "out-of-bag"]), 0)
    for seed in range(n_repeats):
        X, y, groups = draw_table(rng, n_rows, task, has_groups)
        X_test, y_test, test_groups = draw_table(rng, n_rows, task, has_groups)
        model = forest(task, seed, **parameters).fit(X, y, groups=groups)
        X_all, y_all, _ = draw_table(rng, size, task, has_groups)
        known = _Remembering(model, X_all)
        for metric in metrics:
            true_score = get_scorer(metric)(known, X_all, y_all)
            for result in (
                weald.evaluate(model, X_test, y_test, metric=metric, groups=test_groups),
                weald.evaluate(model, X, y, oob=True, metric=metric),
            ):
                hits[metric, result.rows] += result.interval[0] <= true_score <= result.interval[1]
    return {case: count / n_repeats for case, count in hits.items()}


class _Remembering:
    """Predicts a table once for all scorers."""

    def __init__(self, model: Any, X: Any) -> None:
        self.__sklearn_tags__ = model.__sklearn_tags__
        if hasattr(model, "classes_"):
            self.classes_, self.shares = model.classes_, model.predict_proba(X)
        self.answers = self.shares.argmax(axis=1) if hasattr(self, "shares") else model.predict(X)

    def predict(self, X: Any) -> Any:
        return self.answers

    def predict_proba(self, X: Any) -> Any:
        return self.shares


def search_on_noise(method: str, n_rows: int, n_repeats: int) -> tuple[float, float]:
    """The mean best and corrected accuracy of 50 candidates, when labels are coin flips."""
    rng, found = np.random.default_rng(n_rows), []
    grid = {"max_features": [1, 2, 4, 7, 10], "max_depth": range(1, 11)}
    for seed in range(n_repeats):
        X, y = rng.normal(size=(2, n_rows, 10)), rng.integers(2, size=(2, n_rows))
        model, cv = forest("Classifier", seed, n_estimators=40), 5 if method == "folds" else None
        others = {"X_val": X[1], "y_val": y[1]} if method == "validation" else {}
        search = weald.EnsembleSearch(model, grid, scoring="accuracy", cv=cv, refit=False)
        search.fit(X[0], y[0], **others)
        found.append((search.best_score_, search.corrected_score_))
    best, corrected = np.mean(found, axis=0)
    return best, corrected


def false_differences(task: str, n_rows: int, n_repeats: int) -> float:
    """How often `compare` tells apart two forests that each lack one of two equal columns."""
    rng, n_false = np.random.default_rng(n_rows), 0
    for seed in range(n_repeats):
        X = rng.normal(size=(n_rows, 4))
        y = X[:, :3].sum(axis=1) + rng.normal(size=n_rows)
        twins = {blind: _without(blind, forest(task, seed, min_samples_leaf=5)) for blind in (0, 1)}
        (gap,) = weald.compare(twins, X, y > 0 if task == "Classifier" else y).differences.values()
        n_false += not gap.within_noise
    return n_false / n_repeats


def _without(column: int, model: Any) -> Any:
    return make_pipeline(FunctionTransformer(lambda X: np.delete(X, column, axis=1)), model)


def excess_under_auto(make: Callable[..., Any], data: Any, n_repeats: int) -> tuple[float, float]:
    """The mean count that 'auto' chose, and the share of the loss that endless trees would save."""
    X, y, X_test, y_test = data

    def answers(model: Any) -> Any:
        return getattr(model, "predict_proba", model.predict)(X_test)

    models = [make(n_estimators="auto", random_state=seed).fit(X, y) for seed in range(n_repeats)]
    found = np.array([answers(model) for model in models])
    truth = y_test[:, None] == models[0].classes_ if found.ndim == 3 else y_test
    excess = found.var(axis=0, ddof=1).mean()
    return np.mean([len(m) for m in models]), excess / (np.mean((found - truth) ** 2) - excess)


def run() -> None:
    rng = np.random.default_rng(0)
    for task, n_rows in itertools.product(METRICS, (200, 20_000)):
        data = (*draw_table(rng, n_rows, task)[:2], *draw_table(rng, n_rows, task)[:2])
        ratios = seed_spread_ratios(task, data, 100)
        print(f"seed spread, {n_rows} rows:", {name: f"{r:.2f}" for name, r in ratios.items()})
        for family in "RandomForest", "ExtraTrees":
            count, excess = excess_under_auto(getattr(weald, family + task), data, 5)
            print(f"auto, {family}{task}, {n_rows} rows: {count:.0f} trees, excess {excess:.2%}")
    for task, has_groups, n_rows in itertools.product(METRICS, (False, True), (200, 2000)):
        for case, share in coverage(task, n_rows, has_groups, 500).items():
            print(f"coverage, {n_rows} rows, groups {has_groups}, {case}: {share:.1%}", flush=True)
    for method, n_rows in itertools.product(("out-of-bag", "validation", "folds"), (100, 500)):
        best, corrected = search_on_noise(method, n_rows, 200)
        print(f"noise, {method}, {n_rows} rows: best {best:.3f}, corrected {corrected:.3f}")
    for task in METRICS:
        print(f"false differences, {task}: {false_differences(task, 300, 300):.1%}")
