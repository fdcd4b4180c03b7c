"""How a fit's time and memory follow its rows, and its time the threads."""

import math
import time
from typing import Any

import numpy as np

import weald
from benchmarks.measure import Contender, compare
from benchmarks.shapes import plain
from weald.threads import Crew

_MODELS = {
    "RandomForestClassifier": {"n_estimators": 20},
    "HistGradientBoostingClassifier": {"early_stopping": False},
}


def run(n_rows: int = 1_000_000) -> None:
    X, y = plain(np.random.default_rng(0), n_rows)
    tenth, whole = ((X[:n], y[:n], X[:1000], y[:1000]) for n in (n_rows // 10, n_rows))
    for name, parameters in _MODELS.items():
        cases = {"tenth": (tenth, 2), "whole": (whole, 2), "alone": (whole, 1)}
        small, large, alone = compare(
            {
                label: Contender("weald", name, parameters | {"n_jobs": n_jobs}, data)
                for label, (data, n_jobs) in cases.items()
            },
            budget=math.inf,  # a ratio of single runs is too noisy
        ).values()
        print(
            f"{name}: ten times the rows take {large['fit'] / small['fit']:.1f} times the time and "
            f"{large['peak'] / small['peak']:.1f} times the memory; two threads are "
            f"{alone['fit'] / large['fit']:.2f} times as fast as one"
        )
    print(f"Serial share of a default forest's fit: {_serial_share(X, y):.1%}")


def _serial_share(X: np.ndarray, y: np.ndarray) -> float:
    """Of the processor time, that which is spent outside jobs of several tasks."""
    shared, plain_map = 0.0, Crew.map

    def timed_map(crew: Crew, work: Any, tasks: Any, *others: Any, **options: Any) -> Any:
        nonlocal shared
        start, results = time.process_time(), plain_map(crew, work, tasks, *others, **options)
        shared += (time.process_time() - start) * (len(tasks) > 1)
        return results

    weald.RandomForestClassifier(1).fit(X[:1000], y[:1000])
    Crew.map, start = timed_map, time.process_time()
    weald.RandomForestClassifier(n_jobs=2).fit(X, y)
    Crew.map = plain_map
    return 1 - shared / (time.process_time() - start)
