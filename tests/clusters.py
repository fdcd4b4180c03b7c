"""Real clusters of worker processes on loopback, and tables to fit on them."""

import contextlib
import itertools

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd

from weald.dask.job import TOPIC


@contextlib.contextmanager
def cluster(n_workers, **options):
    options = {"threads_per_worker": 1, "memory_limit": "4GB"} | options
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=50,
            **options,
        ) as workers,
        distributed.Client(workers) as client,
    ):
        yield client


def last_path(client):
    return client.get_events(TOPIC)[-1][1]["path"]


def awkward_frame(n_rows=3000, seed=0):
    """Its later rows have other levels than its earlier ones, and its first have none."""
    rng, place = np.random.default_rng(seed), np.arange(n_rows) / n_rows
    x = np.where(rng.random(n_rows) < 0.15, np.nan, rng.normal(size=n_rows))
    wood = np.array([*"abcdefgh", None])[(rng.integers(4, size=n_rows) + 5 * place).astype(int)]
    frame = pd.DataFrame({"x": x, "wood": np.where(place < 0.1, None, wood)})
    frame["count"], frame["noise"] = rng.integers(9, size=n_rows), rng.random(n_rows).round(2)
    y = np.nan_to_num(x, nan=1.5) + 2 * frame["wood"].isin([*"bdg"]) + frame["count"] / 4
    frame["y"] = y + rng.normal(size=n_rows) / 2
    frame["label"] = np.array(["low", "mid", "high"])[np.digitize(frame["y"], [1, 3])]
    frame["weight"] = rng.integers(4, size=n_rows) * (place > 0.05) / 2
    return frame


def in_partitions(frame, shares=(0, 0, 0.05, 0.1, 0.37, 0.37, 0.6, 0.61, 1, 1)):
    """Some are empty."""
    ends = [int(share * len(frame)) for share in shares]
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in itertools.pairwise(ends)]
    return dd.from_delayed(parts, meta=frame.iloc[:0])
