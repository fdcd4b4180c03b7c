"""Numbers, dates and labels from text, however they are spelled."""

import itertools
from collections.abc import Callable
from typing import Any

import polars as pl

from weald.tabular.sheet import Style, folded

BLANKS = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
MOSTLY = 0.9
# A number in any local spelling, perhaps with a unit sign.
_LIKE_A_NUMBER = r"^[-+−(]?\p{Sc}?\s?[-−]?\d[\d.,'’\s]*\s?[%\p{Sc}]?[-)]?$"  # noqa: RUF001
_WITH_A_UNIT = r"^-?\d+([.,]\d+)? ?\p{L}{1,4}$"
_MOST_NAMED_SIZES = 30  # up to here, labels such as "36 mo" are categories
_LIKE_A_DATE = r"^(\d{1,4}[-/. ]+\w{1,9}[-/. ,]+\d{1,4}|\p{L}{3,9} \d\d?,? \d{4}|\d{4}-\d\d$)"
_CLOCKS = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z"]
_PLAIN_DAYS = [f"%Y{mark}%m{mark}%d" for mark in "-/."]
_PLAIN_DAYS += [
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%d-%b-%y",
]
_ORDERS = {
    order: [mark.join([*parts, year]) for year in ("%Y", "%y") for mark in "/.-"]
    for order, parts in {"day-first": ("%d", "%m"), "month-first": ("%m", "%d")}.items()
}

Where = Callable[[int], str]


def without_blanks(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(BLANKS).fill_null(False), None)


