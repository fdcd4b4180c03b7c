"""All that the trees of one fit share."""

import math
from dataclasses import dataclass

import numpy as np

from weald.encoding.codes import twin_groups
from weald.kernels.bags import fill_bag
from weald.kernels.criteria import bound_squares, score_squares
from weald.kernels.pack import pack_tree
from weald.kernels.partition import apply_split, split_levels
from weald.kernels.search_exact import refine_buckets, search_buckets, search_exact
from weald.kernels.search_levels import search_levels
from weald.kernels.search_random import search_random
from weald.kernels.state import Limits, Parts, Sampling, Table
from weald.kernels.targets import summarise_classes, summarise_numbers

_SAFE_EXPONENT = 100
_LEAST_WEIGHT = 2.0**-400


@dataclass(frozen=True)
class Problem:
    table: Table
    targets: np.ndarray  # numbers, or the indices of classes
    n_classes: int  # 0 for numbers
    twin_groups: np.ndarray
    sampling: Sampling
    limits: Limits
    target_unit: float  # what 1 in `targets` stands for
    weight_unit: float

    @classmethod
    def pose(
        cls,
        table: Table,
        targets: np.ndarray,
        n_classes: int,
        sampling: Sampling,
        limits: Limits,
    ) -> "Problem":
        target_unit, weight_unit = _unit(targets), 1.0
        if len(weights := sampling.weights):
            weight_unit = _unit(weights)
            sampling.weights = np.maximum(weights / weight_unit, _LEAST_WEIGHT)
        limits.min_decrease = float(limits.min_decrease) / target_unit / target_unit
        targets = targets / target_unit
        return cls(
            table,
            targets,
            n_classes,
            twin_groups(table, targets),
            sampling,
            limits,
            target_unit,
            weight_unit,
        )

    @property
    def most_entries(self) -> int:
        return int(min(self.sampling.n_rows, self.sampling.n_draws or np.inf))

    @property
    def n_outputs(self) -> int:
        """Up to two classes have one output: the share of the second."""
        return self.n_classes if self.n_classes > 2 else 1

    def parts(self) -> Parts:
        """Compiles the kernels that this problem needs, and no others."""
        parts = Parts(
            summarise=(summarise_classes if self.n_classes else summarise_numbers).address,
            search=(search_random if self.limits.random_cuts else search_exact).address,
            fill_bag=fill_bag.address,
            apply_split=apply_split.address,
            pack=pack_tree.address,
            score=score_squares.address,
        )
        if not self.limits.random_cuts:
            parts.search_buckets, parts.refine = search_buckets.address, refine_buckets.address
            parts.bound = bound_squares.address
        if self.table.is_categorical.any():
            parts.search_levels, parts.split_levels = search_levels.address, split_levels.address
        return parts


def _unit(numbers: np.ndarray) -> float:
    """A power of two to divide by, exactly, so that squares neither overflow nor vanish."""
    exponent = math.frexp(max(numbers.max(), -numbers.min()))[1]
    return math.ldexp(1.0, exponent - min(max(exponent, -_SAFE_EXPONENT), _SAFE_EXPONENT))
