"""Taking each kind of file apart into cells."""

import contextlib
import csv
import glob
import gzip
import itertools
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
import duckdb
import numpy as np
import polars as pl

from weald.tabular.sheet import Sheet
from weald.threads import spans

STANDARD_STREAM = "-"
_BATCH_CHARACTERS, _BATCH_CELLS, _SAMPLE_BYTES = 2**23, 2**21, 2**20
HEAD_LINES = 200
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PADDING = re.compile(r'(?<=[^"])" +(?=[,;\t|]|$)')  # after a closing quotation mark
_ROW_INDEX = r"^__index_level_\d+__$"  # pandas' name for an unnamed one

Records = tuple[pl.Series, np.ndarray]  # lists of cells, and their line numbers


@contextlib.contextmanager
def as_plain_file(path: Path) -> Iterator[Path]:
    """Standard input, pipes and gzip go through a temporary file."""
    with contextlib.ExitStack() as stack:

        def spooled(stream: Any) -> Path:
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
            with copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            return copy

        if str(path) == STANDARD_STREAM:
            path = spooled(sys.stdin.buffer)
        elif path.is_fifo():
            path = spooled(stack.enter_context(path.open("rb")))
        elif not path.is_file():
            raise ValueError(f"{str(path)!r} is not a file.")
        if stack.enter_context(path.open("rb")).read(2) == b"\x1f\x8b":
            path = spooled(stack.enter_context(gzip.open(path)))
        yield path


def scan_parquet(path: Path, has_hive_names: bool = False) -> pl.LazyFrame:
    """Under Hive's naming, a folder `year=2024` gives its files that column."""
    table = pl.scan_parquet(path, glob=False, hive_partitioning=has_hive_names)
    return table.select(pl.exclude(_ROW_INDEX))


def parquet_files(path: Path) -> list[Path]:
    """Itself, or those under a folder."""
    if not (paths := [path] if path.is_file() else sorted(path.rglob("*.parquet"))):
        raise ValueError(f"There is no *.parquet file under {str(path)!r}.")
    return paths


class Span(NamedTuple):
    """Some rows of a Parquet file."""

    path: Path
    is_in_folder: bool
    rows: slice
    first: int  # its first row's place in the whole table

    def scan(self) -> pl.LazyFrame:
        return scan_parquet(self.path, self.is_in_folder)[self.rows]

    def sheet(self) -> Sheet:
        cells, unit = self.scan().collect(), f"{self.path.name!r}, " * self.is_in_folder + "row"
        return Sheet(cells, np.arange(len(cells)) + self.rows.start + 1, unit)


def parquet_spans(path: Path, n_cells: int, fewest_rows: int = 1) -> Iterator[Span]:
    """At least one of each file."""
    first = 0
    for file in parquet_files(path):
        table = scan_parquet(file, path.is_dir())
        n_rows = table.select(pl.len()).collect().item()
        size = max(n_cells // len(table.collect_schema()), fewest_rows)
        for rows in spans(n_rows, size) or [slice(0, 0)]:
            yield Span(file, path.is_dir(), rows, first + rows.start)
        first += n_rows


def parquet_sheets(path: Path) -> Iterator[Sheet]:
    return map(Span.sheet, parquet_spans(path, _BATCH_CELLS, 20_000))


def workbook_records(path: Path, sheet: str | None) -> Iterator[Records]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet!r}; there are {book.sheet_names}.")
        cells = book.load_sheet(
            sheet or 0, header_row=None, skip_rows=0, dtypes="string"
        ).to_polars()
    except fastexcel.FastExcelError as error:
        raise ValueError(f"Cannot read the workbook: {str(error).splitlines()[0]}") from None
    if cells.width:
        yield (
            cells.select(pl.concat_list(pl.all().fill_null(""))).to_series(),
            np.arange(len(cells)) + 1,
        )


def _encoding(path: Path) -> str:
    """Judged on the first stretch that is not ASCII."""
    with path.open("rb") as file:
        stretches = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(), b"")
        sample = next(
            (stretch for stretch in stretches if not stretch.isascii() or b"\0" in stretch), b""
        )
    sample = sample[: len(sample) & ~1] if b"\0" in sample else sample
    best = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if best is None:
        raise ValueError("The file is not text in a usual encoding; pass --encoding if it is text.")
    return best.encoding


def _separator(lines: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (sample := Path(folder) / "head.csv").write_text("".join(lines), "utf-8")
        # Padding keeps the sniffer from skipping all lines before a ragged one.
        options = "header=false, all_varchar=true, null_padding=true, comment='', strict_mode=false"
        found = duckdb.execute(
            f"select Delimiter from sniff_csv(?, {options})", [glob.escape(str(sample))]
        ).fetchall()
    return found[0][0]


def text_records(path: Path, encoding: str | None) -> Iterator[Records]:
    csv.field_size_limit(_BATCH_CHARACTERS)
    with path.open(encoding=encoding or _encoding(path)) as file:
        n_read, separator = 0, ""
        while lines := file.readlines(_BATCH_CHARACTERS):
            if not n_read:
                lines[0] = lines[0].removeprefix("\ufeff")
                separator = _separator(
                    [line for line in lines[:HEAD_LINES] if line.strip()] or ["\n"]
                )
            text = pl.Series(lines)
            if text.str.contains('"', literal=True).any():
                records, ends = _quoted(lines, file, separator, n_read)
            else:
                records, ends = (
                    text.str.strip_suffix("\n").str.split(separator),
                    np.arange(len(lines)) + 1,
                )
            yield records, ends + n_read
            n_read += int(ends[-1])


def _quoted(lines: list[str], rest: IO[str], separator: str, n_before: int) -> Records:
    """A quoted cell may run on past these lines."""
    # Strictly, a quotation mark that is never closed is an error, and cannot swallow rows.
    tidy = (
        _PADDING.sub('"', line) if '" ' in line else line for line in itertools.chain(lines, rest)
    )
    reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True)
    cells, sizes, ends = [], [], [0]
    try:
        for record in reader:
            cells += record or [""]
            sizes.append(len(record) or 1)
            ends.append(reader.line_num)
            if reader.line_num >= len(lines):
                break
    except csv.Error as error:
        raise ValueError(
            f"The quotation marks from line {n_before + ends[-1] + 1} on do not pair up: {error}."
        ) from None
    flat = pl.DataFrame({"record": np.repeat(np.arange(len(sizes)), sizes), "cell": cells})
    return flat.group_by("record", maintain_order=True).agg("cell")["cell"], np.array(ends[1:])
