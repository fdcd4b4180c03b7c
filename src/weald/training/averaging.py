"""Growing independent trees, and predicting each row from the trees that did not see it."""

import numpy as np

from weald.kernels.grow import grow_trees
from weald.kernels.state import Sampling
from weald.threads import Crew, in_order, per_thread, spans
from weald.training.grower import Nursery
from weald.training.problem import Problem
from weald.training.sampling import copies_in_bag
from weald.trees.ensemble import Collector, Ensemble
from weald.trees.predict import leaf_sums

_ENTRIES_A_TASK = 2**15  # small trees are grown several to a call
_COST_OF_A_DRAW = 3


def grow_independently(problem: Problem, streams: np.ndarray, crew: Crew) -> Ensemble:
    parts, _ = problem.parts(), grow_trees.address  # compile here, where Ctrl-C is heard
    size = problem.most_entries
    cost = len(streams) * size * size.bit_length() * (8 + 2 * int(problem.limits.max_features))
    n_threads = crew.size(cost)
    step = max(min(_ENTRIES_A_TASK // size, -(-len(streams) // n_threads)), 1)
    nursery = per_thread(lambda: Nursery(problem, parts, step, crew.stop))
    tasks, collector = spans(len(streams), step), Collector(len(streams))
    deliver = in_order(collector.add)

    def grow(task: int) -> None:
        deliver(task, nursery().grow(streams[tasks[task]]))

    crew.map(grow, range(len(tasks)), cost, "Growing trees")
    return collector.finish()


def out_of_bag_sums(
    ensemble: Ensemble,
    X: np.ndarray,
    sampling: Sampling,
    rows: np.ndarray | slice,
    streams: np.ndarray,
    crew: Crew,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum of leaves over the trees that left it out, and the number of those trees.

    The bags were drawn from `X[rows]`.
    """
    in_bag = np.empty((len(streams), (len(X) + 7) // 8), np.uint8)

    def mark(trees: slice) -> np.ndarray:
        is_drawn, n_bags = np.zeros(len(X), bool), np.zeros(len(X), np.int32)
        for tree in range(trees.start, trees.stop):
            is_drawn[rows] = copies_in_bag(sampling, streams[tree]) > 0
            in_bag[tree] = np.packbits(is_drawn, bitorder="little")
            n_bags += is_drawn
        return n_bags

    cost = len(streams) * int(sampling.n_draws) * _COST_OF_A_DRAW
    n_bags = sum(crew.map(mark, spans(len(streams), -(-len(streams) // crew.size(cost))), cost))
    return leaf_sums(ensemble, X, crew, in_bag), len(streams) - np.asarray(n_bags)