def _numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is no number under this decimal mark."""
    marks = rf"[{',' if decimal == '.' else '.'}'’\s]"  # noqa: RUF001
    is_grouped = text.str.contains(rf"^[-+−]?[1-9]\d{{0,2}}({marks}\d{{3}})+(\{decimal}\d*)?$")  # noqa: RUF001
    text = text.str.replace_all(marks, "").zip_with(is_grouped.fill_null(False), text)
    swaps = {"−": "-"} | ({",": ".", ".": "!"} if decimal == "," else {})  # noqa: RUF001
    return text.str.replace_many(swaps).cast(pl.Float64, strict=False)


def decimal_mark(text: pl.Series) -> str | None:
    """The one under which alone all the cells are numbers."""
    fitting = [mark for mark in ".," if _numbers(text, mark).count() == text.count()]
    return fitting[0] if len(fitting) == 1 else None


def as_numbers(text: pl.Series, style: Style, where: Where, is_sure: bool) -> pl.Series | None:
    """None for labels, unless it `is_sure` to be numbers. Mostly numbers are no labels."""
    plain = text.cast(pl.Float64, strict=False)
    if plain.count() == text.count() and style.decimal != ",":
        return plain
    is_like = plain.is_not_null() | text.str.contains(_LIKE_A_NUMBER)
    if text.n_unique() > _MOST_NAMED_SIZES:
        is_like |= text.str.contains(_WITH_A_UNIT)
    n_like = is_like.sum()
    if not (is_sure or n_like > MOSTLY * text.count() or n_like + 1 == text.count() > 3):
        return None
    readings = {mark: _numbers(text, mark) for mark in style.decimal or ".,"}
    whole = {mark: numbers for mark, numbers in readings.items() if numbers.count() == text.count()}
    if len(whole) == 2 and (differs := whole["."] != whole[","]).any():
        row = differs.arg_true()[0]
        raise ValueError(
            f"In column {text.name!r}, {text[row]!r} ({where(row)}) could be "
            f"{whole['.'][row]:g} or {whole[','][row]:g}. "
            "Pass --decimal . or --decimal , to say which."
        )
    if whole:
        return next(iter(whole.values()))
    row = (max(readings.values(), key=pl.Series.count).is_null() & text.is_not_null()).arg_true()[0]
    option = "" if is_sure else f", or pass --category {text.name!r}"
    if style.decimal and decimal_mark(text[row : row + 1]):
        option = f"; the file's decimal mark is {style.decimal!r} (--decimal)"
    raise ValueError(
        f"Column {text.name!r} holds numbers, but {where(row)} has {text[row]!r:.60}. Write plain "
        f"numbers and leave missing ones blank{option}."
    )


def _dates(text: pl.Series, days: list[str]) -> pl.Series:
    """Each cell may have its own spelling. A time with a zone is taken to UTC."""
    cells = text.drop_nulls().unique()
    tidy = cells.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"^(\d{4}-\d\d)$", "$1-01")
    found = pl.Series([None] * len(cells), dtype=pl.Datetime("us"))
    for day, clock in itertools.product(days, _CLOCKS):
        if not found.has_nulls():
            break
        read = tidy.str.to_datetime(day + clock, time_unit="us", strict=False)
        has_short_year = (read.dt.year() < 1000).fill_null(False)
        found = found.fill_null(read.dt.replace_time_zone(None).set(has_short_year, None))
    return text.replace_strict(cells, found, default=None, return_dtype=pl.Datetime("us"))


def _date_readings(text: pl.Series, orders: list[str]) -> dict[str, pl.Series]:
    plain = _dates(text, _PLAIN_DAYS)
    rest = text.set(plain.is_not_null(), None)
    return {order: plain.fill_null(_dates(rest, _ORDERS[order])) for order in orders}


def date_order(text: pl.Series) -> str | None:
    """The one under which alone all the cells are dates."""
    readings = _date_readings(text, list(_ORDERS))
    fitting = [order for order, dates in readings.items() if dates.count() == text.count()]
    return fitting[0] if len(fitting) == 1 else None


def as_dates(
    text: pl.Series, style: Style, where: Where, is_sure: bool
) -> tuple[pl.Series, Any] | None:
    """The dates, and the order that alone fits them or was given. None for other text."""
    head = text.drop_nulls().head(100)
    if not is_sure and head.str.contains(_LIKE_A_DATE).sum() <= len(head) / 2:
        return None
    readings = _date_readings(text, [style.dates] if style.dates else list(_ORDERS))
    whole = [order for order, dates in readings.items() if dates.count() == text.count()]
    if len(whole) == 2 and (differs := readings[whole[0]] != readings[whole[1]]).any():
        row = differs.arg_true()[0]
        raise ValueError(
            f"In column {text.name!r}, {text[row]!r} ({where(row)}) could start with the "
            "day or the month. Pass --dates day-first or --dates month-first."
        )
    if whole:
        order = whole[0] if len(whole) == 1 else style.dates
        return readings[order or whole[0]], order
    best = max(readings.values(), key=pl.Series.count)
    if not is_sure and best.count() <= text.count() / 2:
        return None
    row = (best.is_null() & text.is_not_null()).arg_true()[0]
    option = "" if is_sure else f", or pass --category {text.name!r}"
    option = f" ({style.dates}; see --dates){option}" if style.dates else option
    raise ValueError(
        f"Column {text.name!r} holds dates, but {where(row)} has {text[row]!r:.60}. Spell "
        f"it like the others{option}."
    )


def as_text(cells: pl.Series) -> pl.Series:
    """A whole number is spelled the same whatever its type."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def one_spelling(labels: pl.Series) -> pl.Series:
    """Labels that differ only in case or spaces take their commonest form.

    Single letters may be an alphabet, and are left alone.
    """
    if labels.str.len_chars().max() in (None, 1):
        return labels
    counts = (
        labels.drop_nulls()
        .rename("label")
        .value_counts()
        .sort(["count", "label"], descending=[True, False])
    )
    return spelled_as(labels, counts["label"].to_list(), keeps_known=False)


def spelled_as(labels: pl.Series, known: list[str], keeps_known: bool = True) -> pl.Series:
    """Each label as the first known one that it is like, if any."""
    found = set(labels.drop_nulls().unique().to_list()) - set(known if keeps_known else ())
    forms = {folded(label): label for label in reversed(known)} if found else {}
    changes = {label: new for label in found if (new := forms.get(folded(label), label)) != label}
    return labels.replace(changes) if changes else labels
