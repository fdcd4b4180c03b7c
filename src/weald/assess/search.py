"""`EnsembleSearch`: a grid search from few fits, which reports the cost of choosing."""

import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import scipy
import sklearn
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import Bunch, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from weald.assess.contest import Standings, hold_contest
from weald.assess.estimates import corrected_score, pooled_for, scores_of
from weald.assess.families import Family, families_of, may_have_bags, with_parameters
from weald.assess.folds import Fold, Rows, choose_splits, folds_of
from weald.assess.grids import default_grid
from weald.assess.metrics import Metric, find_metric
from weald.assess.models import check_task, row_count
from weald.assess.printing import Section, as_html, as_text, plain
from weald.assess.read_off import NotOutOfBag
from weald.assess.trial import HELD_OUT, OUT_OF_BAG, Trial, baseline_answer
from weald.assess.truth import Truth
from weald.encoding.memo import Memo
from weald.encoding.sources import as_source
from weald.estimators.parameters import BOOL
from weald.threads import progress_bar

_MOST_UNITS, _SHOWN = 256, 5
_MOST_CANDIDATES = 100_000


def _forwarded(name: str) -> Any:
    def call(search: "EnsembleSearch", X: Any) -> Any:
        return getattr(search._winner(), name)(X)

    call.__name__, call.__doc__ = name, f"`{name}` of `best_estimator_`."
    return available_if(lambda s: hasattr(getattr(s, "best_estimator_", s.estimator), name))(call)


