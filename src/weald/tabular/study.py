"""The whole job: choose on the training rows, open the test rows once, and refit."""

import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from weald.assess.evaluation import Evaluation, evaluate_trial, spread_between
from weald.assess.folds import Rows
from weald.assess.metrics import find_metric, guarded_log_loss
from weald.assess.trial import Trial, baseline_answer
from weald.assess.truth import Truth
from weald.explain.importance import Importance, importance
from weald.tabular import checks
from weald.tabular.blend import blended
from weald.tabular.candidates import Recipe, named, recipes
from weald.tabular.choice import Candidate, Choice, choose, described
from weald.tabular.columns import DATE
from weald.tabular.dataset import Dataset
from weald.tabular.model import CLASSIFICATION, COUNT, Rule, TableModel, error_bins
from weald.tabular.sheet import folded
from weald.tabular.splits import TEST_SHARE, forward, plan_of
from weald.threads import progress_bar
from weald.training.calibration import own_shares

POISSON = "neg_mean_poisson_deviance"
_ENOUGH_TO_CALIBRATE = 10_000  # test rows; with fewer, folds add their answers
_CHOOSING_SHARE = 0.5  # of a time limit
_FEWEST_EXPLAINED, _MOST_EXPLAINED, _EXPLAINING_WALKS = 500, 5000, 10**7  # rows; rows times trees
_SUSPECTS = 3


@dataclass
class Wishes:
    family: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    metric: str | None = None
    seed: int = 0
    time_limit: float | None = None
    positive: str | None = None
    budget: float | None = None
    threshold: float | None = None
    shows_progress: bool = False

    @property
    def has_rule(self) -> bool:
        return self.budget is not None or self.threshold is not None


