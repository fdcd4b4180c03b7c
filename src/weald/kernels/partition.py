"""Carrying out the best split: moving the entries, and writing the test that the model keeps."""

import math

from weald.kernels.columns import read_column
from weald.kernels.fitted import BY_LEVEL, FLAG_BITS, MISSING_LEFT
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import size_of, tail
from weald.kernels.native.vectors import where
from weald.kernels.sorting import sort_keys
from weald.kernels.state import LEFT, MISSING, RIGHT, UNSEEN, Draft, Grower, Table

_WRAP = 0xFFFFFFFF


@inlined
def apply_split(g: Grower, draft: Draft) -> None:
    split = g.split
    read_column(g, split.column, g.batch.codes)
    if split.n_levels:
        invoke(g.parts.split_levels, g, draft)
        return
    below, above = _move_entries(g, draft, split.code)
    draft.threshold = split.threshold
    if above == MISSING:
        draft.threshold = math.inf
    elif math.isnan(split.threshold) or size_of(g.table.edges):
        draft.threshold = _threshold_between(g.table, split.column, below, above, split.code)


@inlined
def _move_entries(g: Grower, draft: Draft, cut: int) -> tuple[int, int]:
    """Put the left side first, in a stable order, so that reads keep going forward in memory.

    Returns the codes on either side of the cut; the second is MISSING if no other lies above.
    """
    node, split, codes = g.node, g.split, g.batch.codes
    entries, spare = node.entries, g.spare_entries
    first = MISSING + 1 if split.missing_side == RIGHT else MISSING
    n_left, left_count, nearest_above, nearest_below = 0, 0, _WRAP, 0
    for i in range(node.size):
        code, entry = codes[i], entries[i]
        is_left = (code >= first) & (code <= cut)
        left_count += where(is_left, entry.count, 0)
        where(is_left, tail(entries, n_left), tail(spare, i - n_left))[0] = entry
        n_left += is_left
        distance = (code - cut - 1) & _WRAP  # codes up to the cut wrap around to the top
        nearest_above, nearest_below = min(nearest_above, distance), max(nearest_below, distance)
    for i in range(node.size - n_left):
        entries[n_left + i] = spare[i]

    if split.missing_side == UNSEEN:
        split.missing_side = LEFT if 2 * left_count > node.count else RIGHT
    draft.middle = draft.start + n_left
    draft.test = split.column << FLAG_BITS | (MISSING_LEFT if split.missing_side == LEFT else 0)
    return (nearest_below + cut + 1) & _WRAP, (nearest_above + cut + 1) & _WRAP


@inlined
def _threshold_between(table: Table, column: int, below: int, above: int, cut: int) -> float:
    start = table.value_starts[column]
    if size_of(table.edges):
        return table.edges[start + (below + above - 1) // 2]
    lower, upper = table.values[start + below], table.values[start + above]
    middle = lower / 2 + upper / 2
    return middle if lower <= middle < upper else lower


@kernel
def split_levels(g: Grower, draft: Draft) -> None:
    """Apply a split into two sets of levels. Levels that the node lacks go with the missing."""
    split, codes, sides = g.split, g.batch.codes, g.level_slots
    split.missing_side = UNSEEN
    for place in range(split.n_levels):
        sides[split.levels[place]] = side = LEFT if place < split.code else RIGHT
        if split.levels[place] == MISSING:
            split.missing_side = side
    for i in range(g.node.size):
        codes[i] = sides[codes[i]]
    _move_entries(g, draft, LEFT)

    size = 0
    for place in range(split.n_levels):
        code = split.levels[place]
        g.keys[size] = (code - 1) << 32 | size
        size += sides[code] != split.missing_side
        sides[code] = 0
    keys, words, start = sort_keys(g, size), g.draft_sets, g.n_set_words
    draft.test |= BY_LEVEL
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
