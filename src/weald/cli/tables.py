"""Reading a table from a file."""

import glob
from pathlib import Path

import duckdb
import polars as pl

_BLANKS = ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
# A number in any local spelling, perhaps with a unit sign.
_LIKE_A_NUMBER = r"^[-+−(]?\p{Sc}?\s?[-−]?\d[\d.,'’\s]*\s?[%\p{Sc}]?[-)]?$"  # noqa: RUF001
_WITH_A_UNIT = r"^-?\d+([.,]\d+)? ?\p{L}{1,4}$"
_MOST_NAMED_SIZES = 30  # up to here, labels such as "36 mo" are categories
_MOSTLY = 0.9
_ROW_INDEX = r"^__index_level_\d+__$"  # pandas' name for an unnamed one


def read_table(path: Path, categories: list[str]) -> pl.DataFrame:
    if not path.is_file():
        raise ValueError(f"{str(path)!r} is not a file.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path.name!r} is a workbook; save the sheet as CSV.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pl.read_parquet(path, glob=False).select(pl.exclude(_ROW_INDEX))
            return table.with_columns(pl.col(categories).cast(str))
        return _read_text(path, categories)
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        cause = " ".join(str(error).partition("Possible")[0].split())[:300]
        raise ValueError(f"Cannot read {path.name!r}: {ascii(cause)[1:-1]}") from None


def _read_text(path: Path, categories: list[str]) -> pl.DataFrame:
    # Padding keeps the sniffer from skipping all lines before a ragged one.
    options = {"header": False, "all_varchar": True, "null_padding": True, "comment": ""}
    relation = duckdb.read_csv(
        glob.escape(str(path.resolve())), sample_size=-1, parallel=False, **options
    )
    cells = pl.DataFrame(relation).select(
        pl.all().str.normalize("NFC").str.strip_chars().replace("", None)
    )
    filled = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    cells, filled = cells.filter(filled > 0), filled.filter(filled > 0)
    if len(cells) < 2:
        raise ValueError(f"{path.name!r} needs a header and at least one row.")

    # The header is the first line that is about as full as most. Those above it are titles.
    header = (filled > filled.median() / 2).arg_max()  # type: ignore[operator]
    assert header is not None
    names, rows = cells.row(header), cells[header + 1 :]
    if unknown := [name for name in categories if name not in names]:
        raise ValueError(f"There is no column {unknown[0]!r}.")
    if len(rows) and rows[-1, 0] and rows[-1, 0].lower() in ("total", "totals", "grand total"):
        raise ValueError(f"The last row, {rows[-1, 0]!r}, sums the others; remove it.")
    columns = []
    for position, (name, column) in enumerate(zip(names, rows.iter_columns(), strict=True)):
        if name is not None:
            columns.append(_typed(column.alias(name), name in categories))
        elif position > 0 and column.count():  # an unnamed first column is a row index
            row = column.is_not_null().arg_true()[0] + 1
            raise ValueError(f"Row {row} has a value in column {position + 1}, which has no name.")
    if repeated := {name for name in names if name is not None and names.count(name) > 1}:
        raise ValueError(f"The header repeats the name {min(repeated)!r}.")
    return pl.DataFrame(columns)


def _typed(column: pl.Series, is_category: bool) -> pl.Series:
    """Numbers if all cells are, else text. A column of mostly numbers is never taken as text."""
    column = column.replace(_BLANKS, None)
    if is_category:
        return _one_spelling(column)
    has_decimal_comma = column.str.contains(r"^-?\d+,(\d\d?|\d{4,})$|^-?0,\d+$").any()
    if has_decimal_comma and column.str.contains(r"^-?\d+(,\d+)?$").all():
        column = column.str.replace(",", ".")
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.count() == column.count():
        return numbers
    is_number = numbers.is_not_null() | column.str.contains(_LIKE_A_NUMBER)
    if column.n_unique() > _MOST_NAMED_SIZES:
        is_number |= column.str.contains(_WITH_A_UNIT)
    if is_number.sum() > _MOSTLY * column.count():
        row = (numbers.is_null() & column.is_not_null()).arg_true()[0]
        raise ValueError(
            f"Column {column.name!r} holds numbers, but row {row + 1} has {column[row]!r}. Write "
            f"plain numbers and leave missing ones blank, or pass --category {column.name!r}."
        )
    return _one_spelling(column)


def _one_spelling(column: pl.Series) -> pl.Series:
    """Labels that differ only in letter case are one. Single letters may be an alphabet."""
    if column.str.len_chars().max() == 1:
        return column
    labels = pl.col(column.name)
    return column.to_frame().select(labels.first().over(labels.str.to_lowercase())).to_series()
