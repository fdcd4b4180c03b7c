"""Cells, and the means to tell a user where one is."""

import dataclasses
import difflib
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import polars as pl


def folded(text: str) -> str:
    """Names and labels that are equal in this form are the same."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


class Style(NamedTuple):
    """What settles a spelling that could be read in two ways."""

    decimal: str | None = None  # '.' or ','
    dates: str | None = None  # 'day-first' or 'month-first'


@dataclasses.dataclass(frozen=True)
class Sheet:
    cells: pl.DataFrame
    places: np.ndarray  # each row's number in its file; negative in a table of test rows
    unit: str = "row"  # what those count
    is_typed: bool = True  # or else every cell is text, as it was typed
    spacing: float = 1.0  # in a sample, the table's rows for each of these
    given: Style = Style()  # noqa: RUF009  # by the user
    # Each column's, once it has been read. A file's batches share these.
    styles: dict[str, Style] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, table: Any) -> "Sheet":
        if not isinstance(table, Sheet):
            cells = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
            table = cls(cells, np.arange(len(cells)) + 1)
        return table

    def where(self, row: int) -> str:
        place = int(self.places[row])
        return f"{self.unit} {abs(place)}" + " of the test table" * (place < 0)

    def take(self, rows: np.ndarray) -> "Sheet":
        return dataclasses.replace(self, cells=self.cells[rows], places=self.places[rows])

    def find(self, wanted: str) -> str:
        """The column's name as it is spelled here."""
        if self.cells.get_column(wanted, default=None) is not None:
            return wanted
        names = self.cells.columns
        alike = [name for name in names if folded(name) == folded(wanted)]
        if len(alike) == 1:
            return alike[0]
        close = alike or difflib.get_close_matches(wanted, names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The first columns are {names[:8]}."
        raise ValueError(f"There is no column {wanted!r}. {hint}")

    def __getitem__(self, name: str) -> pl.Series:
        return self.cells[self.find(name)]
