"""Measuring models side by side, each in a process of its own."""

import contextlib
import ctypes
import importlib.util
import multiprocessing
import pickle
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil
from sklearn.metrics import log_loss, mean_squared_error, r2_score

MOST_REPEATS = 5
SECONDS_A_CONTENDER = 4  # it is repeated until its fits have taken this long
_WARM_UP_ROWS = 60
_held: dict[str, Any] = {}  # in a contender's process


@dataclass
class Contender:
    module: str
    name: str
    parameters: dict[str, Any]
    data: tuple[Any, Any, Any, Any]  # X and y to fit, X and y to score
    seed_name: str = "random_state"
    scores_loss: bool = False  # log loss or squared error, in place of accuracy or R²


@dataclass
class Result:
    runs: list[dict[str, float]] = field(default_factory=list)

    def __getitem__(self, name: str) -> float:
        middle = statistics.mean if name == "score" else statistics.median
        return middle(run[name] for run in self.runs if name in run)


def compare(
    contenders: dict[str, Contender], sizes: bool = True, budget: float = SECONDS_A_CONTENDER
) -> dict[str, Result]:
    """Runs take turns, so that a slow spell of the machine falls on all alike."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "pandas", "sklearn.ensemble", "weald.estimators"])
    results = {label: Result() for label in contenders}
    with contextlib.ExitStack() as stack:
        pools = {
            label: stack.enter_context(ProcessPoolExecutor(1, context)) for label in contenders
        }
        for ready in [pools[label].submit(_warm_up, one) for label, one in contenders.items()]:
            ready.result()
        for seed in range(MOST_REPEATS):
            for label, result in results.items():
                if sum(run["fit"] for run in result.runs) < budget:
                    result.runs.append(
                        pools[label].submit(_run, seed, sizes and seed == 0).result()
                    )
    return results


def summarise(title: str, ratios: list[float]) -> None:
    mean = statistics.geometric_mean(ratios)
    print(f"{title}: geometric mean {mean:.3f}, from {min(ratios):.3f} to {max(ratios):.3f}")


def _new_model(seed: int) -> Any:
    contender = _held["contender"]
    kind = getattr(importlib.import_module(contender.module), contender.name)
    return kind(**contender.parameters, **{contender.seed_name: seed})


def _warm_up(contender: Contender) -> None:
    """Loading and compiling happen here, outside the timings."""
    warnings.simplefilter("ignore")
    _held["contender"] = contender
    X, y, _, _ = contender.data
    _, firsts = np.unique(y if y.ndim == 1 and y.dtype.kind == "i" else 0, return_index=True)
    rows = np.union1d(firsts, np.arange(_WARM_UP_ROWS))  # XGBoost wants every class
    model = _new_model(0)
    if contender.module == "weald":  # which kernels it loads depends on the whole table
        rounds = {name: 1 for name in ("n_estimators", "max_iter") if name in model.get_params()}
        model.set_params(**rounds).fit(X, y).predict(X[:1])
    else:
        model.fit(X[rows], y[rows])
    model.predict(X[:_WARM_UP_ROWS])


def seconds(call: Callable[[], Any], most_repeats: int) -> float:
    times: list[float] = []
    while len(times) < most_repeats and sum(times) < 0.2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _run(seed: int, sizes: bool) -> dict[str, float]:
    X, y, X_test, y_test = _held["contender"].data
    model, before = _new_model(seed), _reset_peak()
    run = {"fit": seconds(lambda: model.fit(X, y), 1)}
    if sizes:
        run["peak"] = _peak() - before
        run["size"] = _pickled_size(model)
    run["predict"] = seconds(lambda: _held.update(predicted=model.predict(X_test)), 5)
    if _held["contender"].module == "lightgbm" and importlib.util.find_spec("daal4py"):
        converted = importlib.import_module("daal4py.mb").convert_model(model)
        run["converted"] = seconds(lambda: converted.predict(X_test), 5)
    row = X_test[:1]
    run["row"] = seconds(lambda: model.predict(row), 50)
    if _held["contender"].scores_loss:
        return run | {"score": held_out_loss(model, X_test, y_test)}
    if y.dtype.kind == "i":
        return run | {"score": (y_test == _held["predicted"]).mean()}
    return run | {"score": r2_score(y_test, _held["predicted"])}


def held_out_loss(model: Any, X: Any, y: Any) -> float:
    if y.dtype.kind == "i":
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return mean_squared_error(y, model.predict(X))


def _reset_peak() -> int:
    if sys.platform == "linux":  # elsewhere the peak includes loading the table
        ctypes.CDLL(None).malloc_trim(0)  # or a fit would reuse the warm-up's memory unseen
        with open("/proc/self/clear_refs", "w") as control:  # noqa: PTH123
            control.write("5")
    return psutil.Process().memory_info().rss


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1024 if sys.platform == "linux" else 1
    )


def _pickled_size(model: Any) -> float:
    class Counter:
        size = 0

        def write(self, data: Any) -> None:
            self.size += memoryview(data).nbytes

    counter = Counter()
    try:
        pickle.dump(model, counter, protocol=5)
    except TypeError:  # not every peer can be pickled
        return float("nan")
    return counter.size
