"""A table, its target and its weights as lazy partitions that line up."""

import itertools
from typing import Any, NamedTuple

import dask
import dask.array as da
import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from weald.encoding.labels import as_array
from weald.encoding.sources import as_source

_CELLS, _FEWEST_PARTS = 2**23, 16  # for a table from memory


class Partition(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any


def is_frame(collection: Any) -> bool:
    return dask.is_dask_collection(collection) and not isinstance(collection, da.Array)


def by_rows(array: Any) -> Any:
    """With all columns in each chunk."""
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def partitions_of(X: Any, y: Any, sample_weight: Any, client: Any) -> list[Any]:
    """Each computes to a `Partition`. They depend on the table alone, and not on the cluster."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.isscalar(sample_weight):
        raise ValueError("On a cluster, sample_weight needs a weight for each row.")
    tables, sizes = _lazy_parts(X) if dask.is_dask_collection(X) else _parts_in_memory(X)
    columns = []
    for name, column in {"y": y, "sample_weight": sample_weight}.items():
        own, own_sizes = _lazy_parts(column) if dask.is_dask_collection(column) else ([], None)
        if column is None:
            own = [None] * len(tables)
        elif len(own) != len(tables) or (sizes and own_sizes and sizes != own_sizes):
            sizes = sizes or _sizes(tables, client)
            own = _cut_like(column, name, sizes)
        columns.append(own)
    return [dask.delayed(Partition)(*parts) for parts in zip(tables, *columns, strict=True)]


def _lazy_parts(collection: Any) -> tuple[list[Any], tuple[int, ...] | None]:
    """With their numbers of rows, if those are known."""
    if is_frame(collection):
        return collection.to_delayed(), None
    sizes = collection.chunks[0]
    return list(by_rows(collection).to_delayed().flat), None if np.isnan(sizes).any() else sizes


def _parts_in_memory(X: Any) -> tuple[list[Any], tuple[int, ...]]:
    if issparse(source := as_source(X)):
        raise TypeError("A cluster takes dense arrays and data frames, and X is sparse.")
    n_rows = len(source)
    step = min(max(_CELLS // source.shape[1], 1), -(-n_rows // _FEWEST_PARTS))
    pieces = [source[start : start + step] for start in range(0, n_rows, step)]
    natives = [nw.to_native(piece, pass_through=True) for piece in pieces]
    return _held(natives), tuple(map(len, pieces))


def _held(pieces: list[Any]) -> list[Any]:
    """In the graph, where a worker that is lost cannot take them with it."""
    return [dask.delayed(piece, traverse=False) for piece in pieces]


def _sizes(parts: list[Any], client: Any) -> tuple[int, ...]:
    return tuple(client.compute([dask.delayed(len)(part) for part in parts], sync=True))


def _cut_like(column: Any, name: str, sizes: tuple[int, ...]) -> list[Any]:
    if is_frame(column):
        column = column.to_dask_array(lengths=True)
    elif isinstance(column, da.Array):
        column = column.compute_chunk_sizes() if np.isnan(column.shape[0]) else column
    else:
        column = as_array(column)
    if len(column) != sum(sizes):
        raise ValueError(f"X has {sum(sizes):,} rows, and {name} has {len(column):,}.")
    if isinstance(column, da.Array):
        return _lazy_parts(column.rechunk({0: sizes}))[0]
    return _held(np.split(column, list(itertools.accumulate(sizes))[:-1]))
