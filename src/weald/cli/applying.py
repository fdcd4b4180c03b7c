"""A saved model on a new file: writing its predictions, or scoring it."""

import contextlib
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from weald.assess.evaluation import evaluate
from weald.assess.trial import HELD_OUT
from weald.cli.formats import STANDARD_STREAM
from weald.cli.summary import scores_of
from weald.export.atomic import replacing
from weald.export.file import load
from weald.tabular.checks import count_totals, rule_results
from weald.tabular.columns import CATEGORY, NUMBER, Column, style_of
from weald.tabular.dataset import groups_of, known_targets, rates_and_weights
from weald.tabular.model import CLASSIFICATION, COUNT, REGRESSION, TableModel
from weald.tabular.sheet import Sheet
from weald.tabular.spelling import BLANKS
from weald.tabular.study import POISSON

_NOTICEABLE = 0.05  # of the rows
# What a spreadsheet would run, and the plain numbers among that.
_FORMULA, _NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^[-+]?\d*[.,]?\d+([eE][-+]?\d+)?$"


def open_model(path: Path, needs_command: bool) -> TableModel:
    """An estimator that was saved from Python can predict, if its columns are plain."""
    if isinstance(model := load(path), TableModel):
        return model
    schema = model._schema
    has_text_levels = all(type(level) is str for each in schema.levels.values() for level in each)
    is_plain = hasattr(model, "feature_names_in_") and has_text_levels and not schema.times
    if needs_command or not is_plain or model.n_outputs_ > 1:
        raise ValueError(
            f"{path.name!r} was saved from Python, and this needs a model from `weald fit`. "
            "Open it by weald.load."
        )
    columns = [
        Column(n, CATEGORY if at in schema.levels else NUMBER) for at, n in enumerate(schema.names)
    ]
    task = CLASSIFICATION if model._classes() else REGRESSION
    return TableModel(task, Column("", NUMBER), columns, None, [model], [1.0], [], None)


class Gaps:
    """Counts the cells of new rows that the model cannot use."""

    def __init__(self, model: TableModel) -> None:
        self._schema, self._n_rows = model.members[0]._schema, 0
        self._blank, self._unseen, self._example = Counter[str](), Counter[str](), dict[str, str]()
        self._names = model.column_names

    def count(self, features: pl.DataFrame) -> None:
        self._n_rows += len(features)
        self._blank.update(features.null_count().row(0, named=True))
        for at, levels in self._schema.levels.items():
            labels = features[:, at].drop_nulls()
            if len(unseen := labels.filter(~labels.is_in([*levels, *BLANKS]))):
                self._unseen[labels.name] += len(unseen)
                self._example.setdefault(labels.name, unseen[0])

    def notes(self) -> list[str]:
        blank = [name for name in self._names if self._blank[name] == self._n_rows > 0]
        return [f"No row has a value in {blank[:9]}."] * bool(blank) + [
            f"{name!r} has labels that the fit never saw, such as {self._example[name]!r:.60}, in "
            f"{count / self._n_rows:.0%} of the rows; they count as missing."
            for name, count in self._unseen.items()
            if count >= _NOTICEABLE * self._n_rows
        ]


def predictions(
    model: TableModel, sheet: Sheet, coverage: float | None, kept: list[str], gaps: Gaps
) -> pl.DataFrame:
    found: dict[str, Any] = {}
    n_rows, given = len(sheet.cells), sheet
    if not n_rows:  # a blank row still gives the columns their types
        given = Sheet.of(
            sheet.cells.clear(1).with_columns(
                **{c.name: pl.lit(1.0) for c in [model.exposure] if c}
            )
        )
    gaps.count((features := model.features(given)).head(n_rows))
    if model.task == CLASSIFICATION:
        shares = model.estimator.predict_proba(features)
        found["prediction"] = model.decide(shares).tolist()
        found |= {f"probability_{label}": shares[:, at] for at, label in enumerate(model.classes_)}
        if coverage is not None:
            found |= {
                f"in_set_{label}": each
                for label, each in zip(model.classes_, model.sets(shares, coverage).T, strict=True)
            }
    else:
        found["prediction"] = model.estimator.predict(features) * model.exposures(given)
        if coverage is not None:
            found["low"], found["high"] = model.around(found["prediction"], coverage).T
    own = [sheet[name] for name in dict.fromkeys(map(sheet.find, kept))]
    own = [each.rename(f"kept_{each.name}") if each.name in found else each for each in own]
    return pl.DataFrame([*own, *pl.DataFrame(found).head(n_rows)])


def _inert(text: pl.Series) -> pl.Series:
    is_live = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return (
        ("'" + text).rename(text.name).zip_with(is_live.fill_null(False), text)
        if is_live.any()
        else text
    )


def write_table(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Parquet by its suffix, and else CSV, or TSV, in which no text is a formula."""
    with _output(path) as file:
        if path.suffix.lower() in (".parquet", ".pq"):
            with tempfile.TemporaryDirectory() as folder:
                parts = []
                for number, batch in enumerate(batches):
                    batch.write_parquet(part := Path(folder) / f"{number}.parquet")
                    parts.append(part)
                pl.scan_parquet(parts, glob=False).sink_parquet(file)
            return
        for number, batch in enumerate(batches):
            is_text = (pl.String, pl.Categorical, pl.Enum)
            batch = batch.with_columns(
                _inert(each.cast(pl.String)) for each in batch if each.dtype in is_text
            )
            batch.columns = _inert(pl.Series(batch.columns)).to_list()
            separator = "\t" if path.suffix.lower() == ".tsv" else ","
            file.write(batch.write_csv(include_header=number == 0, separator=separator).encode())


def _output(path: Path) -> contextlib.AbstractContextManager[Any]:
    return (
        contextlib.nullcontext(sys.stdout.buffer)
        if str(path) == STANDARD_STREAM
        else replacing(path)
    )


def scored(
    model: TableModel, sheet: Sheet, metric: str | None, weight: str | None, group: str | None
) -> dict[str, Any]:
    n_read, classes = len(sheet.cells), model.classes_ if model.task == CLASSIFICATION else None
    rows, y = known_targets(model.target, sheet, classes)
    if not len(rows):
        raise ValueError(f"No row has a value of {model.target.name!r}.")
    X, weighing = (
        model.features(sheet := sheet.take(rows)),
        Column(weight, NUMBER, style_of(sheet)) if weight else None,
    )
    y, exposures, weights = rates_and_weights(sheet, y, model.exposure, weighing)
    (gaps := Gaps(model)).count(X)
    result = evaluate(
        model.estimator,
        X,
        y,
        metric=metric or (POISSON if model.task == COUNT else None),
        sample_weight=weights,
        groups=None if group is None else groups_of(sheet, group),
        positive=model.rule and model.rule.positive,
    )
    found = {
        "task": model.task,
        "rows": n_read,
        "rows_without_target": n_read - len(rows),
        **scores_of(result),
        "notes": gaps.notes(),
    }
    if (rule := model.rule) is not None:
        decisions = model.decide(model.estimator.predict_proba(X))
        found["rule"] = rule_results(
            rule, decisions == rule.positive, y == rule.positive, result.rows == HELD_OUT
        )
    if model.task == COUNT:
        found["totals"] = count_totals(model.estimator.predict(X), y, exposures)
    return found
