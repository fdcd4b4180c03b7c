"""Listing the training targets in each row's leaves, so that every tree fills as many slots.

A leaf's value is its one target, or else a tag: TAG, with low bits that say where its samples start
and, in the last SIZE_BITS, how many they are.
"""

import numpy as np

from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import float_bits, where

TAG, SIZE_BITS = -(2.0**1023), 5
_PLACE = 2**52 - 1


@inlined
def _sample_count(value: float) -> int:
    return where(value <= TAG, float_bits(value) & (1 << SIZE_BITS) - 1, 0)


@kernel
def count_slots(values: Buffer[np.float64], widths: Buffer[np.int64]) -> None:
    """The most samples among each row of `values[row, tree]`; 0 if it has no tag."""
    n_trees = size_of(values) // size_of(widths)
    for row in range(size_of(widths)):
        width, own = 0, tail(values, row * n_trees)
        for tree in range(n_trees):
            width = max(width, _sample_count(own[tree]))
        widths[row] = width


@kernel
def fill_slots(
    values: Buffer[np.float64], samples: Buffer[np.float64], slots: Buffer[np.float64]
) -> None:
    """Write `slots[row, tree, slot]`."""
    width, at = size_of(slots) // size_of(values), 0
    for cell in range(size_of(values)):
        value, end = values[cell], at + width
        first, size = (float_bits(value) & _PLACE) >> SIZE_BITS, _sample_count(value)
        while at < end:
            slots[at] = samples[first + (at & size - 1)] if size else value
            at += 1
