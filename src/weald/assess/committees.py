"""Scoring subsets of an average's members, each of which is an ensemble under another seed."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import hadamard

from weald.assess.estimates import scores_of
from weald.assess.metrics import LOG_LOSS, Metric, log_shares, share_of_truth
from weald.assess.trial import Trial
from weald.assess.truth import Truth
from weald.assess.zeros import FARTHEST_FALL, spread_from_zeros
from weald.threads import Crew, in_order, matrix_products_alone, spans
from weald.training.averaging import bits_at, count_votes
from weald.trees.predict import bits_of

Made = TypeVar("Made")

_BLOCK_CELLS = 2**21  # of the members' answers, made at once
_CACHED_CELLS, _FEWEST_ROWS = 2**16, 128
_FEW_CELLS = 2**15  # rows times outputs; up to here the finest estimate is cheap
_NEARLY_TIED = 1e-9


class Block(NamedTuple):
    """What some turns, or committees, say of some rows. Members take the turns in rotation."""

    rows: slice
    sums: np.ndarray  # [row, turn, output]
    votes: np.ndarray  # [row, turn]: the members in each sum; one row, if the same for all

    def seated(self, seats: np.ndarray) -> "Block":
        """Committees, by `seats[committee, turn]`."""
        sums = self.sums
        sums = (sums[:, :, 0] @ seats.T)[:, :, None] if sums.shape[2] == 1 else seats @ sums
        return Block(self.rows, sums, self.votes @ seats.T)

    def answers(self, trial: Trial) -> np.ndarray:
        sums, votes = self.sums, self.votes
        means = sums / np.maximum(votes, 1)[:, :, None] if votes.max() > 1 else sums
        return trial.truth.widened(means, trial.known)


def for_each_block(
    trial: Trial, n_turns: int, work: Callable[[Block], Made], consume: Callable[[Made], Any]
) -> None:
    """`consume(work(block))` in order. Blocks follow from sizes, so threads change no result."""
    model, n_rows, width = trial.model, len(trial.truth), n_turns * trial.model._n_leaf_outputs
    everyone = np.bincount(np.arange(len(model)) % n_turns)[None].astype(float)
    cost = n_rows * (20 * len(model) + 10 * width) * model._has_trees
    n_blocks = 2 * -(-n_rows * width // (2 * _BLOCK_CELLS)) if cost > 10**7 else 1

    blocks = spans(n_rows, -(-n_rows // (8 * n_blocks)) * 8)

    def consume_all(made: list[Made]) -> None:
        for each in made:
            consume(each)

    def of_rows(number: int) -> None:
        rows, made = blocks[number], []
        in_bag = None if trial.in_bag is None else bits_of(trial.in_bag, rows)
        sums = model._turn_sums(trial.numbers[rows], n_turns, in_bag, Crew(1))
        votes = everyone if in_bag is None else count_votes(in_bag, len(sums), n_turns)
        for part in spans(len(sums), max(_CACHED_CELLS // width, _FEWEST_ROWS)):
            in_table = slice(rows.start + part.start, rows.start + part.stop)
            made.append(work(Block(in_table, sums[part], votes if in_bag is None else votes[part])))
        deliver(number, made)

    deliver = in_order(consume_all)
    with matrix_products_alone():
        model._crew().map(of_rows, range(len(blocks)), cost)


def is_small(trial: Trial) -> bool:
    return len(trial.truth) * trial.model._n_leaf_outputs <= _FEW_CELLS


class Tally(NamedTuple):
    """A block's part in its committees' scores."""

    totals: np.ndarray  # [committee] sums of terms, or if the metric has none all the answers
    moments: np.ndarray  # [3, committee], or else whether each row has an answer
    row_terms: np.ndarray  # [row] means over the committees

    @classmethod
    def of(cls, trial: Trial, metric: Metric, block: Block, floors: Any = None) -> "Tally":
        """No term may be below its row's floor."""
        answers, truth, rows = block.answers(trial), trial.truth, block.rows
        if metric.terms is None:
            return cls(answers, np.broadcast_to(block.votes > 0, answers.shape[:2]), np.empty(0))
        terms, ones = metric.terms(answers, truth.y[rows]), np.ones(answers.shape[1])
        if floors is not None:
            np.maximum(terms, floors, out=terms)
        if block.votes.all():
            moments, counts = truth.moments[rows].sum(axis=0)[:, None] * ones, ones.sum()
        else:
            terms *= (has_vote := np.minimum(block.votes, 1))
            moments, counts = truth.moments[rows].T @ has_vote, np.maximum(has_vote @ ones, 1)
        return cls(truth.weights[rows] @ terms, moments, terms @ ones / counts)


