"""Drawing a tree's bag. Bags are never stored: the same stream gives the same bag again."""

import numpy as np

from weald.kernels.native.compiler import kernel, routine
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.randomness import below, draw, fraction
from weald.kernels.state import Grower, Sampling

BAG_DRAW, ROOT_DRAW = 0, 1  # what a tree takes from its stream


@routine
def _count_copies(sampling: Sampling, tree_stream: int, copies: Buffer[np.int32]) -> None:
    stream, n_rows = draw(tree_stream, BAG_DRAW), sampling.n_rows
    cumulative, guide = sampling.cumulative, sampling.guide
    if sampling.n_draws == 0:
        for row in range(n_rows):
            copies[row] = 1
    elif size_of(cumulative) == 0:
        for i in range(sampling.n_draws):
            copies[below(draw(stream, i), n_rows)] += 1
    else:
        for i in range(sampling.n_draws):
            share = fraction(draw(stream, i))
            row = guide[int(share * n_rows)]
            while cumulative[row] <= share:
                row += 1
            copies[row] += 1


@kernel
def count_copies(sampling: Sampling, tree_stream: int, copies: Buffer[np.int32]) -> None:
    """Add to `copies` how often each row is in the tree's bag."""
    _count_copies(sampling, tree_stream, copies)


@routine
def fill_bag(g: Grower, tree_stream: int) -> int:
    """Write the tree's entries in row order, and return their number."""
    copies, entries, targets, weights = g.copies, g.entries, g.targets, g.sampling.weights
    _count_copies(g.sampling, tree_stream, copies)
    weighted, twins, size = size_of(weights) > 0, g.twin_groups, 0
    if size_of(twins) == 0:
        for row in range(g.sampling.n_rows):
            entry, drawn = entries[size], copies[row]
            entry.row, entry.count, entry.target = row, 1, targets[row]
            entry.weight = weights[row] if weighted else float(drawn)
            size += drawn > 0
            copies[row] = 0
        return size

    groups, n_groups = g.spare_entries, 0
    for row in range(g.sampling.n_rows):
        group, drawn = groups[twins[row]], copies[row]
        if twins[row] == n_groups:
            group.row, group.count, group.weight, group.target = row, 0, 0.0, targets[row]
            n_groups += 1
        group.count += drawn > 0
        group.weight += weights[row] if weighted else float(drawn)
        copies[row] = 0
    for i in range(n_groups):
        entries[size] = groups[i]
        size += groups[i].count > 0
    return size
