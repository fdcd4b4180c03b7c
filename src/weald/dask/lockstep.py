"""One worker's part in boosting. Each runs the ordinary loop on its own rows.

Floating sums are taken over blocks that lie within partitions, and a partition's draws follow from
its number. So the model does not depend on which worker holds which partition.
"""

import copy
import itertools
from typing import Any, NamedTuple

import distributed
import numpy as np

from weald.dask.pooling import Peers
from weald.dask.survey import Rows
from weald.encoding.codes import table_of_bins
from weald.encoding.planes import lay_out
from weald.encoding.sketches import Bins
from weald.estimators.growth import limits_of, signs_of
from weald.estimators.histogram_boosting import Stopper
from weald.kernels.boosting.losses import Formula
from weald.kernels.histograms.state import Layout
from weald.kernels.native.vectors import LANES
from weald.kernels.team import Team
from weald.training.boosting import Booster
from weald.training.histograms import HistogramProblem
from weald.training.problem import ResidualProblem, Target, unit_of
from weald.training.sampling import Bags
from weald.training.standing import Sample, Standing

_BLOCK_ROWS = 2**16


class Terms(NamedTuple):
    """What the whole table settles."""

    bins: list[Bins]
    class_factors: np.ndarray
    n_rows: int
    mean_weight: float
    y_range: np.ndarray
    watched_share: float
    seed: int

    @property
    def dtype(self) -> np.dtype:
        return np.min_scalar_type(max(len(bins.values) for bins in self.bins))


class Piece(NamedTuple):
    """Encoded rows. Each partition's end in rows of weight zero, up to a multiple of LANES."""

    codes: np.ndarray  # [column, row], flat and with spare bytes
    y: np.ndarray
    weights: np.ndarray
    partitions: np.ndarray  # [partition, (its number, its rows, those with the padding)]

    def blocks(self) -> np.ndarray:
        """Where each starts, and then the end."""
        ends = np.cumsum([0, *self.partitions[:, 2]])
        starts = [np.arange(*span, _BLOCK_ROWS) for span in itertools.pairwise(ends)]
        return np.concatenate([*starts, ends[-1:]])


