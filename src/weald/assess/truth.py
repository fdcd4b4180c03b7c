"""The targets that answers are scored against.

*Answers* are `[row, candidate, output]`: predicted targets, or the probability of each class. Of
two classes they may hold only the second.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from weald.estimators.targets import read_classes, read_groups, read_numbers, read_weights


@dataclass(frozen=True, eq=False)
class Truth:
    y: np.ndarray  # numbers, or positions in `classes`
    classes: np.ndarray | None
    weights: np.ndarray
    # Units are what is independent: rows, groups, or random pools of either.
    units: np.ndarray
    n_units: int
    positive: int = 1  # of two classes, the one that rankings look for

    @classmethod
    def read(
        cls,
        y: Any,
        n_rows: int,
        is_classes: bool,
        sample_weight: Any = None,
        groups: Any = None,
        known: np.ndarray | None = None,
    ) -> "Truth":
        """The classes are those of y, and any that are `known` to a model."""
        target = (read_classes if is_classes else read_numbers)(y, n_rows, False)
        if is_classes and target.n_columns > 1:
            raise ValueError(f"Scores take one column of classes, and y has {target.n_columns}.")
        values, classes, positive = target.values, None, 1
        if is_classes:
            classes = _all_classes(target.classes[0], known)
            values = places_of(target.classes[0], classes)[values.astype(np.intp)]
            positive = 0 if classes.tolist()[0] == 1 else 1  # as scikit-learn's scorers have it
        weights, units = read_weights(sample_weight, n_rows), read_groups(groups, n_rows)
        weights = np.ones(n_rows) if weights is None else weights / weights.max()
        units = np.arange(n_rows, dtype=np.int32) if units is None else units
        return cls(values, classes, weights, units, int(units.max()) + 1, positive)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "Truth":
        parts = {name: getattr(self, name)[rows] for name in ("y", "weights", "units")}
        return dataclasses.replace(self, **parts)

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    def seeking(self, label: Any) -> "Truth":
        """With this class as the positive one, unless it is None."""
        if label is None:
            return self
        labels = [] if self.classes is None else self.classes.tolist()
        if len(labels) != 2 or label not in labels:
            raise ValueError(f"positive={label!r} must be one of two classes; y has {labels[:9]}.")
        return dataclasses.replace(self, positive=labels.index(label))

    def pooled(self, most: int) -> "Truth":
        """With the units dealt at random into at most this many."""
        if self.n_units <= most:
            return self
        pools = np.random.default_rng(0).permutation(self.n_units) % most
        return dataclasses.replace(self, units=pools[self.units].astype(np.int32), n_units=most)

    @functools.cached_property
    def moments(self) -> np.ndarray:
        """`[row, 3]`: the weight, times 1, y and y squared, with y taken around its middle."""
        y = self.y - self.y.mean() if self.classes is None and self.y.ndim == 1 else 0.0
        return np.array([self.weights, self.weights * y, self.weights * y * y]).T

    @functools.cached_property
    def membership(self) -> Any:
        """`[unit, row]` weights."""
        starts = np.arange(len(self) + 1, dtype=np.int32)
        return csc_array((self.weights, self.units, starts), (self.n_units, len(self)))

    @functools.cached_property
    def unit_moments(self) -> np.ndarray:
        """`[3, unit, 1]`"""
        return np.array([np.bincount(self.units, m, self.n_units) for m in self.moments.T])[
            ..., None
        ]

    def widened(self, answers: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """The answers of a model that may not have seen every class."""
        if known is None or self.classes is None or len(known) == len(self.classes):
            return answers
        wide = np.zeros((*answers.shape[:-1], len(self.classes)))
        wide[..., places_of(known, self.classes)] = every_share(answers) if len(known) > 1 else 1.0
        return wide


def _all_classes(found: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    if known is not None:
        new = set(found.tolist()) - set(known.tolist())
        if new and (
            len(new) == len(found) or isinstance(min(new), str) != isinstance(known[0], str)
        ):
            raise ValueError(
                f"y has labels such as {min(new)!r}, and the model has labels such as "
                f"{known.tolist()[0]!r}."
            )
        found = np.union1d(known, found) if new else known
    if len(found) < 2:
        raise ValueError(f"A score needs two classes, and there is only {found.tolist()[0]!r}.")
    return found


def places_of(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    places = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([places[label] for label in labels.tolist()])


def every_share(answers: np.ndarray) -> np.ndarray:
    return np.concatenate([1 - answers, answers], axis=-1) if answers.shape[-1] == 1 else answers


def winners(answers: np.ndarray) -> np.ndarray:
    """The position of the likeliest class; of equals, the first."""
    if answers.shape[-1] > 2:
        return answers.argmax(axis=-1)
    return answers[..., -1] > (0.5 if answers.shape[-1] == 1 else answers[..., 0])
