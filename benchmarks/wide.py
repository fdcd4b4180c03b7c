"""Every public call beside its fastest peer, at three sizes and on tables of many shapes."""

import functools
import importlib
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
import sklearn.ensemble
from sklearn.compose import ColumnTransformer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import weald
from benchmarks.command import WEALD
from benchmarks.histograms import PEERS
from benchmarks.shapes import SHAPES, plain, quantity

# By the rows: the trees of a forest, and the rounds of a booster.
SIZES = {200: (100, 100), 20_000: (20, 100), 2_000_000: (2, 20)}
_MOST_PREDICTED, _OUT_OF_THE_RACE = 200_000, 2.0
_SETTLING_SECONDS = 0.02  # for a peer's threads to stop spinning
Calls = dict[str, Callable[[], Any]]


def _seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    time.sleep(_SETTLING_SECONDS)
    while len(times) < 7 and sum(times) < 0.4:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


def _race(case: str, n_rows: int, calls: Calls) -> dict[str, float]:
    times = {name: _seconds(call) for name, call in calls.items()}
    peer = min(times.keys() - {"weald"}, key=times.__getitem__)
    cells = f"{times['weald']:10.4f} s {times[peer]:10.4f} s {peer:13}"
    print(f"{case:34}{n_rows:10,}{cells}{times[peer] / times['weald']:7.2f}x", flush=True)
    return times


def _models(family: str, X: Any, y: np.ndarray, n_threads: int) -> dict[str, Any]:
    """Peers get text through an ordinal encoder, whose time counts."""
    task, (n_trees, n_rounds) = "Classifier" if y.dtype.kind == "i" else "Regressor", SIZES[len(y)]
    if family == "forest":
        modules = {
            "weald": "weald",
            "oneDAL": "sklearnex.ensemble",
            "scikit-learn": "sklearn.ensemble",
        }
        kinds = {
            name: (module, "RandomForest", {"n_estimators": n_trees})
            for name, module in modules.items()
        }
    else:
        kinds = {"weald": ("weald", *PEERS["scikit-learn"][1:])} | PEERS
        n_rounds //= 10 if (task == "Classifier" and y.max() > 9) or X.shape[1] > 1000 else 1
    models = {}
    for name, (module, stem, parameters) in kinds.items():
        model = getattr(importlib.import_module(module), stem + task)(**parameters, random_state=0)
        wanted = {"n_jobs": n_threads}
        if family == "forest" and hasattr(X, "nnz") and len(y) == max(SIZES):
            wanted["max_depth"] = 20  # or scikit-learn takes over five minutes
        if family != "forest":
            wanted |= {"max_iter": n_rounds, "n_estimators": n_rounds}
        model.set_params(**{k: v for k, v in wanted.items() if k in model.get_params()})
        if name != "weald" and hasattr(X, "columns"):
            text = nw.from_native(X).select(nw.selectors.string()).columns
            encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
            model = make_pipeline(
                ColumnTransformer([("text", encoder, text)], remainder="passthrough"), model
            )
        models[name] = model
    if hasattr(X, "nnz") and family != "forest":
        del models["scikit-learn"]
    return models


def run_shapes(only: list[str], sizes: list[int], n_threads: int) -> None:
    """A peer that is far behind another in both fit and prediction skips the largest size."""
    warnings.simplefilter("ignore")
    for name in only or SHAPES:
        beaten: set[tuple[str, str]] = set()
        for n_rows in sizes:
            X, y = SHAPES[name](np.random.default_rng(0), n_rows)
            for family in "forest", "boosting":
                models = _models(family, X, y, n_threads)
                models = {k: model for k, model in models.items() if (family, k) not in beaten}
                if n_rows < max(SIZES):  # which loads every kernel
                    models["weald"].fit(X, y).predict(X)
                fits = {k: functools.partial(model.fit, X, y) for k, model in models.items()}
                some = X[:_MOST_PREDICTED]
                predictions = {k: functools.partial(m.predict, some) for k, m in models.items()}
                races = [
                    _race(f"{name}: {family} {call}", n_rows, calls)
                    for call, calls in {"fit": fits, "predict": predictions}.items()
                ]
                peers = models.keys() - {"weald"}
                bests = [min(race[peer] for peer in peers) for race in races]
                for peer in peers if n_rows > min(SIZES) else ():
                    if all(
                        race[peer] > _OUT_OF_THE_RACE * best
                        for race, best in zip(races, bests, strict=True)
                    ):
                        beaten.add((family, peer))


