"""Packed trees. `weald.kernels.fitted` describes the arrays."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from weald.kernels.fitted import Extent, Trees
from weald.threads import Crew

# Each packed array, and the field of `starts` that counts along it.
_COUNTED_BY = {
    "nodes": "node",
    "vectors": "vector",
    "level_sets": "level_set",
    "leaf_counts": "leaf",
    "leaf_weights": "leaf",
    "leaf_impurities": "leaf",
}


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

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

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
        arrays = {
            name: getattr(self, name)[self.starts[first][unit] : self.starts[end][unit]]
            for name, unit in _COUNTED_BY.items()
        }
        return Ensemble(self.n_outputs, _as_extents(offsets - offsets[0]), **arrays)

    def compacted(self) -> "Ensemble":
        """A copy that owns its memory and has no spare room."""
        whole = self.part(0, len(self))
        arrays = {
            name: (_narrowed if unit == "leaf" else _copied)(getattr(whole, name))
            for name, unit in _COUNTED_BY.items()
        }
        return Ensemble(self.n_outputs, whole.starts, **arrays)

    @staticmethod
    def join(parts: list["Ensemble"], crew: Crew) -> "Ensemble":
        """All trees of `parts` in order. The list is emptied on the way, to free its memory."""
        if len(parts) == 1:
            return parts.pop()
        sizes = np.concatenate([np.diff(_as_matrix(part.starts), axis=0) for part in parts])
        starts = _as_extents(np.cumsum(np.vstack([0 * sizes[:1], sizes]), axis=0))
        arrays = {
            name: np.empty(starts[-1][unit], _common_dtype(parts, name))
            for name, unit in _COUNTED_BY.items()
        }
        whole = Ensemble(parts[0].n_outputs, starts, **arrays)
        firsts = np.cumsum([0] + [len(part) for part in parts])
        waiting = dict(enumerate(parts))
        parts.clear()

        def move(index: int) -> None:
            part, start = waiting.pop(index), starts[firsts[index]]
            for name, unit in _COUNTED_BY.items():
                source = _plain(getattr(part, name))
                _plain(arrays[name][start[unit] :])[: len(source)] = source

        crew.map(move, range(len(waiting)), whole.nodes.nbytes / 4)
        return whole


def _common_dtype(parts: Sequence[Ensemble], name: str) -> np.dtype:
    return functools.reduce(np.promote_types, {getattr(part, name).dtype for part in parts})


def _as_matrix(extents: np.ndarray) -> np.ndarray:
    return extents.view(np.int64).reshape(len(extents), -1)


def _as_extents(matrix: np.ndarray) -> np.ndarray:
    return matrix.ravel().view(Extent.dtype)


def _plain(array: np.ndarray) -> np.ndarray:
    """NumPy copies records field by field, and bytes many times faster."""
    return array.view(np.uint8) if array.dtype.names else array


def _copied(array: np.ndarray) -> np.ndarray:
    return _plain(array).copy().view(array.dtype)


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    greatest = numbers.max()
    if greatest < 2**32:
        whole = numbers.astype(np.min_scalar_type(int(greatest)))
        if (whole == numbers).all():
            return whole
    return numbers.copy()
