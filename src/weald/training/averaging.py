"""Growing independent trees, and finding the rows that each did not see."""

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from weald.kernels.grow import grow_trees
from weald.kernels.state import Sampling
from weald.threads import Crew, even_spans, in_order, per_thread, spans
from weald.training.nursery import Nursery
from weald.training.problem import ALWAYS_QUICK, Problem
from weald.training.sampling import Bags
from weald.trees.ensemble import Collector, Ensemble

_ENTRIES_A_TASK = 2**17  # small trees are grown several to a call
_COST_OF_A_DRAW = 3
_UNPACKED_BITS = 2**20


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
    size = min(bags.n_rows, bags.n_draws) if bags.groups is None else bags.n_rows
    n_columns = problem.table.n_columns if columns is None else columns.shape[1]
    cost = len(seeds) * problem.cost_of_a_tree(size)
    shared = bags.native(problem.weights) if bags.is_native and reweigh is None else None
    step = 1
    if shared is not None:
        step = max(_ENTRIES_A_TASK // size, 1)
    tasks, collector = even_spans(len(seeds), step, crew.size(cost)), Collector(len(seeds))
    nursery = per_thread(lambda: Nursery(problem, size, n_columns, tasks[0].stop, crew.stop))
    deliver = in_order(collector.add)

    def one_bag(seed: int) -> Sampling:
        copies = bags.copies(seed) * bags.copy_weights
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


def in_bag_bits(
    draws: Sequence[tuple[Bags, int]], n_rows: int, crew: Crew, rows: np.ndarray | None = None
) -> np.ndarray:
    """For each member, a packed bit for each of `rows` that is in its bag."""
    cost = len(draws) * n_rows * _COST_OF_A_DRAW

    def of_members(members: slice) -> list[np.ndarray]:
        runs = itertools.groupby(draws[members], operator.itemgetter(0))
        return [bags.marks([seed for _, seed in run], n_rows) for bags, run in runs]

    tasks = spans(len(draws), max(min(-(-len(draws) // crew.size(cost)), 2**24 // n_rows), 1))
    marks = np.vstack([*itertools.chain(*crew.map(of_members, tasks, cost))])
    return marks if rows is None else bits_at(marks, rows)


def flags_at(packed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each member's bits for some rows, a byte each."""
    return np.ascontiguousarray(packed[:, rows >> 3] >> (rows & 7).astype(np.uint8) & 1)


def bits_at(packed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.packbits(flags_at(packed, rows), axis=1, bitorder="little")


def is_left_out(in_bag: np.ndarray, n_rows: int) -> np.ndarray:
    return np.unpackbits(~in_bag, axis=-1, count=n_rows, bitorder="little")


def count_votes(in_bag: np.ndarray, n_rows: int, n_turns: int = 1) -> np.ndarray:
    """`[row, turn]`: the members that left the row out, when they take turns in rotation."""
    votes = np.zeros((n_turns, n_rows), np.min_scalar_type(len(in_bag)))
    for members in spans(len(in_bag), max(_UNPACKED_BITS // (n_rows * n_turns), 1) * n_turns):
        left_out = is_left_out(in_bag[members], n_rows)
        n_even = len(left_out) // n_turns * n_turns
        votes += left_out[:n_even].reshape(-1, n_turns, n_rows).sum(axis=0, dtype=votes.dtype)
        votes[: len(left_out) - n_even] += left_out[n_even:]
    return votes.T.astype(float, order="C")
