import argparse
import itertools
import os
from pathlib import Path

from benchmarks import (
    assessment,
    cluster,
    command,
    explanations,
    files,
    first_fit,
    forests,
    histograms,
    paths,
    rounds,
    scaling,
    simulations,
    wide,
)
from benchmarks.tables import large_tables, load_tables
from weald.threads import thread_count

# Each suite, and whether it also takes the two large generated tables.
SUITES = {
    "first-fit": (lambda *_: first_fit.run(), False),
    "forests": (forests.run, False),
    "paths": (paths.run, False),
    "histograms": (histograms.run, True),
    "rounds": (rounds.run, True),
    "busy": (rounds.run_busy, False),
    "simulations": (lambda *_: simulations.run(), False),
    "spreads": (assessment.run_spreads, False),
    "search": (assessment.run_search, False),
    "assessment": (assessment.run_costs, False),
    "shap": (explanations.run_shap, False),
    "importance": (explanations.run_importance, False),
    "quantiles": (explanations.run_quantiles, False),
    "coverage": (explanations.run_coverage, False),
    "files": (files.run_files, False),
    "exports": (files.run_exports, False),
    "command": (command.run, False),
    "streaming": (lambda *_: command.run_streaming(), False),
    "shapes": (lambda _, n: wide.run_shapes(args.shapes, args.sizes, n), False),
    "calls": (lambda _, n: wide.run_calls(args.sizes, n), False),
    "scaling": (lambda *_: scaling.run(), False),
    "cluster": (lambda *_: cluster.run_speed(), False),
    "traffic": (lambda *_: cluster.run_traffic(), False),
    "beyond-memory": (lambda *_: cluster.run_beyond_memory(), False),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables; else generated ones")
    parser.add_argument("--tables", nargs="+", default=[], help="only these")
    parser.add_argument("--shapes", nargs="+", choices=wide.SHAPES, default=[], help="only these")
    parser.add_argument("--sizes", nargs="+", type=int, choices=wide.SIZES, default=[*wide.SIZES])
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--threads", type=int, default=thread_count(None))
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(args.threads)  # fastforest has no parameter for them
    os.environ["OMP_NUM_THREADS"] = str(args.threads)  # nor has scikit-learn's histogram booster
    for run, takes_large in map(SUITES.get, args.suites):
        large = large_tables(args.tables) if takes_large else ()
        run(itertools.chain(load_tables(args.data, args.tables), large), args.threads)
