"""Rounding each row's residual and curvature into a cell.

The scales follow from the sums of magnitudes, so no sum can overflow, and one outlier does not
round the other rows to zero.
"""

from weald.kernels.histograms.state import Histograms
from weald.kernels.native.compiler import inlined, invoke, kernel
from weald.kernels.native.memory import tail
from weald.kernels.native.vectors import (
    LANES,
    absolute,
    bit_length,
    float_bits,
    floor,
    greater,
    lane_of,
    lane_sum,
    load,
    power_of_two,
    splat,
    store,
    to_ints,
    transpose,
    vector,
    where,
)
from weald.kernels.routing import block_start, first_block, runs_of, shard_start
from weald.kernels.team import share

SHARD_SPACING = 16  # keeps the shards' totals in different cache lines
_SUM_BITS = 30  # which leaves room for a unit of rounding in each of 2**30 - 1 rows


@kernel
def measure_shard(h: Histograms, shard: int, _: int) -> None:
    rows, weights, residuals, curvatures = h.rows, h.weights, h.residuals, h.curvatures
    for block in range(first_block(rows, shard), first_block(rows, shard + 1)):
        count = magnitude = squares = curvature = splat(0.0)
        for row in range(block_start(rows, block), block_start(rows, block + 1), LANES):
            weight = load(weights, row)
            residual = weight * load(residuals, row)
            count += where(weight > 0.0, 1.0, 0.0)
            magnitude, squares = magnitude + absolute(residual), squares + residual * residual
            curvature += weight * load(curvatures, row)
        sums = vector(lane_sum(count), lane_sum(magnitude), lane_sum(squares), lane_sum(curvature))
        store(h.block_sums, block * LANES, sums)


@inlined
def _scale_for(total: float) -> float:
    """A power of two, by which it multiplies exactly."""
    exponent = max((float_bits(total) >> 52) - 1022, -450)
    return lane_of(power_of_two(splat(float(_SUM_BITS - exponent))), 0)


@inlined
def choose_scales(h: Histograms) -> int:
    """Returns the number of rows in the bag."""
    rows, sums = h.rows, splat(0.0)
    share(rows.team, h.tasks.measure_shard, h, rows.n_shards, rows.table.n_rows // 2)
    if rows.team.pool_floats:
        invoke(rows.team.pool_floats, h.block_sums, rows.n_blocks, LANES, LANES)
    for block in range(rows.n_blocks):
        sums += load(h.block_sums, block * LANES)
    count, squares, curvature = int(lane_of(sums, 0)), lane_of(sums, 2), lane_of(sums, 3)
    h.high_unit = 1 << _SUM_BITS - bit_length(count)
    h.residual_scale = _scale_for(lane_of(sums, 1)) * h.high_unit
    h.curvature_scale = _scale_for(curvature)
    h.scaled_l2, units = h.l2 * h.curvature_scale, max(curvature * h.curvature_scale, 1.0)
    h.fewest_units = int(min(max(h.least_curvature * h.curvature_scale, 1.0), 2.0**31 - 1))
    h.noise, h.mean_curvature = squares * h.residual_scale * h.residual_scale / units, units / count
    return count


@inlined
def round_shard(h: Histograms, shard: int) -> None:
    """Write the shard's `row_cells` and their total, and list its rows that are in the bag."""
    rows, weights, residuals, curvatures, cells = (
        h.rows,
        h.weights,
        h.residuals,
        h.curvatures,
        h.row_cells,
    )
    start, end, total = shard_start(rows, shard), shard_start(rows, shard + 1), splat(0)
    to_high, high_unit, curvature_scale = (
        h.residual_scale / h.high_unit,
        h.high_unit,
        h.curvature_scale,
    )
    for row in range(start, end, LANES):
        weight = load(weights, row)
        residual, count = weight * load(residuals, row) * to_high, where(weight > 0.0, 1.0, 0.0)
        curvature = greater(weight * load(curvatures, row) * curvature_scale + 0.5, count)
        high = floor(residual)
        low = (residual - high) * high_unit + 0.5
        a, b, c, d = transpose(to_ints(count), to_ints(curvature), to_ints(low), to_ints(high))
        store(cells, row * LANES, a)
        store(cells, (row + 1) * LANES, b)
        store(cells, (row + 2) * LANES, c)
        store(cells, (row + 3) * LANES, d)
        total += a + b + (c + d)
    store(h.shard_totals, shard * SHARD_SPACING, total)

    order, root, size = tail(rows.order, start), runs_of(rows, shard)[0], lane_of(total, 0)
    root.start, root.size, at = start, size, 0
    for row in range(start, end):
        order[at] = row
        at += size == end - start or weights[row] > 0
