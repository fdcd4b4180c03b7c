"""`weald fit` with default options, beside other libraries' defaults on the same test rows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sklearn.ensemble
from scipy.stats import rankdata

from benchmarks.simulations import draw_table
from benchmarks.tables import TRAINING_SHARE, Table, split

WEALD = Path(sys.executable).with_name("weald")
_PATIENCE, _CATBOOST_ROUNDS = (
    60,
    1000,
)  # after so many seconds its time is scaled up from its rounds


class _Deadline(NamedTuple):
    moment: float

    def after_iteration(self, _: Any) -> bool:
        return time.perf_counter() < self.moment


def _peers(table: Table, n_threads: int) -> dict[str, tuple[Any, Any]]:
    """Each with the table as it best takes it. CatBoost's own categories would take far longer."""
    import catboost
    import lightgbm
    import xgboost

    frame, matrix = table.frame.copy(), table.matrix()
    frame.columns = [f"x{at}" for at in range(frame.shape[1])]
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": n_threads}
    return {
        "LightGBM": (getattr(lightgbm, "LGBM" + table.task)(verbose=-1, n_jobs=n_threads), frame),
        "forest": (
            getattr(sklearn.ensemble, "RandomForest" + table.task)(
                n_jobs=n_threads, random_state=0
            ),
            matrix,
        ),
        "XGBoost": (
            getattr(xgboost, "XGB" + table.task)(n_jobs=n_threads, enable_categorical=True),
            frame,
        ),
        "CatBoost": (getattr(catboost, "CatBoost" + table.task)(**quiet), matrix),
    }


def _ours(table: Table) -> tuple[dict[str, Any], float]:
    parts = np.where(np.arange(len(table.y)) < int(len(table.y) * TRAINING_SHARE), "train", "test")
    task = "classification" if table.is_classification else "regression"
    with tempfile.TemporaryDirectory() as folder:
        table.frame.rename(columns=str).assign(target=table.y, part=parts).to_parquet(
            path := Path(folder) / "t.parquet"
        )
        start = time.perf_counter()
        options = f"--target target --split part --task {task} --json".split()
        return json.loads(
            subprocess.check_output([WEALD, "fit", path, *options])
        ), time.perf_counter() - start


def run(tables: Iterable[Table], n_threads: int) -> None:
    subprocess.check_output([WEALD, "warmup"])
    ranks, seconds = [], defaultdict(float)
    for table in tables:
        found, spent = _ours(table)
        scores, times = {"weald": found["score"]}, {"weald": spent}
        for name, (model, given) in _peers(table, n_threads).items():
            X, y, X_test, y_test = split(given, table.y)
            start = time.perf_counter()
            options = {"callbacks": [_Deadline(start + _PATIENCE)]} if name == "CatBoost" else {}
            predicted = np.ravel(model.fit(X, y, **options).predict(X_test))
            times[name] = time.perf_counter() - start
            errors = (
                predicted != y_test
                if table.is_classification
                else (predicted - y_test) ** 2 / y_test.var()
            )
            scores[name] = 1 - errors.mean()
            if options and model.tree_count_ < _CATBOOST_ROUNDS:  # it is given the first rank
                times[name], scores[name] = (
                    times[name] * _CATBOOST_ROUNDS / model.tree_count_,
                    np.inf,
                )
        error = (found["interval"][1] - found["interval"][0]) / 4
        margin = (scores["weald"] - max(scores["LightGBM"], scores["forest"])) / error
        ranks.append(rankdata([-round(score, 9) for score in scores.values()]))
        for name, spent in times.items():
            seconds[name] += spent
        cells = "".join(f"  {name} {scores[name]:.4f} ({times[name]:.1f} s)" for name in scores)
        print(f"{table.name:22}{margin:+6.1f} errors{cells}", flush=True)
    print("Mean ranks:", dict(zip(seconds, np.mean(ranks, axis=0).round(2).tolist(), strict=True)))
    print("Seconds:", {name: round(total) for name, total in seconds.items()})


def run_streaming(n_rows: int = 5_000_000) -> None:
    """The peak memory of `weald predict` with a boosted model."""
    X, y, _ = draw_table(np.random.default_rng(0), 100_000, "Classifier")
    rows = pl.DataFrame(np.hstack([X, X.round(1), -X]).round(5)).with_columns(
        kind=pl.Series(X[:, 0].round()).cast(str) + "x", y=y
    )
    with tempfile.TemporaryDirectory() as folder:
        small, model, text, columns = (
            Path(folder) / name for name in ("a.csv", "m", "b.csv", "b.parquet")
        )
        rows.write_csv(small)
        subprocess.check_output(
            [WEALD, "fit", small, "--target", "y", "--model", "boosting", "--out", model]
        )
        large = pl.concat([rows.lazy()] * (n_rows // len(rows)))
        large.sink_csv(text)
        large.sink_parquet(columns)
        for path in text, columns:
            start, child = (
                time.perf_counter(),
                subprocess.Popen([WEALD, "predict", model, path, "--out", small]),
            )
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            print(
                f"{path.suffix}: {time.perf_counter() - start:.1f} s, peak "
                f"{usage.ru_maxrss / 1024:.0f} MB"
            )
