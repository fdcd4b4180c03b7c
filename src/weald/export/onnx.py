"""`to_onnx`: a graph around one `TreeEnsemble` operator, in float64 throughout."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from weald.encoding.schema import Schema
from weald.estimators.adaboost import AdaBoostClassifier
from weald.estimators.boosting import Boosting
from weald.export.kinds import check_own_trees
from weald.kernels.boosting.losses import EXPONENTIAL, TWEEDIE
from weald.kernels.fitted import CLASS_LEAF, VECTOR_LEAF
from weald.trees.ensemble import Ensemble, split_fields

try:
    from onnx import ModelProto, TensorProto, helper, numpy_helper
except ImportError as error:
    raise ImportError("to_onnx needs the onnx package: pip install 'weald[onnx]'.") from error

_ML, _OPSETS, _IR_VERSION = "ai.onnx.ml", {"": 21, "ai.onnx.ml": 5}, 10
_AT_MOST, _MEMBER = 0, 6  # modes of a split
_BYTES_A_NODE, _MOST_BYTES = 24, 2**31


class _Graph:
    def __init__(self, taken: set[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._prefix = "weald"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"

    def add(
        self, operator: str, *inputs: Any, name: str = "", n_outputs: int = 1, **attributes: Any
    ) -> Any:
        """An input is the name of a value, or a constant. Returns the output's name."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [name or f"{self._prefix}{len(self.nodes)}.{at}" for at in range(n_outputs)]
        domain = _ML if operator in ("TreeEnsemble", "LabelEncoder") else ""
        self.nodes.append(node := helper.make_node(operator, names, outputs, domain=domain))
        for key, value in attributes.items():
            # Many times the helper's speed.
            if isinstance(value, np.ndarray) and value.dtype == np.int64:
                node.attribute.add(name=key, type="INTS").ints.extend(value.tolist())
            else:
                given = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(helper.make_attribute(key, given))
        return outputs if n_outputs > 1 else outputs[0]

    def _constant(self, value: Any) -> str:
        name = f"{self._prefix}.{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def to_onnx(model: Any, *, matrix: bool = False) -> ModelProto:
    """A fitted model as an ONNX model, for serving without Python.

    Its input is `X`, a float64 matrix. With categorical columns it has instead a `[row, 1]` input
    for each column, which takes the labels; unless `matrix`, in which a category is its position
    in `categories_`. Its outputs are `label` and `probabilities`, or `prediction`.
    """
    check_own_trees(model, "to_onnx")
    form = model._as_sum()  # None for a median
    if len(model._classes()) > 1:
        raise ValueError("to_onnx takes classifiers of one target.")
    trees, schema = model._predicting_trees(), model._schema
    if len(trees.nodes) * _BYTES_A_NODE + trees.vectors.nbytes > _MOST_BYTES:
        raise ValueError(f"{len(trees.nodes):,} nodes would pass ONNX's limit of 2 GB.")
    inputs = _inputs(schema, matrix)
    graph = _Graph({each.name for each in inputs})
    X = "X" if matrix or not schema.levels else _encode(graph, schema, inputs)

    if form is None:
        answers = _median(graph, _walk(graph, X, trees, len(trees)), model._says)
    else:
        raw = graph.add("Div", _sums(graph, X, trees, form.n_turns), float(form.divisor))
        answers = _link(graph, model, graph.add("Add", raw, np.asarray(form.offset, float)))
    outputs = _outputs(graph, model, answers, {each.name for each in inputs})
    return helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="weald",
    )


def _are_numbers(levels: list[Any]) -> bool:
    """Which float64 holds exactly. Any others are given as text."""
    return bool(levels) and all(
        isinstance(x, float) or (isinstance(x, int) and abs(x) <= 2**53) for x in levels
    )


