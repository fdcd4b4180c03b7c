"""Running the command in the tests."""

import json
from pathlib import Path

from typer.testing import CliRunner

from weald.cli.main import app

EXAMPLES = Path(__file__).parents[1] / "examples"
PENGUINS = EXAMPLES / "penguins.csv"
QUICK = "--model", "forest", "--param", "n_estimators=30"


def run(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def found(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    result = run(*arguments)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1), result.output
    return result.stderr


def saved(folder, content, name="table [1].csv"):
    """`content` is text, bytes or a Polars table."""
    content = content.write_csv() if hasattr(content, "write_csv") else content
    (path := folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
