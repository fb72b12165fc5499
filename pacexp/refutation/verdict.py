"""Run the fresh trials that decide a refutation, and report it in tables, sentences and a command."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import oslex
import pandas as pd

from pacexp._core.schema import FALSE_ALARM
from pacexp._core.wording import counted
from pacexp.bounds.declaration import Bound, shipped_bounds
from pacexp.distributions.registry import registered
from pacexp.engine.options import RunOptions
from pacexp.engine.tables import frames
from pacexp.refutation.battery import GIVEN
from pacexp.refutation.cases import OUT_OF_TIME, TOO_COSTLY, Case, Run, Runner
from pacexp.refutation.evidence import POWER, Evidence
from pacexp.refutation.search import Search
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.plan import described

#: The share of the time budget after which no chunk of trials begins.
_LAST_SHARE = 0.97
#: The keys of the user's command that a replay sets itself, or does not need.
_REPLACED = ("sizes", "trials", "seed", "sweep", "families", "rounds", "replay", "extend", "time_budget")


def confirm(search: Search, further: Sequence[Evidence], runs: Sequence[Run]) -> Result:
    """Test the bound on the fresh `runs`, which alone decide. `further` is the follow-up's evidence."""
    runner, bound = search.runner, search.runner.bound
    measured = zip(runs, runner.points(runs, _LAST_SHARE), strict=True)
    tested = [(run.case, replace(point, keys=run.case.keys)) for run, point in measured if point]
    if not tested:
        late = ["the time budget ran out"] if _dropped_summary(runner)["out_of_time"] else []
        return not_tested(search, [*late, *runner.refusals, "every case costs too much"][0])

    level = FALSE_ALARM / len(runs)
    fresh = [Evidence.of(bound, case, point) for case, point in tested]
    rows = [each.confirmation_row(level) for each in fresh]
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
        "replay": _replay_command(case, bound, fresh[worst].claim.trials, runner.options),
        "cases": len(searched),
        "families": list(dict.fromkeys(row["family"] for row in searched)),
        "search_trials": sum(row["trials"] for row in searched),
        "fresh_trials": sum(row["trials"] for row in rows),
        "false_alarm": FALSE_ALARM,
    } | _dropped_summary(runner)
    tables = _tables(confirmation=rows, search=searched, follow_up=followed, dropped=runner.dropped)
    result = Result(
        *frames([point for _, point in tested]), tables=tables, documents={"refutation": document}
    )
    audited = result.audit["audited"].iloc[worst]
    return replace(
        result,
        figures=[_figure(bound.title, document, case.keys)],
        notes=_finding_notes(document, audited, tables)
        + _dropped_notes(runner.dropped)
        + [f"Replay: {document['replay']}"],
        info={"seed": search.space.seed, "delta": search.space.delta, "bound": bound.name}
        | described([], [bound], [bound.measured_loss]),
    )


def not_tested(search: Search, reason: str) -> Result:
    runner = search.runner
    learners = " or ".join(dict.fromkeys(repr(variant.learner) for variant in search.space.variants))
    document = {"bound": runner.bound.name, "verdict": "not tested", "reason": reason} | _dropped_summary(
        runner
    )
    notes = [f"NOT TESTED: {runner.bound.name} was tested in no case for {learners}: {reason}."]
    return Result(
        tables=_tables(dropped=runner.dropped),
        documents={"refutation": document},
        notes=notes + _dropped_notes(runner.dropped),
    )


def _dropped_summary(runner: Runner) -> dict[str, Any]:
    return {
        "dropped": sum(not row["trials"] for row in runner.dropped),
        "out_of_time": any(row["reason"] == OUT_OF_TIME for row in runner.dropped),
    }


def _tables(**rows: list[dict[str, Any]]) -> dict[str, pd.DataFrame]:
    return {name: pd.DataFrame(own) for name, own in rows.items() if own}


def _figure(title: str, document: dict[str, Any], worst: dict[str, Any]) -> Figure:
    where = f"{worst['family'].replace('_', ' ')}, m = {worst['m']:,}"
    panels = [
        Panel("slack_search", "The hardest case found at each size"),
        Panel("claim", f"Fresh trials: {where}", worst),
    ]
    return Figure("refutation", panels, f"{title}: {document['verdict']}")


