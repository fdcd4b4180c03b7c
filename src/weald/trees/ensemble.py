"""Packed trees. `weald.kernels.fitted` describes the arrays."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from weald.kernels.fitted import (
    CLASS_LEAF,
    MISSING_LEFT,
    NUMBER_LEAF,
    SPARE_COLUMNS,
    VECTOR_LEAF,
    Extent,
    Trees,
)

# Each packed array, and the field of `starts` that counts along it.
STATISTICS = {
    "leaf_counts": "leaf",
    "leaf_weights": "leaf",
    "leaf_impurities": "leaf",
    "leaf_samples": "sample",
    "node_values": "node_value",
    "node_impurities": "node_impurity",
}
_COUNTED_BY = {"nodes": "node", "vectors": "vector", "level_sets": "level_set"} | STATISTICS


@dataclass(frozen=True, eq=False)
class Ensemble:
    n_outputs: int
    starts: np.ndarray
    nodes: np.ndarray
    vectors: np.ndarray
    level_sets: np.ndarray
    # Each of these has the narrowest dtype that holds it exactly.
    leaf_counts: np.ndarray
    leaf_weights: np.ndarray
    leaf_impurities: np.ndarray
    leaf_samples: np.ndarray  # see `weald.trees.quantiles`
    # Empty for a tree in which they follow from the leaves.
    node_values: np.ndarray
    node_impurities: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for name in "starts", *_COUNTED_BY:  # the pickle may come from a big-endian machine
            self.__dict__[name] = state[name].astype(
                state[name].dtype.newbyteorder("="), copy=False
            )

    @functools.cached_property
    def native(self) -> Trees:
        return Trees(
            n_outputs=self.n_outputs,
            starts=self.starts,
            nodes=self.nodes,
            vectors=self.vectors,
            level_sets=self.level_sets,
        )

    def part(self, first: int, end: int) -> "Ensemble":
        """Some of the trees, sharing this ensemble's memory."""
        offsets = _as_matrix(self.starts[first : end + 1])
        ranges = dict(zip(Extent.kinds, map(slice, *offsets[[0, -1]].tolist()), strict=True))
        arrays = {name: getattr(self, name)[ranges[unit]] for name, unit in _COUNTED_BY.items()}
        return Ensemble(self.n_outputs, _as_extents(offsets - offsets[0]), **arrays)

    def reordered(self, order: np.ndarray) -> "Ensemble":
        """The trees at these positions."""
        offsets = _as_matrix(self.starts)
        sizes = np.diff(offsets, axis=0)[order]
        starts = np.vstack([0 * offsets[0], np.cumsum(sizes, axis=0)])
        moves = (offsets[order] - starts[:-1]).T
        places = {
            unit: np.arange(size.sum()) + np.repeat(move, size)
            for unit, move, size in zip(Extent.kinds, moves, sizes.T, strict=True)
        }
        arrays = {
            name: getattr(self, name).take(places[unit]) for name, unit in _COUNTED_BY.items()
        }
        return Ensemble(self.n_outputs, _as_extents(starts), **arrays)

    def by_node(self, of_trees: np.ndarray) -> np.ndarray:
        return np.repeat(of_trees, np.diff(self.starts["node"]))

    def leaf_outputs(self) -> np.ndarray:
        """`[node, output]`, with zeros at the splits."""
        kinds, stored = self.nodes["test"], self.nodes["value"]
        outputs = np.zeros((len(kinds), self.n_outputs))
        outputs[:, 0] = np.where(kinds == NUMBER_LEAF, stored, 0)
        if self.n_outputs > 1:
            outputs[kinds == CLASS_LEAF, stored[kinds == CLASS_LEAF].astype(np.intp)] = 1
            outputs[kinds == VECTOR_LEAF] = self.vectors.reshape(-1, self.n_outputs)
        return outputs

    def levels_in(self, offset: int) -> np.ndarray:
        """The positions of the levels in the set that starts at `level_sets[offset]`."""
        words = self.level_sets[offset + 1 : offset + 1 + self.level_sets[offset], None]
        return (words >> 32 << 5 | np.arange(32))[words >> np.arange(32) & 1 == 1]

    @functools.cached_property
    def split_columns(self) -> np.ndarray:
        """The columns that some numeric split reads."""
        reads = np.bincount(np.maximum(self.nodes["test"], 0) >> 1)
        return np.flatnonzero(reads[SPARE_COLUMNS:])

    def compacted(self) -> "Ensemble":
        """A copy that owns its memory and has no spare room."""
        whole = self.part(0, len(self))
        arrays = {
            name: (_narrowed if unit in ("leaf", "sample") else copied)(getattr(whole, name))
            for name, unit in _COUNTED_BY.items()
        }
        return Ensemble(self.n_outputs, whole.starts, **arrays)


