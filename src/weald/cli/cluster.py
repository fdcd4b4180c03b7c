"""`weald fit --scheduler`: one model, on Parquet files that only the workers read whole.

A sample of all files comes to this machine. It settles how the columns are read, and gives the
test rows, which the workers then leave out.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask
import distributed
import numpy as np
import polars as pl

from weald.cli.formats import Span, parquet_spans
from weald.cli.tables import one_table
from weald.dask.fitting import check_estimator, fit_partitions
from weald.dask.partitions import Partition
from weald.estimators.targets import numbered
from weald.tabular.choice import Choice
from weald.tabular.columns import Column
from weald.tabular.dataset import Dataset, Roles, known_targets, read_dataset, rows_like
from weald.tabular.sheet import Sheet, Style
from weald.tabular.splits import are_copies
from weald.tabular.study import Study, Wishes

_PATIENCE = 60  # seconds
_PARTITION_CELLS = 2**23
_MOST_SAMPLED, _SAMPLED_CELLS = 250_000, 10**7


@contextlib.contextmanager
def cluster_study(
    address: str, folder: Path, given: Style, roles: Roles, wishes: Wishes
) -> Iterator[Study]:
    with distributed.Client(address, set_as_default=False) as client, client.as_current():
        client.wait_for_workers(1, _PATIENCE)
        parts = client.submit(_spans, folder.absolute(), pure=False).result()
        yield _ClusterStudy(client, parts, given, roles, wishes)


def _spans(folder: Path) -> list[Span]:
    if not (found := [span for span in parquet_spans(folder, _PARTITION_CELLS) if span.rows.stop]):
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
    is_kept = ~np.isin(rows + span.first, places)
    if len(hashes):
        is_kept &= ~np.isin(X.hash_rows().to_numpy(), hashes)
    return Partition(X.filter(is_kept), y[is_kept], None if weights is None else weights[is_kept])


def _n_labelled(span: Span, target: Column) -> int:
    cells = span.scan().select(pl.selectors.by_name(target.name)).collect()
    return len(known_targets(target, Sheet.of(cells), None)[0])


class _ClusterStudy(Study):
    def __init__(
        self, client: Any, parts: list[Span], given: Style, roles: Roles, wishes: Wishes
    ) -> None:
        self._client, self._parts = client, parts
        n_rows = parts[-1].first + parts[-1].rows.stop - parts[-1].rows.start
        sampled = client.map(_sampled, parts, n_rows=n_rows, seed=wishes.seed, pure=False)
        cells, places = zip(*client.gather(sampled), strict=True)
        sample = one_table(list(cells))
        sheet = Sheet(
            sample, np.concatenate(places) + 1, spacing=n_rows / max(len(sample), 1), given=given
        )
        data = read_dataset(sheet, roles)
        self._places = sheet.places[known_targets(data.target, sheet, None)[0]] - 1
        self._hashes = data.X.hash_rows().to_numpy()
        self._are_copies = are_copies(numbered(self._hashes), data.y)
        super().__init__(dataclasses.replace(data, n_read=n_rows), wishes)

    def _choose(self) -> Choice:
        assert self.wishes.family is not None
        choice = self._untried(self.wishes.family)
        check_estimator(choice.candidates[0].models[0])
        counts = self._client.map(_n_labelled, self._parts, target=self.data.target, pure=False)
        self.n_labelled = sum(self._client.gather(counts))
        return choice

    def _partitions(self, kept: np.ndarray) -> list[Any]:
        """All rows but those of the sample that are not `kept`, and their copies."""
        data, left_out = self.data, np.setdiff1d(np.arange(len(self.data.y)), kept)
        hashes = self._hashes[left_out] if self._are_copies else self._hashes[:0]
        reading = dataclasses.replace(
            data, X=data.X[:0], y=np.unique(data.y)[:1000], weights=None, exposures=None
        )
        shared = [
            dask.delayed(each, traverse=False) for each in (reading, self._places[left_out], hashes)
        ]
        return [dask.delayed(_partition)(span, *shared) for span in self._parts]

    def _fitter(self, rows: np.ndarray) -> Callable[[Any], Any]:
        def fit(model: Any) -> None:
            n_rows = fit_partitions(model, self._partitions(rows), self._client)
            if rows is self.plan.training:
                self.n_training = n_rows

        return fit

    def _seed_spread(self) -> float | None:
        return self.result.seed_spread

    def _forward_score(self) -> tuple[str, None]:
        return "", None
