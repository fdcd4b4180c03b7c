"""Which rows each tree sees."""

import numpy as np

from weald.kernels.bags import count_copies
from weald.kernels.state import Sampling


def tree_streams(seed: int, n_trees: int) -> np.ndarray:
    """A random stream for each tree. Asking for more trees leaves the earlier ones as they are."""
    return np.random.PCG64(seed).random_raw(n_trees).view(np.int64)


def every_row(n_rows: int, weights: np.ndarray | None) -> Sampling:
    return Sampling(n_rows=n_rows, weights=np.empty(0) if weights is None else weights)


def bootstrap(n_rows: int, n_draws: int, weights: np.ndarray | None) -> Sampling:
    """Draws with replacement, in proportion to the weights. A row then weighs its copies."""
    sampling = Sampling(n_rows=n_rows, n_draws=n_draws)
    if weights is not None and weights.min() < weights.max():
        cumulative = np.cumsum(weights / weights.max())
        sampling.cumulative = cumulative / cumulative[-1]
        sampling.guide = np.searchsorted(sampling.cumulative, np.arange(n_rows + 1) / n_rows)
    return sampling


def copies_in_bag(sampling: Sampling, stream: int) -> np.ndarray:
    copies = np.zeros(sampling.n_rows, np.int32)
    count_copies(sampling, int(stream), copies)
    return copies
