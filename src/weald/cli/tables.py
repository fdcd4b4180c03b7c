"""Finding the header and the rows among a file's cells, a batch at a time."""

import csv
import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars as pl

from weald.cli.formats import (
    HEAD_LINES,
    Records,
    as_plain_file,
    parquet_sheets,
    text_records,
    workbook_records,
)
from weald.tabular.dataset import Dataset, Roles, read_dataset
from weald.tabular.sheet import Sheet, Style, folded


@dataclass
class Layout:
    """What the user said of a file."""

    encoding: str | None = None
    sheet: str | None = None
    has_header: bool = True
    skips_ragged_rows: bool = False
    decimal: str | None = None
    dates: str | None = None


@dataclass
class TableFile:
    path: Path
    layout: Layout
    expected: list[str]  # names by which the header is known; the first must not be cut off a row
    notes: list[str] = field(default_factory=list)
    n_empty_rows: int = 0  # below the header, and with separators

    def whole(self) -> Sheet:
        sheets = list(self.batches())
        cells = one_table([sheet.cells for sheet in sheets])
        places = np.concatenate([sheet.places for sheet in sheets])
        if self.path.is_dir():
            sheets[0], places = (
                dataclasses.replace(sheets[0], unit="row"),
                np.arange(len(cells)) + 1,
            )
        if not len(cells):
            raise ValueError(f"{self.path.name!r} needs a header and at least one row.")
        if not sheets[0].is_typed and folded(cells[-1, 0] or "") in (
            "total",
            "totals",
            "grand total",
        ):
            raise ValueError(f"The last row, {cells[-1, 0]!r}, sums the others; remove it.")
        return dataclasses.replace(sheets[0], cells=cells.rechunk(), places=places)

    def batches(self) -> Iterator[Sheet]:
        """At least one, even of no rows. The first settles the spelling of all."""
        shared: dict[str, Any] = {
            "given": Style(
                *(each and str(each) for each in (self.layout.decimal, self.layout.dates))
            ),
            "styles": {},
        }
        return (dataclasses.replace(sheet, **shared) for sheet in self._batches())

    def _batches(self) -> Iterator[Sheet]:
        try:
            if self.path.is_dir():
                yield from parquet_sheets(self.path)
                return
            with as_plain_file(self.path) as path:
                with path.open("rb") as file:
                    magic = file.read(4)
                if magic == b"PAR1":
                    yield from parquet_sheets(path)
                elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                    yield from self._sheets(workbook_records(path, self.layout.sheet), "row")
                else:
                    yield from self._sheets(text_records(path, self.layout.encoding), "line")
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{self.path.name!r} is not all {error.encoding}; pass --encoding."
            ) from None
        except (duckdb.Error, pl.exceptions.PolarsError, csv.Error, EOFError, LookupError) as error:
            cause = " ".join(str(error).partition("Possible")[0].split())[:300]
            raise ValueError(f"Cannot read {self.path.name!r}: {cause}") from None

    def _sheets(self, batches: Iterable[Records], unit: str) -> Iterator[Sheet]:
        header: list[str | None] = []
        odd_lines: dict[str, list[int]] = {"repeats": [], "short": [], "skipped": []}
        for records, lines in batches:
            is_filled = records.list.first().str.strip_chars() != ""
            if not is_filled.all():
                is_filled = records.list.join("").str.strip_chars() != ""
            emptied = lines[(~is_filled & (records.list.len() > 1)).to_numpy()]
            records, lines = records.filter(is_filled), lines[is_filled.to_numpy()]
            if not header and len(records):
                header, start = self._header(records)
                emptied = emptied[emptied > lines[max(start - 1, 0)]]
                records, lines, names = records[start:], lines[start:], self._names(header)
            if not header:
                continue
            self.n_empty_rows += len(emptied)
            cells = records.to_frame().select(
                pl.first().list.get(at, null_on_oob=True).str.strip_chars().alias(str(at))
                for at in range(len(header))
            )
            cells = cells.select(pl.when(pl.all() != "").then(pl.all()))
            is_kept = self._sound_rows(records, cells, header, lines, unit, odd_lines)
            cells = (
                cells.filter(is_kept)
                .select(map(str, names))
                .rename({str(at): n for at, n in names.items()})
            )
            yield Sheet(cells, lines[is_kept], unit, is_typed=False)
        if not header:
            raise ValueError(f"{self.path.name!r} needs a header and at least one row.")
        for kind, fate in {
            "repeats": "repeat the header or title a further table, and were left out",
            "short": "lack their last cells, which count as missing",
            "skipped": "are ragged, and were skipped",
        }.items():
            if found := odd_lines[kind]:
                self.notes.append(f"{len(found):,} {unit}(s), from {unit} {found[0]}, {fate}.")

    def _header(self, records: pl.Series) -> tuple[list[str | None], int]:
        """Its names, and where the rows start. Lines above it are titles."""
        head = [
            [cell.strip() or None for cell in cells] for cells in records[:HEAD_LINES].to_list()
        ]
        filled = np.array([len(cells) - cells.count(None) for cells in head])
        full = np.flatnonzero(filled > np.median(filled) / 2).tolist()
        if not self.layout.has_header:
            return [f"column_{at + 1}" for at in range(len(head[full[0]]))], full[0]
        expected = set(map(folded, self.expected))
        naming = [at for at in full[:20] if expected & {folded(cell or "") for cell in head[at]}]
        at = (naming or full)[0]
        n_numbers = pl.Series(head[at], dtype=pl.String).cast(pl.Float64, strict=False).count()
        if not naming and n_numbers > filled[at] / 4:
            raise ValueError(
                f"{self.path.name!r} has no column {self.expected[0]!r}, and seems to have no "
                f"header. With --no-header the columns are column_1 to column_{len(head[at])}."
            )
        return head[at], at + 1

    def _names(self, header: list[str | None]) -> dict[int, str]:
        """By position. An unnamed first column is a row index."""
        names, seen = {}, Counter[str]()
        for at, name in enumerate(header):
            if name is not None:
                seen[name] += 1
                names[at] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        if repeated := [name for name, count in seen.items() if count > 1]:
            if folded(self.expected[0]) in map(folded, repeated):
                raise ValueError(f"The header repeats the name {self.expected[0]!r}.")
            self.notes.append(
                f"The header repeats names, which were numbered, as in {repeated[0] + ' (2)'!r}."
            )
        return names

    def _sound_rows(
        self,
        records: pl.Series,
        cells: pl.DataFrame,
        header: list[str | None],
        lines: np.ndarray,
        unit: str,
        odd_lines: dict[str, list[int]],
    ) -> np.ndarray:
        named = [at for at, name in enumerate(header) if name is not None]
        lengths, is_repeat = records.list.len().to_numpy(), np.full(len(cells), len(named) > 1)
        for at in named:
            if is_repeat.any():
                is_repeat &= cells[:, at].eq_missing(header[at]).to_numpy()
        for row in np.flatnonzero(is_repeat[1:]).tolist():
            is_repeat[row] |= sum(cell is not None for cell in cells.row(row)) == 1  # its title
        is_long = (
            records.list.slice(named[-1] + 1).list.join("").str.strip_chars() != ""
        ).to_numpy()
        for at in sorted(set(range(1, named[-1])) - set(named)):
            if cells[:, at].count():
                line = lines[cells[:, at].is_not_null().arg_true()[0]]
                raise ValueError(f"Column {at + 1} has no name, but a value in {unit} {line}.")
        needed = next(
            (at for at in named if folded(header[at] or "") == folded(self.expected[0])), 0
        )
        is_short = (lengths <= named[-1]) & ~is_repeat
        is_ragged = is_long | (is_short & ((lengths <= needed) | self.layout.skips_ragged_rows))
        if is_ragged.any() and not self.layout.skips_ragged_rows:
            row = is_ragged.argmax()
            raise ValueError(
                f"{unit.title()} {lines[row]} has {lengths[row]} cells, and the header "
                f"{named[-1] + 1}. Mend it, or fit with --skip-ragged."
            )
        for kind, rows in {
            "repeats": is_repeat,
            "short": is_short & ~is_ragged,
            "skipped": is_ragged,
        }.items():
            odd_lines[kind] += lines[rows].tolist()
        return ~(is_repeat | is_ragged)