def _text(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _inputs(schema: Schema, matrix: bool) -> list[Any]:
    if matrix or not schema.levels:
        return [helper.make_tensor_value_info("X", TensorProto.DOUBLE, [None, schema.n_columns])]
    names = [str(name) for name in schema.names or (f"x{at}" for at in range(schema.n_columns))]
    if "" in names or len(set(names)) < len(names):
        raise ValueError(
            "Each input needs a name of its own; rename the columns, or pass matrix=True."
        )
    is_text = [
        at in schema.levels and not _are_numbers(schema.levels[at]) for at in range(len(names))
    ]
    return [
        helper.make_tensor_value_info(
            name, TensorProto.STRING if text else TensorProto.DOUBLE, [None, 1]
        )
        for name, text in zip(names, is_text, strict=True)
    ]


def _encode(graph: _Graph, schema: Schema, inputs: list[Any]) -> str:
    """A label that the fit did not see becomes NaN."""
    columns = [each.name for each in inputs]
    for at, levels in schema.levels.items():
        keys: Any = {"keys_strings": list(map(_text, levels)) or [""]}
        if _are_numbers(levels):
            keys = {"keys_tensor": np.array(levels, float)}
        n_keys = max(len(levels), 1)
        found = graph.add(
            "LabelEncoder",
            columns[at],
            **keys,
            values_int64s=np.arange(n_keys),
            default_int64=n_keys,
        )
        columns[at] = graph.add("Gather", np.append(np.arange(len(levels)), [np.nan] * 2), found)
    return graph.add("Concat", *columns, axis=1)


def _sums(graph: _Graph, X: str, trees: Ensemble, n_turns: int) -> str:
    if trees.n_outputs == 1:
        return _walk(graph, X, trees, n_turns)
    # The operator's leaves have one number each, so they give the row of a table.
    table = np.vstack([np.eye(trees.n_outputs), trees.vectors.reshape(-1, trees.n_outputs)])
    tests, values = trees.nodes["test"], trees.nodes["value"]
    places = np.where(
        tests == CLASS_LEAF, values, trees.n_outputs + np.cumsum(tests == VECTOR_LEAF) - 1
    )
    found = graph.add("Cast", _walk(graph, X, trees, len(trees), places), to=TensorProto.INT64)
    return graph.add("ReduceSum", graph.add("Gather", table, found), [1], keepdims=0)


def _walk(graph: _Graph, X: str, trees: Ensemble, n_turns: int, leaf_values: Any = None) -> str:
    """`[row, turn]` sums. A tree that is one leaf gets a split that leads there either way."""
    nodes, roots, tree_of = (
        trees.nodes,
        trees.starts["node"][:-1],
        trees.by_node(np.arange(len(trees))),
    )
    is_leaf = nodes["right"] == 0
    is_listed = ~is_leaf
    is_listed[roots] = True
    listed, numbers = np.flatnonzero(is_listed), np.cumsum(is_listed) - 1
    ids = np.where(is_leaf, np.cumsum(is_leaf) - 1, numbers)
    columns, missing_left, by_level = split_fields(nodes[listed])
    left, right = listed + ~is_leaf[listed], listed + nodes["right"][listed]
    # A set's levels go the way that missing values do not.
    is_swapped = by_level & missing_left
    if_true, if_false = np.where(is_swapped, right, left), np.where(is_swapped, left, right)
    offsets = trees.starts["level_set"][tree_of[listed[by_level]]] + nodes["value"][
        listed[by_level]
    ].astype(int)
    members = [
        np.append(found if len(found := trees.levels_in(at)) else -1, np.nan)
        for at in offsets.tolist()
    ]
    sets: dict[str, Any] = {"membership_values": np.concatenate(members)} if members else {}
    return graph.add(
        "TreeEnsemble",
        X,
        n_targets=n_turns,
        tree_roots=numbers[roots],
        nodes_modes=np.where(by_level, _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_featureids=columns.clip(0),
        nodes_splits=nodes["value"][listed],
        nodes_missing_value_tracks_true=(missing_left & ~by_level).astype(np.int64),
        nodes_truenodeids=ids[if_true],
        nodes_trueleafs=is_leaf[if_true].astype(np.int64),
        nodes_falsenodeids=ids[if_false],
        nodes_falseleafs=is_leaf[if_false].astype(np.int64),
        leaf_targetids=tree_of[is_leaf] % n_turns,
        leaf_weights=(nodes["value"] if leaf_values is None else leaf_values)[is_leaf],
        **sets,
    )


def _median(graph: _Graph, answers: str, says: np.ndarray) -> str:
    ordered, order = graph.add("TopK", answers, [len(says)], n_outputs=2, largest=0)
    below = graph.add("CumSum", graph.add("Gather", says, order), 1)
    half = graph.add("Div", graph.add("Gather", below, [len(says) - 1], axis=1), 2.0)
    is_past = graph.add("Cast", graph.add("GreaterOrEqual", below, half), to=TensorProto.INT32)
    return graph.add("GatherElements", ordered, graph.add("ArgMax", is_past, axis=1), axis=1)


def _link(graph: _Graph, model: Any, raw: str) -> str:
    """To predictions, or to a probability for each class."""
    loss = model._loss.kind if isinstance(model, Boosting) else None
    if not is_classifier(model):
        return graph.add("Exp", raw) if loss == TWEEDIE else raw
    n_classes = model.n_classes_
    if n_classes == 1:
        return graph.add("Add", graph.add("Mul", raw, 0.0), 1.0)
    if loss is None and not isinstance(model, AdaBoostClassifier):
        return raw if n_classes > 2 else graph.add("Abs", graph.add("Sub", raw, [1.0, 0.0]))
    factor: Any = 1 / (n_classes - 1) if loss is None else 2.0 if loss == EXPONENTIAL else 1.0
    factor = factor if n_classes > 2 else factor * np.array([-0.5, 0.5])
    return graph.add("Softmax", graph.add("Mul", raw, factor), axis=1)


def _outputs(graph: _Graph, model: Any, answers: str, taken: set[str]) -> list[Any]:
    def output(name: str, kind: int, shape: list[Any], *step: Any) -> Any:
        while name in taken:
            name += "_"
        return helper.make_tensor_value_info(graph.add(*step, name=name), kind, shape)

    if not is_classifier(model):
        shape = [-1, model.n_outputs_][: 1 + (model.n_outputs_ > 1)]
        return [
            output("prediction", TensorProto.DOUBLE, [None, *shape[1:]], "Reshape", answers, shape)
        ]
    labels = model.classes_
    if labels.dtype.kind in "iuf" and labels.max() < 2**63:
        labels = labels.astype(float if labels.dtype.kind == "f" else np.int64)
    elif labels.dtype.kind != "b":
        labels = np.array(list(map(_text, labels)), object)
    winners = graph.add("ArgMax", answers, axis=1, keepdims=0)
    return [
        output(
            "label",
            helper.np_dtype_to_tensor_dtype(labels.dtype),
            [None],
            "Gather",
            labels,
            winners,
        ),
        output("probabilities", TensorProto.DOUBLE, [None, len(labels)], "Identity", answers),
    ]
