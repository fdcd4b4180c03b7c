"""A split in the terms of the user's table."""

import datetime
import math
from typing import Any, NamedTuple

import numpy as np

from weald.encoding.schema import Schema
from weald.trees.ensemble import Ensemble, split_fields

_MOST_LISTED = 6


class Rule(NamedTuple):
    """What sends a row left: a value of at most `threshold`, or one of `levels`."""

    name: Any  # the column's position, if it has none
    threshold: float | None
    levels: tuple[Any, ...] | None
    other_levels: tuple[Any, ...] | None
    missing_left: bool
    is_time: bool
    is_duration: bool = False

    def __str__(self) -> str:
        return self._condition(True)

    def text(self, goes_left: bool) -> str:
        """What holds on one side, missing values included."""
        text = self._condition(goes_left)
        is_unsaid = goes_left == self.missing_left and not text.endswith(" missing")
        return text + " or missing" * is_unsaid

    def _condition(self, goes_left: bool) -> str:
        name = self.name if isinstance(self.name, str) else f"x[{self.name}]"
        if self.levels is None or self.other_levels is None:
            if self.threshold == math.inf:
                return f"{name} is {'not ' * goes_left}missing"
            return f"{name} {'<=' if goes_left else '>'} {self._limit()}"
        own, other = (self.levels, self.other_levels)[:: 1 if goes_left else -1]
        if not own or not other:
            return f"{name} is {'not ' * bool(own)}missing"
        is_negated = len(other) < len(own) > 3
        listed = other if is_negated else own
        more = f", and {len(listed) - _MOST_LISTED} more" * (len(listed) > _MOST_LISTED)
        labels = ", ".join(map(str, listed[:_MOST_LISTED]))
        return f"{name} {'not ' * is_negated}in {{{labels}{more}}}"

    def _limit(self) -> str:
        assert self.threshold is not None
        if self.is_duration:
            length = datetime.timedelta(microseconds=abs(self.threshold))
            return "-" * (self.threshold < 0) + str(length)
        if self.is_time:
            moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=self.threshold)
            return moment.isoformat(" ", "seconds")
        return f"{self.threshold:.6g}" if abs(self.threshold) < 1e5 else f"{self.threshold:.15g}"


def rule_at(trees: Ensemble, tree: int, node: int, schema: Schema) -> Rule:
    split = trees.nodes[trees.starts["node"][tree] + node :][:1]
    value, (column, missing_left, by_level) = (
        split["value"].item(),
        (each.item() for each in split_fields(split)),
    )
    name, is_time = schema.name(column), column in schema.times
    if column not in schema.levels:
        return Rule(
            name, value, None, None, missing_left, is_time, column in (schema.durations or ())
        )
    levels = np.array(schema.levels[column], object)
    if not by_level:
        goes_left = np.arange(len(levels)) <= value
    else:
        goes_left = np.full(len(levels), missing_left)
        goes_left[trees.levels_in(trees.starts["level_set"][tree] + int(value))] = not missing_left
    return Rule(
        name, None, tuple(levels[goes_left]), tuple(levels[~goes_left]), missing_left, is_time
    )
