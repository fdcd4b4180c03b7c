"""How much the score falls when a column, or a group of them, comes from another row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from weald.assess.estimates import Estimates, estimate, estimate_from_sums, pooled_for, side_by_side
from weald.assess.metrics import Metric
from weald.assess.models import answers_of
from weald.assess.trial import Trial
from weald.encoding.memo import Memo
from weald.estimators.base import SumOfTrees
from weald.explain.tables import spliced
from weald.kernels.rerouting import reroute
from weald.threads import in_order
from weald.training.averaging import flags_at
from weald.trees.rerouting import rerouted_sums

_MOST_UNITS = 256
_BLOCK_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 16, 8192
_COST_OF_A_WALK = 100


def by_rerouting(
    trial: Trial, form: SumOfTrees, metric: Metric, groups: np.ndarray, n_repeats: int, rng: Any
) -> Estimates:
    """The score as it is, then without each group. Donors come from the row's own random block."""
    truth, crew = pooled_for(metric, trial.truth, _MOST_UNITS), trial.model._crew()
    n_rows, cells = len(truth), len(groups) * (1 + form.trees.n_outputs * form.n_turns)
    size = min(max(_BLOCK_CELLS // cells, _FEWEST_ROWS), _MOST_ROWS)
    n_blocks = 2 * -(-n_rows // (2 * size)) if n_rows >= 4 * _FEWEST_ROWS else 1
    blocks = np.array_split(rng.permutation(n_rows), n_blocks)

    def answers_for(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        block = trial.numbers[rows]
        in_bag = None if trial.in_bag is None else flags_at(trial.in_bag, rows)
        shifts = list(range(1, min(n_repeats + 1, len(rows))))
        block = block.toarray() if issparse(block) else block
        for sums, votes in rerouted_sums(
            form.trees, form.n_turns, block, groups, shifts, in_bag, crew.stop
        ):
            if not (is_voted := votes > 0).any():
                continue
            divisors = votes[is_voted, None, None] if form.is_mean else form.divisor
            raw = sums[is_voted] / divisors + form.offset
            answers = form.link(raw.reshape(-1, raw.shape[2])).reshape(*raw.shape[:2], -1)
            yield rows[is_voted], truth.widened(answers, trial.known)

    def of_block(number: int) -> None:
        found = list(answers_for(blocks[number]))
        if metric.terms is not None and found:
            sums = sum(truth[rows].membership @ metric.terms(a, truth.y[rows]) for rows, a in found)
            found = [(np.concatenate([rows for rows, _ in found]), np.asarray(sums))]
        deliver(number, found)

    def keep(found: list[tuple[np.ndarray, np.ndarray]]) -> None:
        for rows, numbers in found:
            scored.append(rows)
            kept.append(numbers + kept.pop() if kept and metric.terms is not None else numbers)

    scored: list[np.ndarray] = []
    kept: list[np.ndarray] = []
    deliver = in_order(keep)
    _ = reroute.address  # compile here, where Ctrl-C is heard
    cost = n_rows * n_repeats * len(form.trees) * _COST_OF_A_WALK
    crew.map(of_block, range(n_blocks), cost, "Permuting")
    if not scored:
        raise ValueError(
            "No member left out both a row and its donor; the model needs more members."
        )
    truth = truth[np.concatenate(scored)]
    if metric.terms is None:
        return estimate(metric, np.concatenate(kept), truth)
    return estimate_from_sums(metric, kept[0], truth)


def by_predicting(
    trial: Trial, metric: Metric, groups: np.ndarray, n_repeats: int, rng: Any
) -> Estimates:
    """The same for a model that is not a sum of trees."""
    n_rows, order = len(trial.truth), rng.permutation(len(trial.truth))
    shifts = range(1, min(n_repeats + 1, n_rows))
    rows, donors = np.tile(order, len(shifts)), np.concatenate([np.roll(order, -s) for s in shifts])
    truth, parts = pooled_for(metric, trial.truth, _MOST_UNITS)[rows], []
    for group in range(-1, groups.max() + 1):
        table = Memo(spliced(trial.table, rows, donors, np.flatnonzero(groups == group)))
        parts.append(estimate(metric, answers_of(trial.model, table, truth), truth))
    return side_by_side(parts)