def _finding_notes(document: dict[str, Any], audited: str, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    case, audited = document["worst_case"], audited.replace("_", " ")
    where = f"{case['learner']} on {case['distribution']} at m = {case['m']:,}"
    if other_delta := case["delta"] != document["delta"]:
        where += f" and δ = {case['delta']:g}"
    there = f"There, {_evidence_text(document, audited)}."
    if document["verdict"] == "refuted":
        notes = [
            f"REFUTED: {document['bound']} is false for {where}.",
            there,
            *_search_notes(document, tables),
        ]
        if other_delta:
            notes.append(f"If it is meant for δ = {document['delta']:g} alone, turn `extend` off.")
    else:
        notes = [
            f"NOT REFUTED: no counterexample to {document['bound']} was found, which is no proof. "
            f"It came closest for {where}.",
            f"{there} {_power_text(document, audited)}",
            *_search_notes(document, tables),
        ]
        if document["vacuous"]:
            notes.append("It was vacuous in every case that had fresh trials, so its passing says little.")
    if math.isinf(multiplier := document["multiplier"]):
        notes.append("No multiple of its slack survives: it fails where it leaves no slack.")
    elif not math.isnan(multiplier):
        notes.append(f"The smallest multiplier of its slack that survives these cases is {multiplier:.3g}.")
    return notes


def _dropped_notes(dropped: Sequence[dict[str, Any]]) -> list[str]:
    def cases(reason: str) -> str:
        rows = [row for row in dropped if row["reason"] == reason]
        families = ", ".join(dict.fromkeys(row["family"] for row in rows))
        return (
            f"{counted(len(rows), 'case')} {_sizes_text(row['m'] for row in rows)}, in {families}"
            if rows
            else ""
        )

    notes = []
    if costly := cases(TOO_COSTLY):
        notes.append(f"Dropped as too costly: {costly}. The table `dropped` lists them.")
    if late := cases(OUT_OF_TIME):
        notes.append(
            f"The time budget dropped or shortened {late}. Another run may stop elsewhere; "
            "a larger `time_budget` finishes the search."
        )
    return notes


def _evidence_text(document: dict[str, Any], audited: str) -> str:
    case, mode = document["worst_case"], document["mode"]
    interval = f"[{case['rate_low']:.3g}, {case['rate_high']:.3g}]"
    side = "below" if mode == "LOW" else "above"
    rate = (
        f"the {audited} is {side} it in {case['violations']:,} of {case['trials']:,} fresh trials, a rate of "
        f"{case['violation_rate']:.3g} with the exact 95% interval {interval}"
    )
    if mode in ("HP", "SURE"):
        return f"{rate}, where it allows {case['delta'] if mode == 'HP' else 0:g}"
    means = f"the mean {audited} is {case['mean_measured']:.4g} and the mean bound {case['mean_claimed']:.4g}"
    return f"{rate}. It speaks of means alone: {means}"


def _power_text(document: dict[str, Any], audited: str) -> str:
    case = document["worst_case"]
    if math.isinf(case["detectable"]):
        return "Those trials could not have shown an error of any size."
    if document["mode"] not in ("HP", "SURE"):
        return f"Those trials would have shown an error of {case['detectable']:.2g} in the mean {audited}."
    if case["detectable"] >= 1:
        return "Those trials were too few to show any rate of failure."
    words = (
        f"With probability {POWER}, those trials would have shown a failure rate of {case['detectable']:.2g}"
    )
    if case["allowance"] > 1e-6 * abs(case["mean_measured"]) > 0:
        return f"{words}, though no failure by less than {case['allowance']:.2g}, as the risk is estimated."
    return f"{words}."


def _search_notes(document: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "search" not in tables:
        return []
    notes = [
        f"Searched {counted(document['cases'], 'case')} with {document['search_trials']:,} trials, "
        f"{_sizes_text(tables['search']['m'])}, in the families {', '.join(document['families'])}; "
        f"then tested the worst {len(tables['confirmation'])} on {document['fresh_trials']:,} fresh trials."
    ]
    if (followed := tables.get("follow_up")) is not None:
        deltas = ", ".join(f"{delta:g}" for delta in sorted(set(followed["delta"]), reverse=True))
        notes.append(
            f"Before that test, followed up the closest cases with {followed['trials'].sum():,} trials, "
            f"{_sizes_text(followed['m'])}" + (f", at δ = {deltas}." if document["mode"] == "HP" else ".")
        )
    return notes


def _sizes_text(sizes: Iterable[int]) -> str:
    least, *_, most = sorted([*sizes] * 2)
    return f"at m = {least:,}" if least == most else f"from m = {least:,} to {most:,}"


def _replay_command(case: Case, bound: Bound, trials: int, options: RunOptions) -> str:
    """Return what runs the case again: a shell command if the run began as one, else a Python call."""
    own = case.family == GIVEN
    settings = {"sizes": [case.m], "trials": trials, "seed": case.source.seed, "delta": case.delta}
    settings |= {"test_size": case.test_size, "replay": True} if case.test_size else {"replay": True}
    # Only the command line knows where the user's bound and learner came from.
    command = getattr(options.get("monitor"), "info", {}).get("command")
    if command is None:
        name = repr(bound.name) if shipped_bounds().get(bound.name) == bound else bound.name
        subject = f"{name}, {case.variant.learner!r}, {case.source.distribution!r}"
        return f"refute({subject}, {', '.join(f'{key}={value}' for key, value in settings.items())})"

    dropped = _REPLACED if own else (*_REPLACED, "distribution")
    keys = {key: value for key, value in command["overrides"].items() if key.partition(".")[0] not in dropped}
    if "bound" in keys:
        keys["bound"] = keys["bound"].strip("'")
    keys |= {} if own else distribution_keys(case.source.distribution)
    if swept := {key: [value] for key, value in case.variant.keys.items() if key != "learner"}:
        keys["sweep"] = _as_override(swept)
    keys |= {key: _as_override(value) for key, value in settings.items()}
    words = [f"{'+' * (key == 'exp')}{key}={value}" for key, value in keys.items()]
    return oslex.join(
        ["python", "-m", "pacexp", *words, *(f"--config-dir={each}" for each in command["config_dirs"])]
    )


def distribution_keys(distribution: Any) -> dict[str, str]:
    """Return the overrides that select a registered distribution."""
    name = next(name for name, kind in registered().items() if kind is type(distribution))
    # Every field is spelt out, as an option file's defaults need not be those of its class.
    values = dataclasses.asdict(distribution)
    return {"distribution": name} | {
        f"distribution.{key}": _as_override(value) for key, value in values.items()
    }


def _as_override(value: Any) -> str:
    """Write a value in the command line's grammar."""
    return json.dumps(value, separators=(",", ":")).replace('"', "")
