"""Candidates that can all be read off one fit, exactly."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from weald.assess.folds import Fold
from weald.assess.trial import answers_of, voted
from weald.assess.truth import Truth
from weald.encoding.memo import recall
from weald.estimators.averaging import Averaging
from weald.estimators.bagging import Bagging
from weald.estimators.forest import Forest
from weald.estimators.meta import OnABase
from weald.estimators.out_of_bag import bias_of
from weald.estimators.parameters import whole
from weald.estimators.tree import SingleTree
from weald.training.averaging import count_votes
from weald.training.problem import Target
from weald.trees.edit import truncated, voting
from weald.trees.predict import add_leaves

_UNLIMITED = 2**30
_LEAST_SHARE_VOTED = 0.99
_BATCH_CELLS = 2**18


class NotOutOfBag(Exception):
    """The out-of-bag rows would not be a fair test of some candidate."""


class Reading(NamedTuple):
    candidate: int
    length: int | None  # in members or rounds; None for all
    max_depth: int
    min_split_rows: int


Batch = tuple[list[int], np.ndarray, Truth]  # candidates, their answers, and the rows' truth


class Family(NamedTuple):
    model: Any  # unfitted, with the loosest limits among the readings
    shared: dict[str, Any]  # the parameters of the grid that they all have
    readings: list[Reading]

    @property
    def has_rounds(self) -> bool:
        return hasattr(self.model, "_rounds_name")

    def shares_of_fit(self, fitted: Any) -> np.ndarray:
        """How much of the fit's time each reading would have taken, by its members or rounds."""
        counts = np.array([reading.length or 1 for reading in self.readings])
        is_counted = self.has_rounds and self.readings[0].length
        return (counts / (fitted._rounds_kept(counts.max()) if is_counted else counts.max())).clip(
            0, 1
        )

    def answers(self, fitted: Any, fold: Fold) -> Iterator[Batch]:
        if isinstance(fitted, (Averaging, SingleTree)) and "_ensemble" in vars(fitted):
            return self._of_cut_trees(fitted, fold)
        if fold.table is None:
            numbers, (in_bag, votes) = fitted._read(fold.training.table), _out_of_bag(fitted, fold)
            answers, truth = voted(
                fitted._turn_sums(numbers, 1, in_bag, fitted._crew()), votes, fold.truth
            )
        elif len({reading.length for reading in self.readings}) > 1:
            return self._of_rounds(fitted, fold)
        else:
            answers, truth = answers_of(fitted, fold.table, fold.truth), fold.truth
        return (([reading.candidate], answers, truth) for reading in self.readings)

    def _of_cut_trees(self, fitted: Any, fold: Fold) -> Iterator[Batch]:
        numbers, crew = fitted._read(fold.table or fold.training.table), fitted._crew()
        whole_trees, known = fitted._fitted_trees(), getattr(fitted, "classes_", None)
        counts = {reading.length or len(whole_trees) for reading in self.readings}
        bags = {count: _out_of_bag(fitted, fold, count) for count in counts if fold.table is None}
        ordered = sorted(
            self.readings, key=lambda r: (-r.max_depth, r.min_split_rows, r.length or 0)
        )
        loosest = ordered[0].max_depth, min(reading.min_split_rows for reading in ordered)
        for limits, readings in itertools.groupby(ordered, lambda reading: reading[2:]):
            trees = (
                whole_trees
                if limits == loosest
                else truncated(whole_trees, limits[0], limits[1], known is not None)
            )
            if vars(fitted).get("voting") == "hard":
                trees = voting(trees, [len(fitted.classes_)])
            sums, done = np.zeros((len(fold.truth), 1, trees.n_outputs)), 0
            for reading in readings:
                count, in_bag = reading.length or len(trees), None
                if bags:
                    in_bag, votes = bags[count][0][done:], bags[count][1]
                if count > done:
                    add_leaves(trees.part(done, count), numbers, sums, crew, in_bag)
                answers, truth = (
                    voted(sums, votes, fold.truth) if bags else (sums / count, fold.truth)
                )
                yield [reading.candidate], truth.widened(answers, known), truth
                done = count

    def _of_rounds(self, fitted: Any, fold: Fold) -> Iterator[Batch]:
        waiting = defaultdict(list)
        for reading in self.readings:
            waiting[fitted._rounds_kept(reading.length)].append(reading.candidate)
        truth, known = fold.truth, getattr(fitted, "classes_", None)
        stages = (fitted.staged_predict if known is None else fitted.staged_predict_proba)(
            fold.table
        )
        wanted = (
            (candidate, stage.reshape(len(truth), -1))
            for count, stage in enumerate(stages, 1)
            for candidate in waiting[count]
        )
        size = _BATCH_CELLS // (len(truth) * (1 if known is None else len(known))) + 1
        while batch := list(itertools.islice(wanted, size)):
            candidates, answers = zip(*batch, strict=True)
            yield list(candidates), truth.widened(np.stack(answers, axis=1), known), truth


