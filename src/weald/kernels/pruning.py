"""Minimal cost-complexity pruning: at one penalty, and the path of all penalties."""

import numpy as np

from weald.kernels.criteria import second_unit
from weald.kernels.fitted import Node
from weald.kernels.native.compiler import kernel, routine
from weald.kernels.native.memory import Buffer, Struct, size_of
from weald.kernels.state import Grower

_NONE = 0  # the root is in no other node's heap
_ROUNDING = 1e-9  # a penalty read off the path must prune the branch that it came from


@kernel
def prune(g: Grower) -> None:
    """Make a leaf of each draft whose branch does not pay for its splits."""
    drafts = g.drafts
    price = g.limits.prune_below * drafts[0].weight / g.target_unit / second_unit(g)
    for number in range(g.n_drafts - 1, -1, -1):
        draft = drafts[number]
        if draft.left:
            draft.gain += drafts[draft.left].gain + drafts[draft.left + 1].gain - price
        # A leaf's class shares and samples come from its entries, which its grandchildren wrote
        # over. Taking them back leaves each lower leaf's in their place.
        if draft.left and (g.n_classes > 2 or g.parts.sample_leaf):
            _take_back_entries(g, draft.start, drafts[draft.left].start, draft.size)
        if draft.gain <= price * _ROUNDING:
            draft.left = 0
        if not draft.left:
            draft.gain = 0.0


@routine
def _take_back_entries(g: Grower, start: int, source: int, size: int) -> None:
    for i in range(size):
        g.entries[start + i] = g.entries[source + i]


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
