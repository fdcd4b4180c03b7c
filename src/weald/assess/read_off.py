"""The answers of a family's candidates, from its one fit."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from weald.assess.families import Family, Reading
from weald.assess.folds import Fold
from weald.assess.models import answers_of
from weald.assess.trial import voted
from weald.assess.truth import Truth
from weald.encoding.memo import recall
from weald.estimators.averaging import Averaging
from weald.estimators.out_of_bag import bias_of
from weald.estimators.tree import SingleTree
from weald.training.averaging import count_votes
from weald.training.problem import Target
from weald.trees.edit import truncated, voting
from weald.trees.predict import add_leaves

_LEAST_SHARE_VOTED = 0.99
_BATCH_CELLS = 2**18

Batch = tuple[list[int], np.ndarray, Truth]  # candidates, their answers, and the rows' truth


class NotOutOfBag(Exception):
    """The out-of-bag rows would not be a fair test of some candidate."""


def read_off(family: Family, fitted: Any, fold: Fold) -> Iterator[Batch]:
    readings = family.readings
    if isinstance(fitted, (Averaging, SingleTree)) and fitted._has_trees:
        return _of_cut_trees(readings, fitted, fold)
    if fold.table is None:
        numbers, in_bag = fitted._read(fold.training.table), _fair_bags(fitted, fold, len(fitted))
        sums = fitted._turn_sums(numbers, 1, in_bag, fitted._crew())
        answers, truth = voted(sums, count_votes(in_bag, len(sums))[:, 0], fold.truth)
    elif len({reading.length for reading in readings}) > 1:
        return _of_rounds(readings, fitted, fold)
    else:
        answers, truth = answers_of(fitted, fold.table, fold.truth), fold.truth
    return (([reading.candidate], answers, truth) for reading in readings)


def _of_cut_trees(readings: list[Reading], fitted: Any, fold: Fold) -> Iterator[Batch]:
    numbers, crew = fitted._read(fold.table or fold.training.table), fitted._crew()
    whole, known, n_rows = (
        fitted._fitted_trees(),
        getattr(fitted, "classes_", None),
        len(fold.truth),
    )
    fewest = min(reading.length or len(whole) for reading in readings)
    in_bag = _fair_bags(fitted, fold, fewest) if fold.table is None else None
    ordered = sorted(readings, key=lambda r: (-r.max_depth, r.min_split_rows, r.length or 0))
    loosest = ordered[0].max_depth, min(reading.min_split_rows for reading in readings)
    for (depth, n_split), alike in itertools.groupby(
        ordered, lambda r: (r.max_depth, r.min_split_rows)
    ):
        is_whole = (depth, n_split) == loosest
        trees = whole if is_whole else truncated(whole, depth, n_split, known is not None)
        if vars(fitted).get("voting") == "hard":
            trees = voting(trees, [len(fitted.classes_)])
        sums, votes, done = np.zeros((n_rows, 1, trees.n_outputs)), np.zeros(n_rows), 0
        for reading in alike:
            if (end := reading.length or len(trees)) > done:
                skipped = None if in_bag is None else in_bag[done:end]
                add_leaves(trees.part(done, end), numbers, sums, crew, skipped)
                votes += end - done if skipped is None else count_votes(skipped, n_rows)[:, 0]
            (answers, truth), done = voted(sums, votes, fold.truth), end
            yield [reading.candidate], truth.widened(answers, known), truth


def _of_rounds(readings: list[Reading], fitted: Any, fold: Fold) -> Iterator[Batch]:
    waiting = defaultdict(list)
    for reading in readings:
        waiting[fitted._rounds_kept(reading.length)].append(reading.candidate)
    truth, known = fold.truth, getattr(fitted, "classes_", None)
    stages = (fitted.staged_predict if known is None else fitted.staged_predict_proba)(fold.table)
    wanted = (
        (candidate, stage.reshape(len(truth), -1))
        for count, stage in enumerate(stages, 1)
        for candidate in waiting[count]
    )
    size = _BATCH_CELLS // (len(truth) * (1 if known is None else len(known))) + 1
    while batch := list(itertools.islice(wanted, size)):
        candidates, answers = zip(*batch, strict=True)
        yield list(candidates), truth.widened(np.stack(answers, axis=1), known), truth


def _fair_bags(fitted: Any, fold: Fold, fewest: int) -> np.ndarray:
    """The bits of the members' bags, provided that the first `fewest` leave enough rows out."""
    bags, truth = fitted._draws[0].bags, fold.truth
    key = bags, fitted._seed, len(fitted)
    in_bag = recall(fold.training.table, key, lambda: fitted._in_bag(len(truth)))
    has_vote = count_votes(in_bag[:fewest], len(truth))[:, 0] > 0
    if has_vote.mean() < _LEAST_SHARE_VOTED or bias_of(bags, Target(truth.y, []), has_vote):
        raise NotOutOfBag
    return in_bag
