"""Each row's loss, residual (minus the first derivative) and curvature (the second).

Losses without a useful curvature give 1, and have their leaves fitted by `quantiles`.
"""

import numpy as np

from weald.kernels.elementary import exp, log
from weald.kernels.native.compiler import inlined, kernel
from weald.kernels.native.memory import Buffer, Shared, Struct, prefetch, size_of
from weald.kernels.native.vectors import (
    LANES,
    Vector,
    absolute,
    greater,
    lesser,
    load,
    splat,
    store,
    where,
)
from weald.kernels.team import Team, share

SQUARED, QUANTILE, HUBER, TWEEDIE, BINOMIAL, EXPONENTIAL, MULTINOMIAL, CUSTOM = range(8)
_AHEAD = 24  # rows


class Formula(Struct):
    kind: int
    n_outputs: int
    quantile: float
    slope: float  # of QUANTILE, on both sides together
    delta: float  # where HUBER turns linear
    power: float  # of TWEEDIE: 1 is Poisson, 2 is gamma
    unit: float  # of the residuals of SQUARED and HUBER


class Scores(Struct):
    """The model so far on some rows. Rows are padded to `stride`, with a weight of zero."""

    formula: Shared[Formula]
    team: Shared[Team]
    evaluate_rows: int  # the kernel's address
    stride: int
    y: Buffer[np.float64]
    weights: Buffer[np.float64]
    raw: Buffer[np.float64]  # [output, row], as are the next two
    residuals: Buffer[np.float64]
    curvatures: Buffer[np.float64]
    losses: Buffer[np.float64]  # empty if they are not wanted
    # If not 0, the delta of HUBER's losses. The formula's own shrinks as the model overfits.
    fixed_delta: float


@kernel
def evaluate(scores: Scores) -> None:
    share(scores.team, scores.evaluate_rows, scores, scores.team.n_workers, 2 * size_of(scores.raw))


@inlined
def _own_rows(scores: Scores, task: int) -> range:
    n_steps, n_tasks = scores.stride // LANES, scores.team.n_workers
    return range(task * n_steps // n_tasks * LANES, (task + 1) * n_steps // n_tasks * LANES, LANES)


@kernel
def evaluate_one_output(scores: Scores, task: int, _: int) -> None:
    formula, ys, raws = scores.formula, scores.y, scores.raw
    kind, residuals, curvatures, losses = (
        formula.kind,
        scores.residuals,
        scores.curvatures,
        scores.losses,
    )
    for row in _own_rows(scores, task):
        y, raw = load(ys, row), load(raws, row)
        if kind == BINOMIAL:
            loss, residual, curvature = _binomial(y, raw, size_of(losses) > 0)
        elif kind == EXPONENTIAL:
            loss = curvature = exp(where(y > 0.5, 0.0 - raw, raw))
            residual = where(y > 0.5, loss, 0.0 - loss)
        elif kind == TWEEDIE:
            loss, residual, curvature = _tweedie(y, raw, formula.power)
        else:
            loss, residual = _of_error(formula, y - raw, scores.fixed_delta or formula.delta)
            curvature = splat(1.0)
        store(residuals, row, residual)
        store(curvatures, row, curvature)
        if size_of(losses):
            store(losses, row, loss)


@inlined
def _of_error(formula: Formula, error: Vector, scored_delta: float) -> tuple[Vector, Vector]:
    if formula.kind == QUANTILE:
        residual = where(error >= 0.0, formula.quantile, formula.quantile - 1) * formula.slope
        return error * residual, residual
    scored = lesser(greater(error, -scored_delta), scored_delta)
    clipped = lesser(greater(error, -formula.delta), formula.delta)
    return scored * (error - scored * 0.5), clipped * (1 / formula.unit)


@inlined
def _binomial(y: Vector, raw: Vector, wants_loss: bool) -> tuple[Vector, Vector, Vector]:
    """In terms of the odds of the less likely class, so that no difference loses digits."""
    odds = exp(0.0 - absolute(raw))
    likelier = 1.0 / (1.0 + odds)
    margin = where(y > 0.5, raw, 0.0 - raw)
    miss, loss = where(margin > 0.0, odds * likelier, likelier), odds
    if wants_loss:
        rounded_off = odds - (1.0 + odds - 1.0)
        loss = log(1.0 + odds) + rounded_off * likelier + greater(0.0 - margin, 0.0)
    return loss, where(y > 0.5, miss, 0.0 - miss), odds * likelier * likelier


@inlined
def _tweedie(y: Vector, raw: Vector, power: float) -> tuple[Vector, Vector, Vector]:
    """Half the deviance under a log link, less the terms in y alone."""
    expected = splat(1.0) if power == 2 else exp(raw * (2 - power))
    observed = y if power == 1 else y * exp(raw * (1 - power))
    first = raw if power == 2 else expected * (1 / (2 - power))
    second = y * raw if power == 1 else observed * (1 / (1 - power))
    return first - second, observed - expected, expected * (2 - power) + observed * (power - 1)


@kernel
def evaluate_classes(scores: Scores, task: int, _: int) -> None:
    raws, residuals, curvatures, stride = (
        scores.raw,
        scores.residuals,
        scores.curvatures,
        scores.stride,
    )
    n_classes = scores.formula.n_outputs
    for row in _own_rows(scores, task):
        y, top, own, total = load(scores.y, row), load(raws, row), splat(0.0), splat(0.0)
        for k in range(n_classes):
            for array in raws, residuals, curvatures:
                prefetch(array, k * stride + row + _AHEAD)
            raw = load(raws, k * stride + row)
            top, own = greater(raw, top), where(y == float(k), raw, own)
        for k in range(n_classes):
            odds = exp(load(raws, k * stride + row) - top)
            store(residuals, k * stride + row, odds)
            total += odds
        per_total = 1.0 / total
        for k in range(n_classes):
            odds = load(residuals, k * stride + row)
            chance, against = odds * per_total, (total - odds) * per_total
            store(residuals, k * stride + row, where(y == float(k), against, 0.0 - chance))
            store(curvatures, k * stride + row, chance * against)
        if size_of(scores.losses):
            store(scores.losses, row, log(total) + (top - own))
