"""The report, in a real browser."""

import html
import json
import re
import shutil
import subprocess

import polars as pl
import pytest
from command import PENGUINS, run, saved

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
MARKUP = "<img src=x onerror=alert(1)></title>"
# The report runs no script, so a page around it takes its measure.
FRAME = """<iframe style="width: {width}px; border: 0" srcdoc="{report}" onload="
const page = this.contentDocument;
document.body.textContent = JSON.stringify({{
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  drawn: [...page.images].map(image => image.naturalWidth > 0 && image.width > 250),
  headings: [...page.querySelectorAll('h1, h1 + p, h2')].map(each => each.textContent),
  fetched: this.contentWindow.performance.getEntriesByType('resource').length,
}})"></iframe>"""


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
@pytest.mark.parametrize("target", ["sex", "species", "body_mass_g"])
def test_the_report_shows_whole_at_any_width(tmp_path, target):
    table = pl.read_csv(PENGUINS).with_columns(pl.col("island").replace("Dream", MARKUP))
    path, report = (
        saved(tmp_path, table.rename({target: MARKUP, "bill_length_mm": f"{MARKUP}2"})),
        tmp_path / "r.html",
    )
    assert run("fit", path, "--target", MARKUP, "--report", report).exit_code == 0
    for width in 1200, 360:
        (frame := tmp_path / "frame.html").write_text(
            FRAME.format(width=width, report=html.escape(report.read_text("utf-8"))), "utf-8-sig"
        )
        flags = (
            "--headless --no-sandbox --disable-gpu --no-first-run "
            "--disable-background-networking --dump-dom"
        )
        command = [
            BROWSER,
            *flags.split(),
            f"--user-data-dir={tmp_path / 'profile'}",
            frame.as_uri(),
        ]
        shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
        seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.S)[1]))
        assert (seen["overflow"], seen["fetched"]) == (0, 0)
        assert len(seen["drawn"]) >= 7
        assert all(seen["drawn"])
        title, verdict, first, *_, last = seen["headings"]
        assert (title, first, last) == (
            f"Predicting {MARKUP}",
            "Candidates",
            "How each column was read",
        )
        assert "beats the baseline" in verdict
