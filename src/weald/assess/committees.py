"""Scoring subsets of an average's members, each of which is an ensemble under another seed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from weald.assess.estimates import scores_of
from weald.assess.metrics import Metric
from weald.assess.trial import Trial
from weald.assess.truth import Truth
from weald.threads import spans
from weald.training.averaging import count_votes
from weald.trees.predict import bits_of

_BLOCK_CELLS = 2**21  # of the members' answers, made at once
_CACHED_CELLS = 2**16
_FEW_CELLS = 2**16  # rows times outputs; up to here the finest estimate is cheap


class Tally:
    """The scores of some candidates, whose answers come a block of rows at a time."""

    def __init__(self, metric: Metric, truth: Truth) -> None:
        self.metric, self.truth = metric, truth
        self._terms: Any = 0.0
        self._moments: Any = 0.0
        self._kept: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, rows: slice, answers: np.ndarray, votes: np.ndarray) -> None:
        """`votes[row, candidate]` is 0 where there is no answer. It may have one row for all."""
        if self.metric.terms is None:
            self._kept.append((answers, np.broadcast_to(votes > 0, answers.shape[:2])))
            return
        terms, moments = self.metric.terms(answers, self.truth.y[rows]), self.truth.moments[rows]
        if votes.all():
            self._moments += moments.sum(axis=0)[:, None]
        else:
            terms *= (has_vote := 1.0 * (votes > 0))
            self._moments = self._moments + moments.T @ has_vote
        self._terms += self.truth.weights[rows] @ terms

    def scores(self) -> np.ndarray:
        if self.metric.terms is not None:
            return self.metric.from_sums(self._terms, self._moments)
        answers, has_vote = (np.concatenate(parts) for parts in zip(*self._kept, strict=True))
        return np.concatenate(
            [
                scores_of(self.metric, answers[rows, at : at + 1], self.truth[rows])
                if rows.any()
                else [np.nan]
                for at, rows in enumerate(has_vote.T)
            ]
        )


def turn_sums(trial: Trial, n_turns: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Some rows, their `[row, turn, output]` sums of members in rotation, and `[row, turn]` votes."""
    model, width = trial.model, n_turns * _width(trial)
    everyone = np.bincount(np.arange(len(model)) % n_turns)[None].astype(float)
    for block in spans(len(trial.truth), (_BLOCK_CELLS // width // 8 + 1) * 8):
        in_bag = None if trial.in_bag is None else bits_of(trial.in_bag, block)
        sums = model._turn_sums(trial.numbers[block], n_turns, in_bag)
        votes = everyone if in_bag is None else count_votes(in_bag, len(sums), n_turns)
        for part in spans(len(sums), _CACHED_CELLS // width + 1):
            rows = slice(block.start + part.start, block.start + part.stop)
            yield rows, sums[part], votes if in_bag is None else votes[part]


def _width(trial: Trial) -> int:
    if trial.known is None:
        return trial.model.n_outputs_
    return len(trial.known) if len(trial.known) > 2 else 1


def means_of(
    trial: Trial, seats: np.ndarray | None, sums: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The answers and votes of committees, by `seats[committee, turn]`; for None, of the turns."""
    if seats is not None:
        sums = (sums[:, :, 0] @ seats.T)[:, :, None] if sums.shape[2] == 1 else seats @ sums
        votes = votes @ seats.T
    if votes.max() > 1:
        sums = np.divide(
            sums, np.maximum(votes, 1)[:, :, None], out=None if seats is None else sums
        )
    return trial.truth.widened(sums, trial.known), votes


def is_small(trial: Trial) -> bool:
    return len(trial.truth) * _width(trial) <= _FEW_CELLS


def halves(n_turns: int, most_splits: int) -> np.ndarray:
    """Seats for one half of the turns, then for the other, in each of some orthogonal splits."""
    size = 1 << min(n_turns, most_splits + 1).bit_length() - 1
    signs = hadamard(size)[1:, np.arange(n_turns) % size]
    if n_turns % size > 1:  # the turns left over are dealt evenly
        for row, rng in zip(signs, np.random.default_rng(0).spawn(size - 1), strict=True):
            row[n_turns // size * size :] = rng.permutation(np.arange(n_turns % size)) % 2 * 2 - 1
    return np.vstack([signs > 0, signs < 0]).astype(float)


def spread_of_whole(scores: np.ndarray) -> float:
    """From the scores of `halves`. The whole is their mean, so it moves by half their difference."""
    gaps = np.subtract(*scores.reshape(2, -1))
    gaps = gaps[np.isfinite(gaps)]
    return float(np.hypot.reduce(gaps, initial=0) / np.sqrt(len(gaps)) / 2) if len(gaps) else np.nan


def half_scores(trial: Trial, metric: Metric) -> np.ndarray:
    n_turns = min(len(trial.model), 32 if is_small(trial) else 16)
    seats, tally = halves(n_turns, n_turns - 1), Tally(metric, trial.truth)
    for rows, sums, votes in turn_sums(trial, n_turns):
        tally.add(rows, *means_of(trial, seats, sums, votes))
    return tally.scores()