def encode_partition(terms: Terms, number: int, rows: Rows) -> list[Piece]:
    """The rows to fit, and any to watch."""
    is_classes = len(terms.class_factors) > 1
    weights = rows.weighed(terms.class_factors) / unit_of(np.array([terms.mean_weight]))
    parts = [np.flatnonzero(weights)]
    if terms.watched_share:
        # Even steps through the shuffled rows, class by class.
        rng = np.random.default_rng([terms.seed, number])
        order = rng.permutation(parts[0])
        order = (
            order[np.argsort(rows.y[order].astype(np.int16), kind="stable")]
            if is_classes
            else order
        )
        is_watched = (
            np.diff(np.floor(np.arange(len(order) + 1) * terms.watched_share + rng.random())) > 0
        )
        parts = [np.sort(order[~is_watched]), np.sort(order[is_watched])]
    sizes = [(len(part) // LANES + 1) * LANES for part in parts]
    codes = [np.zeros((len(terms.bins), size), terms.dtype) for size in sizes]
    for column, bins in enumerate(terms.bins):
        found = bins.codes(rows.numbers[:, column])
        for own, part in zip(codes, parts, strict=True):
            own[column, : len(part)] = found[part]
    return [
        Piece(
            own,
            np.pad(rows.y[part], (0, size - len(part))),
            np.pad(weights[part], (0, size - len(part))),
            np.array([[number, len(part), size]]),
        )
        for own, part, size in zip(codes, parts, sizes, strict=True)
    ]


def join_pieces(partitions: list[list[Piece]]) -> list[Piece]:
    joined = []
    for pieces in zip(*partitions, strict=True):
        codes, *others = zip(*pieces, strict=True)
        n_cells = sum(each.size for each in codes)
        flat = np.zeros(n_cells + LANES // codes[0].itemsize, codes[0].dtype)
        np.concatenate(codes, axis=1, out=flat[:n_cells].reshape(len(codes[0]), -1))
        joined.append(Piece(flat, *map(np.concatenate, others)))
    return joined


class _PooledProblem(HistogramProblem):
    is_pooled, n_pooled_rows = True, 0

    def most_nodes(self, n_entries: int) -> int:
        return super().most_nodes(self.n_pooled_rows)


class _PooledStanding(Standing):
    peers: Peers
    blocks: Any

    def mean_loss(self, weights: np.ndarray | None = None) -> float:
        losses, weights = self.scores.losses, self.scores.weights
        total, weight = _sums(self.peers, self.blocks, [losses * weights, weights])
        return total / weight if weight else np.nan


class _PooledBooster(Booster):
    def __init__(self, peers: Peers, partitions: np.ndarray, *others: Any) -> None:
        self._peers, self._partitions = peers, partitions.tolist()
        super().__init__(*others)
        peers.join(self._team)

    def _new_standing(self, sample: Sample, formula: Formula, keeps_losses: bool) -> Standing:
        standing = _PooledStanding(sample, self._loss, formula, self._team, keeps_losses)
        standing.peers, standing.blocks = self._peers, sample.blocks
        return standing

    def _teams(self, problem: ResidualProblem) -> list[Team]:
        return [self._team]

    def _lay_out(self, problem: ResidualProblem, n_workers: int) -> Layout:
        return lay_out(problem.table, 0, n_workers, self._crew, is_pooled=True)

    def _copies(self, seed: int) -> np.ndarray:
        copies = []
        for number, n_rows, size in self._partitions:
            bags = Bags(n_rows, max(round(self._schedule.subsample * n_rows), 1), False)
            copies.append(np.pad(bags.copies(number << 32 | int(seed)), (0, size - n_rows)))
        return np.concatenate(copies)


def _sums(peers: Peers, blocks: np.ndarray, columns: Any) -> np.ndarray:
    """Of each of some columns, over the rows of all workers."""
    spans = list(itertools.pairwise(blocks))
    return peers.add_floats(np.array([[each[a:b].sum() for a, b in spans] for each in columns]).T)


def boost(
    model: Any, terms: Terms, pieces: list[Piece], n_threads: int, *place: Any
) -> tuple[Any, dict[str, int]]:
    """The fitted model, and what this worker sent."""
    distributed.secede()  # or two fits could each hold a thread that the other waits for
    peers, model = Peers(*place), copy.copy(model)
    model.n_jobs = n_threads
    try:
        _boost(model, terms, pieces, peers)
    except BaseException as error:
        peers.leave()
        raise peers.error or error from None
    if peers.error is not None:
        raise peers.error
    return model, {"n_sums": peers.n_sums, "n_bytes": peers.n_bytes}


def _boost(model: Any, terms: Terms, pieces: list[Piece], peers: Peers) -> None:
    training, classes = pieces[0], model._classes()
    model._choose_stopping(terms.n_rows, False)
    model.train_score_ = model.validation_score_ = np.empty(0)
    loss, y, weights = model._choose_loss([terms.y_range]), training.y, training.weights
    if classes:
        labels = np.arange(len(classes[0]))
        totals = _sums(peers, training.blocks(), (weights * (y == label) for label in labels))
        model._start_from(loss, labels, totals)
    else:
        least = terms.y_range[0]
        total, weight = _sums(peers, training.blocks(), [weights * (y - least), weights])
        model._start_from(loss, np.array([least + total / weight]), None)

    samples = []
    for piece in pieces:
        table = table_of_bins(piece.codes, len(piece.y), terms.bins, model._schema.is_categorical)
        raw = np.broadcast_to(model._baseline, (len(piece.y), loss.n_outputs))
        samples.append(Sample(table, piece.y, piece.weights, raw, piece.blocks()))
    tree, restraints = model._tree_rules()
    # The problem takes from its targets and weights only their scales.
    scales, schema = Target(terms.y_range, []), model._schema
    problem = _PooledProblem(
        samples[0].table,
        scales,
        np.array([terms.mean_weight]),
        limits_of(tree, terms.n_rows, schema.n_columns),
        signs_of(tree.monotonic_cst, scales._replace(classes=classes), schema),
    )
    problem.n_pooled_rows = terms.n_rows
    stopper = Stopper(model, [(None, None)] * len(pieces))  # type: ignore[list-item]
    given = problem, loss, samples, model._schedule(stopper, None), restraints, model._crew()
    model._run_rounds(_PooledBooster(peers, training.partitions, *given), stopper)
    model._keep_best_rounds(stopper)
