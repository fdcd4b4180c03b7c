"""How closely exported and imported models agree with their originals. The tests use it too."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
from sklearn.utils import get_tags

import weald
from weald.trees.ensemble import split_fields


def at_thresholds(model: Any, X: np.ndarray, steps: Any = (0,)) -> np.ndarray:
    """Copies of X in which cells are moved onto the model's thresholds, or some floats off them."""
    trees, rng, copies = model._fitted_trees(), np.random.default_rng(0), [X]
    columns, _, by_level = split_fields(trees.nodes)
    is_usable = (columns >= 0) & ~by_level & np.isfinite(trees.nodes["value"])
    splits = np.flatnonzero(is_usable & ~np.isin(columns, list(model.categories_)))
    for step in steps if len(splits) else ():
        moved = X.copy()
        for chosen in rng.choice(splits, (3, len(X))):
            values = trees.nodes["value"][chosen]
            moved[np.arange(len(X)), columns[chosen]] = values + step * np.spacing(abs(values))
        copies.append(moved)
    return np.vstack(copies)


def answers(model: Any, X: Any) -> np.ndarray:
    found = getattr(model, "predict_proba", model.predict)(X)
    return np.hstack(found) if isinstance(found, list) else found


def gap(found: np.ndarray, expected: np.ndarray) -> float:
    assert found.shape == expected.shape
    return float(abs(found - expected).max() / (abs(expected).max() or 1))


def served(model: Any, X: Any) -> list[np.ndarray]:
    """ONNX Runtime's outputs for a matrix, or for a pandas frame with categories."""
    onnx.checker.check_model(graph := weald.to_onnx(model, matrix=isinstance(X, np.ndarray)))
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    feed = {
        each.name: X[[each.name]].to_numpy(
            object if "string" in each.type else float,
            na_value="" if "string" in each.type else np.nan,
        )
        for each in session.get_inputs()
    }
    return session.run(None, feed)


def onnx_gap(model: Any, X: Any) -> float:
    return gap(served(model, X)[-1], answers(model, X))


def to_sklearn_gap(model: Any, X: np.ndarray) -> float:
    rows = at_thresholds(model, X).astype(np.float32).astype(float)
    theirs = weald.to_sklearn(model)
    rows = takeable(theirs, rows)
    return gap(answers(theirs, rows), answers(model, rows))


def from_sklearn_gap(theirs: Any, X: np.ndarray) -> float:
    model = weald.from_sklearn(theirs)
    rows = takeable(theirs, at_thresholds(model, X, (-1, 0, 1)))
    return gap(answers(model, rows), answers(theirs, rows))


def takeable(theirs: Any, rows: np.ndarray) -> np.ndarray:
    return rows if get_tags(theirs).input_tags.allow_nan else np.nan_to_num(rows)
