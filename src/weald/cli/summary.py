"""A study's findings, as plain values and as lines for a person."""

from collections import Counter
from typing import Any

import numpy as np

from weald.assess.evaluation import Evaluation
from weald.assess.printing import cell
from weald.tabular.checks import count_totals, rule_results
from weald.tabular.columns import IGNORED
from weald.tabular.model import COUNT
from weald.tabular.study import Study

_LISTED = 5
Lines = list[tuple[str, str]]


def scores_of(result: Evaluation) -> dict[str, Any]:
    names = "metric score interval baseline lift lift_interval seed_spread metrics "
    names += "beats_baseline verdict"
    return {name: getattr(result, name) for name in names.split()} | {"test_rows": result.n_rows}


def findings(study: Study, notes: list[str], saved: str | None) -> dict[str, Any]:
    data, plan, ranks = study.data, study.plan, study.importance
    found = {
        "task": data.task,
        "target": data.target.name,
        "target_read_as": data.reading,
        "rows": data.n_read,
        "rows_without_target": data.n_read - study.n_labelled,
        "columns": {column.name: column.kind for column in data.columns},
        "ignored": {
            column.name: column.reason for column in data.columns if column.kind == IGNORED
        },
        "model": study.winner.family,
        "parameters": study.winner.description,
        "candidates": len(study.choice.candidates),
        "training_rows": study.n_training,
        "test_rows_are": plan.how,
        **scores_of(study.result),
        "verdict": study.verdict,
        "forward": study.forward and scores_of(study.forward) | {"order": study.order},
        "importances": {
            ranks.names[at]: ranks.values[at] for at in np.argsort(-ranks.values, kind="stable")
        },
        "rule": None,
        "totals": None,
        "giveaways": study.giveaways,
        "saved": saved,
    }
    if study.forward is not None and study.rests_on_forward:
        found["beats_baseline"] = study.forward.beats_baseline
    if (rule := study.rule) is not None:
        is_flagged = study.test_answers[:, study.truth.positive] >= rule.threshold
        found["rule"] = rule_results(rule, is_flagged, data.y[plan.test] == rule.positive)
    if data.task == COUNT:
        exposures = None if data.exposures is None else data.exposures[plan.test]
        found["totals"] = count_totals(study.test_answers, data.y[plan.test], exposures)
    notes = [*notes, *study.notes]
    notes += [
        f"{name!r} alone all but gives the target away. If it is not known in advance, --drop it."
        for name in study.giveaways
    ]
    if plan.units is not None and plan.how == "drawn at random" and study.n_labelled == len(data.y):
        notes.append(
            f"{len(plan.units) - plan.units.max() - 1:,} rows repeat others, and stayed "
            "on their side of each split."
        )
    return found | {"notes": notes}


def _interval(interval: Any) -> str:
    return f"95% interval {cell(tuple(interval))}"


def score_lines(found: dict[str, Any]) -> Lines:
    flat = {"classification": "the class shares", "regression": "the mean", "count": "a flat rate"}
    lines = [
        ("Score", f"{cell(found['score'])}  {found['metric']}, {_interval(found['interval'])}"),
        ("Baseline", f"{cell(found['baseline'])}  always answering {flat[found['task']]}"),
        ("Lift", f"{cell(found['lift'])}  {_interval(found['lift_interval'])}"),
    ]
    if rule := found.get("rule"):
        lines += [
            (
                "Rule",
                f"flag {rule['positive']!r} from probability {rule['threshold']:.3f}: "
                f"{rule['flagged']:.1%} of these rows",
            ),
            (
                "Precision",
                f"{cell(rule['precision'])}  {_interval(rule['precision_interval'])}; by "
                f"chance {cell(rule['base_rate'])}",
            ),
            ("Recall", f"{cell(rule['recall'])}  {_interval(rule['recall_interval'])}"),
        ]
    if totals := found.get("totals"):
        lines.append(
            ("Totals", f"{totals['predicted']:,.1f} predicted, {totals['actual']:,.1f} actual")
        )
    return lines


def row_line(found: dict[str, Any]) -> tuple[str, str]:
    n_skipped = found["rows_without_target"]
    return "Rows", f"{found['rows'] - n_skipped:,}" + f", {n_skipped:,} skipped for no target" * (
        n_skipped > 0
    )


def closing_lines(found: dict[str, Any]) -> Lines:
    return [("Verdict", found["verdict"]), *(("Note", note) for note in found["notes"])]


def fit_lines(found: dict[str, Any]) -> Lines:
    kinds = Counter(found["columns"].values())
    ignored = [f"{name!r} ({reason})" for name, reason in found["ignored"].items()]
    n_candidates, spread, forward = found["candidates"], found["seed_spread"], found["forward"]
    lines = [
        row_line(found),
        ("Columns", ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())),
        *[("Ignored", ", ".join(ignored[:_LISTED]) + ", …" * (len(ignored) > _LISTED))]
        * bool(ignored),
        ("Target", f"{found['target']!r}, read as {found['target_read_as']}"),
        ("Model", f"{found['model']}: {found['parameters']}"),
        (
            "Tried",
            f"{n_candidates} candidate{'s' * (n_candidates > 1)}, on "
            f"{found['training_rows']:,} rows",
        ),
        ("Tested", f"once, on {found['test_rows']:,} other rows ({found['test_rows_are']})"),
        *score_lines(found),
        (
            "Seeds",
            "not measured"
            if spread is None
            else f"{cell(spread)}  spread of the score between them",
        ),
    ]
    if forward:
        lines.append(
            (
                "Forward",
                f"{cell(forward['score'])}  {forward['order']}, {_interval(forward['interval'])}",
            )
        )
    lines.append(("Matters", ", ".join(map(repr, list(found["importances"])[:_LISTED]))))
    if found["saved"]:
        lines.append(("Saved", f"{found['saved']!r}, refitted on all rows, test rows included"))
    return lines + closing_lines(found)


def as_lines(lines: Lines) -> str:
    return "\n".join(f"{title:10}{cell(text)}" for title, text in lines)