def one_table(parts: list[pl.DataFrame]) -> pl.DataFrame:
    for part in parts:
        if odd := set(parts[0].columns) ^ set(part.columns):
            raise ValueError(f"The files have different columns: only some have {min(odd)!r}.")
    try:
        return pl.concat([part.select(parts[0].columns) for part in parts], how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"The files have different columns: {str(error).splitlines()[0]}"
        ) from None


def dataset_of(files: list[TableFile], roles: Roles) -> Dataset:
    """A second file holds the test rows."""
    first, *tests = (file.whole() for file in files)
    if not tests:
        return read_dataset(first, roles)
    return read_dataset(_stacked(first, tests[0]), roles, len(tests[0].cells))


def _stacked(training: Sheet, test: Sheet) -> Sheet:
    """One sheet, so that both are read in one way."""
    try:
        below = pl.DataFrame([test[name].rename(name) for name in training.cells.columns])
    except ValueError as error:
        raise ValueError(f"In the test table: {error}") from None
    parts, is_typed = [training.cells, below], training.is_typed and test.is_typed
    parts = parts if is_typed else [part.cast(pl.String) for part in parts]
    places = np.append(training.places, -test.places)
    return Sheet(
        pl.concat(parts, how="vertical_relaxed"),
        places,
        training.unit,
        is_typed,
        given=training.given,
    )
