"""The same table gives the same model, whatever holds it; a bad one gets a clear error."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import weald

RNG = np.random.default_rng(0)


def some_missing(values):
    return [None if RNG.random() < 0.1 else value for value in values]


COLUMNS = {
    "float": some_missing((1e9 + RNG.normal(size=200)).tolist()),
    "int": some_missing(RNG.integers(9, size=200).tolist()),
    "text": some_missing(RNG.choice(["oak", "elm", "ash", "yew"], 200).tolist()),
    "flag": some_missing((RNG.random(200) < 0.5).tolist()),
    "price": some_missing([decimal.Decimal(int(v)) / 4 for v in RNG.integers(99, size=200)]),
}
Y = RNG.normal(size=200)
HOLDERS = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas, objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas, nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas, arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, category": lambda: pd.DataFrame(COLUMNS).astype({"text": "category"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars, categorical": lambda: pl.DataFrame(COLUMNS).cast({"text": pl.Categorical}),
    "polars, enum": lambda: pl.DataFrame(COLUMNS).cast(
        {"text": pl.Enum(["yew", "fir", "oak", "ash", "elm"])}
    ),
    "arrow": lambda: pa.table(COLUMNS),
    "arrow, batch": lambda: pa.record_batch(COLUMNS),
    "arrow, dictionary": lambda: pa.table(
        COLUMNS | {"text": pa.array(COLUMNS["text"]).dictionary_encode()}
    ),
}


def fitted(X, y=Y, **parameters):
    return weald.RandomForestRegressor(5, random_state=0, **parameters).fit(X, y)


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_kind_of_frame_gives_the_same_model(holder):
    rows = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
    expected, model = fitted(rows).predict(rows), fitted(HOLDERS[holder]())
    assert model.categories_ == {2: ["ash", "elm", "oak", "yew"]}
    assert model.feature_names_in_.tolist() == list(COLUMNS)
    for other in HOLDERS.values():
        assert_array_equal(model.predict(other()), expected)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_dtype_and_layout_do_not_matter(dtype, order):
    X = np.random.default_rng(0).integers(2, size=(200, 12))
    given = np.asarray(X, dtype, order=order)[:, ::2]
    given.flags.writeable = False
    assert_array_equal(fitted(given).predict(given), fitted(X[:, ::2]).predict(X[:, ::2]))


def test_dates_are_read_alike_in_every_unit_and_library():
    days = some_missing([datetime.datetime(2024, 1, 1) + datetime.timedelta(i) for i in range(200)])
    frame = pd.DataFrame({"day": days})
    model = fitted(frame)
    others = [
        frame.astype("datetime64[ns]"),
        frame.astype("datetime64[s]"),
        pa.table({"day": days}),
        frame.astype(object),
        frame["day"].dt.date.to_frame(),
    ]
    for other in [*others, pl.DataFrame({"day": days}).cast(pl.Date)]:
        assert_array_equal(model.predict(other), model.predict(frame))
    for kind, cell in {
        "numbers": 20240101,
        "text": "2024-01-01",
        "durations": datetime.timedelta(1),
    }.items():
        with pytest.raises(ValueError, match=f"'day' had dates at fit, and now has {kind}"):
            model.predict(pd.DataFrame({"day": [cell]}))
    for blank in (
        pd.DataFrame({"day": [np.nan]}),
        pl.DataFrame({"day": pl.Series([None], dtype=str)}),
    ):
        assert model.predict(blank) == model.predict(frame[frame["day"].isna()])[0]


@pytest.mark.parametrize("chosen", [["b"], [1], [False, True]])
def test_categorical_columns_are_chosen_by_name_position_or_mask(chosen):
    X = pd.DataFrame({"a": Y, "b": np.arange(200) % 3})
    assert fitted(X, categorical_features=chosen).categories_ == {1: [0, 1, 2]}


@pytest.mark.parametrize("series", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("labels", [["b", "a", "c"], [7, -1, 3], [True, False, True]])
def test_labels_come_back_as_they_went_in(series, labels):
    X = [[0], [1], [2]]
    assert weald.DecisionTreeClassifier().fit(X, series(labels)).predict(X).tolist() == labels


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        (pd.DataFrame({"age": [31, "n/a"]}), [0, 1], None, "Column 'age' is read as numbers.*n/a"),
        ([[0], [1]], [0, np.nan], None, "y contains NaN.* row 1"),
        ([[0], [1]], pd.Series(["a", None]), None, "missing label in row 1"),
        ([[0], [1]], ["a", np.nan], None, "missing label in row 1"),
        ([[0], [1]], [0.5, 1], None, "continuous"),
        ([[0], [1]], [0, 1, 1], None, "labels=3 does not match number of samples=2"),
        ([[0], [1]], [0, 1], [1, -1], "Negative values in .*sample_weight`, first in row 1"),
        ([[0], [1]], [0, 1], [0, 0], "at least one non-zero"),
        (pl.DataFrame({"tags": [[1], [2]]}), [0, 1], None, "'tags' holds a List"),
        ([0, 1], [0, 1], None, "Expected 2D array"),
        (pd.DataFrame({"a": []}), [], None, "needs a row"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(X, y, weights, message):
    tree = weald.DecisionTreeClassifier().fit([[0, 0], [1, 1]], ["x", "y"])
    with pytest.raises(ValueError, match=message):
        tree.fit(X, y, weights)
    assert tree.predict([[1, 1]]) == "y"


def test_labels_of_another_type_are_refused_rather_than_all_unseen():
    model = fitted(pd.DataFrame({"zip": ["10", "20"]}), [0, 1])
    with pytest.raises(ValueError, match="'zip' had labels such as '10'"):
        model.predict(pd.DataFrame({"zip": [10, 20]}))


def test_a_bad_parameter_is_named_with_what_it_may_be():
    with pytest.raises(ValueError, match=r"'max_depth'.* int in the range .1, inf. or None. Got 0"):
        fitted([[0]], [0], max_depth=0)
