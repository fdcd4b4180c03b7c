"""The model file."""

import datetime
import decimal
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
import zoo
from sklearn.linear_model import Ridge

import weald.estimators
import weald.plot
from weald.export import container

TESTS = Path(__file__).parent
X, Y, LABELS = zoo.table()


def reopened(model, tmp_path):
    model.save(tmp_path / "model.weald")
    return weald.load(tmp_path / "model.weald")


def run(*arguments):
    environment = os.environ | {"PYTHONPATH": str(TESTS), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )


@pytest.mark.kernels
@pytest.mark.parametrize(
    "path",
    sorted(TESTS.glob("models/*/*.weald")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_files_of_every_version_open_whole(path):
    found, expected = (
        zoo.results(weald.load(path)),
        json.loads(path.with_suffix(".json").read_text()),
    )
    for name, values in expected.items():
        is_float = np.array(values).dtype.kind == "f"
        assert (
            np.array(found[name]) == pytest.approx(np.array(values), rel=1e-12, nan_ok=True)
            if is_float
            else found[name] == values
        )


def test_every_family_gives_identical_bits_in_a_new_process(tmp_path):
    models = zoo.fitted()
    for name in weald.estimators.__all__:
        models[name] = getattr(weald, name)().fit(X, LABELS if "Classifier" in name else Y)
    for name, model in models.items():
        model.save(tmp_path / name)
    program = """
import json, pathlib, sys, weald, zoo
print(json.dumps({p.name: zoo.results(weald.load(p)) for p in pathlib.Path(sys.argv[1]).iterdir()}))
"""
    found = json.loads((done := run("-c", program, tmp_path)).stdout or "{}")
    for name, model in models.items():
        assert json.dumps(found.get(name)) == json.dumps(zoo.results(model)), (name, done.stderr)


@pytest.mark.parametrize("name", [path.stem for path in sorted(TESTS.glob("models/1/*.weald"))])
def test_a_file_keeps_every_attribute(name, tmp_path):
    model = pickle.loads(pickle.dumps(zoo.fitted()[name]))
    again = reopened(model, tmp_path)
    assert vars(again).keys() == vars(model).keys()
    assert repr(again.get_params()) == repr(model.get_params())
    again.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model.weald").read_bytes()


@pytest.mark.parametrize(
    ("kind", "rounds"),
    [
        (weald.RandomForestRegressor, "n_estimators"),
        (weald.BaggingRegressor, "n_estimators"),
        (weald.GradientBoostingRegressor, "n_estimators"),
        (weald.HistGradientBoostingRegressor, "max_iter"),
    ],
)
def test_a_warm_start_goes_on_from_a_file(kind, rounds, tmp_path):
    first, whole = (kind(**{rounds: n}, warm_start=True, random_state=0).fit(X, Y) for n in (3, 7))
    assert (
        reopened(first, tmp_path).set_params(**{rounds: 7}).fit(X, Y).predict(X) == whole.predict(X)
    ).all()


def test_a_loaded_forest_still_knows_its_training_rows(tmp_path):
    model = weald.RandomForestClassifier().fit(X, LABELS)
    assert (
        weald.evaluate(reopened(model, tmp_path), X, LABELS, oob=True).to_dict()
        == weald.evaluate(model, X, LABELS, oob=True).to_dict()
    )


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [b"a", b"\xff"],
        ["é\n", "\ud800"],
        [2**70, 1],
        [-np.inf, 0.1],
        [decimal.Decimal("0.10"), decimal.Decimal(3)],
        [datetime.date(2020, 1, 1), datetime.date(1, 1, 1)],
        list(pd.to_datetime(["2020-01-01", "2021-01-01"], utc=True)),
        [datetime.timedelta(1), datetime.timedelta(2)],
        list(pd.cut([1, 9], 2)),
        list(pd.cut(pd.to_datetime(["2020-01-01", "2021-01-01"]), 2)),
        list(pd.to_datetime([1, 2])),
        list(
            pd.date_range("2020-11-01 05:30", periods=2, freq="h", tz="UTC").tz_convert(
                "America/New_York"
            )
        ),
        [(1, "a"), (2, "b")],
    ],
)
def test_levels_of_any_kind(labels, tmp_path):
    table = pd.DataFrame({3: pd.Series(labels, dtype=object)})
    model = reopened(
        weald.DecisionTreeRegressor(categorical_features=[0]).fit(table, [5, 7]), tmp_path
    )
    assert model.predict(table).tolist() == [5, 7]


@pytest.mark.parametrize("dtype", ["i1", "u8", "f4", "?", "U3", "S3", "O", "M8[D]"])
def test_classes_keep_their_type(dtype, tmp_path):
    model = weald.DecisionTreeClassifier().fit(X, (Y > 3).astype(int).astype(dtype))
    found = reopened(model, tmp_path).predict(X)
    assert (found.dtype.kind, found.tolist()) == (
        model.classes_.dtype.kind,
        model.predict(X).tolist(),
    )


