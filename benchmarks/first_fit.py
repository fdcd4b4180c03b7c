"""What compiling costs: a first-ever fit and prediction, and the same in a second process."""

import os
import subprocess
import sys
import tempfile

PROGRAM = """
import time, pandas, weald
table = pandas.read_csv("examples/penguins.csv")
X, y, model = table.drop(columns="species"), table["species"], weald.RandomForestClassifier()
start = time.perf_counter()
model.set_params(oob_score=True).fit(X, y).predict(X)
print(f"{time.perf_counter() - start:.1f} s")
"""


def run() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for label in "First-ever fit and predict:", "In a second process:":
            print(label, end=" ", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
