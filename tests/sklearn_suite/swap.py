"""A pytest plugin that runs scikit-learn's installed tests on weald's classes.

`make test` loads it. `outcomes.py` lists the cases that are left aside or expected to fail.
"""

import re
from collections import Counter

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from outcomes import EXPECTED_FAILURES, LEFT_ASIDE

import weald
from weald.estimators.base import Model

LEAST_SHARE_PASSED = 0.97
tally, reached = Counter(), set()

for name in weald.estimators.__all__:
    setattr(
        sklearn.tree if hasattr(sklearn.tree, name) else sklearn.ensemble,
        name,
        getattr(weald, name),
    )


def _reason(item, listed):
    case = f"{item.path.stem}::{item.name}".replace("test_", "", 1).replace("::test_", "::")
    for reason, patterns in listed.items():
        if any(re.fullmatch(rf"{pattern}(\[.*)?", case) for pattern in patterns):
            return reason
    return None


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := _reason(item, LEFT_ASIDE):
            item.add_marker(pytest.mark.skip(reason=reason))
        elif reason := _reason(item, EXPECTED_FAILURES):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.fixture(autouse=True)
def _note_when_weald_is_reached(request, monkeypatch):
    np.random.seed(0)  # noqa: NPY002  # many cases fit without a seed
    fit = Model._fit_atomically

    def noting_fit(*args):
        reached.add(request.node.nodeid)
        return fit(*args)

    monkeypatch.setattr(Model, "_fit_atomically", noting_fit)


def pytest_runtest_logreport(report):
    if report.when == "call" and (report.nodeid in reached or not report.passed):
        tally["passed" if report.passed else "other"] += 1


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        f"scikit-learn {sklearn.__version__}: of {tally.total()} cases that fit a weald estimator, "
        f"{tally['passed']} pass ({tally['passed'] / (tally.total() or 1):.1%})"
    )


def pytest_sessionfinish(session):
    if tally["passed"] < LEAST_SHARE_PASSED * tally.total():
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
