"""Default forests beside oneDAL, scikit-learn and fastforest."""

import importlib.util
from collections.abc import Iterable

import weald
from benchmarks.measure import Contender, Result, compare, summarise
from benchmarks.tables import Table, split

LIKE_FOR_LIKE = {"oneDAL": "sklearnex.ensemble", "scikit-learn": "sklearn.ensemble"}
FRAME = "weald, frame"


def run(tables: Iterable[Table], n_threads: int) -> None:
    leads: dict[str, list[dict[str, float]]] = {"RandomForest": [], "ExtraTrees": []}
    print(
        f"{'table':22}{'model':14}{'library':14}{'fit s':>9}{'predict s':>11}{'row us':>9}"
        f"{'peak MB':>9}{'model MB':>10}{'score':>9}"
    )
    for table in tables:
        for family, found in leads.items():
            contenders = _contenders(table, family, n_threads)
            results = compare(contenders)
            for library, result in results.items():
                print(
                    f"{table.name:22}{family:14}{library:14}{result['fit']:9.3f}"
                    f"{result['predict']:11.4f}{result['row'] * 1e6:9.0f}"
                    f"{result['peak'] / 1e6:9.1f}{result['size'] / 1e6:10.2f}{result['score']:9.4f}"
                )
            found.append(_lead(results))
            notes = [f"{name} {ratio:.2f}x" for name, ratio in found[-1].items()]
            if FRAME in results:
                notes.append(f"frame takes {results[FRAME]['fit'] / results['weald']['fit']:.2f}x")
            if FRAME in results and family == "RandomForest":
                notes.append(f"its out-of-bag score {_out_of_bag(contenders[FRAME]):.4f}")
            print(f"{'':36}{', '.join(notes)}", flush=True)
    for family, found in leads.items():
        for name in found[0]:
            summarise(f"{family} {name}", [lead[name] for lead in found])


def _contenders(table: Table, family: str, n_threads: int) -> dict[str, Contender]:
    data, threads = split(table.matrix(), table.y), {"n_jobs": n_threads}
    contenders = {
        label: Contender(module, family + table.task, threads, data)
        for label, module in {"weald": "weald", **LIKE_FOR_LIKE}.items()
        if importlib.util.find_spec(module.partition(".")[0])
    }
    if table.has_strings:
        contenders[FRAME] = Contender(
            "weald", family + table.task, threads, split(table.frame, table.y)
        )
    if family == "RandomForest" and importlib.util.find_spec("fastforest"):
        name = "FastForestClassifier" if table.is_classification else "FastForest"
        contenders["fastforest"] = Contender("fastforest", name, {}, data, seed_name="seed")
    return contenders


def _lead(results: dict[str, Result]) -> dict[str, float]:
    """Times are against the faster like-for-like peer, and memory against scikit-learn."""
    ours, peers = results["weald"], [results[peer] for peer in LIKE_FOR_LIKE if peer in results]
    lead = {name: min(p[name] for p in peers) / ours[name] for name in ("fit", "predict", "row")}
    return lead | {"size": results["scikit-learn"]["size"] / ours["size"]}


def _out_of_bag(contender: Contender) -> float:
    model = getattr(weald, contender.name)(**contender.parameters, oob_score=True, random_state=0)
    return model.fit(*contender.data[:2]).oob_score_
