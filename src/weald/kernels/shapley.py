"""Exact tree SHAP, by quadrature.

For a leaf of value v and each distinct column j on its path, z_j is the product of the shares of
the weight that its splits pass on, and o_j is 1 if the row passes them all. With the factors
f_j(t) = z_j (1 - t) + o_j t, the leaf adds to column i

    v (o_i - z_i) times the integral from 0 to 1 of the product of f_j(t) over all j but i.

The way down carries that product at each point of the quadrature. No factor is negative, so no
precision is lost however long the path. Rows lie along the lanes.
"""

import numpy as np

from weald.kernels.fitted import CLASS_LEAF, VECTOR_LEAF, Node, Trees, column_of, goes_left
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Struct, size_of, tail
from weald.kernels.native.vectors import LANES, Vector, add_to, load, splat, store, where

ROWS_A_STEP = 4 * LANES


class Edge(Struct):
    """The step down to a depth. Depth 0 stands for no step, with z and o of 1."""

    parent: int
    column: int
    earlier: int  # the depth of the last step on this column before it
    is_last: bool  # on its column, along the path so far
    share: float  # z


class Explainer(Struct):
    """One thread's scratch memory, for a block of rows."""

    n_rows: int  # a multiple of ROWS_A_STEP
    n_turns: int  # trees of one output take turns among this many
    node_weights: Buffer[np.float64]
    # For each tree, where its rule starts and ends in `points` and `point_weights`.
    rule_starts: Buffer[np.int64]
    rule_ends: Buffer[np.int64]
    points: Buffer[np.float64]
    point_weights: Buffer[np.float64]
    stop: Buffer[np.uint8]

    cells: Buffer[np.float64]  # [column, row]
    values: Buffer[np.float64]  # [column, output, row]
    edges: Buffer[Edge]
    last_edges: Buffer[np.int64]  # by column; all zero between trees
    sides: Buffer[np.float64]  # [depth, row]: 1 if the row goes left there
    passes: Buffer[np.float64]  # [depth, row]: o
    products: Buffer[np.float64]  # [depth, point, row]
    # [depth, point]: w (o - z) / f where o is 1; at depth 0, where it is 0.
    slopes: Buffer[np.float64]
    outputs: Buffer[np.int64]  # those of a leaf that are not zero
    amounts: Buffer[np.float64]


@kernel
def explain(trees: Trees, e: Explainer) -> None:
    """Add every tree's contributions to `e.values`."""
    for tree in range(size_of(trees.starts) - 1):
        first, n_points = e.rule_starts[tree], e.rule_ends[tree] - e.rule_starts[tree]
        points, weights = tail(e.points, first), tail(e.point_weights, first)
        for at in range(n_points * e.n_rows):
            e.products[at] = 1.0
        for point in range(n_points):
            e.slopes[point] = -weights[point] / (1 - points[point])
        depth, parent = 0, 0
        for at in range(trees.starts[tree].node, trees.starts[tree + 1].node):
            if e.stop[0]:
                return
            if at > trees.starts[tree].node:
                depth += 1
                _step_down(trees, e, parent, at, depth, points, weights, n_points)
            node, parent = trees.nodes[at], at
            if node.right:
                _find_sides(trees, e, tree, node, depth)
                continue
            _credit_leaf(e, _list_outputs(trees, e, tree, node), depth, n_points)
            while depth:  # up to the split whose right child comes next
                edge, depth = e.edges[depth], depth - 1
                e.last_edges[edge.column], e.edges[edge.earlier].is_last = edge.earlier, True
                parent = edge.parent
                if parent + trees.nodes[parent].right == at + 1:
                    break


@inlined
def _find_sides(trees: Trees, e: Explainer, tree: int, node: Node, depth: int) -> None:
    x, sides = tail(e.cells, column_of(node) * e.n_rows), tail(e.sides, depth * e.n_rows)
    if node.test < 0:
        for row in range(e.n_rows):
            sides[row] = goes_left(trees, tree, node, x[row])
        return
    threshold, of_missing = node.value, splat(1.0 * goes_left(trees, tree, node, np.nan))
    for row in range(0, e.n_rows, LANES):
        cells = load(x, row)
        store(sides, row, where(cells <= threshold, 1.0, where(cells > threshold, 0.0, of_missing)))


