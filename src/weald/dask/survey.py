"""A first pass over the partitions, which finds what every worker must agree on."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np

from weald.dask.partitions import Partition
from weald.encoding import sketches
from weald.encoding.labels import in_label_order
from weald.encoding.schema import Schema
from weald.encoding.sources import as_source
from weald.estimators.background import Background
from weald.estimators.targets import among_classes, read_classes, read_numbers, read_weights
from weald.threads import Crew, spans
from weald.training.problem import Target

_MERGED_AT_ONCE, _JUDGED_ROWS, _KNOWN_ROWS = 16, 4096, 512


class Rows(NamedTuple):
    """Some rows, as numbers."""

    numbers: np.ndarray
    y: np.ndarray  # numbers, or positions among the survey's classes
    weights: np.ndarray | None

    def weighed(self, class_factors: np.ndarray) -> np.ndarray:
        """There is one factor for a quantity."""
        factors = class_factors.take(self.y.astype(np.intp) if len(class_factors) > 1 else 0)
        return factors * (np.ones(len(self.y)) if self.weights is None else self.weights)


@dataclasses.dataclass(frozen=True)
class Survey:
    schema: Schema
    classes: list[np.ndarray]  # of each column of y
    n_targets: int
    n_given: int
    has_weights: bool
    # The rest leaves out the rows of weight zero.
    n_rows: int
    # For each class of the first column of y, or for all rows: their number, and their weight.
    counts: np.ndarray
    weights: np.ndarray
    y_sums: np.ndarray  # without weights, and with
    y_range: tuple[float, float]
    dtype: np.dtype  # the narrowest that holds the numeric columns
    n_distinct: np.ndarray  # in each column, about
    columns: list[sketches.Sketch]  # if they are to be binned

    def read(self, part: Partition) -> Rows:
        """In the narrowest dtype that loses nothing."""
        if not len(part.X):
            y = np.empty((0, self.n_targets)) if self.n_targets > 1 else np.empty(0)
            weights = np.empty(0) if self.has_weights else None
            return Rows(np.empty((0, self.schema.n_columns), np.uint8), y, weights)
        numbers = self.schema.read(as_source(part.X), Crew(1))
        target = _read_target(part, bool(self.classes))
        target = among_classes(target, self.classes) if self.classes else target
        return Rows(numbers.astype(_narrowest(numbers), copy=False), target.values, _weights(part))

    def summary(self) -> Target:
        """One row for each of `counts`."""
        return Target(np.arange(len(self.counts), dtype=float), self.classes)

    def background(self, some: Rows) -> Background:
        """With only some rows to know the table by."""
        totals = np.array([self.counts, self.weights], float)
        baselines = (totals if self.classes else self.y_sums[:, None]) / totals.sum(axis=1)[:, None]
        found = Background.of(some.numbers, Target(some.y, self.classes), None, None)
        return found._replace(baselines=baselines, checksum=0, rows=found.rows[:0])


def take_survey(
    parts: list[Any], is_classes: bool, categorical_features: Any, max_bins: int | None, client: Any
) -> tuple[Survey, list[int]]:
    """With each partition's number of rows. Sums are taken in one order, whatever the cluster."""
    look = functools.partial(_look_at, is_classes, categorical_features, max_bins)
    level = first = [dask.delayed(look)(number, part) for number, part in enumerate(parts)]
    while len(level) > 1:
        groups = (level[some] for some in spans(len(level), _MERGED_AT_ONCE))
        level = [dask.delayed(_merged)(group, max_bins) for group in groups]
    sizes = [dask.delayed(getattr)(each, "n_given", 0) for each in first]
    survey, *counts = client.compute([*level, *sizes], sync=True)
    if survey is None:
        raise ValueError("X has no rows.")
    if not survey.n_rows:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return survey, counts


