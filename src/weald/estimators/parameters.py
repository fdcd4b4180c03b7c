"""Every parameter's allowed values and documentation, each written once."""

import functools
import inspect
import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, dataclass_transform

import numpy as np

Estimator = TypeVar("Estimator", bound=type)


class BadArgument(ValueError, TypeError):
    """scikit-learn raises now one of these, now the other, and programs catch either."""


class Option(NamedTuple):
    text: str
    accepts: Callable[[Any], bool]


def whole(least: int) -> Option:
    return Option(
        f"an int in the range [{least}, inf)",
        lambda value: isinstance(value, Integral) and int(value) >= least,
    )


def _float_range(opening: str, least: float, most: float) -> str:
    closing = "]" if most < math.inf else ")"
    return f"a float in the range {opening}{float(least)}, {float(most)}{closing}"


def number(least: float, most: float = math.inf) -> Option:
    text = _float_range("[", least, most)
    return Option(
        text, lambda x: isinstance(x, Real) and math.isfinite(x) and least <= float(x) <= most
    )


def share(most: float = 1) -> Option:
    def accepts(value: Any) -> bool:
        is_float = isinstance(value, Real) and not isinstance(value, Integral)
        return is_float and 0 < value <= most and math.isfinite(value)

    return Option(_float_range("(", 0, most), accepts)


def between(least: float, most: float) -> Option:
    text = f"a float in the range ({float(least)}, {float(most)})"
    return Option(text, lambda value: isinstance(value, Real) and least < float(value) < most)


def fits(*methods: str, text: str = "estimator") -> Option:
    def accepts(value: Any) -> bool:
        return not isinstance(value, type) and all(hasattr(value, m) for m in ("fit", *methods))

    return Option(text, accepts)


