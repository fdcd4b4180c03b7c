"""SHAP, permutation importance, quantiles and coverage, beside the packages that users have now."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import sklearn.ensemble
from sklearn.inspection import permutation_importance
from sklearn.metrics import mean_pinball_loss

import weald
from benchmarks.measure import seconds, summarise
from benchmarks.tables import Table, split

MOST_ROWS, MOST_COLUMNS = 10_000, 100  # the peers take hours beyond
EXPLAINED_BY_FOREST, EXPLAINED_BY_BOOSTER = 32, 1000  # rows
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def _race(
    name: str, title: str, ours: Callable[[], Any], theirs: Callable[[], Any], leads: Any
) -> None:
    ours()  # compiles
    times = seconds(ours, 5), seconds(theirs, 3)
    leads[title].append(times[1] / times[0])
    print(f"{name:22}{title:34}{times[0]:9.4f}{times[1]:9.3f}{leads[title][-1]:8.1f}x", flush=True)


def _forests(table: Table, X: Any, y: Any, n_threads: int) -> list[Any]:
    kinds = (getattr(module, "RandomForest" + table.task) for module in (weald, sklearn.ensemble))
    return [kind(random_state=0, n_jobs=n_threads).fit(X, y) for kind in kinds]


def run_shap(tables: Iterable[Table], n_threads: int) -> None:
    import shap
    import xgboost

    def contributions(booster: Any, rows: np.ndarray) -> np.ndarray:
        return booster.predict(xgboost.DMatrix(rows), pred_contribs=True)

    leads = defaultdict(list)
    for table in tables:
        X, y, X_test, _ = split(table.matrix()[:MOST_ROWS], table.y[:MOST_ROWS])
        if X.shape[1] > 2000:
            continue
        ours, theirs = _forests(table, X, y, n_threads)
        explainer, rows = shap.TreeExplainer(theirs), X_test[:EXPLAINED_BY_FOREST]
        _race(
            table.name,
            "forest, over shap",
            functools.partial(weald.shap_values, ours, rows),
            functools.partial(explainer.shap_values, rows, check_additivity=False),
            leads,
        )
        # Both grow whole trees of depth 6, which then have about as many leaves.
        shape = {"max_depth": 6, "learning_rate": 0.1, "n_jobs": n_threads}
        ours = getattr(weald, "HistGradientBoosting" + table.task)(
            max_leaf_nodes=None,
            min_samples_leaf=1,
            l2_regularization=1.0,
            early_stopping=False,
            **shape,
        ).fit(X, y)
        theirs = getattr(xgboost, "XGB" + table.task)(min_child_weight=0, **shape).fit(X, y)
        rows = X_test[:EXPLAINED_BY_BOOSTER]
        _race(
            table.name,
            "booster, over XGBoost",
            functools.partial(weald.shap_values, ours, rows),
            functools.partial(contributions, theirs.get_booster(), rows),
            leads,
        )
    for title, ratios in leads.items():
        summarise(title, ratios)


def run_importance(tables: Iterable[Table], n_threads: int) -> None:
    leads = defaultdict(list)
    for table in tables:
        X, y, X_test, y_test = split(table.matrix()[:MOST_ROWS], table.y[:MOST_ROWS])
        if X.shape[1] > MOST_COLUMNS:
            continue
        ours, theirs = _forests(table, X, y, n_threads)
        for title, rows in {"training rows": (X, y), "held-out rows": (X_test, y_test)}.items():
            _race(
                table.name,
                f"5 repeats, {title}",
                functools.partial(weald.importance, ours, *rows, n_repeats=5),
                functools.partial(permutation_importance, theirs, *rows, n_repeats=5),
                leads,
            )
    for title, ratios in leads.items():
        summarise(title, ratios)


def run_quantiles(tables: Iterable[Table], n_threads: int) -> None:
    from quantile_forest import RandomForestQuantileRegressor

    leads = defaultdict(list)
    for table in (table for table in tables if not table.is_classification):
        X, y, X_test, y_test = split(table.matrix()[: 5 * MOST_ROWS], table.y[: 5 * MOST_ROWS])
        for leaf in 1, 10:
            kinds = weald.RandomForestRegressor, RandomForestQuantileRegressor
            models = [
                k(min_samples_leaf=leaf, random_state=0, n_jobs=n_threads).fit(X, y) for k in kinds
            ]
            ours = functools.partial(models[0].predict_quantiles, X_test, LEVELS)
            theirs = functools.partial(models[1].predict, X_test, LEVELS)
            _race(table.name, f"quantiles, leaves of {leaf}", ours, theirs, leads)
            losses = [
                sum(
                    mean_pinball_loss(y_test, q, alpha=a)
                    for q, a in zip(call().T, LEVELS, strict=True)
                )
                for call in (ours, theirs)
            ]
            leads[f"pinball loss over theirs, leaves of {leaf}"].append(losses[0] / losses[1])
    for title, ratios in leads.items():
        summarise(title, ratios)


def run_coverage(tables: Iterable[Table], n_threads: int) -> None:
    for table in (table for table in tables if len(table.y) > MOST_ROWS):
        X, y, X_test, y_test = split(table.frame, table.y)
        kind = getattr(weald, "RandomForest" + table.task)
        model = kind(oob_score=True, random_state=0, n_jobs=n_threads).fit(X, y)
        if table.is_classification:
            is_in = model.predict_set(X_test)[np.arange(len(y_test)), y_test]
            counts = np.bincount(y_test)
            of_classes = (np.bincount(y_test, is_in) / counts)[counts > 500]
            detail = f"least class {min(of_classes, default=np.nan):.1%}"
        else:
            low, high = model.predict_interval(X_test).T
            is_in, is_wide = (low <= y_test) & (y_test <= high), high - low > np.median(high - low)
            errors = abs(y_test - model.predict(X_test))
            detail = (
                f"errors {errors[is_wide].mean() / errors[~is_wide].mean():.1f}x in the wider half"
            )
        print(f"{table.name:22}{is_in.mean():7.1%}  {detail}", flush=True)
