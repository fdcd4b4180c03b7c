"""Trees as plain arrays that hold no link or offset within a tree. `docs/files.md` lists them."""

from typing import Any

import numpy as np

from weald.kernels import linking
from weald.kernels.fitted import VECTOR_LEAF, Extent, Node
from weald.trees.ensemble import STATISTICS, Ensemble

_FAULTS = {
    linking.BAD_SHAPE: "a tree's nodes do not form a tree of its stated size",
    linking.BAD_COLUMN: "a split has no valid column or threshold",
    linking.BAD_LEAF: "a leaf does not fit the model's outputs",
    linking.BAD_LEVELS: "a split's levels are not those of its column",
}
_MOST_NODES = 2**30  # of one tree
# The arrays that are as in the fitted form, and the column of `sizes` that counts along each.
_AS_THEY_ARE = {"vectors": "vector", "level_sets": "level_set"} | STATISTICS
SIZES = "node", "leaf", "vector", "level_set", "node_value", "node_impurity", "sample"
# What the last five of those count.
COUNTED = (
    "vectors",
    "level_sets",
    "node_values",
    "node_impurities",
    "leaf_samples",
)


def loosened(trees: Ensemble) -> dict[str, np.ndarray]:
    tests, values, is_leaf = (
        trees.nodes["test"].copy(),
        trees.nodes["value"],
        trees.nodes["right"] == 0,
    )
    values = np.where((tests < 0) | (tests == VECTOR_LEAF), 0.0, values)
    return {
        "sizes": np.column_stack([np.diff(trees.starts[name]) for name in SIZES]),
        "tests": tests,
        "thresholds": values[~is_leaf],
        "leaf_values": values[is_leaf],
    } | {name: getattr(trees, name) for name in _AS_THEY_ARE}


def linked(
    arrays: dict[str, Any], n_outputs: int, n_columns: int, levels: dict[int, Any]
) -> Ensemble:
    """The reverse. Whatever the arrays hold, the result is safe for every kernel."""
    sizes, tests = arrays["sizes"].astype(np.int64, casting="safe"), arrays["tests"]
    if sizes.ndim != 2 or not len(sizes) or sizes.min() < 0 or sizes.max() > 2**40:
        raise ValueError("the trees' sizes are not valid")
    of, starts = dict(zip(SIZES, sizes.T, strict=True)), np.zeros(len(sizes) + 1, Extent.dtype)
    for name in SIZES:
        starts[name][1:] = np.cumsum(of[name])
    totals = dict(zip(SIZES, sizes.sum(axis=0, dtype=float), strict=True))  # which cannot wrap
    totals["split"] = totals["node"] - totals["leaf"]
    for name, unit in (
        _AS_THEY_ARE | {"tests": "node", "leaf_values": "leaf", "thresholds": "split"}
    ).items():
        if arrays[name].shape != (totals[unit],):
            raise ValueError(f"the trees' {name} do not have their stated size")
    is_sized = (of["node"] == 2 * of["leaf"] - 1) & (of["node"] < _MOST_NODES)
    for name, whole in ("node_value", of["node"] * n_outputs), ("node_impurity", of["node"]):
        is_sized &= (of[name] == 0) | (of[name] == whole)
    if not is_sized.all():
        raise ValueError(_FAULTS[linking.BAD_SHAPE])
    counts, weights = arrays["leaf_counts"], arrays["leaf_weights"]
    if counts.dtype.kind not in "iu" or counts.min() < 0 or not weights.min() >= 0:
        raise ValueError("a leaf has no valid count or weight")

    parts = {name: np.ascontiguousarray(arrays[name]) for name in _AS_THEY_ARE}
    for name, kind in {"vectors": float, "level_sets": np.int64, "node_values": float}.items():
        parts[name] = parts[name].astype(kind, casting="same_kind", copy=False)
    trees = Ensemble(n_outputs, starts, np.empty(len(tests), Node.dtype), **parts)
    n_levels = np.zeros(max(levels, default=-1) + 1, np.int32)
    n_levels[list(levels)] = [len(labels) for labels in levels.values()]
    loose = linking.Loose(
        tests=tests.astype(np.int32, casting="safe", copy=False),
        thresholds=np.ascontiguousarray(arrays["thresholds"], float),
        leaf_values=np.ascontiguousarray(arrays["leaf_values"], float),
        n_columns=n_columns,
        n_levels=n_levels,
        stack=np.empty(of["leaf"].max(), np.int64),
    )
    if fault := linking.link_nodes(loose, trees.native):
        raise ValueError(_FAULTS[fault])
    return trees


def level_set(positions: np.ndarray) -> np.ndarray:
    """Of rising positions. It has at least one word."""
    groups = np.unique(positions >> 5) if len(positions) else np.zeros(1, np.int64)
    words = groups << 32
    np.bitwise_or.at(words, groups.searchsorted(positions >> 5), 1 << (positions & 31))
    return np.append(len(words), words)
