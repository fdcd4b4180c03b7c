"""`stability`: how much an average's members differ, and how that dies away as they add up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from weald.assess.committees import (
    Block,
    Tally,
    for_each_block,
    halve,
    halves,
    is_small,
    spread_of_whole,
    tallied_scores,
)
from weald.assess.metrics import LOG_LOSS, find_metric
from weald.assess.printing import Result, Section
from weald.assess.trial import HELD_OUT, TRAINING, Trial
from weald.assess.truth import winners
from weald.estimators.averaging import Averaging
from weald.estimators.parameters import whole
from weald.estimators.rules import Rule, rule_at

_MOST_PAIRED = 200  # members; every pair of these is compared
_SHOWN_ROOTS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Result):
    metric: str
    tree_scores: np.ndarray
    root_splits: list[Bunch]  # `column`, `threshold` or `levels`, and `count`; the commonest first
    # `mean`, `least` and `most` over pairs of trees: the rows on which they predict other classes,
    # or for a regressor their root mean square difference.
    disagreement: Bunch
    curve: Bunch  # arrays `n_trees`, `score` and `seed_spread`
    rows: str  # 'held-out' or 'out-of-bag'
    n_rows: int
    is_classifier: bool

    def _sections(self) -> list[Section]:
        scores, gaps = self.tree_scores[np.isfinite(self.tree_scores)], self.disagreement
        differ = "rows on which two differ" if self.is_classifier else "typical gap between two"
        digits = "{:,.1f}".format if self.is_classifier else float
        sections: list[Section] = [
            f"{len(self.tree_scores):,} trees on {self.n_rows:,} {self.rows} rows",
            [
                ["single trees", "mean", "least", "most"],
                [self.metric, *(float(of(scores)) for of in (np.mean, np.min, np.max))],
                [differ, *map(digits, (gaps.mean, gaps.least, gaps.most))],
            ],
            [
                ["trees", self.metric, "seed spread"],
                *(
                    [f"{n:.3g}" if n < 100 else round(n), *rest]
                    for n, *rest in zip(*self.curve.values(), strict=True)
                ),
            ],
        ]
        if self.root_splits:
            shown = [[root.rule, root.count] for root in self.root_splits[:_SHOWN_ROOTS]]
            sections.append([[f"root split, of {len(self.root_splits)}", "trees"], *shown])
        return sections


def stability(
    model: Any,
    X: Any,
    y: Any,
    metric: Any = None,
    *,
    n_trees: Sequence[int] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> Stability:
    """How a fitted forest or bagging depends on its seed and its number of trees.

    Parameters
    ----------
    model : forest or bagging
        Fitted, with two members or more. It may be inside a pipeline or a search.
    X, y : table and targets
        Held-out rows, or the training rows, which are then taken out of bag. There, the curve's
        `n_trees` is how many trees answer a row on average.
    metric : str or scorer
        By default accuracy or R².
    n_trees : list of int
        The sizes on the curve; by default 1, 2, 5, 10, 20 and so on, and the model's own.
    sample_weight, groups : array-like
        As in `evaluate`.
    """
    trial = Trial(model, X, y, sample_weight, groups)
    if not isinstance(trial.model, Averaging) or (n_members := len(trial.model)) < 2:
        raise ValueError(
            "stability needs a forest or bagging of at least two members. Boosted trees are not "
            "independent: refit under other seeds instead."
        )
    if trial.rows == TRAINING:
        trial.go_out_of_bag()
    elif trial.rows != HELD_OUT:
        raise ValueError("The model was fitted on some of these rows. Pass all of those, or none.")
    chosen, sizes = find_metric(metric, trial.truth), _sizes(n_trees, n_members)
    teams = _teams(sizes, n_members, 32 if is_small(trial) else 8)
    seats = np.vstack([*teams.values()])
    gaps_of = _squared_gaps if trial.known is None else _differing_rows

    def work(block: Block) -> tuple[Any, ...]:
        seated = block.seated(seats)
        pairs = gaps_of(block.sums[:, :_MOST_PAIRED], block.votes[:, :_MOST_PAIRED])
        counts = np.array([seated.votes.sum(axis=0), np.count_nonzero(seated.votes, axis=0)])
        return Tally.of(trial, chosen, block), Tally.of(trial, chosen, seated), counts, pairs

    def consume(made: tuple[Any, ...]) -> None:
        singles.append(made[0])
        committees.append(made[1])
        counts[:] += made[2]
        pairs[:] += made[3]

    singles: list[Tally] = []
    committees: list[Tally] = []
    counts, pairs = np.zeros((2, len(seats))), np.zeros((2, *[min(n_members, _MOST_PAIRED)] * 2))
    for_each_block(trial, n_members, work, consume)
    ends = np.cumsum([len(team) for team in teams.values()])[:-1]
    of_teams = np.split(tallied_scores(chosen, trial.truth, committees), ends)
    scores = dict(zip(teams, of_teams, strict=True))
    scores[1] = tallied_scores(chosen, trial.truth, singles)
    n_votes, n_answered = counts
    mean_votes = np.split(n_votes / np.maximum(n_answered, 1), ends)
    answering = dict(zip(teams, map(np.mean, mean_votes), strict=True)) | {1: 1.0}
    at_whole = (
        halve(trial, chosen).seed_spread
        if chosen is LOG_LOSS
        else spread_of_whole(chosen, scores[_HALVES])
    )
    spreads = [
        np.nanstd(scores[size], ddof=1) / np.sqrt(1 - size / n_members * (size > 1))
        if 4 * size <= n_members or size == 1
        else at_whole * (n_members / size) ** chosen.decay
        for size in sizes
    ]
    return Stability(
        metric=chosen.name,
        tree_scores=scores[1],
        root_splits=_root_splits(trial.model),
        disagreement=_disagreement(trial, *pairs),
        curve=Bunch(
            n_trees=np.array(
                sizes if trial.in_bag is None else [answering[size] for size in sizes]
            ),
            score=np.array([np.nanmean(scores[size]) for size in sizes]),
            seed_spread=np.array(spreads),
        ),
        rows=trial.rows,
        n_rows=len(trial.truth),
        is_classifier=trial.known is not None,
    )


def _sizes(given: Sequence[int] | None, n_members: int) -> list[int]:
    if given is None:
        steps = (digit * 10**power for power in range(7) for digit in (1, 2, 5))
        return [*(size for size in steps if 1.5 * size < n_members), n_members]
    if (
        not np.ndim(given)
        or not len(given)
        or not all(whole(1).accepts(n) and n <= n_members for n in given)
    ):
        raise ValueError(f"n_trees must list whole numbers from 1 to {n_members}, not {given!r}.")
    return sorted(set(map(int, given)))


_HALVES = 0


def _teams(sizes: list[int], n_members: int, n_draws: int) -> dict[int, np.ndarray]:
    """`[committee, member]` seats by size, drawn at random, and those of the halves."""
    rng, teams = np.random.default_rng(0), {_HALVES: halves(n_members, max(n_draws, 16) - 1)}
    for size in (size for size in sizes if size > 1):
        order = rng.random((n_draws if size < n_members else 1, n_members)).argsort(axis=1)
        teams[size] = 1.0 * (order < size)
    return teams


def _shared_rows(votes: np.ndarray, n_rows: int) -> np.ndarray:
    """For each two members, the rows that both answer."""
    votes = votes.astype(np.float32)
    return (votes.T @ votes) * np.float32(n_rows / len(votes))


def _differing_rows(answers: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """`[member, member]` rows with other classes, stacked on the shared rows."""
    (n_rows, n_members, width), chosen = answers.shape, winners(answers)
    shared = _shared_rows(votes, n_rows)
    if width == 1:
        signs = (chosen.astype(np.float32) * 2 - 1) * votes.astype(np.float32)
        return np.array([(shared - signs.T @ signs) / 2, shared], float)
    # Only the classes that some member chooses for a row get a line of marks.
    cells, is_chosen = chosen + width * np.arange(n_rows)[:, None], np.zeros(n_rows * width, bool)
    is_chosen[cells] = True
    marks = np.zeros((np.count_nonzero(is_chosen), n_members), np.float32)
    marks[(np.cumsum(is_chosen) - 1)[cells], np.arange(n_members)] = votes
    return np.array([shared - marks.T @ marks, shared], float)


def _squared_gaps(answers: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """`[member, member]` sums of squared differences, stacked on the shared rows."""
    (n_rows, n_members, width), votes = answers.shape, np.broadcast_to(votes, answers.shape[:2])
    middles = answers.sum(axis=1) / np.maximum(votes.sum(axis=1), 1)[:, None]
    points = (answers.transpose(0, 2, 1) - middles[:, :, None]) * votes[:, None]
    lengths, flat = np.square(points).sum(axis=1).T @ votes.copy(), points.reshape(-1, n_members)
    squares = (lengths + lengths.T - 2 * (flat.T @ flat)) / width
    return np.array([squares.clip(0), _shared_rows(votes, n_rows)])


def _disagreement(trial: Trial, sums: np.ndarray, shared: np.ndarray) -> Bunch:
    is_pair = np.triu(shared > 0, 1)
    gaps = sums[is_pair] if is_pair.any() else np.array([np.nan])
    shared = shared[is_pair] if is_pair.any() else gaps
    gaps = np.sqrt(gaps / shared) if trial.known is None else gaps * (len(trial.truth) / shared)
    return Bunch(mean=float(gaps.mean()), least=float(gaps.min()), most=float(gaps.max()))


def _root_splits(model: Averaging) -> list[Bunch]:
    if not model._has_trees:
        return []
    trees = model._fitted_trees()
    roots = trees.nodes[trees.starts["node"][:-1]]
    # Trees with equal numeric roots share one rule. A set of levels must be read from its tree.
    keys = [
        (test, value, tree * (test < 0)) for tree, (value, test, _) in enumerate(roots.tolist())
    ]
    trees_of = {key: tree for tree, key in enumerate(keys) if roots["right"][tree]}
    counts: Counter[Rule] = Counter()
    for key, count in Counter(keys).items():
        if key in trees_of:
            rule = rule_at(trees, trees_of[key], 0, model._schema)
            counts[rule._replace(missing_left=False)] += count
    return [
        Bunch(
            column=rule.name,
            threshold=rule.threshold,
            levels=rule.levels,
            rule=str(rule),
            count=count,
        )
        for rule, count in counts.most_common()
    ]
