"""The command line. Heavy imports wait until a command runs."""

import atexit
import contextlib
import gc
import importlib.util
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from weald.cli import options as o
from weald.cli.options import column, option

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_LONGEST_ERROR = 500
_MODEL, _RULE = "Model and test", "Decision rule, for two classes"


@app.callback()
def weald() -> None:
    """Exact tree ensembles, fast, with honest scores."""
    # Collecting garbage would take a fifth of a short run, in the imports and at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextlib.contextmanager
def _plain_errors() -> Iterator[list[warnings.WarningMessage]]:
    """A fault is one line, in which no user's text can move the cursor. Warnings are collected."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield caught
    except Exception as error:
        from weald.assess.printing import cell

        is_foreseen = isinstance(error, (ValueError, TypeError, OSError))
        text = " ".join((str(error) if is_foreseen else repr(error)).split())[:_LONGEST_ERROR]
        typer.echo(f"Error: {cell(text)}", err=True)
        raise typer.Exit(1) from None


def _show(found: dict[str, Any], lines: list[tuple[str, str]], as_json: bool) -> None:
    from weald.assess.printing import plain
    from weald.cli.summary import as_lines

    typer.echo(json.dumps(plain(found)) if as_json else as_lines(lines))


@app.command()
def fit(
    table: o.Table,
    target: Annotated[str, option("The column to predict.", None, "COLUMN")],
    out: Annotated[
        Path | None, option("Save the model, refitted on all rows.", None, "FILE")
    ] = None,
    report: Annotated[Path | None, option("Write a page of findings.", None, "FILE")] = None,
    as_json: o.Json = False,
    task: Annotated[o.Task | None, option("By default, judged from the target.")] = None,
    metric: o.Metric = None,
    drop: Annotated[list[str] | None, column("Leave it out. Repeatable.")] = None,
    use: Annotated[
        list[str] | None, column("Use it, though it looks like an ID. Repeatable.")
    ] = None,
    category: Annotated[list[str] | None, column("Read it as labels. Repeatable.")] = None,
    weight: o.Weight = None,
    exposure: Annotated[
        str | None, column("For a count: the time or size that it is over.")
    ] = None,
    group: o.Group = None,
    split: Annotated[str | None, column("Holds 'train', 'test' and perhaps 'validation'.")] = None,
    time: Annotated[
        str | None, column("Tune and test forward in it; 'rows' is file order.")
    ] = None,
    test: Annotated[Path | None, option("A table of test rows.", _MODEL, "TABLE")] = None,
    model: Annotated[o.Family | None, option("Fit just this one.", _MODEL)] = None,
    param: Annotated[
        list[str] | None, option("For --model. Repeatable.", _MODEL, "NAME=VALUE")
    ] = None,
    seed: Annotated[int, option("Of the split and the models.", _MODEL, min=0, max=2**32 - 1)] = 0,
    time_limit: Annotated[
        float | None, option("Aim to be done by then.", _MODEL, "SECONDS", min=0.1)
    ] = None,
    scheduler: Annotated[
        str | None,
        option(
            "Fit --model on this Dask cluster; TABLE is a folder of Parquet files.",
            _MODEL,
            "ADDRESS",
        ),
    ] = None,
    positive: Annotated[str | None, option("The class to look for.", _RULE, "LABEL")] = None,
    budget: Annotated[str | None, option("Flag this share of the rows.", _RULE, "N%")] = None,
    threshold: Annotated[
        float | None, option("Flag from this probability.", _RULE, "P", min=0, max=1)
    ] = None,
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    no_header: o.NoHeader = False,
    skip_ragged: o.SkipRagged = False,
    decimal: o.Decimal = None,
    dates: o.DateOrder = None,
) -> None:
    """Choose a model for a table, test it once, and say how far its score can be trusted."""
    with _plain_errors() as caught, contextlib.ExitStack() as connections:
        for is_at_odds, words in (
            (param and not model, "--param needs --model"),
            (
                (scheduler or "").startswith("http"),
                "--scheduler takes the scheduler's tcp:// address, not its dashboard's",
            ),
            (scheduler and not model, "--scheduler needs --model"),
            (
                scheduler and (group or split or time or test or time_limit or budget),
                "--scheduler takes no --group, --split, --time, --test, --time-limit or --budget",
            ),
            (split and test, "--split and --test both choose the test rows; pass one"),
            (
                budget and threshold is not None,
                "--budget and --threshold both set the rule; pass one",
            ),
            ("-" in (str(out), str(report)), "--out and --report need the name of a file"),
        ):
            if is_at_odds:
                raise ValueError(f"{words}.")
        o.check_outputs([out, report], [table, test])
        from weald.cli import summary
        from weald.cli.tables import Layout, TableFile, dataset_of
        from weald.export.atomic import replacing
        from weald.tabular.dataset import Roles
        from weald.tabular.study import Study, Wishes

        roles = Roles(
            target,
            task and task.value,
            category or [],
            drop or [],
            use or [],
            weight,
            exposure,
            group,
            split,
            time,
        )
        wishes = Wishes(
            model and model.value,
            o.parameters_of(param or []),
            metric,
            seed,
            time_limit,
            positive,
            o.share_of(budget) if budget else None,
            threshold,
            sys.stderr.isatty(),
        )
        files = []
        if scheduler:
            if importlib.util.find_spec("distributed") is None:
                raise ValueError("--scheduler needs Dask: install weald with its extra `dask`.")
            from weald.cli.cluster import cluster_study
            from weald.tabular.sheet import Style

            given = Style(decimal and decimal.value, dates and dates.value)
            study = connections.enter_context(cluster_study(scheduler, table, given, roles, wishes))
        else:
            layout = Layout(encoding, sheet, not no_header, skip_ragged, decimal, dates)
            files = [
                TableFile(path, layout, [target]) for path in (table, test) if path is not None
            ]
            study = Study(dataset_of(files, roles), wishes)
        if out is not None:
            study.table_model().save(out)
        notes = [note for file in files for note in file.notes]
        notes += dict.fromkeys(str(each.message) for each in caught if each.category is UserWarning)
        found = summary.findings(study, notes, str(out) if out else None)
        _show(found, summary.fit_lines(found), as_json)
        if report is not None:
            from weald.cli.report import page

            with replacing(report) as file:
                file.write(page(study, found).encode(errors="replace"))
            if not as_json:
                typer.echo(summary.as_lines([("Report", repr(str(report)))]))


@app.command()
def predict(
    model: o.ModelFile,
    table: o.Table,
    out: Annotated[Path, option("CSV, TSV or Parquet; - for standard output.", None, "FILE")],
    interval: Annotated[
        float | None, option("Add an interval, or a set of classes, such as 0.9.", None, "SHARE")
    ] = None,
    keep: Annotated[
        list[str] | None, option("Copy it to the output. Repeatable.", None, "COLUMN")
    ] = None,
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    no_header: o.NoHeader = False,
    decimal: o.Decimal = None,
    dates: o.DateOrder = None,
) -> None:
    """Write a row of predictions for each row of a table, in order."""
    with _plain_errors():
        o.check_outputs([out], [model, table])
        from weald.cli.applying import Gaps, open_model, predictions, write_table
        from weald.cli.tables import Layout, TableFile

        opened = open_model(model, interval is not None)
        file = TableFile(
            table,
            Layout(encoding, sheet, not no_header, False, decimal, dates),
            opened.column_names,
        )
        gaps = Gaps(opened)
        batches = (
            predictions(opened, batch, interval, keep or [], gaps) for batch in file.batches()
        )
        write_table(batches, out)
        if file.n_empty_rows:
            file.notes.append(f"{file.n_empty_rows:,} row(s) of empty cells got no prediction.")
        for note in file.notes + gaps.notes():
            typer.echo(f"Note: {note}", err=True)


@app.command()
def evaluate(
    model: o.ModelFile,
    table: o.Table,
    as_json: o.Json = False,
    metric: o.Metric = None,
    weight: o.Weight = None,
    group: o.Group = None,
    encoding: o.Encoding = None,
    sheet: o.SheetName = None,
    no_header: o.NoHeader = False,
    skip_ragged: o.SkipRagged = False,
    decimal: o.Decimal = None,
    dates: o.DateOrder = None,
) -> None:
    """Score a saved model on new rows that have the target."""
    with _plain_errors():
        from weald.cli import summary
        from weald.cli.applying import open_model, scored
        from weald.cli.tables import Layout, TableFile

        opened = open_model(model, True)
        file = TableFile(
            table,
            Layout(encoding, sheet, not no_header, skip_ragged, decimal, dates),
            [opened.target.name],
        )
        found = scored(opened, file.whole(), metric, weight, group)
        found["notes"] += file.notes
        _show(
            found,
            [summary.row_line(found), *summary.score_lines(found), *summary.closing_lines(found)],
            as_json,
        )


@app.command()
def warmup() -> None:
    """Compile all kernels now, as for a container image."""
    from weald.cli.warmup import compile_kernels

    typer.echo(f"{compile_kernels(sys.stderr.isatty())} kernels are ready.")
