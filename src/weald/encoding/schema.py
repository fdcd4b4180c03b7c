"""Reading a table as numbers, the same way at fit and at prediction."""

import functools
import itertools
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from weald.encoding.labels import factorize, in_label_order
from weald.encoding.sources import (
    Column,
    Source,
    as_numbers,
    as_one_block,
    columns_of,
    holds_durations,
    holds_text,
    holds_times,
    plain_numbers,
)
from weald.threads import Crew

_COST_OF_A_LABEL = 30


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    n_columns: int
    names: list[Any] | None
    levels: dict[int, list[Any]]  # of each categorical column; a level reads as its position
    times: frozenset[int] = frozenset()  # the columns of dates or durations
    durations: frozenset[int] | None = frozenset()  # None if the model's file does not say

    @classmethod
    def learn(
        cls, source: Source, categorical_features: Any, rows: np.ndarray | None, crew: Crew
    ) -> tuple["Schema", np.ndarray]:
        """The schema of `source`, and its numbers. Only `rows`, if given, contribute levels."""
        names = source.columns if isinstance(source, nw.DataFrame) else None
        whole = as_one_block(source)
        chosen = _categorical_columns(source, categorical_features, whole is not None)
        columns = enumerate(columns_of(source)) if whole is None else ()
        times = {at: column for at, column in columns if at not in chosen and holds_times(column)}
        durations = frozenset(at for at, column in times.items() if holds_durations(column))
        levels: dict[int, list[Any]] = {index: [] for index in chosen}
        schema = cls(source.shape[1], names, levels, frozenset(times), durations)

        def learn_levels(index: int, positions: np.ndarray, labels: list[Any]) -> None:
            is_used = np.zeros(len(labels) + 1, bool)
            is_used[positions if rows is None else positions[rows]] = True
            schema.levels[index] = in_label_order(itertools.compress(labels, is_used))

        if whole is not None and not chosen:
            return schema, whole
        return schema, schema._read_columns(source, learn_levels, crew)

    @property
    def is_categorical(self) -> np.ndarray:
        mask = np.zeros(self.n_columns, bool)
        mask[list(self.levels)] = True
        return mask

    @property
    def is_plain(self) -> bool:
        """Whether a matrix of numbers needs no reading."""
        return not (self.levels or self.names or self.times)

    def select(self, columns: np.ndarray | None) -> "Schema":
        if columns is None:
            return self
        chosen = columns.tolist()
        levels = {at: self.levels[index] for at, index in enumerate(chosen) if index in self.levels}
        names = self.names and [self.names[index] for index in chosen]
        times, durations = (
            each and frozenset(at for at, index in enumerate(chosen) if index in each)
            for each in (self.times, self.durations)
        )
        return Schema(len(chosen), names, levels, times or frozenset(), durations)

    def check_covers(self, other: "Schema") -> None:
        """Trees that are added to a model must read its columns as the earlier ones do."""
        if other.levels.keys() != self.levels.keys():
            raise ValueError("With warm_start, the same columns must be categorical in each fit.")
        for index, levels in other.levels.items():
            if added := set(levels) - set(self.levels[index]):
                raise ValueError(
                    f"With warm_start, column {self.name(index)!r} may gain no level, but now "
                    f"has {reprlib.repr(in_label_order(added))}."
                )

    def check_order(self, source: Source) -> None:
        names = source.columns if isinstance(source, nw.DataFrame) else None
        if names and self.names and names != self.names and set(names) == set(self.names):
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                "Feature names must be in the same order as they were in fit.\n"
                f"X has {reprlib.repr(names)}; at fit it had {reprlib.repr(self.names)}."
            )

    def read(self, source: Source, crew: Crew) -> np.ndarray:
        """The numbers of a table with these columns. An unseen level is NaN."""
        whole = None if self.levels or self.times else as_one_block(source)
        return (
            self._read_columns(source, self._check_kind_of_labels, crew) if whole is None else whole
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_positions"}

    @functools.cached_property
    def _positions(self) -> dict[int, dict[Any, int]]:
        return {}

    def _read_columns(
        self, source: Source, on_labels: Callable[[int, np.ndarray, list[Any]], None], crew: Crew
    ) -> np.ndarray:
        if issparse(source):
            raise NotImplementedError("Categorical features not supported with sparse inputs")
        numbers, columns = np.empty(source.shape, order="F"), columns_of(source)
        places = self._positions

        def read_column(index: int) -> None:
            if index not in self.levels:
                if index not in self.times and (cells := plain_numbers(columns[index])) is not None:
                    numbers[:, index] = cells
                    return
                self._check_times(index, columns[index])
                numbers[:, index] = as_numbers(columns[index], self.name(index))
                return
            positions, labels = factorize(columns[index])
            on_labels(index, positions, labels)
            if index not in places:
                places[index] = {level: at for at, level in enumerate(self.levels[index])}
            known = [places[index].get(label, np.nan) for label in labels]
            np.array([*known, np.nan]).take(positions, out=numbers[:, index], mode="wrap")

        cost = len(source) * (self.n_columns + _COST_OF_A_LABEL * len(self.levels))
        crew.map(read_column, range(self.n_columns), cost)
        return numbers

    def _check_kind_of_labels(self, index: int, _: np.ndarray, labels: list[Any]) -> None:
        """Text where there were numbers, or the reverse, would make every level unseen."""
        levels = self.levels[index]
        if labels and levels:
            were_text = {isinstance(level, str) for level in (levels[0], levels[-1])}
            if not any(isinstance(label, str) in were_text for label in labels):
                raise ValueError(
                    f"Column {self.name(index)!r} had labels such as {levels[0]!r} at fit, "
                    f"and now has labels such as {labels[0]!r}."
                )

    def _check_times(self, index: int, column: Column) -> None:
        """Numbers, dates and durations cannot stand for one another."""
        then, now = ["numbers"], "numbers"
        if index in self.times:
            then = ["durations"] if index in (self.durations or ()) else ["dates"]
            then += ["durations"] * (self.durations is None)
            now = "text" if holds_text(column) else now
        if holds_times(column):
            now = "durations" if holds_durations(column) else "dates"
        if now not in then and factorize(column)[1]:  # an empty column has no kind
            raise ValueError(
                f"Column {self.name(index)!r} had {' or '.join(then)} at fit, and now has {now}. "
                "Convert it first."
            )

    def name(self, index: int) -> Any:
        return index if self.names is None else self.names[index]


def _categorical_columns(source: Source, categorical_features: Any, is_numeric: bool) -> list[int]:
    n_columns = source.shape[1]
    if categorical_features is None:
        return []
    if isinstance(categorical_features, str):
        return [] if is_numeric else [i for i, c in enumerate(columns_of(source)) if holds_text(c)]

    chosen = np.asarray(categorical_features)
    if chosen.size == 0:
        return []
    if chosen.dtype.kind == "b":
        if chosen.shape != (n_columns,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), "
                f"which is ({n_columns},), not {chosen.shape}."
            )
        return np.flatnonzero(chosen).tolist()
    if chosen.dtype.kind in "iu":
        if chosen.min() < 0 or chosen.max() >= n_columns:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1], "
                f"and X has {n_columns} columns."
            )
        return np.unique(chosen).tolist()
    kinds = (
        {type(name).__name__ for name in chosen.tolist()}
        if chosen.dtype == object
        else {chosen.dtype.name}
    )
    if chosen.dtype.kind != "U" and kinds != {"str"}:
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, "
            f"got: {', '.join(sorted(kinds))}."
        )
    if not isinstance(source, nw.DataFrame):
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    names = source.columns
    if unknown := [name for name in chosen.tolist() if name not in names]:
        raise ValueError(
            f"categorical_features has an item value {unknown[0]!r} which is not a valid feature "
            "name of the training data."
        )
    return sorted({names.index(name) for name in chosen.tolist()})
