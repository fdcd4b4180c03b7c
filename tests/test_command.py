"""`weald fit`, `predict` and `evaluate`."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command import EXAMPLES, PENGUINS, QUICK, found, refusal, run, saved

import weald
from weald.cli import formats
from weald.cli.options import Family

SUBSCRIBERS = EXAMPLES / "subscribers.csv"


def table(n_rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    x, kind = rng.random(n_rows), rng.choice(["ash", "elm", "oak"], n_rows)
    y = 5 * x + 2 * (kind == "elm") + (0.1 + x) * rng.normal(size=n_rows)
    return pl.DataFrame({"x": x, "kind": kind, "noise": rng.normal(size=n_rows), "y": y})


def fit(folder, rows, *options):
    return found("fit", saved(folder, rows), "--target", "y", *options)


def test_the_score_stands_beside_the_baseline_and_the_candidates():
    result = run("fit", PENGUINS, "--target", "Body_Mass_G")
    lines = {line[:10].strip(): line[10:] for line in result.stdout.splitlines()}
    assert lines["Rows"] == "342, 2 skipped for no target"
    assert 0.8 < float(lines["Score"].split()[0]) < 0.95
    assert int(lines["Tried"].split()[0]) > 10
    assert {"Baseline", "Lift", "Seeds", "Matters", "Verdict"} < lines.keys()


@pytest.mark.parametrize("family", list(Family))
def test_one_named_model_is_fitted_saved_and_scored(tmp_path, family):
    result = fit(
        tmp_path,
        table(400),
        "--model",
        family,
        "--param",
        "random_state=3",
        "--out",
        tmp_path / "m",
    )
    assert (result["model"], result["candidates"]) == (family, 1)
    later = found("evaluate", tmp_path / "m", saved(tmp_path, table(seed=1)))
    assert later["score"] == pytest.approx(result["score"], abs=0.12)
    assert later["beats_baseline"]
    assert (
        "was fitted on" in found("evaluate", tmp_path / "m", saved(tmp_path, table(400)))["verdict"]
    )


def test_the_test_rows_take_no_part_in_the_choice(tmp_path):
    rows = table(400).with_columns(part=pl.Series(["Train"] * 300 + ["test"] * 100))
    spoiled = rows.with_columns(
        y=pl.when(pl.col("part") == "test").then(-pl.col("y")).otherwise("y")
    )
    results = [fit(tmp_path, each, "--split", "part") for each in (rows, spoiled)]
    assert results[0]["parameters"] == results[1]["parameters"]
    assert results[0]["score"] > 0.7 > 0 > results[1]["score"]
    apart = fit(
        tmp_path, rows[:300].drop("part"), "--test", saved(tmp_path, rows[300:, ::-1], "test.csv")
    )
    assert apart["score"] == results[0]["score"]


def test_predictions_come_in_order_with_intervals_that_cover(tmp_path, monkeypatch):
    model, out, later = tmp_path / "m", tmp_path / "out.csv", table(3000, 1).with_row_index("key")
    fit(tmp_path, table(), "--out", model)
    monkeypatch.setattr(formats, "_BATCH_CHARACTERS", 20_000)
    retyped = later[:, ::-1].with_columns(pl.col("kind").str.to_uppercase()).rename({"x": " X"})
    path = saved(tmp_path, retyped.write_csv(separator=";", decimal_comma=True))
    assert (
        run("predict", model, path, "--out", out, "--interval", 0.9, "--keep", "key").exit_code == 0
    )
    written = pl.read_csv(out)
    assert written["key"].to_list() == list(range(3000))
    assert written["prediction"].to_list() == weald.load(model).predict(later.to_pandas()).tolist()
    assert later["y"].is_between(written["low"], written["high"]).mean() == pytest.approx(
        0.9, abs=0.03
    )
    assert run("predict", model, path, "--out", tmp_path / "out.parquet").exit_code == 0
    assert pl.read_parquet(tmp_path / "out.parquet").equals(written.select("prediction"))
    assert run("predict", model, saved(tmp_path, later[:0]), "--out", "-").stdout == "prediction\n"


def test_a_model_saved_from_python_predicts_too(tmp_path):
    rows = table(200)
    model = weald.RandomForestRegressor().fit(rows.drop("y"), rows["y"])
    model.save(tmp_path / "m")
    written = run("predict", tmp_path / "m", saved(tmp_path, rows), "--out", "-").stdout
    assert list(map(float, written.split()[1:])) == model.predict(rows.drop("y")).tolist()


def test_a_budget_sets_a_rule_that_the_saved_model_follows(tmp_path):
    options = "--split", "split", "--positive", 1, "--budget", "10%", "--out", tmp_path / "m"
    rule = found("fit", SUBSCRIBERS, "--target", "suspicious", *options)["rule"]
    assert rule["flagged"] == pytest.approx(0.1, abs=0.05)
    assert rule["base_rate"] < rule["precision_interval"][0] < rule["precision"]
    run("predict", tmp_path / "m", SUBSCRIBERS, "--out", tmp_path / "out.csv", "--interval", 0.9)
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["prediction", "probability_0", "probability_1", "in_set_0", "in_set_1"]
    assert (written["prediction"] == (written["probability_1"] >= rule["threshold"])).all()
    assert found("evaluate", tmp_path / "m", SUBSCRIBERS)["rule"]["recall_interval"] == [None, None]


def test_counts_are_rates_times_exposures(tmp_path):
    rng, rows = np.random.default_rng(0), table(6000)
    years = rng.uniform(0.1, 2, 6000)
    rows = rows.with_columns(years=years, y=rng.poisson(years * (0.2 + rows["x"].to_numpy())))
    assert "--task count" in fit(tmp_path, rows, *QUICK)["target_read_as"]
    result = fit(tmp_path, rows, "--exposure", "years", "--out", tmp_path / "m")
    assert (result["task"], result["beats_baseline"]) == ("count", True)
    model = weald.load(tmp_path / "m")
    assert model.predict(rows).sum() == pytest.approx(rows["y"].sum(), rel=0.02)
    assert model.predict(rows.with_columns(years=2 * years)) == pytest.approx(
        2 * model.predict(rows)
    )


def test_a_drifting_table_is_judged_going_forward(tmp_path):
    walk = np.random.default_rng(0).normal(size=1500).cumsum() + np.arange(1500) / 10
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(at) for at in range(1500)]
    rows = table().with_columns(y=walk, day=pl.Series(days))
    dated, timed = fit(tmp_path, rows, *QUICK), fit(tmp_path, rows[::-1], *QUICK, "--time", "day")
    assert dated["score"] > 0.9 > 0.5 > max(dated["forward"]["score"], timed["score"])
    assert "flatter" in dated["verdict"]
    assert fit(tmp_path, rows.drop("day"), *QUICK)["forward"]["order"] == "in row order"
    assert fit(tmp_path, table().sort("y"), *QUICK)["forward"] is None


def test_identifiers_repeats_groups_and_giveaways(tmp_path):
    rows = table(300).with_columns(y=np.random.default_rng(1).normal(size=300))
    thrice = pl.concat([rows] * 3).sample(fraction=1, shuffle=True, seed=0)
    result = fit(
        tmp_path,
        thrice.with_row_index("row").with_columns(code="c" + pl.col("row").cast(str)),
        *QUICK,
    )
    assert result["ignored"].keys() == {"row", "code"}
    assert result["score"] < 0.1
    visits = thrice.with_columns(
        person=pl.col("x").rank("dense"), x=pl.col("x") + np.arange(900) * 1e-9
    )
    assert (
        fit(tmp_path, visits, *QUICK, "--group", "person")["score"]
        < 0.1
        < fit(tmp_path, visits, *QUICK)["score"]
    )
    assert fit(tmp_path, table().with_columns(total=2 * pl.col("y")), *QUICK)["giveaways"] == [
        "total"
    ]


def test_a_time_limit_cuts_the_search_short(tmp_path):
    result = fit(tmp_path, table(), "--time-limit", 0.1)
    assert "time limit" in result["notes"][0]
    assert result["beats_baseline"]


def test_users_text_stays_text(tmp_path):
    rows = table(200).with_columns(
        y=pl.when(pl.col("y") > 3).then(pl.lit("=1+1")).otherwise(pl.lit("-2"))
    )
    path = saved(tmp_path, rows.rename({"x": "@x\x1b[2J"}))
    assert (
        "\x1b"
        not in run(
            "fit", path, "--target", "y", *QUICK, "--category", "y", "--out", tmp_path / "m"
        ).output
    )
    assert "\x1b" not in refusal("fit", path, "--target", "@x\x1b[2K")
    written = pl.read_csv(
        run("predict", tmp_path / "m", path, "--out", "-", "--keep", "@x\x1b[2J").stdout.encode()
    )
    assert set(written["prediction"]) == {"'=1+1", "-2"}
    assert written.columns[0].startswith("'@")


def test_misuse_names_its_cause_and_touches_no_file(tmp_path):
    path = saved(tmp_path, table(100))
    fit(tmp_path, table(100), *QUICK, "--out", model := tmp_path / "m")
    (out := tmp_path / "out.csv").write_text("old")
    broken, start = (
        saved(tmp_path, table(100).with_columns(x=pl.lit("?!")), "b.csv"),
        ["fit", path, "--target", "y"],
    )
    for cause, arguments in {
        "also an input": [*start, "--report", path],
        "also an input or": ["predict", model, path, "--out", model],
        "Did you mean 'noise'": [*start, "--drop", "nose"],
        "no parameter 'depth'": [*start, "--model", "tree", "--param", "depth=3"],
        "two classes": [*start, "--budget", "5%"],
        "such as 10%": [*start, "--budget", "0.1"],
        "numbers 0 or more": [*start, "--weight", "noise"],
        "not a valid scoring": [*start, "--metric", "r3"],
        "line 2 has '?!'": ["predict", model, broken, "--out", out],
        "no column 'x'": ["predict", model, PENGUINS, "--out", out],
        "not a weald model": ["predict", path, path, "--out", out],
    }.items():
        assert cause in refusal(*arguments)
    assert out.read_text() == "old"
    assert pl.read_csv(path.read_bytes()).shape == (100, 4)


def test_help_loads_none_of_the_heavy_libraries():
    program = """
