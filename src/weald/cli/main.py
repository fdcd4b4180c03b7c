"""The command line. Heavy imports wait until a command runs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


@app.callback()
def weald() -> None:
    """Exact tree ensembles, fast, with honest scores."""


@app.command()
def fit(
    table: Annotated[Path, typer.Argument(help="A CSV or Parquet file.", metavar="TABLE")],
    target: Annotated[str, typer.Option(help="The column to predict.", metavar="COLUMN")],
    task: Annotated[Task | None, typer.Option(help="By default, judged from the target.")] = None,
    category: Annotated[
        list[str] | None,
        typer.Option(help="A column of numbers to read as labels. Repeatable.", metavar="COLUMN"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the forest.")] = 0,
) -> None:
    """Train a random forest, and print its out-of-bag score beside the baseline."""
    from weald.cli.fit import fit_and_describe
    from weald.cli.tables import read_table

    try:
        lines = fit_and_describe(read_table(table, category or []), target, task, seed)
    except (ValueError, TypeError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo("\n".join(lines))
