"""Turning the drafts of a grown tree into the fitted form."""

from weald.kernels.fitted import BY_LEVEL, VECTOR_LEAF, Extent, Node
from weald.kernels.native.compiler import inlined, routine
from weald.kernels.native.memory import size_of, tail
from weald.kernels.state import Draft, Grower
from weald.kernels.targets import write_vector


@routine
def pack_tree(g: Grower, tree: int) -> None:
    """Append the tree to `g.out` in preorder."""
    out, stack = g.out, g.frontier
    out.starts[tree + 1] = out.starts[tree]
    start, end = out.starts[tree], out.starts[tree + 1]
    index, depth = 0, 0
    while not g.is_full:
        draft, node = g.drafts[index], out.nodes[end.node]
        if draft.left:
            node.value, node.test = draft.threshold, draft.test
            if draft.test & BY_LEVEL:
                _pack_level_set(g, node, start, end)
            stack[depth], stack[depth + 1] = draft.left + 1, end.node
            index, depth, end.node = draft.left, depth + 2, end.node + 1
        else:
            _pack_leaf(g, draft, node, start, end)
            end.node += 1
            if depth == 0:
                return
            depth -= 2
            index, parent = stack[depth], stack[depth + 1]
            out.nodes[parent].right = end.node - parent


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
def _pack_leaf(g: Grower, draft: Draft, node: Node, start: Extent, end: Extent) -> None:
    g.leaf_counts[end.leaf], g.leaf_weights[end.leaf] = draft.count, draft.weight * g.weight_unit
    g.leaf_impurities[end.leaf] = draft.impurity * g.target_unit * g.target_unit
    end.leaf += 1
    node.value, node.test, node.right = draft.value * g.target_unit, 0, -1 - draft.output
    if node.right == VECTOR_LEAF:
        if end.vector + g.out.n_outputs > size_of(g.out.vectors):
            g.is_full = True
            return
        write_vector(g, draft, tail(g.out.vectors, end.vector))
        node.value = end.vector - start.vector
        end.vector += g.out.n_outputs
