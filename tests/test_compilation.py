"""The disk cache."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np, weald
from numba.core import event
X = np.arange(400.0).reshape(-1, 2)
with event.install_recorder("numba:compile") as recorder:
    forest = weald.RandomForestRegressor(40, oob_score=True, random_state=0)
    for given in {tables}:
        score = forest.fit(given, X[:, 0]).score(given, X[:, 0])
print(len(recorder.buffer), score > 0.99)
"""


def run(program, **environment):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_second_process_compiles_nothing_whatever_the_dtype():
    run(PROGRAM.format(tables="[X]"))
    others = "X.astype(np.float32), np.asfortranarray(X.astype(int))"
    assert run(PROGRAM.format(tables=others)) == ["0", "True"]


def test_kernels_compile_without_a_cache_when_no_folder_is_writable():
    program = """
import tempfile
def refuse(*args, **kwargs):  # Numba's test of a folder; permissions would not bind root
    raise PermissionError
tempfile.TemporaryFile = refuse
from weald.kernels.bags import count_copies
from weald.training.sampling import Bags
print(Bags(5, 9, True).copies(0).sum(), count_copies.dispatcher.stats.cache_path)
"""
    assert run(program) == ["9", "None"]
