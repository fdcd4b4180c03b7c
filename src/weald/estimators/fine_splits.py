"""Finding a split that a cast to float32 would undo. That needs the training rows."""

import numpy as np

from weald.trees.ensemble import Ensemble, split_fields

_NOTICEABLE = 0.02  # of a column's values; fewer merge by chance in any continuous column


def fine_split(sample: np.ndarray, trees: Ensemble) -> tuple[int, float] | None:
    """A column and threshold that part values of these rows which are one float32."""
    if sample.dtype == np.float32 or sample.itemsize < 4:
        return None
    ordered = np.sort(np.asarray(sample.T, float, order="C"))
    with np.errstate(over="ignore"):
        cast = ordered.astype(np.float32)
    differs = ordered[:, 1:] > ordered[:, :-1]
    is_merged = differs & (cast[:, 1:] == cast[:, :-1])
    if not is_merged.any():
        return None
    blurred = np.flatnonzero(is_merged.sum(axis=1) > _NOTICEABLE * differs.sum(axis=1))
    columns = split_fields(trees.nodes)[0] if len(blurred) else None
    for column in blurred.tolist():
        thresholds = trees.nodes["value"][columns == column]
        steps = ordered[column].searchsorted(thresholds, "right")
        if (parts := np.pad(is_merged[column], 1)[steps]).any():
            return column, float(thresholds[parts][0])
    return None
