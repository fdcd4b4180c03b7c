"""Bagging, single trees and the forests' other options, beside scikit-learn."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.measure import Contender, compare, summarise
from benchmarks.tables import Table, split

N_TREES = 20
MOST_ROWS, MOST_CELLS = 50_000, 10**7  # scikit-learn takes hours to prune larger tables

Case = tuple[str, str, dict[str, Any], Any, np.ndarray]  # path, class, parameters, X, y


def run(tables: Iterable[Table], n_threads: int) -> None:
    leads = defaultdict(list)
    print(f"{'table':22}{'path':16}{'fit s':>9}{'theirs':>9}{'lead':>8}{'score':>9}{'theirs':>9}")
    for table, (path, name, parameters, X, y) in _every_case(tables):
        module = "sklearn.tree"
        if path != "single tree":
            module = "sklearn.ensemble"
            parameters |= {"n_estimators": N_TREES, "n_jobs": n_threads}
        contenders = {m: Contender(m, name, parameters, split(X, y)) for m in ("weald", module)}
        ours, theirs = compare(contenders, sizes=False).values()
        leads[path].append(theirs["fit"] / ours["fit"])
        print(
            f"{table:22}{path:16}{ours['fit']:9.3f}{theirs['fit']:9.3f}{leads[path][-1]:7.1f}x"
            f"{ours['score']:9.4f}{theirs['score']:9.4f}",
            flush=True,
        )
    for path, ratios in leads.items():
        summarise(path, ratios)


def _every_case(tables: Iterable[Table]) -> Iterator[tuple[str, Case]]:
    for table in tables:
        if len(table.y) <= MOST_ROWS and table.frame.size <= MOST_CELLS:
            yield from ((table.name, case) for case in _cases(table))
    yield "100,000 x 50,000", ("sparse", "RandomForestClassifier", {}, *_word_counts())


def _cases(table: Table) -> Iterator[Case]:
    X, y = table.matrix(), table.y
    forest = "RandomForest" + table.task
    yield "bagged trees", "Bagging" + table.task, {}, X, y
    yield "single tree", "DecisionTree" + table.task, {}, X, y
    # The column with the most values becomes a second target.
    column = int(np.argmax([len(np.unique(cells)) for cells in X[:1000].T]))
    second = X[:, column]
    if table.is_classification:
        yield "entropy", forest, {"criterion": "entropy"}, X, y
        second = (second > np.median(second)).astype(int)
    else:
        yield "poisson", forest, {"criterion": "poisson"}, X, y - y.min()
        yield "absolute error", forest, {"criterion": "absolute_error"}, X, y
        second = second / second.std() * y.std()
    yield "multi-output", forest, {}, np.delete(X, column, axis=1), np.column_stack([y, second])
    yield "pruning", forest, {"ccp_alpha": 1e-5 * (1 if table.is_classification else y.var())}, X, y


def _word_counts() -> tuple[Any, np.ndarray]:
    """100,000 training rows of 50 words from a Zipf-like vocabulary of 50,000."""
    rng, n_rows, n_words = np.random.default_rng(0), 125_000, 50_000
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), 50)
    words = (n_words ** rng.random(len(rows))).astype(np.int32)
    X = scipy.sparse.csr_array((np.ones(len(rows)), (rows, words)), (n_rows, n_words))
    leaning = X @ rng.normal(size=n_words)
    return X, (leaning > np.median(leaning)).astype(int)