def words(*choices: str) -> Option:
    return Option(", ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices)


def instance(text: str, *kinds: type) -> Option:
    return Option(text, lambda value: isinstance(value, kinds))


NONE = instance("None", type(None))
BOOL = instance("bool", bool, np.bool_)
FUNCTION = Option("callable", callable)
ARRAY = Option("array-like", lambda v: hasattr(v, "__len__") and not isinstance(v, (str, dict)))


class Parameter(NamedTuple):
    options: list[Option]
    text: str


PARAMETERS = {
    "estimator": Parameter(
        [fits("predict"), NONE],
        "What to fit copies of; by default a decision tree. A weald or scikit-learn tree runs on "
        "weald's engine, and anything else by its own `fit`.",
    ),
    "criterion": Parameter(
        [],
        "The impurity that a split should lower. 'log_loss' is 'entropy'. Under 'absolute_error' a "
        "leaf predicts its median.",
    ),
    "splitter": Parameter(
        [words("best", "random")],
        "Take the best cut in each candidate column, or one drawn at random between the node's "
        "least and greatest value.",
    ),
    "max_depth": Parameter([whole(1), NONE], "The most splits on a path from the root to a leaf."),
    "min_samples_split": Parameter(
        [whole(2), share()],
        "A node with fewer rows is a leaf. A float is a share of the training rows, rounded up.",
    ),
    "min_samples_leaf": Parameter(
        [whole(1), share()],
        "The fewest rows in a leaf, whatever they weigh. A float is a share of the training rows, "
        "rounded up.",
    ),
    "min_weight_fraction_leaf": Parameter(
        [number(0, 0.5)], "The least share of the total weight in a leaf."
    ),
    "max_features": Parameter(
        [whole(1), share(), words("sqrt", "log2"), NONE],
        "How many columns each node draws as candidates: a number, a share, a function of their "
        "number, or all. If those drawn are constant in the node, it draws until one is not.",
    ),
    "max_leaf_nodes": Parameter([whole(2), NONE], "Grow best first, and stop at this many leaves."),
    "min_impurity_decrease": Parameter(
        [number(0)],
        "The least that a split must lower the impurity, times the node's share of the weight.",
    ),
    "ccp_alpha": Parameter(
        [number(0)],
        "Prune the branches that lower the impurity by no more than this for each leaf they add.",
    ),
    "monotonic_cst": Parameter(
        [ARRAY, instance("dict", dict), NONE],
        "For each column, or by name, 1 or -1 if the prediction may only rise or only fall with "
        "it, else 0. For one output, or for the second of two classes.",
    ),
    "bootstrap": Parameter(
        [BOOL],
        "Draw each member's rows with replacement, in proportion to their weights. Otherwise a "
        "forest gives each tree every row, and bagging draws without replacement.",
    ),
    "bootstrap_features": Parameter([BOOL], "Draw each member's columns with replacement."),
    "voting": Parameter(
        [words("soft", "hard")],
        "Average the members' probabilities, or count the classes that they predict. Out-of-bag "
        "results follow the same rule.",
    ),
    "warm_start": Parameter([BOOL], "Keep what the last fit grew, and add to it."),
    "max_samples": Parameter(
        [whole(1), share(math.inf), NONE],
        "How many rows each member draws; by default as many as there are. A float is a share "
        "of the rows, or of the total weight if that is larger.",
    ),
    "oob_score": Parameter(
        [BOOL, FUNCTION],
        "Predict each training row from the members that left it out, and score the result: by "
        "accuracy or R², or by a function of `(y_true, y_pred)`.",
    ),
    "class_weight": Parameter(
        [instance("dict or list of dicts", dict, list), words("balanced"), NONE],
        "A factor on the weight of each class's rows; a list has a dict for each column of y. "
        "'balanced' makes the classes weigh the same, and a forest's 'balanced_subsample' does so "
        "within each bag.",
    ),
    "categorical_features": Parameter(
        [words("from_dtype"), ARRAY, NONE],
        "The columns that hold categories, as names, positions or a mask. 'from_dtype' takes those "
        "of a categorical or string type. Levels are matched by label, and an unseen one counts "
        "as missing.",
    ),
    "max_bins": Parameter(
        [whole(2), NONE],
        "Limit each numeric column to this many bins, and so to one threshold fewer. With None, "
        "every threshold is tried.",
    ),
    "learning_rate": Parameter([between(0, math.inf)], "The factor on what each round adds."),
    "subsample": Parameter(
        [share(), Option("1", lambda value: value == 1)],
        "The share of the rows that each round draws, without replacement.",
    ),
    "n_iter_no_change": Parameter(
        [whole(1)], "Early stopping ends the fit after this many rounds without a gain."
    ),
    "tol": Parameter([number(0)], "The least change of the score that early stopping counts."),
    "validation_fraction": Parameter(
        [between(0, 1)], "The share of the rows that early stopping sets aside, class by class."
    ),
    "n_jobs": Parameter(
        [Option("non-zero int", lambda value: isinstance(value, Integral) and value != 0), NONE],
        "The number of threads; -1 is all cores, -2 all but one. None takes those that the process "
        "may use, or one joblib job for members that are not trees. It never changes a result.",
    ),
    "random_state": Parameter(
        [
            Option("an int in the range [0, 2**32)", lambda v: whole(0).accepts(v) and v < 2**32),
            instance("RandomState", np.random.RandomState),
            NONE,
        ],
        "The seed of all draws: rows, columns, cuts, and the order that settles ties.",
    ),
    "verbose": Parameter([whole(0), BOOL], "Show a progress bar on standard error while fitting."),
}


def as_count(size: Any, total: float, rounding: Callable[[float], int] = int) -> int:
    """A parameter that is a count, or as a float a share of `total`; at least 1."""
    return max(int(size) if isinstance(size, Integral) else rounding(size * total), 1)


@functools.cache
def rules_of(estimator_type: type) -> dict[str, Parameter]:
    """A class's `_parameters` replace the shared entries of the same name."""
    rules = dict(PARAMETERS)
    for base in reversed(estimator_type.__mro__):
        rules.update(vars(base).get("_parameters", {}))
    return rules


def with_options(name: str, *options: Option) -> dict[str, Parameter]:
    return {name: PARAMETERS[name]._replace(options=list(options))}


def described(name: str, text: str, *options: Option) -> dict[str, Parameter]:
    return {name: Parameter(list(options), text)}


def allowed_values(parameter: Parameter) -> str:
    return " or ".join(option.text for option in parameter.options)


def check_parameters(estimator: Any) -> None:
    rules = rules_of(type(estimator))  # type: ignore[arg-type]
    for name in sorted(
        rules.keys() & estimator.__dataclass_fields__.keys() & vars(estimator).keys()
    ):
        value = getattr(estimator, name)
        if not any(option.accepts(value) for option in rules[name].options):
            raise BadArgument(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{allowed_values(rules[name])}. Got {value!r} instead."
            )


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator(cls: Estimator) -> Estimator:
    """Make the class's annotated fields its parameters, and list them in its docstring."""
    summary = inspect.cleandoc(cls.__doc__ or "")
    dataclass(cls, kw_only=True, repr=False, eq=False)
    rules, lines = rules_of(cls), [summary, "", "Parameters", "----------"]
    for name, parameter in inspect.signature(cls).parameters.items():
        lines.append(f"{name} : {allowed_values(rules[name])}, default={parameter.default!r}")
        lines.append(textwrap.indent(textwrap.fill(rules[name].text, 84), "    ") + "\n")
    inherited = [vars(base).get("_attributes_text", "") for base in reversed(cls.__mro__)]
    lines += ["Attributes", "----------", *(inspect.cleandoc(text) for text in inherited if text)]
    cls.__doc__ = "\n".join(lines)
    return cls