class Study:
    """Making one does the work."""

    def __init__(self, data: Dataset, wishes: Wishes) -> None:
        self.data, self.wishes, self.plan = data, wishes, plan_of(data, wishes.seed)
        self.notes: list[str] = []
        self.n_labelled, self.n_training = len(data.y), len(self.plan.training)
        self.truth = Truth.read(
            data.y, len(data.y), data.task == CLASSIFICATION, data.weights, self.plan.units
        )
        self.metric = wishes.metric or (POISSON if data.task == COUNT else None)
        self.positive = self._positive()
        self.truth = self.truth.seeking(self.positive)
        self.rows = Rows.read(data.X, data.y, data.weights, data.groups)
        if data.times is not None:  # for a booster that stops early by itself
            splits = [forward(np.arange(len(data.y)), data.times, share) for share in (0.2, 0.1)]
            self.rows = self.rows._replace(splits=splits)

        self.choosing_metric = find_metric(self.metric, self.truth, for_choosing=True)
        if self.metric is None and self.truth.classes is not None:
            self.choosing_metric = guarded_log_loss(baseline_answer(self.truth[self.plan.training]))
        self.choice = self._choose()
        self.winner: Candidate = self.choice.candidates[0]
        self.members = self._fitted(self.plan.training)
        self.tested = blended(self.members, self.winner.shares)
        self.rule = self._rule()
        self.trial = self._trial_of(self.tested, self.plan.test)
        self.result = evaluate_trial(self.trial, self.metric)
        self.result = dataclasses.replace(
            self.result, n_candidates=len(self.choice.candidates), seed_spread=self._seed_spread()
        )
        answers = self.trial.full_answers[:, 0]
        self.test_answers = answers if data.task == CLASSIFICATION else answers[:, 0]
        self.order, self.forward = self._forward_score()
        self.importance = self._importance()
        leaders = [
            self.importance.names[at] for at in np.argsort(-self.importance.values)[:_SUSPECTS]
        ]
        self.giveaways = checks.giveaways(data, self.plan, leaders)

    def _positive(self) -> Any:
        wishes, classes = self.wishes, self.truth.classes
        if wishes.positive is None and not wishes.has_rule:
            return None
        if classes is None or len(classes) != 2:
            raise ValueError("--positive, --budget and --threshold need a target of two classes.")
        labels = classes.tolist()
        alike = [label for label in labels if folded(str(label)) == folded(wishes.positive or "")]
        if not alike:
            raise ValueError(
                f"Pass --positive with the class to look for: {labels[0]!r} or {labels[1]!r}."
            )
        return wishes.positive if wishes.positive in alike else alike[0]

    def _choose(self) -> Choice:
        data, wishes, truth = self.data, self.wishes, self.truth
        if wishes.family is None:
            n_classes = 0 if truth.classes is None else len(truth.classes)
            listed = recipes(
                data.task, len(self.plan.training), data.X.width, n_classes, wishes.seed
            )
        elif len(self.plan.test) >= _ENOUGH_TO_CALIBRATE and not wishes.has_rule:
            return self._untried(wishes.family)
        else:
            model = named(wishes.family, data.task, wishes.seed, wishes.parameters)
            listed = [Recipe(wishes.family, model, [{}])]
        seconds, done = (
            wishes.time_limit and _CHOOSING_SHARE * wishes.time_limit,
            iter(range(1, 10**6)),
        )
        title = "Trying candidates" if wishes.shows_progress else None
        with progress_bar(title, len(listed) * len(self.plan.folds)) as show:
            choice = choose(
                listed,
                self.rows,
                truth,
                self.plan,
                self.choosing_metric,
                seconds,
                lambda: show(next(done)),
            )
        if choice.is_cut_short:
            self.notes.append("The time limit left some candidates untried.")
        return choice

    def _untried(self, family: str) -> Choice:
        """The named model, scored on no folds."""
        model = named(family, self.data.task, self.wishes.seed, self.wishes.parameters)
        answers = np.empty((0, 1, 1 if self.truth.classes is None else len(self.truth.classes)))
        only = Candidate(family, described(model), [model], [1.0], answers, np.nan, 0.0)
        return Choice([only], np.empty(0, np.intp), np.nan, False)

    def _fitted(self, rows: np.ndarray, seed_step: int = 0) -> list[Any]:
        models, fit = [clone(model) for model in self.winner.models], self._fitter(rows)
        with progress_bar("Fitting" if self.wishes.shows_progress else None, len(models)) as show:
            for done, model in enumerate(models, 1):
                fit(model.set_params(random_state=((model.random_state or 0) + seed_step) % 2**32))
                show(done)
        return models

    def _fitter(self, rows: np.ndarray) -> Callable[[Any], Any]:
        return self.rows.take(rows).fit

    def _trial_of(self, model: Any, rows: np.ndarray) -> Trial:
        data, units = self.data, self.plan.units
        weights, groups = (None if each is None else each[rows] for each in (data.weights, units))
        trial = Trial(model, data.X[rows], data.y[rows], weights, groups)
        trial.truth = trial.truth.seeking(self.positive)
        return trial

    def _seed_spread(self) -> float | None:
        """Only an average shows its own. Any other model is fitted once more, given the time."""
        if self.result.seed_spread is not None or self.wishes.time_limit:
            return self.result.seed_spread
        other = blended(self._fitted(self.plan.training, seed_step=1), self.winner.shares)
        return spread_between(self.trial, self._trial_of(other, self.plan.test), self.metric)

    def _rule(self) -> Rule | None:
        if not self.wishes.has_rule:
            return None
        shares = self.winner.answers[:, 0, self.truth.positive]
        return checks.rule_for(self.positive, shares, self.wishes.budget, self.wishes.threshold)

    def _forward_score(self) -> tuple[str, Evaluation | None]:
        """From the training rows alone."""
        rows = self.plan.training
        found = None if self.data.times is not None else checks.hidden_order(self.data, rows)
        if found is None:
            return "", None
        earlier, later = forward(rows[~np.isnan(found[1][rows])], found[1], TEST_SHARE)
        if (
            self.truth.classes is not None
            and not np.isin(self.truth.y[later], self.truth.y[earlier]).all()
        ):
            return "", None  # the rows are in the order of their classes
        if np.ptp(self.truth.y[earlier]) == 0:
            return "", None
        model = blended(self._fitted(earlier), self.winner.shares)
        return found[0], evaluate_trial(self._trial_of(model, later), self.metric)

    @property
    def rests_on_forward(self) -> bool:
        return self.forward is not None and self.forward.interval[1] < self.result.interval[0]

    @property
    def verdict(self) -> str:
        if self.forward is None or not self.rests_on_forward:
            return self.result.verdict
        return (
            f"Random test rows flatter this model: going forward {self.order} it scores "
            f"{self.forward.score:.4f}, not {self.result.score:.4f}. {self.forward.verdict} If the "
            "rows are in time order, pass --time."
        )

    def _importance(self) -> Importance:
        """In the winner, or in the blend's largest member."""
        n_trees = getattr(self.members[0], "n_iter_", 1) * getattr(
            self.members[0], "n_trees_per_iteration_", 1
        )
        most = np.clip(_EXPLAINING_WALKS // n_trees, _FEWEST_EXPLAINED, _MOST_EXPLAINED)
        data, rows = self.data, self.plan.test[:: len(self.plan.test) // most + 1]
        dates = {
            column.name: column.feature_names for column in data.columns if column.kind == DATE
        }
        if len(rows) < 2:
            return importance(self.members[0], method="impurity", column_groups=dates)
        weights = None if data.weights is None else data.weights[rows]
        # The score has said whether these rows repeat training rows.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return importance(
                self.members[0],
                data.X[rows],
                data.y[rows],
                column_groups=dates,
                sample_weight=weights,
                metric=POISSON if data.task == COUNT else None,
            )

    def table_model(self) -> TableModel:
        """The winner, refitted on all rows."""
        data, rows = self.data, np.append(self.choice.scored, self.plan.test)
        members = self._fitted(np.arange(len(data.y)))
        answers, y = self.trial.full_answers[:, 0], self.trial.truth.y
        if len(self.choice.scored):
            answers = np.vstack([self.winner.answers[:, 0], answers])
            y = np.append(self.truth.y[self.choice.scored], y)
        if data.task == CLASSIFICATION:
            calibration = own_shares(answers, y)
        else:
            exposures = 1.0 if data.exposures is None else data.exposures[rows]
            calibration = error_bins(answers[:, 0] * exposures, y * exposures)
        return TableModel(
            data.task,
            data.target,
            data.columns,
            data.exposure,
            members,
            self.winner.shares,
            calibration,
            self.rule,
        )
