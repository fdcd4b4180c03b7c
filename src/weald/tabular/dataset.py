"""A sheet as the rows, target and columns of a fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from weald.estimators.targets import numbered
from weald.tabular.columns import (
    CATEGORY,
    DATE,
    IGNORED,
    NUMBER,
    Column,
    features_of,
    learn,
    style_of,
    why_useless,
)
from weald.tabular.model import CLASSIFICATION, COUNT, REGRESSION, positive_numbers
from weald.tabular.sheet import Sheet, Style, folded
from weald.tabular.spelling import spelled_as, without_blanks

FEWEST_ROWS, FILE_ORDER = 5, "rows"
_MOST_NUMBERED_CLASSES, _MOST_CLASSES = 20, 1000
_TEST_WORDS, _TRAINING_WORDS = {"test", "testing", "holdout"}, {"train", "training", "fit"}
_VALIDATION_WORDS = {"validation", "valid", "val", "dev"}


@dataclass
class Roles:
    """The columns that the user named."""

    target: str
    task: str | None = None
    categories: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    used: list[str] = field(default_factory=list)
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    split: str | None = None
    time: str | None = None


@dataclass
class Dataset:
    task: str
    target: Column
    reading: str  # of the target, in words
    columns: list[Column]
    exposure: Column | None
    weight: Column | None
    n_read: int
    # Of the rows that have a target:
    X: pl.DataFrame
    y: np.ndarray  # under an exposure, the rate
    exposures: np.ndarray | None
    weights: np.ndarray | None  # times any exposure
    groups: np.ndarray | None
    times: np.ndarray | None  # the rows are in their order
    is_test: np.ndarray | None  # as the user chose
    is_validation: np.ndarray | None


def read_dataset(sheet: Sheet, roles: Roles, n_test_rows: int = 0) -> Dataset:
    """The last `n_test_rows` came from a table of test rows."""
    style, n_read = style_of(sheet), len(sheet.cells)
    categories = set(map(sheet.find, roles.categories))
    name = sheet.find(roles.target)
    target, y = learn(sheet, name, style, name in categories)
    if target.kind not in (NUMBER, CATEGORY):
        raise ValueError(f"The target must be numbers or labels, and {name!r} holds neither.")
    rows = np.flatnonzero(y.is_not_null().to_numpy())
    times = _times(sheet.take(rows), roles.time, style) if roles.time else None
    if times is not None:
        rows, times = rows[np.argsort(times, kind="stable")], np.sort(times)
    is_test = rows >= n_read - n_test_rows if n_test_rows else None
    if len(rows) < n_read or times is not None:
        sheet, y = sheet.take(rows), y[rows]
    task, reading, values = _read_target(
        y, sheet, COUNT if roles.exposure and not roles.task else roles.task
    )
    if roles.exposure and task != COUNT:
        raise ValueError("--exposure is for --task count.")

    named = {
        "weight": roles.weight,
        "exposure": roles.exposure,
        "group": roles.group,
        "split": roles.split,
    }
    reasons = {sheet.find(column): f"it is the {role}" for role, column in named.items() if column}
    reasons |= {sheet.find(column): "it was dropped" for column in roles.dropped}
    if name in reasons:
        raise ValueError(f"Column {name!r} is the target, and also {reasons[name]}.")
    used, columns, features = categories | set(map(sheet.find, roles.used)), [], []
    for other in (other for other in sheet.cells.columns if other != name):
        column = Column(other, IGNORED, reason=reasons.get(other, ""))
        if not column.reason:
            column, cells = learn(sheet, other, style, other in categories)
        if (
            not column.reason
            and other not in used
            and (reason := why_useless(column, cells, sheet.spacing))
        ):
            column = Column(other, IGNORED, reason=reason)
        columns.append(column)
        features += column.features(cells) if column.kind != IGNORED else []
    if not features:
        raise ValueError(
            "No column is left to predict from. --use keeps one that looks like an ID."
        )

    exposure, weight = (
        Column(sheet.find(c), NUMBER, style) if c else None for c in (roles.exposure, roles.weight)
    )
    values, exposures, weights = rates_and_weights(sheet, values, exposure, weight)
    is_validation = None
    if roles.split:
        is_test, is_validation = _parts(sheet, roles.split)
    groups = groups_of(sheet, roles.group) if roles.group else None
    return Dataset(
        task,
        target,
        reading,
        columns,
        exposure,
        weight,
        n_read,
        pl.DataFrame(features),
        values,
        exposures,
        weights,
        groups,
        times,
        is_test,
        is_validation,
    )


def groups_of(sheet: Sheet, name: str) -> np.ndarray:
    labels = _filled(learn(sheet, sheet.find(name), Style(), True)[1], sheet)
    return numbered(labels.rank("dense").to_numpy())


def rates_and_weights(
    sheet: Sheet, y: np.ndarray, exposure: Column | None, weight: Column | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The targets over any exposures; those; and the weights times those."""
    weights = None if weight is None else positive_numbers(weight, sheet, may_be_zero=True)
    if exposure is None:
        return y, None, weights
    exposures = positive_numbers(exposure, sheet)
    return y / exposures, exposures, exposures if weights is None else exposures * weights