import sys, weald.cli.main
weald.cli.main.app(["fit", "--help"], standalone_mode=False)
print({"numba", "sklearn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("set()\n")


def test_the_largest_seed_is_taken(tmp_path):
    result = fit(tmp_path, table(200), "--model", "boosting", "--seed", 2**32 - 1)
    assert result["seed_spread"] == 0


def test_a_boosters_seed_spread_is_that_of_refits(tmp_path):
    rows = table(1500).with_columns(part=np.repeat(["train", "test"], [1000, 500]))
    options = "--split part --model boosting --param max_features=0.5 --metric neg_brier_score"
    rows = rows.with_columns(y=rows["y"] > rows["y"].median())
    results = [fit(tmp_path, rows, *options.split(), "--seed", seed) for seed in range(0, 40, 2)]
    spread = np.std([result["score"] for result in results], ddof=1)
    assert np.mean([result["seed_spread"] for result in results]) == pytest.approx(spread, rel=0.35)


def test_warmup_leaves_nothing_to_compile():
    assert "kernels are ready" in run("warmup").stdout
    code = (
        "from numba.core import event; import weald\n"
        "with event.install_recorder('numba:run_pass') as passes:\n"
        "    weald.HistGradientBoostingRegressor('absolute_error').fit([[0], [1]], [0, 1])\n"
        "assert not passes.buffer"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("noise", [0, 1])
def test_rows_that_meet_by_chance_are_not_kept_together(tmp_path, noise):
    rng = np.random.default_rng(0)
    level = rng.integers(30, size=3000)
    rows = pl.DataFrame({"kind": [f"k{at}" for at in level]})
    rows = rows.with_columns(y=rng.normal(size=30)[level] * 5 + noise * rng.normal(size=3000))
    assert fit(tmp_path, rows, *QUICK)["score"] > 0.9


def test_a_files_first_rows_settle_its_spelling(tmp_path, monkeypatch):
    days = [f"{day}/3/2024" for day in range(1, 29)]
    fit(
        tmp_path,
        pl.DataFrame({"day": days, "y": np.arange(28) / 3}),
        *QUICK,
        "--out",
        tmp_path / "m",
    )
    monkeypatch.setattr(formats, "_BATCH_CHARACTERS", 100)
    new = saved(tmp_path, "day,z\n" + "3/4/2024,1\n,\n" * 20 + "3/25/2024,1\n")
    given = "predict", tmp_path / "m", new, "--out", "-"
    assert "line 42 has '3/25/2024'" in refusal(*given)
    assert "20 row(s) of empty cells" in run(*given, "--dates", "month-first").stderr
    stray = saved(tmp_path, "x;y\n" + "1.250;1\n2.375;2\n" * 10 + "3,5;1\n")
    assert "line 22 has '3,5'" in refusal("fit", stray, "--target", "y", "--decimal", ".")


def test_a_folder_is_one_table_and_ruined_columns_get_a_note(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for seed in range(2):
        table(200, seed).write_parquet(folder / f"{seed}.parquet")
    assert found("fit", folder, "--target", "y", *QUICK, "--out", tmp_path / "m")["rows"] == 400
    assert run("predict", tmp_path / "m", folder, "--out", "-").stdout.count("\n") == 401
    assert "part of an input" in refusal(
        "predict", tmp_path / "m", folder, "--out", folder / "0.parquet"
    )
    ruined = saved(tmp_path, table(50).with_columns(x=None, kind=pl.lit("A")))
    notes = run("predict", tmp_path / "m", ruined, "--out", "-").stderr
    assert "No row has a value in ['x']" in notes
    assert "such as 'A', in 100% of the rows" in notes


def test_a_column_that_only_a_later_file_has_is_not_dropped_in_silence(tmp_path):
    table(50).drop("kind").write_parquet(tmp_path / "a.parquet")
    table(50).write_parquet(tmp_path / "b.parquet")
    assert "only some have 'kind'" in refusal("fit", tmp_path, "--target", "y", *QUICK)


def test_categories_are_not_chosen_by_a_parameter(tmp_path):
    given = "--target", "y", *QUICK, "--param", "categorical_features=[0]"
    assert "--category" in refusal("fit", saved(tmp_path, table(50)), *given)


def test_a_boolean_target_may_be_named_as_a_category(tmp_path):
    table(200).with_columns(pl.col("y") > 3).write_parquet(path := tmp_path / "a.parquet")
    assert found("fit", path, "--target", "y", "--category", "y", *QUICK)["score"] > 0.6


def test_evaluate_reads_groups_and_blanks_as_the_fit_does(tmp_path):
    rows = table(400).with_columns(
        kind=pl.when(pl.col("x") < 0.2).then(pl.lit("?")).otherwise("kind")
    )
    fit(tmp_path, rows, *QUICK, "--out", tmp_path / "m")
    names = [f"Firm {at // 10}" for at in range(400)]
    mixed = [name.upper() if at % 2 else name for at, name in enumerate(names)]
    clean, typed = (
        found("evaluate", tmp_path / "m", path, "--group", "firm")
        for at, each in enumerate([names, mixed])
        for path in [
            saved(
                tmp_path, rows.with_columns(y=pl.col("y") + 0.01, firm=pl.Series(each)), f"{at}.csv"
            )
        ]
    )
    assert clean["interval"] == pytest.approx(typed["interval"])
    assert not clean["notes"]


def test_using_a_saved_model_imports_none_of_the_slow_libraries(tmp_path):
    fit(tmp_path, table(100), *QUICK, "--out", tmp_path / "m")
    program = """
import sys, sklearn.base, scipy.special
before = set(sys.modules)
from weald.cli.main import app
app(sys.argv[1:], standalone_mode=False)
assert not {"scipy.stats", "sklearn.metrics"} & (set(sys.modules) - before)
"""
    given = tmp_path / "m", saved(tmp_path, table(100, seed=1))
    for command in ["predict", "--out", "-"], ["evaluate"]:
        done = subprocess.run(
            [sys.executable, "-c", program, *command, *given], capture_output=True
        )
        assert done.returncode == 0, done.stderr


def test_a_named_model_with_many_test_rows_calibrates_on_those_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("weald.tabular.study._ENOUGH_TO_CALIBRATE", 300)
    monkeypatch.delattr("weald.tabular.study.choose")
    fit(tmp_path, table(), *QUICK, "--out", tmp_path / "m", "--report", tmp_path / "r.html")
    fresh = table(seed=1)
    low, high = weald.load(tmp_path / "m").predict_interval(fresh).T
    assert 0.85 < ((fresh["y"] >= low) & (fresh["y"] <= high)).mean() < 0.95
