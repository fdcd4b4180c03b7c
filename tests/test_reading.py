"""Files as people save them."""

import datetime
import gzip

import numpy as np
import polars as pl
import pytest
from command import PENGUINS, QUICK, found, refusal, saved

from weald.cli import formats

TABLE = pl.read_csv(PENGUINS).with_columns(pl.col("island").replace("Dream", "Rêve"))
DAYS = [datetime.date(2020, 1, 1) + datetime.timedelta(at * 7 % 344) for at in range(344)]
TABLE = TABLE.with_columns(day=pl.Series(DAYS))
CLEAN = TABLE.write_csv()
HEADER, *LINES = CLEAN.splitlines(keepends=True)


def fit(path, *options, target="species", **more):
    return found("fit", path, "--target", target, *QUICK, *options, **more)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fit(saved(tmp_path_factory.mktemp("clean"), CLEAN))


def test_a_clean_file(clean):
    assert (clean["rows"], clean["columns"]["day"], clean["columns"]["sex"]) == (
        344,
        "date",
        "category",
    )


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "title": "Penguins of Palmer Station\n\n" + CLEAN + ",,,,,,\n\n",
    "padding": CLEAN.replace(",", " , "),
    "quotes": TABLE.write_csv(quote_style="always"),
    "padded quotes": TABLE.write_csv(quote_style="non_numeric").replace(",", " , "),
    "thousands": CLEAN.replace(",3750", ',"3,750"'),
    "blanks": CLEAN.replace(",,", ",NA,").replace(",,", ",?,"),
    "letter case": CLEAN.replace("Gentoo", "GENTOO", 3),
    "row index": TABLE.with_row_index("").write_csv(),
    "gzip": gzip.compress(CLEAN.encode()),
    **{
        form: TABLE.with_columns(pl.col("day").dt.strftime(form)).write_csv()
        for form in ("%d/%m/%Y", "%m/%d/%y", "%-d.%-m.%Y", "%b %-d, %Y", "%Y-%m-%dT00:00:00Z")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_result(tmp_path, form, clean):
    assert fit(saved(tmp_path, FORMS[form])) == clean


def test_other_formats_give_the_same_result(tmp_path, clean):
    TABLE.with_row_index("__index_level_0__").write_parquet(tmp_path / "table.parquet")
    TABLE.write_excel(tmp_path / "table.xlsx", position="A3")
    assert fit(tmp_path / "table.parquet") == fit(tmp_path / "table.xlsx") == clean
    assert fit("-", input=CLEAN, target=" SPECIES") == clean


def test_batches_change_nothing(tmp_path, clean, monkeypatch):
    monkeypatch.setattr(formats, "_BATCH_CHARACTERS", 1000)
    notes = TABLE.with_columns(note=pl.lit('two\nlines, "quoted"'))
    assert fit(saved(tmp_path, notes))["score"] == clean["score"]
    assert "line 302 " in refusal(
        "fit",
        saved(tmp_path, CLEAN.replace(LINES[300], LINES[300].replace(".", "x", 1))),
        "--target",
        "species",
    )


def test_stacked_tables_and_a_file_without_a_header(tmp_path, clean):
    stacked = fit(
        saved(tmp_path, "".join([HEADER, *LINES[:99], "\nOthers\n", HEADER, *LINES[99:]]))
    )
    assert stacked | {"notes": []} == clean | {"notes": []}
    assert "repeat the header" in stacked["notes"][0]
    bare = saved(tmp_path, "".join(LINES))
    assert "--no-header" in refusal("fit", bare, "--target", "species")
    target = f"column_{TABLE.columns.index('species') + 1}"
    assert fit(bare, "--no-header", target=target)["score"] == clean["score"]


AMBIGUOUS_DAYS = TABLE.with_columns(
    day=pl.Series([f"0{at % 9 + 1}/02/2020" for at in range(344)])
).write_csv()
FAULTS = {
    "'bill_length_mm' holds numbers, but line 3": CLEAN.replace("39.5", "about 40", 1),
    "Line 2 has 9 cells, and the header 8": CLEAN.replace("Adelie", "Adelie,extra", 1),
    "Did you mean 'specie'": CLEAN.replace("species", "specie"),
    "repeats the name 'species'": CLEAN.replace("sex", "species"),
    "sums the others": CLEAN + "Total,1,2,3,4,,,\n",
    "holds dates, but line 2": CLEAN.replace("2020-01-01", "2020-13-45"),
    "--dates day-first": AMBIGUOUS_DAYS,
    "--decimal": "a\tspecies\n" + "".join(f"{at},250\t{'xy'[at % 2]}\n" for at in range(1, 30)),
    "from line 2 on do not pair up": CLEAN.replace("Adelie", '"Adelie', 1),
    "needs a header": "",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_doubtful_file_gets_one_line_that_names_the_cause(tmp_path, cause):
    assert cause in refusal("fit", saved(tmp_path, FAULTS[cause]), "--target", "species")


def test_options_settle_what_a_file_leaves_open(tmp_path):
    assert fit(saved(tmp_path, AMBIGUOUS_DAYS), "--dates", "day-first")["columns"]["day"] == "date"
    assert fit(PENGUINS, "--category", "body_mass_g")["columns"]["body_mass_g"] == "category"
    skipping = fit(saved(tmp_path, CLEAN.replace("Adelie", "Adelie,extra", 1)), "--skip-ragged")
    assert skipping["rows"] == 343
    assert "from line 2, are ragged" in skipping["notes"][0]


def test_a_short_row_is_never_dropped_in_silence(tmp_path):
    rows = [f"{a},{a % 7},{a % 2}" for a in np.arange(40) * 3 % 17]
    path = saved(tmp_path, "\n".join(["a,b,y", *rows, "1,2", *rows]))
    assert "Line 42 has 2 cells" in refusal("fit", path, "--target", "y")
    assert "from line 42, lack their last cells" in fit(path, target="b")["notes"][0]
