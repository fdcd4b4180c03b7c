"""What all the pictures share."""

from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes

from weald.assess.printing import cell

BLUE, ORANGE, GREY = "#1f6fb2", "#e07b1a", "#777777"
_LONGEST_LABEL = 40


def axes_for(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt  # only here, so that a caller's own figure needs no backend

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(value: Any, most: int = _LONGEST_LABEL) -> str:
    """Users' text is never read as a formula."""
    text = cell(value if isinstance(value, str) else str(value))
    return (text if len(text) <= most else f"{text[: most - 1]}…").replace("$", r"\$")


def class_colour(position: int, n_classes: int) -> Any:
    if n_classes <= 10:
        return colormaps["tab10"](position)
    return colormaps["turbo"](position / (n_classes - 1))


def legend(ax: Axes, handles: list[Any], names: Any, **options: Any) -> None:
    """Given outright, since Matplotlib would hide names that start with an underscore."""
    ax.legend(handles, [f" {label(name)}" for name in names], fontsize="small", **options)
