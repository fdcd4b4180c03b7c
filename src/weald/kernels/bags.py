"""Drawing a tree's bag. Bags are never stored: the same stream gives the same bag again."""

import numpy as np

from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.native.vectors import where
from weald.kernels.randomness import below, draw, fraction
from weald.kernels.state import Draft, Grower, Sampling

BAG_DRAW, ROOT_DRAW = 0, 1  # what a tree takes from its stream


@routine
def _count_copies(sampling: Sampling, tree_stream: int, copies: Buffer[np.int32]) -> None:
    stream, n_rows = draw(tree_stream, BAG_DRAW), sampling.n_rows
    cumulative, guide = sampling.cumulative, sampling.guide
    if sampling.n_draws == 0:
        for row in range(n_rows):
            copies[row] = 1
    elif not sampling.replace:
        n_wanted = sampling.n_draws
        for row in range(n_rows):
            copies[row] = is_taken = below(draw(stream, row), n_rows - row) < n_wanted
            n_wanted -= is_taken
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


@kernel
def fill_bag(g: Grower, tree_stream: int, root: Draft) -> None:
    """Write the root's entries in row order."""
    copies, entries, twins, size = g.copies, g.entries, g.twin_groups, 0
    _count_copies(g.sampling, tree_stream, copies)
    g.node.weights = _weigh_copies(g) if size_of(g.sampling.weights) else g.sampling.weights
    if size_of(twins) == 0:
        for row in range(g.sampling.n_rows):
            drawn, copies[row] = copies[row], 0
            entries[size].row, entries[size].tally = row, drawn << 32 | 1
            size += drawn > 0
    else:
        firsts = g.first_twins
        for group in range(size_of(firsts)):
            entries[group].tally = 0
        for row in range(g.sampling.n_rows):
            drawn, copies[row] = copies[row], 0
            entries[twins[row]].tally += drawn << 32 | (drawn > 0)
        for group in range(size_of(firsts)):
            entries[size].row, entries[size].tally = firsts[group], entries[group].tally
            size += entries[size].tally > 0
    targets = g.targets
    for i in range(size if g.n_classes else 0):
        entries[i].label = int(targets[entries[i].row])
    root.start, root.size = 0, size


@inlined
def _weigh_copies(g: Grower) -> Buffer[np.float64]:
    """Each entry's weight, by its row. Copies that weigh nothing are taken back."""
    copies, weights, twins, firsts = g.copies, g.sampling.weights, g.twin_groups, g.first_twins
    row_weights = g.row_weights
    for row in range(g.sampling.n_rows):
        row_weights[row] = weight = copies[row] * weights[row]
        copies[row] *= weight > 0
    for row in range(size_of(twins)):
        first = firsts[twins[row]]
        row_weights[first] += where(first == row, 0.0, row_weights[row])
    return row_weights


@kernel
def mark_bags(
    sampling: Sampling, streams: Buffer[np.int64], copies: Buffer[np.int32], marks: Buffer[np.uint8]
) -> None:
    """Set bit `row & 7` of `marks[tree, row >> 3]` for the rows in each tree's bag.

    `copies` has a zero for each bit of a tree.
    """
    n_bytes = size_of(copies) >> 3
    for tree in range(size_of(streams)):
        _count_copies(sampling, streams[tree], copies)
        for at in range(n_bytes):
            byte = 0
            for bit in range(8):
                byte |= (copies[8 * at + bit] > 0) << bit
                copies[8 * at + bit] = 0
            marks[tree * n_bytes + at] = byte