def test_parameters_of_any_kind(tmp_path):
    base = sklearn.tree.DecisionTreeClassifier(
        max_depth=np.int8(2), class_weight={"low": 2.0, "mid": 1, "high": 1}
    )
    model = weald.BaggingClassifier(base, random_state=np.random.RandomState(0)).fit(X, LABELS)
    again = reopened(model, tmp_path)
    assert again.estimator.get_params() == base.get_params()
    assert (again.fit(X, LABELS).predict_proba(X) == model.fit(X, LABELS).predict_proba(X)).all()


def test_a_function_is_left_out_and_missed_only_by_a_refit(tmp_path):
    def own_loss(y, raw):
        return raw - y, np.ones_like(y)

    model = weald.HistGradientBoostingRegressor(own_loss, interaction_cst=[{0, 1}]).fit(X, Y)
    again = reopened(model, tmp_path)
    assert (again.predict(X) == model.predict(X)).all()
    with pytest.raises(ValueError, match="pass own_loss to set_params"):
        again.fit(X, Y)


def test_a_foreign_part_is_refused_with_a_pointer_to_pickle(tmp_path):
    class Own(weald.DecisionTreeRegressor):
        pass

    for model in (
        Own(),
        weald.BaggingRegressor(Ridge()),
        weald.GradientBoostingRegressor(init=Ridge()),
    ):
        with pytest.raises(ValueError, match="pickle"):
            model.fit(X[["count"]], Y).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_model_that_would_not_open_is_not_saved(tmp_path):
    model = weald.RandomForestRegressor(oob_score=lambda y, found: {"gap": 1.0}).fit(X, Y)
    with pytest.raises(ValueError, match=r"oob_score.*pickle"):
        model.save(tmp_path / "model")


def test_a_member_must_have_drawn_the_columns_that_it_reads(tmp_path):
    model = weald.BaggingRegressor(n_estimators=1, max_features=2, random_state=0).fit(X, Y)
    model._draws = [model._draws[0]._replace(columns=model._draws[0].columns[:1])]
    with pytest.raises(ValueError, match="did not draw"):
        model.save(tmp_path / "model")


def test_a_bad_file_is_refused_with_its_cause(tmp_path, monkeypatch):
    model, path = weald.DecisionTreeRegressor().fit(X, Y), tmp_path / "model"
    model.save(path)
    data = path.read_bytes()
    monkeypatch.setattr(container, "VERSION", container.VERSION + 1)
    model.save(path)
    monkeypatch.undo()
    for cause, content in {
        "newer": path.read_bytes(),
        "truncated": data[:-9],
        "altered": data[:-9] + bytes(9),
        "empty": b"",
        "pickle is never opened": pickle.dumps(model),
    }.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            weald.load(path)


@pytest.mark.kernels
def test_mutated_files_are_refused_or_valid():
    done = run(TESTS / "mutations.py", 450)
    assert done.returncode == 0, done.stderr
    assert "opened" in done.stdout


def test_a_process_killed_in_a_save_leaves_the_earlier_file(tmp_path):
    model, path = weald.DecisionTreeRegressor().fit(X, Y), tmp_path / "model"
    model.save(path)
    # Passing the limit on a file's size kills the process halfway through the write.
    program = """
import resource, signal, sys, weald, zoo
model = weald.RandomForestRegressor().fit(*zoo.table()[:2])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
model.save(sys.argv[1])
"""
    assert run("-c", program, path).returncode == -signal.SIGXFSZ
    assert [draft.stat().st_size for draft in tmp_path.glob(".*.part")] == [20_000]
    assert (weald.load(path).predict(X) == model.predict(X)).all()


def test_a_failed_save_leaves_nothing_and_a_good_one_keeps_the_permissions(tmp_path, monkeypatch):
    model, path = weald.DecisionTreeRegressor().fit(X, Y), tmp_path / "model"
    path.write_text("old")
    path.chmod(0o600)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(os, "fsync", lambda _: 1 / 0)
        model.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    model.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "path", sorted(TESTS.glob("models/*/command/*.weald")), ids=lambda path: path.stem
)
def test_the_commands_files_of_every_version_open_whole(path):
    model, rows = weald.load(path), zoo.table(6, 1)[0]
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert getattr(model, name)(rows) * 1.0 == pytest.approx(np.array(expected) * 1.0)


def test_a_saved_split_on_a_duration_prints_as_one(tmp_path):
    waits = pd.DataFrame({"wait": pd.to_timedelta([4, 6], "min")})
    model = reopened(weald.DecisionTreeRegressor().fit(waits, [0, 1]), tmp_path)
    for each in model, weald.load(TESTS / "models" / "2" / "waits" / "tree.weald"):
        assert "wait <= 0:05:00" in weald.plot.tree_text(each)
        with pytest.raises(ValueError, match="had durations at fit, and now has dates"):
            each.predict(waits + pd.Timestamp(0))


def test_a_first_version_file_does_not_say_which_times_are_durations_and_takes_them(tmp_path):
    waits = pd.DataFrame({"wait": pd.to_timedelta([4, 6], "min")})
    model = weald.load(TESTS / "models" / "1" / "waits" / "tree.weald")
    for each in model, reopened(model, tmp_path):
        assert each.predict(waits).tolist() == [0, 1]
