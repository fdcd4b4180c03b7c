"""What else a user should know of a model: its forward score, leaks, and a decision rule."""

from typing import Any

import numpy as np
import scipy

from weald.tabular.candidates import named
from weald.tabular.columns import DATE
from weald.tabular.dataset import Dataset
from weald.tabular.model import CLASSIFICATION, Rule
from weald.tabular.splits import Plan, drifts

_GIVEN_AWAY = 0.05  # of the baseline's error, left by one column alone
_FEWEST_JUDGED, _MOST_JUDGED = 20, 20_000


def hidden_order(data: Dataset, rows: np.ndarray) -> tuple[str, np.ndarray] | None:
    """What suggests that these rows come in time order, and every row's time, or NaN."""
    for column in (column for column in data.columns if column.kind == DATE):
        if (days := data.X[column.name])[rows].drop_nulls().n_unique() > 2 and days.count() > len(
            days
        ) / 2:
            return f"by {column.name!r}", days.to_numpy()
    return ("in row order", np.arange(len(data.y), dtype=float)) if drifts(data, rows) else None


def giveaways(data: Dataset, plan: Plan, suspects: list[str]) -> list[str]:
    """The columns that each predict the target almost without error."""
    fitted, scored = (rows[:: len(rows) // _MOST_JUDGED + 1] for rows in plan.folds[0])
    if len(scored) < _FEWEST_JUDGED:
        return []

    def error(X: Any, **shape: Any) -> float:
        tree = named("tree", data.task, 0, shape).fit(X[fitted], data.y[fitted])
        found, y = tree.predict(X[scored]), data.y[scored]
        return float(np.mean(found != y if data.task == CLASSIFICATION else (found - y) ** 2))

    worst = error(data.X[:, :1], min_samples_split=2**30)
    return [
        name
        for name in suspects
        if error(data.X.select(data.X[name]), min_samples_leaf=2) < _GIVEN_AWAY * worst
    ]


def rule_for(
    positive: Any, shares: np.ndarray, budget: float | None, threshold: float | None
) -> Rule:
    """`shares` are of the positive class, on rows that the model was not fitted on."""
    if budget is None:
        return Rule(positive, 0.5 if threshold is None else threshold)
    ordered = np.sort(shares)[::-1]
    n_flagged = max(int(budget * len(shares)), 1)
    is_tied = n_flagged < len(shares) and ordered[n_flagged] == ordered[n_flagged - 1]
    above = ordered[ordered > ordered[n_flagged - 1]]  # tied rows would overrun the budget
    return Rule(positive, float(above[-1] if is_tied and len(above) else ordered[n_flagged - 1]))


def rule_results(
    rule: Rule, is_flagged: np.ndarray, is_case: np.ndarray, are_new: bool = True
) -> dict[str, Any]:
    """With Wilson's intervals, if the rows are new to the model."""
    found: dict[str, Any] = rule._asdict() | {
        "flagged": is_flagged.mean(),
        "base_rate": is_case.mean(),
    }
    n_found = int((is_flagged & is_case).sum())
    for name, total in {"precision": int(is_flagged.sum()), "recall": int(is_case.sum())}.items():
        interval = (
            scipy.stats.binomtest(n_found, total).proportion_ci(method="wilson")
            if total and are_new
            else [np.nan] * 2
        )
        found |= {
            name: n_found / total if total else np.nan,
            f"{name}_interval": tuple(map(float, interval)),
        }
    return found


def count_totals(
    predicted: np.ndarray, y: np.ndarray, exposures: np.ndarray | None
) -> dict[str, float]:
    """From rates."""
    pair, sizes = {"predicted": predicted, "actual": y}, 1.0 if exposures is None else exposures
    return {name: float((rates * sizes).sum()) for name, rates in pair.items()}
