"""Two sorts: a network for four small columns at once, and one for a list of any length."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from weald.kernels.native.compiler import inlined, routine
from weald.kernels.native.memory import Buffer
from weald.kernels.native.vectors import (
    LANES,
    bit_length,
    exchanger,
    splat,
    store,
)
from weald.kernels.state import MOST_SORTED

DIGIT_BITS = 8
_MOST_COUNTED = 40


def _network(size: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort, depth first so that few values are in use at a time."""

    def merge(a: list[int], b: list[int]) -> Iterator[tuple[int, int]]:
        if len(a) == 1:
            yield a[0], b[0]
            return
        yield from merge(a[::2], b[::2])
        yield from merge(a[1::2], b[1::2])
        yield from zip((a + b)[1::2], (a + b)[2::2], strict=False)

    def sort(places: list[int]) -> Iterator[tuple[int, int]]:
        if half := len(places) // 2:
            yield from sort(places[:half])
            yield from sort(places[half:])
            yield from merge(places[:half], places[half:])

    return (pair for pair in sort([*range(1 << (size - 1).bit_length())]) if pair[1] < size)


_sort_4, _sort_8, _sort_16, _sort_24, _sort_32, _sort_48, _sort_64 = (
    exchanger(list(_network(size))) for size in (4, 8, 16, 24, 32, 48, MOST_SORTED)
)


@inlined
def sort_lanes(keys: Buffer[np.int32], size: int) -> None:
    """Sort each lane of `keys[row, lane]`, without a branch that depends on them.

    It writes over as many as 16 further rows.
    """
    for row in range(size, size + 4):
        store(keys, row * LANES, splat(2**31 - 1))
    if size <= 4:
        _sort_4(keys)
    elif size <= 8:
        _sort_8(keys)
    else:
        for row in range(size + 4, size + 16):
            store(keys, row * LANES, splat(2**31 - 1))
        if size <= 16:
            _sort_16(keys)
        elif size <= 24:
            _sort_24(keys)
        elif size <= 32:
            _sort_32(keys)
        elif size <= 48:
            _sort_48(keys)
        else:
            _sort_64(keys)


@routine
def sort_keys(g: Any, size: int) -> Buffer[np.int64]:
    """Sort `g.keys`, and return the buffer that holds the result: it, or `g.spare_keys`.

    A key is a sort value under 2**31 in its high half, and a tag that rises in its low half.
    """
    keys, spare, counts = g.keys, g.spare_keys, g.digit_counts
    if size <= _MOST_COUNTED:
        for i in range(size):
            key, place = keys[i], 0
            for j in range(size):
                place += keys[j] < key
            spare[place] = key
        return spare

    differing = 0
    for i in range(size):
        differing |= keys[i] ^ keys[0]
    shift, mask = 32, (1 << DIGIT_BITS) - 1
    while shift < bit_length(differing):
        for digit in range(mask + 1):
            counts[digit] = 0
        for i in range(size):
            counts[keys[i] >> shift & mask] += 1
        place = 0
        for digit in range(mask + 1):
            counts[digit], place = place, place + counts[digit]
        for i in range(size):
            digit = keys[i] >> shift & mask
            spare[counts[digit]] = keys[i]
            counts[digit] += 1
        keys, spare, shift = spare, keys, shift + DIGIT_BITS
    return keys
