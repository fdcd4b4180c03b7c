"""The fitted form: the nodes of every tree of an ensemble, packed end to end.

A tree's nodes are in preorder, so a split's left child is the next node and a subtree is one
run of nodes. Only leaves carry outputs and statistics, wherever those of inner nodes follow
from them.
"""

import numpy as np

from weald.kernels.native.compiler import inlined
from weald.kernels.native.memory import Buffer, Int32, Struct, tail
from weald.kernels.native.vectors import where

NUMBER_LEAF, CLASS_LEAF, VECTOR_LEAF = range(3)
MISSING_LEFT = 1
SPARE_COLUMNS = 2  # tests below those of the first column are left for the leaves


class Node(Struct):
    """A split, or a leaf if `right` is 0.

    |               | value                  | test          |
    | numeric split | x <= value goes left   | `pack_test`     |
    | level split   | offset of its set      | ~`pack_test`    |
    | number leaf   | its one output         | `NUMBER_LEAF` |
    | class leaf    | the output that is 1   | `CLASS_LEAF`  |
    | vector leaf   | offset of its outputs  | `VECTOR_LEAF` |

    Offsets count from the tree's own start. The levels in a set go the way that missing values
    do not.
    """

    value: float
    test: Int32
    right: Int32  # the distance to the right child


@inlined
def pack_test(column: int, missing_left: bool) -> int:
    return (column + SPARE_COLUMNS) << 1 | missing_left


class Extent(Struct):
    """A position in each of the packed arrays."""

    node: int
    leaf: int
    vector: int
    level_set: int
    node_value: int
    node_impurity: int
    sample: int


class Trees(Struct):
    n_outputs: int
    starts: Buffer[Extent]  # one for each tree, then the end
    nodes: Buffer[Node]
    vectors: Buffer[np.float64]
    # Each set is a length, then that many words in rising order. A word is a sparse piece of a
    # bit set: (level >> 5) << 32 | 1 << (level & 31), over all levels that share the first part.
    level_sets: Buffer[np.int64]


@inlined
def has_level(level_sets: Buffer[np.int64], offset: int, level: int) -> bool:
    at, remaining, group = offset + 1, level_sets[offset], level >> 5
    while remaining > 1:
        half = remaining >> 1
        at += where(level_sets[at + half] >> 32 <= group, half, 0)
        remaining -= half
    word = level_sets[at]
    return (word >> 32 == group) & (word >> (level & 31) & 1 == 1)


@inlined
def column_of(split: Node) -> int:
    return ((split.test ^ split.test >> 63) >> 1) - SPARE_COLUMNS


@inlined
def goes_left(trees: Trees, tree: int, split: Node, x: float) -> bool:
    if split.test >= 0:
        return (x <= split.value) | (x != x) & (split.test & MISSING_LEFT != 0)
    offset = trees.starts[tree].level_set + int(split.value)
    is_listed = x == x and has_level(trees.level_sets, offset, int(x))
    return is_listed != (~split.test & MISSING_LEFT != 0)


@inlined
def add_leaf(
    trees: Trees, tree: int, leaf: Node, totals: Buffer[np.float64], factor: float
) -> None:
    if leaf.test == VECTOR_LEAF:
        values = tail(trees.vectors, trees.starts[tree].vector + int(leaf.value))
        for output in range(trees.n_outputs):
            totals[output] += factor * values[output]
    elif leaf.test == CLASS_LEAF:
        totals[int(leaf.value)] += factor
    else:
        totals[0] += factor * leaf.value
