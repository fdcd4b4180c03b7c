"""Two sorts: a network for four small columns at once, and one for a list of any length."""

import functools
from typing import Any

import numpy as np

from weald.kernels.native.compiler import inlined, routine
from weald.kernels.native.memory import Buffer
from weald.kernels.native.vectors import LANES, bit_length, greater, lesser, load, store
from weald.kernels.state import MOST_SORTED, Grower

DIGIT_BITS = 8
_MOST_COUNTED = 40


@functools.cache
def sorting_networks() -> tuple[np.ndarray, np.ndarray]:
    """Batcher's merge-exchange network for each size: offsets in pairs, and where each starts."""
    networks = [np.empty((0, 2), np.uint8)] * 2
    for size_bits in range(1, MOST_SORTED.bit_length()):
        full, pairs = 1 << size_bits, []
        for p in (1 << bit for bit in reversed(range(size_bits))):
            q, r, distance = full // 2, 0, p
            while distance:
                pairs += [(i, i + distance) for i in range(full - distance) if i & p == r]
                q, r, distance = q // 2, p, q - p
        table = np.array(pairs, np.uint8)
        networks += [table[table[:, 1] < size] for size in range(full // 2 + 1, full + 1)]
    starts = np.cumsum([0] + [len(network) for network in networks], dtype=np.int32)
    return np.concatenate(networks) * np.uint8(LANES), starts


@inlined
def sort_lanes(g: Grower, keys: Buffer[np.int32], size: int) -> None:
    """Sort each lane of `keys[row, lane]`, without a branch that depends on them."""
    network = g.network
    for pair in range(g.network_starts[size], g.network_starts[size + 1]):
        i, j = network[2 * pair], network[2 * pair + 1]
        first, second = load(keys, i), load(keys, j)
        store(keys, i, lesser(first, second))
        store(keys, j, greater(first, second))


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