def tallied_scores(metric: Metric, truth: Truth, tallies: Sequence[Tally]) -> np.ndarray:
    totals, moments, _ = zip(*tallies, strict=True)
    if metric.terms is not None:
        return metric.from_sums(np.sum(totals, axis=0), np.sum(moments, axis=0))
    answers = np.concatenate(totals)
    return np.array(
        [
            scores_of(metric, answers[rows, at : at + 1], truth[rows])[0] if rows.any() else np.nan
            for at, rows in enumerate(np.concatenate(moments).T)
        ]
    )


@functools.lru_cache
def halves(n_turns: int, most_splits: int) -> np.ndarray:
    """Seats for one half of the turns, then for the other, in each of some orthogonal splits."""
    size = 1 << min(n_turns, most_splits + 1).bit_length() - 1
    signs, n_left_over = hadamard(size)[1:, np.arange(n_turns) % size], n_turns % size
    order = np.random.default_rng(0).random((size - 1, n_left_over)).argsort(axis=1)
    signs[:, n_turns - n_left_over :] = order % 2 * 2 - 1
    return np.vstack([signs > 0, signs < 0]).astype(float)


def spread_of_whole(metric: Metric, scores: np.ndarray) -> float:
    """From the scores of `halves`, which are pairs of independent ensembles of half the size."""
    gaps = np.subtract(*scores.reshape(2, -1))
    gaps = gaps[np.isfinite(gaps)]
    of_half = np.hypot.reduce(gaps) / math.sqrt(2 * len(gaps)) if len(gaps) else math.nan
    return float(abs(of_half) / 2**metric.decay)


class Halved(NamedTuple):
    sums: np.ndarray  # [row, 1, output], of all members
    seed_spread: float
    scores: np.ndarray  # of `halves`
    row_terms: np.ndarray  # the metric's, in an average half


def halve(trial: Trial, metric: Metric) -> Halved:
    """All from one pass through the members."""
    n_turns, truth = min(len(trial.model), 32 if is_small(trial) else 16), trial.truth
    seats, everyone = halves(n_turns, n_turns - 1), np.ones((1, n_turns))

    def work(block: Block) -> tuple[Any, ...]:
        whole, parts, y = block.seated(everyone), block.seated(seats), truth.y[block.rows]
        if metric is not LOG_LOSS:
            return whole.sums, Tally.of(trial, metric, parts)
        terms, shares = log_shares(whole.answers(trial), y), share_of_truth(block.answers(trial), y)
        n_backers = np.count_nonzero(shares * block.votes, axis=1)
        tally = Tally.of(trial, metric, parts, terms - FARTHEST_FALL)
        return whole.sums, tally, terms[:, 0], n_backers

    results: list[tuple[Any, ...]] = []
    for_each_block(trial, n_turns, work, results.append)
    parts, tallies, *for_zeros = zip(*results, strict=True)
    sums, scores = np.concatenate(parts), tallied_scores(metric, truth, tallies)
    spread = spread_of_whole(metric, scores)
    if for_zeros:
        terms, n_backers = map(np.concatenate, for_zeros)
        spread = math.hypot(spread, spread_from_zeros(terms, n_backers, truth.weights))
    if trial.known is not None:
        _settle_ties(trial, sums)
    return Halved(sums, spread, scores, np.concatenate([tally.row_terms for tally in tallies]))


def _settle_ties(trial: Trial, sums: np.ndarray) -> None:
    """Where the order of adding could change the class, add as `predict` does."""
    shares = sums[:, 0]
    if shares.shape[1] == 1:
        is_tied = abs(shares[:, 0] - trial.votes / 2) < _NEARLY_TIED
    else:
        is_tied = (shares > shares.max(axis=1, keepdims=True) - _NEARLY_TIED).sum(axis=1) > 1
    if len(rows := np.flatnonzero(is_tied & (trial.votes > 0))):
        in_bag = None if trial.in_bag is None else bits_at(trial.in_bag, rows)
        sums[rows] = trial.model._turn_sums(trial.numbers[rows], 1, in_bag, trial.model._crew())
