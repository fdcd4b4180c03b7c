"""Searching one node on several threads, for trees that are grown one after another.

The node's columns are dealt into shares whose number does not depend on the threads.
"""

import numpy as np

from weald.kernels.candidates import DEALING_DRAW
from weald.kernels.criteria import RULED_OUT, TIE
from weald.kernels.native.compiler import also_inlined, invoke, kernel
from weald.kernels.native.memory import Buffer, Shared, Struct, tail
from weald.kernels.native.vectors import LANES
from weald.kernels.randomness import below, draw
from weald.kernels.state import NO_LANE, Draft, Grower, Split
from weald.kernels.team import Team, share

MOST_SHARES = 16
_FEWEST_CELLS = 2**13


class Panel(Struct):
    team: Shared[Team]
    lead: Shared[Grower]
    growers: Buffer[Shared[Grower]]  # a worker's scratch memory
    draft: Draft
    columns: Buffer[np.int32]
    n_shares: int
    splits: Buffer[Split]  # the best of each share
    levels: Buffer[np.int64]  # [share, place]
    most_levels: int


@also_inlined
def may_share(n_entries: int, n_columns: int) -> bool:
    return n_columns > LANES and n_entries * n_columns >= _FEWEST_CELLS


@kernel
def find_split_together(g: Grower, draft: Draft) -> None:
    panel, n_columns, wanted = g.panel, g.table.n_columns, g.limits.max_features
    if not may_share(g.node.size, wanted):
        invoke(g.parts.find_split_alone, g, draft)
        return
    columns, stream = panel.columns, draw(draft.stream, DEALING_DRAW)
    for i in range(n_columns):
        columns[i] = i
    for i in range(wanted):
        other = i + below(draw(stream, i), n_columns - i)
        columns[i], columns[other] = columns[other], columns[i]
    panel.lead, panel.draft, panel.n_shares = (
        g,
        draft,
        min((wanted + LANES - 1) // LANES, MOST_SHARES),
    )
    share(panel.team, g.parts.search_share, panel, panel.n_shares, 2 * g.node.size * wanted)

    g.split.merit, g.kept_lane = RULED_OUT, NO_LANE
    for number in range(panel.n_shares):
        if panel.splits[number].merit > max(g.split.merit * TIE, RULED_OUT):
            g.split = panel.splits[number]
    if g.split.merit < 0 and wanted < n_columns:  # the columns drawn may all be constant
        invoke(g.parts.find_split_alone, g, draft)
    elif g.table.is_sparse:
        g.draws.wanted = 0
        invoke(g.parts.enter_sparse_node, g)


@kernel
def search_share(panel: Panel, number: int, worker: int) -> None:
    g, wanted = panel.growers[worker], panel.lead.limits.max_features
    n_batches = (wanted + LANES - 1) // LANES
    first = number * n_batches // panel.n_shares * LANES
    end = min((number + 1) * n_batches // panel.n_shares * LANES, wanted)
    g.columns_in_use = tail(panel.columns, first)
    g.n_columns_in_use = g.limits.max_features = end - first
    g.node, g.min_leaf_weight, g.drafts[0] = (
        panel.lead.node,
        panel.lead.min_leaf_weight,
        panel.draft,
    )
    g.split.levels = tail(panel.levels, number * panel.most_levels)
    invoke(g.parts.find_split_alone, g, g.drafts[0])
    panel.splits[number] = g.split
