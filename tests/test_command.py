"""`weald fit`."""

import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from weald.cli.main import app

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
CLEAN = PENGUINS.read_text()


def fit(path, *options, target="species"):
    return CliRunner().invoke(app, ["fit", str(path), "--target", target, *options])


def saved(folder, text):
    path = folder / "table [1].csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def number_after(word, result):
    return float(re.search(rf"{word} +(\S+)", result.stdout)[1])


def test_the_score_stands_beside_the_baseline():
    result = fit(PENGUINS)
    assert number_after("Score", result) > 0.96
    assert number_after("Baseline", result) == round(152 / 344, 4)


def test_a_quantity_is_scored_by_r2_and_rows_without_it_are_counted():
    result = fit(PENGUINS, target="Body_Mass_G")
    assert "342, 2 skipped" in result.stdout
    assert 0.8 < number_after("Score", result) < 0.9


def test_parquet_gives_the_same_result(tmp_path):
    table = pl.read_csv(PENGUINS).with_row_index("__index_level_0__")
    table.write_parquet(tmp_path / "table.parquet")
    assert fit(tmp_path / "table.parquet").stdout == fit(PENGUINS).stdout


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Penguins of Palmer Station\n\n" + CLEAN + ",,,,,,\n\n",
        CLEAN.replace(",", " , "),
        CLEAN.replace(",,", ",NA,").replace(",,", ",?,"),
        CLEAN.replace("Gentoo", "GENTOO", 3),
    ],
    ids=["tabs", "decimal commas", "windows", "title", "padding", "blanks", "letter case"],
)
def test_a_file_as_people_save_it_gives_the_same_result(tmp_path, text):
    assert fit(saved(tmp_path, text)).stdout == fit(PENGUINS).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("39.5", "about 40", 1), "'bill_length_mm' holds numbers, but row 2"),
        (CLEAN.replace("3750", '"3,750"'), "has '3,750'"),
        (CLEAN.replace("Adelie", "Adelie,extra", 1), "Row 1 has a value in column 8"),
        (CLEAN.replace("species", "specie"), "Did you mean 'specie'"),
        (CLEAN.replace("sex", "island"), "repeats the name 'island'"),
        (CLEAN + "Total,1,2,3,4,,\n", "sums the others"),
        (CLEAN.replace("Dream", "Rêve").encode("latin-1"), "utf-8"),
        ("", "needs a header"),
    ],
    ids=lambda value: value[:20] if len(value) < 60 else "",
)
def test_a_doubtful_file_gets_one_line_that_names_the_cause(tmp_path, text, cause):
    result = fit(saved(tmp_path, text))
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_a_column_of_numbers_can_be_read_as_labels():
    assert "3 categorical" in fit(PENGUINS, "--category", "body_mass_g").stdout


def test_the_command_loads_without_the_heavy_libraries():
    program = "import sys, weald.cli.main; print({'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
