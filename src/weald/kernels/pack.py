"""Turning the drafts of a grown tree into the fitted form."""

import math

import numpy as np

from weald.kernels.bins import midpoint
from weald.kernels.columns import NO_CODE
from weald.kernels.criteria import second_unit
from weald.kernels.entries import weight_of
from weald.kernels.fitted import VECTOR_LEAF, Extent, Node, pack_test
from weald.kernels.native.compiler import inlined, invoke, kernel, routine
from weald.kernels.native.memory import Buffer, prefetch, size_of, tail
from weald.kernels.native.vectors import where
from weald.kernels.state import LEFT, UNSEEN, Draft, Grower, Table

_AHEAD = 24


@kernel
def pack_tree(g: Grower, tree: int) -> None:
    """Append the tree to `g.out` in preorder."""
    out, drafts, stack = g.out, g.drafts, g.frontier
    out.starts[tree + 1] = out.starts[tree]
    start, end = out.starts[tree], out.starts[tree + 1]
    index, depth = 0, 0
    while not g.is_full:
        draft, node = drafts[index], out.nodes[end.node]
        if size_of(g.node_impurities):
            _pack_statistics(g, draft, end)
        if draft.left:
            _prefetch_values(g, min(draft.left + _AHEAD, g.n_drafts - 2))
            is_larger = drafts[draft.left].count > drafts[draft.left + 1].count
            missing_left = (draft.missing_side == LEFT) | (draft.missing_side == UNSEEN) & is_larger
            node.test = pack_test(draft.column, missing_left)
            if draft.by_level:
                node.value, node.test = draft.threshold, ~node.test
                _pack_level_set(g, node, start, end)
            else:
                node.value = _threshold(g.table, draft)
            stack[depth], stack[depth + 1] = draft.left + 1, end.node
            index, depth, end.node = draft.left, depth + 2, end.node + 1
        else:
            _pack_leaf(g, draft, node, start, end)
            draft.number, end.node = end.node - start.node, end.node + 1
            if depth == 0:
                return
            depth -= 2
            index, parent = stack[depth], stack[depth + 1]
            out.nodes[parent].right = end.node - parent


@inlined
def _prefetch_values(g: Grower, pair: int) -> None:
    """Drafts are numbered nearly in preorder, so these two will soon want their thresholds."""
    for side in range(2):
        draft = g.drafts[pair + side]
        start = g.table.value_starts[where(draft.left != 0, draft.column, 0)]
        prefetch(g.table.values, start + draft.below)
        prefetch(g.table.values, start + draft.above)


@inlined
def _threshold(table: Table, draft: Draft) -> float:
    """Unless the search drew one, it is halfway between the node's values around the cut."""
    start = table.value_starts[draft.column]
    if draft.above == NO_CODE:
        return math.inf
    if size_of(table.edges):
        return table.edges[start + (draft.below + draft.above - 1) // 2]
    if not math.isnan(draft.threshold):
        return draft.threshold
    return midpoint(table.values[start + draft.below], table.values[start + draft.above])


@inlined
def _pack_level_set(g: Grower, node: Node, start: Extent, end: Extent) -> None:
    words = tail(g.draft_sets, int(node.value))
    node.value = end.level_set - start.level_set
    if end.level_set + words[0] >= size_of(g.out.level_sets):
        g.is_full = True
        return
    for i in range(words[0] + 1):
        g.out.level_sets[end.level_set + i] = words[i]
    end.level_set += words[0] + 1


@inlined
def _impurity(g: Grower, draft: Draft) -> float:
    return draft.impurity * g.target_unit * second_unit(g)


@inlined
def _pack_statistics(g: Grower, draft: Draft, end: Extent) -> None:
    g.node_impurities[end.node_impurity] = _impurity(g, draft)
    end.node_impurity += 1
    if size_of(g.node_values):
        g.node_values[end.node_value] = draft.value * g.target_unit
        if draft.leaf_kind == VECTOR_LEAF:
            _write_vector(g, draft, tail(g.node_values, end.node_value))
        end.node_value += g.out.n_outputs


@inlined
def _pack_leaf(g: Grower, draft: Draft, node: Node, start: Extent, end: Extent) -> None:
    g.leaf_counts[end.leaf], g.leaf_weights[end.leaf] = draft.count, draft.weight * g.weight_unit
    g.leaf_impurities[end.leaf] = _impurity(g, draft)
    if g.parts.sample_leaf and g.leaf_impurities[end.leaf] > 0:
        invoke(g.parts.sample_leaf, g, draft, end)
    end.leaf += 1
    node.value, node.test, node.right = draft.value * g.target_unit, draft.leaf_kind, 0
    if node.test == VECTOR_LEAF:
        if end.vector + g.out.n_outputs > size_of(g.out.vectors):
            g.is_full = True
            return
        _write_vector(g, draft, tail(g.out.vectors, end.vector))
        node.value = end.vector - start.vector
        end.vector += g.out.n_outputs


@routine
def _write_vector(g: Grower, draft: Draft, target: Buffer[np.float64]) -> None:
    """Write the outputs of a node that has more than one."""
    n_outputs = g.out.n_outputs
    if size_of(g.draft_vectors):
        for output in range(n_outputs):
            target[output] = g.draft_vectors[draft.number * n_outputs + output] * g.target_unit
        return
    for output in range(n_outputs):
        target[output] = 0.0
    for i in range(draft.start, draft.start + draft.size):
        target[g.entries[i].label] += weight_of(g.entries[i], g.node.weights)
    for output in range(n_outputs):
        target[output] /= draft.weight
