"""The manual's programs run."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for program, shown in re.findall(
        r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", page.read_text(), re.S
    ):
        exec(program, names)
        printed = capsys.readouterr().out
        assert not shown or printed == shown


def test_the_api_reference_follows_the_code():
    page = runpy.run_path(ROOT / "docs" / "make_api.py")["page"]()
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == page, "run docs/make_api.py"
