"""The grower. It does not know which estimator it serves."""

import numpy as np

from weald.kernels.bags import ROOT_DRAW
from weald.kernels.criteria import TIE, second_unit
from weald.kernels.native.compiler import inlined, invoke, kernel, routine
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.partition import other_half
from weald.kernels.randomness import draw
from weald.kernels.state import NO_CLASS, Draft, Grower


@kernel
def grow_trees(g: Grower, streams: Buffer[np.int64], count: int) -> None:
    """Add to `g.out` a tree from each of the first streams, until it is full or `g.stop` is set."""
    for tree in range(count):
        if size_of(g.tree_columns):
            g.columns_in_use = tail(g.tree_columns, tree * g.n_columns_in_use)
        g.is_full = g.n_trees + 1 == size_of(g.out.starts)
        _grow_tree(g, streams[tree])
        if g.stop[0] or g.is_full:
            return
        if g.parts.prune:
            invoke(g.parts.prune, g)
        invoke(g.parts.pack, g, g.n_trees)
        if g.is_full:
            return
        g.n_trees += 1


@inlined
def _grow_tree(g: Grower, stream: int) -> None:
    root, max_leaves = g.drafts[0], g.limits.max_leaves
    root.number, root.depth, root.constant, root.first_class = 0, 0, 0, NO_CLASS
    root.stream, g.n_drafts, g.n_set_words = draw(stream, ROOT_DRAW), 1, 0
    invoke(g.parts.fill_bag, g, stream, root)
    n_waiting = n_examined = 0
    while not (g.stop[0] | g.is_full):
        for index in range(g.n_drafts - 1, n_examined - 1, -1):  # the left one goes on top
            if _examine(g, g.drafts[index]):
                n_waiting = _push(g, n_waiting, index)
        n_examined = g.n_drafts
        if g.is_full or n_waiting == 0 or g.n_drafts == 2 * max_leaves - 1:
            return
        n_waiting -= 1
        _add_children(g, g.drafts[_pop(g, n_waiting)])


@inlined
def _examine(g: Grower, draft: Draft) -> bool:
    """Summarise a node and, if it should be split, find and apply its best split."""
    node, limits = g.node, g.limits
    node.entries, node.size = tail(g.entries, draft.start), draft.size
    invoke(g.parts.summarise, g, draft)
    draft.left, draft.count, draft.weight = 0, int(node.count), node.weight
    draft.impurity = node.deviance * node.gain_scale / node.weight
    if g.parts.enter_range:
        invoke(g.parts.enter_range, g, draft)
    if draft.depth == 0:
        g.min_gain = limits.min_decrease * node.weight / g.target_unit / second_unit(g)
        g.min_leaf_weight = limits.min_leaf_share * node.weight
        if limits.min_leaf_share == 0:
            g.min_leaf_weight = -np.inf  # rounding must not rule out a very light side
    if node.is_pure or draft.depth >= limits.max_depth or node.count < limits.min_split_rows:
        return False
    if node.weight < 2 * g.min_leaf_weight:
        return False

    invoke(g.parts.find_split, g, draft)
    draft.gain = g.split.gain * node.gain_scale
    if g.split.merit < 0 or draft.gain * TIE < g.min_gain:
        return False
    invoke(g.parts.apply_split, g, draft)
    if g.parts.enter_range:
        g.ranges[draft.number].halfway = g.split.halfway
    return True


@inlined
def _add_children(g: Grower, parent: Draft) -> None:
    parent.left = g.n_drafts
    start = other_half(g, parent.start)
    for side in range(2):
        child = g.drafts[g.n_drafts + side]
        child.number, child.parent = g.n_drafts + side, parent.number
        child.start = start + side * parent.left_size
        child.size = parent.size - parent.left_size if side else parent.left_size
        child.stream, child.depth = draw(parent.stream, side), parent.depth + 1
        child.first_class, child.second_class = parent.first_class, parent.second_class
        child.constant = parent.constant
    g.n_drafts += 2
    if g.parts.divide:
        invoke(g.parts.divide, g, parent)


@routine
def _push(g: Grower, size: int, index: int) -> int:
    """Add a split node to the frontier: a stack, or under `max_leaves` a heap by gain."""
    heap, drafts, at = g.frontier, g.drafts, size
    if g.limits.max_leaves:
        while at and drafts[heap[(at - 1) >> 1]].gain < drafts[index].gain:
            heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = index
    return size + 1


@routine
def _pop(g: Grower, size: int) -> int:
    """Take the next node off the frontier, which leaves `size` on it."""
    heap, drafts, last = g.frontier, g.drafts, g.frontier[size]
    if not g.limits.max_leaves:
        return last
    top, at = heap[0], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and drafts[heap[child + 1]].gain > drafts[heap[child]].gain
        if drafts[heap[child]].gain <= drafts[last].gain:
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return top
