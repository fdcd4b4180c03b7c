"""Drawing a tree's bag. Bags are never stored: the same stream gives the same bag again."""

import numpy as np

from weald.kernels.native.compiler import kernel, routine
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.native.vectors import LANES, add_to, load, splat, store, vector
from weald.kernels.randomness import below, draw, fraction
from weald.kernels.state import COUNT, Draft, Grower, Sampling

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
    """Write the root's entries in row order, with their COUNT and WEIGHT."""
    copies, entries, channels, twins = g.copies, g.entries, g.channels, g.twin_groups
    _count_copies(g.sampling, tree_stream, copies)
    weights, targets, size = g.sampling.weights, g.targets, 0
    if size_of(twins) == 0:
        for row in range(g.sampling.n_rows):
            drawn, copies[row] = copies[row], 0
            weight = drawn * (weights[row] if size_of(weights) else 1.0)
            entries[size].row = row
            store(channels, size * LANES, vector(1.0, weight, 0.0, 0.0))
            size += weight > 0
    else:
        n_groups = 0
        for row in range(g.sampling.n_rows):
            drawn, copies[row], group = copies[row], 0, twins[row]
            weight = drawn * (weights[row] if size_of(weights) else 1.0)
            if group == n_groups:
                entries[group].row, n_groups = row, n_groups + 1
                store(channels, group * LANES, splat(0.0))
            add_to(channels, group * LANES, vector(1.0 * (weight > 0), weight, 0.0, 0.0))
        for group in range(n_groups):
            entries[size].row = entries[group].row
            store(channels, size * LANES, load(channels, group * LANES))
            size += channels[size * LANES + COUNT] > 0
    for i in range(size):
        entries[i].target = target = targets[entries[i].row]
        entries[i].label = int(target) if g.n_classes else 0
    root.start, root.size = 0, size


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