class Collector:
    """Packs trees end to end as they come, so that they are never all in memory twice."""

    def __init__(self, n_trees: int) -> None:
        self._starts = np.zeros((n_trees + 1, len(Extent.kinds)), np.int64)
        self._arrays: dict[str, np.ndarray] = {}
        self._n_added = self._n_outputs = 0

    def add(self, part: Ensemble) -> None:
        first, end = self._n_added, self._n_added + len(part)
        self._starts[first : end + 1] = _as_matrix(part.starts) + self._starts[first]
        self._n_added, self._n_outputs = end, part.n_outputs
        used = dict(zip(Extent.kinds, self._starts[first].tolist(), strict=True))
        for name, unit in _COUNTED_BY.items():
            new, start = getattr(part, name), used[unit]
            array = self._arrays.setdefault(name, new[:0].copy())
            if len(new) == 0:
                continue
            dtype = new.dtype if new.dtype.names else np.promote_types(array.dtype, new.dtype)
            if start + len(new) > len(array) or dtype != array.dtype:
                expected = (start + len(new)) * (len(self._starts) - 1) // end
                self._arrays[name] = np.empty(expected + expected // 2, dtype)  # untouched is free
                _plain(self._arrays[name][:start])[:] = _plain(array[:start])
            _plain(self._arrays[name][start : start + len(new)])[:] = _plain(new)

    def finish(self) -> Ensemble:
        starts = _as_extents(self._starts)
        for name, unit in _COUNTED_BY.items():
            self._arrays[name].resize(starts[-1][unit], refcheck=False)
        return Ensemble(self._n_outputs, starts, **self._arrays)


def split_fields(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's column, negative at a leaf; whether NaN goes left; and whether it is by level."""
    tests = nodes["test"].astype(np.int64)
    plain = np.maximum(tests, ~tests)
    return (plain >> 1) - SPARE_COLUMNS, plain & MISSING_LEFT > 0, tests < 0


def join(parts: Sequence[Ensemble]) -> Ensemble:
    if len(parts) == 1:
        return parts[0]
    collector = Collector(sum(map(len, parts)))
    for part in parts:
        collector.add(part)
    return collector.finish()


def _as_matrix(extents: np.ndarray) -> np.ndarray:
    return extents.view(np.int64).reshape(len(extents), -1)


def _as_extents(matrix: np.ndarray) -> np.ndarray:
    return matrix.ravel().view(Extent.dtype)


def _plain(array: np.ndarray) -> np.ndarray:
    """NumPy copies records field by field, and bytes many times faster."""
    return array.view(np.uint8) if array.dtype.names else array


def copied(array: np.ndarray) -> np.ndarray:
    return _plain(array).copy().view(array.dtype)


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    greatest = numbers.max(initial=0)
    if greatest < 2**32 and numbers.min(initial=0) >= 0:
        whole = numbers.astype(np.min_scalar_type(int(greatest)))
        if (whole == numbers).all():
            return whole
    return numbers.copy()
