"""From the mean of the leaves' outputs to classes, probabilities and numbers."""

import warnings
from typing import Any, ClassVar

import numpy as np
import sklearn
from sklearn.base import ClassifierMixin, RegressorMixin

from weald.estimators.parameters import with_options, words
from weald.estimators.targets import among_classes, read_classes, read_numbers
from weald.training.problem import Target

_FIRST_AND_SECOND = np.array([1.0, 0.0])


class Classifier(ClassifierMixin):
    _attributes_text = """
    classes_, n_classes_ : ndarray, int
        The sorted labels and their number; lists of them if y has several columns.
    """
    _parameters: ClassVar = with_options("criterion", words("gini", "entropy", "log_loss"))
    _out_of_bag_name = "oob_decision_function_"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags

    def _read_target(self, y: Any, n_rows: int, goes_on: bool) -> Target:
        target = read_classes(y, n_rows, self._is_ensemble)
        if n_rows > 20 and target.n_columns == 1 and len(target.classes[0]) > round(n_rows / 2):
            message = "The number of unique classes is greater than 50% of the number of samples."
            warnings.warn(f"{message} Is y a quantity?", UserWarning, stacklevel=7)
        if goes_on:
            return among_classes(target, self._classes())
        self._set_classes(target.classes)
        return target

    def _set_classes(self, classes: list[np.ndarray]) -> None:
        counts = [len(labels) for labels in classes]
        self.classes_: Any = classes[0] if len(classes) == 1 else classes
        self.n_classes_: Any = counts[0] if len(classes) == 1 else counts

    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if isinstance(self.classes_, list) else [self.classes_]

    def _answers(self, means: np.ndarray) -> Any:
        if isinstance(self.classes_, list):
            return np.split(means, np.cumsum(self.n_classes_)[:-1], axis=1)
        if self.n_classes_ == 1:
            return means * 0 + 1  # NaN stays NaN
        # A lone output is the share of the second class.
        return abs(means - _FIRST_AND_SECOND) if means.shape[1] == 1 else means

    def _decide(self, answers: Any) -> np.ndarray:
        if not isinstance(answers, list):
            return self.classes_.take(answers.argmax(axis=1))
        pairs = zip(self.classes_, answers, strict=True)
        columns = [labels.take(shares.argmax(axis=1)) for labels, shares in pairs]
        kinds = {column.dtype.kind for column in columns}
        return np.stack(columns, axis=1, dtype=object if len(kinds) > 1 else None)

    def _truth(self, target: Target) -> np.ndarray:
        """The labels that `target` stands for."""
        if target.n_columns == 1:
            return self.classes_[target.values.astype(np.intp)]
        pairs = zip(target.values.T, self.n_classes_, strict=True)
        return self._decide([column[:, None] == np.arange(count) for column, count in pairs])

    def _default_score(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        """Accuracy. With several columns, a row is right if all of them are."""
        if truth.ndim == 1:
            return sklearn.metrics.accuracy_score(truth, predicted)
        return float((truth == predicted).all(axis=1).mean())

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in the order of `classes_`; a list for several outputs."""
        return self._answers(self._mean_outputs(X))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        answers = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(a) for a in answers] if isinstance(answers, list) else np.log(answers)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self._decide(self.predict_proba(X))


class Regressor(RegressorMixin):
    _parameters: ClassVar = with_options(
        "criterion", words("squared_error", "absolute_error", "poisson")
    )
    _out_of_bag_name = "oob_prediction_"

    def _read_target(self, y: Any, n_rows: int, goes_on: bool) -> Target:
        return read_numbers(y, n_rows, self._is_ensemble)

    def _classes(self) -> list[np.ndarray]:
        return []

    def _set_classes(self, classes: list[np.ndarray]) -> None:
        """There are none."""

    def _answers(self, means: np.ndarray) -> np.ndarray:
        return means[:, 0] if means.shape[1] == 1 else means

    def _decide(self, answers: np.ndarray) -> np.ndarray:
        return answers

    def _truth(self, target: Target) -> np.ndarray:
        return target.values

    def _default_score(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        return sklearn.metrics.r2_score(truth, predicted)

    def predict(self, X: Any) -> np.ndarray:
        """The predicted target of each row."""
        return self._answers(self._mean_outputs(X))
