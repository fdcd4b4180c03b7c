"""`weald fit`: a forest, its out-of-bag score and the score to beat."""

import difflib
import sys
import warnings

import numpy as np
import polars as pl

from weald.estimators import RandomForestClassifier, RandomForestRegressor

_MOST_NUMBERED_CLASSES = 20
_FEWEST_ROWS = 5


def fit_and_describe(table: pl.DataFrame, target: str, task: str | None, seed: int) -> list[str]:
    target = _find_column(table.columns, target)
    has_target = table[target].fill_nan(None) if table[target].dtype.is_float() else table[target]
    rows = table.filter(has_target.is_not_null())
    X, y = rows.drop(target), rows[target]
    if len(rows) < _FEWEST_ROWS or y.n_unique() < 2 or X.width == 0:
        raise ValueError(
            f"A fit needs {_FEWEST_ROWS} rows with a target, two values of it and another column; "
            f"found {len(rows)} rows, {y.n_unique()} values and {X.width} other columns."
        )
    is_classes = _looks_like_classes(y) if task is None else task == "classification"
    if not is_classes and not (y.dtype.is_numeric() or y.dtype == pl.Boolean):
        raise ValueError(f"Regression needs numbers, but {target!r} has values such as {y[0]!r}.")
    forest = RandomForestClassifier if is_classes else RandomForestRegressor
    model = forest(oob_score=True, random_state=seed, verbose=sys.stderr.isatty())
    with warnings.catch_warnings(record=True) as caught:
        model.fit(X, y)

    skipped = (
        f", {len(table) - len(rows):,} skipped for no target" if len(rows) < len(table) else ""
    )
    if is_classes:
        reading, metric = f"{y.n_unique():,} classes", "accuracy"
        baseline = f"{y.unique_counts().to_numpy().max() / len(y):.4f}  always the commonest class"
    else:
        reading, metric, baseline = "a quantity", "R2", "0.0000  always the mean"
    return [
        f"Rows      {len(rows):,}{skipped}",
        f"Columns   {X.width:,}, of which {len(model.categories_):,} categorical",
        f"Target    {target!r}, read as {reading}",
        f"Model     random forest of {model.n_estimators} trees, the only candidate tried",
        f"Score     {model.oob_score_:.4f}  {metric}, out of bag",
        f"Baseline  {baseline}",
        *(f"Note      {warning.message}" for warning in caught),
    ]


def _find_column(names: list[str], wanted: str) -> str:
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    close = difflib.get_close_matches(wanted, names, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The first columns are {names[:8]}."
    raise ValueError(f"There is no column {wanted!r}. {hint}")


def _looks_like_classes(y: pl.Series) -> bool:
    if not y.dtype.is_numeric():
        return not y.dtype.is_temporal()
    values = y.unique().cast(pl.Float64).to_numpy()
    few = len(values) <= min(_MOST_NUMBERED_CLASSES, len(y) / 2)
    return few and bool((values == np.round(values)).all())
