"""Which models can leave, and what their classes are called in scikit-learn."""

from typing import Any

import sklearn
from sklearn.utils.validation import check_is_fitted

import weald.estimators
from weald.estimators.base import Model


def their_classes() -> dict[str, Any]:
    return {
        name: getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name)
        for name in weald.estimators.__all__
    }


def check_own_trees(model: Any, who: str, remedy: str = "") -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"{who} takes one of weald's estimators, not "
            f"{type(model).__module__}.{type(model).__name__}. "
            "Pass the one inside a pipeline or search, or convert by weald.from_sklearn."
        )
    check_is_fitted(model)
    if not model._has_trees or vars(model).get("_init") not in (None, "zero"):
        part = "an init estimator" if model._has_trees else "a base that is not a tree"
        raise ValueError(
            f"{who} takes weald's trees alone, and this model has {part}. {remedy}".strip()
        )
