"""Deciding which rows an out-of-bag score may rest on."""

import warnings

import numpy as np

from weald.estimators.base import TrainingSet
from weald.training.problem import Target
from weald.training.sampling import Bags

# Unscored rows bias a score if they are this much heavier than the average row,
_HEAVY = 1.5
# and carry this share of the weight.
_NOTICEABLE = 0.01


def rows_to_score(data: TrainingSet, bags: Bags, has_vote: np.ndarray) -> np.ndarray | None:
    """A mask of the weighted rows that have a vote, or None if they misrepresent the table."""
    scored = has_vote if data.sample_weight is None else has_vote & (data.sample_weight > 0)
    if has_vote.all():
        return scored
    bias = bias_of(bags, data.target, has_vote) if scored.any() else None
    # The wording up to the counts is scikit-learn's, which programs filter on.
    few = "This probably means too few estimators were used to compute any reliable oob estimates."
    outcome = "oob_score_ is NaN" if bias or not scored.any() else "they are not scored"
    warnings.warn(
        f"Some inputs do not have OOB scores. {bias or few} {np.count_nonzero(~has_vote):,} of "
        f"{len(has_vote):,} rows are in every bag: their predictions are NaN, and {outcome}.",
        UserWarning,
        stacklevel=6,
    )
    return None if bias or not scored.any() else scored


def bias_of(bags: Bags, target: Target, has_vote: np.ndarray) -> str | None:
    """Rows are drawn by weight, so heavy ones can be in every bag however many trees there are."""
    if bags.weights is None or bags.groups is not None:
        return None
    weights, kept = (
        bags.weights / bags.weights.max(),
        slice(None) if bags.rows is None else bags.rows,
    )
    is_heavy = ~has_vote[kept] & (weights > _HEAVY * weights.mean())
    if weights[is_heavy].sum() < _NOTICEABLE * weights.sum():
        return None
    which = "rows"
    if len(target.classes) == 1:
        positions = np.unique(target.values[kept][is_heavy]).astype(np.intp)
        which = f"rows of the classes {target.classes[0][positions][:5].tolist()}"
    return (
        f"Rows are drawn by sample_weight and class_weight, and heavy {which} are never out of "
        "bag, which would bias the score; lower max_samples or use held-out rows."
    )
