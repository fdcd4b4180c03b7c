"""Carrying out the best split: moving the entries, and writing the test that the model keeps."""

import numpy as np
from numba import uint32

from weald.kernels.columns import NO_CODE
from weald.kernels.entries import count_of
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import Buffer, size_of, tail
from weald.kernels.native.vectors import (
    LANES,
    where,
)
from weald.kernels.sorting import sort_keys
from weald.kernels.state import LEFT, MISSING, NO_LANE, RIGHT, UNSEEN, Draft, Grower


@kernel
def apply_split(g: Grower, draft: Draft) -> None:
    if g.kept_lane == NO_LANE:  # only after a sparse or shared search, which set `read_column`
        g.kept_lane = 0
        invoke(g.parts.read_column, g, g.split.column)
    note_split(g, draft)
    _move_entries(g, draft)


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
def _move_entries(g: Grower, draft: Draft) -> None:
    """Part the entries, and find the codes nearest to the cut.

    The right side is written backwards, so each side's rows still run one way through memory.
    """
    entries, size, codes = g.node.entries, g.node.size, tail(g.kept_codes, g.kept_lane)
    moved, n_left = tail(g.entries, other_half(g, draft.start)), 0
    # Counted from just past the cut, the codes of the left side wrap around to the top.
    past = g.split.code + 1
    first = uint32(MISSING + (draft.missing_side == RIGHT) - past)
    below, above = uint32(MISSING - past), uint32(NO_CODE - past)
    for i in range(size):
        offset = uint32(codes[i * LANES] - past)
        below, above = where(offset > below, offset, below), where(offset < above, offset, above)
        moved[n_left + where(offset >= first, 0, size - 1 - i)] = entries[i]
        n_left += offset >= first
    draft.left_size, draft.below, draft.above = n_left, uint32(below + past), above + past


@kernel
def split_levels(g: Grower, draft: Draft) -> None:
    """Store the set of a level split, and recode the column so that it is a cut after LEFT."""
    codes, sides, left_count = tail(g.kept_codes, g.kept_lane), mark_sides(g), 0.0
    for i in range(g.node.size):
        codes[i * LANES] = side = sides[codes[i * LANES]]
        left_count += count_of(g.node.entries[i].tally) * (side == LEFT)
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
