"""How each column is read, at the fit and ever after."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from weald.tabular import spelling
from weald.tabular.sheet import Sheet, Style

NUMBER, CATEGORY, DATE, IGNORED = KINDS = "number", "category", "date", "ignored"
_DATE_PARTS = {
    "": lambda dates: dates.dt.epoch("s") / 86_400,
    " (day of year)": lambda dates: dates.dt.ordinal_day(),
    " (day of month)": lambda dates: dates.dt.day(),
    " (weekday)": lambda dates: dates.dt.weekday(),
    " (hour)": lambda dates: dates.dt.epoch("s") % 86_400 / 3600,
}
_FEWEST_IDS, _NEARLY_ALL = 20, 0.95
_LIKE_AN_ID = re.compile(r"(?i:(^|[^a-z])(id|index|key|no|nr|number)\.?$)|[a-z]I[Dd]$")
_JUDGED_ROWS, _JUDGED_COLUMNS = 2000, 200


class Column(NamedTuple):
    name: str
    kind: str
    style: Style = Style()
    reason: str = ""  # why it is ignored

    def read(self, sheet: Sheet) -> pl.Series:
        cells = sheet[self.name].rename(self.name)
        if self.kind == CATEGORY:
            return spelling.as_text(cells)
        if not (cells.dtype == pl.String or cells.dtype == pl.Categorical or cells.count() == 0):
            kind, typed = _typed(cells)
            if kind != self.kind:
                raise ValueError(
                    f"Column {self.name!r} should hold {self.kind}s, not {cells.dtype}."
                )
            return typed
        text = spelling.without_blanks(cells)
        if self.name not in sheet.styles:
            sheet.styles[self.name] = self._style_in(text, sheet.given)
        style = sheet.styles[self.name]
        if self.kind == DATE:
            found = spelling.as_dates(text, style, sheet.where, is_sure=True)
            assert found is not None
            return found[0]
        if (truths := _as_truths(text)) is not None:
            return truths
        numbers = spelling.as_numbers(text, style, sheet.where, is_sure=True)
        assert numbers is not None
        return numbers

    def _style_in(self, text: pl.Series, given: Style) -> Style:
        """The user's word, or else the only spelling that fits, or else that of the fit."""
        if self.kind == DATE:
            return Style(dates=given.dates or spelling.date_order(text) or self.style.dates)
        mark = given.decimal or spelling.decimal_mark(text.head(_JUDGED_ROWS))
        if not mark and text.cast(pl.Float64, strict=False).count() < text.count():
            mark = spelling.decimal_mark(text)
        return Style(mark or self.style.decimal)

    @property
    def feature_names(self) -> list[str]:
        parts = {DATE: list(_DATE_PARTS), IGNORED: []}.get(self.kind, [""])
        return [self.name + part for part in parts]

    def features(self, values: pl.Series) -> list[pl.Series]:
        if self.kind != DATE:
            return [values]
        return [
            of(values).cast(pl.Float64).rename(self.name + part) for part, of in _DATE_PARTS.items()
        ]


def _as_truths(text: pl.Series) -> pl.Series | None:
    """A column that was typed as Boolean may come back as words."""
    if not text.head(20).str.contains("(?i)^(true|false)$").any():
        return None
    truths = text.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None)
    return truths if truths.count() == text.count() else None


def _typed(cells: pl.Series) -> tuple[str, pl.Series]:
    dtype = cells.dtype
    if dtype.is_numeric() or dtype == pl.Boolean:
        return NUMBER, cells.cast(pl.Float64).fill_nan(None)
    if dtype in (pl.Date, pl.Datetime):
        dates = (
            cells.dt.convert_time_zone("UTC")
            if getattr(dtype, "time_zone", None)
            else cells.cast(pl.Datetime)
        )
        return DATE, dates.dt.replace_time_zone(None).dt.cast_time_unit("us")
    if dtype.is_temporal():
        return NUMBER, cells.cast(pl.Duration("us")).cast(pl.Float64) / 1e6
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return IGNORED, cells
    return CATEGORY, spelling.as_text(cells)


def style_of(sheet: Sheet) -> Style:
    """A file has one decimal mark, which some of its columns usually show."""
    if (given := sheet.given).decimal is not None or sheet.is_typed:
        return given
    head = sheet.cells[:_JUDGED_ROWS, :_JUDGED_COLUMNS]
    marked = (cells for cells in head if cells.str.contains(r"^[-+]?\d+[.,]\d").any())
    marks = {spelling.decimal_mark(spelling.without_blanks(cells)) for cells in marked} - {None}
    return given._replace(decimal=marks.pop() if len(marks) == 1 else None)


def learn(
    sheet: Sheet, name: str, style: Style, is_category: bool = False
) -> tuple[Column, pl.Series]:
    """How the column is to be read, and its values."""
    cells = sheet[name]
    kind, values = _typed(cells)
    if kind == IGNORED:
        return Column(name, IGNORED, reason=f"it holds a {cells.dtype} in each row"), values
    if is_category and sheet.is_typed:
        return Column(name, CATEGORY), spelling.as_text(cells)
    if kind != CATEGORY:
        return Column(name, kind, style), values
    text = spelling.without_blanks(cells)
    if not is_category and text.count():
        if found := spelling.as_dates(text, style, sheet.where, is_sure=False):
            return Column(name, DATE, style._replace(dates=found[1])), found[0]
        if (
            not sheet.is_typed
            and (numbers := spelling.as_numbers(text, style, sheet.where, False)) is not None
        ):
            return Column(name, NUMBER, style), numbers.fill_nan(None)
    return Column(name, CATEGORY), values if sheet.is_typed else spelling.one_spelling(text)


def why_useless(column: Column, values: pl.Series, spacing: float) -> str:
    """Empty if it may be of use. `values` may be a sample of one row in `spacing`."""
    n_filled = values.count()
    if n_filled == 0:
        return "it is empty"
    if column.kind == NUMBER:  # which is quick to rule out
        head = values.head(100).to_numpy()
        if head.min() < head.max() and (len(set(head)) < len(head) or (head % 1).any()):
            return ""
    n_distinct = values.drop_nulls().n_unique()
    if n_distinct == 1 and n_filled == len(values) and spacing == 1:
        return "it has one value"
    if column.kind == DATE or n_filled < _FEWEST_IDS or n_distinct < _NEARLY_ALL * n_filled:
        return ""
    if column.kind == NUMBER:
        numbers = values.drop_nulls().to_numpy()
        is_count = n_distinct == n_filled and np.ptp(numbers) < 1.1 * n_filled * spacing
        if (numbers % 1).any() or not (is_count or _LIKE_AN_ID.search(column.name)):
            return ""
    return "it looks like an identifier"


def features_of(columns: list[Column], sheet: Sheet) -> pl.DataFrame:
    used = (column for column in columns if column.kind != IGNORED)
    return pl.DataFrame([each for column in used for each in column.features(column.read(sheet))])
