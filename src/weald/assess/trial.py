"""A fitted model before some labelled rows, and what those rows are to it."""

import functools
import warnings
from typing import Any

import numpy as np

from weald.assess.models import answers_of, check_task, learners_from_y, row_count, unwrapped
from weald.assess.truth import Truth, places_of
from weald.encoding.memo import Memo
from weald.estimators.averaging import Averaging
from weald.estimators.background import baseline_of
from weald.estimators.base import Model
from weald.estimators.out_of_bag import bias_of
from weald.training.averaging import count_votes
from weald.training.problem import Target

HELD_OUT, OUT_OF_BAG, TRAINING, MIXED = "held-out", "out-of-bag", "training", "partly training"
_FEWEST_CHANGES = 8  # from row to row, in a target that identifies its table


class Trial:
    def __init__(self, model: Any, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        is_classes, self.given = check_task(model), model
        self.model, X, self.steps, self.n_candidates = unwrapped(model, X)
        self.table, self.known = Memo(X), getattr(self.model, "classes_", None)
        if isinstance(self.known, list):
            raise ValueError(f"Scores take one column of classes; the model has {len(self.known)}.")
        self.numbers = self.model._read(self.table) if isinstance(self.model, Model) else X
        n_rows = row_count(self.numbers)
        self.truth = Truth.read(y, n_rows, is_classes, sample_weight, groups, self.known)
        if (n_given := self.truth.y[0].size) != getattr(
            self.model, "n_outputs_", n_given
        ) and isinstance(self.model, Model):
            raise ValueError(f"y has {n_given} columns, and the model {self.model.n_outputs_}.")
        self.has_groups, self.has_weights = groups is not None, sample_weight is not None
        self.background = getattr(self.model, "_background", None)
        self.in_bag: np.ndarray | None = None
        self.rows = self._relation()

    def _relation(self) -> str:
        if self.background is None:
            return HELD_OUT
        y = self.truth.y
        if self.known is not None and self.truth.classes is not None:
            positions = np.full(len(self.truth.classes), -1.0)
            positions[places_of(self.known, self.truth.classes)] = np.arange(len(self.known))
            y = positions[y]
        # A pipeline's steps may give their training rows other numbers the second time.
        is_telling = bool(self.steps) and np.count_nonzero(np.diff(y, axis=0)) >= _FEWEST_CHANGES
        if self.background.is_table(None if is_telling else self.numbers, y):
            return TRAINING
        return MIXED if self.background.overlaps(self.numbers, y) else HELD_OUT

    @functools.cached_property
    def baseline(self) -> np.ndarray:
        """One row's answer. A model from elsewhere has the advantage of these rows' own."""
        if self.background is None:
            return baseline_answer(self.truth)
        return self.truth.widened(self.background.baselines[int(self.has_weights)], self.known)

    @property
    def has_bags(self) -> bool:
        if not isinstance(self.model, Averaging):
            return False
        return all(draw.bags.leaves_rows_out for draw in self.model._fitted_draws())

    def prefer_unseen_rows(self, may_go_out_of_bag: bool = True) -> None:
        """Take the training table out of bag if that can be done, and else warn of it."""
        if self.rows == TRAINING and self.has_bags and may_go_out_of_bag:
            self.go_out_of_bag()
        if self.rows in (TRAINING, MIXED):
            message = "The model was fitted on these rows, so what it overfits will seem real."
            warnings.warn(f"{message} Use held-out rows.", UserWarning, stacklevel=3)

    def go_out_of_bag(self) -> None:
        """From now on, each row is answered by the members that left it out."""
        model, truth = self.model, self.truth
        if not self.has_bags:
            raise ValueError(
                f"This {type(model).__name__} has no out-of-bag rows: they need a forest or "
                "bagging with bootstrap=True. Score held-out rows, or use weald.compare."
            )
        if learners := learners_from_y(self.steps):
            raise ValueError(
                f"{type(learners[0]).__name__} learned from every row's target, so no row is out "
                "of the pipeline's bag. Score held-out rows, or use weald.compare."
            )
        if self.rows != TRAINING or not model._has_one_table():
            raise ValueError(
                "Out of bag, X and y must be the model's training rows, in their order."
            )
        bags = model._draws[-1].bags
        self.in_bag, self.rows = model._in_bag(len(truth)), OUT_OF_BAG
        if self.has_groups:
            _check_groups_are_whole(bags, truth)
        elif bags.groups is not None:
            units = bags.in_table(bags.groups, len(truth))
            self.truth = Truth(
                truth.y, truth.classes, truth.weights, units, int(units.max()) + 1, truth.positive
            )
            self.has_groups = True
        has_vote = self.votes > 0
        target = Target(truth.y, [] if truth.classes is None else [truth.classes])
        if bias := bias_of(bags, target, has_vote) if has_vote.any() else "No row is out of bag.":
            raise ValueError(bias)

    @functools.cached_property
    def votes(self) -> np.ndarray:
        """The members that answer each row."""
        if self.in_bag is None:
            return np.full(len(self.truth), float(len(self.model)))
        return count_votes(self.in_bag, len(self.truth))[:, 0]

    @functools.cached_property
    def full_answers(self) -> np.ndarray:
        """`[row, 1, output]`, by all members."""
        return answers_of(self.model, self.table, self.truth)

    def answers(self) -> tuple[np.ndarray, Truth]:
        """`[row, 1, output]` for the rows that have one, and their truth."""
        if self.in_bag is None:
            return self.full_answers, self.truth
        sums = self.model._turn_sums(self.numbers, 1, self.in_bag, self.model._crew())
        return voted(sums, self.votes, self.truth)


def voted(sums: np.ndarray, votes: np.ndarray, truth: Truth) -> tuple[np.ndarray, Truth]:
    if not votes.all():
        sums, votes, truth = sums[votes > 0], votes[votes > 0], truth[votes > 0]
    return sums / votes[:, None, None], truth


def baseline_answer(truth: Truth) -> np.ndarray:
    classes = [] if truth.classes is None else [truth.classes]
    return baseline_of(Target(truth.y, classes), truth.weights)


def _check_groups_are_whole(bags: Any, truth: Truth) -> None:
    units = truth.units if bags.rows is None else truth.units[bags.rows]
    drawn = np.arange(len(units)) if bags.groups is None else bags.groups
    of_unit = np.zeros(truth.n_units, np.intp)
    of_unit[units] = drawn
    if (of_unit[units] != drawn).any():
        raise ValueError(
            "The model's bags part these groups, so its out-of-bag score would flatter it. Fit it "
            "with the same groups=."
        )