@inlined
def _step_down(
    trees: Trees,
    e: Explainer,
    parent: int,
    child: int,
    depth: int,
    points: Buffer[np.float64],
    weights: Buffer[np.float64],
    n_points: int,
) -> None:
    """The column's new factor takes the place of its earlier one."""
    edge, column, n_rows = e.edges[depth], column_of(trees.nodes[parent]), e.n_rows
    earlier, e.last_edges[column] = e.last_edges[column], depth
    before, kept = e.edges[earlier].share, e.node_weights[child] / e.node_weights[parent]
    edge.parent, edge.column, edge.earlier, edge.share = parent, column, earlier, before * kept
    edge.is_last, e.edges[earlier].is_last = True, False
    passes, passed = tail(e.passes, depth * n_rows), tail(e.passes, earlier * n_rows)
    sides, own_side = tail(e.sides, (depth - 1) * n_rows), 1.0 * (child == parent + 1)
    for row in range(0, n_rows, LANES):
        store(passes, row, where(load(sides, row) == own_side, load(passed, row), 0.0))
    for point in range(n_points):
        t, share = points[point], before * kept
        old, new = before * (1 - t) + t, share * (1 - t) + t
        e.slopes[depth * n_points + point] = weights[point] * (1 - share) / new
        if_passing, if_leaving = new / old, share * (1 - t) / old
        above = tail(e.products, ((depth - 1) * n_points + point) * n_rows)
        below = tail(above, n_points * n_rows)
        for row in range(0, n_rows, LANES):
            if_not = where(load(passed, row) > 0.0, if_leaving, kept)
            store(below, row, load(above, row) * where(load(passes, row) > 0.0, if_passing, if_not))


@inlined
def _list_outputs(trees: Trees, e: Explainer, tree: int, leaf: Node) -> int:
    if leaf.test != VECTOR_LEAF:
        is_class = leaf.test == CLASS_LEAF
        e.outputs[0] = int(leaf.value) if is_class else tree % e.n_turns
        e.amounts[0] = 1.0 if is_class else leaf.value
        return int(e.amounts[0] != 0)
    n_listed, vector = 0, tail(trees.vectors, trees.starts[tree].vector + int(leaf.value))
    for output in range(trees.n_outputs):
        e.outputs[n_listed], e.amounts[n_listed] = output, vector[output]
        n_listed += vector[output] != 0
    return n_listed


@inlined
def _integrals(
    products: Buffer[np.float64], slopes: Buffer[np.float64], n_points: int, stride: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """For ROWS_A_STEP rows, whose sums do not wait on each other."""
    a = b = c = d = splat(0.0)
    point = 0
    while point < n_points:
        at, slope = point * stride, slopes[point]
        a, b = a + load(products, at) * slope, b + load(products, at + LANES) * slope
        c, d = (
            c + load(products, at + 2 * LANES) * slope,
            d + load(products, at + 3 * LANES) * slope,
        )
        point += 1
    return a, b, c, d


@inlined
def _credit_leaf(e: Explainer, n_listed: int, depth: int, n_points: int) -> None:
    n_rows, width = e.n_rows, size_of(e.outputs) * e.n_rows
    edges, values, all_slopes, all_passes = e.edges, e.values, e.slopes, e.passes
    outputs, amounts = e.outputs, e.amounts
    for row in range(0, n_rows if n_listed else 0, ROWS_A_STEP):
        products = tail(e.products, depth * n_points * n_rows + row)
        missed = _integrals(products, all_slopes, n_points, n_rows)
        for at in range(1, depth + 1):
            if not edges[at].is_last:
                continue
            met = _integrals(products, tail(all_slopes, at * n_points), n_points, n_rows)
            passes = tail(all_passes, at * n_rows + row)
            a = where(load(passes, 0) > 0.0, met[0], missed[0])
            b = where(load(passes, LANES) > 0.0, met[1], missed[1])
            c = where(load(passes, 2 * LANES) > 0.0, met[2], missed[2])
            d = where(load(passes, 3 * LANES) > 0.0, met[3], missed[3])
            listed = 0
            while listed < n_listed:
                start, amount = (
                    edges[at].column * width + outputs[listed] * n_rows + row,
                    amounts[listed],
                )
                add_to(values, start, a * amount)
                add_to(values, start + LANES, b * amount)
                add_to(values, start + 2 * LANES, c * amount)
                add_to(values, start + 3 * LANES, d * amount)
                listed += 1
