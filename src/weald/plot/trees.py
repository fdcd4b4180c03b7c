"""One tree, as a picture or as rules."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from weald.assess.printing import cell
from weald.estimators.rules import rule_at
from weald.estimators.tree import SingleTree
from weald.plot.canvas import BLUE, GREY, axes_for, class_colour, label

_MOST_DRAWN_LEAVES = 128
_LINE_WIDTH = 22


class _Reader:
    def __init__(self, model: Any, feature_names: Any, class_names: Any) -> None:
        if not isinstance(model, SingleTree):
            raise TypeError("This takes one of weald's trees, such as `forest.estimators_[0]`.")
        self.model, self.nodes = model, model.tree_
        self.names = feature_names
        own = model._origin.labels if hasattr(model, "_origin") else model._classes()
        self.labels = own[0] if class_names is None and own else class_names
        if feature_names is not None and len(feature_names) != model.n_features_in_:
            raise ValueError(f"feature_names must have {model.n_features_in_} names.")

    def walk(self, max_depth: int | None) -> Iterator[tuple[int, int, int, bool]]:
        """In preorder: each node, its parent, its depth, and whether it ends there."""
        waiting = [(0, -1, 0)]
        while waiting:
            node, parent, depth = waiting.pop()
            ends = self.nodes.children_left[node] < 0 or depth == max_depth
            yield node, parent, depth, ends
            if not ends:
                waiting += [
                    (self.nodes.children_right[node], node, depth + 1),
                    (node + 1, node, depth + 1),
                ]

    def rule(self, node: int, goes_left: bool) -> str:
        rule = rule_at(self.nodes.packed, 0, node, self.model._schema)
        if self.names is not None:
            rule = rule._replace(name=str(self.names[self.nodes.feature[node]]))
        return cell(rule.text(bool(goes_left)))

    def answer(self, node: int) -> str:
        value = self.nodes.value[node]
        if not self.model._classes():
            return ", ".join(
                f"{x:,.0f}" if 1e4 <= abs(x) < 1e12 else f"{x:.4g}" for x in value[:, 0]
            )
        name = self.labels[value[0].argmax()]
        return cell(f"{f'{name:.15g}' if isinstance(name, float) else name} ({value[0].max():.0%})")

    def size(self, node: int) -> str:
        count = self.nodes.n_node_samples[node]
        return f"{count:,} row{'s' * int(count != 1)}"


def tree_text(
    model: Any, max_depth: int | None = None, *, feature_names: Any = None, class_names: Any = None
) -> str:
    """The tree as nested rules. The side that missing values take says so."""
    reader, lines = _Reader(model, feature_names, class_names), []
    for node, parent, depth, ends in reader.walk(max_depth):
        line = "all rows" if parent < 0 else reader.rule(parent, node == parent + 1)
        if ends:
            is_cut = reader.nodes.children_left[node] >= 0
            line += f": {reader.answer(node)}, {reader.size(node)}{' ...' * int(is_cut)}"
        if parent >= 0 or ends:
            lines.append("|   " * max(depth - 1, 0) + line)
    return "\n".join(lines)


def tree(
    model: Any,
    max_depth: int | None = 3,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The top of a tree, from left to right. Each box says which of its parent's rows it takes."""
    reader = _Reader(model, feature_names, class_names)
    nodes = list(reader.walk(max_depth))
    heights = {node: float(at) for at, node in enumerate(n for n, _, _, ends in nodes if ends)}
    n_leaves, deepest = len(heights), max(depth for _, _, depth, _ in nodes)
    if n_leaves > _MOST_DRAWN_LEAVES:
        raise ValueError(f"{n_leaves:,} leaves cannot be read in a picture; lower max_depth.")
    for node, _, _, ends in reversed(nodes):
        if not ends:
            heights[node] = (heights[node + 1] + heights[reader.nodes.children_right[node]]) / 2
    ax = axes_for(ax, (2.1 * (deepest + 1), 0.75 * n_leaves + 0.4))
    inches = np.array(ax.bbox.size) / ax.figure.dpi
    size = min(9, 5.3 * inches[0] / (deepest + 1), 13 * inches[1] / n_leaves)
    for node, parent, depth, ends in nodes:
        rule = "all rows" if parent < 0 else reader.rule(parent, node == parent + 1)
        lines = [*textwrap.wrap(rule, _LINE_WIDTH, max_lines=3, placeholder=" …")]
        is_cut = ends and reader.nodes.children_left[node] >= 0
        lines.append(f"→ {label(reader.answer(node), 26)}\n{reader.size(node)}{' …' * int(is_cut)}")
        lines[:-1] = [label(line) for line in lines[:-1]]
        box = {"boxstyle": "round,pad=0.3", "facecolor": _fill(reader, node), "edgecolor": GREY}
        ax.text(
            depth,
            heights[node],
            "\n".join(lines),
            ha="center",
            va="center",
            size=size,
            bbox=box,
            linespacing=1.05,
        )
        if parent >= 0:
            across = [depth - 1, depth - 0.5, depth - 0.5, depth]
            ax.plot(across, np.repeat([heights[parent], heights[node]], 2), color=GREY, linewidth=1)
    ax.set(xlim=(-0.5, deepest + 0.5), ylim=(n_leaves - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _fill(reader: _Reader, node: int) -> np.ndarray:
    """Stronger for a purer class, or a greater value."""
    values = reader.nodes.value[:, 0]
    if values.shape[1] > 1:
        colour, even = class_colour(values[node].argmax(), values.shape[1]), 1 / values.shape[1]
        strength = (values[node].max() - even) / (1 - even)
    else:
        colour, strength = BLUE, (values[node, 0] - values.min()) / (np.ptp(values) or 1)
    return 1 - 0.5 * max(strength, 0) * (1 - np.array(to_rgb(colour)))
