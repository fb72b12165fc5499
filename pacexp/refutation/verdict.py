"""Run the fresh trials that decide a refutation, and gather its tables, document and figure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pacexp._core.schema import FALSE_ALARM
from pacexp.engine.tables import frames
from pacexp.refutation.cases import OUT_OF_TIME, Run, Runner
from pacexp.refutation.evidence import Evidence
from pacexp.refutation.replay import replay_command
from pacexp.refutation.search import Search
from pacexp.refutation.wording import findings, omissions
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.plan import described

#: The share of the time budget after which no chunk of trials begins.
_LAST_SHARE = 0.97


def _effort(runner: Runner) -> dict[str, Any]:
    return {
        "dropped": sum(not row["trials"] for row in runner.dropped),
        "out_of_time": any(row["reason"] == OUT_OF_TIME for row in runner.dropped),
    }


def _tables(**rows: list[dict[str, Any]]) -> dict[str, pd.DataFrame]:
    return {name: pd.DataFrame(own) for name, own in rows.items() if own}


def not_tested(search: Search, reason: str) -> Result:
    runner = search.runner
    learners = " or ".join(dict.fromkeys(repr(variant.learner) for variant in search.space.variants))
    document = {"bound": runner.bound.name, "verdict": "not tested", "reason": reason} | _effort(runner)
    notes = [f"NOT TESTED: {runner.bound.name} was tested in no case for {learners}: {reason}."]
    return Result(
        tables=_tables(dropped=runner.dropped),
        documents={"refutation": document},
        notes=notes + omissions(runner.dropped),
    )


def confirm(search: Search, further: Sequence[Evidence], runs: Sequence[Run]) -> Result:
    runner, bound = search.runner, search.runner.bound
    measured = zip(runs, runner.points(runs, _LAST_SHARE), strict=True)
    tested = [(run.case, replace(point, keys=run.case.keys)) for run, point in measured if point]
    if not tested:
        late = ["the time budget ran out"] if _effort(runner)["out_of_time"] else []
        return not_tested(search, [*late, *runner.refusals, "every case costs too much"][0])

    level = FALSE_ALARM / len(runs)
    fresh = [Evidence.of(bound, case, point) for case, point in tested]
    rows = [each.deciding_row(level) for each in fresh]
    failed = [row["p_value"] <= level for row in rows]
    worst = max(range(len(rows)), key=lambda index: (failed[index], fresh[index].severity))
    case = fresh[worst].case
    searched = [each.row() | {"round": search.rounds[place]} for place, each in search.scored.items()]
    followed = [each.row() for each in further]
    document = {
        "bound": bound.name,
        "mode": bound.mode,
        "loss": bound.loss,
        "delta": search.space.delta,
        "verdict": "refuted" if any(failed) else "not refuted",
        "worst_case": rows[worst] | {"learner": repr(case.variant.learner)},
        "multiplier": max(row["multiplier"] for row in rows),
        "vacuous": all(point.audit[0]["verdict"] == "vacuous" for _, point in tested),
        "replay": replay_command(case, bound, fresh[worst].claim.trials, runner.options),
        "cases": len(searched),
        "families": list(dict.fromkeys(row["family"] for row in searched)),
        "search_trials": sum(row["trials"] for row in searched),
        "fresh_trials": sum(row["trials"] for row in rows),
        "false_alarm": FALSE_ALARM,
    } | _effort(runner)
    tables = _tables(confirmation=rows, search=searched, follow_up=followed, dropped=runner.dropped)
    result = Result(
        *frames([point for _, point in tested]), tables=tables, documents={"refutation": document}
    )
    audited = result.audit["audited"].iloc[worst]
    return replace(
        result,
        figures=[_figure(bound.title, document, case.keys)],
        notes=findings(document, audited, tables)
        + omissions(runner.dropped)
        + [f"Replay: {document['replay']}"],
        info={"seed": search.space.seed, "delta": search.space.delta, "bound": bound.name}
        | described([], [bound], [bound.measured_loss]),
    )


def _figure(title: str, document: dict[str, Any], worst: dict[str, Any]) -> Figure:
    where = f"{worst['family'].replace('_', ' ')}, m = {worst['m']:,}"
    panels = [
        Panel("slack_search", "The hardest case found at each size"),
        Panel("claim", f"Fresh trials: {where}", worst),
    ]
    return Figure("refutation", panels, f"{title}: {document['verdict']}")
