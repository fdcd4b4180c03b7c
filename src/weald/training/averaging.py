"""Growing independent trees, and predicting each row from the trees that did not see it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from weald.kernels.grow import grow_trees
from weald.kernels.state import Sampling
from weald.threads import Crew, in_order, per_thread, spans
from weald.training.nursery import Nursery
from weald.training.problem import ALWAYS_QUICK, Problem
from weald.training.sampling import Bags
from weald.trees.ensemble import Collector, Ensemble
from weald.trees.predict import leaf_sums

_ENTRIES_A_TASK = 2**15  # small trees are grown several to a call
_COST_OF_A_DRAW = 3


def grow_independently(
    problem: Problem,
    bags: Bags,
    seeds: np.ndarray,
    crew: Crew,
    columns: np.ndarray | None = None,
    reweigh: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Ensemble:
    """A tree for each seed, which may use that row of `columns`.

    `reweigh` gives a factor for each row from a bag's copies.
    """
    _ = grow_trees.address  # compile here, where Ctrl-C is heard
    size = min(bags.n_rows, bags.n_draws)
    n_columns = problem.table.n_columns if columns is None else columns.shape[1]
    cost = len(seeds) * problem.cost_of_a_tree(size)
    shared = bags.native(problem.weights) if bags.is_native and reweigh is None else None
    step = 1
    if shared is not None:
        step = max(min(_ENTRIES_A_TASK // size, -(-len(seeds) // crew.size(cost))), 1)
    nursery = per_thread(lambda: Nursery(problem, size, n_columns, step, crew.stop))
    tasks, collector = spans(len(seeds), step), Collector(len(seeds))
    deliver = in_order(collector.add)

    def one_bag(seed: int) -> Sampling:
        copies = bags.copies(seed)
        weights = copies * (problem.weights if len(problem.weights) else 1.0)
        return Sampling(
            n_rows=bags.n_rows, weights=weights * reweigh(copies) if reweigh else weights
        )

    def grow(task: int) -> None:
        trees = tasks[task]
        sampling = one_bag(seeds[trees.start]) if shared is None else shared
        nursery().grower.sampling = sampling
        nursery().grow(seeds[trees], None if columns is None else columns[trees])
        deliver(task, nursery().take())

    crew.map(grow, range(len(tasks)), cost, "Growing trees", may_last=size > ALWAYS_QUICK)
    return collector.finish()


def is_in_bag(bags: Bags, seed: int, n_rows: int) -> np.ndarray:
    is_drawn = np.zeros(n_rows, bool)
    is_drawn[slice(None) if bags.rows is None else bags.rows] = bags.copies(seed) > 0
    return is_drawn


def out_of_bag_sums(
    ensemble: Ensemble, X: Any, draws: Sequence[tuple[Bags, int]], crew: Crew
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum of leaves over the trees that left it out, and the number of those trees."""
    n_rows = X.shape[0]
    in_bag = np.empty((len(draws), (n_rows + 7) // 8), np.uint8)

    def mark(trees: slice) -> np.ndarray:
        n_bags = np.zeros(n_rows, np.int32)
        for tree in range(trees.start, trees.stop):
            is_drawn = is_in_bag(*draws[tree], n_rows)
            in_bag[tree] = np.packbits(is_drawn, bitorder="little")
            n_bags += is_drawn
        return n_bags

    cost = len(draws) * n_rows * _COST_OF_A_DRAW
    n_bags = sum(crew.map(mark, spans(len(draws), -(-len(draws) // crew.size(cost))), cost))
    return leaf_sums(ensemble, X, crew, in_bag), len(draws) - np.asarray(n_bags)
