"""The model file beside scikit-learn's pickle, and how closely exports agree."""

import functools
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import sklearn.ensemble

import weald
from benchmarks import agreement
from benchmarks.measure import seconds, summarise
from benchmarks.tables import Table, split

MOST_ROWS, MOST_CELLS = 20_000, 2 * 10**6
FAMILIES = (
    "RandomForest",
    "ExtraTrees",
    "Bagging",
    "AdaBoost",
    "GradientBoosting",
    "HistGradientBoosting",
)


def _sample(table: Table, most_rows: int) -> Table:
    n_rows = min(most_rows, MOST_CELLS // table.frame.shape[1])
    return Table(table.name, table.is_classification, table.frame[:n_rows], table.y[:n_rows])


def run_files(tables: Iterable[Table], n_threads: int) -> None:
    leads = defaultdict(list)
    print(
        f"{'table':22}{'MB':>8}{'smaller':>9}{'load s':>9}{'faster':>8}{'save s':>9}{'theirs':>9}"
    )
    for table in (_sample(table, MOST_ROWS) for table in tables):
        ours, theirs = (
            getattr(module, "RandomForest" + table.task)(n_jobs=n_threads).fit(
                table.matrix(), table.y
            )
            for module in (weald, sklearn.ensemble)
        )
        with tempfile.TemporaryDirectory() as folder:
            file, pickled = Path(folder) / "model.weald", Path(folder) / "model.pickle"
            saves = (
                seconds(functools.partial(ours.save, file), 3),
                seconds(functools.partial(_dump, theirs, pickled), 3),
            )
            weald.load(file)  # compiles
            loads = (
                seconds(functools.partial(weald.load, file), 9),
                seconds(functools.partial(_undump, pickled), 9),
            )
            size = file.stat().st_size
            leads["Size"].append(pickled.stat().st_size / size)
        leads["Load"].append(loads[1] / loads[0])
        print(
            f"{table.name:22}{size / 1e6:8.2f}{leads['Size'][-1]:8.1f}x{loads[0]:9.4f}"
            f"{leads['Load'][-1]:7.1f}x{saves[0]:9.4f}{saves[1]:9.4f}",
            flush=True,
        )
    for title, ratios in leads.items():
        summarise(title, ratios)


def _dump(model: object, path: Path) -> None:
    with path.open("wb") as file:
        pickle.dump(model, file, protocol=5)


def _undump(path: Path) -> object:
    with path.open("rb") as file:
        return pickle.load(file)


def run_exports(tables: Iterable[Table], n_threads: int) -> None:
    """With a twentieth of the cells missing, and rows moved onto the thresholds."""
    for table in (_sample(table, 2500) for table in tables):
        X, gaps = table.matrix(), defaultdict(list)
        X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
        X, y, X_test, _ = split(X, table.y)
        frame, _, frame_test, _ = split(table.frame, table.y)
        for family in FAMILIES:
            rounds = {"max_iter" if "Hist" in family else "n_estimators": 5, "random_state": 0}
            ours, theirs = (
                getattr(m, family + table.task)(**rounds) for m in (weald, sklearn.ensemble)
            )
            gaps["ONNX"].append(
                agreement.onnx_gap(ours.fit(X, y), agreement.at_thresholds(ours, X_test))
            )
            try:
                gaps["to"].append(agreement.to_sklearn_gap(ours, X_test))
            except ValueError as error:
                print(f"{table.name}, {family}: {error}")
            gaps["from"].append(
                agreement.from_sklearn_gap(theirs.fit(agreement.takeable(theirs, X), y), X_test)
            )
            if ours.fit(frame, y).categories_:
                gaps["ONNX"].append(agreement.onnx_gap(ours, frame_test))
        print(
            f"{table.name:22}",
            {name: f"{max(found):.0e}" for name, found in gaps.items()},
            flush=True,
        )
