"""Which columns a node may split on, under interaction constraints and column sampling."""

import math

from weald.kernels.candidates import DEALING_DRAW
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import size_of, tail
from weald.kernels.randomness import below, draw
from weald.kernels.state import Draft, Grower


@inlined
def _mark_path(g: Grower, draft: Draft, mark: int) -> int:
    """Mark the columns of the splits above a draft, and return how many marks changed."""
    on_path, n_changed = g.histograms.on_path, 0
    while draft.depth:
        draft = g.drafts[draft.parent]
        n_changed += on_path[draft.column] != mark
        on_path[draft.column] = mark
    return n_changed


@kernel
def choose_columns(g: Grower, draft: Draft) -> None:
    h, n_columns = g.histograms, g.table.n_columns
    is_allowed, on_path = tail(h.is_allowed, (draft.number & 1) * n_columns), h.on_path
    starts, members = h.interactions.group_starts, h.interactions.group_columns
    n_on_path = _mark_path(g, draft, 1)
    is_free = n_on_path < h.interactions.most_columns and size_of(starts) == 0
    for column in range(n_columns):
        is_allowed[column] = is_free | on_path[column]
    for group in range(size_of(starts) - 1):
        n_held = 0
        for at in range(starts[group], starts[group + 1]):
            n_held += on_path[members[at]]
        for at in range(starts[group], starts[group + 1]):
            is_allowed[members[at]] |= n_held == n_on_path
    _mark_path(g, draft, 0)

    n_left, stream = 0, draw(draft.stream, DEALING_DRAW)
    for column in range(n_columns):
        n_left += is_allowed[column]
    n_wanted = math.ceil(h.column_share * n_left)
    for column in range(n_columns):
        if is_allowed[column]:
            is_allowed[column] = is_taken = below(draw(stream, column), n_left) < n_wanted
            n_left, n_wanted = n_left - 1, n_wanted - is_taken
