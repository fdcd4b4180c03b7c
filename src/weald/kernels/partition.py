"""Carrying out the best split: moving the entries, and writing the test that the model keeps."""

import numpy as np
from numba import uint32

from weald.kernels.columns import NO_CODE, read_column
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import (
    LANES,
    greater,
    lane_sum,
    largest,
    lesser,
    load,
    splat,
    store,
    vector,
    where,
)
from weald.kernels.sorting import sort_keys
from weald.kernels.state import COUNT, LEFT, MISSING, RIGHT, UNSEEN, Draft, Grower


@kernel
def apply_split(g: Grower, draft: Draft) -> None:
    split = g.split
    if g.table.is_sparse:
        invoke(g.parts.read_sparse_column, g, split.column)
    else:
        read_column(g, split.column, g.batch.codes)
    note_split(g, draft)
    first = MISSING + 1 if draft.missing_side == RIGHT else MISSING
    _measure_sides(g, draft, first, split.code)
    _move_entries(g, draft, first, split.code)


@inlined
def note_split(g: Grower, draft: Draft) -> None:
    split = g.split
    draft.column, draft.missing_side = split.column, split.missing_side
    draft.threshold, draft.by_level = split.threshold, split.n_levels > 0
    if draft.by_level:
        invoke(g.parts.split_levels, g, draft)


@inlined
def other_half(g: Grower, start: int) -> int:
    half = size_of(g.entries) >> 1
    return where(start < half, start + half, start - half)


@inlined
def _measure_sides(g: Grower, draft: Draft, first: int, cut: int) -> None:
    """Count the codes from `first` to `cut`, and find those nearest to the cut."""
    codes, size = g.batch.codes, g.node.size
    n_left, below, above = splat(0), splat(MISSING), splat(NO_CODE)
    for at in range(0, size, LANES):
        code = where(vector(0, 1, 2, 3) + at < size, load(codes, at), NO_CODE)
        n_left += where((code >= first) & (code <= cut), 1, 0)
        below = greater(below, where(code <= cut, code, MISSING))
        above = lesser(above, where(code <= cut, NO_CODE, code))
    draft.left_size = lane_sum(n_left)
    draft.below, draft.above = largest(below), -largest(0 - above)


@inlined
def _move_entries(g: Grower, draft: Draft, first: int, cut: int) -> None:
    """Put the left side first. The order is stable, so that reads keep going forward in memory."""
    node, codes, start = g.node, g.batch.codes, other_half(g, draft.start)
    entries, channels = node.entries, node.channels
    new_entries, new_channels = tail(g.entries, start), tail(g.channels, start * LANES)
    left, right = 0, draft.left_size
    for i in range(node.size):
        is_left = uint32(codes[i] - first) <= uint32(cut - first)
        place = where(is_left, left, right + i - left)
        new_entries[place] = entries[i]
        store(new_channels, place * LANES, load(channels, i * LANES))
        left += is_left


@kernel
def split_levels(g: Grower, draft: Draft) -> None:
    """Store the set of a level split, and recode the column so that it is a cut after LEFT."""
    codes, sides, left_count = g.batch.codes, mark_sides(g), 0.0
    for i in range(g.node.size):
        codes[i] = sides[codes[i]]
        left_count += g.node.channels[i * LANES + COUNT] * (codes[i] == LEFT)
    g.split.code = LEFT
    store_level_set(g, draft, left_count)


@inlined
def mark_sides(g: Grower) -> Buffer[np.int32]:
    """The side of each code under the best split, until `store_level_set` clears them."""
    for place in range(g.split.n_levels):
        g.level_slots[g.split.levels[place]] = LEFT if place < g.split.code else RIGHT
    return g.level_slots


@inlined
def store_level_set(g: Grower, draft: Draft, left_count: float) -> None:
    """Levels that the node lacks go with the missing values."""
    split, sides = g.split, g.level_slots
    draft.missing_side = sides[MISSING]
    if draft.missing_side == UNSEEN:
        draft.missing_side = LEFT if 2 * left_count > g.node.count else RIGHT

    values, size = tail(g.table.values, g.table.value_starts[split.column]), 0
    for place in range(split.n_levels):
        code = split.levels[place]
        level = int(values[code]) if code != MISSING else 0
        g.keys[size] = level << 32 | size
        size += sides[code] != draft.missing_side
        sides[code] = 0
    keys, words, start = sort_keys(g, size), g.draft_sets, g.n_set_words
    draft.threshold = start
    if start + size + 1 > size_of(words):
        g.is_full = True
        return
    end = start
    for i in range(size):
        level = keys[i] >> 32
        if end == start or words[end] >> 32 != level >> 5:
            end += 1
            words[end] = level >> 5 << 32
        words[end] |= 1 << (level & 31)
    words[start], g.n_set_words = end - start, end + 1
