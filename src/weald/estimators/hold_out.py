"""Setting rows aside for early stopping."""

from numbers import Integral

import numpy as np
from sklearn.model_selection import train_test_split

from weald.estimators.base import TrainingSet


def hold_out(data: TrainingSet, size: float, seed: int) -> list[TrainingSet]:
    """The rows to fit and those to watch: scikit-learn's, wherever it can split by class."""
    y, rows = data.target.values, data.kept(np.arange(len(data.target.values)))
    alone, strata = rows[:0], None
    if data.target.classes:
        is_alone = (np.bincount(labels := y[rows].astype(np.intp)) == 1)[labels]
        alone, rows, strata = rows[is_alone], rows[~is_alone], labels[~is_alone]
    n_watched = int(size) if isinstance(size, Integral) else int(np.ceil(size * len(rows)))
    if not 0 < n_watched < len(rows):
        raise ValueError(f"validation_fraction={size} cannot be taken from {len(rows)} rows.")
    if strata is not None and min(n_watched, len(rows) - n_watched) < np.count_nonzero(
        np.bincount(strata)
    ):
        strata = None
    fitted, watched = train_test_split(rows, test_size=size, stratify=strata, random_state=seed)
    if data.target.classes and not np.isin(y[watched], y[fitted]).all():
        raise ValueError(
            "The training data after the early stopping split would lack a class. Lower "
            "validation_fraction, or do not stop early."
        )
    return [data._replace(rows=np.sort(part)) for part in (np.append(fitted, alone), watched)]
