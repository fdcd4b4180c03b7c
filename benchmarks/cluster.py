"""Fits on a cluster of one-thread workers on this machine."""

import contextlib
import pickle
import resource
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import weald

_PARTITION_ROWS = 100_000


def rows(n_rows: int, n_columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:8].sum(axis=1) / 2
    return X, (signal + rng.standard_normal(n_rows) > 0).astype(int)


def _partition(n_rows: int, n_columns: int, seed: int, label: int | None) -> tuple[Any, Any]:
    X, y = rows(n_rows * (1 if label is None else 3), n_columns, seed)
    kept = np.arange(n_rows) if label is None else np.flatnonzero(y == label)[:n_rows]
    return X[kept], y[kept]


def lazy_table(n_parts: int, n_rows: int, n_columns: int, is_sorted: bool) -> tuple[Any, Any]:
    """Only the workers ever make its rows. If it is sorted, each partition has one class."""
    import dask
    import dask.array as da

    labels = [2 * at // n_parts if is_sorted else None for at in range(n_parts)]
    parts = [dask.delayed(_partition)(n_rows, n_columns, *each) for each in enumerate(labels, 1)]
    X = da.concatenate(
        [da.from_delayed(part[0], (n_rows, n_columns), np.float32) for part in parts]
    )
    return X, da.concatenate([da.from_delayed(part[1], (n_rows,), int) for part in parts])


@contextlib.contextmanager
def _cluster(n_workers: int, memory_limit: str) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=n_workers, memory_limit=memory_limit, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _timed(title: str, fit: Any, n_columns: int) -> float:
    start, (X, y) = time.perf_counter(), rows(50_000, n_columns, 0)
    model, spent = fit(), time.perf_counter() - start
    print(f"{title:34}{spent:7.1f} s   accuracy {np.mean(model(X).round() == y):.4f}", flush=True)
    return spent


def run_speed(n_rows: int = 2_000_000, n_columns: int = 28) -> None:
    import distributed
    import xgboost
    import xgboost.dask

    forest = weald.RandomForestClassifier(40, random_state=0, n_jobs=2)
    booster = weald.HistGradientBoostingClassifier(early_stopping=False, n_jobs=2)
    peer = {
        "max_leaves": 31,
        "max_depth": 0,
        "grow_policy": "lossguide",
        "max_bin": 255,
        "eta": 0.1,
    }
    with _cluster(2, "9GB") as client:
        X, y = client.persist(
            lazy_table(n_rows // _PARTITION_ROWS, _PARTITION_ROWS, n_columns, False)
        )
        distributed.wait([X, y])
        in_memory = X.compute(), y.compute()

        def theirs() -> Any:
            table = xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=255)
            trained = xgboost.dask.train(
                client, peer | {"objective": "binary:logistic"}, table, 100
            )
            return trained["booster"].inplace_predict

        for model in forest, booster:  # loads the kernels everywhere
            weald.dask.fit(model, X[::500], y[::500]).fit(*rows(4000, n_columns, 0))
        for name, model in {"forest": forest, "boosting": booster}.items():
            _timed(f"{name}, two threads", lambda m=model: m.fit(*in_memory).predict, n_columns)
            _timed(
                f"{name}, two workers", lambda m=model: weald.dask.fit(m, X, y).predict, n_columns
            )
        print("Each worker's sums and bytes:", client.get_events("weald")[-2][1])
        _timed("xgboost.dask, two workers", theirs, n_columns)
        print(
            f"A tree of the forest: {forest._ensemble.nodes.nbytes / len(forest):,.0f} "
            f"bytes of nodes"
        )


def run_beyond_memory(n_parts: int = 140, n_rows: int = 25_000, n_columns: int = 100) -> None:
    """Four workers of 1 GB. Encoded, the table takes 1.4 GB for boosting and 5 GB for a forest."""
    models = {
        "forest": weald.RandomForestClassifier(16, max_samples=30_000, random_state=0),
        "boosting": weald.HistGradientBoostingClassifier(max_iter=20, random_state=0),
    }
    with _cluster(4, "1GB") as client:
        for is_sorted in True, False:
            X, y = lazy_table(n_parts, n_rows, n_columns, is_sorted)
            for name, model in models.items():
                title = f"{name}, {'sorted' if is_sorted else 'shuffled'}"
                _timed(title, lambda m=model, X=X, y=y: weald.dask.fit(m, X, y).predict, n_columns)
                assert client.get_events("weald")[-1][1]["path"] == "partitioned"
    print(f"The client's peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def run_traffic(n_trees: int = 10) -> None:
    """Between two workers, for a forest on 400,000 x 28 float32 cells in 16 partitions."""

    def received(dask_worker: Any) -> tuple[int, int]:
        log = [each for each in dask_worker.transfer_incoming_log if each["total"]]
        return len(log), sum(each["total"] for each in log)

    for memory_limit in "4GB", "650MB":
        with _cluster(2, memory_limit) as client:
            forest = weald.RandomForestClassifier(n_trees, max_samples=20_000, random_state=0)
            weald.dask.fit(forest, *lazy_table(16, 25_000, 28, False))
            n_transfers, n_bytes = np.sum(list(client.run(received).values()), axis=0)
            print(
                f"{client.get_events('weald')[-1][1]['path']}: {n_transfers} transfers and "
                f"{n_bytes / 1e6:.1f} MB for {n_trees} trees, each of which is "
                f"{len(pickle.dumps(forest)) / n_trees / 1e6:.2f} MB"
            )
