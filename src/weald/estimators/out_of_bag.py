"""Scoring out-of-bag predictions, some of which may not exist."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from weald.estimators.base import TrainingSet

# Unscored rows bias a score if they are this much heavier than the average row,
_HEAVY = 1.5
# and carry this share of the weight.
_NOTICEABLE = 0.01


def score_out_of_bag(
    data: TrainingSet, predicted: np.ndarray, has_vote: np.ndarray, metric: Callable[..., Any]
) -> float:
    """The metric over the rows that have a vote, or NaN if those misrepresent the table."""
    wanted = np.ones(len(has_vote), bool) if data.sample_weight is None else data.sample_weight > 0
    scored, n_unscored = wanted & has_vote, np.count_nonzero(~has_vote)
    if n_unscored:
        cause = _bias(data, has_vote) if scored.any() else "No row is left to score."
        outcome = f"{cause} oob_score_ is NaN." if cause else "More trees would cover them."
        warnings.warn(
            f"Some inputs do not have OOB scores: {n_unscored:,} of {len(has_vote):,} rows are in "
            f"every bag, so they are NaN and are not scored. {outcome}",
            UserWarning,
            stacklevel=6,
        )
        if cause:
            return np.nan
    values, classes = data.target.values[scored], data.target.classes
    return metric(values if classes is None else classes[values.astype(np.intp)], predicted[scored])


def _bias(data: TrainingSet, has_vote: np.ndarray) -> str | None:
    """Rows are drawn by weight, so heavy ones can be in every bag however many trees there are."""
    if data.weights is None:
        return None
    unscored, weights = ~has_vote[data.rows], data.weights / data.weights.max()
    is_heavy = unscored & (weights > _HEAVY * weights.mean())
    if weights[is_heavy].sum() < _NOTICEABLE * weights.sum():
        return None
    which = "rows"
    if data.target.classes is not None:
        positions = np.unique(data.target.values[data.rows][is_heavy]).astype(np.intp)
        which = f"rows of the classes {data.target.classes[positions][:5].tolist()}"
    return (
        f"Rows are drawn by sample_weight and class_weight, and heavy {which} are never out of "
        "bag, which would bias the score; lower max_samples or use held-out rows."
    )
