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
    if np.isscalar(y) or np.isscalar(sample_weight):
        raise ValueError("y and sample_weight need a value for each row, as in table['name'].")
    tables, sizes = _lazy_parts(X) if dask.is_dask_collection(X) else _parts_in_memory(X)
    columns: list[list[Any]] = []
    for name, column in {"y": y, "sample_weight": sample_weight}.items():
        if column is None:
            columns.append([None] * len(tables))
            continue
        is_lazy = dask.is_dask_collection(column)
        own, own_sizes = _lazy_parts(column) if is_lazy else ([as_array(column)], (len(column),))
        is_paired = is_lazy and is_frame(X) and is_frame(column)
        if len(own) != len(tables) or not (is_paired or sizes == own_sizes):
            sizes, own_sizes = sizes or _sizes(tables, client), own_sizes or _sizes(own, client)
            if sum(own_sizes) != sum(sizes):
                raise ValueError(f"X has {sum(sizes):,} rows, and {name} has {sum(own_sizes):,}.")
            own = (
                _cut_anew(own, own_sizes, sizes)
                if is_lazy
                else _held(np.split(own[0], np.cumsum(sizes)[:-1]))
            )
        columns.append(own)
    return [dask.delayed(Partition)(*parts) for parts in zip(tables, *columns, strict=True)]


def _lazy_parts(collection: Any) -> tuple[list[Any], tuple[int, ...] | None]:
    """With their numbers of rows, if those are known."""
    if is_frame(collection):
        # Optimised apart, X and y would be cut, and perhaps shuffled, each in its own way.
        return collection.to_delayed(optimize_graph=False), None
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


def _cut_anew(parts: list[Any], own_sizes: tuple[int, ...], sizes: tuple[int, ...]) -> list[Any]:
    starts, cut = np.cumsum([0, *own_sizes]), []
    for start, end in itertools.pairwise(np.cumsum([0, *sizes]).tolist()):
        first = min(starts.searchsorted(start, "right"), len(parts)) - 1
        some = parts[first : max(starts.searchsorted(end), first + 1)]
        cut.append(dask.delayed(_stretch)(some, start - int(starts[first]), end - start))
    return cut


def _stretch(parts: list[Any], start: int, size: int) -> np.ndarray:
    arrays = [as_array(part) for part in parts if len(part)]
    return np.concatenate(arrays or [np.empty(0)])[start : start + size]
