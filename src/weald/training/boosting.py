"""Gradient boosting, exact or on histograms: a round at a time."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from weald.encoding.planes import lay_out
from weald.kernels import grow, routing
from weald.kernels.boosting import quantiles, rounds, safeguards, state
from weald.kernels.boosting.losses import BINOMIAL, HUBER, MULTINOMIAL, Formula
from weald.kernels.histograms.state import Layout
from weald.kernels.native.memory import Addresses, aligned
from weald.kernels.native.vectors import LANES
from weald.kernels.state import Sampling
from weald.kernels.team import Team
from weald.threads import Crew
from weald.training.histograms import HistogramProblem, Restraints, new_histograms
from weald.training.losses import Loss
from weald.training.nursery import Nursery
from weald.training.problem import ResidualProblem
from weald.training.sampling import Bags, member_seeds
from weald.training.standing import Sample, Standing
from weald.training.succession import SMALL_TREE, Pace, at_work, exact_nursery, new_rows, new_team
from weald.trees.ensemble import Ensemble, join

_LONGEST_NEWTON_STEP = 10  # in a logarithm, on histograms; the rate may then shorten it to 1
_LEAST_CURVATURE = 1e-3  # of a classifier's leaf, on histograms: surer rows are left alone


class Schedule(NamedTuple):
    seed: int
    rounds: range
    rate: float
    subsample: float
    keeps_losses: bool  # of the training rows
    groups: np.ndarray | None  # which a subsample keeps whole


class Booster:
    def __init__(
        self,
        problem: ResidualProblem,
        loss: Loss,
        samples: list[Sample],
        schedule: Schedule,
        restraints: Restraints | None,
        crew: Crew,
    ) -> None:
        """The first sample is fitted, and a second is watched. Histograms take `restraints`."""
        self._loss, self._schedule, self._crew = loss, schedule, crew
        n_rows, n_outputs, n_rounds = problem.table.n_rows, loss.n_outputs, schedule.rounds.stop
        self._pace = Pace(problem, n_outputs, len(schedule.rounds), crew)
        self._team = self._pace.team
        formula = loss.formula(problem.target_unit)
        self.training = self._new_standing(samples[0], formula, schedule.keeps_losses)
        self.validation = self._new_standing(samples[1], formula, True) if samples[1:] else None
        self._bags = Bags(
            n_rows, max(int(schedule.subsample * n_rows), 1), False, groups=schedule.groups
        )
        self._seeds = member_seeds(schedule.seed, n_rounds * (n_outputs + 1)).reshape(n_rounds, -1)
        self._points = np.empty(
            self.training.scores.stride * (loss.kind == HUBER), state.Point.dtype
        )
        self.bag_weights = self.training.scores.weights
        if schedule.subsample < 1:
            self.bag_weights = self.bag_weights.copy()
        self._round = self._new_round(problem, restraints)
        teams = self._teams(problem)
        layout = restraints and self._lay_out(problem, teams[0].n_workers)
        self._nurseries: list[Nursery] = []
        self._trees: list[Ensemble] = []
        self._round.learners = Addresses(
            self._new_learner(problem, samples, each, layout, restraints) for each in teams
        )

    def _new_standing(self, sample: Sample, formula: Formula, keeps_losses: bool) -> Standing:
        return Standing(sample, self._loss, formula, self._team, keeps_losses)

    def _teams(self, problem: ResidualProblem) -> list[Team]:
        """Threads take a class each if that keeps them busy. Otherwise they share every tree."""
        n_outputs, n_workers = self._loss.n_outputs, self._team.n_workers
        idle_turns = -n_outputs % n_workers
        is_small = problem.cost_of_a_tree(problem.table.n_rows) < SMALL_TREE
        if n_outputs > 1 and (6 * idle_turns <= n_outputs or is_small):
            return [new_team(1, self._crew) for _ in range(n_workers)]
        return [self._team]

    def _lay_out(self, problem: ResidualProblem, n_workers: int) -> Layout:
        return lay_out(problem.table, problem.limits.min_leaf_rows, n_workers, self._crew)

    def _copies(self, seed: int) -> np.ndarray:
        return self._bags.copies(seed)

    def _new_round(self, problem: ResidualProblem, restraints: Restraints | None) -> state.Round:
        loss, rate = self._loss, self._schedule.rate
        chosen = {"fit_output": rounds.fit_output, "grow_trees": grow.grow_trees}
        chosen |= {
            "sum_shard": rounds.sum_shard,
            "update_shard": rounds.update_shard,
            "route": routing.route,
        }
        longest_step = math.inf
        if restraints and loss.is_logarithmic:
            longest_step = max(_LONGEST_NEWTON_STEP, 1 / rate)
        elif loss.function is not None:  # whose raw scores may be on the scale of y, or logarithms
            longest_step = max(_LONGEST_NEWTON_STEP, np.ptp(problem.targets) * problem.target_unit)
        if (
            loss.kind in (BINOMIAL, MULTINOMIAL)
            and loss.function is None
            and longest_step * rate > 1 + 1e-9
        ):
            chosen["shorten_steps"] = safeguards.shorten_steps
        if loss.has_quantile_leaves:
            chosen |= {
                "fit_quantiles": quantiles.fit_quantiles,
                "fit_leaf_quantiles": quantiles.fit_leaf_quantiles,
            }
        if len(problem.signs):
            chosen["keep_order"] = safeguards.keep_order
        _ = rounds.add_trees.address  # compile here, where Ctrl-C is heard
        return state.Round(
            team=self._team,
            steps=state.Steps(**{name: step.address for name, step in chosen.items()}),
            training=self.training.scores,
            validation=(self.validation or self.training).scores,
            has_validation=self.validation is not None,
            has_histograms=restraints is not None,
            is_subsampled=self._schedule.subsample < 1,
            bag_weights=self.bag_weights,
            rate=rate,
            l2=restraints.l2 / problem.weight_unit if restraints else 0.0,
            # Friedman's step for several classes allows for their all moving at once.
            step_factor=1.0 if restraints or loss.n_outputs == 1 else 1 - 1 / loss.n_outputs,
            longest_step=longest_step,
            is_done=np.zeros(loss.n_outputs, np.uint8),
        )

    def _new_learner(
        self,
        problem: ResidualProblem,
        samples: list[Sample],
        team: Team,
        layout: Any,
        restraints: Restraints | None,
    ) -> state.Learner:
        n_rows, n_trees = problem.table.n_rows, len(self._schedule.rounds) * self._loss.n_outputs
        if restraints:
            nursery = Nursery(
                problem,
                max(n_rows, problem.most_levels),
                problem.table.n_columns,
                n_trees,
                team.stop,
            )
        else:
            nursery = exact_nursery(problem, n_trees, team)
        self._nurseries.append(nursery)
        g, rows = nursery.grower, new_rows(problem.table, team, nursery, samples[0].blocks)
        g.target_unit = self.training.scores.formula.unit
        g.sampling = Sampling(n_rows=n_rows)
        if self._schedule.subsample < 1 or (self.bag_weights[:n_rows] != 1).any():
            g.sampling = Sampling(n_rows=n_rows, weights=self.bag_weights)
        if isinstance(problem, HistogramProblem) and restraints:
            g.histograms = h = new_histograms(problem, layout, rows, restraints)
            h.weights = rows.placed = self.bag_weights
            h.l2, h.longest_step = self._round.l2, self._round.longest_step
            mean_weight = problem.weights.mean() if len(problem.weights) else 1.0
            h.least_curvature = _LEAST_CURVATURE * min(mean_weight, 1) * self._loss.is_of_classes
        n_nodes = nursery.most_nodes
        points, spare_points = np.empty(
            (2, (n_rows + 1) * self._loss.has_quantile_leaves), state.Point.dtype
        )
        return state.Learner(
            grower=g,
            training=rows,
            validation=new_rows(samples[1].table, team, nursery, n_shards=rows.n_shards)
            if samples[1:]
            else rows,
            places=np.empty(n_trees, np.int64),
            sums=aligned(rows.n_blocks * 2 * n_nodes * LANES),
            totals=aligned(n_nodes * LANES),
            steps=np.empty(n_nodes),
            points=points,
            spare_points=spare_points,
            ends=np.empty(n_nodes, np.int64),
        )

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        with at_work(self._team):
            self._evaluate(adapts=True)
            yield

    def _evaluate(self, adapts: bool = False) -> None:
        if adapts and self._loss.kind == HUBER:
            quantiles.choose_delta(self.training.scores, self._points)
            # scikit-learn's exact booster reports its training loss under each round's delta.
            for standing in self.training if self._round.has_histograms else None, self.validation:
                if standing and not standing.scores.fixed_delta:
                    standing.scores.fixed_delta = standing.scores.formula.delta
        self.training.evaluate()
        if self.validation:
            self.validation.evaluate()

    def prepare_round(self, number: int) -> None:
        """Draw its bag, and settle its loss."""
        if self._loss.kind == HUBER and number > self._schedule.rounds.start:
            self._evaluate(adapts=True)
        if self._schedule.subsample < 1:
            copies, n_rows = self._copies(self._seeds[number, -1]), self._bags.n_rows
            np.multiply(
                self.training.scores.weights[:n_rows], copies, out=self.bag_weights[:n_rows]
            )

    def add_round(self, number: int) -> None:
        self._pace.run(self._add_trees, number)
        self._evaluate()

    def _add_trees(self, number: int) -> None:
        while rounds.add_trees(self._round, number * self._loss.n_outputs, self._seeds[number]):
            if self._crew.stop[0]:
                raise KeyboardInterrupt
            for nursery in self._nurseries:
                nursery.make_room()

    def trees(self) -> list[Ensemble]:
        """All the new ones so far in order, if there are any. Their leaves lack the rate."""
        pairs = zip(self._round.learners, self._nurseries, strict=True)
        if busy := [(learner, nursery) for learner, nursery in pairs if learner.n_grown]:
            places = np.concatenate([learner.places[: learner.n_grown] for learner, _ in busy])
            grown = join([nursery.take() for _, nursery in busy])
            self._trees = [join([*self._trees, grown.reordered(places.argsort())])]
        for learner, _ in busy:
            learner.n_grown = 0
        return self._trees
