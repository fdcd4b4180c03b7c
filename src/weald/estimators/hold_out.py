"""Setting rows aside for early stopping."""

from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from weald.estimators.base import TrainingSet


def hold_out(data: TrainingSet, size: float, random_state: Any) -> list[TrainingSet]:
    """The rows to fit and those to watch: scikit-learn's, wherever it can split by class."""
    rows, labels = data.kept(np.arange(len(data.target.values))), data.kept(data.target.values)
    strata = labels if data.target.classes else None
    try:
        fitted, watched = train_test_split(
            rows, test_size=size, stratify=strata, random_state=random_state
        )
    except ValueError:  # a class of one row, or fewer rows on a side than there are classes
        fitted, watched = train_test_split(rows, test_size=size, random_state=random_state)
    if strata is not None:
        y = data.target.values.astype(np.intp)
        is_unfitted = np.bincount(y[fitted], minlength=y.max() + 1)[y[watched]] == 0
        fitted, watched = np.append(fitted, watched[is_unfitted]), watched[~is_unfitted]
    if len(watched) == 0:
        raise ValueError("Early stopping has no rows to watch: every class is needed for the fit.")
    return [data._replace(rows=np.sort(part)) for part in (fitted, watched)]