def _out_of_bag(fitted: Any, fold: Fold, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The bits of the first members' bags, and each row's votes."""
    draws, truth = fitted._draws, fold.truth
    key = draws[0].bags, fitted._seed, len(draws)
    in_bag = recall(fold.training.table, key, lambda: fitted._in_bag(len(truth)))[:count]
    votes = recall(fold.training.table, (key, count), lambda: count_votes(in_bag, len(truth))[:, 0])
    if (votes > 0).mean() < _LEAST_SHARE_VOTED or bias_of(
        draws[0].bags, Target(truth.y, []), votes > 0
    ):
        raise NotOutOfBag
    return in_bag, votes


def leaves_rows_out(model: Any) -> bool:
    if not isinstance(model, Averaging):
        return False
    return bool(model.bootstrap) or (
        isinstance(model, Bagging) and model.max_samples not in (None, 1)
    )


def with_parameters(base: Any, parameters: dict[str, Any]) -> Any:
    model = clone(base)
    reaches_inside = any(name.startswith("estimator__") for name in parameters)
    if reaches_inside and isinstance(model, OnABase):
        model.estimator = model._base()
    return model.set_params(**clone(parameters, safe=False))


def _readable(model: Any) -> list[str | None]:
    """The names of a reading's three limits, for those that leave the splits above them alone."""
    if hasattr(model, "_rounds_name"):
        return [model._rounds_name, None, None]
    tree, prefix = model, ""
    if isinstance(model, Bagging):
        tree, prefix = model._engine_tree(), "estimator__"
    if not isinstance(tree, (Forest, SingleTree)):
        return [None, None, None]
    count = None if isinstance(model, SingleTree) else "n_estimators"
    if tree.max_leaf_nodes is not None or tree.ccp_alpha or tree.monotonic_cst is not None:
        return [count, None, None]
    return [count, f"{prefix}max_depth", f"{prefix}min_samples_split"]


def _is_limit(name: str, value: Any) -> bool:
    """A value that is not valid is left to fail in a fit of its own."""
    short = name.removeprefix("estimator__")
    least = {"n_estimators": 1, "max_iter": 1, "max_depth": 1, "min_samples_split": 2}.get(short)
    if least is None or (short in ("n_estimators", "max_iter") and short != name):
        return False
    return whole(least).accepts(value) or (short == "max_depth" and value is None)


def families_of(base: Any, candidates: list[dict[str, Any]]) -> list[Family]:
    def key(parameters: dict[str, Any]) -> Any:
        return tuple((name, _identity(value)) for name, value in sorted(parameters.items()))

    names_of: dict[Any, list[str | None]] = {}
    members: dict[Any, list[tuple[int, dict[str, Any]]]] = defaultdict(list)
    for index, parameters in enumerate(candidates):
        rest = {name: value for name, value in parameters.items() if not _is_limit(name, value)}
        if key(rest) not in names_of:
            names_of[key(rest)] = _readable(with_parameters(base, rest))
        names = [
            name if name in parameters.keys() - rest.keys() else None
            for name in names_of[key(rest)]
        ]
        shared = {name: value for name, value in parameters.items() if name not in names}
        members[key(shared), tuple(names)].append((index, shared))

    families = []
    for (_, (count, depth, split)), listed in members.items():
        readings = [
            Reading(
                index,
                candidates[index].get(count),
                min(candidates[index].get(depth) or _UNLIMITED, _UNLIMITED),
                min(candidates[index].get(split, 2), _UNLIMITED),
            )
            for index, _ in listed
        ]
        loosest = {
            count: max(reading.length or 0 for reading in readings),
            depth: max(reading.max_depth for reading in readings),
            split: min(reading.min_split_rows for reading in readings),
        }
        loosest.pop(None, None)
        shared = listed[0][1]
        families.append(Family(with_parameters(base, shared | loosest), shared, readings))
    return families


def _identity(value: Any) -> Any:
    """1 and 1.0 are other values of `max_features`."""
    return (
        repr(value)
        if value is None or isinstance(value, (str, int, float, np.generic))
        else id(value)
    )