def run_calls(sizes: list[int], n_threads: int) -> None:
    warnings.simplefilter("ignore")
    for n_rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for case, ours, peer, theirs in _calls(n_rows, n_threads, Path(folder)):
                if n_rows == sizes[0]:
                    ours()
                _race(case, n_rows, {"weald": ours, peer: theirs})


def _calls(n_rows: int, n_threads: int, folder: Path) -> Iterator[tuple[str, Any, str, Any]]:
    import quantile_forest
    import shap

    (X, y), n_trees = plain(np.random.default_rng(0), n_rows), SIZES[n_rows][0]
    (X_new, y_new), shape = (
        plain(np.random.default_rng(1), min(n_rows, 20_000)),
        {"n_jobs": n_threads, "random_state": 0},
    )
    # On the largest table each tree draws a tenth, or scikit-learn would take most of an hour.
    shape |= {"n_estimators": max(n_trees, 10), "max_samples": 0.1 if n_rows > 10**6 else None}
    ours, theirs = (
        each.RandomForestClassifier(**shape, oob_score=True) for each in (weald, sklearn.ensemble)
    )
    yield "fit with oob_score", lambda: ours.fit(X, y), "scikit-learn", lambda: theirs.fit(X, y)
    yield "apply", lambda: ours.apply(X_new), "scikit-learn", lambda: theirs.apply(X_new)
    yield (
        "permutation importance",
        lambda: weald.importance(ours, X_new, y_new),
        "scikit-learn",
        lambda: permutation_importance(theirs, X_new, y_new),
    )
    yield (
        "SHAP",
        lambda: weald.shap_values(ours, X_new[:20]),
        "shap",
        lambda: shap.TreeExplainer(theirs).shap_values(X_new[:20], check_additivity=False),
    )
    for model in ours, theirs:
        model.set_params(oob_score=False).fit(X, y)
    own, other = folder / "own", folder / "other"
    yield "save", lambda: ours.save(own), "pickle", lambda: other.write_bytes(pickle.dumps(theirs))
    yield "load", lambda: weald.load(own), "pickle", lambda: pickle.loads(other.read_bytes())
    grid = {"max_depth": [4, 8]}
    yield (
        "search",
        lambda: weald.EnsembleSearch(ours, grid).fit(X, y),
        "scikit-learn",
        lambda: GridSearchCV(theirs, grid, cv=2).fit(X, y),
    )

    z = quantity(np.random.default_rng(0), n_rows)[1]
    calibrated = weald.RandomForestRegressor(**shape, max_features=0.2, oob_score=True).fit(X, z)
    peer = quantile_forest.RandomForestQuantileRegressor(**shape, max_features=0.2).fit(X, z)
    yield (
        "intervals",
        lambda: calibrated.predict_interval(X_new),
        "quantile-forest",
        lambda: peer.predict(X_new, [0.05, 0.95]),
    )
    own_rounds, other_rounds = (
        each.HistGradientBoostingClassifier(max_iter=SIZES[n_rows][1], early_stopping=False).fit(
            X, y
        )
        for each in (weald, sklearn.ensemble)
    )
    yield (
        "staged prediction",
        lambda: list(own_rounds.staged_predict_proba(X_new)),
        "scikit-learn",
        lambda: list(other_rounds.staged_predict_proba(X_new)),
    )

    pl.DataFrame(X).with_columns(y=y).write_csv(table := folder / "table.csv")
    commands = {
        "fit": ["fit", table, "--target", "y", "--model", "boosting", "--out", own],
        "predict": ["predict", own, table, "--out", folder / "answers.csv"],
        "evaluate": ["evaluate", own, table],
    }
    for name, arguments in commands.items():
        script = [sys.executable, "-c", _SCRIPT, name, table, other, folder / "answers.csv"]
        ours, theirs = (
            functools.partial(subprocess.check_output, each)
            for each in ([WEALD, *arguments], script)
        )
        yield f"weald {name}", ours, "a script", theirs


# What one would write in place of the command, with no interval, baseline or check of the file.
_SCRIPT = """
import sys, lightgbm, pandas, pickle
from sklearn.model_selection import train_test_split
job, table, saved, out = sys.argv[1:]
X = pandas.read_csv(table)
y = X.pop("y")
if job == "fit":
    model = lightgbm.LGBMClassifier(verbose=-1)
    X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.2)
    print(model.fit(X_fit, y_fit).score(X_test, y_test))
    pickle.dump(model.fit(X, y), open(saved, "wb"))
elif job == "predict":
    pandas.DataFrame(pickle.load(open(saved, "rb")).predict_proba(X)).to_csv(out)
else:
    print(pickle.load(open(saved, "rb")).score(X, y))
"""
