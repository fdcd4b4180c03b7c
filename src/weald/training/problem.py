"""All that the trees of one fit share, in the form that the grower takes."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from weald.encoding.codes import most_levels, twin_groups
from weald.kernels import (
    absolute_error,
    bags,
    buckets,
    candidates,
    classes,
    criteria,
    logarithms,
    monotone,
    pack,
    partition,
    pruning,
    search_exact,
    search_levels,
    search_random,
    sparse_columns,
    targets,
)
from weald.kernels.leaf_samples import sample_leaf
from weald.kernels.native.compiler import Kernel
from weald.kernels.state import (
    ABSOLUTE,
    ENTROPY,
    POISSON,
    SQUARES,
    SUMS,
    Limits,
    Parts,
    Table,
    channel_count,
)

CRITERIA = {
    "gini": SQUARES,
    "squared_error": SQUARES,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE,
}
ALWAYS_QUICK = 1000  # rows; a lopsided tree takes time in proportion to their square
_SAFE_EXPONENT = 100
LEAST_WEIGHT = 2.0**-400


class Target(NamedTuple):
    values: np.ndarray  # float64 [row] or [row, column]: numbers, or positions in `classes`
    classes: list[np.ndarray]  # of each column; empty for numbers

    @property
    def n_columns(self) -> int:
        return self.values.size // len(self.values)

    def outputs(self, rows: Any = slice(None)) -> np.ndarray:
        """`[row, output]`: what a leaf of only that row would give."""
        columns = self.values.reshape(len(self.values), -1)[rows]
        if not self.classes or (len(self.classes) == 1 and len(self.classes[0]) <= 2):
            return columns
        pairs = zip(columns.T, self.classes, strict=True)
        return np.hstack([column[:, None] == np.arange(len(c)) for column, c in pairs]) * 1.0


class Problem:
    """A leaf's outputs are the numbers, or the shares of every class of one column after another.

    A lone column of up to two classes has one output, the share of the second.
    """

    reads_rows = True  # whether the table is needed row by row too

    def __init__(
        self,
        table: Table,
        target: Target,
        weights: np.ndarray | None,
        limits: Limits,
        signs: np.ndarray,
    ) -> None:
        self.table, self.limits, self.signs = table, limits, signs
        self.n_targets, outputs = target.n_columns, target.values
        self.n_classes = len(target.classes[0]) if len(target.classes) == 1 else 0
        if len(target.classes) > 1:
            outputs = target.outputs()
        self.n_outputs = self.n_classes if self.n_classes > 2 else outputs.size // len(outputs)

        self.target_unit, self.weight_unit = unit_of(outputs), 1.0
        self.targets, self.weights = np.ascontiguousarray(outputs / self.target_unit), np.empty(0)
        if weights is not None:
            self.weight_unit = unit_of(weights)
            self.weights = np.maximum(weights / self.weight_unit, LEAST_WEIGHT)
        self.most_levels = most_levels(table)
        self.twin_groups = twin_groups(table, self.targets)
        met = np.diff(np.maximum.accumulate(self.twin_groups), prepend=-1)
        self.first_twins = np.flatnonzero(met).astype(np.int32)

        by_row = self.targets.reshape(len(outputs), -1)
        self.row_logarithms, self.target_ranks = np.empty(0), np.empty(0, np.int32)
        if limits.criterion == POISSON:
            self.row_logarithms = xlogy(by_row, by_row).sum(axis=1)
        if limits.criterion == ABSOLUTE:
            self.target_ranks = by_row.argsort(axis=0).argsort(axis=0).astype(np.int32, order="C")
        if self.has_wide_stats:
            self.padded_targets = np.zeros((len(by_row), channel_count(self.n_outputs)))
            self.padded_targets[:, SUMS : SUMS + self.n_outputs] = by_row
        self.parts = Parts(**{name: part.address for name, part in self._kernels().items()})

    def most_nodes(self, n_entries: int) -> int:
        limits = self.limits
        most_leaves = min(n_entries // limits.min_leaf_rows, 2 ** min(limits.max_depth, 31))
        return 2 * max(min(most_leaves, limits.max_leaves or most_leaves), 1)

    def cost_of_a_tree(self, n_entries: int) -> int:
        depth = min(self.most_nodes(n_entries).bit_length() - 2, n_entries.bit_length())
        return n_entries * max(depth, 1) * (8 + 2 * self.limits.max_features)

    @property
    def has_wide_stats(self) -> bool:
        return self.targets.ndim > 1 or self.limits.criterion == POISSON

    @property
    def keeps_node_values(self) -> bool:
        """Whether an inner node's value is other than the mean of its leaves'."""
        return self.limits.criterion == ABSOLUTE or len(self.signs) > 0

    @property
    def keeps_node_impurities(self) -> bool:
        return self.keeps_node_values or self.limits.criterion != SQUARES

    def _kernels(self) -> dict[str, Kernel]:
        """Those that this problem needs. No other is compiled."""
        criterion, summarise = self.limits.criterion, targets.summarise_numbers
        if self.n_classes or self.has_wide_stats:
            summarise = classes.summarise_classes if self.n_classes else targets.summarise_outputs
        chosen = {
            "fill_bag": bags.fill_bag,
            "summarise": summarise,
            "find_split": candidates.find_split,
            "apply_split": partition.apply_split,
            "pack": pack.pack_tree,
        }
        if criterion == ABSOLUTE:
            chosen["summarise"] = absolute_error.summarise_medians
            chosen["search"] = absolute_error.search_absolute
        else:
            chosen |= {"search": search_exact.search_exact, "score": criteria.score_squares}
            bound = criteria.bound_squares
            if criterion != SQUARES:
                chosen["summarise_sums"], bound = summarise, logarithms.bound_logarithms
                chosen["summarise"] = logarithms.summarise_for_logarithms
                chosen["score"] = logarithms.score_logarithms
            if self.limits.random_cuts:
                chosen["search"] = search_random.search_random
            else:
                chosen["search_buckets"] = search_exact.search_buckets
                chosen["sum_buckets"] = buckets.sum_buckets
                if self.n_classes:
                    chosen["tally_buckets"] = buckets.tally_buckets
                chosen |= {"bound": bound, "refine": search_exact.refine_buckets}
            if self.table.is_categorical.any():
                chosen["search_levels"] = search_levels.search_levels
                chosen["split_levels"] = partition.split_levels
        if self.limits.prune_below:
            chosen["prune"] = pruning.prune
        if len(self.signs):
            chosen |= {"enter_range": monotone.enter_range, "constrain": monotone.constrain}
        if self.table.is_sparse:
            chosen["enter_sparse_node"] = sparse_columns.enter_sparse_node
            chosen["read_sparse_batch"] = sparse_columns.read_sparse_batch
            chosen["read_column"] = sparse_columns.read_sparse_column
        return chosen


class AveragedProblem(Problem):
    """Members of an average. With one numeric target they keep samples of it, for quantiles."""

    def _kernels(self) -> dict[str, Kernel]:
        keeps_samples = self.n_outputs == 1 and not self.n_classes
        return super()._kernels() | ({"sample_leaf": sample_leaf} if keeps_samples else {})


class ResidualProblem(Problem):
    """Regression trees whose targets and leaves a booster sets. Its y only tells twins apart."""

    def __init__(self, table: Table, target: Target, *others: Any) -> None:
        super().__init__(table, Target(target.values, []), *others)

    @property
    def keeps_node_values(self) -> bool:
        return False

    @property
    def keeps_node_impurities(self) -> bool:
        return True


def unit_of(numbers: np.ndarray) -> float:
    """A power of two to divide by, exactly, so that squares neither overflow nor vanish."""
    exponent = math.frexp(max(numbers.max(), -numbers.min()))[1]
    return math.ldexp(1.0, exponent - min(max(exponent, -_SAFE_EXPONENT), _SAFE_EXPONENT))
