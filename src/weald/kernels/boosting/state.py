"""What a round of boosting works on."""

import numpy as np

from weald.kernels.boosting.losses import Scores
from weald.kernels.native.memory import Buffer, Shared, Struct
from weald.kernels.routing import Rows
from weald.kernels.state import Grower
from weald.kernels.team import Team

BAG_WEIGHT, CURVATURES, RESIDUALS, N_ROWS = range(4)  # a leaf's sums


class Point(Struct):
    value: float
    weight: float


class Steps(Struct):
    """Addresses of the kernels that a round calls; 0 for those that a fit does not need."""

    fit_output: int
    grow_trees: int
    route: int
    sum_shard: int
    shorten_steps: int
    fit_quantiles: int
    fit_leaf_quantiles: int
    keep_order: int
    update_shard: int


class Learner(Struct):
    """Fits one output's tree at a time."""

    round: Shared["Round"]
    grower: Shared[Grower]
    training: Shared[Rows]
    validation: Shared[Rows]
    output: int
    places: Buffer[np.int64]  # of each tree that it has grown, in the whole ensemble
    n_grown: int
    sums: Buffer[np.float64]  # [block, node, parity of the row, sum]
    totals: Buffer[np.float64]  # [node, sum]
    steps: Buffer[np.float64]  # [node], before the rate
    points: Buffer[Point]  # the rows' errors, leaf by leaf
    spare_points: Buffer[Point]
    ends: Buffer[np.int64]  # of each leaf's points


class Round(Struct):
    team: Shared[Team]
    steps: Steps
    learners: Buffer[Shared[Learner]]  # one for each worker, or one for the whole team
    training: Shared[Scores]
    validation: Shared[Scores]
    has_validation: bool
    has_histograms: bool
    is_subsampled: bool
    bag_weights: Buffer[np.float64]
    rate: float
    l2: float
    step_factor: float
    longest_step: float  # before the rate
    first_place: int
    streams: Buffer[np.int64]  # [output]
    is_done: Buffer[np.uint8]
