"""Candidates that can all be read off one fit, exactly."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from weald.estimators.averaging import Averaging
from weald.estimators.bagging import Bagging
from weald.estimators.forest import Forest
from weald.estimators.growth import UNLIMITED
from weald.estimators.meta import OnABase
from weald.estimators.parameters import whole
from weald.estimators.tree import SingleTree


class Reading(NamedTuple):
    candidate: int
    length: int | None  # in members or rounds; None for all
    max_depth: int
    min_split_rows: int


class Family(NamedTuple):
    model: Any  # unfitted, with the loosest limits among the readings
    shared: dict[str, Any]  # the parameters of the grid that they all have
    readings: list[Reading]

    @property
    def has_rounds(self) -> bool:
        return hasattr(self.model, "_rounds_name")

    def shares_of_fit(self, fitted: Any) -> np.ndarray:
        """How much of the fit's time each reading would have taken, by its members or rounds."""
        counts = np.array([reading.length or 1 for reading in self.readings])
        is_counted = self.has_rounds and self.readings[0].length
        return (counts / (fitted._rounds_kept(counts.max()) if is_counted else counts.max())).clip(
            0, 1
        )


def may_have_bags(model: Any) -> bool:
    if not isinstance(model, Averaging):
        return False
    return bool(model.bootstrap) or (
        isinstance(model, Bagging) and model.max_samples not in (None, 1)
    )


def with_parameters(base: Any, parameters: dict[str, Any]) -> Any:
    model = clone(base)
    reaches_inside = any(name.startswith("estimator__") for name in parameters)
    if reaches_inside and isinstance(model, OnABase):
        model.estimator = model._base()
    return model.set_params(**clone(parameters, safe=False))


def _readable(model: Any) -> list[str | None]:
    """The names of a reading's three limits, for those that leave the splits above them alone."""
    if hasattr(model, "_rounds_name"):
        return [model._rounds_name, None, None]
    tree, prefix = model, ""
    if isinstance(model, Bagging):
        tree, prefix = model._engine_tree(), "estimator__"
    if not isinstance(tree, (Forest, SingleTree)):
        return [None, None, None]
    count = None if isinstance(model, SingleTree) else "n_estimators"
    is_adaptive = tree.max_leaf_nodes or tree.ccp_alpha or vars(model).get("n_estimators") == "auto"
    if is_adaptive or tree.monotonic_cst is not None:
        return [count, None, None]
    return [count, f"{prefix}max_depth", f"{prefix}min_samples_split"]


def _is_limit(name: str, value: Any) -> bool:
    """A value that is not valid is left to fail in a fit of its own."""
    short = name.removeprefix("estimator__")
    least = {"n_estimators": 1, "max_iter": 1, "max_depth": 1, "min_samples_split": 2}.get(short)
    if least is None or (short in ("n_estimators", "max_iter") and short != name):
        return False
    return whole(least).accepts(value) or (short == "max_depth" and value is None)


def families_of(base: Any, candidates: list[dict[str, Any]]) -> list[Family]:
    def key(parameters: dict[str, Any]) -> Any:
        return tuple((name, _identity(value)) for name, value in sorted(parameters.items()))

    names_of: dict[Any, list[str | None]] = {}
    members: dict[Any, list[tuple[int, dict[str, Any]]]] = defaultdict(list)
    for index, parameters in enumerate(candidates):
        rest = {name: value for name, value in parameters.items() if not _is_limit(name, value)}
        if key(rest) not in names_of:
            names_of[key(rest)] = _readable(with_parameters(base, rest))
        names = [
            name if name in parameters.keys() - rest.keys() else None
            for name in names_of[key(rest)]
        ]
        shared = {name: value for name, value in parameters.items() if name not in names}
        members[key(shared), tuple(names)].append((index, shared))

    families = []
    for (_, (count, depth, split)), listed in members.items():
        readings = [
            Reading(
                index,
                candidates[index].get(count),
                min(candidates[index].get(depth) or UNLIMITED, UNLIMITED),
                min(candidates[index].get(split, 2), UNLIMITED),
            )
            for index, _ in listed
        ]
        loosest = {
            count: max(reading.length or 0 for reading in readings),
            depth: max(reading.max_depth for reading in readings),
            split: min(reading.min_split_rows for reading in readings),
        }
        loosest.pop(None, None)
        shared = listed[0][1]
        families.append(Family(with_parameters(base, shared | loosest), shared, readings))
    return families


def _identity(value: Any) -> Any:
    """1 and 1.0 are other values of `max_features`."""
    return (
        repr(value)
        if value is None or isinstance(value, (str, int, float, np.generic))
        else id(value)
    )
