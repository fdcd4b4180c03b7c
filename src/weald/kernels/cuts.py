"""Choosing among candidate cuts. Every search ends here, however it gathered its sums."""

import math

import numpy as np

from weald.kernels.criteria import RULED_OUT, TIE
from weald.kernels.native.compiler import inlined, invoke, routine
from weald.kernels.native.memory import Buffer
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    bits,
    lane_of,
    largest,
    load,
    lowest_bit,
    store,
    to_floats,
    transpose,
    vector,
    where,
)
from weald.kernels.state import COUNT, LEFT, RIGHT, UNSEEN, Cuts, Grower

ALL_LANES = (1 << LANES) - 1


@inlined
def in_lanes(lanes: int) -> Vector:
    """Bit i as lane i."""
    return vector(1, 2, 4, 8) & lanes != 0


@inlined
def beat_split(
    g: Grower, cuts: Cuts, n_steps: int, removed: Buffer[np.float64], lanes: int, penalty: float
) -> int:
    """If a cut in `lanes` beats the best split, take its gain and code, and return its lane.

    Returns -1 otherwise.
    """
    invoke(g.parts.score, g, cuts, n_steps, removed)
    if g.parts.constrain:
        invoke(g.parts.constrain, g, cuts, n_steps, removed)
    lane_gains = where(in_lanes(lanes), load(g.lane_gains, 0), RULED_OUT)
    gain, split = largest(lane_gains), g.split
    if gain < 0 or gain - penalty <= split.merit * TIE:
        return -1
    tied = gain * (1 / TIE)
    at = lane = lowest_bit(bits(lane_gains >= tied))
    while g.gains[at] < tied:
        at += LANES
    split.gain, split.merit, split.code = gain, gain - penalty, cuts.codes[at]
    split.threshold, split.n_levels, split.halfway = math.nan, 0, g.halfways[at]
    return lane


@inlined
def note_cut(g: Grower, lane: int, missing_side: int) -> None:
    """Complete the best split, whose code has just been taken from this lane of the batch."""
    batch, split = g.batch, g.split
    split.column, split.missing_side = batch.columns[lane], missing_side
    if split.code < batch.low[lane]:  # the missing against the rest: by convention they go right
        split.code, split.missing_side = batch.high[lane], RIGHT


@inlined
def offer(g: Grower, cuts: Cuts, n_steps: int, lanes: int, with_missing: int) -> None:
    """Try cuts along the order of the codes, with missing values on either side."""
    side, removed = RIGHT, cuts.missing if lanes & with_missing else g.zeros
    while lanes:
        lane = beat_split(g, cuts, n_steps, removed, lanes, 0.0)
        if lane >= 0:
            note_cut(g, cuts.lanes[lane], side if with_missing >> lane & 1 else UNSEEN)
        lanes = lanes & with_missing if side == RIGHT else 0
        side, removed = LEFT, g.zeros


@inlined
def list_cut(g: Grower, code: int) -> None:
    """Append the cut whose left side is `g.running` to `g.listed`."""
    cuts, running, width = g.listed, g.running, g.node.n_channels
    sums, at = cuts.sums, (cuts.size & -LANES) * width + (cuts.size & LANES - 1)
    channel = 0
    while channel < width:
        for k in range(LANES):
            sums[at + (channel + k) * LANES] = running[channel + k]
        channel += LANES
    cuts.codes[cuts.size] = code
    cuts.size += 1


@routine
def close_list(g: Grower) -> int:
    """Rule out the unused lanes of the last step, start a new list, and return the steps."""
    cuts = g.listed
    n_steps = (cuts.size + LANES - 1) // LANES
    for lane in range(cuts.size - (n_steps - 1) * LANES, LANES):
        cuts.sums[((n_steps - 1) * g.node.n_channels + COUNT) * LANES + lane] = 0.0
    cuts.size = 0
    return n_steps


@inlined
def four_items(items: Buffer[np.float64], at: Vector, channel: int) -> tuple[Vector, ...]:
    """Four channels, each holding the value of a different item in each lane."""
    a, b = load(items, lane_of(at, 0) + channel), load(items, lane_of(at, 1) + channel)
    c, d = load(items, lane_of(at, 2) + channel), load(items, lane_of(at, 3) + channel)
    return transpose(a, b, c, d)


@inlined
def store_four(
    sums: Buffer[np.float64], at: int, a: Vector, b: Vector, c: Vector, d: Vector
) -> None:
    store(sums, at, a)
    store(sums, at + LANES, b)
    store(sums, at + 2 * LANES, c)
    store(sums, at + 3 * LANES, d)


@inlined
def store_two_classes(
    sums: Buffer[np.float64], at: int, rows: Vector, firsts: Vector, seconds: Vector
) -> None:
    """From whole numbers of rows, and of each class's copies."""
    count, weight = to_floats(rows), to_floats(firsts + seconds)
    store_four(sums, at, count, weight, to_floats(firsts), to_floats(seconds))
