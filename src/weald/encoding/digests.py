"""Short hashes by which a row is known again, though it is not kept."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from weald.kernels.ranks import digest_rows
from weald.threads import spans

_BLOCK_CELLS = 2**18
_NO_COLUMNS = np.empty(0, np.int32)


def row_digests(X: Any, y: np.ndarray) -> np.ndarray:
    """32 bits for each row of numbers and its first target, whether X is dense or sparse."""
    (n_rows, n_columns), digests = X.shape, np.empty(len(y), np.uint32)
    y = np.ascontiguousarray(y.reshape(n_rows, -1)[:, 0], float)
    if issparse(X):
        X = X.tocsr()
        cells = X.data.astype(float), X.indices.astype(np.int32), X.indptr.astype(np.int64)
        digest_rows(*cells, y, digests)
        return digests
    for rows in spans(n_rows, _BLOCK_CELLS // n_columns + 1):
        block = np.ascontiguousarray(X[rows], float)
        starts = np.arange(len(block) + 1) * n_columns
        digest_rows(block, _NO_COLUMNS, starts, y[rows], digests[rows])
    return digests
