"""The command's options. Nothing heavy is imported here."""

import ast
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Task(StrEnum):
    classification = "classification"
    regression = "regression"
    count_ = "count"


class Family(StrEnum):
    tree = "tree"
    bagging = "bagging"
    forest = "forest"
    extra_trees = "extra-trees"
    adaboost = "adaboost"
    boosting = "boosting"


class Dates(StrEnum):
    day_first = "day-first"
    month_first = "month-first"


class Mark(StrEnum):
    point = "."
    comma = ","


def option(
    text: str, panel: str | None = None, metavar: str | None = None, *names: str, **limits: Any
) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar, **limits)


def column(text: str) -> Any:
    return option(text, "Columns", "COLUMN")


_READING = "Reading the file"
Table = Annotated[
    Path,
    typer.Argument(
        help="CSV, TSV, Excel, Parquet or a folder of it; - for standard input.", metavar="TABLE"
    ),
]
ModelFile = Annotated[Path, typer.Argument(help="A file from `weald fit --out`.", metavar="MODEL")]
Json = Annotated[bool, option("Print one JSON object.", None, None, "--json")]
Metric = Annotated[str | None, option("A scikit-learn scorer's name.", None, "NAME")]
Weight = Annotated[str | None, column("How much each row counts.")]
Group = Annotated[str | None, column("Rows with one value, such as a customer's, stay together.")]
Encoding = Annotated[str | None, option("Such as cp1251, if the guess is wrong.", _READING, "NAME")]
SheetName = Annotated[str | None, option("Of a workbook; by default the first.", _READING, "NAME")]
NoHeader = Annotated[
    bool, option("Name the columns column_1, column_2, ...", _READING, None, "--no-header")
]
SkipRagged = Annotated[
    bool, option("Skip and count rows with too few or many cells.", _READING, None, "--skip-ragged")
]
Decimal = Annotated[
    Mark | None, option("The decimal mark, where the file leaves it open.", _READING)
]
DateOrder = Annotated[Dates | None, option("Likewise, for dates such as 01/02/2024.", _READING)]


def parameters_of(pairs: list[str]) -> dict[str, Any]:
    """A value is a Python literal, or else text."""
    found = {}
    for pair in pairs:
        name, has_value, text = (part.strip() for part in pair.partition("="))
        if not has_value:
            raise ValueError(f"--param takes name=value, not {pair!r}.")
        try:
            found[name] = ast.literal_eval(
                text.title() if text.lower() in ("true", "false", "none") else text
            )
        except (ValueError, SyntaxError):
            found[name] = text
    return found


def share_of(budget: str) -> float:
    number = budget.strip().removesuffix("%").replace(",", ".")
    if (
        not budget.strip().endswith("%")
        or not number.strip().replace(".", "", 1).isdecimal()
        or not 0 < float(number) <= 100
    ):
        raise ValueError(f"--budget takes a share of the rows such as 10%, not {budget!r}.")
    return float(number) / 100


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before any work is done."""
    taken = [path for path in inputs if path is not None]
    for path in (path for path in outputs if path is not None and str(path) != "-"):
        for other in taken:
            if path.resolve().is_relative_to(other.resolve()) and path.suffix == ".parquet":
                raise ValueError(
                    f"{str(path)!r} is, or would become, part of an input; choose another name."
                )
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise ValueError(
                    f"{str(path)!r} is also an input or another output; choose another name."
                )
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(f"{str(path)!r} is a folder, or is in one that does not exist.")
        taken.append(path)
