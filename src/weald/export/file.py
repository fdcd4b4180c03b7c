"""`save` and `load`."""

import json
import os
from typing import Any

from sklearn.base import is_classifier

import weald.estimators
from weald.estimators.base import Model
from weald.estimators.boosting import Boosting
from weald.estimators.parameters import check_parameters
from weald.export import container, values
from weald.export.container import BadModelFile, Tensors
from weald.export.fields import FIELDS, array_of, check_agreement, require
from weald.export.kinds import check_own_trees
from weald.export.table_file import table_model, table_parts
from weald.tabular.model import TableModel
from weald.trees.loose import linked, loosened

# What reading a well-formed JSON document of the wrong shape can raise.
_MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    ImportError,
)
_TABLE_MODEL = "TableModel"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    tensors: Tensors = {}
    if isinstance(model, TableModel):
        members = [_document_of(member, tensors) for member in model.members]
        document = {
            "estimator": _TABLE_MODEL,
            "members": members,
            "table": values.written(table_parts(model), tensors),
        }
    else:
        document = _document_of(model, tensors)
    container.write(path, document | {"written_by": weald.__version__}, tensors)


def _document_of(model: Any, tensors: Tensors) -> dict[str, Any]:
    """It is read back, so that no good file gives way to one that would not open."""
    name = type(model).__name__
    check_own_trees(model, "A model file", "Save it with pickle.")
    if getattr(weald.estimators, name, None) is not type(model):
        raise ValueError(
            f"A model file holds no code, so it cannot hold {name}. Save it with pickle."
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
    document = {"estimator": name} | {
        key: values.written(part, tensors) for key, part in parts.items()
    }
    try:
        again = _model_of(json.loads(json.dumps(document)), dict(tensors))
        labels = [[each.tolist() for each in one._classes()] for one in (model, again)]
        require(
            again._schema == model._schema and labels[0] == labels[1], "its labels would change"
        )
    except _MALFORMED as error:
        raise ValueError(
            f"A model file cannot hold this model ({_cause(error)}). Save it with pickle."
        ) from None
    return document


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `model.save(path)` or `weald fit --out` wrote. None of the file is run.

    A file that is truncated, altered or of a newer format raises a ValueError with the cause.
    """
    try:
        document, tensors = container.read(path)
        if document["estimator"] != _TABLE_MODEL:
            return _model_of(document, tensors)
        members = [_model_of(member, tensors) for member in document["members"]]
        return table_model(values.read(document["table"], tensors), members)
    except BadModelFile as error:
        cause = str(error)
    except _MALFORMED as error:
        cause = f"it is malformed ({_cause(error)})"
    raise BadModelFile(f"Cannot open {os.fspath(path)!r}: {ascii(cause)[1:-1]}.")


def _cause(error: Exception) -> str:
    return "; ".join([*getattr(error, "__notes__", []), f"{error!s:.200}"])


def _model_of(document: dict[str, Any], tensors: Tensors) -> Model:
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
    require(
        is_whole and all(len(set(each.tolist())) == len(each) for each in classes),
        "the classes do not fit the targets",
    )
    model._set_classes(classes)
    model._set_schema(schema := model._schema)
    width = 1 if isinstance(model, Boosting) else model._n_leaf_outputs
    model._ensemble = part(
        "trees", lambda arrays: linked(arrays, width, schema.n_columns, schema.levels)
    )
    require(model._is_ensemble or len(model._ensemble) == 1, "a single tree is several")
    check_agreement(model)
    return model
