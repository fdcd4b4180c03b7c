"""What a model file holds of each family, and what must be true of it.

The keys belong to the format, and stay when attributes are renamed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weald.encoding.codes import MOST_COLUMNS, MOST_ROWS
from weald.encoding.schema import Schema
from weald.estimators.adaboost import AdaBoost, AdaBoostClassifier
from weald.estimators.averaging import Averaging, Draw
from weald.estimators.background import Background
from weald.estimators.base import Model
from weald.estimators.boosting import Boosting
from weald.estimators.gradient_boosting import GradientBoosting
from weald.estimators.histogram_boosting import HistGradientBoosting
from weald.estimators.parameters import check_parameters
from weald.estimators.tree import SingleTree
from weald.estimators.uncertainty import PredictsQuantiles, PredictsSets
from weald.kernels.boosting import losses
from weald.training.calibration import Margins
from weald.training.losses import Loss
from weald.training.sampling import Bags
from weald.trees.ensemble import split_fields

_MOST_MEMBERS, _MOST_DRAWS = 2**24, 2**20  # the latter, unless it is 100 a row
_LOSSES = {
    "squared": losses.SQUARED,
    "quantile": losses.QUANTILE,
    "huber": losses.HUBER,
    "tweedie": losses.TWEEDIE,
    "custom": losses.CUSTOM,
    "binomial": losses.BINOMIAL,
    "exponential": losses.EXPONENTIAL,
    "multinomial": losses.MULTINOMIAL,
}


def require(holds: Any, what: str = "it is not valid") -> None:
    if not holds:
        raise ValueError(what)


def _one(*kinds: type, least: int | None = None, most: int = 2**32) -> Callable[[Any], Any]:
    def checked(value: Any) -> Any:
        require(type(value) in kinds and (least is None or least <= value <= most))
        return value

    return checked


def array_of(kinds: str, *n_dimensions: int) -> Callable[[Any], np.ndarray]:
    def checked(array: Any) -> np.ndarray:
        require(
            isinstance(array, np.ndarray)
            and array.dtype.kind in kinds
            and array.ndim in n_dimensions
        )
        require(kinds != "f" or array.itemsize == 8)
        return array

    return checked


def _tree(tree: Any) -> SingleTree:
    require(isinstance(tree, SingleTree))
    check_parameters(tree)
    return tree


def _estimator(tree: Any) -> Any:
    require(hasattr(tree, "get_params"))
    return tree


_floats, _indices, _count = array_of("f", 1), array_of("iu", 1), _one(int, least=0)


def _parts(whole: Any, names: str) -> dict[str, Any]:
    return {name: getattr(whole, name) for name in names.split()}


def _feature_names(names: Any) -> np.ndarray:
    require(all(type(name) is str for name in array_of("O", 1)(names)))
    return names


def _write_schema(schema: Schema) -> dict[str, Any]:
    return {
        "count": schema.n_columns,
        "names": schema.names,
        "levels": schema.levels,
        "times": sorted(schema.times),
        "durations": None if schema.durations is None else sorted(schema.durations),
    }


def _read_schema(columns: dict[str, Any]) -> Schema:
    count, names = _one(int, least=1, most=MOST_COLUMNS)(columns["count"]), columns["names"]
    require(names is None or len(set(_one(list)(names))) == len(names) == count)
    position = _one(int, least=0, most=count - 1)
    levels = {position(at): _one(list)(labels) for at, labels in columns["levels"].items()}
    require(all(len(set(labels)) == len(labels) for labels in levels.values()))
    times = frozenset(map(position, columns["times"]))
    listed = columns.get("durations", None if times else [])  # version 1 does not say
    durations = None if listed is None else frozenset(map(position, listed))
    require(times.issuperset(durations or ()))
    return Schema(count, names, levels, times, durations)


def _read_background(parts: dict[str, Any]) -> Background:
    rows, digests, split = _indices(parts["rows"]), _indices(parts["digests"]), parts["fine_split"]
    return Background(
        array_of("f", 2)(parts["baselines"]),
        _count(parts["checksum"]),
        rows,
        digests,
        split and (_count(split[0]), float(split[1])),
    )


def _write_draws(draws: list[Draw]) -> dict[str, Any]:
    kinds = list(dict.fromkeys(draw.bags for draw in draws))
    columns = [np.empty(0, int) if draw.columns is None else draw.columns for draw in draws]
    return {
        "bags": [_parts(bags, "n_rows n_draws replace weights rows groups") for bags in kinds],
        "members": np.array(
            [
                [kinds.index(d.bags), d.seed, d.checksum, len(c)]
                for d, c in zip(draws, columns, strict=True)
            ]
        ),
        "columns": np.concatenate(columns),
    }


def _read_bags(parts: dict[str, Any]) -> Bags:
    n_rows = _one(int, least=0, most=MOST_ROWS)(parts["n_rows"])
    n_draws, replace = (
        _one(int, least=min(n_rows, 1), most=2**31 - 1)(parts["n_draws"]),
        _one(bool)(parts["replace"]),
    )
    weights, rows, groups = parts["weights"], parts["rows"], parts["groups"]
    require(
        n_draws <= (max(100 * n_rows, _MOST_DRAWS) if replace and n_rows else n_rows),
        "too many draws",
    )
    require(
        weights is None
        or (len(_floats(weights)) == n_rows and ((weights > 0) & (weights < np.inf)).all())
    )
    require(
        rows is None
        or (len(_indices(rows)) == n_rows and 0 <= rows.min() <= rows.max() < MOST_ROWS)
    )
    require(
        groups is None
        or (len(_indices(groups)) == n_rows and 0 <= groups.min() <= groups.max() < n_rows)
    )
    return Bags(n_rows, n_draws, replace, weights, rows, groups)


def _read_draws(parts: dict[str, Any]) -> list[Draw]:
    kinds, members = list(map(_read_bags, parts["bags"])), array_of("i", 2)(parts["members"])
    columns, draws, end = _indices(parts["columns"]).astype(np.int64), [], 0
    require(members.min() >= 0 and members.max() < 2**32 and columns.min(initial=0) >= 0)
    for kind, seed, checksum, n_columns in members.tolist():
        draws.append(
            Draw(kinds[kind], seed, columns[end : end + n_columns] if n_columns else None, checksum)
        )
        end += n_columns
    require(end == len(columns))
    return draws


def _write_loss(loss: Loss) -> dict[str, Any]:
    kind = next(name for name, number in _LOSSES.items() if number == loss.kind)
    return _parts(loss, "n_outputs quantile slope power function") | {"kind": kind}


def _read_loss(parts: dict[str, Any]) -> Loss:
    require(parts["function"] is None or callable(parts["function"]))
    numbers = (float(_one(int, float)(parts[name])) for name in ("quantile", "slope", "power"))
    quantile, slope, power = numbers
    return Loss(
        _LOSSES[parts["kind"]],
        _count(parts["n_outputs"]),
        quantile,
        slope,
        power,
        parts["function"],
    )


def _read_margins(parts: list[Any]) -> Margins:
    n_rows, coverages, margins = parts
    require(_floats(coverages).shape == _floats(margins).shape != (0,))
    return Margins(_count(n_rows), coverages, margins)


def _read_init(init: Any) -> Any:
    require(init is None or (isinstance(init, str) and init == "zero"))
    return init


class Field(NamedTuple):
    family: type | tuple[type, ...]
    key: str
    attribute: str
    read: Callable[[Any], Any]
    write: Callable[[Any], Any] = lambda value: value
    is_optional: bool = False


def _optional(
    family: Any, key: str, attribute: str, read: Callable[[Any], Any], write: Any = None
) -> Field:
    return Field(family, key, attribute, read, write or (lambda value: value), True)


FIELDS = [
    Field(Model, "columns", "_schema", _read_schema, _write_schema),
    _optional(Model, "feature_names", "feature_names_in_", _feature_names),
    Field(Model, "n_targets", "n_outputs_", _one(int, least=1, most=MOST_COLUMNS)),
    _optional(
        Model,
        "background",
        "_background",
        _read_background,
        lambda own: _parts(own, "baselines checksum rows digests fine_split"),
    ),
    Field((SingleTree, GradientBoosting), "max_features", "max_features_", _count),
    Field((Averaging, AdaBoost), "base", "estimator_", _estimator),
    Field((Averaging, AdaBoost), "member", "_tree", _tree),
    Field((Averaging, Boosting), "seed", "_seed", _count),
    Field(Averaging, "n_seeds", "_n_seeds", _one(int, least=0, most=_MOST_MEMBERS)),
    Field(Averaging, "draws", "_draws", _read_draws, _write_draws),
    _optional((Averaging, GradientBoosting), "oob_score", "oob_score_", _one(int, float)),
    _optional(PredictsSets, "oob_answers", "oob_decision_function_", array_of("f", 2, 3)),
    _optional(PredictsQuantiles, "oob_answers", "oob_prediction_", array_of("f", 1, 2)),
    _optional(PredictsSets, "calibration", "_calibration", lambda own: list(map(_floats, own))),
    _optional(PredictsQuantiles, "calibration", "_calibration", _read_margins, list),
    Field(AdaBoost, "seeds", "_seeds", _indices),
    Field(AdaBoost, "says", "estimator_weights_", _floats),
    Field(AdaBoost, "errors", "estimator_errors_", _floats),
    Field(AdaBoostClassifier, "adds_logarithms", "_is_real", _one(bool)),
    Field(Boosting, "loss", "_loss", _read_loss, _write_loss),
    Field(Boosting, "rates", "_rates", _floats),
    Field(Boosting, "constant", "_constant", array_of("f", 1, 2)),
    Field(Boosting, "first_scores", "_baseline", array_of("f", 2)),
    Field(Boosting, "train_scores", "train_score_", _floats),
    Field(GradientBoosting, "init", "_init", _read_init),
    Field(
        GradientBoosting,
        "shapes",
        "_shapes",
        lambda shapes: [(_count(at), _tree(tree)) for at, tree in shapes],
    ),
    _optional(GradientBoosting, "oob_scores", "oob_scores_", _floats),
    _optional(GradientBoosting, "oob_improvements", "oob_improvement_", _floats),
    Field(HistGradientBoosting, "stops_early", "do_early_stopping_", _one(bool)),
    Field(HistGradientBoosting, "validation_scores", "validation_score_", _floats),
]


def check_agreement(model: Any) -> None:
    """The fields of a model that has been read must fit its trees, and one another."""
    n_trees, classes, n_columns = len(model._ensemble), model._classes(), model.n_features_in_
    require(
        len(getattr(model, "feature_names_in_", range(n_columns))) == n_columns,
        "names do not fit the columns",
    )
    require(model.n_outputs_ == 1 or model._takes_several_targets, "it has too many targets")
    if hasattr(model, "_background"):
        shape, split = (
            (2, len(classes[0]) if classes else model.n_outputs_),
            model._background.fine_split,
        )
        require(model._background.baselines.shape == shape, "the baseline does not fit the targets")
        require(not split or split[0] < n_columns, "the background does not fit the columns")
    if isinstance(model, Averaging):
        require(len(model._draws) == n_trees, "the draws do not fit the trees")
        for at, draw in enumerate(model._draws):
            if (drawn := draw.columns) is not None:
                read = split_fields(model._ensemble.part(at, at + 1).nodes)[0]
                is_sound = drawn[-1] < n_columns and (drawn[1:] >= drawn[:-1]).all()
                require(
                    is_sound and np.isin(read[read >= 0], drawn).all(),
                    "a member did not draw its columns",
                )
        if isinstance(model, PredictsSets) and hasattr(model, "_calibration"):
            require(
                len(model._calibration) == len(classes[0]), "calibration does not fit the classes"
            )
    if isinstance(model, AdaBoost):
        sizes = map(len, (model._seeds, model.estimator_weights_, model.estimator_errors_))
        require(min(sizes) >= n_trees, "the members' weights do not fit the trees")
    if isinstance(model, Boosting):
        n_classes, loss = len(classes[0]) if classes else 0, model._loss
        n_turns = n_classes if n_classes > 2 else 1
        fits = (loss.n_outputs, loss.is_of_classes, loss.kind == losses.MULTINOMIAL)
        require(fits == (n_turns, n_classes > 0, n_turns > 1), "the loss does not fit the targets")
        require(model._baseline.shape == (1, n_turns), "the first scores do not fit the targets")
        require(len(model._rates) * n_turns == n_trees, "the rates do not fit the trees")
    if isinstance(model, GradientBoosting):
        require(model._shapes and model._shapes[0][0] == 0, "the first trees have no shape")
