"""Trying the candidates on the folds, and choosing one or a blend."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from weald.assess.estimates import corrected_score, estimate, pooled_for, scores_of, side_by_side
from weald.assess.families import families_of, with_parameters
from weald.assess.folds import Fold, Rows, folds_of
from weald.assess.metrics import Metric
from weald.assess.models import answers_of
from weald.assess.read_off import read_off
from weald.assess.truth import Truth, every_share
from weald.tabular.candidates import Recipe
from weald.tabular.splits import Plan

_BLEND_PARTS, _MOST_UNITS = 10, 256
_MORE_ROUNDS = 1.1  # for the further rows of the final fit
_TIMED_ROUNDS = 5


class Candidate(NamedTuple):
    family: str
    description: str
    models: list[Any]  # unfitted
    shares: list[float]
    answers: np.ndarray  # [scored row, 1, output]
    score: float
    seconds: float


class Choice(NamedTuple):
    candidates: list[Candidate]  # the best first
    scored: np.ndarray  # the rows of their answers
    corrected_score: float
    is_cut_short: bool


def choose(
    recipes: list[Recipe],
    rows: Rows,
    truth: Truth,
    plan: Plan,
    metric: Metric,
    seconds: float | None,
    on_fit: Callable[[], Any],
) -> Choice:
    """After `seconds` no further recipe is begun, and no booster is given rounds past them."""
    start, folds = time.monotonic(), list(folds_of(rows, truth, plan.folds))
    scored = np.concatenate([part for _, part in plan.folds])
    judged, candidates, n_tried = truth[scored], list[Candidate](), 0
    for recipe in recipes:
        left = None if seconds is None else seconds - (time.monotonic() - start)
        if candidates and left is not None and left < max(c.seconds for c in candidates):
            break
        began, n_tried = time.monotonic(), n_tried + 1
        if recipe.stops_early:
            found = [_boosted(recipe.model, folds, left and left / 2 / len(folds), on_fit)]
        else:
            found = _read_off(recipe, folds, on_fit)
        for model, answers in found:
            score = float(scores_of(metric, answers, judged)[0])
            spent = time.monotonic() - began
            candidates.append(
                Candidate(recipe.family, described(model), [model], [1.0], answers, score, spent)
            )
    if len(candidates) > 1:
        candidates += _blend(candidates, metric, judged)
    candidates.sort(key=lambda candidate: -np.nan_to_num(candidate.score, nan=-np.inf))
    pooled = pooled_for(metric, judged, _MOST_UNITS)
    corrected = corrected_score(
        side_by_side([estimate(metric, c.answers, pooled) for c in candidates]), len(folds) > 1
    )
    return Choice(candidates, scored, corrected, n_tried < len(recipes))


def _read_off(
    recipe: Recipe, folds: list[Fold], on_fit: Callable[[], Any]
) -> list[tuple[Any, np.ndarray]]:
    (family,), parts = (
        families_of(recipe.model, recipe.grid),
        [list[np.ndarray]() for _ in recipe.grid],
    )
    for fold in folds:
        fold.training.fit(model := clone(family.model))
        for (at,), answers, _ in read_off(family, model, fold):
            parts[at].append(answers if fold.truth.classes is None else every_share(answers))
        on_fit()
    models = (with_parameters(recipe.model, parameters) for parameters in recipe.grid)
    return [(model, np.concatenate(own)) for model, own in zip(models, parts, strict=True)]


def _boosted(
    model: Any, folds: list[Fold], seconds: float | None, on_fit: Callable[[], Any]
) -> tuple[Any, np.ndarray]:
    parts, rounds = [], []
    for fold in folds:
        assert fold.table is not None
        fitted, truth, training = clone(model), fold.truth, fold.training
        if seconds is not None:
            probe = clone(model).set_params(max_iter=_TIMED_ROUNDS, early_stopping=False)
            a_round = min(training.fit(probe), training.fit(probe)) / _TIMED_ROUNDS  # one compiles
            fitted.max_iter = min(max(int(seconds / a_round), 2 * _TIMED_ROUNDS), model.max_iter)
        y = truth.y if truth.classes is None else truth.classes[truth.y]
        rows = (
            np.flatnonzero(np.isin(y, np.unique(training.y)))
            if truth.classes is not None
            else np.arange(len(y))
        )
        if len(rows) and truth.weights[rows].any():
            watched = {
                "X_val": fold.table.table[rows],
                "y_val": y[rows],
                "sample_weight_val": truth.weights[rows],
            }
            fitted.fit(training.table, training.y, training.sample_weight, **watched)
        else:
            training.fit(fitted.set_params(early_stopping=False, max_iter=2 * _TIMED_ROUNDS))
        parts.append(answers_of(fitted, fold.table, truth))
        rounds.append(fitted.n_iter_)
        on_fit()
    settled = clone(model).set_params(
        early_stopping=False, max_iter=round(_MORE_ROUNDS * np.mean(rounds))
    )
    return settled, np.concatenate(parts)


def _blend(candidates: list[Candidate], metric: Metric, truth: Truth) -> list[Candidate]:
    """Each tenth goes to whichever of the families' best helps most."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.score)
    families = dict.fromkeys(candidate.family for candidate in ranked)
    leaders = [
        c for f in families for c in [c for c in ranked if c.family == f][: 1 + (f == "boosting")]
    ]
    parts, total = np.zeros(len(leaders), int), np.zeros_like(leaders[0].answers)
    for count in range(1, _BLEND_PARTS + 1):
        scores = [
            scores_of(metric, (total + leader.answers) / count, truth)[0] for leader in leaders
        ]
        parts[best := int(np.argmax(scores))] += 1
        total += leaders[best].answers
    order = [at for at in np.argsort(-parts, kind="stable") if parts[at]]
    if len(order) < 2:
        return []
    shares, members = (parts[order] / _BLEND_PARTS).tolist(), [leaders[at] for at in order]
    of_families = Counter(leaders[at].family for at in order for _ in range(parts[at]))
    words = ", ".join(f"{n / _BLEND_PARTS:.0%} {family}" for family, n in of_families.most_common())
    models = [member.models[0] for member in members]
    return [
        Candidate("blend", words, models, shares, total / _BLEND_PARTS, float(scores[best]), 0.0)
    ]


def described(model: Any) -> str:
    given, defaults = model.get_params(deep=False), type(model)().get_params(deep=False)
    quiet = {"random_state", "early_stopping", "n_iter_no_change", "l2_regularization"}
    changed = [
        f"{name}={value!r}"
        for name, value in given.items()
        if name not in quiet and value != defaults[name]
    ]
    return " ".join(", ".join(changed).split()) or "default parameters"
