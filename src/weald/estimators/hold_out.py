"""Setting rows aside for early stopping."""

from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from weald.estimators.base import TrainingSet


def hold_out(data: TrainingSet, size: float, random_state: Any) -> list[TrainingSet]:
    """The rows to fit and those to watch: scikit-learn's, wherever it can split by class."""
    rows, labels = data.kept(np.arange(len(data.target.values))), data.kept(data.target.values)
    y, strata = data.target.values, labels if data.target.classes else None
    try:
        fitted, watched = train_test_split(
            rows, test_size=size, stratify=strata, random_state=random_state
        )
    except ValueError:  # a class of one row, or fewer rows on a side than there are classes
        fitted, watched = train_test_split(rows, test_size=size, random_state=random_state)
        is_unfitted = ~np.isin(y[watched], y[fitted])
        fitted, watched = np.append(fitted, watched[is_unfitted]), watched[~is_unfitted]
    if strata is not None and not (len(watched) and np.isin(y[watched], y[fitted]).all()):
        raise ValueError(
            "The training data after the early stopping split would lack a class, or leave no row "
            "to watch. Lower validation_fraction, or do not stop early."
        )
    return [data._replace(rows=np.sort(part)) for part in (fitted, watched)]
