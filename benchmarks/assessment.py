"""What honest numbers cost: the search beside `GridSearchCV`, and the rest beside a fit."""

import functools
from collections.abc import Iterable

import numpy as np
import sklearn.ensemble
from sklearn.model_selection import GridSearchCV

import weald
from benchmarks.measure import held_out_loss, seconds, summarise
from benchmarks.simulations import seed_spread_ratios
from benchmarks.tables import Table, split

MOST_SEARCHED_CELLS = 600_000  # scikit-learn takes minutes beyond
DEPTHS = [4, 8, 16, None]


def run_search(tables: Iterable[Table], n_threads: int) -> None:
    leads, losses = [], []
    print(
        f"{'table':22}{'search s':>9}{'theirs':>9}{'lead':>8}"
        f"{'loss':>11}{'theirs':>11}{'score':>8}{'theirs':>8}"
    )
    for table in tables:
        X, y, X_test, y_test = split(table.matrix(), table.y)
        if X.size > MOST_SEARCHED_CELLS:
            continue
        counts = np.linspace(1, X.shape[1], 6).round().astype(int).tolist()
        grid, name = {"max_features": counts, "max_depth": DEPTHS}, "RandomForest" + table.task
        ours = weald.EnsembleSearch(getattr(weald, name)(random_state=0, n_jobs=n_threads), grid)
        theirs = GridSearchCV(
            getattr(sklearn.ensemble, name)(random_state=0),
            grid,
            scoring="neg_log_loss" if table.is_classification else "r2",
            n_jobs=n_threads,
        )
        weald.EnsembleSearch(ours.estimator, {"max_depth": [1, 2]}).fit(X, y)  # compiles
        times = [seconds(functools.partial(search.fit, X, y), 3) for search in (ours, theirs)]
        loss = [held_out_loss(search, X_test, y_test) for search in (ours, theirs)]
        scores = [search.best_estimator_.score(X_test, y_test) for search in (ours, theirs)]
        leads.append(times[1] / times[0])
        losses.append(loss[0] / loss[1])
        print(
            f"{table.name:22}{times[0]:9.3f}{times[1]:9.1f}{leads[-1]:7.0f}x"
            f"{loss[0]:11.4g}{loss[1]:11.4g}{scores[0]:8.4f}{scores[1]:8.4f}",
            flush=True,
        )
    summarise("Lead", leads)
    summarise("Loss over theirs", losses)


def run_costs(tables: Iterable[Table], n_threads: int) -> None:
    """As shares of a default forest's fit, on the raw frame."""
    print(f"{'table':22}{'fit s':>8}{'evaluate':>10}{'oob':>7}{'stability':>10}{'oob':>7}")
    for table in tables:
        X, y, X_test, y_test = split(table.frame, table.y)
        model = getattr(weald, "RandomForest" + table.task)(random_state=0, n_jobs=n_threads)
        calls = [
            functools.partial(model.fit, X, y),
            functools.partial(weald.evaluate, model, X_test, y_test),
            functools.partial(weald.evaluate, model, X, y, oob=True),
            functools.partial(weald.stability, model, X_test, y_test),
            functools.partial(weald.stability, model, X, y),
        ]
        fit, *others = (min(seconds(call, 9) for _ in range(2)) for call in calls)
        shares = (
            f"{time / fit:{width}.2f}" for time, width in zip(others, (10, 7, 10, 7), strict=True)
        )
        print(f"{table.name:22}{fit:8.3f}{''.join(shares)}", flush=True)


def run_spreads(tables: Iterable[Table], n_threads: int) -> None:
    for table in tables:
        if table.frame.size <= 10**6:
            ratios = seed_spread_ratios(table.task, split(table.matrix(), table.y), 50)
            print(f"{table.name:22}", {name: f"{r:.2f}" for name, r in ratios.items()}, flush=True)
