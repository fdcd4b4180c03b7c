"""`weald fit --scheduler`: one model, on Parquet files that only the workers read whole.

A sample of all files comes to this machine. It settles how the columns are read, and gives the
test rows, which the workers then leave out.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np
import polars as pl

from weald.cli.formats import parquet_files, scan_parquet
from weald.cli.tables import one_table
from weald.dask.fitting import check_estimator, fit_partitions
from weald.dask.partitions import Partition
from weald.estimators.targets import numbered
from weald.tabular.candidates import named
from weald.tabular.choice import Candidate, Choice, described
from weald.tabular.dataset import Dataset, Roles, read_dataset, rows_like
from weald.tabular.sheet import Sheet
from weald.tabular.splits import are_copies
from weald.tabular.study import Study, Wishes
from weald.threads import spans

_PATIENCE = 60  # seconds
_PARTITION_CELLS = 2**23
_MOST_SAMPLED, _SAMPLED_CELLS = 250_000, 10**7


class Span(NamedTuple):
    """Some rows of a file."""

    path: Path
    rows: slice
    first: int  # its first row's place in the whole table

    def sheet(self) -> Sheet:
        cells = scan_parquet(self.path, has_hive_names=True)[self.rows].collect()
        return Sheet(cells, np.arange(len(cells)) + self.rows.start + 1, f"{self.path.name!r}, row")


@contextlib.contextmanager
def cluster_study(address: str, folder: Path, roles: Roles, wishes: Wishes) -> Iterator[Study]:
    with distributed.Client(address, set_as_default=False) as client, client.as_current():
        client.wait_for_workers(1, _PATIENCE)
        yield _ClusterStudy(
            client, client.submit(_spans, folder.absolute(), pure=False).result(), roles, wishes
        )


def _spans(folder: Path) -> list[Span]:
    found, first = [], 0
    for path in parquet_files(folder):
        table = scan_parquet(path)
        n_rows, n_columns = table.select(pl.len()).collect().item(), len(table.collect_schema())
        for rows in spans(n_rows, _PARTITION_CELLS // n_columns + 1):
            found.append(Span(path, rows, first + rows.start))
        first += n_rows
    if not found:
        raise ValueError(f"The files under {str(folder)!r} have no rows.")
    return found


def _sampled(span: Span, n_rows: int, seed: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Its cells, and their places in the whole table."""
    cells = span.sheet().cells
    share = min(_MOST_SAMPLED, _SAMPLED_CELLS / cells.width) / n_rows
    rows = np.flatnonzero(np.random.default_rng([seed, span.first]).random(len(cells)) < share)
    return cells[rows], rows + span.first


def _partition(span: Span, data: Dataset, places: np.ndarray, hashes: np.ndarray) -> Partition:
    """Less the rows at `places`, and those with one of the `hashes`."""
    rows, X, y, weights = rows_like(data, span.sheet())
    is_kept = ~np.isin(rows + span.first, places) & ~np.isin(X.hash_rows().to_numpy(), hashes)
    return Partition(X.filter(is_kept), y[is_kept], None if weights is None else weights[is_kept])


def _size(part: Partition) -> int:
    return len(part.y)


class _ClusterStudy(Study):
    def __init__(self, client: Any, parts: list[Span], roles: Roles, wishes: Wishes) -> None:
        self._client, self._parts = client, parts
        n_rows = parts[-1].first + parts[-1].rows.stop - parts[-1].rows.start
        sampled = client.map(_sampled, parts, n_rows=n_rows, seed=wishes.seed, pure=False)
        cells, places = zip(*client.gather(sampled), strict=True)
        sample = one_table(list(cells))
        sheet = Sheet(sample, np.concatenate(places) + 1, spacing=n_rows / max(len(sample), 1))
        data = read_dataset(sheet, roles)
        self._places = sheet.places[rows_like(data, sheet)[0]] - 1
        super().__init__(dataclasses.replace(data, n_read=n_rows), wishes)

    def _choose(self) -> Choice:
        wishes = self.wishes
        assert wishes.family is not None
        check_estimator(
            model := named(wishes.family, self.data.task, wishes.seed, wishes.parameters)
        )
        width = 1 if self.truth.classes is None else len(self.truth.classes)
        only = Candidate(
            wishes.family, described(model), [model], [1.0], np.empty((0, 1, width)), np.nan, 0.0
        )
        sizes = [
            dask.delayed(_size)(part)
            for kept in (self.plan.training, None)
            for part in self._partitions(kept)
        ]
        counts = np.reshape(self._client.compute(sizes, sync=True), (2, -1)).sum(axis=1)
        self.n_training, self.n_labelled = counts.tolist()
        return Choice([only], np.empty(0, np.intp), np.nan, False)

    def _partitions(self, kept: np.ndarray | None) -> list[Any]:
        """All rows but those of the sample that are not `kept`, and their copies."""
        data, every = self.data, np.arange(len(self.data.y))
        left_out = every[:0] if kept is None else np.setdiff1d(every, kept)
        hashes = data.X.hash_rows().to_numpy()
        hashes = hashes[left_out if are_copies(numbered(hashes), data.y) else every[:0]]
        reading = dataclasses.replace(
            data, X=data.X[:0], y=np.unique(data.y)[:1000], weights=None, exposures=None
        )
        shared = [
            dask.delayed(each, traverse=False) for each in (reading, self._places[left_out], hashes)
        ]
        return [dask.delayed(_partition)(span, *shared) for span in self._parts]

    def _fitter(self, rows: np.ndarray) -> Callable[[Any], Any]:
        return lambda model: fit_partitions(model, self._partitions(rows), self._client)

    def _seed_spread(self) -> float | None:
        return self.result.seed_spread

    def _forward_score(self) -> tuple[str, None]:
        return "", None
