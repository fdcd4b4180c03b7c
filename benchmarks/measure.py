"""Measuring models side by side, each in a process of its own."""

import contextlib
import importlib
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

import psutil
from sklearn.metrics import r2_score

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


@dataclass
class Result:
    runs: list[dict[str, float]] = field(default_factory=list)

    def __getitem__(self, name: str) -> float:
        middle = statistics.mean if name == "score" else statistics.median
        return middle(run[name] for run in self.runs if name in run)


def compare(contenders: dict[str, Contender], sizes: bool = True) -> dict[str, Result]:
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
                if sum(run["fit"] for run in result.runs) < SECONDS_A_CONTENDER:
                    result.runs.append(
                        pools[label].submit(_run, seed, sizes and seed == 0).result()
                    )
    return results


def _new_model(seed: int) -> Any:
    contender = _held["contender"]
    kind = getattr(importlib.import_module(contender.module), contender.name)
    return kind(**contender.parameters, **{contender.seed_name: seed})


def _warm_up(contender: Contender) -> None:
    """Loading and compiling happen here, outside the timings."""
    warnings.simplefilter("ignore")
    _held["contender"] = contender
    X, y, _, _ = contender.data
    _new_model(0).fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS]).predict(X[:_WARM_UP_ROWS])


def _seconds(call: Callable[[], Any], most_repeats: int) -> float:
    times: list[float] = []
    while len(times) < most_repeats and sum(times) < 0.2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _run(seed: int, sizes: bool) -> dict[str, float]:
    X, y, X_test, y_test = _held["contender"].data
    model, before = _new_model(seed), _reset_peak()
    run = {"fit": _seconds(lambda: model.fit(X, y), 1)}
    if sizes:
        run["peak"] = _peak() - before
        run["size"] = _pickled_size(model)
    run["predict"] = _seconds(lambda: _held.update(predicted=model.predict(X_test)), 5)
    row = X_test[:1]
    run["row"] = _seconds(lambda: model.predict(row), 50)
    if y.dtype.kind == "i":
        return run | {"score": (y_test == _held["predicted"]).mean()}
    return run | {"score": r2_score(y_test, _held["predicted"])}


def _reset_peak() -> int:
    if sys.platform == "linux":  # elsewhere the peak includes loading the table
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
