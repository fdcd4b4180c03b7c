"""Fits on a cluster, against local ones and against each other."""

import math
import os
import re
import signal
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from clusters import awkward_frame, cluster, in_partitions, last_path
from command import found, refusal
from sklearn.base import clone, is_classifier

import weald
import weald.dask
from weald.dask import job, pooling, whole

# Dask's own teardown leaves sockets to the garbage collector.
pytestmark = [
    pytest.mark.xdist_group("dask"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]
COLUMNS, FRAME = ["x", "wood", "count", "noise"], awkward_frame()
FORESTS = {
    "forest": weald.RandomForestRegressor(40, oob_score=True),
    "classes": weald.RandomForestClassifier(70, oob_score=True, class_weight="balanced"),
    "extra": weald.ExtraTreesClassifier(2, max_depth=5),
    "bagging": weald.BaggingRegressor(n_estimators=5, max_features=3, max_samples=0.5),
}
BOOSTERS = {
    "squares": weald.HistGradientBoostingRegressor(max_iter=6, monotonic_cst={"count": 1}),
    "classes": weald.HistGradientBoostingClassifier(
        max_iter=4, max_leaf_nodes=9, learning_rate=0.9, class_weight="balanced"
    ),
    "sampled": weald.HistGradientBoostingRegressor(
        max_iter=60,
        max_leaf_nodes=5,
        learning_rate=0.7,
        subsample=0.6,
        max_features=0.5,
        early_stopping=True,
        n_iter_no_change=2,
    ),
}


def arguments(model, frame):
    return frame[COLUMNS], frame["label" if is_classifier(model) else "y"]


def answers(model):
    return getattr(model, "predict_proba", model.predict)(awkward_frame(500, 1)[COLUMNS])


def on_cluster(model, frame=FRAME, weighted=False, **parameters):
    lazy = in_partitions(frame)
    model = clone(model).set_params(random_state=0, **parameters)
    weights = lazy["weight"] if weighted else None
    return weald.dask.fit(model, *arguments(model, lazy), sample_weight=weights)


def locally(model, frame=FRAME, weighted=False, **parameters):
    model = clone(model).set_params(random_state=0, **parameters)
    return model.fit(*arguments(model, frame), frame["weight"] if weighted else None)


@pytest.fixture(scope="module")
def shared_client():
    with cluster(3) as client:
        yield client


@pytest.fixture
def client(shared_client):
    return resized(shared_client, 3)


def resized(client, n_workers):
    client.cluster.scale(n_workers)
    while len(client.nthreads()) != n_workers:
        time.sleep(0.05)
    return client


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr(whole, "fits_on_a_worker", lambda _: False)


def test_no_model_depends_on_the_number_of_workers(client, monkeypatch):
    results = []
    for n_workers in 3, 2, 1:
        resized(client, n_workers)
        for name, model in FORESTS.items():
            ours, local = (fit(model, weighted=name == "forest") for fit in (on_cluster, locally))
            assert last_path(client) == "whole"
            assert ours._ensemble.nodes.tobytes() == local._ensemble.nodes.tobytes()
            assert vars(ours).keys() == vars(local).keys()
            assert ours.categories_ == local.categories_
            assert np.array_equal(ours.estimators_samples_[-1], local.estimators_samples_[-1])
            if model.oob_score:
                assert ours.oob_score_ == local.oob_score_
                pair = (getattr(each, each._out_of_bag_name) for each in (ours, local))
                assert np.array_equal(*pair, equal_nan=True)
        models = [on_cluster(model, weighted=name != "squares") for name, model in BOOSTERS.items()]
        assert client.get_events("weald")[-2][1]["n_workers"] == n_workers
        with monkeypatch.context() as patch:
            patch.setattr(whole, "fits_on_a_worker", lambda _: False)
            models.append(on_cluster(FORESTS["bagging"]))
        results.append([answers(model).tolist() for model in models])
        results[-1].append(models[2].validation_score_.tolist())
        assert 2 < models[2].n_iter_ < 58
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("name", ["squares", "classes"])
def test_boosting_grows_the_local_trees(client, name, tmp_path):
    ours, local = (fit(BOOSTERS[name], weighted=True) for fit in (on_cluster, locally))
    assert answers(ours) == pytest.approx(answers(local), abs=1e-9)
    assert vars(ours).keys() == vars(local).keys()
    ours.save(tmp_path / "m")
    assert np.array_equal(answers(weald.load(tmp_path / "m")), answers(ours))
    fresh = arguments(ours, awkward_frame(500, 1))
    assert weald.evaluate(ours, *fresh).baseline == pytest.approx(
        weald.evaluate(local, *fresh).baseline
    )
    with pytest.warns(UserWarning, match="was fitted on"):
        weald.evaluate(ours, *arguments(ours, FRAME))


@pytest.mark.usefixtures("client", "no_room")
@pytest.mark.parametrize(
    "model",
    [
        weald.RandomForestClassifier(12, max_samples=900, class_weight="balanced"),
        weald.RandomForestClassifier(12, max_samples=0.3, class_weight="balanced_subsample"),
        weald.RandomForestRegressor(12, max_samples=900, min_samples_leaf=0.01),
        weald.ExtraTreesClassifier(3, class_weight={"low": 9}),
        weald.BaggingClassifier(n_estimators=12, max_samples=900, bootstrap=False),
    ],
)
def test_trees_draw_from_all_partitions_of_a_sorted_table(model, tmp_path):
    frame, is_weighted = FRAME.sort_values("y"), model.bootstrap
    ours, local = (fit(model, frame, is_weighted) for fit in (on_cluster, locally))
    roots = [np.mean([tree.tree_.value[0] for tree in each], axis=0) for each in (ours, local)]
    assert roots[0] == pytest.approx(roots[1], abs=0.08)
    assert ours[0].tree_.weighted_n_node_samples[0] == pytest.approx(
        local[0].tree_.weighted_n_node_samples[0]
    )
    assert ours[0].tree_.n_leaves == pytest.approx(local[0].tree_.n_leaves, rel=0.25)
    ours.save(tmp_path / "m")
    assert np.array_equal(answers(weald.load(tmp_path / "m")), answers(ours))


@pytest.mark.usefixtures("client")
def test_arrays_frames_and_tables_in_memory_line_up():
    X, y = FRAME[["x", "count"]].to_numpy(), FRAME["y"].to_numpy()
    model = weald.RandomForestRegressor(3, random_state=0)
    expected, lazy = clone(model).fit(X, y).predict(X), in_partitions(FRAME)
    for given in [
        (da.from_array(X, (700, 1)), da.from_array(y, 450)),
        (da.from_array(X, 700), y),
        (lazy[["x", "count"]].to_dask_array(), lazy["y"]),
        (X, lazy["y"].repartition(npartitions=2)),
        (X.tolist(), pl.Series(y)),
    ]:
        assert np.array_equal(weald.dask.fit(clone(model), *given).predict(X), expected)


@pytest.mark.usefixtures("client")
def test_rows_keep_their_targets_through_dasks_optimiser(tmp_path):
    in_partitions(FRAME, np.linspace(0, 1, 9)).to_parquet(tmp_path)
    read = dd.read_parquet(tmp_path)
    for table in read, read.sort_values("noise"), read.shuffle("count", shuffle_method="disk"):
        model = weald.dask.fit(weald.ExtraTreesRegressor(3), table[COLUMNS], table["y"])
        assert model.score(*arguments(model, FRAME)) > 0.95
    columns = read[["x", "noise"]].to_dask_array()
    model = weald.dask.fit(weald.ExtraTreesRegressor(3), columns, read["y"])
    assert model.score(FRAME[["x", "noise"]].to_numpy(), FRAME["y"]) > 0.8


def test_workers_with_little_room_grow_their_shares_in_batches(client, monkeypatch):
    monkeypatch.setattr(job, "_room", lambda _: 1.9e6)
    model = weald.RandomForestRegressor(50)
    assert np.array_equal(answers(on_cluster(model)), answers(locally(model)))
    assert last_path(client) == "whole"


@pytest.mark.usefixtures("client")
def test_predictions_are_lazy_and_the_model_is_one_node_of_the_graph():
    model, lazy = locally(FORESTS["extra"]), in_partitions(FRAME)[COLUMNS]
    labels, shares = dask.compute(
        weald.dask.predict(model, lazy), weald.dask.predict_proba(model, lazy)
    )
    assert labels.tolist() == model.predict(FRAME[COLUMNS]).tolist()
    assert shares.columns.tolist() == model.classes_.tolist()
    assert np.array_equal(shares, model.predict_proba(FRAME[COLUMNS]))

    X = FRAME[["x", "count"]].to_numpy()
    model, array = model.fit(X, FRAME["count"]), da.from_array(X, ((0, 1000, 2000), 1))
    assert np.array_equal(weald.dask.predict(model, array).compute(), model.predict(X))
    shares = weald.dask.predict_proba(model, array)
    assert np.array_equal(shares.compute(), model.predict_proba(X))
    nodes = (getattr(node, "value", node) for node in shares.dask.values())
    assert sum(isinstance(node, type(model)) for node in nodes) == 1


@pytest.mark.usefixtures("client")
def test_misuse_names_its_cause_and_leaves_the_model_as_it_was():
    lazy, forest = in_partitions(FRAME), locally(FORESTS["bagging"])
    X, y, before = lazy[COLUMNS], lazy["y"], answers(forest)
    booster = weald.HistGradientBoostingRegressor
    for words, *given in [
        ("not weald.AdaBoost", weald.AdaBoostRegressor(), X, y),
        ("warm_start", weald.RandomForestRegressor(warm_start=True), X, y),
        ("needs a number", weald.RandomForestRegressor("auto"), X, y),
        ("in one place", booster("quantile", quantile=0.2), X, y),
        ("non-negative y", booster("poisson"), X, y),
        ("only available if bootstrap", weald.ExtraTreesRegressor(oob_score=True), X, y),
        ("X has 3,000 rows, and y has 7", forest, X, np.arange(7)),
        ("In partition .: Input y contains NaN", forest, X, lazy["x"]),
        ("X has no rows", forest, X[lazy["y"] > 99], y[lazy["y"] > 99]),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            weald.dask.fit(*given)
    assert np.array_equal(answers(forest), before)


def test_a_table_past_the_workers_memory_names_a_sample_that_fits(client, monkeypatch):
    monkeypatch.setattr(job, "_room", lambda _: 1e6)
    frame, forest = awkward_frame(20_000), weald.RandomForestClassifier(10)
    with pytest.raises(ValueError, match="do not fit on a worker") as refused:
        on_cluster(forest, frame)
    forest.max_samples = int(re.search(r"max_samples=(\d+)", str(refused.value))[1])
    for model in forest, BOOSTERS["classes"]:
        monkeypatch.setattr(job, "_room", lambda _, room=1e6 + 1e6 * (model is not forest): room)
        scores = [
            on_cluster(model, rows).score(*arguments(model, FRAME))
            for rows in (frame, frame.sort_values("label"))
        ]
        assert last_path(client) == "partitioned"
        assert scores[0] == pytest.approx(scores[1], abs=0.02)
    with pytest.raises(ValueError, match="needs 4 such workers; there are 3"):
        on_cluster(BOOSTERS["classes"], awkward_frame(40_000))


def test_a_workers_threads_change_no_bit(client):
    frame, booster = awkward_frame(40_000), BOOSTERS["classes"]
    expected = answers(on_cluster(booster, frame))
    with cluster(1, threads_per_worker=2, memory_limit=None):
        forest = FORESTS["bagging"]
        assert np.array_equal(answers(on_cluster(forest)), answers(locally(forest)))
        assert np.array_equal(answers(on_cluster(booster, frame)), expected)


def test_the_command_fits_a_folder_of_parquet_files(client, tmp_path):
    frame = awkward_frame(6000).sort_values("label").drop(columns="y").assign(row=np.arange(6000))
    frame.loc[frame.index[:10], "label"] = None
    for number in range(4):
        (folder := tmp_path / f"batch={number % 2}").mkdir(exist_ok=True)
        frame[number * 1500 :][:1500].to_parquet(folder / f"{number}.parquet", index=False)
    given = (
        "fit",
        tmp_path,
        "--target",
        "label",
        "--weight",
        "weight",
        "--scheduler",
        client.scheduler.address,
    )
    outputs = "--drop", "batch", "--out", tmp_path / "m", "--report", tmp_path / "r.html"
    result = found(
        *given,
        "--model",
        "boosting",
        "--param",
        "max_iter=5",
        "--param",
        "learning_rate=0.5",
        *outputs,
    )
    assert (result["rows"], result["rows_without_target"]) == (6000, 10)
    assert result["training_rows"] + result["test_rows"] == 5990
    assert (result["columns"]["row"], result["ignored"]["batch"]) == ("ignored", "it was dropped")
    assert result["score"] > 0.75
    fresh = awkward_frame(500, 1)
    assert (weald.load(tmp_path / "m").predict(fresh) == fresh["label"]).mean() > 0.75
    assert "needs --model" in refusal(*given)
    assert "not weald.AdaBoost" in refusal(*given, "--model", "adaboost")


def kill_when(client, is_due):
    """In the background: one worker, as soon as `is_due(dask_worker)` holds on it."""

    def watch():
        while not (due := [at for at, holds in client.run(is_due).items() if holds]):
            time.sleep(0.01)
        os.kill(client.run(os.getpid, workers=due[-1:])[due[-1]], signal.SIGKILL)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    return watcher


@pytest.mark.parametrize("task", ["grow_share", "grow", "boost"])
def test_a_killed_worker_does_not_change_the_model(client, task, monkeypatch):
    frame = awkward_frame(60_000)
    model = {
        "grow_share": weald.RandomForestRegressor(45),
        "grow": weald.RandomForestRegressor(12, max_samples=1.0),
        "boost": weald.HistGradientBoostingRegressor(max_iter=20),
    }[task]
    monkeypatch.setattr(whole, "fits_on_a_worker", lambda _: task == "grow_share")
    expected, workers = answers(on_cluster(model, frame)), set(client.nthreads())

    def is_due(dask_worker):
        return any(f"{task}-" in str(key) for key in dask_worker.active_threads.values())

    watcher = kill_when(client, is_due)
    assert np.array_equal(answers(on_cluster(model, frame)), expected)
    watcher.join(1)
    assert len(workers - set(client.nthreads())) == 1


def test_floating_sums_are_exact_whoever_holds_which_part():
    alone = pooling.Peers.__new__(pooling.Peers)
    alone.add_ints = lambda own: own
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(50, 6)) * 10.0 ** rng.integers(-30, 30, (50, 6))
    parts[:, 0], parts[:3, 1], parts[:, 2] = 0, [1e300, 5e-324, -1e300], 5e-324
    assert alone.add_floats(parts).tolist() == [math.fsum(column) for column in parts.T]
