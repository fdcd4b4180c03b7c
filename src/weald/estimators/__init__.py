"""The scikit-learn contract: parameters, validation and fitted attributes. No algorithms."""

from weald.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from weald.estimators.bagging import BaggingClassifier, BaggingRegressor
from weald.estimators.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from weald.estimators.gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from weald.estimators.histogram_boosting import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from weald.estimators.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
