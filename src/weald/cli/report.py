"""The report: one page that needs nothing else, with inline pictures and no script."""

import base64
import html
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from weald import plot
from weald.assess.printing import as_html, cell
from weald.assess.stability import stability
from weald.cli.summary import fit_lines
from weald.estimators.averaging import Averaging
from weald.plot import errors
from weald.tabular.columns import DATE
from weald.tabular.model import CLASSIFICATION
from weald.tabular.study import Study

_DEPENDENCES, _MOST_COLUMNS, _MOST_ROWS = 4, 500, 20_000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; margin: 0 auto;
  max-width: 64rem; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2rem; border-bottom: 1px solid #ccc }
.verdict { font-size: 1.15rem; padding: .8rem 1rem;
  border-left: 6px solid #b36b00; background: #fdf5e8 }
.verdict.good { border-color: #1d7a3a; background: #edf7ef }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1rem }
dt { color: #555 } dd { margin: 0; white-space: pre-wrap }
.table { overflow-x: auto; margin-bottom: 1rem }
table { border-collapse: collapse; font-size: .9rem; overflow-wrap: normal }
th, td { padding: .2rem .8rem .2rem 0; border-bottom: 1px solid #e4e4e4; vertical-align: top }
.pictures { display: grid;
  grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 1rem }
figure { margin: 0 } img { width: 100% } figcaption { font-size: .9rem; color: #555 }
"""


def _text(value: Any) -> str:
    return html.escape(cell(value))


def _picture(
    caption: str, draw: Callable[..., Any], *arguments: Any, height: float = 3.6, **options: Any
) -> str:
    figure, image = Figure((5.2, height), layout="constrained"), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weald"}),
        warnings.catch_warnings(),
    ):
        # The browser has the glyphs that Matplotlib lacks.
        warnings.simplefilter("ignore", UserWarning)
        draw(*arguments, **options, ax=figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    words = _text(caption)
    return f'<figure><img alt="{words}" src="{source}"><figcaption>{words}</figcaption></figure>'


def _pictures(*figures: str) -> str:
    return f'<div class="pictures">{"".join(figures)}</div>'


def _table(rows: list[list[Any]]) -> str:
    return f'<div class="table">{as_html([rows])}</div>'


def _candidates(study: Study) -> str:
    choice, name = study.choice, study.choosing_metric.name
    if not len(choice.scored):
        return as_html(["One model was fitted, as asked."])
    rows = [[each.score, each.family, each.description] for each in choice.candidates]
    words = (
        f"Each was scored on {len(choice.scored):,} training rows that it was not fitted on; "
        f"higher is better."
    )
    if len(rows) > 1:
        words += (
            f" Corrected for having been chosen, the best comes to {cell(choice.corrected_score)}."
        )
    return as_html([words]) + _table([[name, "model", "parameters"], *rows])


def _stability(study: Study, X: Any, y: np.ndarray) -> str:
    spread = study.result.seed_spread
    words = "The spread between seeds was not measured, since it would take another fit."
    if spread is not None:
        words = f"Under another seed the score would move by about {cell(spread)}."
    averages = [
        member for member in study.members if isinstance(member, Averaging) and len(member) > 1
    ]
    if not averages or study.result.rows != "held-out":
        return as_html([words])
    result, whose = (
        stability(averages[0], X, y),
        "The blend's forest" if len(study.members) > 1 else "The model",
    )
    return as_html([words]) + _pictures(
        _picture(f"{whose} as trees are added", plot.tree_curve, result),
        _picture("Its single trees", plot.tree_spread, result),
    )


def _errors(study: Study) -> str:
    data, test, answers = study.data, study.plan.test, study.test_answers
    y, others = (
        data.y[test],
        _table(
            [
                ["other metric", "score"],
                *(
                    [name.replace("_at_k", f" in the top {study.result.k}"), score]
                    for name, score in study.result.metrics.items()
                ),
            ]
        ),
    )
    if data.task != CLASSIFICATION:
        exposures = 1.0 if data.exposures is None else data.exposures[test]
        pair = answers * exposures, y * exposures
        return others + _pictures(
            _picture("Errors against predictions", errors.residuals, *pair),
            _picture(
                "Mean outcomes in tenths of the rows, by prediction", errors.calibration, *pair
            ),
        )
    classes = np.asarray(study.trial.truth.classes)
    predicted = classes[answers.argmax(axis=1)]
    figures = [
        _picture("Rows by their class and the likeliest one", errors.confusion, y, predicted)
    ]
    if study.trial.truth.is_binary:
        label = classes[at := study.trial.truth.positive]
        figures.append(
            _picture(
                f"How often {cell(str(label))} happens, by its probability",
                errors.calibration,
                answers[:, at],
                y == label,
            )
        )
        figures.append(_picture("Gains", plot.gains, study.tested, data.X[test], y, positive=label))
    else:
        caption = "How often the likeliest class is right, by its probability"
        figures.append(_picture(caption, errors.calibration, answers.max(axis=1), y == predicted))
    return others + _pictures(*figures)


def page(study: Study, found: dict[str, Any]) -> str:
    data, rows = study.data, study.plan.test[:: len(study.plan.test) // _MOST_ROWS + 1]
    X, y, dates = data.X[rows], data.y[rows], {c.name for c in data.columns if c.kind == DATE}
    leaders = [name for name in found["importances"] if X[name].count() and name not in dates][
        :_DEPENDENCES
    ]
    facts = "".join(
        f"<dt>{title}</dt><dd>{_text(text)}</dd>"
        for title, text in fit_lines(found)
        if title != "Verdict"
    )
    whose = "the blend's largest member" if len(study.members) > 1 else "the model"
    height = 1 + 0.25 * min(len(study.importance.names), 15)
    readings = [[column.name, column.kind, column.reason] for column in data.columns]
    sections = {
        "Candidates": _candidates(study),
        "Stability": _stability(study, X, y),
        "Errors on the test rows": _errors(study),
        "Importance": _pictures(
            _picture(
                f"What {whose} loses when a column is shuffled",
                plot.importances,
                study.importance,
                height=height,
            )
        ),
        "Partial dependence": _pictures(
            *(
                _picture(
                    f"If every row had one value of {n}",
                    plot.partial_dependence,
                    study.tested,
                    X,
                    n,
                )
                for n in leaders
            )
        ),
        "How each column was read": _table([["column", "as", "because"], *readings[:_MOST_COLUMNS]])
        + as_html(
            [f"And {len(readings) - _MOST_COLUMNS:,} more."] * (len(readings) > _MOST_COLUMNS)
        ),
    }
    title, is_good = (
        f"Predicting {_text(found['target'])}",
        found["beats_baseline"] and not study.rests_on_forward,
    )
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{title}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width, '
        f'initial-scale=1"><style>{_STYLE}</style></head>'
        f"<body><h1>{title}</h1><p "
        f'class="verdict{" good" * bool(is_good)}">{_text(found["verdict"])}</p><dl>{facts}</dl>'
        + "".join(f"<h2>{heading}</h2>{body}" for heading, body in sections.items())
        + "</body></html>"
    )