def known_rows(rows: Rows, n_partitions: int) -> Rows:
    """One partition's share of those by which a model knows its table again."""
    kept = np.arange(len(rows.y)) if rows.weights is None else np.flatnonzero(rows.weights)
    kept = kept[:: len(kept) * n_partitions // _KNOWN_ROWS + 1]
    return Rows(rows.numbers[kept], rows.y[kept], None)


def joined(parts: Sequence[Rows]) -> Rows:
    numbers, y, weights = zip(*parts, strict=True)
    return Rows(
        np.concatenate(numbers),
        np.concatenate(y),
        None if weights[0] is None else np.concatenate(weights),
    )


def _read_target(part: Partition, is_classes: bool) -> Target:
    return (read_classes if is_classes else read_numbers)(part.y, len(part.X), False)


def _weights(part: Partition) -> np.ndarray | None:
    """One partition may have nothing but zeros."""
    given = None if part.sample_weight is None else np.asarray(part.sample_weight, float)
    is_weightless = given is not None and given.shape == (len(part.X),) and not given.any()
    return given if is_weightless else read_weights(given, len(part.X))


def _narrowest(numbers: np.ndarray) -> np.dtype:
    with np.errstate(all="ignore"):
        for dtype in np.uint8, np.float32:
            samples = numbers[:16], numbers  # the first is quick to fail
            if all(np.array_equal(each.astype(dtype), each, equal_nan=True) for each in samples):
                return np.dtype(dtype)
    return np.dtype(float)


def _look_at(
    is_classes: bool, categorical_features: Any, max_bins: int | None, number: int, part: Partition
) -> Survey | None:
    if not (n_given := len(part.X)) and not len(part.y):
        return None
    try:
        target, weights = _read_target(part, is_classes), _weights(part)
        rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        schema, numbers = Schema.learn(as_source(part.X), categorical_features, rows, Crew(1))
    except (TypeError, ValueError) as error:
        raise type(error)(f"In partition {number}: {error}") from None
    dtype, y = _narrowest(numbers), target.values.reshape(n_given, -1)[:, 0]
    shares = np.ones(n_given) if weights is None else weights
    if rows is not None:
        numbers, y, shares = numbers[rows], y[rows], shares[rows]
    labels = y.astype(np.intp) if is_classes else np.zeros(len(y), np.intp)
    n_labels = len(target.classes[0]) if is_classes else 1

    judged = np.sort(numbers[:: len(y) // _JUDGED_ROWS + 1], axis=0)
    n_distinct = 1 + np.count_nonzero(judged[1:] > judged[:-1], axis=0)
    columns = (
        cells[: len(cells) * (at not in schema.levels)] for at, cells in enumerate(numbers.T)
    )
    return Survey(
        schema=schema,
        classes=target.classes,
        n_targets=target.n_columns,
        n_given=n_given,
        has_weights=weights is not None,
        n_rows=len(y),
        counts=np.bincount(labels, minlength=n_labels),
        weights=np.bincount(labels, shares, n_labels),
        y_sums=np.array([y.sum(), (y * shares).sum()]),
        y_range=(y.min(initial=np.inf), y.max(initial=-np.inf)),
        dtype=dtype,
        # Where few of the judged values repeat, the others may all be new.
        n_distinct=np.where(2 * n_distinct > len(judged), len(y), n_distinct),
        columns=[sketches.sketch(cells, max_bins) for cells in columns] if max_bins else [],
    )


def _merged(given: list[Survey | None], max_bins: int | None) -> Survey | None:
    if not (surveys := [survey for survey in given if survey is not None]):
        return None
    first = surveys[0]
    for other in surveys:
        if _shape(other) != _shape(first):
            raise ValueError(
                f"Partitions have different columns: {_shape(first)}, {_shape(other)}."
            )
    classes = [
        np.unique(np.concatenate(each)) for each in zip(*(s.classes for s in surveys), strict=True)
    ]
    counts, weights = (np.zeros(len(classes[0]) if classes else 1, kind) for kind in (int, float))
    for survey in surveys:
        places = classes[0].searchsorted(survey.classes[0]) if classes else [0]
        counts[places] += survey.counts
        weights[places] += survey.weights
    each_distinct = np.array([survey.n_distinct for survey in surveys])
    is_open = (each_distinct >= _JUDGED_ROWS // 4).any(axis=0)
    return Survey(
        schema=_merged_schema([survey.schema for survey in surveys]),
        classes=classes,
        n_targets=first.n_targets,
        n_given=sum(survey.n_given for survey in surveys),
        has_weights=first.has_weights,
        n_rows=sum(survey.n_rows for survey in surveys),
        counts=counts,
        weights=weights,
        y_sums=np.sum([survey.y_sums for survey in surveys], axis=0),
        y_range=(min(s.y_range[0] for s in surveys), max(s.y_range[1] for s in surveys)),
        dtype=np.result_type(*(survey.dtype for survey in surveys)),
        n_distinct=np.where(is_open, each_distinct.sum(axis=0), each_distinct.max(axis=0)),
        columns=[
            sketches.merged(each, max_bins or 0)
            for each in zip(*(survey.columns for survey in surveys), strict=True)
        ],
    )


def _shape(survey: Survey) -> tuple[Any, int]:
    return survey.schema.names or survey.schema.n_columns, survey.n_targets


def _merged_schema(schemas: list[Schema]) -> Schema:
    """A column is text, or times, if it is in any partition: in another it may be all blank."""
    levels: dict[int, set[Any]] = {}
    for schema in schemas:
        for column, labels in schema.levels.items():
            levels.setdefault(column, set()).update(labels)
    return Schema(
        schemas[0].n_columns,
        schemas[0].names,
        {column: in_label_order(levels[column]) for column in sorted(levels)},
        frozenset().union(*(schema.times for schema in schemas)),
        frozenset().union(*(schema.durations or () for schema in schemas)),
    )
