"""Turning columns into codes, and finding equal rows."""

import math

import numpy as np
from numba import int64, uint64

from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Struct, prefetch, size_of, tail, word_at
from weald.kernels.native.vectors import bit_length, float_bits, where
from weald.kernels.randomness import draw
from weald.kernels.state import MISSING

_AHEAD, _CACHED_VALUES = 12, 2**15


@inlined
def _slot(value: float, n_bits: int) -> int:
    pattern = uint64(float_bits(value + 0.0))  # the addition turns -0.0 into 0.0
    mixed = (pattern ^ (pattern >> uint64(32))) * uint64(0x9E3779B97F4A7C15)
    return int64(mixed >> uint64(64 - n_bits))


class Block(Struct):
    """Some columns to encode. Each array runs through one column after another."""

    starts: Buffer[np.int64]
    cells: Buffer[np.float64]
    codes: Buffer[np.int32]
    # This starts as each column sorted, and ends with the value that each code stands for.
    values: Buffer[np.float64]
    n_values: Buffer[np.int64]
    slots: Buffer[np.int32]  # a power of two of them, and more than the cells of a column


@kernel
def rank_columns(block: Block) -> None:
    """Give each cell the rank of its value in its column, counting from 1."""
    cells, codes, slots, n_written = block.cells, block.codes, block.slots, 0
    for column in range(size_of(block.n_values)):
        values, count, previous = tail(block.values, n_written), 0, math.nan
        for i in range(block.starts[column], block.starts[column + 1]):
            values[count] = value = block.values[i]
            count += (value != previous) & (value == value)
            previous = value
        block.n_values[column], n_written = count, n_written + count

        n_bits = min(bit_length(count) + 3, bit_length(size_of(slots)) - 1)
        mask = (1 << n_bits) - 1
        for slot in range(mask + 1):
            slots[slot] = MISSING
        ahead, last = _AHEAD * (count > _CACHED_VALUES), block.starts[column + 1] - 1
        for rank in range(count):
            if ahead:
                prefetch(slots, _slot(values[min(rank + ahead, count - 1)], n_bits))
            slot = _slot(values[rank], n_bits)
            while slots[slot] != MISSING:
                slot = (slot + 1) & mask
            slots[slot] = rank + 1
        for i in range(block.starts[column], block.starts[column + 1]):
            value, code = cells[i], MISSING
            if ahead:
                prefetch(slots, _slot(cells[min(i + 2 * ahead, last)], n_bits))
                prefetch(values, slots[_slot(cells[min(i + ahead, last)], n_bits)] - 1)
            if not math.isnan(value):
                slot = _slot(value, n_bits)
                while values[slots[slot] - 1] != value:
                    slot = (slot + 1) & mask
                code = slots[slot]
            codes[i] = code


@kernel
def group_twins(
    by_row: Buffer[np.uint8],
    row_size: int,
    targets: Buffer[np.float64],
    slots: Buffer[np.int32],
    groups: Buffer[np.int32],
    most_groups: int,
) -> bool:
    """Number the distinct rows in order of appearance, unless there are over `most_groups`.

    `slots` is a hash table of zeros, whose size is a power of two and more than `most_groups`.
    """
    mask, n_groups = size_of(slots) - 1, 0
    for row in range(size_of(groups)):
        cells, digest = tail(by_row, row * row_size), float_bits(targets[row])
        for at in range(0, row_size, 4):
            digest = draw(digest, word_at(cells, at) & ((1 << 8 * min(row_size - at, 4)) - 1))
        slot = digest & mask
        while slots[slot]:
            other = slots[slot] - 1
            differs = int(targets[other] != targets[row])
            for at in range(row_size):
                differs |= by_row[other * row_size + at] ^ cells[at]
            if not differs:
                break
            slot = (slot + 1) & mask
        if slots[slot]:
            groups[row] = groups[slots[slot] - 1]
        elif n_groups == most_groups:
            return False
        else:
            slots[slot], groups[row], n_groups = row + 1, n_groups, n_groups + 1
    return True


@kernel
def digest_rows(
    cells: Buffer[np.float64],
    columns: Buffer[np.int32],
    starts: Buffer[np.int64],
    targets: Buffer[np.float64],
    digests: Buffer[np.uint32],
) -> None:
    """Hash each row's non-zero cells as float32, and its target.

    Without `columns`, a row lists all its cells.
    """
    for row in range(size_of(digests)):
        digest, start = draw(float_bits(targets[row] + 0.0), -1), starts[row]
        for i in range(start, starts[row + 1]):
            pattern = where(math.isnan(cells[i]), -1, float_bits(np.float64(np.float32(cells[i]))))
            column = columns[i] if size_of(columns) else i - start
            digest += where(cells[i] == 0, 0, draw(pattern, column))
        digests[row] = digest >> 32
