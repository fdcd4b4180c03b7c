"""What compiling costs: a first-ever fit and prediction, and the same in a second process."""

import os
import subprocess
import sys
import tempfile

PROGRAM = """
import time, pandas, weald
table = pandas.read_csv("examples/penguins.csv")
X, y, model = table.drop(columns="species"), table["species"], weald.{model}
start = time.perf_counter()
model.fit(X, y).predict(X)
print(round(time.perf_counter() - start, 1), "s")
"""


MODELS = (
    "RandomForestClassifier(oob_score=True)",
    "HistGradientBoostingClassifier()",
    "GradientBoostingClassifier()",
)


def run() -> None:
    for model in MODELS:
        with tempfile.TemporaryDirectory() as cache:
            for label in "first-ever fit and predict:", "in a second process:":
                print(model, label, end=" ", flush=True)
                command = [sys.executable, "-c", PROGRAM.format(model=model)]
                subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
