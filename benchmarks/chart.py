"""Draws docs/leads.svg from the tables in docs/benchmarks.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
# A series' section, and the heading of its column.
SERIES = {
    "Random forest": ("Forests", "Lead"),
    "Extra-trees": ("Forests", "Extra-trees' lead"),
    "Histogram boosting": ("Histogram boosting", "Lead"),
}


def leads(page: str, section: str, heading: str) -> dict[str, float]:
    table = re.search(r"(^\|.*\n)+", page.partition(f"\n## {section}\n")[2], re.M)[0]
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return {row[1]: float(row[header.index(heading)]) for row in rows}


if __name__ == "__main__":
    page = (DOCS / "benchmarks.md").read_text("utf-8")
    series = {name: leads(page, *place) for name, place in SERIES.items()}
    tables = sorted(series["Random forest"], key=series["Random forest"].get)
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "weald"}
    figure, ax = plt.subplots(figsize=(7, 5), layout="constrained")
    for (name, of_table), marker in zip(series.items(), "o+s", strict=True):
        ax.plot([of_table[table] for table in tables], tables, marker, label=name)
    ticks = [1, 1.5, 2, 3, 4, 6, 8, 12, 20, 30]
    ax.set(xscale="log", xlim=(1, None), xlabel="Fit: the fastest peer's time over weald's")
    ax.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    ax.minorticks_off()
    ax.grid(alpha=0.3)
    ax.legend(loc="lower right")
    figure.savefig(DOCS / "leads.svg", metadata={"Date": None, "Creator": None})
