import argparse
import os
from pathlib import Path

from benchmarks import first_fit, forests, paths
from benchmarks.tables import load_tables
from weald.threads import thread_count

SUITES = "first-fit", "forests", "paths"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--data", type=Path, help="a folder of Parquet tables; else generated ones")
    parser.add_argument("--tables", nargs="+", default=[], help="only these")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--threads", type=int, default=thread_count(None))
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(args.threads)  # fastforest has no parameter for them
    if "first-fit" in args.suites:
        first_fit.run()
    if "forests" in args.suites:
        forests.run(load_tables(args.data, args.tables), args.threads)
    if "paths" in args.suites:
        paths.run(load_tables(args.data, args.tables), args.threads)