class EnsembleSearch(MetaEstimatorMixin, BaseEstimator):
    """Try every cell of a grid, and keep the best, as `GridSearchCV` does.

    Tree counts, boosting rounds and, outside boosting, `max_depth` and `min_samples_split` are read
    off one fit. Candidates are scored on `X_val` if `fit` is given it, else by `cv` if that is set,
    else out of bag if that is a fair test of them all, else on five shuffled folds.

    Parameters
    ----------
    estimator : estimator
        What to tune. One that is not weald's is fitted anew for each candidate.
    grid : dict, list of dicts or None
        The values to try, by parameter name. None takes a default for weald's estimators.
    scoring : str or scorer
        By default log loss for classifiers and R² for regressors. Higher is better.
    cv : int, splitter, list of splits or None
        As in scikit-learn. A splitter also decides which rows early stopping watches.
    refit : bool
        Fit the winner to all of X, as `best_estimator_`.
    n_jobs : int or None
        Replaces the estimator's own.
    random_state : int, RandomState or None
        Seeds the folds, and the estimator if it has no seed. All candidates get the same.
    verbose : int
        Show a progress bar.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, n_splits_
        As in `GridSearchCV`.
    corrected_score_ : float
        What the winner can be expected to score, free of the luck that made it win.
    baseline_score_ : float
        The score of always answering the training rows' class shares, or their mean.
    n_candidates_, n_fits_ : int
        The cells of the grid, and the fits that scored them.
    selected_on_ : str
        'out-of-bag', 'validation' or 'cross-validation'.
    metric_ : str
        The scorer's name.
    rounds_ : list
        For each boosting fit whose rounds were candidates: its `params`, and its `best_round` with
        that round's `score` and `seconds` of fitting.
    """

    _takes_groups = True
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Any,
        grid: Any = None,
        *,
        scoring: Any = None,
        cv: Any = None,
        refit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator, self.grid, self.scoring, self.cv = estimator, grid, scoring, cv
        self.refit, self.n_jobs, self.random_state, self.verbose = (
            refit,
            n_jobs,
            random_state,
            verbose,
        )

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups_val: Any = None,
    ) -> Self:
        """Weights count in fits and scores. `groups` stay whole in bags, folds and resamples."""
        if (X_val is None) != (y_val is None) or (X_val is not None and self.cv is not None):
            raise ValueError("X_val and y_val go together, and in place of cv.")
        if not BOOL.accepts(self.refit):
            raise ValueError(f"refit must be True or False, not {self.refit!r}.")
        is_classes, rows = check_task(self.estimator), Rows.read(X, y, sample_weight, groups)
        truth = Truth.read(y, row_count(X), is_classes, rows.sample_weight, rows.groups)
        base, seed = self._seeded()
        candidates, metric = (
            self._candidates(base, X),
            find_metric(self.scoring, truth, base, for_choosing=True),
        )
        families, standings, validation = families_of(base, candidates), None, None
        truth = pooled_for(metric, truth, _MOST_UNITS)

        def contest(folds: Iterable[Fold], n_folds: int = 1) -> Standings:
            with progress_bar(
                "Searching" if self.verbose else None, n_folds * len(families)
            ) as show:
                done = itertools.count(1)

                def on_fit(model: Any) -> None:
                    show(n_done := next(done))
                    if n_done == 1 and X_val is not None:
                        _check_held_out(model, X_val, y_val)

                return hold_contest(families, folds, metric, on_fit)

        if X_val is not None:
            scored = (
                y_val,
                row_count(X_val),
                is_classes,
                sample_weight_val,
                groups_val,
                truth.classes,
            )
            validation = pooled_for(metric, Truth.read(*scored), _MOST_UNITS)
            baseline = validation.widened(baseline_answer(truth), truth.classes)
            standings, method = (
                contest([Fold(rows, Memo(X_val), validation, baseline)]),
                "validation",
            )
        elif self.cv is None and all(may_have_bags(family.model) for family in families):
            try:
                standings, method = (
                    contest([Fold(rows, None, truth, baseline_answer(truth))]),
                    OUT_OF_BAG,
                )
            except NotOutOfBag:
                standings = None
        if standings is None:
            rows, splits = choose_splits(self.cv, rows, truth, seed)
            standings, method = (
                contest(folds_of(rows, truth, splits), len(splits)),
                "cross-validation",
            )

        best = _best_index(standings, metric)
        winner = with_parameters(base, candidates[best])
        if self.refit:
            self.refit_time_, self.best_estimator_ = rows.fit(winner), winner
        else:
            self.__dict__.pop("best_estimator_", None)
        self.selected_on_, self.metric_, self.best_index_ = method, metric.name, best
        self._validation_y = None if validation is None else validation.y
        self._record(candidates, families, standings)
        return self

    def _seeded(self) -> tuple[Any, int]:
        base, own = clone(self.estimator), getattr(self.estimator, "random_state", None)
        source = own if self.random_state is None else self.random_state
        seed = int(check_random_state(source).randint(2**31 - 1))
        for name, value in base.get_params().items():
            if (
                name.rpartition("__")[2] == "random_state"
                and value is None
                and "estimator__" not in name
            ):
                base.set_params(**{name: seed})
        if self.n_jobs is not None and "n_jobs" in base.get_params():
            base.set_params(n_jobs=self.n_jobs)
        return base, seed

    def _candidates(self, base: Any, X: Any) -> list[dict[str, Any]]:
        grid = sklearn.model_selection.ParameterGrid(
            default_grid(base, as_source(X).shape[1]) if self.grid is None else self.grid
        )
        if not 0 < len(grid) <= _MOST_CANDIDATES:
            raise ValueError(
                f"The grid has {len(grid):,} cells; it may have 1 to {_MOST_CANDIDATES:,}."
            )
        return list(grid)

    def _record(
        self, candidates: list[dict[str, Any]], families: list[Family], standings: Standings
    ) -> None:
        scores, seconds = standings.estimates.scores, standings.seconds.mean(axis=0)
        self.best_params_, self.best_score_ = (
            candidates[self.best_index_],
            float(scores[self.best_index_]),
        )
        self.corrected_score_, self.baseline_score_ = (
            corrected_score(standings.estimates, self.selected_on_ != "validation"),
            standings.baseline,
        )
        self.n_candidates_, self.n_splits_ = len(candidates), len(standings.fold_scores)
        self.n_fits_, ordered = self.n_splits_ * len(families), np.nan_to_num(scores, nan=-np.inf)
        self.cv_results_: dict[str, Any] = {
            "mean_fit_time": seconds,
            "std_fit_time": standings.seconds.std(axis=0),
            **{
                f"param_{name}": _column(candidates, name)
                for name in sorted(set().union(*candidates))
            },
            "params": candidates,
            **{f"split{at}_test_score": fold for at, fold in enumerate(standings.fold_scores)},
            "mean_test_score": scores,
            "std_test_score": standings.fold_scores.std(axis=0),
            "rank_test_score": scipy.stats.rankdata(-ordered, "min").astype(np.int32),
        }
        self.rounds_ = []
        for family in families:
            if family.has_rounds and family.readings[0].length:
                at, count, *_ = max(family.readings, key=lambda reading: ordered[reading.candidate])
                found = {"score": float(scores[at]), "seconds": float(seconds[at])}
                self.rounds_.append(Bunch(params=family.shared, best_round=count, **found))

    def _winner(self) -> Any:
        check_is_fitted(self, "best_params_")
        if not hasattr(self, "best_estimator_"):
            raise AttributeError("With refit=False there is no best_estimator_ to predict with.")
        return self.best_estimator_

    predict, predict_proba = _forwarded("predict"), _forwarded("predict_proba")
    predict_log_proba, decision_function = (
        _forwarded("predict_log_proba"),
        _forwarded("decision_function"),
    )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring` if that is set, else accuracy or R²."""
        trial = Trial(self._winner(), X, y, sample_weight, None)
        return float(scores_of(find_metric(self.scoring, trial.truth), *trial.answers())[0])

    @property
    def classes_(self) -> np.ndarray:
        return self._winner().classes_

    @property
    def n_features_in_(self) -> int:
        return self._winner().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._winner().feature_names_in_

    def to_dict(self) -> dict[str, Any]:
        """The results under their attributes' names less the underscore, as plain values."""
        check_is_fitted(self, "best_params_")
        names = [name for name in vars(self) if name.endswith("_") and name != "best_estimator_"]
        return {name[:-1]: plain(getattr(self, name)) for name in names}

    def _sections(self) -> list[Section]:
        def spelled(parameters: dict[str, Any]) -> str:
            return ", ".join(f"{name}={plain(value)!r}" for name, value in parameters.items())

        results = self.cv_results_
        leaders = np.argsort(results["rank_test_score"], kind="stable")[:_SHOWN]
        table: list[list[Any]] = [[self.metric_, "leading candidates"]]
        table += [
            [results["mean_test_score"][at], spelled(results["params"][at])] for at in leaders
        ]
        if self.rounds_:
            table = [[self.metric_, "best round", "seconds", "fit"]]
            table += [
                [r.score, r.best_round, f"{r.seconds:.3g}", spelled(r.params)] for r in self.rounds_
            ]
        return [
            f"{self.n_candidates_:,} candidates from {self.n_fits_:,} "
            f"fit{'s' * (self.n_fits_ > 1)}, scored on {self.selected_on_} rows",
            table,
            [
                ["", self.metric_],
                ["best", self.best_score_],
                ["corrected for choosing", self.corrected_score_],
                ["baseline", self.baseline_score_],
            ],
        ]

    def __str__(self) -> str:
        return as_text(self._sections()) if hasattr(self, "best_params_") else repr(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "best_params_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    @property
    def _repr_html_(self) -> Callable[[], str]:
        return (
            (lambda: as_html(self._sections()))
            if hasattr(self, "best_params_")
            else super()._repr_html_
        )


def _check_held_out(model: Any, X_val: Any, y_val: Any) -> None:
    if Trial(model, X_val, y_val, None, None).rows != HELD_OUT:
        message = "X_val holds training rows, or copies of them, which flatters every candidate."
        warnings.warn(message, UserWarning, stacklevel=6)


def _best_index(standings: Standings, metric: Metric) -> int:
    if standings.errors:
        message = f"Some candidates could not be fitted, and score NaN: {standings.errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    return standings.estimates.ranked(metric)[0]


def _column(candidates: list[dict[str, Any]], name: str) -> np.ndarray:
    values = np.fromiter((parameters.get(name) for parameters in candidates), object)
    return np.ma.MaskedArray(values, [name not in parameters for parameters in candidates])
