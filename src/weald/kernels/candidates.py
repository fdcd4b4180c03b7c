"""Drawing a node's candidate columns, and sending them to the search four at a time."""

from weald.kernels.columns import read_batch
from weald.kernels.criteria import RULED_OUT, TIE
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.vectors import LANES, bits, load, lowest_bit, where
from weald.kernels.randomness import below, draw
from weald.kernels.state import NO_LANE, Batch, Draft, Grower

# A node's draws 0 and 1 seed its children, and the next ones pick columns. Draw -1 - j belongs
# to column j, so that a random cut does not depend on the batch that it falls in.
_COLUMN_DRAWS = 2
MEETING_DRAW, DEALING_DRAW = 2**40, 2**40 + 1  # past all of those
_REMEMBERED_COLUMNS = 63  # bits in `Draft.constant`


@inlined
def column_draw(batch: Batch, lane: int) -> int:
    return draw(batch.stream, -1 - batch.columns[lane])


@kernel
def find_split(g: Grower, draft: Draft) -> None:
    """Search `max_features` random columns, and further ones until one is not constant."""
    draws, searched = g.draws, False
    draws.pool, draws.size, draws.n_drawn = g.columns_in_use, g.n_columns_in_use, 0
    draws.wanted, g.batch.stream, g.split.merit = g.limits.max_features, draft.stream, RULED_OUT
    if g.table.is_sparse:
        invoke(g.parts.enter_sparse_node, g)
    while draws.n_drawn < (draws.wanted if searched else draws.size) and not g.stop[0]:
        is_extra = draws.n_drawn >= draws.wanted
        n_lanes = _draw_batch(g, draft, draws.size if is_extra else draws.wanted)
        if n_lanes and _read_batch(g, draft, n_lanes):
            if is_extra:
                g.batch.live &= -g.batch.live  # only the first
            merit, searched = g.split.merit, True
            invoke(g.parts.search, g)
            _keep_codes(g, g.split.merit > merit)
        if g.table.is_sparse:
            g.node, g.kept_lane = g.sparse.whole, NO_LANE
        if g.split.merit * TIE >= g.node.ceiling:
            break
    order, swaps = draws.order, draws.swaps
    for i in range(draws.n_drawn):
        order[i], order[swaps[i]] = i, swaps[i]


@inlined
def _draw_batch(g: Grower, draft: Draft, most_drawn: int) -> int:
    """Go on shuffling until the batch is full. Columns known to be constant take no lane."""
    draws, columns, sparse, n_lanes = g.draws, g.batch.columns, g.sparse, 0
    pool, order, swaps, size, n_drawn = (
        draws.pool,
        draws.order,
        draws.swaps,
        draws.size,
        draws.n_drawn,
    )
    stream, constant, knows_columns = draft.stream, draft.constant, sparse.knows_columns
    while n_lanes < LANES and n_drawn < most_drawn:
        other = n_drawn + below(draw(stream, _COLUMN_DRAWS + n_drawn), size - n_drawn)
        columns[n_lanes] = column = pool[order[other]]
        order[other], swaps[n_drawn] = order[n_drawn], other
        is_constant = constant >> min(column, _REMEMBERED_COLUMNS) & 1
        if knows_columns:
            is_constant |= sparse.column_stamps[column] != sparse.stamp
        n_lanes, n_drawn = n_lanes + 1 - is_constant, n_drawn + 1
    draws.n_drawn = n_drawn
    for lane in range(1, LANES):
        columns[lane] = columns[max(min(lane, n_lanes - 1), 0)]
    return n_lanes


@inlined
def _read_batch(g: Grower, draft: Draft, n_lanes: int) -> int:
    """Read the batch, remember which of its columns are constant, and return the live lanes."""
    batch, categorical = g.batch, 0
    if g.table.is_sparse:
        invoke(g.parts.read_sparse_batch, g, n_lanes)
    else:
        read_batch(g)
    used = (1 << n_lanes) - 1
    for lane in range(LANES):
        categorical |= g.table.is_categorical[batch.columns[lane]] << lane
        column = min(batch.columns[lane], _REMEMBERED_COLUMNS)
        draft.constant |= ((used & ~batch.live) >> lane & (column < _REMEMBERED_COLUMNS)) << column
    batch.live &= used
    batch.categorical = categorical
    return batch.live


@inlined
def _keep_codes(g: Grower, has_won: bool) -> None:
    """Swap a winning batch's codes out of the next one's way, for `apply_split`."""
    batch, codes, kept = g.batch, g.batch.codes, g.kept_codes
    batch.codes, g.kept_codes = where(has_won, kept, codes), where(has_won, codes, kept)
    g.kept_lane = where(
        has_won, lowest_bit(bits(load(batch.columns, 0) == g.split.column)), g.kept_lane
    )