def rows_like(data: Dataset, sheet: Sheet) -> tuple[np.ndarray, pl.DataFrame, np.ndarray, Any]:
    """Of more of the same typed table: the rows that have a target, and their X, y and weights."""
    rows, y = known_targets(data.target, sheet, data.y if data.task == CLASSIFICATION else None)
    if data.y.dtype.kind in "bi":
        if (y % 1).any():
            raise ValueError(
                f"{data.target.name!r} is not all whole numbers; pass --task regression."
            )
        y = y.astype(data.y.dtype)
    X = features_of(data.columns, sheet := sheet.take(rows))
    y, _, weights = rates_and_weights(sheet, y, data.exposure, data.weight)
    return rows, X, y, weights


def _read_target(y: pl.Series, sheet: Sheet, task: str | None) -> tuple[str, str, np.ndarray]:
    n_values, is_number = y.n_unique(), y.dtype.is_numeric()
    if len(y) < FEWEST_ROWS or n_values < 2:
        raise ValueError(
            f"A fit needs {FEWEST_ROWS} rows with a target, and two values of it; found {len(y)} "
            f"rows and {n_values} values."
        )
    values = y.to_numpy()
    if is_number and not np.isfinite(values).all():
        raise ValueError(
            f"The target is infinite in {sheet.where(int(np.isfinite(values).argmin()))}."
        )
    is_whole = is_number and not (values % 1).any()
    could_be_either = is_whole and n_values <= min(_MOST_NUMBERED_CLASSES, len(y) / 2)
    hint = ""
    if task is None:
        task = CLASSIFICATION if could_be_either or not is_number else REGRESSION
        if could_be_either and n_values > 2:
            hint = "; if it is a quantity, pass --task regression or --task count"
    if task == CLASSIFICATION:
        if n_values > min(_MOST_CLASSES, max(len(y) // 2, 10)):
            raise ValueError(
                f"The target {y.name!r} has {n_values:,} values, too many for classes."
            )
        if is_number and not is_whole:
            values = values.astype(str).astype(object)
        elif is_whole:
            values = values.astype(bool if sheet[y.name].dtype == pl.Boolean else np.int64)
        return task, f"{n_values:,} classes{hint}", values
    if not is_number:
        raise ValueError(
            f"--task {task} needs numbers, but {y.name!r} has values such as {y[0]!r}."
        )
    if task == COUNT and values.min() < 0:
        raise ValueError(f"A count is never negative, and {sheet.where(int(values.argmin()))} is.")
    return task, "a count" if task == COUNT else "a quantity", values


def known_targets(
    target: Column, sheet: Sheet, classes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a later table that have a target, and those, spelled as at the fit."""
    y = target.read(sheet)
    if target.kind == CATEGORY and classes is not None:
        y = y if sheet.is_typed else without_blanks(y)
        y = spelled_as(y, classes.tolist())
    rows = np.flatnonzero(y.fill_nan(None).is_not_null() if y.dtype.is_float() else y.is_not_null())
    values = y[rows].to_numpy()
    if classes is not None and target.kind == NUMBER and classes.dtype == object:
        values = values.astype(str).astype(object)
    return rows, values


def _filled(values: pl.Series, sheet: Sheet) -> pl.Series:
    if values.has_nulls():
        raise ValueError(
            f"Column {values.name!r} is blank in {sheet.where(values.is_null().arg_true()[0])}."
        )
    return values


def _times(sheet: Sheet, name: str, style: Style) -> np.ndarray:
    if name == FILE_ORDER and name not in sheet.cells.columns:
        return np.arange(len(sheet.cells), dtype=float)
    column, values = learn(sheet, sheet.find(name), style)
    if column.kind not in (NUMBER, DATE):
        raise ValueError(f"--time needs dates or numbers, and {name!r} has {values[0]!r}.")
    return _filled(values, sheet).to_physical().to_numpy().astype(float)


def _parts(sheet: Sheet, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    cells = _filled(sheet[name].cast(pl.String), sheet)
    words = {label: folded(label) for label in cells.unique()}
    for label, word in sorted(words.items()):
        if word not in _TEST_WORDS | _TRAINING_WORDS | _VALIDATION_WORDS:
            raise ValueError(
                f"--split takes 'train', 'validation' and 'test', and {name!r} has {label!r}."
            )
    is_test, is_validation = (
        cells.is_in([label for label, word in words.items() if word in chosen]).to_numpy()
        for chosen in (_TEST_WORDS, _VALIDATION_WORDS)
    )
    return is_test, is_validation if is_validation.any() else None
