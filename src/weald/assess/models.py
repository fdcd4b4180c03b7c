"""Asking any estimator, be it weald's or not."""

from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from weald.assess.truth import Truth
from weald.encoding.memo import Memo
from weald.estimators.base import Model


def row_count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def check_task(model: Any) -> bool:
    """Whether it is a classifier."""
    is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    if not is_estimator or not (is_classifier(model) or is_regressor(model)):
        raise TypeError(f"A classifier or a regressor is needed, not {model!r:.80}.")
    return is_classifier(model)


def answers_of(model: Any, table: Memo, truth: Truth) -> np.ndarray:
    """`[row, 1, output]`. Without probabilities they only give the classes, and may rank two."""
    X = table if isinstance(model, Model) else table.table
    if truth.classes is None:
        answers = np.asarray(model.predict(X), float)
    elif hasattr(model, "predict_proba"):
        answers = np.asarray(model.predict_proba(X), float)
    elif hasattr(model, "decision_function") and len(model.classes_) == 2:
        answers = 0.5 + np.arctan(model.decision_function(X)) / np.pi
    else:
        answers = 1.0 * (np.asarray(model.predict(X))[:, None] == model.classes_)
    return truth.widened(answers.reshape(len(truth), 1, -1), getattr(model, "classes_", None))


def unwrapped(model: Any, X: Any) -> tuple[Any, Any, list[Any], int]:
    """The model inside any searches and pipelines, its X, the steps before it, and its rivals."""
    check_is_fitted(model)
    steps, n_candidates = [], 1
    while True:
        if hasattr(model, "best_estimator_"):
            n_candidates *= len(model.cv_results_["params"])
            model = model.best_estimator_
        elif hasattr(model, "steps") and type(model) is sklearn.pipeline.Pipeline:
            steps += [step for _, step in model.steps[:-1]]
            is_changed = len(model) > 1 and X is not None
            model, X = model[-1], model[:-1].transform(X) if is_changed else X
        else:
            return model, X, steps, n_candidates


def learners_from_y(steps: list[Any]) -> list[Any]:
    """The transformers, at any depth, whose fit needs the target."""
    steps = [step for step in steps if isinstance(step, BaseEstimator)]
    parts = [*steps, *(part for step in steps for part in step.get_params().values())]
    return [p for p in parts if isinstance(p, BaseEstimator) and get_tags(p).target_tags.required]
