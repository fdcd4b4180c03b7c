"""Histogram boosting beside LightGBM, XGBoost and scikit-learn, and oneDAL's prediction."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from benchmarks.measure import Contender, compare, summarise
from benchmarks.tables import Table, split

FRAME = "weald, frame"
_LIGHT = {"num_leaves": 31, "max_bin": 255, "learning_rate": 0.1, "verbose": -1}
_XGB = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "max_bin": 255, "eta": 0.1}
_ALL_ROUNDS = {"early_stopping": False}
PEERS = {
    "LightGBM": ("lightgbm", "LGBM", _LIGHT),
    "quantized": ("lightgbm", "LGBM", _LIGHT | {"use_quantized_grad": True}),
    "XGBoost": ("xgboost", "XGB", _XGB),
    "scikit-learn": ("sklearn.ensemble", "HistGradientBoosting", _ALL_ROUNDS),
}


def run(tables: Iterable[Table], n_threads: int) -> None:
    leads = defaultdict(list)
    print(
        f"{'table':22}{'library':14}{'fit s':>9}{'predict s':>11}{'row us':>9}"
        f"{'peak MB':>9}{'loss':>12}"
    )
    for table in tables:
        contenders = _contenders(table, n_threads)
        results = compare(contenders)
        for library, result in results.items():
            print(
                f"{table.name:22}{library:14}{result['fit']:9.3f}{result['predict']:11.4f}"
                f"{result['row'] * 1e6:9.0f}{result['peak'] / 1e6:9.1f}{result['score']:12.5g}"
            )
        ours, xgboost = results["weald"], results["XGBoost"]
        lead = {
            "fit": min(results[peer]["fit"] for peer in PEERS) / ours["fit"],
            "loss over LightGBM's": ours["score"] / results["LightGBM"]["score"],
            "predict": xgboost["predict"] / ours["predict"],
            "row": xgboost["row"] / ours["row"],
        }
        if "converted" in results["LightGBM"].runs[0]:
            lead["predict against oneDAL"] = results["LightGBM"]["converted"] / ours["predict"]
        if FRAME in results:
            lead["frame's loss over codes'"] = results[FRAME]["score"] / ours["score"]
        print(
            f"{'':22}{', '.join(f'{name} {ratio:.3f}' for name, ratio in lead.items())}", flush=True
        )
        for name, ratio in lead.items():
            leads[name].append(ratio)
    for name, ratios in leads.items():
        summarise(f"Histogram boosting {name}", ratios)


def _contenders(table: Table, n_threads: int) -> dict[str, Contender]:
    data, ours = split(table.matrix(), table.y), ("weald", "HistGradientBoosting", _ALL_ROUNDS)

    def contender(module: str, family: str, parameters: dict[str, Any], data: Any) -> Contender:
        threads = {} if module.startswith("sklearn") else {"n_jobs": n_threads}
        return Contender(module, family + table.task, parameters | threads, data, scores_loss=True)

    contenders = {name: contender(*each, data) for name, each in ({"weald": ours} | PEERS).items()}
    if table.has_strings:
        contenders[FRAME] = contender(*ours, split(table.frame, table.y))
    return contenders
