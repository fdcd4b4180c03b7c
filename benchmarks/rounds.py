"""Exact gradient boosting and AdaBoost beside scikit-learn; and boosting on a busy machine."""

import functools
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable

import weald
from benchmarks.measure import Contender, compare, seconds, summarise
from benchmarks.tables import Table, split

# Both sides run fewer rounds where scikit-learn would take over this many cells times trees.
MOST_CELLS_SEARCHED = 15 * 10**7
DEFAULT_ROUNDS = {"GradientBoosting": 100, "AdaBoost": 50}


def run(tables: Iterable[Table], n_threads: int) -> None:
    leads: dict[str, list[float]] = {family: [] for family in DEFAULT_ROUNDS}
    print(
        f"{'table':22}{'model':18}{'rounds':>7}{'fit s':>9}{'theirs':>9}"
        f"{'lead':>8}{'score':>9}{'theirs':>9}"
    )
    for table in tables:
        data = split(table.matrix(), table.y)
        for family, n_rounds in DEFAULT_ROUNDS.items():
            n_classes = table.y.max() + 1 if table.is_classification else 0
            n_trees = n_classes if n_classes > 2 and family == "GradientBoosting" else 1
            rounds = {
                "n_estimators": int(
                    min(MOST_CELLS_SEARCHED // (data[0].size * n_trees) or 1, n_rounds)
                )
            }
            contenders = {
                module: Contender(module, family + table.task, rounds | threads, data)
                for module, threads in [("weald", {"n_jobs": n_threads}), ("sklearn.ensemble", {})]
            }
            ours, theirs = compare(contenders, sizes=False).values()
            leads[family].append(theirs["fit"] / ours["fit"])
            print(
                f"{table.name:22}{family:18}{rounds['n_estimators']:7}{ours['fit']:9.3f}{theirs['fit']:9.3f}"
                f"{leads[family][-1]:7.1f}x{ours['score']:9.4f}{theirs['score']:9.4f}",
                flush=True,
            )
    for family, ratios in leads.items():
        summarise(family, ratios)


def run_busy(tables: Iterable[Table], n_threads: int) -> None:
    """How much longer a fit takes beside as many spinning processes as it has threads."""
    for table in tables:
        X, y, _, _ = split(table.matrix(), table.y)
        for family in "HistGradientBoosting", *DEFAULT_ROUNDS:
            model = getattr(weald, family + table.task)(n_jobs=n_threads, random_state=0).fit(X, y)

            fit = functools.partial(model.fit, X, y)
            quiet = _median_time(fit)
            others = [
                subprocess.Popen([sys.executable, "-c", "while True: pass"])
                for _ in range(n_threads)
            ]
            try:
                slowing = _median_time(fit) / quiet
                print(
                    f"{table.name:22}{family:22}{quiet:8.3f} s, busy {slowing:.2f}x",
                    flush=True,
                )
            finally:
                for other in others:
                    other.kill()
                    other.wait()


def _median_time(fit: Callable[[], object]) -> float:
    return statistics.median(seconds(fit, 5) for _ in range(3))
