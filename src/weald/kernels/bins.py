"""The one binner behind `max_bins`.

Bins hold about equal numbers of rows, except that far outliers are cut off first and that a
frequent value shares its bin with no rare one.
"""

import math

import numpy as np

from weald.kernels.native.compiler import inlined, kernel, routine
from weald.kernels.native.memory import Buffer, Struct, size_of, tail
from weald.kernels.native.vectors import bit_length, where
from weald.kernels.ranks import Block
from weald.kernels.state import MISSING

_FAR = 0.5  # a gap is far if it is this share of its distance from the bulk of the column
_LARGEST = 2.0**1020  # leaves room for differences
_GUIDE_BITS = 12


class Binner(Struct):
    most_bins: Buffer[np.int64]  # of each column
    unlisted: Buffer[np.int64]  # for each column, further rows that equal its first cell
    edges: Buffer[np.float64]  # laid out as the block's values, the threshold above each bin
    # For the distinct values of one column:
    counts: Buffer[np.int32]
    is_end: Buffer[np.uint8]  # of a bin


@inlined
def midpoint(lower: float, upper: float) -> float:
    """A threshold that is at least `lower` and less than `upper`."""
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


@kernel
def bin_columns(block: Block, binner: Binner) -> None:
    """Give each cell the number of its bin, from 1. A bin stands for its middle value."""
    n_written = 0
    for column in range(size_of(block.n_values)):
        values, edges = tail(block.values, n_written), tail(binner.edges, n_written)
        size, n_rows = _count_values(block, binner, column, values)
        n_bins = _choose_bins(binner, column, values, edges, size, n_rows)
        block.n_values[column], n_written = n_bins, n_written + n_bins
        _find_bins(block, column, edges, n_bins)


@kernel
def bin_counted(binner: Binner, values: Buffer[np.float64], n_rows: int) -> int:
    """The bins of one column, from its distinct values and their `counts`. Returns their number."""
    return _choose_bins(binner, 0, values, binner.edges, size_of(values), n_rows)


@kernel
def find_bins(block: Block, edges: Buffer[np.float64]) -> None:
    """Give the cells of one column the numbers of their bins."""
    _find_bins(block, 0, edges, size_of(edges))


@inlined
def _choose_bins(
    binner: Binner,
    column: int,
    values: Buffer[np.float64],
    edges: Buffer[np.float64],
    size: int,
    n_rows: int,
) -> int:
    is_end, most = binner.is_end, binner.most_bins[column]
    for i in range(size):
        is_end[i] = (size <= most) | (i == size - 1)
    if size > most:
        n_left = most - _end_at_far_gaps(binner, values, size, n_rows, (most + 1) // 4)
        _end_by_rows(binner, size, n_rows, n_left)
    n_bins = first = 0
    for i in range(size):
        if is_end[i]:
            edges[n_bins] = midpoint(values[i], values[i + 1]) if i < size - 1 else math.inf
            values[n_bins] = values[(first + i) >> 1]
            n_bins, first = n_bins + 1, i + 1
    return n_bins


@inlined
def _count_values(
    block: Block, binner: Binner, column: int, values: Buffer[np.float64]
) -> tuple[int, int]:
    """List the distinct values and their `counts`. Returns their number, and that of the rows."""
    ordered, counts, start, end = (
        block.values,
        binner.counts,
        block.starts[column],
        block.starts[column + 1],
    )
    while end > start and math.isnan(ordered[end - 1]):
        end -= 1
    size, count, previous = 0, 0, math.nan
    for i in range(start, end):
        value = ordered[i]
        size, count = size + (value != previous), where(value != previous, 1, count + 1)
        values[size - 1], counts[size - 1], previous = value, count, value
    for i in range(size if binner.unlisted[column] else 0):
        counts[i] += binner.unlisted[column] * (values[i] == block.cells[start])
    return size, end - start + binner.unlisted[column]


@inlined
def _tame(value: float) -> float:
    return min(max(value, -_LARGEST), _LARGEST)


@routine
def _end_at_far_gaps(
    binner: Binner, values: Buffer[np.float64], size: int, n_rows: int, most: int
) -> int:
    """End a bin at up to `most` of the farthest gaps, and return their number."""
    counts, is_end, middle, below = binner.counts, binner.is_end, 0, binner.counts[0]
    while 2 * below < n_rows:
        middle, below = middle + 1, below + counts[middle + 1]
    median, bulk = _tame(values[middle]), _tame(values[size * 3 // 4]) - _tame(values[size // 4])
    far, n_ends = _FAR, size
    while n_ends > most:
        n_ends = 0
        for i in range(size - 1):
            lower, upper = _tame(values[i]), _tame(values[i + 1])
            distance = min(abs(lower - median), abs(upper - median))
            is_end[i] = is_far = upper - lower > far * (distance + bulk)
            n_ends += is_far
        far *= max(1.5, far / 16)
    return n_ends


@routine
def _end_by_rows(binner: Binner, size: int, n_rows: int, n_bins: int) -> None:
    """End bins around the values that would fill one alone, then at equal shares of the rest."""
    counts, is_end = binner.counts, binner.is_end
    frequent, n_ends = n_rows / n_bins / 1.25, n_bins
    while n_ends >= n_bins:
        frequent, n_ends = frequent * 1.25, 0
        for i in range(size - 1):
            n_ends += ((counts[i] >= frequent) | (counts[i + 1] >= frequent)) & (is_end[i] == 0)
    n_ordinary = 0
    for i in range(size):
        n_ordinary += counts[i] * (counts[i] < frequent)
    n_shares, share, below = n_bins - n_ends, 1, 0
    for i in range(size - 1):
        below += counts[i] * (counts[i] < frequent)
        is_end[i] |= (counts[i] >= frequent) | (counts[i + 1] >= frequent)
        while share < n_shares and (below * n_shares >= share * n_ordinary or i == size - 2):
            is_end[i], share = 1, share + 1


@inlined
def _find_bins(block: Block, column: int, edges: Buffer[np.float64], n_bins: int) -> None:
    """A guide over equal steps of the range gives the first and last bin that a value may be in."""
    cells, codes, guide = block.cells, block.codes, block.slots
    start, end = block.starts[column], block.starts[column + 1]
    n_steps = 1 << min(bit_length(end - start) - 1, bit_length(n_bins) + 4, _GUIDE_BITS)
    origin, scale = 0.0, 0.0
    if n_bins > 2:  # the outermost bins may lie far away
        origin = _tame(edges[n_bins >> 5])
        span = _tame(edges[n_bins - 2 - (n_bins >> 5)]) - origin
        scale = n_steps * 0.875 / max(span, 1e-300)
    for step in range(n_steps + 1):
        guide[step] = 0
    for edge in range(n_bins - 1):
        guide[_step(edges[edge], origin, scale, n_steps) + 1] += 1
    for step in range(n_steps):
        guide[step + 1] += guide[step]
    for i in range(start, end):
        value = cells[i]
        step = _step(value, origin, scale, n_steps)
        low, high = guide[step], guide[step + 1]
        while high - low > 1:
            middle = (low + high) >> 1
            is_above = value > edges[middle]
            low, high = where(is_above, middle + 1, low), where(is_above, high, middle)
        codes[i] = where(value == value, low + 1 + (value > edges[low]), MISSING)


@inlined
def _step(value: float, origin: float, scale: float, n_steps: int) -> int:
    """It never falls as the value rises. NaN gives 0."""
    place = (value - origin) * scale + n_steps / 16
    place = where(place > 0, place, 0.0)
    return int(where(place < n_steps - 1, place, n_steps - 1.0))
