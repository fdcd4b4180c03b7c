"""What a model file holds of a `TableModel`, beside its members."""

from typing import Any

from weald.export.fields import array_of, require
from weald.tabular.columns import CATEGORY, KINDS, NUMBER, Column
from weald.tabular.model import CLASSIFICATION, TASKS, Rule, TableModel
from weald.tabular.sheet import Style


def _write_column(column: Column) -> list[Any]:
    return [column.name, column.kind, *column.style, column.reason]


def _read_column(parts: list[Any]) -> Column:
    name, kind, decimal, dates, reason = parts
    require(type(name) is type(reason) is str and kind in KINDS)
    require(decimal in (None, ".", ",") and dates in (None, "day-first", "month-first"))
    return Column(name, kind, Style(decimal, dates), reason)


def table_parts(model: TableModel) -> dict[str, Any]:
    return {
        "task": model.task,
        "target": _write_column(model.target),
        "columns": list(map(_write_column, model.columns)),
        "exposure": model.exposure and _write_column(model.exposure),
        "shares": model.shares,
        "calibration": model.calibration,
        "rule": model.rule and list(model.rule),
    }


def table_model(parts: dict[str, Any], members: list[Any]) -> TableModel:
    model = TableModel(
        parts["task"],
        _read_column(parts["target"]),
        list(map(_read_column, parts["columns"])),
        None if parts["exposure"] is None else _read_column(parts["exposure"]),
        members,
        list(map(float, parts["shares"])),
        list(map(array_of("f", 1), parts["calibration"])),
        None if parts["rule"] is None else Rule(parts["rule"][0], float(parts["rule"][1])),
    )
    require(
        model.task in TASKS
        and model.target.kind in (NUMBER, CATEGORY)
        and len(members) == len(model.shares) > 0
    )
    kinds = [
        (name, column.kind == CATEGORY) for column in model.columns for name in column.feature_names
    ]
    labels = [each.tolist() for each in members[0]._classes()]
    for member in members:
        schema = member._schema
        require(
            list(zip(schema.names, schema.is_categorical, strict=True)) == kinds,
            "a member has other columns",
        )
        require(all(type(level) is str for levels in schema.levels.values() for level in levels))
        require([each.tolist() for each in member._classes()] == labels and member.n_outputs_ == 1)
        require(hasattr(member, "_background"))
    require(bool(labels) == (model.task == CLASSIFICATION), "the members are for another task")
    require(len(model.calibration) == (len(labels[0]) if labels else len(model.calibration[0]) + 2))
    require(model.rule is None or (len(labels[0]) == 2 and model.rule.positive in labels[0]))
    return model
