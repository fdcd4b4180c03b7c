"""All that the trees of one fit share."""

import math
from dataclasses import dataclass

import numpy as np

from weald.encoding.codes import twin_groups
from weald.kernels.criteria import bound_squares, score_squares
from weald.kernels.partition import split_levels
from weald.kernels.search_exact import search_exact
from weald.kernels.search_levels import search_levels
from weald.kernels.search_random import search_random
from weald.kernels.state import Limits, Parts, Sampling, Table
from weald.kernels.targets import summarise_classes, summarise_numbers

_SAFE_EXPONENT = 100
_LEAST_WEIGHT = 2.0**-400


@dataclass(frozen=True)
class Problem:
    table: Table
    targets: np.ndarray  # numbers, or the indices of three or more classes
    n_classes: int  # 0 for numbers
    twin_groups: np.ndarray
    sampling: Sampling
    limits: Limits
    random_cuts: bool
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
        random_cuts: bool,
    ) -> "Problem":
        target_unit, weight_unit = _unit(targets), 1.0
        if len(weights := sampling.weights):
            weight_unit = _unit(weights)
            sampling.weights = np.maximum(weights / weight_unit, _LEAST_WEIGHT)
        limits.min_decrease = float(limits.min_decrease) / target_unit / target_unit
        if n_classes == 2:
            limits.min_decrease /= 2  # two classes are the numbers 0 and 1: Gini is twice theirs
        targets = targets / target_unit
        return cls(
            table,
            targets,
            n_classes if n_classes > 2 else 0,
            twin_groups(table, targets),
            sampling,
            limits,
            random_cuts,
            target_unit,
            weight_unit,
        )

    @property
    def most_entries(self) -> int:
        return int(min(self.sampling.n_rows, self.sampling.n_draws or np.inf))

    @property
    def n_outputs(self) -> int:
        return max(self.n_classes, 1)

    def parts(self) -> Parts:
        """Compiles the kernels that this problem needs, and no others."""
        parts = Parts(
            summarise=(summarise_classes if self.n_classes else summarise_numbers).address,
            search=(search_random if self.random_cuts else search_exact).address,
            score=score_squares.address,
        )
        if not self.random_cuts:
            parts.bound = bound_squares.address
        if self.table.is_categorical.any():
            parts.search_levels, parts.split_levels = search_levels.address, split_levels.address
        return parts


def _unit(numbers: np.ndarray) -> float:
    """A power of two to divide by, exactly, so that squares neither overflow nor vanish."""
    exponent = math.frexp(max(numbers.max(), -numbers.min()))[1]
    return math.ldexp(1.0, exponent - min(max(exponent, -_SAFE_EXPONENT), _SAFE_EXPONENT))
