"""Results that print as a short table, in a terminal and in a notebook."""

import dataclasses
import html
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Section = str | Sequence[Sequence[Any]]  # a paragraph, or a table whose first row is its header


def cell(value: Any) -> str:
    """Users' names and labels cannot move the cursor."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, tuple):
        return "-" if math.isnan(value[0]) else f"{cell(value[0])} to {cell(value[1])}"
    if isinstance(value, float):
        if 1e4 <= abs(value) < 1e12:
            return f"{value:,.0f}"
        if 1e-6 <= abs(value) < 1e-3:
            return f"{value:.{1 - math.floor(math.log10(abs(value)))}f}"
        return f"{value + 0.0:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e4 else f"{value:.2e}"
    text = f"{value:,}" if type(value) is int else str(value)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_text(sections: Sequence[Section]) -> str:
    def of_section(section: Section) -> str:
        if isinstance(section, str):
            return cell(section)
        rows = [[cell(value) for value in row] for row in section]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    return "\n\n".join(map(of_section, sections))


def as_html(sections: Sequence[Section]) -> str:
    def of_row(row: Sequence[Any], tag: str) -> str:
        cells = (f'<{tag} style="text-align:left">{html.escape(cell(v))}</{tag}>' for v in row)
        return f"<tr>{''.join(cells)}</tr>"

    def of_section(section: Section) -> str:
        if isinstance(section, str):
            return f"<p>{html.escape(cell(section))}</p>"
        body = "".join(of_row(row, "td") for row in section[1:])
        return f"<table><thead>{of_row(section[0], 'th')}</thead><tbody>{body}</tbody></table>"

    return "".join(map(of_section, sections))


def plain(value: Any) -> Any:
    """As JSON can hold it. NaN and infinities become None."""
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, (str, int)) else str(value)


class Result:
    """The base of dataclasses that users read."""

    def _sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return as_html(self._sections())

    def to_dict(self: Any) -> dict[str, Any]:
        """All fields, as plain values that `json.dumps` takes."""
        return {field.name: plain(getattr(self, field.name)) for field in dataclasses.fields(self)}
