"""A weighted mean of fitted models of one table."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from weald.encoding.memo import Memo
from weald.estimators.answers import Classifier, Regressor
from weald.estimators.base import Model


class Blend(Model):
    """It reads tables, and knows training rows, as its first member does."""

    def __init__(self, members: list[Any], shares: list[float]) -> None:
        self.members, self.shares = members, shares
        first = members[0]
        self._set_schema(first._schema)
        self._set_classes(first._classes())
        self.n_outputs_, self._background = 1, first._background

    def fit(self, X: Any, y: Any, **options: Any) -> Self:
        """Fit copies of the members to another table."""
        table = Memo(X)
        Blend.__init__(
            self, [clone(each).fit(table, y, **options) for each in self.members], self.shares
        )
        return self

    def _read(self, X: Any) -> Any:
        return self.members[0]._read(X)

    def _mean_outputs(self, X: Any) -> np.ndarray:
        X = X if isinstance(X, Memo) else Memo(X)
        answers = (getattr(member, "predict_proba", member.predict)(X) for member in self.members)
        total = sum(share * answer for share, answer in zip(self.shares, answers, strict=True))
        return np.reshape(total, (len(np.asarray(total)), -1))


class BlendClassifier(Classifier, Blend):
    pass


class BlendRegressor(Regressor, Blend):
    pass


def blended(members: list[Any], shares: list[float]) -> Any:
    if len(members) == 1:
        return members[0]
    return (BlendClassifier if members[0]._classes() else BlendRegressor)(members, shares)
