"""`save` and `load`."""

import os
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import weald.estimators
from weald.estimators.base import Model
from weald.estimators.boosting import Boosting
from weald.estimators.parameters import check_parameters
from weald.export import container, values
from weald.export.container import BadModelFile
from weald.export.fields import FIELDS, array_of, check_agreement, require
from weald.trees.loose import linked, loosened

# What reading a well-formed JSON document of the wrong shape can raise.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    check_is_fitted(model)
    name, has_init = type(model).__name__, vars(model).get("_init") not in (None, "zero")
    if getattr(weald.estimators, name, None) is not type(model) or not model._has_trees or has_init:
        raise ValueError(
            f"A model file holds only weald's own classes and trees. This {name} is a subclass, or "
            "has a base or an init of another kind: save it with pickle."
        )
    check_parameters(model)
    parts = {
        "parameters": model.get_params(deep=False),
        "classes": model._classes(),
        "trees": loosened(model._fitted_trees()),
    }
    for field in FIELDS:
        if isinstance(model, field.family) and field.attribute in vars(model):
            parts[field.key] = field.write(getattr(model, field.attribute))
    tensors: container.Tensors = {}
    document = {key: values.written(part, tensors) for key, part in parts.items()}
    container.write(path, {"estimator": name, "written_by": weald.__version__} | document, tensors)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `model.save(path)` wrote. Opening a file runs none of its contents.

    A file that is truncated, altered or of a newer format raises a ValueError with the cause.
    """
    try:
        return _model_of(*container.read(path))
    except BadModelFile as error:
        cause = str(error)
    except _MALFORMED as error:
        cause = (
            f"it is malformed ({'; '.join([*getattr(error, '__notes__', []), f'{error!s:.200}'])})"
        )
    raise BadModelFile(f"Cannot open {os.fspath(path)!r}: {ascii(cause)[1:-1]}.")


def _model_of(document: dict[str, Any], tensors: container.Tensors) -> Model:
    def part(key: str, read: Any) -> Any:
        try:
            return read(values.read(document[key], tensors))
        except _MALFORMED as error:
            error.add_note(f"in {key!r}")
            raise

    require(document["estimator"] in weald.estimators.__all__, "it names no estimator of weald's")
    model = getattr(weald.estimators, document["estimator"])(**part("parameters", dict))
    check_parameters(model)
    for field in FIELDS:
        if isinstance(model, field.family) and (field.key in document or not field.is_optional):
            setattr(model, field.attribute, part(field.key, field.read))
    classes = part("classes", lambda each: list(map(array_of("biufOUSmM", 1), each)))
    is_whole = len(classes) == model.n_outputs_ * is_classifier(model) and all(map(len, classes))
    require(is_whole, "the classes do not fit the targets")
    model._set_classes(classes)
    model._set_schema(schema := model._schema)
    width = 1 if isinstance(model, Boosting) else model._n_leaf_outputs
    model._ensemble = part(
        "trees", lambda arrays: linked(arrays, width, schema.n_columns, schema.levels)
    )
    require(model._is_ensemble or len(model._ensemble) == 1, "a single tree is several")
    check_agreement(model)
    return model
