"""Parameters, labels and arrays as JSON and tensors. A JSON object is one tagged value."""

import base64
import datetime
import decimal
import math
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn

import weald.estimators
from weald.estimators.meta import TREE_NAMES, is_plain_tree
from weald.export.container import Tensors

_MOST_CODES, _FEWEST_CODED = 2**16, 64
_MOST_TEXT = 2**27  # characters in an array of labels, each padded to the longest
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "datetime": datetime.datetime.fromisoformat,  # before date, of which it is a kind
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
}
_FROM_PANDAS: dict[str, Callable[[Any], list[Any]]] = {
    "Interval": lambda each: [each.left, each.right, each.closed],
    "Timestamp": lambda each: [each.isoformat(), getattr(each.tz, "key", None)],
    "Timedelta": lambda each: [each.isoformat()],
}


@dataclass(frozen=True)
class UnsavedFunction:
    """Stands for a function among the parameters. Predictions never need one."""

    name: str

    def __call__(self, *_: Any, **__: Any) -> Any:
        raise ValueError(f"A model file holds no code, so pass {self.name} to set_params again.")


def written(value: Any, tensors: Tensors) -> Any:
    """The JSON for a value. Its arrays are added to `tensors`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, np.ndarray):
        return _written_array(value, tensors)
    if isinstance(value, dict):
        return {"dict": [[written(part, tensors) for part in pair] for pair in value.items()]}
    if isinstance(value, (list, range, tuple, set, frozenset)):
        items = [written(item, tensors) for item in value]
        is_list = isinstance(value, (list, range))
        return items if is_list else {"tuple" if isinstance(value, tuple) else "set": items}
    tag, content = _tagged(value)
    return {tag: written(content, tensors)}


def _tagged(value: Any) -> tuple[str, Any]:
    if type(value).__module__.startswith("pandas") and type(value).__name__ in _FROM_PANDAS:
        return type(value).__name__.lower(), _FROM_PANDAS[type(value).__name__](value)
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return "zoned", [value.isoformat(), getattr(value.tzinfo, "key", None)]
    for tag in _FROM_TEXT:
        if isinstance(value, getattr(datetime, tag)):
            return tag, value.isoformat()
    if is_plain_tree(value):
        library = type(value).__module__.partition(".")[0]
        return "tree", [f"{library}.{type(value).__name__}", value.get_params()]
    if isinstance(value, datetime.timedelta):
        return "microseconds", value // datetime.timedelta(microseconds=1)
    if isinstance(value, bytes):
        return "bytes", base64.b64encode(value).decode()
    if isinstance(value, decimal.Decimal):
        return "decimal", str(value)
    if isinstance(value, np.random.RandomState):
        return "random_state", list(value.get_state())
    if hasattr(value, "__array__"):
        return "list", np.asarray(value).tolist()
    if callable(value):
        return "function", getattr(value, "name", None) or getattr(
            value, "__name__", "the function"
        )
    raise ValueError(f"A model file cannot hold {value!r:.80}; use pickle for this model.")


def _written_array(array: np.ndarray, tensors: Tensors) -> Any:
    if array.dtype.kind in "mM":
        return {"times": [array.dtype.str, array.astype(np.int64).tolist()]}
    if array.dtype.kind not in "biuf":
        return {"labels": [array.dtype.kind.replace("T", "O"), written(array.tolist(), tensors)]}
    names = []
    for part in _coded(array):
        names.append(str(len(tensors)))
        tensors[names[-1]] = np.ascontiguousarray(part)
    return {"array": names}


def _coded(array: np.ndarray) -> list[np.ndarray]:
    """The array; or where that is shorter, its distinct items and each one's position in them."""
    if array.size >= _FEWEST_CODED and array.itemsize > 1:
        bits = np.ascontiguousarray(array).view(f"u{array.itemsize}")
        sample = bits.ravel()[:: array.size // (8 * _MOST_CODES) + 1]
        if len(distinct := _distinct(sample)) <= _MOST_CODES and sample.size < array.size:
            distinct = _distinct(bits)
        kind = np.min_scalar_type(len(distinct) - 1)
        if (
            len(distinct) <= _MOST_CODES
            and distinct.nbytes + array.size * kind.itemsize < array.nbytes
        ):
            return [distinct.view(array.dtype), distinct.searchsorted(bits).astype(kind)]
    return [array]


def _distinct(bits: np.ndarray) -> np.ndarray:
    ordered = np.sort(bits, axis=None)  # several times as fast as np.unique, which hashes
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def read(item: Any, tensors: Tensors) -> Any:
    """The reverse. It takes each tensor out of `tensors`, so none can be expanded twice."""
    if isinstance(item, list):
        return [read(each, tensors) if isinstance(each, (list, dict)) else each for each in item]
    if not isinstance(item, dict):
        return item
    ((tag, content),) = item.items()
    if tag == "array":
        items, *codes = (tensors.pop(name) for name in content)
        if items.dtype.kind not in "biuf" or (codes and items.ndim != 1):
            raise ValueError("an array is not of numbers")
        return items.take(codes[0]) if codes else items
    if tag not in _READERS:
        raise ValueError(f"{tag!r:.40} is no kind of value")
    return _READERS[tag](read(content, tensors))


def _labels(content: list[Any]) -> np.ndarray:
    kind, labels = content
    if kind == "O":
        return np.fromiter(labels, object)
    if len(labels) * max(map(len, labels), default=0) > _MOST_TEXT:
        raise ValueError("its labels are too long")
    item_type = {"U": str, "S": bytes}[kind]
    if not all(type(label) is item_type for label in labels):
        raise ValueError("its labels are not all text")
    return np.array(labels, item_type)


def _times(content: list[Any]) -> np.ndarray:
    if (dtype := np.dtype(str(content[0]))).kind not in "mM":
        raise ValueError("its times have no unit")
    return np.array(content[1], np.int64).astype(dtype)


def _random_state(state: list[Any]) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]) == 624:  # NumPy does not check the position
        raise ValueError("random_state is not valid")
    (generator := np.random.RandomState()).set_state(tuple(state))
    return generator


def _pandas() -> Any:
    import pandas

    return pandas


def _in_zone(moment: Any, zone: str | None) -> Any:
    return moment if zone is None else moment.astimezone(zoneinfo.ZoneInfo(zone))


def _tree(content: list[Any]) -> Any:
    """Another release of scikit-learn may have other parameters."""
    (library, name), parameters = content[0].split("."), content[1]
    if library not in ("weald", "sklearn") or name not in TREE_NAMES:
        raise ValueError("it names no kind of tree")
    tree = getattr(sklearn.tree if library == "sklearn" else weald.estimators, name)()
    return tree.set_params(
        **{name: parameters[name] for name in tree.get_params() if name in parameters}
    )


_READERS: dict[str, Callable[[Any], Any]] = _FROM_TEXT | {
    "float": float,
    "dict": dict,
    "list": list,
    "tuple": tuple,
    "set": set,
    "labels": _labels,
    "times": _times,
    "microseconds": lambda count: datetime.timedelta(microseconds=count),
    "bytes": base64.b64decode,
    "decimal": decimal.Decimal,
    "random_state": _random_state,
    "zoned": lambda parts: _in_zone(datetime.datetime.fromisoformat(parts[0]), parts[1]),
    "interval": lambda parts: _pandas().Interval(*parts),
    "timestamp": lambda parts: _in_zone(_pandas().Timestamp(parts[0]), parts[1]),
    "timedelta": lambda parts: _pandas().Timedelta(parts[0]),
    "tree": _tree,
    "function": lambda name: UnsavedFunction(str(name)),
}
