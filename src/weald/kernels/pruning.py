"""Minimal cost-complexity pruning: the penalty at which each split stops paying for itself."""

import numpy as np

from weald.kernels.fitted import Node
from weald.kernels.native.compiler import kernel, routine
from weald.kernels.native.memory import Buffer, Struct, size_of

_NONE = 0  # the root is in no other node's heap


class Group(Struct):
    """A split and the splits below it that are pruned with it; also a node of a skew heap."""

    gain: float
    n_splits: int
    alpha: float  # gain for each split
    is_absorbed: bool  # by a group above
    first: int
    second: int


@routine
def _merge(groups: Buffer[Group], a: int, b: int) -> int:
    """Join two heaps that have the greatest alpha on top."""
    top = last = _NONE
    while a != _NONE or b != _NONE:
        if a == _NONE or (b != _NONE and groups[b].alpha > groups[a].alpha):
            a, b = b, a
        if last == _NONE:
            top = a
        else:
            groups[last].first = a
        if b == _NONE:
            break
        last, a = a, groups[a].second
        groups[last].second = groups[last].first
    return top


@kernel
def group_splits(nodes: Buffer[Node], gains: Buffer[np.float64], groups: Buffer[Group]) -> None:
    """Fill in zeroed `groups`. A split absorbs every group below it that would outlast it."""
    for at in range(size_of(nodes) - 1, -1, -1):
        if nodes[at].right == 0:
            continue
        group, left, right = groups[at], at + 1, at + nodes[at].right
        group.gain, group.n_splits, group.alpha = gains[at], 1, gains[at]
        heap = _merge(groups, left * (nodes[left].right != 0), right * (nodes[right].right != 0))
        while heap != _NONE and groups[heap].alpha >= group.alpha:
            top = groups[heap]
            group.gain, group.n_splits = group.gain + top.gain, group.n_splits + top.n_splits
            group.alpha, top.is_absorbed = group.gain / group.n_splits, True
            heap = _merge(groups, top.first, top.second)
        group.first = heap  # all that is left goes sooner, so the group tops its subtree's heap
