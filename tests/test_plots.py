"""The pictures show their numbers, and the gallery runs."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.inspection import partial_dependence

import weald

plt.switch_backend("agg")
EXAMPLES = Path(__file__).parent.parent / "examples"
AWKWARD = r"_$\oops$"  # Matplotlib would hide it from a legend, and fail to read it as a formula
RNG = np.random.default_rng(0)
X = pd.DataFrame({AWKWARD: RNG.normal(size=300), "kind": RNG.choice([AWKWARD, "b", "c"], 300)})
Y = np.where((X["kind"] == "b") | (X[AWKWARD] > 1), AWKWARD, "other")
FOREST = weald.RandomForestClassifier(30, random_state=0)


@pytest.fixture(autouse=True)
def _every_figure_can_be_drawn():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_the_gallery_runs(script, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    runpy.run_path(script)
    assert all(ax.has_data() for ax in plt.gcf().axes)


def test_rules_name_levels_and_where_missing_values_go():
    table = pd.DataFrame({"wood": ["ash", "elm", "oak"] * 4, "age": [1, 1, 1, 5, 5, 5] * 2})
    tree = weald.DecisionTreeRegressor().fit(
        table, np.where(table["wood"] == "elm", 9, table["age"] > 3)
    )
    assert weald.plot.tree_text(tree).splitlines() == [
        "wood in {ash, oak} or missing",
        "|   age <= 3: 0, 4 rows",
        "|   age > 3 or missing: 1, 4 rows",
        "wood in {elm}: 9, 4 rows",
    ]
    boxes = [text.get_text().replace("\n", " ") for text in weald.plot.tree(tree, 1).texts]
    assert boxes[1:] == ["wood in {ash, oak} or missing → 0.5 8 rows …", "wood in {elm} → 9 4 rows"]


def test_bars_and_dots_are_the_results_values():
    model, (_, ax) = FOREST.fit(X, Y), plt.subplots()
    result, shap = weald.importance(model, X, Y), weald.shap_values(model, X)
    assert weald.plot.importances(result, ax=ax) is ax
    assert [bar.get_width() for bar in ax.patches] == sorted(result.values)
    dots = np.vstack([each.get_offsets() for each in weald.plot.shap_summary(shap).collections])
    assert sorted(dots[:, 0]) == sorted(shap.values[:, :, 1].ravel())


def test_curves_are_the_results_values():
    result = weald.stability(FOREST.fit(X, Y), X, Y)
    assert (weald.plot.tree_curve(result).lines[0].get_ydata() == result.curve.score).all()
    assert sum(bar.get_height() for bar in weald.plot.tree_spread(result).patches) == 30
    taken, found = weald.plot.gains(FOREST, X, Y, positive=AWKWARD).lines[0].get_data()
    expected = weald.evaluate(FOREST, X, Y, oob=True, positive=AWKWARD).metrics["recall_at_k"]
    assert np.interp(0.1, taken, found) == pytest.approx(expected)


def test_the_heat_map_shows_the_best_over_the_other_parameters():
    grid = {"max_depth": [1, 2, None], "max_features": [1, 2], "min_samples_split": [2, 99]}
    search = weald.EnsembleSearch(FOREST, grid).fit(X, Y)
    cells = weald.plot.search_grid(search).images[0].get_array()
    assert (cells == search.cv_results_["mean_test_score"].reshape(3, 2, 2).max(axis=2).T).all()


def test_partial_dependence_is_scikit_learns():
    model = FOREST.fit(X, Y)
    values, means = weald.plot.partial_dependence(model, X, AWKWARD).lines[0].get_data()
    assert means == pytest.approx(
        partial_dependence(model, X, [AWKWARD], custom_values={AWKWARD: values}).average[0]
    )
    ax = weald.plot.partial_dependence(model, X, "kind")
    assert ax.get_yticklabels()[ax.lines[0].get_xdata().argmin()].get_text() == "b"


def test_surfaces_show_the_round_asked_for():
    table = pd.DataFrame({AWKWARD: X[AWKWARD], "other": RNG.normal(size=300)})
    model = weald.GradientBoostingRegressor(max_depth=1, n_estimators=9).fit(
        table, table.sum(axis=1)
    )
    images = [weald.plot.decision_boundary(model, table, n_rounds=n).images[0] for n in (1, None)]
    assert len(np.unique(images[0].get_array())) == 2 < len(np.unique(images[1].get_array()))
    assert len(weald.plot.decision_boundary(FOREST.fit(table, Y), table, Y).get_legend().texts) == 2
    with pytest.raises(ValueError, match="no round 10"):
        weald.plot.decision_boundary(model, table, n_rounds=10)
    with pytest.raises(ValueError, match="2 numeric columns"):
        weald.plot.decision_boundary(model, X)


def test_sparse_missing_cells_stay_in_their_rows():
    table = np.where(RNG.random((200, 2)) < 0.3, np.nan, RNG.random((200, 2)))
    model = weald.DecisionTreeRegressor().fit(table, np.isnan(table[:, 0]))
    assert (
        np.ptp(
            weald.plot.partial_dependence(model, scipy.sparse.csr_array(table), 1)
            .lines[0]
            .get_ydata()
        )
        == 0
    )


def test_a_boosters_summary_is_for_the_class_asked_for():
    shap = weald.shap_values(weald.AdaBoostClassifier().fit(X, Y), X)
    dots = [
        weald.plot.shap_summary(shap, output=c).collections[0].get_offsets() for c in np.unique(Y)
    ]
    assert (dots[0][:, 0] == -dots[1][:, 0]).all()


def test_a_forests_tree_shows_the_forests_labels():
    assert "other" in weald.plot.tree_text(FOREST.fit(X, Y).estimators_[0])
