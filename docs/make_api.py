"""Writes api.md from the signatures and docstrings: `python docs/make_api.py`."""

import inspect
from collections import defaultdict
from pathlib import Path
from typing import Any

import weald
import weald.dask
import weald.plot
from weald.estimators.parameters import allowed_values, rules_of
from weald.tabular.model import TableModel

_INTRODUCTION = """# API reference

`python docs/make_api.py` writes this page. `help()` on any name adds its attributes and arguments.
"""
_SHARED = "Every estimator also has `get_params`, `set_params` and `score`, as in scikit-learn."


def _signature(name: str, call: Any) -> str:
    given = inspect.signature(call).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def _summary(thing: Any) -> str:
    return " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split())


def _table(header: str, rows: Any) -> str:
    lines = [header.split(", "), ["---"] * len(header.split(", ")), *rows]
    return "".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines
    )


def _calls(prefix: str, home: Any, names: list[str]) -> str:
    calls = {prefix + name: getattr(home, name) for name in names}
    return _table(
        "Call, What it does", ([_signature(*each), _summary(each[1])] for each in calls.items())
    )


def _methods(kind: type) -> list[str]:
    found = inspect.getmembers(kind, inspect.isfunction)
    own = (name for name, call in found if call.__module__.startswith("weald") and call.__doc__)
    return [name for name in own if not name.startswith(("_", "get_"))]


def _estimators() -> str:
    sections, meanings = [], defaultdict(list)
    for name in weald.estimators.__all__:
        kind = getattr(weald, name)
        methods = ", ".join(f"`{method}`" for method in _methods(kind))
        sections.append(
            f"### {name}\n\n{_summary(kind)}\n\n{_signature(name, kind)}\n\n{methods}\n"
        )
        for parameter in inspect.signature(kind).parameters:
            rule = rules_of(kind)[parameter]
            meanings[parameter, allowed_values(rule), rule.text].append(name)
    is_shared = [key[0] for key in meanings].count
    rows = [
        [f"`{name}`", ", ".join(_families(users)) if is_shared(name) > 1 else "", allowed, text]
        for (name, allowed, text), users in sorted(meanings.items())
    ]
    parameters = _table("Parameter, Where it differs, Values, Meaning", rows)
    return "\n".join([_SHARED + "\n", *sections, "## Parameters\n", parameters])


def _families(names: list[str]) -> list[str]:
    """A classifier and its regressor are named once."""
    stems = [name.removesuffix("Classifier").removesuffix("Regressor") for name in names]
    pairs = zip(names, stems, strict=True)
    return list(dict.fromkeys(stem if stems.count(stem) > 1 else name for name, stem in pairs))


def page() -> str:
    functions = sorted({*weald.__all__, "to_onnx"} - {*weald.estimators.__all__})
    sections = {
        "Functions and the search": _calls("weald.", weald, functions),
        "Pictures": _calls("weald.plot.", weald.plot, weald.plot.__all__),
        "Clusters": _calls("weald.dask.", weald.dask, weald.dask.__all__),
        "A model from the command": _calls("", TableModel, _methods(TableModel)),
        "Estimators": _estimators(),
    }
    return "\n".join(
        [_INTRODUCTION, *(f"## {title}\n\n{text}" for title, text in sections.items())]
    )


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
