"""Threads change nothing, stop when asked, and get on with other threads and processes."""

import _thread
import multiprocessing
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from tables import awkward_table, awkward_weights

import weald
from weald.threads import Crew, even_spans, thread_count
from weald.training.nursery import Nursery


def fit_and_predict(n_jobs, kind=weald.RandomForestRegressor, n_classes=0):
    X, y, _ = awkward_table(5, 4000, 6, n_classes)
    X[:, 0] = np.arange(4000) % 40
    forest = kind(40, bootstrap=True, oob_score=True, categorical_features=[0], random_state=0)
    forest.set_params(n_jobs=n_jobs).fit(X, y, 0.5 + np.tanh(awkward_weights(0, 4000, "skewed")))
    predicted = forest.predict_proba(X) if n_classes else forest.predict(X)
    return predicted.tobytes(), pickle.dumps(forest.set_params(n_jobs=None))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("n_classes", [0, 4])
def test_any_number_of_threads_gives_the_same_bits(family, n_classes):
    kind = getattr(weald, family + ("Classifier" if n_classes else "Regressor"))
    assert len({fit_and_predict(n_jobs, kind, n_classes) for n_jobs in (1, 2, 3, 7)}) == 1


@pytest.mark.parametrize("family", ["HistGradientBoosting", "GradientBoosting", "AdaBoost"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(4000, 40), (30_000, 5)])
def test_boosters_give_the_same_bits_on_any_number_of_threads(family, n_classes, n_rows, n_columns):
    X, y, _ = awkward_table(5, n_rows, n_columns, n_classes)
    frame = pd.DataFrame(X).assign(kind=(np.arange(n_rows) * 7 + y.round()) % 40)
    frame = frame.rename(columns=str).astype({"kind": "category"})
    weights = 0.5 + np.tanh(awkward_weights(0, n_rows, "skewed"))
    model = getattr(weald, family + ("Classifier" if n_classes else "Regressor"))(random_state=0)
    model.set_params(**{"max_iter" if family.startswith("Hist") else "n_estimators": 6})
    results = set()
    for n_jobs in 1, 2, 3, 7:
        model.set_params(n_jobs=n_jobs).fit(frame, y, weights)
        predicted = model.predict_proba(frame) if n_classes else model.predict(frame)
        results.add((predicted.tobytes(), model.feature_importances_.tobytes()))
    assert len(results) == 1


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_fits_from_several_threads_at_once_agree():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit_and_predict, [2] * 4)) == {fit_and_predict(1)}


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_fits_after_its_parent():
    expected = fit_and_predict(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_and_predict, [2]).get(timeout=120) == expected


@pytest.mark.parametrize("kind", [weald.DecisionTreeRegressor, weald.RandomForestRegressor])
def test_ctrl_c_abandons_the_tree_being_grown(kind, monkeypatch, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    grow, outcomes, done = Nursery.grow, [], threading.Event()

    def interrupt_then_grow(nursery, *args):
        _thread.interrupt_main()
        deadline = time.monotonic() + 60
        while not nursery.grower.stop[0] and time.monotonic() < deadline:
            time.sleep(0.01)
        try:
            outcomes.append(grow(nursery, *args))
        finally:
            done.set()

    monkeypatch.setattr(Nursery, "grow", interrupt_then_grow)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    X, model = np.random.default_rng(0).normal(size=(200_000, 8)), kind()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0])
    assert done.wait(60)
    assert outcomes == []
    assert vars(model) == vars(kind())


def test_an_error_in_one_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Crew(3).map(lambda task: 1 / task, range(-5, 5), cost=1e9)


def test_results_come_in_task_order():
    assert_array_equal(Crew(3).map(abs, range(0, -99, -1), cost=1e9), range(99))


def test_the_default_heeds_the_machine_the_environment_and_joblib(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert [thread_count(n_jobs) for n_jobs in (None, 3, -1, -2, -99)] == [8, 3, 8, 7, 1]
    with joblib.parallel_config(n_jobs=5):
        assert thread_count(None) == 5
    in_workers = joblib.Parallel(2, backend="threading")([joblib.delayed(thread_count)(None)] * 2)
    assert in_workers == [1, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert [thread_count(None), thread_count(6)] == [3, 6]


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_progress_bar(verbose, capsys):
    weald.RandomForestRegressor(3, verbose=verbose).fit([[0], [1]], [0, 1])
    printed = capsys.readouterr()
    assert ("100%" in printed.err, printed.out) == (bool(verbose), "")


@pytest.mark.parametrize(
    ("total", "most", "n_threads"), [(100, 9, 2), (3, 5, 8), (17, 1, 4), (9, 99, 1)]
)
def test_even_spans_cover_all_in_like_pieces(total, most, n_threads):
    pieces = [range(total)[span] for span in even_spans(total, most, n_threads)]
    assert [at for piece in pieces for at in piece] == list(range(total))
    assert all(
        max(len(pieces[0]) - 1, 1) <= len(piece) <= len(pieces[0]) <= most for piece in pieces
    )
    assert len(pieces) % n_threads == 0 or len(pieces) == total
