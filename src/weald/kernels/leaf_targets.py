"""Listing the training targets in each row's leaves, so that every tree fills as many slots."""

import numpy as np

from weald.kernels.fitted import Trees
from weald.kernels.native.compiler import kernel
from weald.kernels.native.memory import Buffer, Struct, size_of

SIZE_BITS = 5  # a leaf's place is where its samples start, and then in these bits their number


class Reached(Struct):
    """Of a block of rows."""

    places: Buffer[np.int64]  # [row, tree]; at first, the leaves' node numbers
    values: Buffer[np.float64]  # [row, tree]
    widths: Buffer[np.int64]  # [row]: the most samples in one of its leaves, and at least 1


@kernel
def read_leaves(trees: Trees, starts: Buffer[np.int64], reached: Reached) -> None:
    places, values, widths = reached.places, reached.values, reached.widths
    n_trees = size_of(trees.starts) - 1
    for row in range(size_of(widths)):
        width = 1
        for tree in range(n_trees):
            leaf = trees.starts[tree].node + places[row * n_trees + tree]
            size, values[row * n_trees + tree] = (
                starts[leaf + 1] - starts[leaf],
                trees.nodes[leaf].value,
            )
            places[row * n_trees + tree], width = starts[leaf] << SIZE_BITS | size, max(width, size)
        widths[row] = width


@kernel
def fill_slots(
    reached: Reached, samples: Buffer[np.float64], rows: Buffer[np.int64], slots: Buffer[np.float64]
) -> None:
    """Write `slots[row, tree, slot]`, for rows of one width."""
    places, values = reached.places, reached.values
    n_trees, width, at = size_of(places) // size_of(reached.widths), reached.widths[rows[0]], 0
    for i in range(size_of(rows)):
        for cell in range(rows[i] * n_trees, (rows[i] + 1) * n_trees):
            first, size, end = (
                places[cell] >> SIZE_BITS,
                places[cell] & (1 << SIZE_BITS) - 1,
                at + width,
            )
            while at < end:
                slots[at] = samples[first + (at & size - 1)] if size else values[cell]
                at += 1
