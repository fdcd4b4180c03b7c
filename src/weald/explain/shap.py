"""`shap_values`: each column's part in each prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from weald.assess.models import unwrapped
from weald.assess.printing import Result, Section
from weald.estimators.base import Model
from weald.explain.tables import column_names
from weald.trees.shapley import shapley_values

_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class ShapValues(Result):
    """`base_values + values.sum(axis=1)` is the model's output."""

    values: np.ndarray  # [row, column], or with several outputs [row, column, output]
    base_values: np.ndarray  # [row] or [row, output]
    data: np.ndarray  # X as the model reads it; a category is its position in `categories_`
    feature_names: list[str]
    output_names: list[Any] | None  # the classes; one output of two favours the second
    categories: dict[int, list[Any]]
    times: list[int]  # the columns of dates, which `data` has in microseconds, as it has durations

    def to_shap(self) -> Any:
        """As a `shap.Explanation`, for the plots of the shap package."""
        import shap

        shown = self.data.astype(object)
        for column, levels in self.categories.items():
            shown[:, column] = [
                None if np.isnan(at) else levels[int(at)] for at in self.data[:, column]
            ]
        for column in self.times:
            shown[:, column] = self.data[:, column].astype("M8[us]").astype("M8[s]").astype(str)
        outputs = self.output_names and self.values.ndim > 2 and list(map(str, self.output_names))
        return shap.Explanation(
            self.values,
            self.base_values,
            self.data,
            shown,
            feature_names=self.feature_names,
            output_names=outputs or None,
        )

    def _sections(self) -> list[Section]:
        sizes = abs(self.values).reshape(*self.values.shape[:2], -1).mean(axis=(0, 2))
        rows = [
            [self.feature_names[at], sizes[at]] for at in np.argsort(-sizes, kind="stable")[:_SHOWN]
        ]
        return [f"SHAP values of shape {self.values.shape}", [["column", "mean size"], *rows]]


def shap_values(model: Any, X: Any) -> ShapValues:
    """Exact tree SHAP values, in the shapes of the shap package.

    Trees, forests and bagging are explained in their predictions or probabilities. Boosters are in
    their raw scores: a classifier's `decision_function`, or the logarithm under a Poisson, gamma or
    Tweedie loss. An absent column is averaged over the training rows in each node.
    """
    model, X, steps, _ = unwrapped(model, X)
    if not isinstance(model, Model) or (form := model._as_sum()) is None:
        raise ValueError(
            f"shap_values needs a sum of weald's trees, and this {type(model).__name__} is none: "
            "it is from another library, takes a median, or has a base or init that is not a tree."
        )
    numbers = model._read(X)
    values, base = shapley_values(form.trees, form.n_turns, numbers, model._crew())
    values /= form.divisor
    base, classes = base / form.divisor + form.offset, model._classes()
    if form.is_mean and len(classes) == 1 and values.shape[2] == 1:
        values, base = np.concatenate([-values, values], axis=2), np.append(1 - base, base)
        values, base = values[:, :, : len(classes[0])], base[: len(classes[0])]
    is_flat = len(base) == 1
    return ShapValues(
        values=values[:, :, 0] if is_flat else values,
        base_values=np.tile(base, len(values) if is_flat else (len(values), 1)),
        data=np.array(numbers.toarray() if issparse(numbers) else numbers, float),
        feature_names=column_names(X, model, steps),
        output_names=np.concatenate(classes).tolist() if classes else None,
        categories=model.categories_,
        times=sorted(model._schema.times.difference(model._schema.durations or ())),
    )
